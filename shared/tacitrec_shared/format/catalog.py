"""The items that can be recommended, column by column."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tacitrec_shared.format.columns import SIGNED, ColumnReader, ColumnWriter
from tacitrec_shared.format.columns import Cell as Cell
from tacitrec_shared.format.row_index import RowIndex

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
    `index` is set only on a large catalog that was read from format 2, whose cells stay packed.
    """

    ids: Sequence[str]
    titles: Sequence[str]
    tags: Sequence[Sequence[str]]
    expires: Sequence[float | None]
    columns: Mapping[str, Sequence[Cell]] = field(default_factory=dict)
    index: RowIndex | None = field(default=None, init=False, compare=False, repr=False)

    def __len__(self) -> int:
        return len(self.ids)

    @classmethod
    def of_ids(cls, ids: Sequence[str]) -> "Catalog":
        """A catalog that knows nothing but ids."""
        return cls(list(ids), [""] * len(ids), [()] * len(ids), [None] * len(ids))

    def row_of(self) -> Mapping[str, int]:
        """Each id's row."""
        return self.index or dict(zip(self.ids, range(len(self)), strict=True))

    def select(self, ids: Sequence[str]) -> "Catalog":
        """These items in this order. An id that is not here gets empty cells."""
        row_of = {item_id: row for row, item_id in enumerate(self.ids)}
        rows = [row_of.get(item_id) for item_id in ids]

        def pick(column: Sequence[Any], empty: Any) -> list[Any]:
            if len(rows) > len(self) // 8:  # a packed column is quicker to decode whole
                column = list(column)
            return [empty if row is None else column[row] for row in rows]

        columns = {name: pick(column, None) for name, column in self.columns.items()}
        return Catalog(
            list(ids), pick(self.titles, ""), pick(self.tags, ()), pick(self.expires, None), columns
        )

    def with_lists_as_text(self) -> "Catalog":
        """The catalog as format 1 holds it."""
        columns = {name: list(map(list_as_text, column)) for name, column in self.columns.items()}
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
        if not all(EARLIEST <= moment < NEVER for moment in fixed["expires"].numbers()):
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
            "tags": [list(tags) for tags in self.tags],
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
        tags = [tuple(entry) for entry in checked("tags", data["tags"], list)]
        distinct = {entry: entry for entry in tags}  # items with equal tags share one tuple
        if any(type(tag) is not str for entry in distinct for tag in entry):
            raise ValueError("the catalog has a tag that is not text")
        expires = _on_the_calendar(checked("expires", data["expires"], float, int, type(None)))
        columns = {
            name: checked(name, column, str, float, int, bool, type(None))
            for name, column in dict(data["columns"]).items()
        }
        titles = checked("titles", data["titles"], str)
        return cls(ids, titles, [distinct[entry] for entry in tags], expires, columns)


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
