"""Fitting the whole scorer on one worker's shard, in step with the others."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from tacitrec_server.privacy.capacity import Capacity
from tacitrec_server.scorers.checkpoint import Checkpoint
from tacitrec_server.scorers.export import scorer_tables
from tacitrec_server.scorers.head import UNSEEN, fit_head
from tacitrec_server.scorers.ratings import FACTORS, RatingModel, fit_ratings
from tacitrec_server.scorers.search import Search
from tacitrec_server.scorers.shard import Shard
from tacitrec_server.scorers.statistics import Statistics
from tacitrec_server.scorers.trainer import Trainer
from tacitrec_server.scorers.workers import Workers
from tacitrec_server.terminal import Progress
from tacitrec_shared.format.tables import Table
from tacitrec_shared.scorers.network import Network


@dataclass(frozen=True, eq=False)
class Fitted:
    """`tags` names the tables' last rows, and `card` is the model card's account of the training."""

    tables: dict[str, Table]
    tags: list[str]
    half_life_days: float
    card: dict[str, Any]


def fit_scorer(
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

    def rating_model(everyone: bool, start: RatingModel | None) -> RatingModel:
        if not stats.stars:
            return RatingModel.blank(stats.items)
        shape = len(shard.vote), stats.items
        entries = stats.opinions(shard.level), shard.item, shard.starts.astype(np.int32)
        opinions = csr_array(entries, shape, dtype=np.float32)
        votes = shard.vote * (everyone | ~shard.held_out)
        allowed = np.arange(FACTORS) < stats.widths[:, None]
        return fit_ratings(
            opinions, shard.weight, votes, allowed, workers, np.random.default_rng(seed), start
        )

    progress("Calibrating on the held-out users")
    opinions = rating_model(False, None)
    network = Network(scorer_tables(trainer.average, state.width, opinions), stats.items)
    head = fit_head(network, stats, shard, state.half_life_days, workers, seed)
    search.finish()
    tables = scorer_tables(trainer.average, state.width, rating_model(True, opinions)) | head
    card = {
        "privacy": capacity.level,
        "columns": state.width,
        "penalty": state.penalty,
        "rounds": len(state.scores) + state.final_rounds,
        "held_out_users": stats.held_out,
        "held_out_ndcg": round(search.best, 4),
        "uses_tags": bool(stats.tags),
        "uses_times": stats.timed,
        "probability": "of liking the item, if the user rates it"
        if stats.stars
        else f"of a click, against {UNSEEN} sampled unseen items for each click",
    }
    return Fitted(tables, stats.tags, state.half_life_days, card)
