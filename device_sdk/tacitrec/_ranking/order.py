"""Picking the best rows. A tie always goes to the earlier catalog row."""

import numpy as np

from tacitrec_shared.arrays import Floats, Ints

OUT = -np.inf  # the score of an item that may not be shown
LOWEST = float(np.finfo(np.float32).min)  # of any other
LIKELY = 256  # the first rows are the most rated, so their best scores set a high bar at little cost


def best(scores: Floats, k: int) -> Ints:
    """The positions of the `k` highest scores, best first, leaving out those that are OUT."""
    if k <= 0:
        return np.empty(0, np.intp)
    found = (scores >= _bar(scores[: max(LIKELY, 4 * k, len(scores) // 16)], k)).nonzero()[0]
    values = scores[found]
    if len(found) > LIKELY:
        found = found[values >= _bar(values, k)]
        values = scores[found]
    return found[(-values).argsort(kind="stable")[:k]]


def _bar(scores: Floats, k: int) -> float:
    """A score that the best `k` all reach."""
    if len(scores) <= k:
        return LOWEST
    parted = scores.copy()
    parted.partition(-k)
    return max(parted.item(-k), LOWEST)
