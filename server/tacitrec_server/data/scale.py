"""Telling stars from play counts, and a scale's ends from slips of the hand."""

import math

import numpy as np

from tacitrec_server.data.events import run_ends
from tacitrec_shared.arrays import Floats, Ints

# Narrowest first, so that the first to fit is the likeliest.
USUAL_SCALES = (
    (0, 1), (-1, 1), (1, 5), (0.5, 5), (0, 5), (-2, 2), (1, 7), (1, 10), (0, 10), (-5, 5), (-10, 10), (0, 20),
    (0, 100), (-100, 100),
)  # fmt: skip
_ENOUGH = 100  # with this many ratings, a value that nobody gave is probably not on the scale
_OUTLIER_VALUES = 3  # more distinct values than this off a scale are a tail, not slips


def tally_ratings(pair: Ints, rating: Floats) -> tuple[Floats, Ints]:
    """The distinct ratings, sorted, and how many pairs gave each, so that repeated rows change nothing."""
    values = np.unique(rating)  # with any NaN last
    given = pair * len(values)
    given += np.searchsorted(values, rating)
    given.sort()
    given = given[run_ends(given)]
    counts = np.bincount(np.remainder(given, max(len(values), 1), out=given), minlength=len(values))
    return values[~np.isnan(values)], counts[~np.isnan(values)]


def looks_like_counts(values: Floats, counts: Ints) -> bool:
    """Whether ratings are amounts: never negative, and either past any usual scale or with a long tail."""
    if values[0] < 0 or values[-1] <= 10 or _scale_with_outliers(values, counts) or _ends_in_nines(values):
        return False
    return bool(values[-1] > 100 or median(values, counts) <= values[-1] / 5)


def median(values: Floats, counts: Ints) -> float:
    """The middle rating, where each of the sorted `values` was given `counts` times."""
    return float(values[np.searchsorted(np.cumsum(counts), counts.sum() / 2)])


def unrated_mark(values: Floats, counts: Ints) -> float | None:
    """An end of the ratings that probably means "not rated": a 0 or -1 that stands out, or a far-off 99."""
    if len(values) < 3:
        return None
    low, second = values[:2].tolist()
    if low <= 0 < second and values[-1] > 3 and (second - low > 1 or counts[0] > 2 * counts[1]):
        return float(low)
    return float(values[-1]) if values[-1] - values[-2] > 2 * (values[-2] - low) and values[-1] > 10 else None


def infer_scale(values: Floats, counts: Ints) -> tuple[float, float]:
    """The ends of the scale. Ratings outside them are the outliers, for the caller to name."""
    if scale := _scale_with_outliers(values, counts):
        return scale
    if _ends_in_nines(values):
        return infer_scale(values[:-1], counts[:-1])
    low, high = float(values[0]), float(values[-1])
    if counts.sum() >= _ENOUGH and low < high <= 10 and high.is_integer() and low in (0, 0.5, 1, -high):
        return low, high
    scales = (*USUAL_SCALES, (math.floor(low), max(math.ceil(high), math.floor(low) + 1)))
    return next((float(bottom), float(top)) for bottom, top in scales if bottom <= low and high <= top)


def _ends_in_nines(values: Floats) -> bool:
    """Surveys write 99 or 999 for no answer."""
    return bool(len(values) > 3 and values[-2] <= 10 and values[-1] in (99, 999, 9999))


def _scale_with_outliers(values: Floats, counts: Ints) -> tuple[float, float] | None:
    """A usual scale that holds all but a very few ratings, where those few stand apart or are very rare."""
    total = int(counts.sum())
    for bottom, top in USUAL_SCALES:
        inside = (bottom <= values) & (values <= top)
        outliers, bulk = values[~inside], values[inside]
        if not len(outliers):
            return None
        if len(outliers) > _OUTLIER_VALUES or len(bulk) < 2 or bulk[-1] < bottom + 0.7 * (top - bottom):
            continue
        apart = np.all(np.maximum(outliers - top, bottom - outliers) > (top - bottom) / 2)
        spanned = bulk[0] == bottom and bulk[-1] == top and total >= _ENOUGH
        allowed = max(1, total // 50) if apart else max(1, total // 2000) if spanned else 0
        if counts[~inside].sum() <= allowed and (top > 1 or total >= 10):
            return float(bottom), float(top)
    return None
