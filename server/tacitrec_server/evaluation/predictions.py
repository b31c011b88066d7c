"""The figures for predictions. These are `(4, targets)`: probability, uncertainty, rating and its deviation.

A number that the predictor does not give is NaN.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass
from itertools import pairwise

import numpy as np

from tacitrec_server.data.events import Events
from tacitrec_server.evaluation.estimates import Estimate, by_user
from tacitrec_server.evaluation.results import Figures, Uncertainty
from tacitrec_server.evaluation.splits import Split
from tacitrec_server.training.head import UNSEEN
from tacitrec_shared.arrays import Floats, Ints, Mask

BINS = 10
NINETY = 1.6449  # So many standard deviations to each side hold 90% of a normal distribution.
PRIOR_RATINGS = 5  # The overall average pulls on an item's as so many ratings would.
SUPPORT_BANDS = (0, 5, 20, 100, 500, math.inf)  # Uncertainty is reported by an item's raters.


@dataclass(frozen=True, eq=False)
class Targets:
    """`(targets,)`: the case, its user, the item to predict, and the truth. `rating` is NaN without stars."""

    case: Ints
    user: Ints
    item: Ints
    liked: Mask
    rating: Floats


def targets_of(split: Split, catalog: Ints, rng: np.random.Generator) -> Targets:
    """The hidden events on new items. Without stars, each stands among unseen items of the `catalog`."""
    rows, stars, parts = split.rows, split.events.stars, []
    asked = stars | np.isin(rows.item, catalog)
    for number, (case, user) in enumerate(zip(split.cases, split.owner, strict=True)):
        given, hidden = rows.item[case.given], rows.item[case.hidden]
        at = case.hidden[~np.isin(hidden, given) & asked[case.hidden]]
        unseen = np.setdiff1d(rng.choice(catalog, 0 if stars else UNSEEN * len(at)), np.append(given, hidden))
        items, liked = np.append(rows.item[at], unseen), np.append(split.liked[at], unseen < 0)
        rating = rows.rating[at].astype(float) if stars else np.full(len(items), np.nan)
        parts.append((np.full(len(items), number), np.full(len(items), user), items, liked, rating))
    return Targets(*map(np.concatenate, zip(*parts, strict=True)))


def item_averages(events: Events, targets: Targets, catalog: int) -> Floats:
    """The predictions that need no history: the item's rate of being liked, and its mean rating."""

    def shrunk(values: Floats) -> Floats:
        known = ~np.isnan(values)
        sums = events.per_item(np.nan_to_num(values)) + PRIOR_RATINGS * values[known].mean()
        return np.asarray(sums / (events.per_item(known) + PRIOR_RATINGS))

    found, support = np.full((4, len(events.item_ids)), np.nan), events.per_item()
    if events.stars:
        found[0], found[2] = shrunk(events.liked.astype(float)).clip(1e-6, 1 - 1e-6), shrunk(events.rating)
    else:
        draws = UNSEEN * len(events) / max(catalog, 1) * (1 - support / len(events.user_ids))
        found[0] = (events.per_item(events.liked) + 0.5) / (support + draws + 1)
    return found[:, targets.item]


def prediction_figures(targets: Targets, predicted: Floats) -> Figures:
    """The calibration error is the mean gap between the stated and the observed rate of liking, over bins.

    With the sign of each bin's gap held fixed it is a sum over users, which gives its interval.
    """
    (probability, uncertainty, rating, deviation), user = predicted, targets.user
    error = np.abs(rating - targets.rating)
    squared = _averaged(user, error**2)
    inside = np.where(np.isnan(error + deviation), np.nan, error <= NINETY * deviation)
    bins, gap = np.minimum((probability * BINS).astype(int), BINS - 1), probability - targets.liked
    return {
        "rmse": squared and Estimate(*map(math.sqrt, astuple(squared))),
        "interval_90": _averaged(user, inside, 1),
        "calibration_error": _averaged(user, np.sign(np.bincount(bins, gap, BINS))[bins] * gap),
        "log_loss": _averaged(user, -np.log2(np.where(targets.liked, probability, 1 - probability))),
        "uncertainty": _averaged(user, uncertainty),
    }


def by_support(targets: Targets, predicted: Mapping[str, Floats], raters: Ints) -> Iterator[Uncertainty]:
    """The uncertainty in each band of an item's `raters`, for the predictions of each length of history."""
    for low, high in pairwise(SUPPORT_BANDS):
        band = (raters[targets.item] >= low) & (raters[targets.item] < high)
        users, label = targets.user[band], f"{low} or more" if high == math.inf else f"{low} to {high - 1}"
        for history, (_, bits, _, deviation) in predicted.items() if len(set(users)) > 1 else ():
            figures = {
                "uncertainty": _averaged(users, bits[band]),
                "rating_sd": _averaged(users, deviation[band]),
            }
            yield Uncertainty(history, label, len(users), figures)


def _averaged(user: Ints, values: Floats, most: float = math.inf) -> Estimate | None:
    return by_user(user, np.nan_to_num(values), ~np.isnan(values), most)
