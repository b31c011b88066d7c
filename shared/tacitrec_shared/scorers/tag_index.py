"""Matching by tags, for the items that nothing was learned about."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from tacitrec_shared.arrays import Floats


class TagIndex:
    """Items as unit vectors over their tags, where a rarer tag weighs more. Indexes the rows from `start`."""

    def __init__(self, tags: Sequence[Sequence[str]], start: int) -> None:
        sets = Counter(map(tuple, tags))
        counts: Counter[str] = Counter()
        for entry, items in sets.items():
            for tag in set(entry):
                counts[tag] += items
        self._rarity = {tag: math.log(1 + len(tags) / count) for tag, count in counts.items()}
        self._vectors: dict[tuple[str, ...], Mapping[str, float]] = {}
        number: dict[tuple[str, ...], int] = {}
        self._set_of = np.array(
            [number.setdefault(tuple(entry), len(number)) for entry in tags[start:]], np.intp
        )
        self._sets = len(number)
        holders: dict[str, list[tuple[int, float]]] = {}
        for entry, index in number.items():
            for tag, share in self._unit(entry).items():
                holders.setdefault(tag, []).append((index, share))
        self._holders = {
            tag: (
                np.array([index for index, _ in found]),
                np.array([share for _, share in found], np.float32),
            )
            for tag, found in holders.items()
        }

    def _unit(self, tags: Sequence[str]) -> Mapping[str, float]:
        weights = {tag: self._rarity[tag] for tag in tags if tag in self._rarity}
        length = math.hypot(*weights.values())
        return {tag: weight / length for tag, weight in weights.items()}

    def table(self, tag_sets: Sequence[Sequence[str]], most_tags: int) -> Floats:
        """Their vectors over the commonest tags, `(sets, tags)`."""
        tags = sorted(self._rarity, key=lambda tag: (self._rarity[tag], tag))[:most_tags]
        shares = [[unit.get(tag, 0.0) for tag in tags] for unit in map(self.vector, tag_sets)]
        return np.array(shares, np.float32).reshape(len(tag_sets), len(tags))

    def vector(self, tags: Sequence[str]) -> Mapping[str, float]:
        """The unit vector of these tags. A tag that no item has is left out."""
        key = tuple(tags)
        if key not in self._vectors:
            self._vectors[key] = self._unit(key)
        return self._vectors[key]

    def profile(self, opinions: Iterable[tuple[Sequence[str], float]]) -> dict[str, float]:
        """The unit vector of a weighted sum of items' tags. A dislike has a negative weight."""
        total: dict[str, float] = {}
        for tags, weight in opinions:
            for tag, share in self.vector(tags).items() if weight else ():
                total[tag] = total.get(tag, 0.0) + weight * share
        length = math.hypot(*total.values())
        return {tag: value / length for tag, value in total.items()} if length > 1e-9 else {}

    def match(self, profile: Mapping[str, float]) -> Floats:
        """Each indexed item's cosine with a unit vector of tags."""
        tags = sorted(profile.keys() & self._holders.keys())
        if not tags:
            return np.zeros(len(self._set_of), np.float32)
        sets, shares = zip(*map(self._holders.__getitem__, tags), strict=True)
        weights = np.repeat([profile[tag] for tag in tags], list(map(len, sets))) * np.concatenate(shares)
        return np.bincount(np.concatenate(sets), weights, self._sets).astype(np.float32)[self._set_of]
