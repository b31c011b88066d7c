"""Fitting the whole sequence scorer on one worker's shard, in step with the others."""

import math
from itertools import islice

import numpy as np
import torch

from tacitrec_server.console.progress import working
from tacitrec_server.console.text import Progress
from tacitrec_server.scorers.checkpoint import Checkpoint
from tacitrec_server.scorers.fitted import Fitted, describe_probability
from tacitrec_server.scorers.head import fit_head
from tacitrec_server.scorers.optimizer import Optimizer
from tacitrec_server.scorers.ratings import fit_shard_ratings
from tacitrec_server.scorers.sequence.batches import CHUNK, chunk_sets, make_batch
from tacitrec_server.scorers.sequence.context import Context
from tacitrec_server.scorers.sequence.export import sequence_tables
from tacitrec_server.scorers.sequence.graph import sequence_onnx
from tacitrec_server.scorers.sequence.held_out import level_cases, replay, with_level
from tacitrec_server.scorers.sequence.model import SequenceModel
from tacitrec_server.scorers.sequence.repeats import fit_repeats, repeat_cases
from tacitrec_server.scorers.shard import Shard
from tacitrec_server.scorers.statistics import Statistics
from tacitrec_server.scorers.workers import Workers
from tacitrec_shared.scorers.sequence_network import SequenceNetwork, sequence_shapes

ROUNDS = 8  # each ends with a checkpoint
ROWS_SEEN, MOST_PASSES = 7_000_000, 8  # a run reads about this many rows, in one pass at least
DENSE, MOST_LONGER = 160, 1.75  # with more rows an item, overfitting comes later, so the run is longer
LEAST_STEPS = 400
LEARNING_RATE = 6e-3
WARM_UP, COOL_DOWN = 0.08, 0.7  # shares of the run in which the rate rises from 0, and falls to it
DECAY = 0.1


def fit_sequence(
    stats: Statistics,
    context: Context,
    shard: Shard,
    seed: int,
    workers: Workers,
    checkpoint: Checkpoint,
    progress: Progress,
) -> Fitted:
    """The held-out users teach the network nothing, so what they calibrate holds for strangers."""
    model = SequenceModel(stats, context, workers.device, torch.Generator().manual_seed(seed))
    _train(model, shard, seed, workers, checkpoint, progress)
    progress("Calibrating on the held-out users")
    tables = sequence_tables(model, fit_shard_ratings(stats, shard.distinct(), workers, seed))
    held_out = stats, context, shard, np.random.default_rng([seed, workers.rank])
    tables = with_level(tables, workers.joined(level_cases(SequenceNetwork(tables, stats.items), *held_out)))
    network = SequenceNetwork(tables, stats.items)
    cases = replay(network, *held_out)
    tables |= fit_head(workers.joined(cases.head), network, stats, seed)
    tables |= fit_repeats(workers.joined(repeat_cases(network, *held_out)), workers.joined(cases.new), seed)
    gain, count = workers.total(np.array([sum(cases.gains), len(cases.gains)]))
    card = {
        "columns": model.width,
        "rounds": ROUNDS,
        "held_out_users": stats.held_out,
        "held_out_ndcg": round(float(gain / max(count, 1)), 4),
        "uses_tags": bool(context.terms),
        "uses_times": True,
        "uses_repeats": bool(context.aptitudes.any()),
        "probability": describe_probability(stats),
    }
    onnx = sequence_onnx(sequence_shapes(tables, stats.items + 1 + len(context.terms)), stats.items)
    return Fitted("sequence", tables, context.terms, onnx, context.half_life_days, card)


def _train(
    model: SequenceModel,
    shard: Shard,
    seed: int,
    workers: Workers,
    checkpoint: Checkpoint,
    progress: Progress,
) -> None:
    """A step depends only on the state before it and its number, so a resumed run repeats it exactly."""
    context = model.context
    longer = float(np.clip(context.rows / model.stats.items / DENSE, 1, MOST_LONGER))
    visits = context.visits * max(min(ROWS_SEEN / context.rows, MOST_PASSES) * longer, 1)
    # A step has fewer visits where they are large baskets, or where the log is small.
    most = 1024 / math.sqrt(context.rows / context.visits)
    chunks = math.ceil(np.clip(visits / LEAST_STEPS / 2, most / 4, most) / CHUNK / workers.size)
    optimizer = Optimizer(model, model.stats.items, workers, DECAY, (0.9, 0.98))
    steps = optimizer.whole(max(visits / (chunks * CHUNK * workers.size), LEAST_STEPS) / ROUNDS)
    done = 0
    if saved := checkpoint.load():
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        progress(f"Resuming after round {(done := saved['rounds'])}")
    sets = islice(enumerate(chunk_sets(shard, chunks, [seed, workers.rank])), done * steps, None)
    with working("Training", steps * ROUNDS, done * steps) as advance:
        for number in range(done + 1, ROUNDS + 1):
            loss = 0.0
            for step, (stream, chosen) in islice(sets, steps):
                rng, share = (
                    np.random.default_rng([seed, workers.rank, step, 1]),
                    (step + 0.5) / (steps * ROUNDS),
                )
                loss += model.learn(
                    make_batch(shard, model.stats, context, stream, chosen, rng), 1 / workers.size, rng
                )
                optimizer.step(step, LEARNING_RATE * min(share / WARM_UP, (1 - share) / COOL_DOWN, 1))
                advance()
            checkpoint.save(
                {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "rounds": number}
            )
            progress(f"Round {number}: loss {loss / steps:.3f}, {ROUNDS - number} to go")
