"""Putting cues on one scale, so that their weights can be compared and α can be reused on another log."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.stats import yeojohnson, yeojohnson_llf

from tacitrec_shared.arrays import Floats

POWERS = (-1.0, 2.0)  # from the reciprocal to the square. Beyond them, large counts flatten or overflow


@dataclass(frozen=True)
class Cue:
    """A value is held between `low` and `high`, the range that α was fitted on, then transformed.

    The transform is Yeo and Johnson's. On counts it is Box-Cox of the count plus 1, as in the thesis, and it
    also takes a negative score. The position keeps a `power` of 1, and a negative `scale` turns it over.
    """

    name: str
    low: float
    high: float
    power: float
    centre: float
    scale: float

    def standardized(self, values: Floats) -> Floats:
        """(transformed value − centre) / scale."""
        shaped = yeojohnson(np.clip(values, self.low, self.high), self.power)
        return np.asarray((shaped - self.centre) / self.scale)


def fit_cue(name: str, values: Floats) -> Cue:
    """A cue that never varies becomes all zeros."""
    low, high, power = float(values.min()), float(values.max()), 1.0
    if name != "position" and high - low > 1e-6 * max(abs(low), abs(high), 1):
        best = minimize_scalar(lambda p: -float(yeojohnson_llf(p, values)), bounds=POWERS, method="bounded")
        power = float(best.x)
    shaped = yeojohnson(values, power)
    if np.ptp(shaped) == 0:
        return Cue(name, low, high, power, float(shaped[0]), 1.0)
    sign = -1 if name == "position" else 1
    return Cue(name, low, high, power, float(shaped.mean()), sign * float(shaped.std()))
