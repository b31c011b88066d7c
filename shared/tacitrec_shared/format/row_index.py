"""Finding an id's row in a large catalog, without a dictionary of every id."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from tacitrec_shared.arrays import Ints
from tacitrec_shared.format.columns import LazyColumn, PackedColumn, take
from tacitrec_shared.format.views import ColumnView

FENCE = 64  # every so many ids are kept decoded, which spares a search most of its steps
SEARCH_COST = 20  # a search takes about as long as putting this many ids in a dictionary


def index_of(ids: Sequence[str]) -> "RowIndex | ViewIndex | None":
    """The index of a column of `ids`, or None for a plain list, which needs a dictionary."""
    if isinstance(ids, ColumnView) and ids.row_index is None:
        ids.row_index = ViewIndex(ids.parts, ids.sources)
    return ids.row_index if isinstance(ids, LazyColumn) else None


def row_of(ids: Sequence[str]) -> Mapping[str, int]:
    """The row of each of the `ids`."""
    return index_of(ids) or dict(zip(ids, range(len(ids)), strict=True))


def rows_of(every: Sequence[str], ids: Sequence[str]) -> Ints:
    """A new array with the row in `every` of each of `ids`, or -1 for one that is not there."""
    index = index_of(every)
    return index.rows_of(ids) if index else scan(every, ids)


def scan(every: Sequence[str], ids: Sequence[str]) -> Ints:
    """The row of each of `ids` in `every`, or -1. Only the shorter of the two is put in a dictionary."""
    if len(every) <= len(ids):
        return _rows(dict(zip(every, range(len(every)), strict=True)), ids)
    if not (found := dict.fromkeys(ids := list(ids), -1)):
        return np.zeros(0, np.intp)
    found.update((item_id, row) for row, item_id in enumerate(every) if item_id in found)
    return _rows(found, ids)


def _rows(row_of: Mapping[str, int], ids: Iterable[str]) -> Ints:
    return np.fromiter(map(row_of.get, ids, repeat(-1)), np.intp)


class _Index(Mapping[str, int]):
    """A subclass defines `get`, which is the quick way in."""

    _ids: Sequence[str]

    def __getitem__(self, item_id: str) -> int:
        if (row := self.get(item_id)) is None:
            raise KeyError(item_id)
        return int(row)

    def __iter__(self) -> Iterator[str]:
        return iter(self._ids)

    def __len__(self) -> int:
        return len(self._ids)


class RowIndex(_Index):
    """Searches by bisection. `order`, `(items,)`, has the rows by rising id.

    It remembers what it finds, and indexes every id once that would have been the quicker way.
    Raises ValueError unless the order is right, which also shows that no id is repeated.
    """

    def __init__(self, ids: PackedColumn, order: Ints) -> None:
        if ids.codes is not None or len(order) != len(ids) or ((order < 0) | (order >= len(ids))).any():
            raise ValueError("the catalog's order does not fit its ids")
        if not ids.rises(order):
            raise ValueError("the catalog repeats an id, or its order is wrong")
        self._ids: PackedColumn = ids
        self._order = order
        self._found: dict[str, int | None] = {}
        self._complete = False

    def rows_of(self, ids: Sequence[str]) -> Ints:
        """As `Catalog.rows_of`. It never costs more than a search for each, and remembers nothing."""
        if len(ids) * SEARCH_COST > len(self):
            return scan(self._ids, ids)
        return np.array([-1 if row is None else row for row in map(self._bisect, ids)], np.intp)

    def get(self, item_id: str, default: Any = None, /) -> Any:
        """As a dictionary's."""
        if not self._complete and item_id not in self._found and isinstance(item_id, str):
            self._search(item_id)
        row = self._found.get(item_id)
        return default if row is None else row

    def _search(self, item_id: str) -> None:
        ids = self._ids
        if len(self._found) * SEARCH_COST > len(ids):
            self._found.update(zip(ids, range(len(ids)), strict=True))
            self._complete = True
        else:
            self._found[item_id] = self._bisect(item_id)

    def _bisect(self, item_id: str) -> int | None:
        ids, order = self._ids, self._order.data
        if not (stop := bisect_right(self._fences, item_id) * FENCE):
            return None
        stop = min(stop, len(order))
        place = bisect_left(order, item_id, (stop - 1) // FENCE * FENCE, stop - 1, key=ids.text_at)
        return order[place] if ids.text_at(order[place]) == item_id else None

    @cached_property
    def _fences(self) -> list[str]:
        return list(self._ids.texts(self._order[::FENCE]))


class ViewIndex(_Index):
    """Looks in each of a `ColumnView`'s parts in turn. `parts` and `sources` are the view's."""

    def __init__(self, parts: Sequence[Sequence[str]], sources: Ints) -> None:
        self._ids: ColumnView = ColumnView(parts, sources)

    @cached_property
    def _rows(self) -> Ints:
        """The row of each cell of the parts, or -1 where the view leaves it out."""
        rows = np.full(self._ids.starts[-1], -1, np.int32)
        rows[self._ids.sources] = np.arange(len(self), dtype=np.int32)
        return rows

    @cached_property
    def _parts(self) -> list[tuple[Mapping[str, int], int]]:
        return list(zip(map(row_of, self._ids.parts), self._ids.starts, strict=False))

    def rows_of(self, ids: Sequence[str]) -> Ints:
        """As `Catalog.rows_of`."""
        ids = list(ids)
        rows = np.full(len(ids), -1, np.intp)
        for part, start in zip(self._ids.parts, self._ids.starts, strict=False):
            lacking = np.flatnonzero(rows < 0)
            found = rows_of(part, take(ids, lacking))
            rows[lacking[found >= 0]] = self._rows[found[found >= 0] + start]
        return rows

    def get(self, item_id: str, default: Any = None, /) -> Any:
        """As a dictionary's."""
        for places, start in self._parts:
            if (place := places.get(item_id)) is not None and (row := self._rows.item(start + place)) >= 0:
                return row
        return default
