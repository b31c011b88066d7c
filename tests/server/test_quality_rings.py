"""Planted rings share one vote, and honest people keep theirs."""

import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tacitrec_server.contributors import prepare
from tacitrec_server.data.options import ReadOptions
from tacitrec_server.data.read_events import read_events
from tacitrec_server.demo.world import generate
from tacitrec_server.quality.assess import assess
from tacitrec_server.quality.objectivity import spearman

rings = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/rings.py")))


@pytest.fixture(scope="module")
def honest(tmp_path_factory):
    events = read_events(generate(ring=0).write(tmp_path_factory.mktemp("world"))[0])
    return events, assess(events)


def test_people_who_share_a_taste_keep_their_votes(honest):
    assert honest[1].rings == ()


@pytest.mark.parametrize(
    "name",
    ["push", "bury", "push some, bury others", "stolen histories", "half the targets each", "1 target"],
)
def test_a_ring_moves_quality_at_most_a_quarter_as_far_as_the_mean(honest, name):
    attack = replace(rings.ATTACKS[name], cover=20)
    mean, _, quality, caught, bystanders, in_panel = rings.trial(*honest, attack, seed=0)
    assert mean > 50
    assert quality <= mean / 4
    assert caught >= 0.9
    assert bystanders <= 2
    assert in_panel == 0


def test_copies_of_one_account_share_a_vote(tmp_path):
    world = generate(ring=0, users=300)
    victim = max(world.tastes, key=[row[0] for row in world.ratings].count)
    copies = [(f"copy-{n}", *row[1:]) for n in range(3) for row in world.ratings if row[0] == victim]
    events = read_events(replace(world, ratings=[*world.ratings, *copies]).write(tmp_path)[0])
    shared = {
        user: vote for user, vote in zip(events.user_ids, assess(events).weight, strict=True) if vote < 1
    }
    assert shared == dict.fromkeys([victim, "copy-0", "copy-1", "copy-2"], 0.25)


@pytest.mark.parametrize("kind", ["stars", "clicks"])
def test_training_gets_the_shared_votes(tmp_path, kind):
    world = generate()
    events = read_events(world.write(tmp_path)[0], ReadOptions(kind=kind))
    fake, weights = np.isin(events.user_ids, world.ring), prepare(events).weights
    assert weights[fake].sum() == pytest.approx(1, abs=0.1)
    assert weights[~fake].mean() > 0.99


def test_movielens(real_data):
    events = read_events(real_data / "ml-1m/ratings.dat")
    clean = assess(events)
    known = clean.count >= 20
    assert spearman(clean.quality[known], clean.mean[known]) > 0.9
    assert np.mean(clean.weight < 1) < 0.002
    for name in ("push, 20 accounts", "bury, 50 accounts"):
        mean, goodness, quality, *_ = rings.trial(events, clean, rings.ATTACKS[name], seed=0)
        assert quality <= mean / 4 < goodness
