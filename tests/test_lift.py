"""Experiments from end to end: in simulation, and on real devices with a real site and collector."""

import os
import random
import runpy
import threading
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

from devices import SHELVES, shelf_bundle
from sites import catalog_of, tiny_bundle
from tacitrec_server.data.inbox import contributions
from tacitrec_server.experiments import Side

lift = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/lift.py")))


def test_among_equal_sides_intervals_cover_the_truth_and_one_seldom_wins():
    found = lift.simulate(0.5, 2000, 2)
    assert 0.93 <= found.covered <= 0.97 and found.won_by_a + found.won_by_b <= 0.07


def test_two_thousand_devices_find_a_small_preference_though_half_are_idle():
    found = lift.simulate(0.55, 2000, 2, idle=0.5)
    assert 0.93 <= found.covered <= 0.97 and found.won_by_b >= 0.8 and found.won_by_a == 0


def test_real_devices_judge_two_modes_two_settings_and_a_candidate(tmp_path, monkeypatch):
    """Each person wants one shelf. Caps crowd it out, and the candidate has its items under other tags."""
    # The devices' flips and salts are seeded. The collector's threads draw at times of their own.
    draws = {threading.current_thread(): random.Random(0).randbytes}
    monkeypatch.setattr("random._urandom", lambda n: draws.get(threading.current_thread(), os.urandom)(n))
    shelves = [[f"{shelf}-{number:02}" for number in range(60)] for shelf in SHELVES]
    people = [lift.Person(items[n : n + 3], set(items)) for n in range(12) for items in shelves]
    live, muddled = tmp_path / "live.bundle", tmp_path / "muddled.bundle"
    live.write_bytes(shelf_bundle())
    tags = {item_id: f"tag-{item_id[-1]}" for items in shelves for item_id in items}
    muddled.write_bytes(tiny_bundle(catalog=replace(catalog_of(tags), titles=["An item"] * len(tags))))
    trials = {
        "modes": (Side("quality"), Side("accurate"), None),
        "settings": (Side("balanced", {"caps": {"tags": 1}}), Side("balanced", {"variety": 0}), None),
        "candidate": (Side("accurate"), Side("accurate"), muddled),
    }
    outcomes = list(lift.run_on_devices(tmp_path, live, people, trials))
    assert [each.estimate.winner for each in outcomes] == ["b", "b", "a"]
    for each in outcomes:
        assert each.estimate.devices == len(people) and not each.estimate.implausible
        assert each.estimate.low <= each.truth <= each.estimate.high
    assert not list(contributions(tmp_path / "inbox"))
