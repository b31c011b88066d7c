"""Columns that take their cells from other columns, so that a large catalog changes without being decoded."""

import operator
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, repeat, takewhile
from typing import Any

import numpy as np

from tacitrec_shared.arrays import Ints
from tacitrec_shared.format.columns import LazyColumn, Lists, distinct, joined, lists, take

_NULL = (None,)


class ColumnView(LazyColumn):
    """Row r has the cell at `sources[r]` of the `parts`, laid end to end. Make one with `gather`."""

    def __init__(self, parts: Sequence[Sequence[Any]], sources: Ints) -> None:
        self.parts, self.sources = parts, sources
        self.starts = [0, *accumulate(map(len, parts))]

    def __len__(self) -> int:
        return len(self.sources)

    def cell(self, row: int) -> Any:
        source = self.sources.item(row)
        part = bisect_right(self.starts, source) - 1
        return self.parts[part][source - self.starts[part]]

    def _by_part(self, rows: Ints) -> Iterator[tuple[Sequence[Any], Ints, Ints]]:
        """Each part that holds some of these rows, their places in `rows`, and their places in the part."""
        sources = self.sources[rows]
        for part, start in zip(self.parts, self.starts, strict=False):
            if len(places := np.flatnonzero((sources >= start) & (sources < start + len(part)))):
                yield part, places, sources[places] - start

    def take(self, rows: Ints) -> list[Any]:
        cells: list[Any] = []
        order = np.empty(len(rows), np.intp)
        for part, places, own in self._by_part(rows):
            if len(own) == len(rows):
                return take(part, own)
            order[places] = np.arange(len(cells), len(cells) + len(own))
            cells += take(part, own)
        return take(cells, order)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.take(np.arange(len(self))))

    def joined(self, rows: Ints) -> bytes:
        part, _, own = next(self._by_part(rows))
        return joined(part, own) if len(own) == len(rows) else super().joined(rows)

    def lists(self) -> Lists:
        texts: list[str] = []
        sizes, members, codes, count = [], [], [], 0
        for each in map(lists, self.parts):
            sizes.append(np.diff(each.starts))
            members.append(each.members.astype(np.int32) + len(texts))
            codes.append(each.codes.astype(np.int32) + count)
            texts += each.texts
            count += len(sizes[-1])
        starts = np.concatenate([[0], *sizes]).cumsum()
        return Lists(texts, starts, np.concatenate(members), np.concatenate(codes)[self.sources])

    def distinct(self) -> tuple[list[Any], Ints]:
        values: list[Any] = []
        pieces = []
        for own_values, own_codes in map(distinct, self.parts):
            pieces.append(own_codes.astype(np.int32) + len(values))
            values += own_values
        codes = np.concatenate(pieces)[self.sources]
        used = np.flatnonzero(np.bincount(codes))
        # Several parts may have a value. True equals 1.0, and is another value.
        keys, same = distinct([(type(value) is bool, value) for value in take(values, used)])
        renumbered = np.zeros(len(values), np.int32)
        renumbered[used] = same
        return [value for _, value in keys], renumbered[codes]


def gather(columns: Sequence[Sequence[Any]], rows: "Ints | None" = None) -> ColumnView:
    """A view of the columns, laid end to end. A view of views reads straight from their parts.

    Args:
        columns: At least one.
        rows: The rows to take, in order, or None for all of them.
    """
    if rows is not None and not any(isinstance(column, ColumnView) for column in columns):
        return ColumnView(columns, rows)  # so that the columns of one catalog share the array
    parts: list[Sequence[Any]] = []
    pieces = []
    for column in columns:
        start = sum(map(len, parts))
        if isinstance(column, ColumnView):
            pieces.append(column.sources + np.int32(start) if start else column.sources)
            parts += column.parts
        else:
            pieces.append(np.arange(start, start + len(column), dtype=np.int32))
            parts.append(column)
    sources = np.concatenate(pieces) if len(pieces) > 1 else pieces[0]
    return ColumnView(parts, sources if rows is None else sources[rows])


def nulls(count: int) -> ColumnView:
    """A column of `count` empty cells, which takes no memory."""
    return ColumnView([_NULL], np.broadcast_to(np.int32(0), count))


def with_cells(column: Sequence[Any], rows: Ints, cells: Sequence[Any]) -> ColumnView:
    """A view of `column` in which `rows` have `cells` in place of their own."""
    sources = np.arange(len(column), dtype=np.int32)
    sources[rows] = np.arange(len(column), len(column) + len(rows))
    return gather([column, cells], sources)


def differing(old: Sequence[Any], new: Sequence[Any]) -> Ints:
    """The rows in which the columns `old` and `new`, of one length, differ. Shared cells are not read."""
    one, other = gather([old]), gather([new])
    shared = one.starts[sum(takewhile(bool, map(operator.is_, one.parts, other.parts)))]
    rows = np.flatnonzero((one.sources != other.sources) | (one.sources >= shared))
    before, after = (_hashable(each.take(rows)) for each in (one, other))
    differs = np.fromiter(map(operator.ne, before, after), bool, len(rows))
    truths = (np.fromiter(map(isinstance, cells, repeat(bool)), bool, len(rows)) for cells in (before, after))
    return np.asarray(rows[differs | operator.ne(*truths)])  # True equals 1.0, and is another value


def _hashable(cells: list[Any]) -> list[Any]:
    if list not in set(map(type, cells)):
        return cells
    return [tuple(cell) if type(cell) is list else cell for cell in cells]
