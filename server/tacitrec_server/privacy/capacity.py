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
FULL_WIDTH_AT = 2 / 3  # of the typical support. Rarer items cost little accuracy, and give away the most


def typical_support(support: Floats) -> float:
    """Half of all events are on items with this many raters or more. `support` is in falling order."""
    return float(support[np.searchsorted(np.cumsum(support), support.sum() / 2)])


@dataclass(frozen=True)
class Capacity:
    """`level` runs from 0, the most accurate, to 1, the most private."""

    level: float

    @property
    def least_penalty(self) -> float:
        """Held-out users may choose a stronger penalty on the vectors, but not a weaker one."""
        return float(3 * 16 ** (self.level - 0.5))

    def widths(self, support: Floats) -> Ints:
        """How many columns of its vector each item may use. `support` falls from item to item.

        It goes by the square root of the item's raters. An item that is rare for its log, and so seldom on a
        page, has fewer still, in proportion to its raters.
        """
        relative = MOST_COLUMNS * support / (FULL_WIDTH_AT * typical_support(support))
        wanted = 9 ** (0.5 - self.level) * np.minimum(4 * np.sqrt(support), relative)
        budget = max(FREE_NUMBERS, NUMBERS_AN_ITEM * len(support))
        while (widths := np.clip(wanted, 2, MOST_COLUMNS).astype(np.intp)).sum() > budget:
            wanted = wanted * 0.95
        return np.asarray(widths)

    @staticmethod
    def user_weights(counts: Ints, mean: float) -> Floats:
        """What each of a user's events counts for: count^−0.3 × mean^−0.2, where `mean` is the log's count.

        It is less for the most active, who are the most exposed. A steeper fall would expose the others.
        """
        weights: Floats = np.maximum(counts, FEW_EVENTS).astype(np.float32) ** -0.3
        return weights * np.float32(max(mean, FEW_EVENTS) ** -0.2)
