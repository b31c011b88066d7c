"""Matching by tags and words (TF-IDF), for the items that nothing was learned about."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from tacitrec_shared.arrays import Floats, Ints, Mask
from tacitrec_shared.scorers.words import MARK


class _Sparse(NamedTuple):
    """A matrix in compressed sparse rows."""

    starts: Ints
    columns: Ints
    values: Floats

    def take(self, rows: Ints) -> tuple[Ints, Ints, Floats]:
        """These rows' cells: each one's place in `rows`, its column and its value."""
        starts = self.starts[rows]
        lengths = self.starts[rows + 1] - starts
        places = np.arange(len(rows)).repeat(lengths)
        cells = np.arange(len(places)) + (starts + lengths - lengths.cumsum())[places]
        return places, self.columns[cells], self.values[cells]


class TermIndex:
    """Items as unit vectors over their terms, where a rarer one weighs more. It matches rows from `start`.

    A *blend* is such a vector in full, `(terms,)`. Items with the same terms share a *set*.
    """

    def __init__(self, terms: Sequence[Sequence[str]], start: int) -> None:
        sets: dict[tuple[str, ...], int] = {}
        self._set_of = np.array([sets.setdefault(tuple(entry), len(sets)) for entry in terms], np.intp)
        distinct = list(map(dict.fromkeys, sets))
        self._number = {term: n for n, term in enumerate(dict.fromkeys(chain.from_iterable(distinct)))}
        lengths = np.fromiter(map(len, distinct), np.intp, len(distinct))
        numbers: Ints = np.fromiter(map(self._number.__getitem__, chain.from_iterable(distinct)), np.intp)
        owners = np.arange(len(sets)).repeat(lengths)
        self._rarity = np.log(1 + len(terms) / np.bincount(numbers, np.bincount(self._set_of)[owners]))
        shares = self._rarity[numbers]
        shares /= np.sqrt(np.bincount(owners, shares * shares))[owners]
        self._sets = _Sparse(np.append(0, lengths.cumsum()), numbers, shares)

        matched, self._place_of = np.unique(self._set_of[start:], return_inverse=True)
        self._matched = len(matched)
        places, numbers, shares = self._sets.take(matched)
        order, counts = numbers.argsort(kind="stable"), np.bincount(numbers, minlength=len(self._number))
        self._holders = _Sparse(
            np.append(0, counts.cumsum()), places[order], shares[order].astype(np.float32)
        )

    def vector(self, terms: Sequence[str]) -> Mapping[str, float]:
        """The unit vector of these terms. A term that no item has is left out."""
        weights = {term: self._rarity.item(self._number[term]) for term in terms if term in self._number}
        length = math.hypot(*weights.values())
        return {term: weight / length for term, weight in weights.items()}

    def table(self, term_sets: Sequence[Sequence[str]], most_terms: int) -> Floats:
        """Their vectors over the commonest terms, `(sets, terms)`."""
        terms = self._commonest[:most_terms]
        shares = [[unit.get(term, 0.0) for term in terms] for unit in map(self.vector, term_sets)]
        return np.array(shares, np.float32).reshape(len(term_sets), len(terms))

    @cached_property
    def _commonest(self) -> list[str]:
        return [term for _, term in sorted(zip(self._rarity.tolist(), self._number, strict=True))]

    def blend(
        self, rows: Ints, weights: Floats, others: Iterable[tuple[Sequence[str], float]]
    ) -> "Floats | None":
        """The direction of a weighted sum of catalog rows and other items' terms, unless it is nothing."""
        places, numbers, shares = self._sets.take(self._set_of[rows])
        total = np.bincount(numbers, shares * weights[places], len(self._number)).astype(float, copy=False)
        for terms, weight in others:
            for term, share in self.vector(terms).items():
                total[self._number[term]] += weight * share
        length = math.sqrt(total.dot(total))
        return total / length if length > 1e-9 else None

    def tag_cosine(self, tags: Sequence[str], blend: Floats) -> float:
        """Between these tags' vector and the part of a blend that is tags."""
        product = sum(share * blend.item(self._number[tag]) for tag, share in self.vector(tags).items())
        return product / max(float(np.linalg.norm(blend[self._is_tag])), 1e-9)

    @cached_property
    def _is_tag(self) -> Mask:
        return np.array([not term.startswith(MARK) for term in self._number], bool)

    def cosines(self, rows: Ints, others: Ints) -> Floats:
        """Between catalog rows, `(rows, others)`."""
        places, numbers, shares = self._sets.take(self._set_of[rows])
        column_of = np.zeros(len(self._number), np.intp)  # the first column takes the terms that `rows` lack
        column_of[numbers] = np.arange(1, len(numbers) + 1)
        ours, theirs = np.zeros((len(rows), len(numbers) + 1)), np.zeros((len(others), len(numbers) + 1))
        ours[places, column_of[numbers]] = shares
        places, numbers, shares = self._sets.take(self._set_of[others])
        theirs[places, column_of[numbers]] = shares
        products: Floats = (ours @ theirs.T).astype(np.float32)
        return products

    def embed(self, terms: Sequence[str], vectors: Floats) -> Floats:
        """Each matched item's unit vector times `vectors`, which has a row for each of `terms`."""
        sums, (starts, places, shares) = (
            np.zeros((self._matched, vectors.shape[1]), np.float32),
            self._holders,
        )
        for term, vector in zip(terms, vectors, strict=True):
            if (number := self._number.get(term)) is not None:
                cells = slice(starts[number], starts[number + 1])
                sums[places[cells]] += shares[cells, None] * vector
        return sums[self._place_of]

    def match(self, blend: "Floats | None") -> Floats:
        """Each matched item's cosine with a blend."""
        if blend is None:
            return np.zeros(len(self._place_of), np.float32)
        numbers = (blend != 0).nonzero()[0]
        terms, places, shares = self._holders.take(numbers)
        return np.bincount(places, blend[numbers][terms] * shares, self._matched).astype(np.float32)[
            self._place_of
        ]
