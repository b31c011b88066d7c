"""From events to a bundle's contents: weigh the raters, fit the scorer, and average the groups."""

import hashlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tacitrec_server.accounts.build import with_groups
from tacitrec_server.config import Config
from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.contributors import Prepared, leave_out, prepare
from tacitrec_server.data.events import Events
from tacitrec_server.data.options import INFER, ReadOptions
from tacitrec_server.errors import InputError
from tacitrec_server.privacy import gate
from tacitrec_server.privacy.blur import coarse
from tacitrec_server.privacy.capacity import Capacity
from tacitrec_server.scorers.checkpoint import Checkpoint
from tacitrec_server.scorers.fitted import Fitted
from tacitrec_server.scorers.metacf.fit import fit_metacf
from tacitrec_server.scorers.private.fit import fit_private
from tacitrec_server.scorers.sequence.context import Context, gather_context, has_order
from tacitrec_server.scorers.sequence.fit import fit_sequence
from tacitrec_server.scorers.shard import Shard
from tacitrec_server.scorers.statistics import Statistics, gather
from tacitrec_server.scorers.workers import Workers
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.contents import Contents
from tacitrec_shared.format.settings import Settings
from tacitrec_shared.scorers.words import item_terms

LEAST_USERS = 10  # for each worker, on the items that can be learned
MANY_REPEATS = 0.1  # of the rows


@dataclass(frozen=True, eq=False)
class Dataset:
    """`forget` names the users who withdrew consent. `helpfulness`, by item id, is a prior on quality.

    `reading` is what the operator stated of the files. A private bundle takes its scale from nowhere else.
    """

    events: Events
    catalog: Catalog | None = None
    forget: Collection[str] | None = None
    helpfulness: Mapping[str, float] = field(default_factory=dict)
    reading: ReadOptions = INFER


def train(data: Dataset, config: Config | None = None, progress: Progress = quiet) -> Contents:
    """Train in this process. The same data and config give the same bytes on the same machine."""
    contents = train_together(lambda: data, config or Config(), Workers(), None, progress)
    assert contents
    return contents


def train_together(
    load: Callable[[], Dataset], config: Config, workers: Workers, work: Path | None, progress: Progress
) -> Contents | None:
    """Every worker calls this. Only the leader calls `load`, and only the leader gets the contents.

    `work` holds the checkpoint, and each worker's shard until training ends. All the workers must see it.
    """
    if config.guarantee:
        return fit_private(load(), config, progress) if workers.is_leader else None
    if workers.size > 1 and work is None:
        raise InputError("several workers need --work DIR, a folder that they all can read")
    base: list[Contents] = []
    shards: list[Shard] = []
    capacity = Capacity(config.privacy)

    def plan_run() -> tuple[Statistics, Context | None, str] | None:
        prepared, contents = _begin(load(), config, progress)
        base.append(contents)
        if np.count_nonzero(prepared.events.per_user()) < LEAST_USERS * workers.size:
            return None
        rng, ordered = np.random.default_rng(prepared.secret.seed(config.seed)), has_order(prepared)
        shards.extend(_partition(prepared, ordered, workers.size, work))
        stats = gather(prepared, capacity, rng)
        context = gather_context(prepared, config.half_life_days, rng) if ordered else None
        return stats, context, _fingerprint(prepared, config, workers)

    if work:
        work.mkdir(0o700, parents=True, exist_ok=True)
    plan = workers.from_leader(plan_run)
    if plan is None:
        return base[0] if workers.is_leader else None
    stats, context, fingerprint = plan
    shard = _collect(work, workers.rank) if work and workers.size > 1 else shards[0]
    checkpoint = Checkpoint(work, fingerprint, workers)
    run = stats.secret.seed(config.seed), workers, checkpoint, progress
    if context:
        scorer = fit_sequence(stats, context, shard, *run)
    else:
        scorer = fit_metacf(stats, shard, capacity, config.half_life_days, *run)
    checkpoint.discard()
    return _with_scorer(base[0], scorer, config) if workers.is_leader else None


def _begin(data: Dataset, config: Config, progress: Progress) -> tuple[Prepared, Contents]:
    """All of the bundle but the scorer. As it stands, it ranks by tags."""
    config.check_caps(data.catalog)
    config.check_hiding(data.events.feedback)
    events, card = leave_out(data.events, data.forget, progress)
    if not (data.events.user_ids or data.helpfulness):
        card["from_catalog_alone"] = True  # so that publishing it leaves a site's privacy budget whole
    prepared = prepare(
        events, data.catalog, config.min_support, data.helpfulness, progress, config.ring_defence
    )
    if events.repeat_share >= MANY_REPEATS and config.repeat_after_days is None:
        progress(
            f"{events.repeat_share:.0%} of the rows repeat an item that their user already had. Pages will "
            "never offer one again. To let them, put repeat_after_days = 0 in the file given to --config"
        )
    progress("Averaging the accounts and the panel")
    settings = config.settings(Settings.half_life_days)
    sizes = config.accounts, config.account_size, config.panel_size
    return prepared, with_groups(prepared, "tags", settings, card, config.seed, *sizes)


def _partition(prepared: Prepared, ordered: bool, workers: int, work: Path | None) -> list[Shard]:
    """One shard in memory for a lone worker. For several, a Parquet file each."""
    events, weights, held_out = prepared.events, prepared.weights, prepared.held_out
    if workers == 1 or work is None:
        return [Shard.of(events, weights, held_out, ordered)]
    worker_of = np.empty(len(weights), int)
    worker_of[np.lexsort((events.per_user(), held_out))] = np.arange(len(weights)) % workers  # even loads
    for rank in range(workers):
        Shard.of(events.take(worker_of[events.user] == rank), weights, held_out, ordered).write(
            _shard_path(work, rank)
        )
    return []


def _shard_path(work: Path, rank: int) -> Path:
    return work / f"shard-{rank}.parquet"


def _collect(work: Path, rank: int) -> Shard:
    """A shard holds people's events, so it is not left lying about."""
    shard = Shard.read(_shard_path(work, rank))
    _shard_path(work, rank).unlink()
    return shard


def _fingerprint(prepared: Prepared, config: Config, workers: Workers) -> str:
    log, terms = prepared.events.log, item_terms(prepared.catalog)
    digest = hashlib.sha256(repr((config, workers.size, prepared.events.feedback, terms)).encode())
    for column in (log.user, log.item, log.level, log.weight, log.time):
        if column is not None:
            digest.update(np.ascontiguousarray(column).data)
    return digest.hexdigest()[:16]


def _with_scorer(base: Contents, scorer: Fitted, config: Config) -> Contents:
    rounded = {name: type(value)(coarse(value)) for name, value in scorer.card.items() if "held_out" in name}
    return gate.admit(
        base,
        scorer=scorer.kind,
        tables=scorer.tables,
        settings=config.settings(scorer.half_life_days),
        card={"privacy": config.privacy, **scorer.card, **rounded},
        onnx=scorer.onnx,
        tags=scorer.terms,
    )
