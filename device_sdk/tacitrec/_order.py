"""Picking the best rows. A tie always goes to the earlier catalog row."""

import numpy as np

from tacitrec_shared.arrays import Floats, Ints

OUT = -np.inf  # the score of an item that may not be shown


def best(scores: Floats, k: int) -> Ints:
    """The positions of the `k` highest scores, best first, leaving out those that are OUT."""
    if k <= 0:
        return np.empty(0, np.intp)
    bar = OUT
    if k < len(scores):
        parted = scores.copy()
        parted.partition(-k)
        bar = parted[-k]
    found = (scores > OUT if bar == OUT else scores >= bar).nonzero()[0]
    return found[(-scores[found]).argsort(kind="stable")[:k]]
