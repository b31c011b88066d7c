"""Planted rings share one vote, and honest people keep theirs."""

import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tacitrec_server.commands._main import main
from tacitrec_server.config import Config
from tacitrec_server.data.events import Events
from tacitrec_server.data.options import ReadOptions
from tacitrec_server.data.read_events import read_events
from tacitrec_server.demo.world import generate
from tacitrec_server.quality.assess import assess
from tacitrec_server.quality.objectivity import spearman
from tacitrec_server.training import Dataset, train
from tacitrec_shared.format.feedback import Feedback

rings = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/rings.py")))


@pytest.fixture(scope="module")
def honest(tmp_path_factory):
    events = read_events(generate(ring=0).write(tmp_path_factory.mktemp("world"))[0])
    return events, rings.estimates(events, 0, private=False)


def test_people_who_share_a_taste_keep_their_votes(honest):
    assert honest[1][0].rings == ()


@pytest.mark.parametrize(
    "name",
    ["push", "bury", "push some, bury others", "stolen histories", "half the targets each", "1 target"],
)
def test_a_ring_moves_quality_at_most_a_quarter_as_far_as_the_mean(honest, name):
    attack = replace(rings.ATTACKS[name], cover=20)
    found = rings.trial(*honest, attack, seed=0)
    assert found["mean"] > 50 and abs(found["quality"]) <= found["mean"] / 4
    assert found["caught"] >= 0.9 and found["bystanders"] <= 2 and found["in panel"] == 0


def test_copies_of_one_account_share_a_vote(tmp_path):
    world = generate(ring=0, users=300)
    victim = max(world.tastes, key=[row[0] for row in world.ratings].count)
    copies = [(f"copy-{n}", *row[1:]) for n in range(3) for row in world.ratings if row[0] == victim]
    events = read_events(replace(world, ratings=[*world.ratings, *copies]).write(tmp_path)[0])
    shared = {
        user: vote for user, vote in zip(events.user_ids, assess(events).weight, strict=True) if vote < 1
    }
    assert shared == dict.fromkeys([victim, "copy-0", "copy-1", "copy-2"], 0.25)


@pytest.mark.parametrize(
    ("kind", "users", "defence", "kept"),
    [("stars", 400, True, 371), ("stars", 400, False, 400), ("clicks", 1200, True, 1171)],
)
def test_with_privacy_off_training_keeps_one_account_of_a_ring(tmp_path, kind, users, defence, kept):
    data = Dataset(read_events(generate(users=users).write(tmp_path)[0], ReadOptions(kind=kind)))
    assert train(data, Config(epsilon="off", ring_defence=defence)).card["contributors"] == kept


def test_the_rings_that_quality_reports_can_be_left_out_of_a_private_bundle(tmp_path, capsys):
    world = generate(users=400)
    ratings, items = map(str, world.write(tmp_path))
    assert main(["quality", ratings, "--out", str(tmp_path / "out")]) == 0
    listed = tmp_path / "out/rings.txt"
    assert f"--forget {listed}" in capsys.readouterr().out and listed.stat().st_mode & 0o077 == 0
    assert set(listed.read_text().split()) < set(world.ring)
    assert (
        main(["train", ratings, "--items", items, "--forget", str(listed), "--out", f"{listed}.bundle"]) == 0
    )
    assert "Leaving out 29 of the 29" in capsys.readouterr().err


DAY, SET = 86_400.0, np.arange(600, 612)


def shop(buyers, *, burst=False, timed=True, strays=0):
    """800 customers of 30 aisles, and 40 more accounts that all take the 12 items of `SET`.

    What else the 40 take is `buyers`: their "own" aisles, items "drawn" at random, "stolen" histories or
    "nothing". `strays` is how many other customers take just one of the 12.
    """
    rng = np.random.default_rng(0)

    def basket():
        return rng.choice((rng.choice(30, (2, 1), replace=False) * 20 + np.arange(20)).ravel(), 15, False)

    histories = [basket() for _ in range(800)]
    others = {
        "own": lambda _: basket(),
        "drawn": lambda _: rng.choice(600, rng.integers(8, 40), False),
        "stolen": lambda number: histories[799 - number],
        "nothing": lambda _: SET[:0],
    }[buyers]
    histories += [np.append(others(number), SET) for number in range(40)]
    for user in range(strays):
        histories[user] = np.append(histories[user], SET[user % len(SET)])
    days = np.append(
        rng.uniform(0, 365, 800), rng.uniform(200, 203, 40) if burst else rng.uniform(0, 365, 40)
    )
    user = np.repeat(np.arange(840, dtype=np.int32), [len(each) for each in histories])
    item, ones = (
        np.concatenate([np.sort(each) for each in histories]).astype(np.int32),
        np.ones(len(user), "f"),
    )
    ids = ([str(number) for number in range(size)] for size in (840, 612))
    return Events(
        *ids, user, item, ones, ones, ones * np.nan, days[user] * DAY if timed else None, Feedback()
    )


@pytest.mark.parametrize(
    ("buyers", "how"),
    [
        ("own", {}),
        ("own", {"timed": False}),
        ("own", {"burst": True}),  # the set was launched this week
        ("own", {"strays": 240}),
        ("nothing", {}),
    ],
)
def test_customers_who_buy_a_set_keep_their_votes(buyers, how):
    assert assess(shop(buyers, **how)).rings == ()


@pytest.mark.parametrize(
    ("buyers", "how"),
    [
        ("drawn", {}),  # patience does not help it, and nor do targets that nobody else has
        ("drawn", {"timed": False}),
        ("stolen", {}),
        ("nothing", {"burst": True}),
        ("nothing", {"strays": 240}),
        ("own", {"burst": True, "strays": 240}),  # real customers, paid to click
    ],
)
def test_a_ring_of_clicks_does_not_pass_for_a_set(buyers, how):
    weight = assess(shop(buyers, **how)).weight
    assert weight[800:].sum() == pytest.approx(1)
    assert (weight[:800] == 1).all()


def test_the_defence_can_be_turned_off(tmp_path, capsys):
    ratings, _ = generate(users=400).write(tmp_path)
    (tmp_path / "off.toml").write_text("ring_defence = false")
    config = ["--config", str(tmp_path / "off.toml")]
    for flags, off in (([], 0), (["--no-ring-defence"], 1), (config, 1), ([*config, "--ring-defence"], 0)):
        assert main(["quality", str(ratings), "--out", str(tmp_path / "out"), *flags]) == 0
        assert ("400 of 400 raters have a full vote" in capsys.readouterr().out) == off
    with pytest.raises(ValueError, match="ring_defence"):
        Config(ring_defence="no")


@pytest.mark.parametrize("log", ["shop", "news", "beauty"])
def test_few_users_of_a_real_log_lose_weight(real_data, log):
    assert np.mean(assess(read_events(real_data / "logs" / log / "events.csv")).weight < 1) <= 0.005


def test_movielens(real_data):
    events = read_events(real_data / "ml-1m/ratings.dat")
    clean = rings.estimates(events, 0, private=True)
    known = clean[0].count >= 20
    assert spearman(clean[0].quality[known], clean[0].mean[known]) > 0.9
    assert np.mean(clean[0].weight < 1) < 0.002
    found = rings.trial(events, clean, rings.ATTACKS["push"], seed=0)
    assert found["quality"] <= found["mean"] / 4 < found["goodness"]
    assert found["default bundle"] < 0.8 * found["mean"]
