"""REV2 (Kumar et al., 2018): fair raters give reliable ratings, and those say how good an item is."""

from dataclasses import dataclass

import numpy as np

from tacitrec_server.data.events import Events
from tacitrec_shared.arrays import Floats

TOLERANCE = 1e-4
MAX_ROUNDS = 100  # a guard: the iteration is a contraction, and settles long before


@dataclass(frozen=True, eq=False)
class Rev2:
    """`fairness` `(users,)` and `reliability` `(events,)` are in [0, 1], `goodness` `(items,)` in [-1, 1]."""

    fairness: Floats
    reliability: Floats
    goodness: Floats


def rev2(ratings: Events) -> Rev2:
    """Iterate until nothing moves, with each score s from −1 to 1:

        goodness     G(item) = mean over its ratings of R · s
        reliability  R(user, item) = (F(user) + 1 − |s − G(item)| / 2) / 2
        fairness     F(user) = mean over their ratings of R

    An item with no rating has goodness 0, and a user with none fairness 1.
    """
    score = 2 * ratings.level - 1
    given, received = ratings.per_user(), np.maximum(ratings.per_item(), 1)
    fairness, goodness = np.ones(len(given), np.float32), np.ones(len(received), np.float32)
    reliability: Floats = np.ones(len(ratings), np.float32)
    # Sums by sparse product: `bincount` would widen every index and value in every round.
    summed = ratings.matrix(score)
    each_user, each_item = fairness.copy(), goodness.copy()
    for _ in range(MAX_ROUNDS):
        before = np.concatenate([fairness, goodness])
        summed.data[:] = reliability * score
        goodness = (each_user @ summed / received).astype(np.float32)
        reliability = (np.repeat(fairness + 1, given) - np.abs(score - goodness[ratings.item]) / 2) / 2
        summed.data[:] = reliability
        fairness = np.where(given > 0, summed @ each_item / np.maximum(given, 1), 1).astype(np.float32)
        if np.abs(np.concatenate([fairness, goodness]) - before).max(initial=0) < TOLERANCE:
            break
    return Rev2(fairness, reliability, goodness)


def count_corrected(goodness: Floats, count: Floats) -> Floats:
    """Fukuma's ranking score (chapter 4), `(items,)`: (G − median G) · ln(count + 1).

    The count brings popularity back in, so `quality` avoids it.
    """
    rated = count > 0
    median = np.median(goodness[rated]) if rated.any() else 0.0
    return np.asarray((goodness - median) * np.log1p(count))
