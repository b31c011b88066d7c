"""Choosing the places of a `discover` page: likely items, from tastes that the history says nothing of.

An answer about an item that is like nothing in the history is one that the model could not have guessed.
"""

import numpy as np

from tacitrec._ranking.order import OUT, best
from tacitrec_shared.arrays import Floats
from tacitrec_shared.scorers.interface import Profile

OBVIOUS, POOL = 20, 200  # The choice is among the items that rank between these places.
MOST_COMPARED = 50  # Only so many of the history's last entries count as known ground.
NOVELTY = 8.0  # An item loses these log-odds for being the twin of a known one.


class Explorer:
    """Serves one page. What is on the page counts as known too."""

    def __init__(self, profile: Profile, utility: Floats) -> None:
        self._scorer, self._pool = profile.scorer, best(utility, POOL)[OBVIOUS:]
        self._closest = np.zeros(len(self._pool), np.float32)
        rows, self._counted = profile.history.rows, 0
        self._know(rows[rows >= 0][-MOST_COMPARED:].tolist())
        self._closest[self._pool >= self._scorer.contents.trained] = 0  # Nobody has tried a new item yet.

    def _know(self, rows: list[int]) -> None:
        likeness = self._scorer.likeness(np.array(rows, np.intp), self._pool)
        np.maximum(self._closest, likeness.max(axis=0, initial=0), out=self._closest)

    def choose(self, utility: Floats, listed: list[int]) -> int | None:
        """The best row that is not OUT, given the rows that are `listed` so far."""
        self._know(listed[self._counted :])
        self._counted = len(listed)
        worth = utility[self._pool] - NOVELTY * self._closest
        return int(self._pool[worth.argmax()]) if worth.max(initial=OUT) > OUT else None
