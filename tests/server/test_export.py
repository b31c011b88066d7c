"""The model that torch trains is the one that devices run."""

from datetime import UTC, datetime

import numpy as np
import pytest
import torch

from bundles import as_bundle
from tacitrec import Event, Ranker
from tacitrec_server.data.csv_output import csv_bytes
from tacitrec_server.data.options import ReadOptions
from tacitrec_server.data.read_events import read_events
from tacitrec_server.demo.world import generate
from tacitrec_server.scorers import fitted, head
from tacitrec_server.scorers.metacf import fit, search, trainer
from tacitrec_server.scorers.sequence import batches, export
from tacitrec_server.scorers.sequence import fit as sequence_fit
from tacitrec_server.scorers.shard import draw
from tacitrec_server.training import Dataset, train
from tacitrec_shared.format.tables import Table
from tacitrec_shared.scorers.sequence_network import LEADING


@pytest.fixture(autouse=True)
def without_noise(monkeypatch):
    monkeypatch.setattr(fitted, "BIAS_PULL", 0)
    monkeypatch.setattr(fitted, "VECTOR_PULL", 0)


@pytest.mark.parametrize("backend", ["numpy", "onnxruntime"])
def test_the_exported_set_encoder_gives_the_torch_models_scores(backend, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "ROUND_STEPS", (40, 40))
    monkeypatch.setattr(search, "MOST_ROUNDS", 1)
    monkeypatch.setattr(search, "MOST_TRIALS", 0)
    monkeypatch.setattr(head, "STEPS", 1)
    monkeypatch.setattr(head, "HISTORIES", 20)
    monkeypatch.setattr(Table, "quantized", lambda values, steps=0: Table.exact(values))
    trainers = []
    monkeypatch.setattr(
        fit, "Trainer", lambda *given: trainers.append(trainer.Trainer(*given)) or trainers[-1]
    )
    world = generate(1, users=150, items=60, ring=0)
    (tmp_path / "events.csv").write_bytes(
        csv_bytes(("user", "item", "rating"), [row[:3] for row in world.ratings])
    )
    bundle = as_bundle(train(Dataset(read_events(tmp_path / "events.csv"), world.catalog)))

    encoder, shard, users = trainers[0].average, trainers[0].shard, np.arange(20)
    examples = draw(shard, users, np.linspace(0, 0.9, 20), users < 0, 90, np.random.default_rng(0))
    examples.kept[shard.level[examples.at] < 0.3] = False  # the device alone holds poor ratings against items
    with torch.no_grad():
        vectors = encoder.vectors()
        expected = (encoder.encode(shard, examples, vectors)[:, 0] @ encoder.table(vectors).T).numpy()
    assert np.ptp(expected, axis=0).mean() > 0.2
    for user, scores in zip(users, expected, strict=True):
        kept = examples.at[examples.kept & (examples.owner == user)]
        history = [
            Event(bundle.item_ids[shard.item[at]], rating=1 + 4 * float(shard.level[at])) for at in kept
        ]
        assert Ranker(bundle, backend).scores(history)[: len(scores)] == pytest.approx(scores, abs=0.03)


def test_the_exported_sequence_scorer_gives_the_torch_models_scores(tmp_path, monkeypatch):
    """With baskets, repeats, sessions, opinions, and histories that began before their chunk."""
    monkeypatch.setattr(sequence_fit, "LEAST_STEPS", 40)
    monkeypatch.setattr(sequence_fit, "MOST_PASSES", 1)
    monkeypatch.setattr(
        sequence_fit,
        "fit_repeats",
        lambda own, new, seed, real=sequence_fit.fit_repeats: real(own[:0], new, seed),
    )
    monkeypatch.setattr(head, "STEPS", 1)
    monkeypatch.setattr(head, "HISTORIES", 20)
    monkeypatch.setattr(Table, "quantized", lambda values, steps=0: Table.exact(values))
    monkeypatch.setattr(export, "KEPT_RANGE", 1.0)
    monkeypatch.setattr(sequence_fit, "with_level", lambda tables, cases: tables)
    runs, real = [], sequence_fit._train
    monkeypatch.setattr(sequence_fit, "_train", lambda *given: runs.append(given) or real(*given))
    world, rng = generate(1, users=150, items=60, ring=0), np.random.default_rng(0)
    rows = [
        (user, item, max(stars, 3), int(time // 5e6 * 5e6 + rng.choice([0, 0, 600, 4000]) + days * 86400))
        for user, item, stars, time in world.ratings
        for days in ((0, 9) if stars == 5 else (0,))
    ]
    (tmp_path / "events.csv").write_bytes(csv_bytes(("user", "item", "rating", "time"), rows))
    bundle = as_bundle(
        train(Dataset(read_events(tmp_path / "events.csv", ReadOptions(scale=(1, 5))), world.catalog))
    )

    for name in ("SPLIT", "MASKED"):
        monkeypatch.setattr(batches, name, 0)
    (network, shard, *_), rankers = runs[0], [Ranker(bundle, each) for each in ("numpy", "onnxruntime")]
    stream, visits = next(batches.chunk_sets(shard, 3, [0]))
    batch, items = (
        batches.make_batch(shard, network.stats, network.context, stream, visits, rng),
        np.arange(network.stats.items),
    )
    assert len(batch.prefix.items) and np.diff(stream.starts).max() > 1 and not stream.new.all()
    trends, starts = bundle._contents.trends, stream.starts
    lags = np.array([trends.lag(time) for time in stream.time[visits.ravel()]], float)
    batch.context[:, -2:] = batches.context_terms(lags, lags)[:, -2:]
    assert 0 < np.isnan(lags).mean() < 1
    with torch.no_grad():
        vectors = network.vectors(items)
        users = network.encode(*network.sums(batch, vectors, items), batch.context, None).numpy()
        expected = (
            users[:, LEADING:] @ vectors.numpy().T + users[:, :1] + users[:, 1:2] * network.biases.numpy()
        )
    expected += users[:, 2:LEADING] @ rankers[0]._model.scorer.trends[:, items] * ~np.isnan(lags)[:, None]
    assert np.ptp(expected, axis=0).mean() > 1
    for query, (visit, scores) in enumerate(zip(visits.ravel(), expected, strict=True)):
        past = stream.at[starts[stream.first[visit]] : starts[visit]]
        history = [
            Event(
                bundle.item_ids[shard.item[at]],
                rating=stars_of(bundle, shard.level[at]),
                time=datetime.fromtimestamp(shard.time[at], UTC),
            )
            for at in past
        ]
        new = ~np.isin(items, shard.item[past])
        for ranker in rankers:
            found = ranker.scores(history, now=datetime.fromtimestamp(stream.time[visit], UTC))[items]
            assert found[new] == pytest.approx(scores[new], abs=0.03)
        seen = np.isin(items, shard.item[stream.at[starts[stream.first[visit]] : starts[visit + 1]]])
        assert (batch.unseen(items, len(items))[query] == ~seen).all()


def stars_of(bundle, level):
    feedback = bundle._contents.feedback
    return feedback.low + (feedback.high - feedback.low) * float(level)
