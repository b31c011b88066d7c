"""What a rating or an action says, in the same terms on the server and on the device.

Every event becomes a *level* and a *weight*. The level is the place on the rating scale, from 0 (the
bottom) to 1 (the top). The weight is how much the event counts: 1 for a rating or a click.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from tacitrec_shared.arrays import Floats

DEFAULT_ACTIONS: Mapping[str, float] = {
    "view": 0.3,
    "click": 1.0,
    "like": 1.5,
    "purchase": 2.0,
    "dislike": -1.5,
}
LIKE_LEVEL = 0.7  # "liked" starts this far up the scale, unless the operator says otherwise
COUNT_WEIGHTS = (0.25, 2.0)  # the least and the most that a play count can weigh
_ROUNDING = 1e-6  # a rating exactly at the threshold is liked, in single precision too


@dataclass(frozen=True)
class Feedback:
    """The rating scale and the actions' weights.

    `kind` is what the server learned from: "stars", "counts" (plays, minutes) or "clicks" (any actions).
    Without stars, the scale only serves apps that record a rating anyway. `like` is the lowest liked
    rating. An action with a negative weight is a dislike. `typical_count` is the count that weighs 1.
    """

    kind: Literal["stars", "counts", "clicks"] = "clicks"
    low: float = 1.0
    high: float = 5.0
    like: float = 3.8
    actions: Mapping[str, float] = field(default_factory=lambda: dict(DEFAULT_ACTIONS))
    typical_count: float = 1.0

    def __post_init__(self) -> None:
        if self.kind not in ("stars", "counts", "clicks"):
            raise ValueError(f"unknown kind of feedback {self.kind!r}")
        numbers = (self.low, self.high, self.like, self.typical_count, *self.actions.values())
        if not all(abs(number) < 1e15 for number in numbers):
            raise ValueError("the scale and the actions' weights must be finite numbers")
        if not self.low < self.like <= self.high:
            raise ValueError(
                f"the lowest liked rating, {self.like:g}, is off the scale of {self.low:g} to {self.high:g}"
            )
        if self.typical_count <= 0:
            raise ValueError("the typical count must be positive")

    @property
    def like_level(self) -> float:
        """An event is liked when its level is at least this."""
        return (self.like - self.low) / (self.high - self.low) - _ROUNDING

    @property
    def click_level(self) -> float:
        """The level of mild interest: just inside "liked"."""
        return min(1.0, self.like_level + 0.05)

    def of_action(self, action: str) -> tuple[float, float]:
        """Level and weight of an action, in any letter case. One that is not named weighs nothing."""
        weight = self.actions.get(action)
        if weight is None:
            named = {name.lower(): each for name, each in {**DEFAULT_ACTIONS, **self.actions}.items()}
            weight = named.get(action.lower(), 0.0)
        if weight < 0:
            return 0.0, -weight
        return (1.0 if weight > 1 else self.click_level), weight

    def of_ratings(self, ratings: Floats) -> tuple[Floats, Floats]:
        """Levels and weights of ratings or counts, each `(events,)`. Those off the scale are clipped."""
        if self.kind == "counts":
            weights = np.log1p(np.maximum(ratings, 0)) / math.log1p(self.typical_count)
            return np.full_like(ratings, self.click_level), np.clip(weights, *COUNT_WEIGHTS)
        levels = np.minimum(np.maximum((ratings - self.low) / (self.high - self.low), 0), 1)
        return levels, np.ones(len(ratings), ratings.dtype)
