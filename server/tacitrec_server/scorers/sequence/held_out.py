"""Replaying the held-out users through the device's own code, for the parts that are fitted on them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from tacitrec_server.scorers import head
from tacitrec_server.scorers.sequence.batches import MASKED
from tacitrec_server.scorers.sequence.context import Context
from tacitrec_server.scorers.shard import Shard
from tacitrec_server.scorers.statistics import Statistics
from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.format.tables import Table
from tacitrec_shared.scorers.head import FEATURES, Inputs
from tacitrec_shared.scorers.interface import History
from tacitrec_shared.scorers.recency import faded_weights
from tacitrec_shared.scorers.sequence_network import (
    CONTEXT,
    LEADING,
    OPINION,
    SAME_VISIT,
    SIZES,
    SequenceNetwork,
    Visits,
    context_terms,
    normalized,
    size_terms,
)

MOST_VISITS = 12  # of one user, so that the most active do not set the calibration
DEPTH = 50  # of the page that is judged, and of the new items that repeats are weighed against


@dataclass(frozen=True, eq=False)
class Cases:
    """`head` is as `fit_head` takes it, and `new` as `fit_repeats` does. `gains` are nDCGs."""

    head: Floats
    new: Floats
    gains: list[float]


class Moment:
    """Just before a visit. `past`, `visit` and `rest` are the user's rows before it, in it and from it."""

    def __init__(
        self,
        shard: Shard,
        stats: Statistics,
        context: Context,
        user: int,
        visit: Ints,
        rng: np.random.Generator,
    ) -> None:
        assert shard.time is not None
        self._shard, self._times, self._like_level = shard, shard.time, stats.like_level
        self.user, self.visit, self.now = user, visit, float(shard.time[visit[0]])
        self.past = np.arange(shard.starts[user], visit[0])
        self.rest = np.arange(visit[0], shard.starts[user + 1])
        self.liked = shard.item[visit][shard.level[visit] >= stats.like_level]
        (snapshot,), (self.lag,) = context.stale_snapshots(np.array([self.now]), rng)
        self.trends = context.trends[snapshot]
        self.unborn = context.born > (context.moments[snapshot] if snapshot >= 0 else np.inf)

    def history(self, masking: np.random.Generator | None = None) -> History:
        """As a device would hold it. With `masking`, a random share of it with no times, as in MetaCF."""
        shard, at = self._shard, self.past
        at = at[masking.random(len(at)) < masking.random() ** 2] if masking else at
        items, last, entries = np.unique(shard.item[at][::-1].astype(np.intp), True, True)
        times, speaks = np.full(len(at), np.nan) if masking else self._times[at], len(at) - 1 - last
        each = shard.level[at][speaks], shard.weight[at][speaks], ~shard.disliked[at][speaks], times[speaks]
        return History(items, *each, {}, entries[::-1], shard.weight[at], times, self.now)

    def read(self, network: SequenceNetwork, history: History) -> tuple[Floats, Floats]:
        """The learned items' relevance, and what the user's level may be corrected by."""
        visits, vectors = Visits.of(history, self._like_level), normalized(network.vectors(history.rows))
        shares = network.shares(visits, history.levels, 1 - history.rated.astype(np.float32))
        context, totals = context_terms(visits.gap, self.lag), shares.sum(axis=1)
        user = network.user(vectors[visits.entries], shares, context)
        clues = np.concatenate([user[:LEADING], size_terms(totals[0], totals[OPINION]), context])
        return network.relevance(user, self.trends), clues

    def among_new(self, relevance: Floats) -> Floats:
        """A copy, without the items that the user has had or that did not exist yet."""
        allowed = np.where(self.unborn, -np.inf, relevance)
        allowed[self._shard.item[self.past]] = -np.inf
        return allowed


def moments(
    shard: Shard, stats: Statistics, context: Context, users: Ints, each: int, rng: np.random.Generator
) -> Iterator[Moment]:
    """Up to `each` of every user's, at random."""
    assert shard.time is not None
    for user in users.tolist():
        rows = np.arange(*shard.starts[user : user + 2])
        cuts = [0, *(1 + np.flatnonzero(np.diff(shard.time[rows]) >= SAME_VISIT)).tolist(), len(rows)]
        for visit in rng.permutation(len(cuts) - 1)[:each]:
            yield Moment(shard, stats, context, user, rows[cuts[visit] : cuts[visit + 1]], rng)


def _held_out(
    shard: Shard, stats: Statistics, context: Context, rng: np.random.Generator
) -> Iterator[Moment]:
    each = int(np.clip(head.HISTORIES // max(stats.held_out, 1), 1, MOST_VISITS))
    return moments(shard, stats, context, shard.users(held_out=True), each, rng)


def level_cases(
    network: SequenceNetwork, stats: Statistics, context: Context, shard: Shard, rng: np.random.Generator
) -> Floats:
    """Rows of clues, then the level that would make the new items' odds add up to the visit's new likes."""
    found = [np.empty((0, LEADING + SIZES + CONTEXT + 1))]
    for moment in _held_out(shard, stats, context, rng):
        relevance, clues = moment.read(network, moment.history(rng if rng.random() < MASKED else None))
        allowed = moment.among_new(relevance)
        if answers := np.isfinite(allowed[moment.liked]).sum():
            found.append(np.append(clues, clues[0] + np.log(answers) - np.logaddexp.reduce(allowed))[None])
    return np.concatenate(found)


def with_level(tables: Mapping[str, Table], cases: Floats) -> dict[str, Table]:
    """A softmax leaves each user's level free, so ridge regression sets it, and the scores become log-odds.

    Each clue is an output of the encoder or one of its terms, so the fit folds into the tables exactly.
    """
    clues, level = cases[:, :-1], cases[:, -1]
    weights = np.linalg.solve(clues.T @ clues + 0.1 * np.eye(clues.shape[1]), clues.T @ level)
    last, offset = tables["encoder_out"].values(), tables["encoder_bias"].values()
    last[:, 0] = last[:, :LEADING] @ weights[:LEADING]
    offset[:, 0] = offset[:, :LEADING] @ weights[:LEADING] + weights[LEADING:]
    return {**tables, "encoder_out": Table.half(last), "encoder_bias": Table.exact(offset)}


def replay(
    network: SequenceNetwork, stats: Statistics, context: Context, shard: Shard, rng: np.random.Generator
) -> Cases:
    heads: list[Floats] = [np.empty((0, FEATURES + 2))]
    news, gains, discounts = [np.empty((0, 3))], [], 1 / np.log2(np.arange(2, DEPTH + 2))
    for moment in _held_out(shard, stats, context, rng):
        history = moment.history()
        relevance, _ = moment.read(network, history)
        allowed = moment.among_new(relevance)
        top = np.argpartition(-allowed, min(DEPTH, stats.items - 1))[:DEPTH]
        top = top[np.argsort(-allowed[top])][: np.isfinite(allowed).sum()]
        hits, weight = np.isin(top, moment.liked), max(len(moment.liked), 1) ** -0.5
        news.append(np.column_stack([relevance[top], hits, np.full(len(top), weight)]))
        if answers := int(np.isfinite(allowed[moment.liked]).sum()):
            gains.append(float(hits @ discounts[: len(top)] / discounts[:answers].sum()))

        asked = moment.rest[: head.ASKED] if stats.stars else moment.visit
        asked = asked[np.isfinite(allowed[shard.item[asked]])]
        if rng.random() < 0.5:  # the head also serves histories of any length, and those with no times
            history = moment.history(rng)
            relevance, _ = moment.read(network, history)
        weights = faded_weights(history, context.half_life_days)
        inputs = Inputs(history.rows, history.levels, weights, 1 - history.rated.astype(np.float32))
        own = shard.item[np.append(moment.past, moment.rest)]
        heads.append(head.cases(network, stats, shard, inputs, relevance, asked, own, rng))
    return Cases(np.concatenate(heads, dtype=np.float32), np.concatenate(news, dtype=np.float32), gains)
