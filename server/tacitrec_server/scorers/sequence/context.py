"""What every worker must know of a timed log, beyond `Statistics`. None of it is about any one user."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from tacitrec_server.contributors import Prepared
from tacitrec_server.data.events import Log
from tacitrec_server.privacy.blur import coarse, noised
from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.format.settings import Settings
from tacitrec_shared.format.trends import log_shares
from tacitrec_shared.scorers.recency import DAY
from tacitrec_shared.scorers.sequence_network import LONGEST_LAG, SAME_VISIT
from tacitrec_shared.scorers.term_index import TermIndex
from tacitrec_shared.scorers.words import item_terms

LEAST_RETURNS = 0.5  # later visits for each user. With fewer there is no order to learn
MOST_TERMS = 8000  # half a megabyte of vectors
MOST_SNAPSHOTS, MOST_SNAPSHOT_ROWS = 400, 8_000_000  # which bounds their memory at 100 MB
LEAST_REPEATS = 0.01  # of the rows. Fewer are likelier slips than habits
APTITUDE_PRIOR = 10  # people, at the log's usual rate


@dataclass(frozen=True, eq=False)
class Context:
    """`shares`, `(items, terms)`, holds each item's TF-IDF weights.

    `trends`, `(moments + 1, 3, items)`, is what a device would have read at each of the `moments`, and then
    zeros, for having none. `born`, `(items,)`, is when each item was first seen. `aptitudes` is `(items,)`,
    and zero if the log has no repeats. `half_life_days` is an event's, and `trend_half_life` is in seconds.
    """

    visits: int
    rows: int
    half_life_days: float
    terms: list[str]
    shares: "csr_array[np.float32]"
    trend_half_life: float
    moments: Floats
    trends: Floats
    born: Floats
    aptitudes: Floats

    def stale_snapshots(self, times: Floats, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """For each time a snapshot from before it, or -1, and its lag in half-lives, or NaN.

        A bundle serves for a while after it is made, so lags are drawn log-uniformly, up to LONGEST_LAG.
        """
        wait = np.expm1(rng.random(len(times)) * np.log1p(4 * LONGEST_LAG)) / 4
        found = np.searchsorted(self.moments, times - wait * self.trend_half_life) - 1
        return found, np.where(found >= 0, (times - self.moments[found]) / self.trend_half_life, np.nan)


def count_visits(log: Log) -> int:
    assert log.time is not None
    return 1 + int(np.count_nonzero((np.diff(log.user) != 0) | (np.diff(log.time) >= SAME_VISIT)))


def has_order(prepared: Prepared) -> bool:
    """Whether enough people come back, at known times, for the log to show what follows what."""
    users = np.count_nonzero(prepared.events.per_user())
    return bool(prepared.timeline and count_visits(prepared.events.log) >= (1 + LEAST_RETURNS) * users)


def gather_context(prepared: Prepared, half_life_days: float | None, rng: np.random.Generator) -> Context:
    timeline, log = prepared.timeline, prepared.events.log
    assert timeline and prepared.trends
    span, half_life = timeline.end - timeline.time[len(timeline.time) // 100], prepared.trends.half_life
    most = int(np.clip(MOST_SNAPSHOT_ROWS // timeline.items, 8, MOST_SNAPSHOTS))
    step = np.clip(span / most, half_life / 4, 2 * half_life)  # a long log's early part goes without trends
    moments = timeline.end - step * np.arange(min(most, int(span / step) + 1))[::-1]
    trends = np.zeros((len(moments) + 1, 3, timeline.items), np.float32)
    for snapshot, counts in zip(trends, timeline.snapshots(moments, half_life), strict=False):
        snapshot[:] = log_shares(noised(counts, rng)).T
    born = np.full(timeline.items, np.inf)
    np.minimum.at(born, timeline.item, timeline.time)
    return Context(
        count_visits(log),
        len(log),
        # The faster sums follow the present. This one only lets go of the distant past.
        half_life_days or max(Settings.half_life_days, coarse(span / DAY / 4, 1)),
        *_term_shares(prepared),
        half_life,
        moments,
        trends,
        born,
        _aptitudes(prepared),
    )


def _term_shares(prepared: Prepared) -> tuple[list[str], "csr_array[np.float32]"]:
    """A term gets a vector if two learned items have it. With one, it would be another name for the item."""
    described = item_terms(prepared.catalog)
    index, learned = TermIndex(described), described[: prepared.learned]
    counts = Counter(term for terms in learned for term in terms)
    terms = sorted((term for term in counts if counts[term] > 1), key=lambda t: (-counts[t], t))[:MOST_TERMS]
    column_of = {term: column for column, term in enumerate(terms)}
    found = [
        (row, column_of[term], share)
        for row, each in enumerate(learned)
        for term, share in index.vector(each).items()
        if term in column_of
    ]
    rows, columns, shares = np.array(found).reshape(-1, 3).T
    places = rows.astype(np.int32), columns.astype(np.int32)
    return terms, csr_array((shares.astype(np.float32), places), (len(learned), len(terms)))


def _aptitudes(prepared: Prepared) -> Floats:
    """ln of the share of an item's people who had it again, over that share for all items."""
    events = prepared.events
    if not events.repeats or events.repeat_share < LEAST_REPEATS:
        return np.zeros(prepared.learned)
    votes = (prepared.weights * ~prepared.held_out)[events.user]
    again = events.per_item(votes * (np.bincount(events.repeats.event, minlength=len(events)) > 0))
    usual, rng = coarse((again.sum() + 1) / (votes.sum() + 1)), prepared.secret.rng("aptitudes")
    twice, once = noised(again, rng), noised(events.per_item(votes) - again, rng)
    rates = (twice + APTITUDE_PRIOR * usual) / (twice + once + APTITUDE_PRIOR)
    return np.asarray(np.log(rates / usual))
