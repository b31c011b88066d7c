"""A history as the "sequence" scorer reads it, and what it says of whether an item will be had again."""

import math
from typing import NamedTuple

import numpy as np

from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.scorers.interface import History
from tacitrec_shared.scorers.recency import DAY
from tacitrec_shared.scorers.views import SAME_VISIT

MOST_EVENTS = 1000
REPEAT_FEATURES = 16


class Visits(NamedTuple):
    """The latest events, oldest first, each array `(events,)`.

    `behind` counts the visits since each event, and `ages` the seconds from it to the last one. `gap` is the
    time from there to now, or NaN if no event has a time.
    """

    entries: Ints
    weights: Floats
    behind: Ints
    ages: Floats
    gap: float

    @classmethod
    def of(cls, history: History, like_level: float) -> "Visits":
        """A liked entry has each of its likes, and any other counts once."""
        liked = history.levels >= like_level
        likes, others = liked[history.event_entries] & (history.event_weights > 0), (~liked).nonzero()[0]
        entries = np.append(history.event_entries[likes], others)
        weights = np.append(history.event_weights[likes], history.weights[others])
        times = np.append(history.event_times[likes], history.times[others]).astype(float)
        last = float(np.minimum(np.fmax.reduce(times, initial=math.nan), history.now))
        ages = np.fmax(last - times, 0)
        order = (-ages).argsort(kind="stable")[-MOST_EVENTS:]
        starts_later = -np.diff(ages[order], append=ages[order][-1:]) >= SAME_VISIT
        behind = starts_later[::-1].cumsum()[::-1]
        return cls(entries[order], weights[order], behind, ages[order], history.now - last)

    def repeat_features(self, entries: Ints, relevance: Floats, aptitudes: Floats, trends: Floats) -> Floats:
        """`(entries, REPEAT_FEATURES)`. The arguments are the entries' own. `trends` has three rows."""
        weights, total = np.minimum(self.weights, 1), self.behind.item(0) + 1
        own = self.entries == entries[:, None]
        earliest, latest = own.argmax(axis=1), len(weights) - 1 - own[:, ::-1].argmax(axis=1)
        count, counts = own @ weights, np.bincount(self.entries, weights)
        gap = 0 if math.isnan(self.gap) else self.gap / DAY
        elapsed = np.log(self.ages[latest] / DAY + gap + 0.01)
        period = np.log((self.ages[earliest] - self.ages[latest]) / DAY / np.maximum(count - 1, 1) + 0.01)
        again = self.behind[earliest] > self.behind[latest]
        columns = np.broadcast_arrays(
            relevance / 4,
            aptitudes,
            trends[1] / 2,
            trends[1] - trends[2],
            np.log1p(count),
            *(np.log(own @ (weights * np.exp2(-self.behind / visits)) + 0.05) / 2 for visits in (1, 3, 10)),
            np.log1p(self.behind[latest]) / 2,
            elapsed / 3,
            again,
            again * np.clip(elapsed - period, -3, 3) / 2,
            math.log(total) / 2,
            math.log1p(len(weights) / total) / 2,
            2 * np.maximum(counts - 1, 0).sum() / (counts.sum() + 5),
            math.log(gap + 0.01) / 3,
        )
        return np.stack(columns, axis=1)
