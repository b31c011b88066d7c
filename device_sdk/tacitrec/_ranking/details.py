"""A page's predictions and reasons, worked out when an app first reads them."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from tacitrec._page import Prediction, Reason
from tacitrec_shared.scorers.interface import Profile

Explain: TypeAlias = Callable[[int], Reason]  # from a catalog row


def predictions(profile: Profile, item_ids: Sequence[str], rows: Sequence[int]) -> list[Prediction]:
    """A row is -1 for an id that the bundle does not know, which gets the prior."""
    if not rows:
        return []
    feedback = profile.scorer.contents.feedback
    log_odds, level, log_sd = profile.predict(np.array(rows, np.intp)).astype(np.float64).T
    chance = 1 / (1 + np.exp(-np.clip(log_odds, -12, 12)))  # so that the entropy stays finite
    entropy = -chance * np.log2(chance) - (1 - chance) * np.log2(1 - chance)
    ratings = spreads = [None] * len(rows)
    if feedback.kind == "stars":
        span = feedback.high - feedback.low
        ratings = (feedback.low + span * np.clip(level, 0, 1)).tolist()
        spreads = (span * np.exp(np.clip(log_sd, -5, 0))).tolist()
    return list(map(Prediction, item_ids, chance.tolist(), entropy.tolist(), ratings, spreads))


class PageDetails:
    def __init__(self, profile: Profile, item_ids: Sequence[str], rows: list[int], explain: Explain) -> None:
        self._profile, self._item_ids, self._rows, self._explain = profile, item_ids, rows, explain

    @cached_property
    def _predictions(self) -> list[Prediction]:
        return predictions(self._profile, self._item_ids, self._rows)

    def uncertainty(self, position: int) -> float:
        return self._predictions[position].uncertainty

    def reason(self, position: int) -> Reason:
        row = self._rows[position]
        return self._explain(row) if row >= 0 else Reason("unknown", "Not in the catalog")
