"""Objective raters (Muranaka and Sugiyama): those closest to the mean, on items that people agree about."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import spearmanr

from tacitrec_server.data.events import Events
from tacitrec_server.quality.levels import divide
from tacitrec_shared.arrays import Floats, Ints, Mask

MIN_VOTES = 10  # on an item, before its mean is a reference for raters
AGREED_SHARE = 0.75  # the variance limit is set to keep this share of those items
MIN_RATINGS = 10  # of reference items, before a rater's error means much
PANEL_SIZES = (50, 200)  # fewer would describe individuals, and more add little
PANEL_SHARE = 0.2  # of the eligible raters
AVERAGE_ATTACK_SHARE = 0.9  # of ratings at the rounded mean: more than people manage


@dataclass(frozen=True, eq=False)
class Objectivity:
    """`error`, `(users,)`, is in levels. A rater who met no reference item has the average error."""

    error: Floats
    panel: Ints
    stability: float | None


def objectivity(ratings: Events, weight: Floats, rng: np.random.Generator) -> Objectivity:
    """Means and variances count each rater by `weight`. Nobody who shares a vote joins the panel."""
    vote = weight.astype(np.float32)[ratings.user]
    votes = ratings.per_item(vote)
    mean = divide(ratings.per_item(vote * ratings.level), votes, 0.5).astype(np.float32)
    distance = np.abs(ratings.level - mean[ratings.item])
    variance = divide(ratings.per_item(vote * distance**2), votes, 0)
    known = votes >= MIN_VOTES
    agreed = known & (variance <= (np.quantile(variance[known], AGREED_SHARE) if known.any() else 0))
    error, met = _errors(ratings, distance, agreed)
    trusted = weight == 1
    eligible = trusted & (met >= MIN_RATINGS) & ~_average_attackers(ratings, mean, distance, agreed, met)
    half = rng.random(len(votes)) < 0.5
    halves = [_errors(ratings, distance, known & side) for side in (half, ~half)]
    both = trusted & (np.minimum(halves[0][1], halves[1][1]) >= MIN_RATINGS / 2)
    return Objectivity(error, _panel(error, met, eligible), spearman(halves[0][0][both], halves[1][0][both]))


def _errors(ratings: Events, distance: Floats, reference: Mask) -> tuple[Floats, Floats]:
    """Each user's mean distance on the `reference` items, and how many of them they rated."""
    counted = reference[ratings.item]
    total, met = ratings.per_user(distance * counted), ratings.per_user(counted)
    return divide(total, met, total.sum() / max(met.sum(), 1)), met


def _average_attackers(ratings: Events, mean: Floats, distance: Floats, reference: Mask, met: Floats) -> Mask:
    """Accounts that nearly always give the rating closest to the mean, where people do not.

    That is the average attack (Lam and Riedl, 2004), the cheapest camouflage, and would top the panel.
    """
    steps = np.unique(ratings.level)
    nearest = steps[np.searchsorted((steps[1:] + steps[:-1]) / 2, mean)] if len(steps) else mean
    exact = reference[ratings.item] & (distance <= np.abs(nearest - mean)[ratings.item] + 0.01)
    hits = ratings.per_user(exact)
    unusual = hits.sum() < (2 * AVERAGE_ATTACK_SHARE - 1) * met.sum()
    return np.asarray(unusual & (hits >= AVERAGE_ATTACK_SHARE * met))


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
    if len(first) < 10 or not (np.ptp(first.round(6)) and np.ptp(second.round(6))):
        return None
    return float(spearmanr(first.round(6), second.round(6)).statistic)  # rounded, so that float noise ties
