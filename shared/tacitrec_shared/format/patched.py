"""A large catalog with an update's rows laid over it. Neither is copied or decoded."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tacitrec_shared.arrays import Ints
from tacitrec_shared.format.columns import LazyColumn, Lists, distinct, joined, lists, take

if TYPE_CHECKING:
    from tacitrec_shared.format.catalog import Catalog


class Patch(Mapping[str, int]):
    """Each id's row, once `items`, whose ids differ, have replaced their rows in `base` or been appended.

    `rows`, `(len(items),)`, has where each went. `sources`, `(len(self),)`, has each row's place in `items`,
    counted from 1, or 0 where the row is the base's.
    """

    def __init__(self, base: "Catalog", items: "Catalog") -> None:
        self.base, self._items = base, items
        if items.index and len(base) < len(items):  # look the fewer up among the many
            self.rows: Ints = np.full(len(items), -1, np.int32)
            places = items.rows_of(base.ids)
            self.rows[places[places >= 0]] = np.flatnonzero(places >= 0)
        else:
            self.rows = base.rows_of(items.ids)
        added = np.flatnonzero(self.rows < 0)
        self.rows[added] = len(base) + np.arange(len(added))
        self.sources = np.zeros(len(base) + len(added), np.int32)
        self.sources[self.rows] = np.arange(1, len(items) + 1)

    @cached_property
    def _base_row_of(self) -> Mapping[str, int]:
        return self.base.row_of()

    @cached_property
    def _place_of(self) -> Mapping[str, int]:
        return self._items.row_of()

    def rows_of(self, ids: Sequence[str]) -> Ints:
        """As `Catalog.rows_of`."""
        ids = list(ids)
        rows = self.base.rows_of(ids)
        lacking = np.flatnonzero(rows < 0)
        rows[lacking] = np.append(self.rows, -1)[self._items.rows_of(take(ids, lacking))]
        return rows

    def get(self, item_id: str, default: Any = None, /) -> Any:
        """As a dictionary's."""
        if (row := self._base_row_of.get(item_id)) is not None:
            return row
        place = self._place_of.get(item_id)
        return default if place is None else self.rows.item(place)

    def __getitem__(self, item_id: str) -> int:
        if (row := self.get(item_id)) is None:
            raise KeyError(item_id)
        return int(row)

    def __iter__(self) -> Iterator[str]:
        return iter(PatchedColumn(self.base.ids, self._items.ids, self))

    def __len__(self) -> int:
        return len(self.sources)


class PatchedColumn(LazyColumn):
    """`old` is the base's column and `new` the update's. Either is empty where that side lacks the column."""

    def __init__(self, old: Sequence[Any], new: Sequence[Any], patch: Patch) -> None:
        self._old, self._new, self._old_rows = old, new, len(old)
        self._rows = patch.rows[: len(new)]
        self._sources = patch.sources if len(new) else np.broadcast_to(np.int32(0), len(patch))

    def __len__(self) -> int:
        return len(self._sources)

    def cell(self, row: int) -> Any:
        if source := self._sources.item(row):
            return self._new[source - 1]
        row %= len(self._sources)
        return self._old[row] if row < self._old_rows else None

    def take(self, rows: Ints) -> list[Any]:
        sources = self._sources[rows]
        if sources.all():
            return take(self._new, sources - 1)
        if not sources.any() and rows.max() < self._old_rows:
            return take(self._old, rows)
        kept = (sources == 0) & (rows < self._old_rows)
        cells = [None, *take(self._old, rows[kept]), *take(self._new, sources[sources > 0] - 1)]
        places = np.zeros(len(rows), np.intp)
        places[np.concatenate([np.flatnonzero(kept), np.flatnonzero(sources)])] = np.arange(1, len(cells))
        return take(cells, places)

    def __iter__(self) -> Iterator[Any]:
        cells = [*self._old, *[None] * (len(self) - self._old_rows)]
        for row, cell in zip(self._rows.tolist(), self._new, strict=True):
            cells[row] = cell
        return iter(cells)

    def joined(self, rows: Ints) -> bytes:
        sources = self._sources[rows]
        if sources.all():
            return joined(self._new, sources - 1)
        return super().joined(rows) if sources.any() else joined(self._old, rows)

    def lists(self) -> Lists:
        old, new = lists(self._old), lists(self._new)
        codes = np.empty(len(self), np.int32)
        codes[: self._old_rows], codes[self._rows] = old.codes, new.codes + (len(old.starts) - 1)
        starts = np.concatenate([old.starts[:-1], new.starts + len(old.members)])
        members = np.concatenate([old.members, new.members.astype(np.int32) + len(old.texts)])
        return Lists(old.texts + new.texts, starts, members, codes)

    def distinct(self) -> tuple[list[Any], Ints]:
        (old, old_codes), (new, new_codes) = distinct(self._old), distinct(self._new)
        values, codes = [None, *old, *new], np.zeros(len(self), np.int32)
        codes[: self._old_rows] = 1 + old_codes
        codes[self._rows] = 1 + len(old) + new_codes
        held = np.zeros(len(values), bool)
        held[codes] = True
        used = np.flatnonzero(held)
        # Both sides may have a value. True equals 1.0, and is another value.
        keys, same = distinct([(type(value) is bool, value) for value in take(values, used)])
        renumbered = np.zeros(len(values), np.int32)
        renumbered[used] = same
        return [value for _, value in keys], renumbered[codes]
