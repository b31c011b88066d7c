"""Fitting the whole "metacf" scorer on one worker's shard, in step with the others."""

import numpy as np

from tacitrec_server.console.text import Progress
from tacitrec_server.privacy.capacity import Capacity
from tacitrec_server.scorers import head
from tacitrec_server.scorers.checkpoint import Checkpoint
from tacitrec_server.scorers.fitted import Fitted, describe_probability
from tacitrec_server.scorers.metacf.export import scorer_tables
from tacitrec_server.scorers.metacf.graph import metacf_onnx
from tacitrec_server.scorers.metacf.search import Search
from tacitrec_server.scorers.metacf.trainer import Trainer
from tacitrec_server.scorers.ratings import fit_shard_ratings
from tacitrec_server.scorers.shard import Shard, draw, kept_shares
from tacitrec_server.scorers.statistics import Statistics
from tacitrec_server.scorers.workers import Workers
from tacitrec_shared.arrays import Floats
from tacitrec_shared.scorers.head import FEATURES, Inputs
from tacitrec_shared.scorers.network import Network, network_shapes

NEWCOMERS = 0.3  # of the head's cases: the first few events change the answer most


def fit_metacf(
    stats: Statistics,
    shard: Shard,
    capacity: Capacity,
    half_life_days: float | None,
    seed: int,
    workers: Workers,
    checkpoint: Checkpoint,
    progress: Progress,
) -> Fitted:
    trainer = Trainer(stats, shard, workers, seed)
    search = Search(trainer, checkpoint, capacity.least_penalty, half_life_days, progress)
    search.choose()
    state = search.state

    progress("Calibrating on the held-out users")
    tables = scorer_tables(trainer.average, state.width, fit_shard_ratings(stats, shard, workers, seed))
    network = Network(tables, stats.items)
    cases = _head_cases(
        network, stats, shard, state.half_life_days, np.random.default_rng([seed, workers.rank])
    )
    tables |= head.fit_head(workers.joined(cases), network, stats, seed)
    card = {
        "columns": state.width,
        "penalty": state.penalty,
        "rounds": len(state.scores),
        "held_out_users": stats.held_out,
        "held_out_ndcg": round(search.best, 4),
        "uses_tags": bool(stats.tags),
        "uses_times": stats.timed,
        "probability": describe_probability(stats),
    }
    onnx = metacf_onnx(network_shapes(tables, stats.items + 1 + len(stats.tags)))
    return Fitted("metacf", tables, stats.tags, onnx, state.half_life_days, card)


def _head_cases(
    network: Network, stats: Statistics, shard: Shard, half_life: float, rng: np.random.Generator
) -> Floats:
    users = np.tile(shard.users(held_out=True), int(np.clip(head.HISTORIES // max(stats.held_out, 1), 1, 20)))
    if not len(users):
        return np.empty((0, FEATURES + 2), np.float32)
    shares = kept_shares(np.diff(shard.starts)[users], rng, NEWCOMERS)
    examples = draw(shard, users, shares, rng.random(len(users)) < 0.5, half_life, rng)
    found = []
    for own in np.split(np.arange(len(examples.at)), np.flatnonzero(np.diff(examples.owner)) + 1):
        kept, hidden = own[examples.kept[own]], examples.at[own[~examples.kept[own]]]
        at, items = examples.at[kept], shard.item[examples.at[own]]
        inputs = Inputs(
            shard.item[at], shard.level[at], examples.weight[kept], shard.disliked[at].astype("f")
        )
        found.append(head.cases(network, stats, shard, inputs, network.relevance(inputs), hidden, items, rng))
    return np.concatenate(found, dtype=np.float32)
