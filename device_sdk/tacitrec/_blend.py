"""Blending the lists of groups (the accounts, or the panel) by how well each explains a history."""

from collections.abc import Sequence

import numpy as np

from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.groups import Group

FLOOR = 0.002
STEPS = 8
PRIOR = 1.0
DISLIKE = 0.5
UNLISTED = 0.5
SHARP = 1.0


class Blend:
    """`popularity`, `(learned,)`, stands in for a group's value wherever the group does not list an item."""

    def __init__(self, groups: Sequence[Group], popularity: Floats) -> None:
        self._rows = np.flatnonzero(np.bincount(np.concatenate([group.items for group in groups])))
        usual = np.zeros(len(self._rows), np.float32)
        learned = self._rows[self._rows < len(popularity)]
        usual[: len(learned)] = popularity[learned]
        values = np.empty((len(groups), len(self._rows)), np.float32)
        for line, group in zip(values, groups, strict=True):
            line[:] = UNLISTED * np.minimum(usual, group.values.min(initial=1))
            line[np.searchsorted(self._rows, group.items)] = group.values
        values += np.float32(FLOOR)
        self._chances = np.ascontiguousarray((values / values.sum(axis=1, keepdims=True)).T)
        sizes = np.array([max(group.size, 1) for group in groups], np.float32)
        self._prior = sizes / sizes.sum()

    def weights(self, rows: Ints, levels: Floats, weights: Floats, like_level: float) -> Floats:
        """One weight per group, summing to 1. The arguments are each `(history,)`."""
        places = np.minimum(np.searchsorted(self._rows, rows), len(self._rows) - 1)
        known = self._rows[places] == rows
        liked = known & (levels >= like_level)
        chances, votes = self._chances[places[liked]] ** SHARP, weights[liked].astype(np.float32)
        mix = self._prior
        for _ in range(STEPS):
            mix = mix * ((votes / (chances @ mix)) @ chances) + PRIOR * self._prior
            mix /= mix.sum()
        disliked = known & ~liked
        chances = self._chances[places[disliked]]
        against = weights[disliked] * np.maximum(0.5 - levels[disliked], 0) * 2
        blame = (against / (chances @ self._prior)) @ chances / (1 + weights[known].sum())
        mix = mix * np.exp(-DISLIKE * (blame - blame.min()))
        return np.asarray(mix / mix.sum())

    def scores(self, group_weights: Floats) -> tuple[Ints, Floats]:
        """The catalog rows that any group lists, in rising order, and their blended scores."""
        return self._rows, self._chances @ np.asarray(group_weights, np.float32)
