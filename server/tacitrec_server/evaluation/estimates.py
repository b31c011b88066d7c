"""Figures with 95% confidence intervals. The user is the unit, since a user's events are not independent."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from tacitrec_shared.arrays import Array, Floats


@dataclass(frozen=True)
class Estimate:
    """A figure and the ends of its interval."""

    value: float
    low: float
    high: float

    def within(self, least: float = 0.0, most: float = math.inf) -> "Estimate":
        """Cut to the range that the figure can take."""
        return Estimate(*(min(max(each, least), most) for each in (self.value, self.low, self.high)))

    def root(self) -> "Estimate":
        """The square root, as of a mean squared error."""
        return Estimate(*(math.sqrt(max(each, 0)) for each in (self.value, self.low, self.high)))


def around(value: float, error: float, freedom: float, risk: float = 0.05) -> Estimate:
    """Student's interval, from a standard error and its degrees of freedom."""
    reach = float(stdtrit(freedom, 1 - risk / 2)) * error
    return Estimate(value, value - reach, value + reach)


def ratio(above: Array, below: Array, risk: float = 0.05) -> Estimate | None:
    """sum(above) / sum(below), each `(users,)`, by the delta method. None unless two users are below."""
    users, total = int(np.count_nonzero(below)), float(below.sum())
    if users < 2:
        return None
    value = float(above.sum()) / total
    error = math.sqrt(float(np.square(above - value * below).sum()) * users / (users - 1)) / total
    return around(value, error, users - 1, risk)


def share(above: Array, below: Array) -> Estimate | None:
    """A `ratio` that lies between 0 and 1."""
    found = ratio(above, below)
    return found and found.within(0, 1)


def mean(values: Floats, risk: float = 0.05) -> Estimate:
    """Of two values or more."""
    return around(float(values.mean()), math.sqrt(values.var(ddof=1) / len(values)), len(values) - 1, risk)
