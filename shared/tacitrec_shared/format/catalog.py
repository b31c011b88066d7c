"""The items that can be recommended, column by column."""

import copy
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tacitrec_shared.arrays import Ints
from tacitrec_shared.format import row_index
from tacitrec_shared.format.columns import SIGNED, ColumnReader, ColumnWriter, LazyColumn, PackedColumn, take
from tacitrec_shared.format.columns import Cell as Cell
from tacitrec_shared.format.views import differing, gather, nulls, with_cells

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
CELL_FIELDS = ("titles", "tags", "expires")  # what every catalog has besides its ids


@dataclass(frozen=True)
class Catalog:
    """Every sequence has one entry per item.

    A missing title is "". `expires` is in seconds since 1970, or None for never. `columns` holds the
    operator's further columns, which apps filter on. A tuple there is a list of values, such as allergens.
    A large catalog's sequences decode a cell only when it is asked for.
    """

    ids: Sequence[str]
    titles: Sequence[str]
    tags: Sequence[Sequence[str]]
    expires: Sequence[float | None]
    columns: Mapping[str, Sequence[Cell]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.ids)

    @classmethod
    def of_ids(cls, ids: Sequence[str]) -> "Catalog":
        """A catalog that knows nothing but these `ids`."""
        return cls(list(ids), [""] * len(ids), [()] * len(ids), [None] * len(ids))

    def row_of(self) -> Mapping[str, int]:
        """Each id's row."""
        return row_index.row_of(self.ids)

    def rows_of(self, ids: Sequence[str]) -> Ints:
        """A new array with the row of each of the `ids`, or -1 for one that is not here."""
        return row_index.rows_of(self.ids, ids)

    def among(self, ids: Iterable[str]) -> set[str]:
        """Those of the `ids` that are here."""
        ids = list(ids)
        return set(take(ids, np.flatnonzero(self.rows_of(ids) >= 0)))

    def select(self, ids: Sequence[str]) -> "Catalog":
        """The items with these `ids`, in this order. An id that is not here gets empty cells."""
        rows = self.rows_of(ids := list(ids))
        here = rows >= 0
        found, places = rows[here], here.cumsum() * here

        def pick(column: Sequence[Any], empty: Any) -> list[Any]:
            return take([empty, *take(column, found)], places) if len(found) else [empty] * len(ids)

        columns = {name: pick(column, None) for name, column in self.columns.items()}
        return Catalog(ids, pick(self.titles, ""), pick(self.tags, ()), pick(self.expires, None), columns)

    def take(self, rows: Ints) -> "Catalog":
        """The items of these `rows`, decoded."""
        ids, titles, tags, expires = (take(getattr(self, name), rows) for name in _KINDS)
        columns = {name: take(column, rows) for name, column in self.columns.items()}
        return Catalog(ids, titles, tags, expires, columns)

    def view(self, rows: Ints) -> "Catalog":
        """The items of these `rows`, with nothing decoded or copied."""
        rows = rows.astype(np.int32, copy=False)
        return self._map(lambda column: gather([column], rows))

    def decoded_if_small(self) -> "Catalog":
        """The same catalog, in plain lists unless it is large."""
        if len(self) > SMALL:
            return self
        decoded = self._map(list)
        if len(set(decoded.ids)) != len(self):
            raise ValueError("the catalog repeats an id")
        return decoded

    def _map(self, change: Callable[[Sequence[Any]], Sequence[Any]]) -> "Catalog":
        ids, titles, tags, expires = (change(getattr(self, name)) for name in _KINDS)
        return Catalog(
            ids, titles, tags, expires, {name: change(each) for name, each in self.columns.items()}
        )

    def cell_columns(self, names: Iterable[str]) -> list[Sequence[Any]]:
        """The titles, tags and expiries, and the further columns of these `names`, empty where absent."""
        further = (self.columns[name] if name in self.columns else nulls(len(self)) for name in names)
        return [self.titles, self.tags, self.expires, *further]

    def with_columns(self, columns: Sequence[Sequence[Any]], names: Iterable[str]) -> "Catalog":
        """The same ids with other `columns`, laid out as `cell_columns` gives them for these `names`."""
        titles, tags, expires, *further = columns
        return Catalog(self.ids, titles, tags, expires, dict(zip(names, further, strict=True)))

    def extended(self, items: "Catalog") -> "Catalog":
        """A view of this catalog and then `items`, whose ids are new, with the columns of both."""
        names = list({**self.columns, **items.columns})
        if not self or not items:
            whole = self or items
            return whole.with_columns(whole.cell_columns(names), names)
        rows = np.arange(len(self) + len(items), dtype=np.int32)
        ours, theirs = ([each.ids, *each.cell_columns(names)] for each in (self, items))
        ids, titles, tags, expires, *further = (gather(pair, rows) for pair in zip(ours, theirs, strict=True))
        return Catalog(ids, titles, tags, expires, dict(zip(names, further, strict=True)))

    def with_rows(self, items: "Catalog") -> "Catalog":
        """Each of `items` replaces the row of its id, or is appended. A column that they lack is kept.

        A large result is a view of the two, and decodes neither.
        """
        if not isinstance(items.ids, LazyColumn) and len(set(items.ids)) < len(items):  # the last row wins
            items = items.select(list(dict.fromkeys(items.ids)))
        rows, names = self.rows_of(items.ids), list({**self.columns, **items.columns})
        here, columns = np.flatnonzero(rows >= 0), self.cell_columns(names)
        given = [True] * len(CELL_FIELDS) + [name in items.columns for name in names]
        for number, cells in enumerate(items.view(here).cell_columns(names) if len(here) else ()):
            if given[number]:
                columns[number] = with_cells(columns[number], rows[here], cells)
        added = items.view(np.flatnonzero(rows < 0)) if len(here) else items
        merged = self.with_columns(columns, names).extended(added)
        return merged if isinstance(self.ids, LazyColumn) else merged.decoded_if_small()

    def changes_to(self, wanted: "Catalog") -> dict[int, tuple[Ints, list[Any]]]:
        """The rows and cells in which `wanted`, which has the same ids, differs.

        They are by the column's place in `wanted.cell_columns`. A column with no change is left out.
        """
        changes = {}
        pairs = zip(self.cell_columns(wanted.columns), wanted.cell_columns(wanted.columns), strict=True)
        for number, (old, new) in enumerate(pairs):
            rows = differing(old, new)
            cells = take(new, rows)
            if number == CELL_FIELDS.index("expires"):
                cells = _on_the_calendar(cells)
                still = differing(take(old, rows), cells)
                rows, cells = rows[still], take(cells, still)
            if len(rows):
                changes[number] = rows, cells
        return changes

    def changed_rows(self, wanted: "Catalog") -> Ints:
        """The rows that differ in `wanted`, which starts with the same ids."""
        changes = self.changes_to(wanted.view(np.arange(len(self)))).values()
        return np.unique(np.concatenate([np.zeros(0, np.intp), *(rows for rows, _ in changes)]))

    def to_columns(self) -> tuple[dict[str, Any], bytes]:
        """What a manifest says of the catalog, and its arrays."""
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
    def from_columns(cls, described: Any, data: bytes, *, decode: bool = True) -> "Catalog":
        """Raises ValueError, TypeError or KeyError unless these are a whole, well-typed catalog.

        Args:
            described: What the manifest says of it.
            data: Its arrays.
            decode: Whether to turn a small catalog into plain lists.
        """
        reader, count = ColumnReader(data), described["items"]
        _check_size(count)
        fixed = {name: reader.column(described[name], count) for name in _KINDS}
        for name, column in fixed.items():
            check_kinds(name, column)
        columns = {form["name"]: reader.column(form, count) for form in described["columns"]}
        if not set(map(type, columns)) <= {str}:
            raise ValueError("the catalog has a column whose name is not text")
        catalog = cls(**fixed, columns=columns)
        if "order" in described:
            order = reader.array(described["order"], SIGNED).cumsum(dtype=np.int32)
            fixed["ids"].row_index = row_index.RowIndex(copy.copy(fixed["ids"]), order)  # copied, or a cycle
            return catalog
        if len(set(ids := list(catalog.ids))) != count:
            raise ValueError("the catalog repeats an id")
        return catalog._map(list) if decode else replace(catalog, ids=ids)

    @classmethod
    def from_json(cls, data: Any) -> "Catalog":
        """Format 1. Raises ValueError, TypeError or KeyError unless `data` is a whole, well-typed catalog."""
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
    """A `cell` as apps are given it, where a list is the text "a|b"."""
    return "|".join(cell) if isinstance(cell, tuple) else cell


def check_kinds(name: str, column: PackedColumn) -> None:
    """Raises ValueError unless the cells of `column` suit the catalog's field of this `name`."""
    if not column.kinds() <= _KINDS[name]:
        raise ValueError(f"the catalog's {name!r} must hold one value of the right type per item")
    moments = column.numbers()
    if not EARLIEST <= moments.min(initial=0) <= moments.max(initial=0) < NEVER:
        raise ValueError("the catalog has an expiry that is not a time")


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
