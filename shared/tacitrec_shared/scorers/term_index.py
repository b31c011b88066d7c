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

BLOCK = 2**13  # Rows are read so many at a time, which bounds the memory.
MOST_POSTINGS = 2**19  # A match reads no more. Only a catalog of 50,000 items or so has as many.


class TermIndex:
    """Items as unit vectors over their terms, in which a rarer term weighs more.

    A *blend* is any vector over the terms, `(size,)`. A term's *postings* are the rows that have it.
    """

    def __init__(self, terms: Sequence[Sequence[str]]) -> None:
        self._terms = terms
        named = lists(terms.tags if isinstance(terms, ItemTerms) else terms)
        self._vocabulary = Vocabulary(named.texts)
        texts = (
            (rows, terms.joined_texts(rows) if isinstance(terms, ItemTerms) else b"")
            for rows in self._blocks()
        )
        counts, cells = bytearray(4), bytearray()  # They grow in place, where joining arrays would copy.
        for block_counts, numbers in self._vocabulary.numbered(named, texts):
            counts += block_counts.astype(np.int32).data
            cells += numbers.data
        self._starts = np.frombuffer(counts, np.int32).cumsum(dtype=np.int32)
        self._numbers = np.frombuffer(cells, np.int32)
        self.size, self.empty = len(self._vocabulary), not cells
        self._holders = np.zeros(self.size, np.intp)
        np.add.at(self._holders, self._numbers, 1)
        self._rarity = np.log(1 + len(terms) / np.maximum(self._holders, 1)) * (self._holders > 0)
        self._scales = np.empty(len(terms), np.float32)  # They bring each item's rarities to length 1.
        for rows in self._blocks():
            places, numbers = self._take(rows)
            squares = np.bincount(places, self._rarity[numbers] ** 2, len(rows))
            self._scales[rows] = np.maximum(squares, 1e-9) ** -0.5

    def _blocks(self, first: int = 0) -> Iterator[Ints]:
        count = len(self._terms)
        return (np.arange(start, min(start + BLOCK, count)) for start in range(first, count, BLOCK))

    def shared_lengths(self, first: int) -> Floats:
        """For each row from `first`, the length of its vector over the terms that another item has too."""
        squares, lengths = self._rarity**2 * (self._holders > 1), self._scales[first:].copy()
        for rows in self._blocks(first):
            places, numbers = self._take(rows)
            lengths[rows - first] *= np.sqrt(np.bincount(places, squares[numbers], len(rows)))
        return lengths

    def _take(self, rows: Ints) -> tuple[Ints, Ints]:
        firsts = self._starts[rows]
        places, cells = spans(firsts, self._starts[rows + 1] - firsts)
        return places, self._numbers[cells].astype(np.intp)

    @cached_property
    def _postings(self) -> tuple[Ints, Ints]:
        """Where each term's postings start, and all of them end to end, by falling share of the item."""
        postings = np.empty(len(self._numbers), np.min_scalar_type(len(self._terms)))
        starts = self._holders.cumsum() - self._holders
        free, order = starts.copy(), (-self._scales).argsort(kind="stable").astype(np.int32)
        for rows in map(order.take, self._blocks()):
            places, numbers = self._take(rows)
            numbers, places = np.divmod(np.sort(numbers * BLOCK + places), BLOCK)
            firsts = np.diff(numbers, prepend=-1).nonzero()[0]
            held, counts = numbers[firsts], np.diff(firsts, append=len(numbers))
            postings[spans(free[held], counts)[1]] = rows[places]
            free[held] += counts
        return starts, postings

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
        products = np.zeros(len(self._terms), np.float32)
        if blend is None:
            return products
        numbers = (blend != 0).nonzero()[0]
        weights, counts = (blend[numbers] * self._rarity[numbers]).astype(np.float32), self._holders[numbers]
        if counts.sum() > most_postings:
            lengths = np.sort(counts)
            fair = (most_postings - lengths.cumsum() + lengths) // np.arange(len(lengths), 0, -1)
            counts = np.minimum(counts, int(fair.max()))
        starts, postings = self._postings
        cells = (starts[numbers] + counts - counts.cumsum()).repeat(counts)
        cells += np.arange(len(cells))
        np.add.at(products, postings.take(cells).astype(np.intp), weights.repeat(counts))
        products *= self._scales
        return products
