"""Fitting the whole scorer on one worker's shard, in step with the others."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from tacitrec_server.privacy.capacity import Privacy
from tacitrec_server.scorers.checkpoint import Checkpoint
from tacitrec_server.scorers.export import scorer_tables
from tacitrec_server.scorers.facts import Facts
from tacitrec_server.scorers.head import UNSEEN, fit_head
from tacitrec_server.scorers.opinions import FACTORS, OpinionModel, fit_opinions
from tacitrec_server.scorers.search import Search
from tacitrec_server.scorers.shard import Shard
from tacitrec_server.scorers.team import Team
from tacitrec_server.scorers.trainer import Trainer
from tacitrec_server.terminal import Progress
from tacitrec_shared.format.tables import Table
from tacitrec_shared.scorers.network import Network


@dataclass(frozen=True, eq=False)
class Scorer:
    """`tags` names the tables' last rows, and `card` is the model card's account of the training."""

    tables: dict[str, Table]
    tags: list[str]
    half_life_days: float
    card: dict[str, Any]


def fit_scorer(
    facts: Facts,
    shard: Shard,
    privacy: Privacy,
    half_life_days: float | None,
    seed: int,
    team: Team,
    checkpoint: Checkpoint,
    progress: Progress,
) -> Scorer:
    trainer = Trainer(facts, shard, team, seed)
    search = Search(trainer, checkpoint, privacy.least_penalty, half_life_days, progress)
    search.choose()
    course = search.course

    def rating_model(everyone: bool, start: OpinionModel | None) -> OpinionModel:
        if not facts.stars:
            return OpinionModel.blank(facts.items)
        shape = len(shard.vote), facts.items
        entries = facts.opinions(shard.level), shard.item, shard.starts.astype(np.int32)
        opinions = csr_array(entries, shape, dtype=np.float32)
        votes = shard.vote * (everyone | ~shard.held_out)
        allowed = np.arange(FACTORS) < facts.widths[:, None]
        return fit_opinions(opinions, shard.weight, votes, allowed, team, np.random.default_rng(seed), start)

    progress("Calibrating on the held-out users")
    opinions = rating_model(False, None)
    network = Network(scorer_tables(trainer.average, course.width, opinions), facts.items)
    head = fit_head(network, facts, shard, course.half_life_days, team, seed)
    search.finish()
    tables = scorer_tables(trainer.average, course.width, rating_model(True, opinions)) | head
    card = {
        "privacy": privacy.level,
        "columns": course.width,
        "penalty": course.penalty,
        "rounds": len(course.scores) + course.final_rounds,
        "held_out_users": facts.held_out,
        "held_out_ndcg": round(search.best, 4),
        "uses_tags": bool(facts.tags),
        "uses_times": facts.timed,
        "probability": "of liking the item, if the user rates it"
        if facts.stars
        else f"of a click, against {UNSEEN} sampled unseen items for each click",
    }
    return Scorer(tables, facts.tags, course.half_life_days, card)
