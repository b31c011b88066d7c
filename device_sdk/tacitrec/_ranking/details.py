"""A page's predictions and reasons, worked out when an app first reads them."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from tacitrec._page import Prediction, Reason, reason
from tacitrec_shared.arrays import Floats
from tacitrec_shared.scorers.interface import Profile
from tacitrec_shared.scorers.lazy import lazy

Explain: TypeAlias = Callable[[int], Reason]  # from a catalog row
REASONS_AT_ONCE = 16  # a screenful


def _chances(log_odds: Floats) -> tuple[list[float], list[float]]:
    """Each chance, and its entropy in bits. The odds are bounded, so that the entropy stays finite."""
    chances = [1 / (1 + math.exp(-min(max(each, -12), 12))) for each in log_odds.tolist()]
    return chances, [-p * math.log2(p) - (1 - p) * math.log2(1 - p) for p in chances]


def predictions(profile: Profile, item_ids: Sequence[str], rows: Sequence[int]) -> list[Prediction]:
    """A row is -1 for an id that the bundle does not know, which gets the prior."""
    if not rows:
        return []
    feedback = profile.scorer.contents.feedback
    log_odds, level, log_sd = profile.predict(np.array(rows, np.intp)).astype(np.float64).T
    ratings = spreads = [None] * len(rows)
    if feedback.kind == "stars":
        span = feedback.high - feedback.low
        ratings = (feedback.low + span * np.clip(level, 0, 1)).tolist()
        spreads = (span * np.exp(np.clip(log_sd, -5, 0))).tolist()
    return list(map(Prediction, item_ids, *_chances(log_odds), ratings, spreads))


class PageDetails:
    def __init__(self, profile: Profile, rows: list[int], explain: Explain) -> None:
        self._profile, self._rows, self._explain = profile, rows, explain

    @lazy
    def _entropies(self) -> list[float]:
        return _chances(self._profile.predict(np.array(self._rows, np.intp))[:, 0])[1]

    def uncertainty(self, position: int) -> float:
        return self._entropies[position]

    def reason(self, position: int) -> Reason:
        row = self._rows[position]
        self._profile.upcoming = self._rows[position : position + REASONS_AT_ONCE]
        return self._explain(row) if row >= 0 else reason("unknown")
