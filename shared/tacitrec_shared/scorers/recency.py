"""How an event's weight fades with age, in training and on the device alike."""

import math

import numpy as np

from tacitrec_shared.arrays import Floats
from tacitrec_shared.scorers.interface import History

DAY = 86_400.0
FLOOR = 0.03  # an old like never stops counting altogether


def fade(ages: Floats, half_life_days: float) -> Floats:
    """The share of its weight that an event keeps. `ages` are in seconds."""
    kept: Floats = FLOOR + (1 - FLOOR) * np.exp2(ages / (-half_life_days * DAY))
    return kept


def faded_weights(history: History, half_life_days: float) -> Floats:
    """`(entries,)`. Ages run from the newest entry, and one dated after `now` counts as happening now."""
    newest = np.fmax.reduce(history.times, initial=-math.inf)
    if newest == -math.inf:
        return history.weights
    ages = np.fmax(min(newest, history.now) - history.times, 0)
    return (history.weights * fade(ages, half_life_days)).astype(np.float32)
