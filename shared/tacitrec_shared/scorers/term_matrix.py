"""Which items have which terms, laid out so that numpy can add up every item's terms quickly."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tacitrec_shared.arrays import Array, Ints
from tacitrec_shared.format.columns import spans

BLOCK = 2**14  # rows, whose numbers stay in the processor's cache
SHORT = 200  # a diagonal with fewer cells is not worth a step of its own


class _Block(NamedTuple):
    """`bounds` are where its long diagonals start and end. `ranks` are of the cells after those."""

    rows: slice
    bounds: list[int]
    ranks: Ints


class TermMatrix:
    """A matrix of ones and zeros in jagged diagonals (Saad, 1989), block by block.

    A block's rows are ranked by falling count of terms. Its diagonal j has the j-th term of each row that has
    so many, so a sum over every row's terms is one addition of slices for each diagonal. Each of `blocks` is
    its rows' counts of terms, and their numbers, end to end.
    """

    def __init__(self, blocks: Iterable[tuple[Ints, Ints]], rows: int) -> None:
        self._counts, self._ranks = np.zeros(rows, np.int32), np.zeros(rows, np.uint16)
        self._blocks: list[_Block] = []
        cells, stop, diagonals = bytearray(), 0, [np.zeros(0, np.intp)]
        for counts, numbers in blocks:
            start, stop = stop, stop + len(counts)
            fewer = counts.max() - counts
            order = fewer.astype(np.min_scalar_type(fewer.max())).argsort(kind="stable")
            self._counts[start:stop], self._ranks[start + order] = counts, np.arange(len(order))
            firsts, sizes = (counts.cumsum() - counts)[order], len(counts) - np.bincount(counts).cumsum()[:-1]
            diagonals.append(len(cells) // 4 + np.append(0, sizes.cumsum()))
            long, numbers = np.count_nonzero(sizes >= SHORT), numbers.astype(np.int32, copy=False)
            for diagonal, size in enumerate(sizes[:long].tolist()):
                cells += numbers[diagonal:].take(firsts[:size], mode="clip").data
            later, ranks = spans(0 * sizes[long:], sizes[long:])
            cells += numbers[firsts[ranks] + long + later].data
            self._blocks.append(_Block(slice(start, stop), diagonals[-1][: long + 1].tolist(), ranks))
        self.numbers = np.frombuffer(cells, np.int32)
        self._stops = np.array([block.rows.stop for block in self._blocks], np.intp)
        self._firsts, self._diagonals = np.cumsum(list(map(len, diagonals))), np.concatenate(diagonals)

    def take(self, rows: Ints) -> tuple[Ints, Ints]:
        """These rows' terms: each one's place in `rows`, and its number."""
        firsts = self._firsts[self._stops.searchsorted(rows, "right")]
        places, diagonals = spans(firsts, self._counts[rows])
        return places, self.numbers[self._diagonals[diagonals] + self._ranks[rows][places]]

    def sums(self, values: Array, first: int = 0) -> Iterator[tuple[slice, Array]]:
        """For each block from the row `first`, its rows and the sums of their terms' `values`."""
        for rows, bounds, ranks in self._blocks:
            if rows.start >= first:
                sums = np.zeros(rows.stop - rows.start, values.dtype)
                for low, high in pairwise(bounds):
                    sums[: high - low] += values.take(self.numbers[low:high], mode="clip")
                np.add.at(sums, ranks, values.take(self.numbers[bounds[-1] : bounds[-1] + len(ranks)]))
                yield rows, sums.take(self._ranks[rows], mode="clip")


def blocks_of(rows: int, boundary: int) -> Iterator[Ints]:
    """Every row, a block at a time. No block spans the `boundary`."""
    starts = [*range(0, boundary, BLOCK), *range(boundary, rows, BLOCK), rows]
    return (np.arange(start, stop) for start, stop in pairwise(starts))
