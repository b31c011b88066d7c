"""A large log: two real processes started by torchrun, and batches that are kept on disk."""

import os
import subprocess
import sys

import numpy as np
import pytest

from tacitrec import Bundle
from tacitrec_server import train, training
from tacitrec_server.data.read_events import read_events
from tacitrec_server.demo.world import generate
from tacitrec_server.privacy import noise
from tacitrec_server.training import people, spool
from tacitrec_server.training.dataset import read_dataset

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface as Linux does")
SEEDED = """
import sys, numpy
from tacitrec_server.commands._main import main
from tacitrec_server.data import parts, sources
from tacitrec_server.privacy import noise
noise._entropy = numpy.random.default_rng(1).bytes
parts.ROWS, sources._BLOCK = 3000, 10_000
sys.exit(main())
"""


def test_given_the_same_noise_two_workers_write_from_parts_the_bundle_of_one_from_the_whole(
    tmp_path, monkeypatch
):
    events, items = generate(users=500, items=100).write(tmp_path)
    gone = read_events(events).user_ids[::50]
    (tmp_path / "gone").write_text("\n".join(gone))
    (tmp_path / "seeded.py").write_text(SEEDED)
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--standalone"]
    command += [
        "--local-addr",
        "127.0.0.1",
        "seeded.py",
        "train",
        events,
        "--items",
        items,
        "--forget",
        "gone",
    ]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run([*command, "--out", "b", "--work", "work"], cwd=tmp_path, env=environment, check=True)

    monkeypatch.setattr(noise, "_entropy", np.random.default_rng(1).bytes)
    together = Bundle.load(tmp_path / "b")._contents
    alone = training.train(read_dataset(events, items, forget=tmp_path / "gone"))
    assert len(read_events(events)) > 9000
    assert alone.learned > 50 and not list((tmp_path / "work").iterdir())
    together.card["draw"] = alone.card["draw"]
    assert together.to_bytes() == alone.to_bytes()


@pytest.mark.parametrize("epsilon", [4, "off"])
def test_batches_on_disk_give_the_bundle_of_those_in_memory(tmp_path, monkeypatch, epsilon):
    events, items = generate(users=500, items=100).write(tmp_path)
    monkeypatch.setattr(people, "BATCH", 2000)
    made = []
    for held in (1000, 2):
        monkeypatch.setattr(spool, "IN_MEMORY", held)
        monkeypatch.setattr(noise, "_entropy", np.random.default_rng(1).bytes)
        made.append(train(events, items=items, epsilon=epsilon).bundle._contents)
        made[-1].card.pop("draw", None)
    assert made[0].learned > 50 and made[0].to_bytes() == made[1].to_bytes()
