"""Replaying the held-out users through the device's own code, for the parts that are fitted on them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tacitrec_server.scorers import head
from tacitrec_server.scorers.sequence.context import Context
from tacitrec_server.scorers.shard import Shard
from tacitrec_server.scorers.statistics import Statistics
from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.scorers.head import FEATURES, Inputs
from tacitrec_shared.scorers.interface import History
from tacitrec_shared.scorers.recency import faded_weights
from tacitrec_shared.scorers.sequence_network import (
    SAME_VISIT,
    SequenceNetwork,
    Visits,
    context_terms,
    normalized,
)

MOST_VISITS = 12  # of one user, so that the most active do not set the calibration
DEPTH = 50  # of the page that is judged, and of the new items that repeats are weighed against


@dataclass(frozen=True, eq=False)
class Cases:
    """`head` is as `fit_head` takes it, and `new` as `fit_repeats` does. `gains` are nDCGs."""

    head: Floats
    new: Floats
    gains: list[float]


def history_of(shard: Shard, at: Ints, now: float, timed: bool) -> History:
    """These rows as a device would hold them, with an item's last row speaking for it."""
    assert shard.time is not None
    items, last, entries = np.unique(
        shard.item[at][::-1].astype(np.intp), return_index=True, return_inverse=True
    )
    times, speaks = shard.time[at] if timed else np.full(len(at), np.nan), len(at) - 1 - last
    each = shard.level[at][speaks], shard.weight[at][speaks], ~shard.disliked[at][speaks], times[speaks]
    return History(items, *each, {}, entries[::-1], shard.weight[at], times, now)


def moments(
    shard: Shard, users: Ints, each: int, rng: np.random.Generator
) -> Iterator[tuple[int, int, int, int]]:
    """Up to `each` visits of a user: the rows at which the user starts, it starts, it ends and they end."""
    assert shard.time is not None
    for user in users.tolist():
        start, end = shard.starts[user : user + 2].tolist()
        later = start + 1 + np.flatnonzero(np.diff(shard.time[start:end]) >= SAME_VISIT)
        cuts = [start, *later.tolist(), end]
        for visit in rng.permutation(len(cuts) - 1)[:each]:
            yield start, cuts[visit], cuts[visit + 1], end


def replay(
    network: SequenceNetwork, stats: Statistics, context: Context, shard: Shard, rng: np.random.Generator
) -> Cases:
    assert shard.time is not None
    found: list[list[Floats]] = [[np.empty((0, n + 2))] for n in (FEATURES, 1)]
    heads, news = found
    gains, discounts = [], 1 / np.log2(np.arange(2, DEPTH + 2))
    each = int(np.clip(head.HISTORIES // max(stats.held_out, 1), 1, MOST_VISITS))
    for start, visit, after, end in moments(shard, shard.users(held_out=True), each, rng):
        now, past = float(shard.time[visit]), np.arange(start, visit)
        (snapshot,), (lag,) = context.stale_snapshots(np.array([now]), rng)
        trends, unborn = context.trends[snapshot], context.born > np.append(context.moments, np.inf)[snapshot]

        def read(history: History, lag: float = lag, trends: Floats = trends) -> Floats:
            visits, vectors = Visits.of(history, stats.like_level), normalized(network.vectors(history.rows))
            shares = network.shares(visits, history.levels, 1 - history.rated.astype(np.float32))
            user = network.user(vectors[visits.entries], shares, context_terms(visits.gap, lag))
            return network.relevance(user, trends)

        history = history_of(shard, past, now, True)
        relevance = read(history)
        liked = shard.item[visit:after][shard.level[visit:after] >= stats.like_level]
        allowed = np.where(unborn, -np.inf, relevance)
        allowed[history.rows] = -np.inf
        top = np.argpartition(-allowed, min(DEPTH, stats.items - 1))[:DEPTH]
        top = top[np.argsort(-allowed[top])][: np.isfinite(allowed).sum()]
        if answers := int(np.isfinite(allowed[liked]).sum()):
            gains.append(float(np.isin(top, liked) @ discounts[: len(top)] / discounts[:answers].sum()))
            news.append(
                np.column_stack([relevance[top], np.isin(top, liked), np.full(len(top), answers**-0.5)])
            )

        # The head also serves histories with no times and of any length, so it sees MetaCF's masked ones.
        asked = np.arange(visit, min(visit + head.ASKED, end) if stats.stars else after)
        asked = asked[~np.isin(shard.item[asked], history.rows) & ~unborn[shard.item[asked]]]
        if rng.random() < 0.5:
            history = history_of(shard, past[rng.random(len(past)) < rng.random() ** 2], now, False)
            relevance = read(history)
        weights = faded_weights(history, context.half_life_days)
        inputs = Inputs(history.rows, history.levels, weights, 1 - history.rated.astype(np.float32))
        heads.append(head.cases(network, stats, shard, inputs, relevance, asked, shard.item[start:end], rng))
    for_head, new = (np.concatenate(each, dtype=np.float32) for each in found)
    return Cases(for_head, new, gains)
