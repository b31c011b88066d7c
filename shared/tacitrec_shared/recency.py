"""How an event's weight fades with age, in training and on the device alike."""

import numpy as np

from tacitrec_shared.arrays import Floats

DAY = 86_400.0
FLOOR = 0.03  # an old like never stops counting altogether


def fade(ages: Floats, half_life_days: float) -> Floats:
    """The share of its weight that an event keeps. `ages` are in seconds."""
    kept: Floats = FLOOR + (1 - FLOOR) * np.exp2(ages / (-half_life_days * DAY))
    return kept
