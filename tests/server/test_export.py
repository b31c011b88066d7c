"""The model that torch trains is the one that devices run."""

import numpy as np
import pytest
import torch

from bundles import as_bundle
from tacitrec import Event, Ranker
from tacitrec_server.data.read_events import read_events
from tacitrec_server.demo.world import generate
from tacitrec_server.scorers import fit, head, search, trainer
from tacitrec_server.scorers.shard import draw
from tacitrec_server.training import Dataset, train
from tacitrec_shared.format.tables import Table


@pytest.mark.parametrize("backend", ["numpy", "onnxruntime"])
def test_the_exported_scorer_gives_the_torch_models_scores(backend, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "ROUND_STEPS", (20, 20))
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
    bundle = as_bundle(train(Dataset(read_events(world.write(tmp_path)[0]), world.catalog)))

    encoder, shard, users = trainers[0].average, trainers[0].shard, np.arange(20)
    examples = draw(shard, users, np.linspace(0, 0.9, 20), users < 0, 90, np.random.default_rng(0))
    examples.kept[shard.level[examples.at] < 0.3] = False  # the device alone holds poor ratings against items
    with torch.no_grad():
        vectors = encoder.vectors()
        expected = (encoder.encode(shard, examples, vectors)[:, 0] @ encoder.table(vectors).T).numpy()
    assert np.ptp(expected, axis=0).mean() > 0.5
    for user, scores in zip(users, expected, strict=True):
        kept = examples.at[examples.kept & (examples.owner == user)]
        history = [
            Event(bundle.item_ids[shard.item[at]], rating=1 + 4 * float(shard.level[at])) for at in kept
        ]
        assert Ranker(bundle, backend).scores(history)[: len(scores)] == pytest.approx(scores, abs=0.02)
