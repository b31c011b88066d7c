"""Matching by tags and words (TF-IDF), for the items that nothing was learned about."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from tacitrec_shared.arrays import Floats


class TermIndex:
    """Items as unit vectors over their terms, where a rarer one weighs more. It indexes rows from `start`."""

    def __init__(self, terms: Sequence[Sequence[str]], start: int) -> None:
        sets = Counter(map(tuple, terms))
        counts: Counter[str] = Counter()
        for entry, items in sets.items():
            for term in set(entry):
                counts[term] += items
        self._rarity = {term: math.log(1 + len(terms) / count) for term, count in counts.items()}
        self._vectors: dict[tuple[str, ...], Mapping[str, float]] = {}
        number: dict[tuple[str, ...], int] = {}
        self._set_of = np.array(
            [number.setdefault(tuple(entry), len(number)) for entry in terms[start:]], np.intp
        )
        self._sets = len(number)
        holders: dict[str, list[tuple[int, float]]] = {}
        for entry, index in number.items():
            for term, share in self._unit(entry).items():
                holders.setdefault(term, []).append((index, share))
        self._holders = {
            term: (
                np.array([index for index, _ in found]),
                np.array([share for _, share in found], np.float32),
            )
            for term, found in holders.items()
        }

    def _unit(self, terms: Sequence[str]) -> Mapping[str, float]:
        weights = {term: self._rarity[term] for term in terms if term in self._rarity}
        length = math.hypot(*weights.values())
        return {term: weight / length for term, weight in weights.items()}

    def table(self, term_sets: Sequence[Sequence[str]], most_terms: int) -> Floats:
        """Their vectors over the commonest terms, `(sets, terms)`."""
        terms = sorted(self._rarity, key=lambda term: (self._rarity[term], term))[:most_terms]
        shares = [[unit.get(term, 0.0) for term in terms] for unit in map(self.vector, term_sets)]
        return np.array(shares, np.float32).reshape(len(term_sets), len(terms))

    def vector(self, terms: Sequence[str]) -> Mapping[str, float]:
        """The unit vector of these terms. A term that no item has is left out."""
        key = tuple(terms)
        if key not in self._vectors:
            self._vectors[key] = self._unit(key)
        return self._vectors[key]

    def profile(self, opinions: Iterable[tuple[Sequence[str], float]]) -> dict[str, float]:
        """The unit vector of a weighted sum of items' terms. A dislike has a negative weight."""
        total: dict[str, float] = {}
        for terms, weight in opinions:
            for term, share in self.vector(terms).items() if weight else ():
                total[term] = total.get(term, 0.0) + weight * share
        length = math.hypot(*total.values())
        return {term: value / length for term, value in total.items()} if length > 1e-9 else {}

    def cosine(self, terms: Sequence[str], weights: Mapping[str, float]) -> float:
        """Between these terms' vector and another, of any length."""
        product = sum(share * weights.get(term, 0.0) for term, share in self.vector(terms).items())
        return product / max(math.hypot(*weights.values()), 1e-9)

    def embed(self, terms: Sequence[str], vectors: Floats) -> Floats:
        """Each indexed item's unit vector times `vectors`, which has a row for each of `terms`."""
        sums = np.zeros((self._sets, vectors.shape[1]), np.float32)
        for term, vector in zip(terms, vectors, strict=True):
            if term in self._holders:
                sets, shares = self._holders[term]
                sums[sets] += shares[:, None] * vector
        return sums[self._set_of]

    def match(self, profile: Mapping[str, float]) -> Floats:
        """Each indexed item's cosine with a unit vector of terms."""
        terms = sorted(profile.keys() & self._holders.keys())
        if not terms:
            return np.zeros(len(self._set_of), np.float32)
        sets, shares = zip(*map(self._holders.__getitem__, terms), strict=True)
        weights = np.repeat([profile[term] for term in terms], list(map(len, sets))) * np.concatenate(shares)
        return np.bincount(np.concatenate(sets), weights, self._sets).astype(np.float32)[self._set_of]
