"""Matching by tags and words (TF-IDF), for the items that nothing was learned about."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain

import numpy as np

from tacitrec_shared.arrays import Floats, Ints, Mask
from tacitrec_shared.format.columns import lists
from tacitrec_shared.scorers.term_matrix import TermMatrix, blocks_of
from tacitrec_shared.scorers.vocabulary import Vocabulary
from tacitrec_shared.scorers.words import ItemTerms

_AT_ONCE = 2**20  # numbers that are counted, since counting copies them


class TermIndex:
    """Items as unit vectors over their terms, where a rarer one weighs more. It matches rows from `start`.

    A *blend* is such a vector in full, `(terms,)`.
    """

    def __init__(self, terms: Sequence[Sequence[str]], start: int) -> None:
        self._terms, self._start = terms, start
        named = lists(terms.tags if isinstance(terms, ItemTerms) else terms)
        self._vocabulary = Vocabulary(named.texts)
        blocks = (
            (rows, terms.joined_texts(rows) if isinstance(terms, ItemTerms) else b"")
            for rows in blocks_of(len(terms), start)
        )
        self._matrix = TermMatrix(self._vocabulary.numbered(named, blocks), len(terms))
        self.size, numbers = len(self._vocabulary), self._matrix.numbers
        self.empty = not len(numbers)
        holders = np.zeros(self.size)
        for first in range(0, len(numbers), _AT_ONCE):
            holders += np.bincount(numbers[first : first + _AT_ONCE], minlength=self.size)
        self._rarity = np.log(1 + len(terms) / np.maximum(holders, 1)) * (holders > 0)
        self._scales = np.empty(len(terms))  # what brings each item's rarities to length 1
        for rows, squares in self._matrix.sums(self._rarity**2):
            self._scales[rows] = 1 / np.sqrt(np.maximum(squares, 1e-9))

    def find(self, terms: Sequence[str]) -> Ints:
        """Each term's place in a blend, or -1 if no item has it."""
        numbers = self._vocabulary.find(terms)
        return np.where(self._rarity[numbers] > 0, numbers, -1) if self.size else numbers

    def cells(self, rows: Ints) -> tuple[Ints, Ints, Floats]:
        """These items' vectors: each term's place in `rows`, its place in a blend and its share."""
        places, numbers = self._matrix.take(rows)
        return places, numbers, self._rarity[numbers] * self._scales[rows][places]

    def _cells_of(self, term_sets: Sequence[Sequence[str]]) -> tuple[Ints, Ints, Floats]:
        """As `cells`, for any terms. One that no item has is left out."""
        sets = list(map(dict.fromkeys, term_sets))
        numbers = self.find(list(chain.from_iterable(sets)))
        places, numbers = (
            np.arange(len(sets)).repeat(list(map(len, sets)))[numbers >= 0],
            numbers[numbers >= 0],
        )
        rarity = self._rarity[numbers]
        return places, numbers, rarity / np.sqrt(np.bincount(places, rarity * rarity))[places]

    def vector(self, terms: Sequence[str]) -> Mapping[str, float]:
        """The unit vector of these terms. A term that no item has is left out."""
        found = zip(terms, self._vocabulary.find(terms).tolist(), strict=True)
        weights = {term: weight for term, n in found if n >= 0 and (weight := self._rarity.item(n))}
        length = math.hypot(*weights.values())
        return {term: weight / length for term, weight in weights.items()}

    def table(self, term_sets: Sequence[Sequence[str]], most_terms: int) -> Floats:
        """Their vectors over the commonest terms, `(sets, terms)`."""
        commonest = self._commonest(most_terms)
        column_of = np.full(self.size, len(commonest))
        column_of[commonest] = np.arange(len(commonest))
        places, numbers, shares = self._cells_of(term_sets)
        table = np.zeros((len(term_sets), len(commonest) + 1), np.float32)
        table[places, column_of[numbers]] = shares
        return table[:, :-1]

    def _commonest(self, count: int) -> Ints:
        """Equally common terms go by name. Names are not kept, so they are read from items that have them."""
        if count not in self._commonest_by_count:
            held = np.sort(self._rarity[self._rarity > 0])[:count]
            unnamed, found = (self._rarity > 0) & (self._rarity <= held.max(initial=0)), []
            for rows in blocks_of(len(self._terms), 0):
                places, numbers = self._matrix.take(rows)
                wanted = unnamed[numbers].nonzero()[0]
                holders = rows[places[wanted[np.unique(numbers[wanted], return_index=True)[1]]]]
                terms = list({term for row in set(holders.tolist()) for term in self._terms[row]})
                numbers = self.find(terms)
                named = zip(self._rarity[numbers].tolist(), terms, numbers.tolist(), strict=True)
                found += [each for each in named if unnamed[each[2]]]
                unnamed[numbers] = False
                if not unnamed.any():
                    break
            self._commonest_by_count[count] = np.array([each[2] for each in sorted(found)[:count]], np.intp)
        return self._commonest_by_count[count]

    @cached_property
    def _commonest_by_count(self) -> dict[int, Ints]:
        return {}

    def blend(
        self, rows: Ints, weights: Floats, others: Iterable[tuple[Sequence[str], float]]
    ) -> "Floats | None":
        """The direction of a weighted sum of catalog rows and other items' terms, unless it is nothing."""
        places, numbers, shares = self.cells(rows)
        total = np.bincount(numbers, shares * weights[places], self.size).astype(float, copy=False)
        if others := list(others):
            places, numbers, shares = self._cells_of([terms for terms, _ in others])
            np.add.at(total, numbers, shares * np.array([weight for _, weight in others])[places])
        length = math.sqrt(total.dot(total))
        return total / length if length > 1e-9 else None

    def tag_cosine(self, tags: Sequence[str], blend: Floats) -> float:
        """Between these tags' vector and the part of a blend that is tags."""
        _, numbers, shares = self._cells_of([tags])
        return float(shares.dot(blend[numbers])) / max(float(np.linalg.norm(blend[self._is_tag])), 1e-9)

    @cached_property
    def _is_tag(self) -> Mask:
        return self._vocabulary.tags()

    def cosines(self, rows: Ints, others: Ints) -> Floats:
        """Between catalog rows, `(rows, others)`."""
        places, numbers, shares = self.cells(rows)
        column_of = np.zeros(self.size, np.intp)  # the first column takes the terms that `rows` lack
        column_of[numbers] = np.arange(1, len(numbers) + 1)
        ours, theirs = np.zeros((len(rows), len(numbers) + 1)), np.zeros((len(others), len(numbers) + 1))
        ours[places, column_of[numbers]] = shares
        places, numbers, shares = self.cells(others)
        theirs[places, column_of[numbers]] = shares
        products: Floats = (ours @ theirs.T).astype(np.float32)
        return products

    def match(self, blend: "Floats | None") -> Floats:
        """Each matched item's cosine with a blend."""
        products = np.zeros(len(self._terms) - self._start, np.float32)
        for rows, sums in () if blend is None else self._matrix.sums(blend * self._rarity, self._start):
            products[rows.start - self._start : rows.stop - self._start] = sums * self._scales[rows]
        return products

    def match_both(self, blend: "Floats | None", numbers: Ints, values: Floats) -> Floats:
        """`match` for a blend, and for the vector with `values` at `numbers`: `(2, matched items)`.

        As the parts of complex numbers, the two cost one pass.
        """
        both = np.zeros(self.size, np.complex64)
        if blend is not None:
            both.real = blend * self._rarity
        both.imag[numbers] = values * self._rarity[numbers]
        products = np.empty((2, len(self._terms) - self._start), np.float32)
        for rows, sums in self._matrix.sums(both, self._start):
            scales = self._scales[rows].astype(np.float32)
            for line, part in zip(products, (sums.real, sums.imag), strict=True):
                np.multiply(part, scales, out=line[rows.start - self._start : rows.stop - self._start])
        return products
