"""What the ratings say of each item, under the guarantee: REV2's goodness, and the objective panel's.

Both fit the form of a noised sum. A rater's fairness, or their objectivity, depends only on their own ratings
and on noised figures for the items, so each round of either method is one sum.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from tacitrec_server.privacy.budget import Budget
from tacitrec_server.training.people import People
from tacitrec_shared.arrays import Floats, Mask

MOMENTS, ROUNDS, QUANTILE, PANEL = 0.08, (0.3, 0.37), 0.05, 0.2  # These are shares of this module's budget.
ITEM_SPREAD = 0.45  # Items differ by about this many times a rating's deviation from its rater's mean.
PANEL_SHARE, PANEL_RATINGS = 0.25, 10  # The panel is this share of those who rated so many learned items.
ERRORS = np.linspace(0.4, 1.2, 9)  # The panel's largest mean error is one of these, in deviations.
PRIOR_RATINGS = 3.0  # A rater's mean is shrunk as if by this many typical ratings.


@dataclass(frozen=True, eq=False)
class Opinions:
    """All in levels, from 0 to 1.

    Attributes:
        mean: The typical rater's mean.
        spread: A rating's standard deviation from its rater's mean.
        goodness: How far above their own mean reliable raters put each learned item.
        panel: The same for the objective panel, or None if too few qualify.
        panellists: Their noised number.
    """

    mean: float
    spread: float
    goodness: Floats
    panel: "Floats | None"
    panellists: float


def fit_opinions(budget: Budget[People], counts: Floats, length: float, share: float) -> Opinions:
    """`counts`, `(learned,)`, is the noised popularity.

    It weighs a person by about 1 / √n, as the sums here do, so it serves as their divisor at no further cost.
    Here n is at least `length`, that of a typical history, or an account with one rating would outweigh many.
    """
    raters, mean, spread = _moments(budget, share * MOMENTS)
    learned, sums = len(counts), np.zeros(len(counts))
    goodness: Floats = np.zeros(learned)

    def judged(people: People) -> tuple[Mask, Floats, Floats, Floats]:
        """Which events count, each one's offset and error in deviations, and each person's number of them."""
        events = people.events
        counted = ~np.isnan(events.rating) & (events.item < learned)
        expected, given = goodness[events.item.clip(0, learned - 1)], events.per_user(counted)
        bias = events.per_user((events.level - mean - expected) * counted) / (given + PRIOR_RATINGS)
        offsets = (events.level - mean - bias[events.user]) * counted / spread
        return counted, offsets, np.abs(offsets - expected / spread) * counted, np.maximum(given, 1)

    def reliable(people: People) -> "csr_array[np.float64]":
        """With scores from -1 to 1, reliability R = (F + 1 − |s − G| / 2) / 2, and fairness F is its mean."""
        (counted, offsets, errors, given), user = judged(people), people.events.user
        agreement = np.maximum(1 - errors * spread, 0)
        fairness = people.events.per_user(agreement * counted) / given
        return people.matrix(
            offsets * (fairness[user] + agreement) / 2 / np.sqrt(np.maximum(given, length))[user]
        )[:, :learned]

    for number, part in enumerate(ROUNDS, 1):
        sums += part * budget.sum(reliable, learned, share * part)
        paid = sum(ROUNDS[:number])
        goodness = spread * _shrunk(sums / paid / (1 - spread), counts, budget.sigma(share * paid))

    def errors_of(people: People) -> Floats:
        _, _, errors, given = judged(people)
        return np.asarray(np.where(given >= PANEL_RATINGS, people.events.per_user(errors) / given, np.nan))

    def bands(people: People) -> Floats:
        errors = errors_of(people)
        band = np.searchsorted(ERRORS, errors)[:, None] == np.arange(len(ERRORS) + 1)
        return np.asarray(band * ~np.isnan(errors)[:, None] * 1.0)

    within = np.cumsum(budget.sum(bands, len(ERRORS) + 1, share * QUANTILE))
    last = min(int((within >= PANEL_SHARE * within[-1]).argmax()), len(ERRORS) - 1)
    if within[last] < max(50, 4 * budget.sigma(share * QUANTILE)):
        return Opinions(mean, spread, goodness, None, 0)

    def objective(people: People) -> "csr_array[np.float64]":
        (_, offsets, _, given), user = judged(people), people.events.user
        return people.matrix(
            offsets * ((errors_of(people) <= ERRORS[last]) / np.sqrt(np.maximum(given, length)))[user]
        )[:, :learned]

    seen = counts * within[last] / max(raters, within[last])
    excess = budget.sum(objective, learned, share * PANEL) - seen * goodness / spread
    panel = goodness + spread * _shrunk(excess, seen, budget.sigma(share * PANEL), ITEM_SPREAD / 2)
    return Opinions(mean, spread, goodness, panel, float(within[last]))


def _moments(budget: Budget[People], share: float) -> tuple[float, float, float]:
    """The number of raters, and the mean of their means and of their deviations."""

    def rows(people: People) -> Floats:
        events, rated = people.events, ~np.isnan(people.events.rating)
        given = events.per_user(rated)
        means = events.per_user(events.level * rated) / np.maximum(given, 1)
        squares = events.per_user((events.level - means[events.user]) ** 2 * rated)
        spreads = np.sqrt((squares + 0.25**2) / np.maximum(given, 1))
        marks = np.column_stack([given > 0, 2 * means - 1, 4 * spreads - 1]) * (given > 0)[:, None]
        return np.asarray(marks / math.sqrt(3))

    raters, means, spreads = budget.sum(rows, 3, share) * math.sqrt(3)
    raters = max(raters, 1) + 3 * budget.sigma(share)
    return (
        raters,
        float(np.clip((1 + means / raters) / 2, 0.05, 0.95)),
        float(np.clip((1 + spreads / raters) / 4, 0.1, 0.5)),
    )


def _shrunk(sums: Floats, counts: Floats, sigma: float, spread: float = ITEM_SPREAD) -> Floats:
    """The posterior mean of `sums / counts`, under the noise and the raters' own scatter."""
    return np.asarray(sums * counts / (counts**2 + (sigma**2 + 0.3 * counts) / spread**2))
