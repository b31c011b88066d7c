"""Objective raters (Muranaka and Sugiyama): those closest to the mean, on items that people agree about."""

from dataclasses import dataclass

import numpy as np

from tacitrec_server.data.events import Events
from tacitrec_server.quality.estimates import ratio
from tacitrec_shared.arrays import Floats, Ints, Mask

MIN_VOTES = 10  # on an item, before its mean is a yardstick
AGREED_SHARE = 0.75  # the variance limit is set to keep this share of those items
MIN_RATINGS = 10  # of yardsticks, before a rater's error means much
PANEL_SIZES = (50, 200)
PANEL_SHARE = 0.2
PARROT_SHARE = 0.9


@dataclass(frozen=True, eq=False)
class Objectivity:
    """`error`, `(users,)`, is in levels. A rater who met no yardstick has the average error."""

    error: Floats
    panel: Ints
    stability: float | None


def objectivity(ratings: Events, weight: Floats, rng: np.random.Generator) -> Objectivity:
    """Means and variances count each rater by `weight`. Nobody who shares a vote joins the panel."""
    vote = weight.astype(np.float32)[ratings.user]
    votes = ratings.per_item(vote)
    mean = ratio(ratings.per_item(vote * ratings.level), votes, 0.5).astype(np.float32)
    distance = np.abs(ratings.level - mean[ratings.item])
    variance = ratio(ratings.per_item(vote * distance**2), votes, 0)
    known = votes >= MIN_VOTES
    agreed = known & (variance <= (np.quantile(variance[known], AGREED_SHARE) if known.any() else 0))
    error, met = _errors(ratings, distance, agreed)
    trusted = weight == 1
    eligible = trusted & (met >= MIN_RATINGS) & ~_parrots(ratings, mean, distance, agreed, met)
    half = rng.random(len(votes)) < 0.5
    halves = [_errors(ratings, distance, known & side) for side in (half, ~half)]
    both = trusted & (np.minimum(halves[0][1], halves[1][1]) >= MIN_RATINGS / 2)
    return Objectivity(error, _panel(error, met, eligible), spearman(halves[0][0][both], halves[1][0][both]))


def _errors(ratings: Events, distance: Floats, yardstick: Mask) -> tuple[Floats, Floats]:
    """Each user's mean distance on the `yardstick` items, and how many of them they rated."""
    counted = yardstick[ratings.item]
    total, met = ratings.per_user(distance * counted), ratings.per_user(counted)
    return ratio(total, met, total.sum() / max(met.sum(), 1)), met


def _parrots(ratings: Events, mean: Floats, distance: Floats, yardstick: Mask, met: Floats) -> Mask:
    """Accounts that nearly always give the rating closest to the mean, where people do not.

    That is the cheapest camouflage, and it would top the panel.
    """
    steps = np.unique(ratings.level)
    nearest = steps[np.searchsorted((steps[1:] + steps[:-1]) / 2, mean)] if len(steps) else mean
    exact = yardstick[ratings.item] & (distance <= np.abs(nearest - mean)[ratings.item] + 0.01)
    hits = ratings.per_user(exact)
    unusual = hits.sum() < (2 * PARROT_SHARE - 1) * met.sum()
    return np.asarray(unusual & (hits >= PARROT_SHARE * met))


def _panel(error: Floats, met: Floats, eligible: Mask) -> Ints:
    """The lowest errors among the more active half, since a short history has a low error by luck."""
    candidates = np.flatnonzero(eligible)
    if len(candidates) < PANEL_SIZES[0]:
        return candidates[:0]
    size = int(np.clip(PANEL_SHARE * len(candidates), *PANEL_SIZES))
    active = candidates[np.argsort(-met[candidates], kind="stable")[: max(len(candidates) // 2, 2 * size)]]
    return active[np.argsort(error[active], kind="stable")[:size]]


def spearman(first: Floats, second: Floats) -> float | None:
    """None with fewer than ten pairs, or when one side is constant."""
    if len(first) < 10:
        return None
    ranks = [mid_ranks(values) for values in (first, second)]
    return float(np.corrcoef(ranks[0], ranks[1])[0, 1]) if min(map(np.ptp, ranks)) > 0 else None


def mid_ranks(values: Floats) -> Floats:
    """Ranks from 1, lowest first. Values equal to six places share the middle of theirs."""
    _, which, ties = np.unique(values.round(6), return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(ties) - (ties - 1) / 2)[which])
