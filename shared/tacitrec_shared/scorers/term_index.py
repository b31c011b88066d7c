"""Matching items by their tags and words (TF-IDF), through an inverted index."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain

import numpy as np

from tacitrec_shared.arrays import Array, Floats, Ints, Mask
from tacitrec_shared.format.columns import lists, spans
from tacitrec_shared.scorers.vocabulary import Vocabulary
from tacitrec_shared.scorers.words import MARK, ItemTerms

BLOCK = 2**12  # Rows are read so many at a time, which bounds the memory.
MOST_POSTINGS = 2**19  # A match reads no more. Only a catalog of 50,000 items or so has as many.
MOST_KEPT = 2**21  # Past so many postings, the terms are not also kept by row.
LONG = 100  # Lists of this mean length are quicker to copy one by one.


class TermIndex:
    """Items as unit vectors over their terms, in which a rarer term weighs more.

    A *blend* is any vector over the terms, `(size,)`. A term's *postings* are the rows that have it.
    """

    def __init__(self, terms: Sequence[Sequence[str]]) -> None:
        self._terms, self.items = terms, len(terms)
        self._vocabulary = Vocabulary(lists(terms.tags if isinstance(terms, ItemTerms) else terms))
        # Each row's terms take as much memory as the postings, so a large catalog then reads its texts again.
        self._by_row: tuple[Ints, Ints] | None = self._vocabulary.learn(
            (rows, self._texts(rows)) for rows in self._blocks()
        )
        self.size, self.empty = len(self._vocabulary), not len(self._by_row[1])
        holders = np.zeros(self.size, np.intp)
        np.add.at(holders, self._by_row[1], 1)
        self._holders, self._firsts = np.array([holders, holders.cumsum() - holders], np.int32)
        self._rarity = np.log(1 + self.items / np.maximum(holders, 1)) * (holders > 0)
        del holders
        items = np.empty(self.items, [("row", "<u4"), ("length", "<f4")])
        for rows in self._blocks():
            places, numbers = self._take(rows)
            squares = np.bincount(places, self._rarity[numbers] ** 2, len(rows))
            items["row"][rows], items["length"][rows] = rows, np.sqrt(np.maximum(squares, 1e-9))
        items.view(
            "<u8"
        ).sort()  # In place, by length and then by row: positive floats sort as their bits do.
        self._postings = self._inverted(items["row"])
        if len(self._postings) > MOST_KEPT:
            self._by_row = None
        self._scales = np.empty(self.items, np.float32)  # They bring each item's rarities to length 1.
        self._scales[items["row"]] = 1 / items["length"]

    def _blocks(self) -> Iterator[Ints]:
        return (np.arange(start, min(start + BLOCK, self.items)) for start in range(0, self.items, BLOCK))

    def _texts(self, rows: Ints) -> bytes:
        return self._terms.joined_texts(rows) if isinstance(self._terms, ItemTerms) and len(rows) else b""

    def _take(self, rows: Ints) -> tuple[Ints, Ints]:
        if self._by_row is None:
            return self._vocabulary.read(rows, self._texts(rows))
        starts, numbers = self._by_row
        firsts = starts[rows]
        places, cells = spans(firsts, starts[rows + 1] - firsts)
        return places, numbers[cells].astype(np.intp)

    def _inverted(self, order: Ints) -> Ints:
        """Every term's postings end to end, by falling share of the item."""
        free = self._firsts.copy()
        postings = np.empty(self._holders.sum(), np.min_scalar_type(self.items))
        for rows in map(order.__getitem__, self._blocks()):
            places, numbers = self._take(rows)
            numbers, places = np.divmod(np.sort(numbers * BLOCK + places), BLOCK)
            firsts = np.diff(numbers, prepend=-1).nonzero()[0]
            held, counts = numbers[firsts], np.diff(firsts, append=len(numbers))
            postings[spans(free[held], counts)[1]] = rows[places]
            free[held] += counts
        return postings

    def shared_lengths(self, first: int) -> Floats:
        """For each row from `first`, the length of its vector over the terms that another item has too."""
        squares, lone = np.ones(self.items, np.float32), (self._holders == 1).nonzero()[0]
        rows = self._postings[self._firsts[lone]]
        np.subtract.at(squares, rows, ((self._rarity[lone] * self._scales[rows]) ** 2).astype(np.float32))
        return np.sqrt(squares.clip(0, out=squares), out=squares)[first:]

    def find(self, terms: Sequence[str]) -> Ints:
        """Each term's place in a blend, or -1 if no item has it."""
        numbers = self._vocabulary.find(terms)
        return np.where(self._rarity[numbers] > 0, numbers, -1) if self.size else numbers

    def cells(self, rows: Ints) -> tuple[Ints, Ints, Floats]:
        """These items' vectors: each term's place in `rows`, its place in a blend and its share."""
        places, numbers = self._take(rows)
        return places, numbers, self._rarity[numbers] * self._scales[rows][places]

    def cells_of(self, term_sets: Sequence[Sequence[str]]) -> tuple[Ints, Ints, Floats]:
        """As `cells`, for any terms. One that no item has is left out."""
        sets = list(map(dict.fromkeys, term_sets))
        numbers = self.find(list(chain.from_iterable(sets)))
        places, numbers = (
            np.arange(len(sets)).repeat(list(map(len, sets)))[numbers >= 0],
            numbers[numbers >= 0],
        )
        rarity = self._rarity[numbers]
        return places, numbers, rarity / np.sqrt(np.bincount(places, rarity * rarity))[places]

    def blend(
        self, rows: Ints, weights: Floats, others: Iterable[tuple[Sequence[str], float]]
    ) -> "Floats | None":
        """The direction of a weighted sum of catalog rows and other items' terms, unless it is nothing."""
        places, numbers, shares = self.cells(rows)
        total = np.bincount(numbers, shares * weights[places], self.size).astype(float, copy=False)
        if others := list(others):
            places, numbers, shares = self.cells_of([terms for terms, _ in others])
            np.add.at(total, numbers, shares * np.array([weight for _, weight in others])[places])
        length = math.sqrt(total.dot(total))
        return total / length if length > 1e-9 else None

    @cached_property
    def _timeless(self) -> Mask:
        """Which terms are not years. A year says who may want an item, and not what it is like."""
        timeless = np.ones(self.size + 1, bool)
        timeless[self.find([f"{MARK}{year}" for year in range(1900, 2100)])] = False
        return timeless

    def alike_to(self, row: int) -> Floats:
        """`cosines` between a row and every item, `(items,)`."""
        _, numbers, shares = self.cells(np.array([row]))
        return self.match(np.bincount(numbers, shares * self._timeless[numbers], self.size))

    def cosines(self, rows: Ints, others: Ints) -> Floats:
        """The cosines between catalog rows, `(rows, others)`, to which a shared year adds nothing."""
        if self.empty:
            return np.zeros((len(rows), len(others)), np.float32)
        places, numbers, shares = self.cells(np.concatenate([rows, others]))
        shares *= self._timeless[numbers]
        ours = numbers[: places.searchsorted(len(rows))]
        column_of = np.zeros(self.size, np.int32)  # The first column takes the terms that `rows` lack.
        column_of[ours] = np.arange(1, len(ours) + 1)
        vectors = np.zeros((len(rows) + len(others), len(ours) + 1), np.float32)
        vectors[places, column_of[numbers]] = shares
        products: Floats = vectors[: len(rows)] @ vectors[len(rows) :].T
        return products

    def match(self, blend: "Array | None", most_postings: float = MOST_POSTINGS) -> Floats:
        """Each item's vector times a blend, `(items,)`.

        Past `most_postings`, the longest lists are cut to one length, as champion lists are.
        """
        products = np.zeros(self.items, np.float32)
        if blend is None:
            return products
        numbers = (blend != 0).nonzero()[0]
        weights, counts = (blend[numbers] * self._rarity[numbers]).astype(np.float32), self._holders[numbers]
        firsts = self._firsts[numbers]
        if counts.sum() > most_postings:
            lengths = np.sort(counts)
            fair = (most_postings - lengths.cumsum() + lengths) // np.arange(len(lengths), 0, -1)
            counts = np.minimum(counts, int(fair.max()))
        if counts.sum() > LONG * len(counts):
            extents = zip(firsts.tolist(), (firsts + counts).tolist(), strict=True)
            rows = np.concatenate([self._postings[start:stop] for start, stop in extents], dtype=np.intp)
        else:
            rows = self._postings.take(spans(firsts, counts)[1]).astype(np.intp)
        np.add.at(products, rows, weights.repeat(counts))
        products *= self._scales
        return products
