"""Estimates of how good each item is, as levels from 0 to 1. Each is `(items,)`."""

import numpy as np

from tacitrec_server.data.events import Events
from tacitrec_shared.arrays import Array, Floats

HABIT_PRIOR = 5.0  # ratings' worth of belief that a rater is neither harsh nor generous
PRIOR_LIMITS = (1.0, 25.0)  # the fewest and the most ratings that the prior on an item can be worth
STRONGEST = 2.0  # the weight of the strongest built-in action, and of the largest play count
_ROUNDS = 10


def ratio(total: Array, count: Array, otherwise: float) -> Floats:
    """`total / count`, and `otherwise` where nothing was counted."""
    return np.asarray(np.divide(total, count, out=np.full(len(total), otherwise, float), where=count > 0))


def mean_level(ratings: Events) -> Floats:
    """An item with no rating gets the mean of all ratings."""
    overall = float(ratings.level.mean(dtype=np.float64)) if len(ratings) else 0.5
    return ratio(ratings.per_item(ratings.level), ratings.per_item(), overall)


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
        trimmed.append(np.where(count > 0, ratio(total, count - 2 * cut, 0), mean))
    return trimmed


def debiased_level(ratings: Events, weight: Floats) -> Floats:
    """What an average rater would give each item, counting each rater by `weight`, `(users,)`.

    A rating is the item's level, plus the rater's habit, plus noise. Levels are shrunk toward the average
    item, by as much as the noise and the spread between items call for (empirical Bayes).
    """
    if not len(ratings):
        return np.full(len(ratings.item_ids), 0.5)
    rated = ratings.matrix(np.ones(len(ratings), np.float32)).astype(np.float64)
    votes, given = weight @ rated, ratings.per_user()
    vote = weight.astype(np.float32)[ratings.user]
    item_total, user_total = ratings.per_item(vote * ratings.level), ratings.per_user(ratings.level)
    squares = ratings.per_user(np.square(ratings.level))
    habit = np.zeros(len(weight))
    for _ in range(_ROUNDS):
        total = item_total - (weight * habit) @ rated
        raw = ratio(total, votes, 0)
        unexplained = weight @ (squares - 2 * habit * user_total + given * habit**2) - votes @ raw**2
        noise = max(unexplained, 0) / max(np.maximum(votes - 1, 0).sum(), 1)
        prior, strength = _prior(raw, votes, noise)
        level = (total + strength * prior) / (votes + strength)
        habit = (user_total - rated @ level) / (given + HABIT_PRIOR)
        habit -= np.average(habit, weights=weight * given)
    return np.asarray(np.clip(level, 0, 1))


def _prior(raw: Floats, votes: Floats, noise: float) -> tuple[float, float]:
    """The average item's level, and how many ratings it is worth, by the method of moments."""
    trust = votes / (votes + HABIT_PRIOR)  # an item with one rating says little about the spread
    centre = np.average(raw, weights=trust)
    spread = np.average((raw - centre) ** 2 - noise * ratio(np.ones(len(votes)), votes, 0), weights=trust)
    return float(centre), float(np.clip(noise / max(spread, 1e-9), *PRIOR_LIMITS))


def interest_level(events: Events, weight: Floats) -> Floats:
    """Without stars: half how strongly people acted on the item, and half how many did, on a log scale.

    A purchase or a high play count is strong, a view is weak and a dislike counts against.
    """
    if not len(events):
        return np.full(len(events.item_ids), 0.5)
    vote = weight.astype(np.float32)[events.user]
    signed = np.clip(np.where(events.liked, events.weight, -events.weight) / STRONGEST, -1, 1)
    votes, total = events.per_item(vote), events.per_item(vote * signed)
    strength = (total + HABIT_PRIOR * total.sum() / votes.sum()) / (votes + HABIT_PRIOR)
    reach = np.log1p(events.per_item(vote * events.liked))
    return np.asarray((strength + 1) / 4 + reach / max(reach.max(), 1) / 2)
