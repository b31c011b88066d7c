"""The items that can be recommended, column by column."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tacitrec_shared.arrays import Ints
from tacitrec_shared.format.columns import SIGNED, ColumnReader, ColumnWriter, take
from tacitrec_shared.format.columns import Cell as Cell
from tacitrec_shared.format.patched import Patch, PatchedColumn
from tacitrec_shared.format.row_index import RowIndex, scan

MAX_ITEMS = 5_000_000
SMALL = 30_000  # items. Up to here lists and a dictionary take a few megabytes, and are the quickest to read
NEVER = 253_370_764_800  # the start of the year 9999, which databases write for an expiry that never comes
EARLIEST = -62_104_060_800  # the year 2: in any time zone, a datetime can still hold it
_KINDS: dict[str, set[type]] = {
    "ids": {str},
    "titles": {str},
    "tags": {tuple},
    "expires": {float, type(None)},
}


@dataclass(frozen=True)
class Catalog:
    """Every sequence has one entry per item.

    A missing title is "". `expires` is in seconds since 1970, or None for never. `columns` holds the
    operator's further columns, which apps filter on. A tuple there is a list of values, such as allergens.
    `index` is set only on a large catalog whose cells stay where they lie: in format 2, or in an update.
    """

    ids: Sequence[str]
    titles: Sequence[str]
    tags: Sequence[Sequence[str]]
    expires: Sequence[float | None]
    columns: Mapping[str, Sequence[Cell]] = field(default_factory=dict)
    index: RowIndex | Patch | None = field(default=None, init=False, compare=False, repr=False)

    def __len__(self) -> int:
        return len(self.ids)

    @classmethod
    def of_ids(cls, ids: Sequence[str]) -> "Catalog":
        """A catalog that knows nothing but ids."""
        return cls(list(ids), [""] * len(ids), [()] * len(ids), [None] * len(ids))

    def row_of(self) -> Mapping[str, int]:
        """Each id's row."""
        return self.index or dict(zip(self.ids, range(len(self)), strict=True))

    def rows_of(self, ids: Sequence[str]) -> Ints:
        """A new array with the row of each id, or -1 for one that is not here."""
        return self.index.rows_of(ids) if self.index else scan(self.ids, ids)

    def among(self, ids: Iterable[str]) -> set[str]:
        """Those of the ids that are here."""
        ids = list(ids)
        return set(take(ids, np.flatnonzero(self.rows_of(ids) >= 0)))

    def select(self, ids: Sequence[str]) -> "Catalog":
        """These items in this order. An id that is not here gets empty cells."""
        rows = self.rows_of(ids := list(ids))
        here = rows >= 0
        found, places = rows[here], here.cumsum() * here

        def pick(column: Sequence[Any], empty: Any) -> list[Any]:
            return take([empty, *take(column, found)], places) if len(found) else [empty] * len(ids)

        columns = {name: pick(column, None) for name, column in self.columns.items()}
        return Catalog(ids, pick(self.titles, ""), pick(self.tags, ()), pick(self.expires, None), columns)

    def take(self, rows: Ints) -> "Catalog":
        """The items of these rows."""
        ids, titles, tags, expires = (take(getattr(self, name), rows) for name in _KINDS)
        columns = {name: take(column, rows) for name, column in self.columns.items()}
        return Catalog(ids, titles, tags, expires, columns)

    def with_rows(self, items: "Catalog") -> "Catalog":
        """Each of `items` replaces the row of its id, or is appended. A column that they lack is kept.

        A large result is a view of the two, so it costs by the size of `items`.
        """
        if not items.index and len(set(items.ids)) < len(items):  # the last of an id's rows wins
            items = items.select(list(dict.fromkeys(items.ids)))
        patch = Patch(self, items)
        lazy = bool(self.index) or len(patch) > SMALL

        def merged(old: Sequence[Any], new: Sequence[Any]) -> Sequence[Any]:
            column = PatchedColumn(old, new, patch)
            return column if lazy else list(column)

        ids, titles, tags, expires = (merged(getattr(self, name), getattr(items, name)) for name in _KINDS)
        columns = {
            name: merged(self.columns.get(name, ()), items.columns.get(name, ()))
            for name in {**self.columns, **items.columns}
        }
        catalog = Catalog(ids, titles, tags, expires, columns)
        object.__setattr__(catalog, "index", patch if lazy else None)
        return catalog

    def with_lists_as_text(self) -> "Catalog":
        """The catalog as format 1 holds it."""
        columns = {name: list(column) for name, column in self.columns.items()}
        for name, cells in columns.items():
            if any(issubclass(kind, tuple) for kind in set(map(type, cells))):
                columns[name] = list(map(list_as_text, cells))
        return replace(self, columns=columns)

    def to_columns(self) -> tuple[dict[str, Any], bytes]:
        """For format 2: what the manifest says of the catalog, and its arrays."""
        writer, ids = ColumnWriter(), list(self.ids)
        described = {
            "items": len(ids),
            "ids": writer.column(ids),
            "titles": writer.column(self.titles),
            "tags": writer.column(list(map(tuple, self.tags))),
            "expires": writer.column(_on_the_calendar(list(self.expires))),
            "columns": [{"name": name, **writer.column(cells)} for name, cells in self.columns.items()],
        }
        if len(ids) > SMALL:  # as steps, which are 1 all through the unlearned items, and so take no room
            order = sorted(range(len(ids)), key=ids.__getitem__)
            described["order"] = writer.array(np.diff(order, prepend=0), SIGNED)
        return described, bytes(writer.data)

    @classmethod
    def from_columns(cls, described: Any, data: bytes) -> "Catalog":
        """Raises ValueError, TypeError or KeyError unless these are a whole, well-typed catalog."""
        reader, count = ColumnReader(data), described["items"]
        _check_size(count)
        fixed = {name: reader.column(described[name], count) for name in _KINDS}
        for name, kinds in _KINDS.items():
            if not fixed[name].kinds() <= kinds:
                raise ValueError(f"the catalog's {name!r} must hold one value of the right type per item")
        moments = fixed["expires"].numbers()
        if not EARLIEST <= moments.min(initial=0) <= moments.max(initial=0) < NEVER:
            raise ValueError("the catalog has an expiry that is not a time")
        columns = {form["name"]: reader.column(form, count) for form in described["columns"]}
        if not set(map(type, columns)) <= {str}:
            raise ValueError("the catalog has a column whose name is not text")
        if "order" in described:
            catalog = cls(**fixed, columns=columns)
            order = reader.array(described["order"], SIGNED).cumsum(dtype=np.int32)
            object.__setattr__(catalog, "index", RowIndex(fixed["ids"], order))  # `replace` must drop it
            return catalog
        ids, titles, tags, expires = map(list, fixed.values())
        if len(set(ids)) != count:
            raise ValueError("the catalog repeats an id")
        return cls(ids, titles, tags, expires, {name: list(cells) for name, cells in columns.items()})

    def to_json(self) -> dict[str, Any]:
        """For format 1: the content of catalog.json."""
        return {
            "ids": list(self.ids),
            "titles": list(self.titles),
            "tags": list(map(list, self.tags)),
            "expires": list(self.expires),
            "columns": self.with_lists_as_text().columns,
        }

    @classmethod
    def from_json(cls, data: Any) -> "Catalog":
        """Raises ValueError, TypeError or KeyError unless `data` is a whole, well-typed catalog."""
        count = len(data["ids"])
        _check_size(count)

        def checked(name: str, column: Any, *types: type) -> Any:
            if type(column) is not list or len(column) != count or not set(map(type, column)) <= set(types):
                raise ValueError(f"the catalog's {name!r} must hold one value of the right type per item")
            return column

        ids = checked("ids", data["ids"], str)
        if len(set(ids)) != count:
            raise ValueError("the catalog repeats an id")
        distinct: dict[Any, Any] = {}  # items with equal tags share one tuple
        tags = [
            distinct.setdefault(entry, entry) for entry in map(tuple, checked("tags", data["tags"], list))
        ]
        if any(type(tag) is not str for entry in distinct for tag in entry):
            raise ValueError("the catalog has a tag that is not text")
        expires = _on_the_calendar(checked("expires", data["expires"], float, int, type(None)))
        columns = {
            name: checked(name, column, str, float, int, bool, type(None))
            for name, column in dict(data["columns"]).items()
        }
        titles = checked("titles", data["titles"], str)
        return cls(ids, titles, tags, expires, columns)


def list_as_text(cell: Cell) -> Cell:
    """A list as format 1 stores it and as apps are given it: the text "a|b"."""
    return "|".join(cell) if isinstance(cell, tuple) else cell


def _check_size(count: int) -> None:
    if count > MAX_ITEMS:
        raise ValueError(f"the catalog has {count:,} items, and the limit is {MAX_ITEMS:,}")


def _on_the_calendar(expires: list[Any]) -> list[Any]:
    moments = set(expires) - {None}
    if not all(map(math.isfinite, moments)):
        raise ValueError("the catalog has an expiry that is not a time")
    if moments and not EARLIEST <= min(moments) <= max(moments) < NEVER:
        return [None if moment is None or moment >= NEVER else max(moment, EARLIEST) for moment in expires]
    return expires
