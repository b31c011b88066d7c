"""The four *views* in which the "channels" scorer reads a history. They fade at different rates."""

import numpy as np

from tacitrec_shared.arrays import Floats, Ints, Mask
from tacitrec_shared.format.feedback import Feedback
from tacitrec_shared.scorers.interface import History

# In each view, a visit counts for this much beside the next one. The last view fades by days instead.
FADES = np.array([[0.1], [0.6], [0.93], [1.0]])
VIEWS = len(FADES)
TRIED, DISLIKED = 0.5, -0.5  # Beside a like's 1, these are the pulls of a middling rating and of a dislike.
LENGTH_POWER = 0.85  # A view is divided by its total weight to this power.
SAME_VISIT = 0.5  # Events that are fewer seconds apart are one basket, and have no order.
_UNDATED = -1e18


def interest(levels: Floats, rated: Mask, feedback: Feedback) -> Floats:
    """How far each opinion pulls toward similar items. A middling rating still shows what its rater tries."""
    lower = np.minimum(DISLIKED + 3 * levels * rated, TRIED)
    return np.where(levels >= feedback.like_level, np.float32(1), lower)


def _later_visits(history: History, times: Floats) -> Ints:
    """How many visits came after each of these times. Events with no time are one visit, the earliest."""
    rising = np.fmax(history.event_times, _UNDATED)
    rising.sort()
    starts = rising[1:][rising[1:] - rising[:-1] >= SAME_VISIT]
    return len(starts) - starts.searchsorted(np.fmax(times, _UNDATED), "right")


def views_of(history: History, faded: Floats, feedback: Feedback) -> Floats:
    """Each entry's weight in each view, `(VIEWS, entries)`. `faded` has the weights as faded by days."""
    views: Floats = (FADES ** _later_visits(history, history.times)).astype(np.float32) * history.weights
    views[-1] = faded
    views *= interest(history.levels, history.rated, feedback)
    views /= np.maximum(np.add.reduce(np.abs(views), 1), 1)[:, None] ** LENGTH_POWER
    return views


def repeat_counts(history: History) -> Floats:
    """Each entry's faded count of likes, `(VIEWS, entries)`. Here the last view does not fade at all."""
    faded = FADES ** _later_visits(history, history.event_times) * history.event_weights
    return sums_by(history.event_entries, faded, len(history.rows))


def sums_by(places: Ints, values: Floats, size: int) -> Floats:
    """Adds up `values`, `(VIEWS, cells)`, by each cell's place, to give `(VIEWS, size)`."""
    cells = (np.arange(VIEWS) * size)[:, None] + places
    return np.bincount(cells.ravel(), values.ravel(), VIEWS * size).reshape(VIEWS, size).astype(np.float32)
