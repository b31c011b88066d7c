"""Two real processes, started by torchrun."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from bundles import world, world_bundle
from tacitrec import Bundle, Event, Ranker
from tacitrec_server.commands._main import main
from tacitrec_server.data.csv_output import csv_bytes
from tacitrec_server.demo.world import generate
from tacitrec_server.scorers import head
from tacitrec_server.scorers.checkpoint import Checkpoint
from tacitrec_server.scorers.metacf import trainer
from tacitrec_server.scorers.sequence import fit

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds the workers through /proc")


def torchrun(*arguments):
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    command += ["--standalone", "--local-addr", "127.0.0.1", "-m", "tacitrec_server", "train", *arguments]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def accuracy(bundle):
    """nDCG@10 for the sample world's users, from half of their ratings to the likes in the other half."""
    ranker, ratings, discount = Ranker(bundle), {}, 1 / np.log2(np.arange(2, 12))
    for user, item_id, stars, _ in world().ratings:
        ratings.setdefault(user, []).append(Event(item_id, rating=stars))
    scores = []
    for events in ratings.values():
        if likes := {event.item_id for event in events[1::2] if event.rating >= 4}:
            page = ranker.recommend(events[::2], mode="accurate")
            scores.append(discount @ [item.item_id in likes for item in page] / discount[: len(likes)].sum())
    return np.mean(scores)


def test_two_workers_survive_a_kill_and_match_one_process(tmp_path):
    events, items = world().write(tmp_path)
    work, out = tmp_path / "work", tmp_path / "model.bundle"
    arguments = events, "--items", items, "--out", out, "--work", work
    with torchrun(*arguments) as first:
        assert any(line.startswith("Round 3:") for line in first.stdout)
        workers = Path(f"/proc/{first.pid}/task/{first.pid}/children").read_text().split()
        assert len(workers) == 2
        os.kill(int(workers[1]), signal.SIGKILL)
        finished = max([3, *map(int, re.findall(r"(?m)^Round (\d+):", first.stdout.read()))])
    assert first.returncode != 0
    assert not out.exists()

    with torchrun(*arguments) as second:
        output = second.stdout.read()
    assert second.returncode == 0, output
    assert f"Resuming after round {finished}\n" in output
    assert "Round 1:" not in output
    assert not list(work.iterdir())
    assert accuracy(Bundle.load(out)) == pytest.approx(accuracy(world_bundle()), rel=0.04)


@pytest.mark.parametrize("columns", [4, 3], ids=["timed", "untimed"])
def test_a_resumed_run_gives_the_same_bytes_as_an_unbroken_one(tmp_path, monkeypatch, columns):
    monkeypatch.setattr(trainer, "ROUND_STEPS", (8, 8))
    monkeypatch.setattr(fit, "LEAST_STEPS", 16)
    monkeypatch.setattr(fit, "MOST_PASSES", 1)
    monkeypatch.setattr(head, "STEPS", 10)
    monkeypatch.setattr(head, "HISTORIES", 50)
    events, rows = tmp_path / "events.csv", generate(1, users=150, items=60, ring=0).ratings
    events.write_bytes(
        csv_bytes(("user", "item", "rating", "time")[:columns], [row[:columns] for row in rows])
    )
    command = ["train", str(events), "--work", str(tmp_path / "work"), "--out"]
    assert main([*command, str(tmp_path / "whole")]) == 0

    real, budget = Checkpoint.save, []

    def until_the_budget_is_spent(*arguments):
        if not budget:
            raise KeyboardInterrupt
        budget.pop()
        real(*arguments)

    monkeypatch.setattr(Checkpoint, "save", until_the_budget_is_spent)
    rounds = Bundle.load(tmp_path / "whole").card["rounds"]
    for allowed in (2, rounds - 3):
        budget[:] = range(allowed)
        assert main([*command, str(tmp_path / "resumed")]) == 130
    budget[:] = [0]
    assert main([*command, str(tmp_path / "resumed")]) == 0
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "whole").read_bytes()


def test_a_device_that_torch_cannot_use_is_named(tmp_path, capsys):
    assert main(["train", "events.csv", "--out", str(tmp_path / "b"), "--device", "cuda:99"]) == 1
    assert "--device cuda:99 cannot be used" in capsys.readouterr().err
