"""Mixing the lists of groups (the accounts, or the panel) by how well each explains a history.

A group's values, scaled to sum to 1, are the chances that one of its likes falls on each item. A person is
taken to draw each like from some group, and their weights are the shares of their likes that each explains.
Someone who likes both horror and musicals so gets both, where the single best list would give them one.
"""

from collections.abc import Sequence, Set
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.format.groups import VALUE_STEPS, Group
from tacitrec_shared.scorers.interface import History
from tacitrec_shared.scorers.recency import faded_weights

if TYPE_CHECKING:
    from tacitrec_shared.format.contents import Contents

STEPS = 8  # of expectation-maximization. More would fit a short history too closely
PRIOR_LIKES = 0.3  # what the weights of an empty history count for, in likes
UNLISTED = 0.5  # an item that a group leaves out gets this share of its popularity
FLOOR = 0.01  # of the mean listed value, so that no like rules a group out
HEAD = 50  # A group is close to someone if so many of its first items hold enough of their likes:
CLOSE_SHARE, CLOSE_LIKES = 0.4, 4  # this share of them, or this many.


class Mixture:
    """`groups` must not be empty. `popularity` has an entry for every row that they list."""

    def __init__(self, groups: Sequence[Group], popularity: Floats) -> None:
        self._groups = groups
        self._rows = np.flatnonzero(np.bincount(np.concatenate([group.items for group in groups])))
        self._rows.flags.writeable = False
        count = len(self._rows)
        # A row that no group lists has the place `count`, as has any row past the end.
        self._place = np.full(int(self._rows.max(initial=0)) + 2, count)
        self._place[self._rows] = np.arange(count)

        usual = np.clip(popularity[self._rows], 0, 1)
        values = np.empty((len(groups), count), np.float32)
        for line, group in zip(values, groups, strict=True):
            line[:] = UNLISTED * np.minimum(usual, group.values.min(initial=1))
            line[self._place[group.items]] = group.values
        listed = np.concatenate([group.values for group in groups])
        values += FLOOR * max(float(listed.sum()) / max(len(listed), 1), 1 / VALUE_STEPS)

        totals = values.sum(axis=1) if count else np.ones(len(groups), np.float32)
        self._chances = np.ascontiguousarray(values.T / totals)
        # With these weights the mixture is the plain mean of the values over every member.
        sizes = np.array([min(max(group.size, 1), 1e9) for group in groups], np.float32)
        self._prior: Floats = sizes * totals / (sizes @ totals)
        self._scale = (sizes @ totals) / sizes.sum()

    def weights_for(self, history: History, contents: "Contents") -> Floats:
        known, weights = history.rows >= 0, faded_weights(history, contents.settings.half_life_days)
        return self.weights(
            history.rows[known], history.levels[known], weights[known], contents.feedback.like_level
        )

    def close(self, liked: Set[int]) -> list[bool]:
        """Whether each group is close to someone who likes these rows."""
        enough = max(min(CLOSE_SHARE * len(liked), CLOSE_LIKES), 1)
        return [len(liked & head) >= enough for head in self._heads]

    @cached_property
    def _heads(self) -> list[set[int]]:
        return [set(group.items[:HEAD].tolist()) for group in self._groups]

    def moved(self, weights: Floats) -> bool:
        """Whether these are not the weights of an empty history."""
        return bool(np.abs(weights - self._prior).max() > 1e-6)

    def weights(self, rows: Ints, levels: Floats, weights: Floats, like_level: float) -> Floats:
        """One positive weight per group, summing to 1. The arrays are `(history,)`, with distinct rows."""
        places = self._place.take(rows, mode="clip")
        known = places < len(self._rows)
        liked = (known & (levels >= like_level)).nonzero()[0]
        mix = self._explain(places[liked], weights[liked].astype(np.float32))
        against = (known & (levels < min(like_level, 0.5))).nonzero()[0]
        if len(against):
            # A group is blamed by how many times likelier than usual it is to like what was disliked.
            chances = self._chances.take(places[against], axis=0)
            strength = weights[against] * (1 - 2 * levels[against]) / (1 + weights.dot(known))
            blame = (strength / chances.dot(self._prior)).dot(chances)
            mix = mix / (1 + blame) ** 2
        mix = mix.astype(np.float64)
        return np.asarray(mix / mix.sum())

    def _explain(self, places: Ints, votes: Floats) -> Floats:
        """The groups' shares of these likes, not yet scaled to sum to 1.

        EM for mixture weights under a Dirichlet prior (Dempster et al., 1977):
        π_g ← Σ_i w_i π_g p_g(i) / Σ_h π_h p_h(i) + α_g
        """
        chances, prior = self._chances.take(places, axis=0), PRIOR_LIKES * self._prior
        mix = self._prior
        for _ in range(STEPS):
            mix = mix * (votes / chances.dot(mix)).dot(chances) + prior
        return mix

    def favourer(self, group_weights: Floats, row: int) -> int | None:
        """Of the groups that list this item, the one that adds the most to its place in the mixture."""
        shares = self._shares[self._place[min(row, len(self._place) - 1)]] * group_weights
        return int(shares.argmax()) if shares.any() else None

    @cached_property
    def _shares(self) -> Floats:
        """Each item's share of each group's values, `(listed + 1, groups)`. It is 0 where it is unlisted."""
        shares = np.zeros((len(self._rows) + 1, len(self._groups)), np.float32)
        for column, group in zip(shares.T, self._groups, strict=True):
            column[self._place[group.items]] = (group.values + 1e-9) / (group.values.sum() + 1e-9)
        return shares

    def scores(self, group_weights: Floats) -> tuple[Ints, Floats]:
        """The catalog rows that any group lists, in rising order, and their mixed values."""
        return self._rows, self._chances @ (np.asarray(group_weights, np.float32) * self._scale)
