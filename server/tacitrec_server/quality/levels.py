"""Estimates of how good each item is, as levels from 0 to 1. Each is `(items,)`."""

import numpy as np
from scipy.sparse import csr_array

from tacitrec_server.data.events import Events
from tacitrec_shared.arrays import Array, Floats

BIAS_PRIOR = 5.0  # ratings' worth of belief that a rater is ordinary
PRIOR_LIMITS = (1.0, 25.0)  # the fewest and the most independent ratings that an item's prior can be worth
# The few who seek out an obscure item are its fans, or its maker's friends, and not independent raters. Taken
# as independent, five of them lift it over the classics.
CAUTION = 3.0
STRONGEST = 2.0  # the weight of the strongest built-in action, and of the largest play count
_ROUNDS = 8  # of fitting levels and biases in turn


def divide(total: Array, count: Array, otherwise: float) -> Floats:
    """`total / count`, and `otherwise` where nothing was counted."""
    return np.asarray(np.divide(total, count, out=np.full(len(total), otherwise, float), where=count > 0))


def mean_level(ratings: Events) -> Floats:
    """An item with no rating gets the mean of all ratings."""
    overall = float(ratings.level.mean(dtype=np.float64)) if len(ratings) else 0.5
    return divide(ratings.per_item(ratings.level), ratings.per_item(), overall)


def trimmed_levels(ratings: Events, shares: tuple[float, ...]) -> list[Floats]:
    """For each share, the mean without that share of the item's ratings at each end, rounded down."""
    count = ratings.per_item()
    ends = np.cumsum(count)
    running = np.concatenate([[0.0], ratings.item * 2.0 + ratings.level])  # sorts by item, then level
    running.sort()
    np.cumsum(np.mod(running, 2, out=running), out=running)
    mean, trimmed = mean_level(ratings), []
    for share in shares:
        cut = (count * share).astype(int)
        total = running[ends - cut] - running[ends - count + cut]
        trimmed.append(np.where(count > 0, divide(total, count - 2 * cut, 0), mean))
    return trimmed


def debiased_level(ratings: Events, weight: Floats) -> Floats:
    """What an average rater would give each item, counting each rater by `weight`, `(users,)`.

    rating = level(item) + bias(user) + noise (Koren, 2008), fitted in turn. A rater who is noisier than most
    counts for less. None counts for more, which camouflage could buy. Levels are shrunk toward the average
    item, level = (Σ ratings + n₀ · average) / (votes + n₀), where n₀ is `CAUTION` times the empirical Bayes
    value, noise variance / variance between items.
    """
    if not len(ratings):
        return np.full(len(ratings.item_ids), 0.5)
    rated = ratings.matrix(np.ones(len(ratings), np.float32)).astype(np.float64)
    levels = csr_array((ratings.level.astype(np.float64), rated.indices, rated.indptr), shape=rated.shape)
    given, total, squares = (ratings.per_user(ratings.level.astype(np.float64) ** n) for n in range(3))
    bias, trust = np.zeros(len(weight)), weight
    for _ in range(_ROUNDS):
        votes = trust @ rated
        raw = divide(trust @ levels - (trust * bias) @ rated, votes, 0)
        scatter = squares - 2 * bias * total + given * bias**2  # each user's sum of (rating - bias)²
        freedom = max(float(np.maximum(votes - 1, 0).sum()), 1)
        noise = max(float(trust @ scatter - votes @ raw**2), 0) / freedom + 1e-9
        prior, strength = _prior(raw, votes, noise)
        level = (raw * votes + strength * prior) / (votes + strength)
        expected = rated @ level
        missed = scatter - 2 * (levels @ level - bias * expected) + rated @ level**2
        trust = weight * noise / np.maximum((missed + BIAS_PRIOR * noise) / (given + BIAS_PRIOR), noise)
        bias = (total - expected) / (given + BIAS_PRIOR)
        bias -= np.average(bias, weights=trust * given)
    return np.asarray(np.clip(level, 0, 1))


def _prior(raw: Floats, votes: Floats, noise: float) -> tuple[float, float]:
    """The average item's level, and how many ratings it is worth, by the method of moments."""
    trust = votes / (votes + BIAS_PRIOR)  # an item with one rating says little about the spread
    centre = np.average(raw, weights=trust)
    spread = np.average((raw - centre) ** 2 - noise * divide(np.ones(len(votes)), votes, 0), weights=trust)
    return float(centre), CAUTION * float(np.clip(noise / max(spread, 1e-9), *PRIOR_LIMITS))


def interest_level(events: Events, weight: Floats) -> Floats:
    """Without stars: half how strongly people acted on the item, and half how many did, on a log scale.

    A purchase or a high play count is strong, a view is weak and a dislike counts against.
    """
    if not len(events):
        return np.full(len(events.item_ids), 0.5)
    vote = weight.astype(np.float32)[events.user]
    signed = np.clip(np.where(events.liked, events.weight, -events.weight) / STRONGEST, -1, 1)
    votes, total = events.per_item(vote), events.per_item(vote * signed)
    strength = (total + BIAS_PRIOR * total.sum() / votes.sum()) / (votes + BIAS_PRIOR)
    reach = np.log1p(events.per_item(vote * events.liked))
    return np.asarray((strength + 1) / 4 + reach / max(reach.max(), 1) / 2)
