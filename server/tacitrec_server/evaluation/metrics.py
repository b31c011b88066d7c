"""The figures for pages and for predictions. A page is a row of items, with -1 for an empty place."""

import math
from dataclasses import dataclass

import numpy as np

from tacitrec_server.evaluation.estimates import Estimate, around, ratio, share
from tacitrec_server.evaluation.results import Figures
from tacitrec_shared.arrays import Array, Floats, Ints, Mask

HEAD_SHARE = 0.2  # the long tail is what lies outside this share of the items, the most rated
BINS = 10
_NINETY = 1.6449  # standard deviations to each side, for 90% of a normal distribution


def top(scores: Floats, excluded: Ints, k: int) -> Ints:
    """The page of the highest scores. Ties go to the lower item."""
    scores = scores.copy()
    scores[excluded] = -np.inf
    depth = min(k, len(scores))
    near = np.flatnonzero((scores >= np.partition(scores, -depth)[-depth]) & (scores > -np.inf))
    best = near[np.argsort(-scores[near], kind="stable")[:k]]
    return np.concatenate([best, np.full(k - len(best), -1)])


def ndcg(hits: Mask, likes: Ints) -> Floats:
    """`hits` is `(cases, k)`, and `likes` counts each case's hidden likes. 0 for a case with none."""
    discount = 1 / np.log2(np.arange(2, hits.shape[1] + 2))
    scores: Floats = hits @ discount / discount.cumsum()[np.clip(likes, 1, hits.shape[1]) - 1]
    return scores


@dataclass(frozen=True, eq=False)
class ItemCounts:
    """`(items,)`: each item's raters, and its likes from the second panel, where there is one."""

    support: Ints
    approvals: "Floats | None"

    @property
    def tail(self) -> Mask:
        """Which items are in the long tail."""
        head = np.argsort(-self.support, kind="stable")[: math.ceil(HEAD_SHARE * len(self.support))]
        return ~np.isin(np.arange(len(self.support)), head[self.support[head] > 0])


def page_figures(pages: Ints, hits: Mask, likes: Ints, counts: ItemCounts, owner: Ints) -> Figures:
    """Accuracy is over the cases with a hidden like, and the rest over all. `owner` has each case's user."""
    k, judged, found, shown = pages.shape[1], likes > 0, hits.sum(axis=1), pages >= 0

    def by_user(above: Array, below: Array = judged) -> Estimate | None:
        return share(np.bincount(owner, above), np.bincount(owner, below))

    def summed(values: Array) -> Array:
        return np.asarray((values[pages] * shown).sum(axis=1))

    approvals = counts.approvals
    return {
        "ndcg": by_user(ndcg(hits, likes)),
        "recall": by_user(found / np.maximum(likes, 1)),
        "precision": by_user(found / k),
        "f": by_user(2 * found / (k + likes)),
        "mrr": by_user((found > 0) / (hits.argmax(axis=1) + 1)),
        "hit_rate": by_user(found > 0),
        "long_tail": by_user(summed(counts.tail), shown.sum(axis=1)),
        "rating_fairness": None if approvals is None else by_user(summed(approvals), summed(counts.support)),
        "coverage": coverage(pages, len(counts.support), owner),
    }


def coverage(pages: Ints, items: int, owner: Ints) -> Estimate:
    """The share of the items on some page. Its error is the jackknife's, over users."""
    user, item = np.divmod(np.unique((owner[:, None] * items + pages)[pages >= 0]), items)
    counts, users = np.bincount(item, minlength=items), int(owner.max()) + 1
    error = math.sqrt((users - 1) * np.bincount(user, counts[item] == 1, users).var())
    return around(np.count_nonzero(counts) / items, error / items, users - 1).within(0, 1)


@dataclass(frozen=True, eq=False)
class Targets:
    """`(targets,)`: the case, its user, the item to predict, and the truth. `rating` is NaN without stars."""

    case: Ints
    user: Ints
    item: Ints
    liked: Mask
    rating: Floats


@dataclass(frozen=True, eq=False)
class Predicted:
    """`(targets,)`, NaN where the predictor does not say."""

    probability: Floats
    uncertainty: Floats
    rating: Floats
    rating_sd: Floats


def averaged(user: Ints, values: Floats) -> Estimate | None:
    """The mean of the values that are not NaN, none of which is negative."""
    known = ~np.isnan(values)
    found = ratio(np.bincount(user[known], values[known]), np.bincount(user[known]))
    return found and found.within(0)


def prediction_figures(targets: Targets, predicted: Predicted) -> Figures:
    """Those that the predictor or the data cannot give are None."""
    error = np.abs(predicted.rating - targets.rating)
    inside = np.where(np.isnan(error + predicted.rating_sd), np.nan, error <= _NINETY * predicted.rating_sd)
    squared, covered = averaged(targets.user, error**2), averaged(targets.user, inside)
    surprise = -np.log2(np.where(targets.liked, predicted.probability, 1 - predicted.probability))
    return {
        "rmse": squared and squared.root(),
        "interval_90": covered and covered.within(0, 1),
        "calibration_error": calibration_error(targets, predicted.probability),
        "log_loss": averaged(targets.user, surprise),
        "uncertainty": averaged(targets.user, predicted.uncertainty),
    }


def calibration_error(targets: Targets, probability: Floats) -> Estimate | None:
    """The mean gap between the stated and the observed rate of liking, over tenths of the probability.

    With the sign of each tenth's gap held fixed it is a sum over users, which gives the interval.
    """
    tenth, gap = np.minimum((probability * BINS).astype(int), BINS - 1), probability - targets.liked
    signs = np.sign(np.bincount(tenth, gap, BINS))
    return share(np.bincount(targets.user, signs[tenth] * gap), np.bincount(targets.user))
