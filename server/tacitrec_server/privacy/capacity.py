"""The one setting that trades accuracy against what a bundle gives away about its contributors.

A model gives a person away through the items that few others rated, since there one rater moves the numbers
most. Those items add little to a page. So an item gets only as many learned numbers as its raters can hide
behind, which also keeps the bundle small and the scoring fast.
"""

from dataclasses import dataclass

import numpy as np

from tacitrec_shared.arrays import Floats, Ints

MOST_COLUMNS = 96
FREE_NUMBERS = 250_000  # in all the vectors together, or
NUMBERS_AN_ITEM = 32  # this many on average, whichever is more
FEW_EVENTS = 16  # up to this many, a user's events all count in full


@dataclass(frozen=True)
class Capacity:
    """`level` runs from 0, the most accurate, to 1, the most private."""

    level: float

    @property
    def least_penalty(self) -> float:
        """Held-out users may choose a stronger penalty on the vectors, but not a weaker one."""
        return float(16 ** (self.level - 0.5))

    def widths(self, support: Floats) -> Ints:
        """How many columns of its vector each item may use, by the square root of its raters."""
        wanted = 4 * 9 ** (0.5 - self.level) * np.sqrt(support)
        budget = max(FREE_NUMBERS, NUMBERS_AN_ITEM * len(support))
        while (widths := np.clip(wanted, 2, MOST_COLUMNS).astype(np.intp)).sum() > budget:
            wanted = wanted * 0.95
        return widths

    @staticmethod
    def user_weights(counts: Ints) -> Floats:
        """What each of a user's events counts for. Less for the most active, who are the most exposed."""
        weights: Floats = np.maximum(counts, FEW_EVENTS).astype(np.float32) ** -0.5
        return weights
