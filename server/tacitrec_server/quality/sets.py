"""Telling a ring from customers who buy a set, such as ten numbered door signs or every part of a series.

Both take the same little-known items in lockstep, so that trace alone convicts nobody. A set has three signs
that a ring lacks, and any two clear it:

- Its items go together for everyone. A ring's targets also have customers who want just one of them.
- Its buyers arrive over time, as any item's do. A ring arrives in a burst.
- Its buyers have tastes of their own. A ring's other events are camouflage, drawn by popularity or copied
  from someone else, and that counts against it.
"""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from tacitrec_server.data.events import Events
from tacitrec_server.quality.rings import MIN_RING, surprisal
from tacitrec_shared.arrays import Floats, Ints, Mask

WHOLE = 0.75  # of the items: who has this many bought the set
STRAY = 1 / 3  # of the items: who has fewer is a stray
STRAY_SHARES = (0.25, 0.75)  # of the items' events. With less they go together, and with more they are no set
BURST = 0.25  # of the time over which a usual item's customers arrive
HISTORY = (5, 20)  # the fewest items that can show a taste, and how many of the rarest are enough
SHUFFLES, NEIGHBOURS = 9, 16  # so chance passes 1 in 10. Items this close in popularity may change places
SAMPLE = 60  # accounts, which puts a share within 0.07
CAMOUFLAGE_NATS = 3.0  # ordinary people fall this far short of the usual share less than 1 time in 20


class SetTest:
    """Judges groups of items in one log. What it needs of the whole log is worked out at first use."""

    def __init__(self, events: Events) -> None:
        self._events = events

    def is_set(self, items: Ints) -> bool:
        """Whether those who took these items together are customers, by the signs above."""
        held = np.bincount(self._holders[items].indices, minlength=len(self._events.user_ids))
        bought = held >= WHOLE * len(items)
        strays = held[held < max(STRAY * len(items), 2)].sum() / held.sum()
        if bought.sum() < MIN_RING or strays > STRAY_SHARES[1]:
            return False
        signs = int(strays <= STRAY_SHARES[0]) + self._arrive_over_time(bought, items)
        return signs > 0 and signs + self._have_tastes(bought, items) >= 2

    @cached_property
    def _histories(self) -> "csr_array[np.float32]":
        return self._events.matrix(np.ones(len(self._events)))

    @cached_property
    def _holders(self) -> "csr_array[np.float32]":
        return self._histories.T.tocsr()

    def _arrive_over_time(self, bought: Mask, items: Ints) -> bool:
        events = self._events
        if events.time is None:
            return False
        purchases = events.take(bought[events.user] & np.isin(events.item, items) & ~np.isnan(events.time))
        count = purchases.per_user()
        arrivals = purchases.per_user(purchases.time)[count > 0] / count[count > 0]
        return len(arrivals) >= MIN_RING and _spread(arrivals) > BURST * self._usual_spread

    @cached_property
    def _usual_spread(self) -> float:
        """The median item's: hours for news, and months in a shop."""
        events = self._events
        assert events.time is not None
        timed = ~np.isnan(events.time)
        known = np.flatnonzero(events.per_item(timed) >= MIN_RING)
        sample = known[:: len(known) // SAMPLE + 1]
        spreads = [_spread(events.time[timed & (events.item == item)]) for item in sample]
        return float(np.median(spreads or [np.inf]))

    def _have_tastes(self, bought: Mask, items: Ints) -> int:
        """1 if about as many do as among other users, −1 if far fewer, and 0 if there is no telling."""
        others = self._events.per_user(~np.isin(self._events.item, items))
        testable = bought & (others >= HISTORY[0])
        if testable.sum() < max(MIN_RING / 2, bought.sum() / 4):
            return 0
        # A taste shows more in a longer history, so they are held against histories as long as theirs.
        peers = ~bought & (others >= min(np.median(others[testable]), HISTORY[1]))
        if peers.sum() < MIN_RING:
            return -1
        found, usual = (self._own_tastes(among, items, bought) for among in (testable, peers))
        lacking = surprisal((~found).sum(), len(found), 1 - usual.mean()) >= CAMOUFLAGE_NATS
        return -1 if lacking and found.mean() < usual.mean() / 2 else 1

    def _own_tastes(self, among: Mask, ignored: Ints, suspects: Mask) -> Mask:
        """For a sample of these users, whether their history hangs together and is nobody else's.

        A permutation test. With o(v) the items that user v has of the history, and n(v) all of v's, the
        statistic is Σ o(v) · (o(v) − 1) / n(v) over those who are not `suspects`. It has to beat that of
        every shuffle, which swaps each item for one about as popular.
        """
        rng, support = np.random.default_rng(0), self._events.per_item()
        by_support = np.argsort(support, kind="stable")
        rank, say = np.argsort(by_support), ~suspects / np.maximum(self._events.per_user(), 1)
        found = []
        for user in rng.permutation(np.flatnonzero(among))[:SAMPLE]:
            ranks = np.sort(rank[np.setdiff1d(self._histories[[user]].indices, ignored)])[: HISTORY[1]]
            steps = rng.integers(-NEIGHBOURS, NEIGHBOURS + 1, (SHUFFLES, len(ranks)))
            drawn = by_support[np.vstack([ranks, ranks + steps]).clip(0, len(rank) - 1)]
            cells = np.repeat(np.arange(len(drawn)), len(ranks)), drawn.ravel()
            histories = csr_array((np.ones(drawn.size), cells), shape=(len(drawn), len(rank))).sign()
            shared = (histories @ self._holders).tocoo()
            overlap = shared.data * (shared.col != user)
            statistic = np.bincount(shared.row, overlap * (overlap - 1) * say[shared.col], len(drawn))
            copied = overlap[shared.row == 0].max() == len(ranks)
            found.append(statistic[0] > statistic[1:].max() and not copied)
        return np.array(found)


def _spread(times: Floats) -> float:
    """The interquartile range, which a few early or late accounts cannot stretch."""
    return float(np.ptp(np.quantile(times, [0.25, 0.75])))
