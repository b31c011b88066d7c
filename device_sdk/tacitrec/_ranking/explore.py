"""Choosing the places of a `discover` page that would teach the model most.

An item is worth showing by the chance of an answer, times how far that answer would move the scores at the
top of the page. For a model that predicts well, that move is the doubt that the answer removes. It is not an
entropy: it is small for a divisive item once the model knows which side the user is on.
"""

import numpy as np

from tacitrec._ranking.order import OUT, best
from tacitrec_shared.arrays import Floats
from tacitrec_shared.scorers.interface import Profile

POOL = 200  # the most relevant items, among which the choice is made
WATCHED = 48  # the most relevant of those, whose scores the answers are judged by
OVERLAP = 0.7  # how much of an answer's influence is taken as known, once its item is on the page


class Explorer:
    """Serves one page. Each choice lowers the worth of the items that would say the same."""

    def __init__(self, profile: Profile, utility: Floats) -> None:
        self._pool = pool = best(utility, POOL)
        self._chance = 1 / (1 + np.exp(-np.clip(utility[pool], -30, 30)))
        self._influence = profile.influence(pool, self._chance, WATCHED) if len(pool) else np.empty((0, 0))
        # Nobody's opinion of a new item is known yet, so it is as open a question as any.
        self._least = np.where(pool >= profile.scorer.contents.trained, self._moves().max(initial=0), 0)
        self._place = {row: place for place, row in enumerate(pool.tolist())}
        self._counted = 0

    def _moves(self) -> Floats:
        moves: Floats = np.sqrt(np.einsum("ij,ij->i", self._influence, self._influence))
        return moves

    def choose(self, utility: Floats, listed: list[int]) -> int | None:
        """The best row that is not OUT, supposing that those in `listed` get their answers."""
        for row in listed[self._counted :]:
            if (place := self._place.get(row)) is not None:
                known = self._influence[place].copy()
                self._influence -= np.outer(
                    self._influence @ known * (OVERLAP / (known @ known + 1e-12)), known
                )
        self._counted = len(listed)
        worth = self._chance * np.maximum(self._moves(), self._least)
        worth[utility[self._pool] == OUT] = OUT
        return int(self._pool[worth.argmax()]) if worth.max(initial=OUT) > OUT else None
