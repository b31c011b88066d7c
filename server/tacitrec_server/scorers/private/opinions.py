"""How well each item is rated, for predictions and for quality."""

import math
from dataclasses import dataclass

import numpy as np

from tacitrec_server.privacy.budget import Budget
from tacitrec_server.scorers.private.people import People
from tacitrec_shared.arrays import Floats

STRETCH = 4.0  # opinions in the whole scale, so that one is a star out of five
ITEM_SPREAD = 0.4  # the prior's standard deviation of an item's usual opinion
MOMENTS_SHARE = 0.1  # of this module's budget goes to the three figures that describe everyone


@dataclass(frozen=True, eq=False)
class Opinions:
    """The typical person's mean level, the spread of their opinions, and the share that are likes.

    `usual`, `(learned,)`, is how far above their own mean people put each item, in opinions.
    """

    centre: float
    spread: float
    like_rate: float
    usual: Floats


def fit_opinions(people: People, liked: Floats, count: float, budget: Budget, share: float) -> Opinions:
    """`liked`, `(learned,)`, is the noised popularity, and `count` the noised number of people."""
    events = people.events
    ratings = np.maximum(events.per_user(), 1)
    means = events.per_user(events.level) / ratings
    offsets = STRETCH * (events.level - means[events.user])
    spreads = np.sqrt(events.per_user(offsets**2) / ratings) / (STRETCH / 2)
    # Each of the three lies from 0 to 1, so less a half and over √(3/4), a row is no longer than 1.
    moments = np.column_stack([means, spreads, events.per_user(events.liked) / ratings]) - 0.5
    moments *= (events.per_user() > 0)[:, None] / math.sqrt(0.75)
    centre, spread, like_rate = np.clip(
        0.5 + budget.sum(moments, share * MOMENTS_SHARE) * math.sqrt(0.75) / count, 0.05, 0.95
    ).tolist()

    # Popularity weighs a person by about 1 / √n too, so it serves as the divisor, at no further cost.
    rest = share * (1 - MOMENTS_SHARE)
    sums = budget.sum(people.matrix(offsets / np.sqrt(ratings[events.user]))[:, : len(liked)], rest)
    variance = budget.sigma(rest) ** 2 / liked**2
    # The prior is a line in log popularity, with a ridge so that a few items cannot tilt it far.
    features = np.column_stack([np.ones(len(liked)), np.log(liked) - np.log(liked).mean()])
    weighted = features.T / (variance + ITEM_SPREAD**2)
    prior = features @ np.linalg.solve(
        weighted @ features + np.eye(2) / ITEM_SPREAD**2, weighted @ (sums / liked)
    )
    usual = prior + (sums / liked - prior) * ITEM_SPREAD**2 / (ITEM_SPREAD**2 + variance)
    return Opinions(centre, max(spread * STRETCH / 2, 0.5), like_rate, usual)
