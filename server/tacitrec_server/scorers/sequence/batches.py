"""Examples for the sequence model: every visit is foretold from the visits before it.

Users' visits are laid end to end and cut into chunks, as a language model's text is. The sums within a chunk
are then one small matrix product, and whatever came before the chunk is summed once, as its prefix.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from tacitrec_server.scorers.sequence.context import Context
from tacitrec_server.scorers.shard import Shard, spans
from tacitrec_server.scorers.statistics import Statistics
from tacitrec_shared.arrays import Floats, Ints, Mask
from tacitrec_shared.scorers.sequence_network import MOST_EVENTS, SAME_VISIT, context_terms

CHUNK = 32  # visits
STREAM_ROWS = 20_000, 300_000  # a small log is repeated up to the first, and a large one cut at the second
SPLIT = 0.3  # of the baskets are dealt into two, so that the model learns what completes a basket
MASKED = 0.15  # of the chunks lose their order and a random share of their events (MetaCF)
WITH_TRENDS = 0.7  # of the examples. The rest teach the model to do without
FEW_VISITS = 16  # up to this many, a user's visits count in full. Past it, the most active count for less


class Stream:
    """Some users' rows, `at` in the shard, in order. Visit v is the rows `starts[v]:starts[v + 1]`.

    For each visit, `first` is its user's first, `position` counts the visits as a device would, and `weight`
    is what foretelling it counts for. `new` marks the rows whose item their user has not had before.
    """

    def __init__(self, shard: Shard, users: Ints, rng: np.random.Generator) -> None:
        assert shard.time is not None
        owner, at = spans(shard.starts[users], shard.starts[users + 1])
        opens = (np.diff(owner, prepend=-1) != 0) | (np.diff(shard.time[at], prepend=0) >= SAME_VISIT)
        basket = np.cumsum(opens) - 1
        late_share = rng.random(basket[-1] + 1) * (rng.random(basket[-1] + 1) < SPLIT)
        part = 2 * basket + (rng.random(len(at)) < late_share[basket])
        order = np.argsort(part, kind="stable")
        self.at = at = at[order]
        heads = np.flatnonzero(np.diff(part[order], prepend=-1))
        self.starts = np.append(heads, len(at))
        self.visit = np.repeat(np.arange(len(heads)), np.diff(self.starts))
        self.position, self.time = basket[heads], shard.time[at[heads]]
        self.first = np.searchsorted(owner[heads], owner[heads])
        self.new = np.zeros(len(at), bool)
        self.new[np.unique(owner * 2**31 + shard.item[at], return_index=True)[1]] = True
        visits, rows = (np.bincount(each)[owner[heads]] for each in (owner[heads], owner))
        # A new device's page is learned from first visits, so accounts with an event or two must not own it.
        opening = np.where(self.first == np.arange(len(heads)), 0.3 * np.minimum(rows / 10, 1) ** 2, 1)
        self.weight = shard.vote[users][owner[heads]] * np.maximum(visits, FEW_VISITS) ** -0.25 * opening


def chunk_sets(shard: Shard, chunks: int, seed: list[int]) -> Iterator[tuple[Stream, Ints]]:
    """For each step without end, a stream and `(chunks, CHUNK)` of its visits. It skips held-out users."""
    users = shard.users(held_out=False)
    rows, least = int(np.diff(shard.starts)[users].sum()), STREAM_ROWS[0]
    for number in count():
        rng = np.random.default_rng([*seed, number])
        order = np.concatenate([rng.permutation(users) for _ in range(math.ceil(least / rows))])
        for part in np.array_split(order, min(math.ceil(rows / STREAM_ROWS[1]), len(order))):
            stream = Stream(shard, part, rng)
            visits = len(stream.time)
            heads = rng.permutation(np.arange(rng.integers(CHUNK) % visits, visits, CHUNK))
            for some in np.resize(heads, (math.ceil(len(heads) / chunks), chunks)):
                yield stream, (some[:, None] + np.arange(CHUNK)) % visits


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows of the shard, `(rows,)`, in the order of the `owner` that each belongs to."""

    owner: Ints
    items: Ints
    interest: Floats
    opinion: Floats


@dataclass(frozen=True, eq=False)
class Batch:
    """Query q is the visit `q % CHUNK` of the chunk `q // CHUNK`.

    `rows` are owned by queries and `prefix` by chunks. A chunk has a slot for its prefix, then one for each
    visit but the last: `reads`, `(chunks, CHUNK, CHUNK)`, says which slots each query sums. `slot_ages`,
    `(chunks, CHUNK, 2)`, and `prefix_ages`, `(rows, 2)`, are in visits and seconds, from the prefix's end.
    `targets` is aligned with `rows`. `snapshots` and `weights` are `(queries,)`.
    """

    rows: Rows
    prefix: Rows
    reads: Mask
    slot_ages: Floats
    prefix_ages: Floats
    context: Floats
    snapshots: Ints
    targets: Floats
    weights: Floats
    runs: Ints

    def unseen(self, items: Ints, size: int) -> Mask:
        """`(queries, items)`: those that are in neither the query's history nor its visit."""
        place = np.full(size, len(items), np.int32)
        place[items] = np.arange(len(items))
        first = np.full((self.runs[-1] + 1, len(items) + 1), len(self.runs), np.int32)
        owner = self.rows.owner.astype(np.int32)
        np.minimum.at(first, (self.runs[owner], place[self.rows.items]), owner)
        first[self.runs[self.prefix.owner * CHUNK], place[self.prefix.items]] = -1
        return np.asarray(first[self.runs, :-1] > np.arange(len(self.runs), dtype=np.int32)[:, None])


def make_batch(
    shard: Shard, stats: Statistics, context: Context, stream: Stream, visits: Ints, rng: np.random.Generator
) -> Batch:
    chunks, flat, starts, heads = len(visits), visits.ravel(), stream.starts, visits[:, 0]
    ordered = rng.random(chunks) >= MASKED
    kept_share = np.where(ordered, 1, rng.random(chunks) ** 2)  # squared, for more of the shortest histories

    def rows(owner: Ints, at: Ints, chunk: Ints) -> Rows:
        at = stream.at[at]
        interest = shard.weight[at] * ~shard.disliked[at] * (rng.random(len(at)) < kept_share[chunk])
        return Rows(owner, shard.item[at], interest, interest * stats.opinions(shard.level[at]))

    owner, at = spans(starts[flat], starts[flat + 1])
    earliest = np.maximum(starts[stream.first[heads]], starts[heads] - MOST_EVENTS)
    chunk, before = spans(earliest, starts[heads])
    previous, has_past = visits - 1, visits > stream.first[visits]

    def ages(visit: Ints, chunk: Ints) -> Floats:
        end = previous[chunk, 0]
        behind = stream.position[end] - stream.position[visit], stream.time[end] - stream.time[visit]
        return np.asarray(np.stack(behind, axis=-1) * ordered[chunk][..., None])

    same_user = stream.first[visits][:, :, None] == stream.first[previous][:, None, :]
    gaps = np.where(has_past & ordered[:, None], stream.time[visits] - stream.time[previous], np.nan).ravel()
    snapshots, lags = context.stale_snapshots(stream.time[flat], rng)
    without = rng.random(len(flat)) >= WITH_TRENDS
    snapshots[without], lags[without] = -1, np.nan
    level, weight, items = shard.level[stream.at[at]], shard.weight[stream.at[at]], shard.item[stream.at[at]]
    # An item that did not exist at the snapshot would not be in that bundle, so it is no answer.
    known = context.born[items] <= np.append(context.moments, np.inf)[snapshots[owner]]
    targets = np.minimum(weight, 1) * (level >= stats.like_level) * stream.new[at] * known
    answers = np.bincount(owner, targets, len(flat))
    return Batch(
        rows(owner, at, owner // CHUNK),
        rows(chunk, before, chunk),
        same_user & np.tri(CHUNK, dtype=bool) & has_past[:, :, None],
        ages(previous, np.arange(chunks)[:, None]),
        ages(stream.visit[before], chunk),
        context_terms(gaps, lags),
        snapshots,
        targets,
        stream.weight[flat] / np.sqrt(np.maximum(answers, 1)) * (answers > 0),  # between by visit and by item
        np.cumsum(~has_past.ravel() | (np.arange(len(flat)) % CHUNK == 0)) - 1,
    )
