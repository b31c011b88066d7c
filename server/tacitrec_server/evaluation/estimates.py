"""Figures with 95% confidence intervals. The user is the unit, since a user's events are not independent."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from tacitrec_shared.arrays import Array, Floats

RISK = 0.05


@dataclass(frozen=True)
class Estimate:
    """A figure and the ends of its interval."""

    value: float
    low: float
    high: float

    def within(self, least: float = 0.0, most: float = math.inf) -> "Estimate":
        """The same, cut to the range that the figure can take."""
        return Estimate(*(min(max(each, least), most) for each in (self.value, self.low, self.high)))


def around(value: float, error: float, freedom: float, risk: float = RISK) -> Estimate:
    """Student's interval, from a standard error and its degrees of freedom."""
    reach = float(stdtrit(freedom, 1 - risk / 2)) * error
    return Estimate(value, value - reach, value + reach)


def ratio(above: Array, below: Array, risk: float = RISK) -> Estimate | None:
    """sum(above) / sum(below), each `(users,)`, by the delta method. It needs two users below."""
    users, total = int(np.count_nonzero(below)), float(below.sum())
    if users < 2:
        return None
    value = float(above.sum()) / total
    error = math.sqrt(float(np.square(above - value * below).sum()) * users / (users - 1)) / total
    return around(value, error, users - 1, risk)


def by_user(user: Array, above: Array, below: Array, most: float = 1) -> Estimate | None:
    """A `ratio` from 0 to `most`, of rows that each belong to a `user`."""
    found = ratio(np.bincount(user, above), np.bincount(user, below))
    return found and found.within(0, most)


def mean(values: Floats, risk: float = RISK) -> Estimate:
    """The mean of two values or more."""
    return around(float(values.mean()), math.sqrt(values.var(ddof=1) / len(values)), len(values) - 1, risk)
