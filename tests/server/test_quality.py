"""The estimates of quality, REV2, the panel, and `tacitrec quality`."""

import csv
import runpy
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import trim_mean

from tacitrec_server.commands._main import main
from tacitrec_server.data.events import Events
from tacitrec_server.data.read_events import read_events
from tacitrec_server.demo.world import generate
from tacitrec_server.quality.assess import assess
from tacitrec_server.quality.objectivity import spearman
from tacitrec_server.quality.rev2 import count_corrected, rev2
from tacitrec_shared.format.feedback import Feedback


def events_of(stars):
    """From a `(users, items)` table of 1 to 5 stars, with 0 for no rating."""
    stars = np.asarray(stars, np.float32)
    user, item = (index.astype(np.int32) for index in stars.nonzero())
    feedback, rating = Feedback("stars"), stars[user, item]
    ids = ([str(number) for number in range(size)] for size in stars.shape)
    return Events(*ids, user, item, *feedback.of_ratings(rating), rating, None, feedback)


def crowd(users=300, items=60, seed=0):
    """Stars, and each rater's noise. Items get better from first to last."""
    rng = np.random.default_rng(seed)
    noise = rng.uniform(0.3, 1.5, users)
    stars = rng.normal(np.linspace(2, 4.5, items), noise[:, None]).round().clip(1, 5)
    return stars * (rng.random((users, items)) < 0.5), noise


def test_rev2_reaches_the_fixed_point_of_its_three_equations():
    events = events_of(crowd(40, 12)[0])
    found, score = rev2(events), 2 * events.level - 1
    closeness = 1 - np.abs(score - found.goodness[events.item]) / 2
    reliability = found.reliability
    assert reliability == pytest.approx((found.fairness[events.user] + closeness) / 2, abs=1e-3)
    assert found.goodness == pytest.approx(events.per_item(reliability * score) / events.per_item(), abs=1e-3)
    assert found.fairness == pytest.approx(events.per_user(reliability) / events.per_user(), abs=1e-3)


def test_the_count_correction():
    corrected = count_corrected(np.array([0.9, 0.5, 0.1, 0]), np.array([3, 9, 99, 0]))
    assert corrected == pytest.approx([0.4 * np.log(4), 0, -0.4 * np.log(100), 0])


def test_the_means_match_scipy():
    stars = crowd(50, 10)[0]
    found = assess(events_of(stars))
    for means, share in ((found.mean, 0), (found.trimmed_10, 0.1), (found.trimmed_25, 0.25)):
        assert means == pytest.approx([trim_mean(column[column > 0], share) for column in stars.T])


def test_a_few_top_ratings_do_not_outrank_the_established_items():
    stars = np.pad(crowd()[0], ((0, 4), (0, 1)))
    stars[-5:, -1] = 5  # one real rater, and four accounts that rate nothing else
    found = assess(events_of(stars))
    assert found.mean.argmax() == 60
    assert (found.quality > found.quality[60]).sum() >= 5


def test_an_item_is_not_marked_down_for_its_harsh_raters():
    stars = np.zeros((60, 22))
    stars[:30, :20], stars[30:, :20] = np.tile([2, 3], 10), np.tile([4, 5], 10)
    stars[:30, 20], stars[30:, 21] = 3, 4  # the harsh raters' best, and the generous raters' worst
    found = assess(events_of(stars))
    assert found.quality[20] > found.quality[21]


def test_the_panel_is_the_steady_raters_but_not_those_who_parrot_the_mean():
    stars, noise = crowd()
    parrots = (stars.sum(axis=0) / (stars > 0).sum(axis=0)).round() * (stars[:3] > 0)
    found = assess(events_of(np.vstack([stars, parrots])))
    assert 50 <= len(found.panel) <= 200
    assert found.objectivity[300:].min() > np.quantile(found.objectivity, 0.9)
    assert found.panel.max() < 300
    assert noise[found.panel].mean() < np.quantile(noise, 0.3)
    assert found.stability > 0.6


@pytest.mark.parametrize("seed", [0, 1])
def test_quality_is_closer_to_the_sample_worlds_truth_than_the_mean(seed, tmp_path):
    world = generate(seed)
    events = read_events(world.write(tmp_path)[0])
    found, truth = assess(events), np.array([world.quality[item] for item in events.item_ids])
    assert spearman(found.quality, truth) > spearman(found.mean, truth) + 0.02
    (ring,) = found.rings
    assert [events.user_ids[user] for user in ring.members] == world.ring
    assert found.weight[ring.members].sum() == pytest.approx(1)
    assert len(found.panel) and not np.isin(ring.members, found.panel).any()


@given(st.integers(1, 14), st.integers(1, 14), st.sets(st.integers(0, 5), min_size=1), st.integers(0, 99))
def test_any_small_table_gives_finite_figures_on_the_scale(users, items, values, seed):
    found = assess(events_of(np.random.default_rng(seed).choice(sorted(values), (users, items))))
    for field in fields(found):
        if isinstance(column := getattr(found, field.name), np.ndarray):
            assert np.isfinite(column).all(), field.name
    assert ((found.quality >= 1) & (found.quality <= 5)).all()


@pytest.fixture
def quality(tmp_path, capsys):
    def quality(events, *flags):
        (tmp_path / "events.csv").write_text(events, encoding="utf-8")
        assert main(["quality", str(tmp_path / "events.csv"), "--out", str(tmp_path / "out"), *flags]) == 0
        texts = [(tmp_path / "out" / name).read_text() for name in ("items.csv", "raters.csv")]
        out, err = capsys.readouterr()
        assert "nan" not in "".join([*texts, out]).lower()
        return *(list(csv.DictReader(text.splitlines())) for text in texts), err

    return quality


def test_the_command_writes_the_best_items_first_and_keeps_the_raters_private(quality, tmp_path):
    items, raters, _ = quality("user,item,rating\na,=pie(),2\nb,=pie(),1\na,soup,5\nb,soup,4\nc,stew,3\n")
    assert list(items[0])[:5] == ["item_id", "count", "mean", "goodness", "quality"]
    assert [(row["item_id"], row["count"], row["mean"]) for row in items] == [
        ("soup", "2", "4.5"),
        ("stew", "1", "3.0"),
        ("'=pie()", "2", "1.5"),
    ]
    assert list(raters[0])[:5] == ["user_id", "count", "fairness", "objectivity", "weight"]
    assert (tmp_path / "out/raters.csv").stat().st_mode & 0o077 == 0


def test_constant_ratings(quality):
    events = "user,item,rating\na,x,4\nb,x,4\nb,y,4\n"
    assert "all equal" in quality(events)[2]
    assert {row["quality"] for row in quality(events, "--scale", "1", "5")[0]} == {"4.0"}


def test_without_stars_it_says_what_it_skips(quality):
    items, raters, err = quality("user,item,action\na,x,dislike\nb,y,view\nc,z,purchase\n")
    assert "No stars" in err
    assert [row["item_id"] for row in items] == ["z", "y", "x"]
    assert items[0]["mean"] == items[0]["goodness"] == raters[0]["fairness"] == ""


def test_a_catalog_in_the_output_folder_is_not_replaced(tmp_path, capsys):
    (tmp_path / "events.csv").write_text("a,x,4\nb,x,2\n")
    (tmp_path / "items.csv").write_text("item,title\nx,Pie\n")
    assert main(["quality", str(tmp_path / "events.csv"), "--out", str(tmp_path)]) == 1
    assert "another --out" in capsys.readouterr().err
    assert (tmp_path / "items.csv").read_text() == "item,title\nx,Pie\n"


def test_fairness_finds_the_fraudulent_raters_of_bitcoin_otc(real_data):
    benchmark = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/fraud.py"))
    found, raters, fraud = benchmark["labelled"](real_data / "bitcoin-otc")
    assert benchmark["average_precision"](-found.fairness[raters], fraud) >= 0.84
