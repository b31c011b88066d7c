"""Counting who has had each item lately: for a bundle, for a refresh, and for past moments in training."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tacitrec_server.data.events import Events
from tacitrec_server.privacy.blur import Secret, noised
from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.format.tables import Table
from tacitrec_shared.format.trends import SCALES, Trends

HALF_LIVES = 900 * 4.0 ** np.arange(8)  # seconds, from a quarter of an hour to half a year
HORIZON = 0.02  # the share of the log that a half-life is judged on foretelling
LATEST_USERS = 10  # the log ends before this many were last seen, so no one person's clock or visit dates it
ROUND_TIMES = (86400, 3600, 600, 60, 1)  # seconds


@dataclass(frozen=True, eq=False)
class Timeline:
    """A log's dated likes, in order of time. Each array is `(rows,)`.

    `since` is the time since the same person's last row for that item, and infinite for their first.
    """

    items: int
    item: Ints
    time: Floats
    weight: Floats
    since: Floats
    end: float

    @classmethod
    def of(cls, events: Events, votes: Floats) -> "Timeline | None":
        """None if too few people have dated likes. `votes` is `(users,)`."""
        log = events.log
        if log.time is None:
            return None
        rows = np.flatnonzero((log.level >= events.feedback.like_level) & (log.weight > 0) & (log.time > 0))
        rows = rows[np.lexsort((log.item[rows], log.user[rows]))]  # stable, so by time within a pair
        user, item, time = log.user[rows], log.item[rows], log.time[rows]
        last_seen = np.sort(np.maximum.reduceat(time, np.flatnonzero(np.diff(user, prepend=-1))))
        if len(last_seen) < LATEST_USERS or last_seen[-LATEST_USERS] <= time.min():
            return None
        again = (np.diff(user, prepend=-1) == 0) & (np.diff(item, prepend=-1) == 0)
        since = np.where(again, np.diff(time, prepend=0), np.inf).astype(np.float32)
        weight = (votes[user] * np.minimum(log.weight[rows], 1)).astype(np.float32)
        order, end = np.argsort(time, kind="stable"), _round_end(last_seen, float(time.min()))
        return cls(
            len(events.item_ids), item[order], np.minimum(time[order], end), weight[order], since[order], end
        )

    def counts(self, start: float, stop: float, half_life: float) -> Floats:
        """What the rows after `start` and up to `stop` add to the counts at `stop`, `(items,)`.

        A repeat adds only what its person's earlier row has lost by fading, so that they count once.
        """
        rows = slice(*np.searchsorted(self.time, [max(start, stop - 20 * half_life), stop], "right"))
        added = self.weight[rows] * (1 - np.exp2(-self.since[rows] / half_life))
        added = added * np.exp2((self.time[rows] - stop) / half_life)
        return np.bincount(self.item[rows], added, self.items).astype(float)

    def advance(self, counts: Floats, start: float, stop: float, half_life: float) -> Floats:
        """From the counts at `start` to those at `stop`, `(items, 3)`."""
        lives = half_life * np.array(SCALES)
        added = np.column_stack([self.counts(start, stop, life) for life in lives])
        return np.asarray(counts * np.exp2((start - stop) / lives) + added)

    def snapshots(self, moments: Floats, half_life: float) -> Iterator[Floats]:
        """The counts at each of these rising moments, from that moment's past alone."""
        counts: Floats = np.zeros((self.items, len(SCALES)))
        for start, stop in zip([-np.inf, *moments[:-1]], moments, strict=True):
            yield (counts := self.advance(counts, start, stop, half_life))

    def best_half_life(self) -> float:
        """The one whose counts give what came next the highest likelihood, at moments late in the log."""

        def likelihood(half_life: float) -> float:
            total = 0.0
            for row in (np.linspace(0.7, 1 - HORIZON, 8) * len(self.time)).astype(int):
                counts = self.counts(-np.inf, float(self.time[row]) - 1e-3, half_life)
                chances = 0.9 * counts / (counts.sum() + 1e-9) + 0.1 / self.items  # the rest is surprise
                total += np.log(chances[self.item[row:][: 1 + int(HORIZON * len(self.time))]]).sum()
            return total

        return float(max(HALF_LIVES[::-1], key=likelihood))


def _round_end(last_seen: Floats, start: float) -> float:
    """The roundest time that at least LATEST_USERS were seen at or after, and at most twice as many after."""
    latest, earliest = float(last_seen[-LATEST_USERS]), float(last_seen[-2 * LATEST_USERS :][0])
    ends = (latest // step * step for step in ROUND_TIMES)
    return next((end for end in ends if end >= earliest and end > start), latest)


def published(counts: Floats, as_of: float, half_life: float) -> Trends:
    """The noise is seeded by the counts themselves: the same data repeats it, and any other draws afresh."""
    rng = Secret(b"").mixed(counts).rng("trends")
    values = np.where(counts.any(axis=1, keepdims=True), noised(counts, rng), 0)
    scale = max(float(values.max(initial=0)) / 60_000, 1.0)  # half precision ends at 65,504
    return Trends(as_of, half_life, Table(Table.half(values.round(1) / scale).stored, scale))


def count_trends(timeline: Timeline) -> Trends:
    half_life = timeline.best_half_life()
    (counts,) = timeline.snapshots(np.array([timeline.end]), half_life)
    return published(counts + 1e-9, timeline.end, half_life)  # every learned item gets noise
