"""The metrics, their intervals, the baselines and the comparison, on inputs whose answers are known."""

import json
import math

import numpy as np
import pytest
from scipy.sparse import csr_array

from tacitrec_server.data.events import Events
from tacitrec_server.errors import InputError
from tacitrec_server.evaluation import als, metrics, predictions
from tacitrec_server.evaluation.baselines import ease
from tacitrec_server.evaluation.comparison import compare, read_earlier
from tacitrec_server.evaluation.estimates import ratio
from tacitrec_server.evaluation.metrics import Gains
from tacitrec_server.evaluation.results import HISTORIES, Evaluation, Pages
from tacitrec_server.evaluation.tuning import climb
from tacitrec_server.evaluation.verdict import verdict
from tacitrec_shared.format.feedback import Feedback


def test_page_figures_match_those_worked_out_by_hand():
    pages = np.array([[0, 1, 2], [3, 0, -1], [0, 1, 4]])
    hits = np.array([[0, 1, 1], [1, 0, 0], [0, 0, 0]], bool)
    support, approvals = np.array([50, 20, 10, 10, 5, 0, 0, 0, 0, 0]), np.eye(10)[0] * 10
    figures = metrics.page_figures(pages, hits, np.array([4, 1, 0]), np.arange(3), support, approvals)
    second = 1 / math.log2(3)
    assert {name: found.value for name, found in figures.items()} == pytest.approx(
        {
            "ndcg": ((second + 0.5) / (1 + second + 0.5) + 1) / 2,  # the third user has nothing to find
            "recall": (2 / 4 + 1) / 2,
            "precision": (2 / 3 + 1 / 3) / 2,
            "f": (4 / 7 + 1 / 2) / 2,
            "mrr": (1 / 2 + 1) / 2,
            "hit_rate": 1,
            "long_tail": 3 / 8,
            "rating_fairness": 30 / (80 + 60 + 75),
            "coverage": 5 / 10,
        }
    )


def test_intervals_hold_the_truth_though_a_users_events_go_together():
    rng, held = np.random.default_rng(0), []
    for _ in range(1000):
        counts = rng.integers(1, 60, 80)
        found = ratio(rng.binomial(counts, rng.beta(2, 3, 80)), counts)
        held.append(found.low <= 0.4 <= found.high)
    assert 0.93 <= np.mean(held) <= 0.97


def test_the_interval_of_coverage_holds_what_other_samples_of_users_give():
    rng, chances = np.random.default_rng(0), 1 / np.arange(5, 505)
    pages = rng.choice(500, (300, 60, 5), p=chances / chances.sum())
    found = [metrics.coverage(sample, 500, np.arange(60)) for sample in pages]
    usual = np.mean([each.value for each in found])
    assert np.mean([each.low <= usual <= each.high for each in found]) >= 0.92
    assert max(each.high - each.low for each in found) < 0.12


def test_prediction_figures_tell_an_honest_predictor_from_an_overconfident_one():
    rng, count = np.random.default_rng(0), 40_000
    chance = rng.uniform(0.2, 0.8, count)
    user = np.arange(count) // 20
    targets = predictions.Targets(
        user, user, np.zeros(count, int), rng.random(count) < chance, rng.normal(3, 0.5, count)
    )

    def figures(probability, spread):
        predicted = np.array([probability, np.ones(count), np.full(count, 3.0), np.full(count, spread)])
        return {
            name: found.value for name, found in predictions.prediction_figures(targets, predicted).items()
        }

    honest, bold = figures(chance, 0.5), figures(0.5 + 1.5 * (chance - 0.5), 0.25)
    assert honest["rmse"] == pytest.approx(0.5, abs=0.01)
    assert (honest["interval_90"], bold["interval_90"]) == pytest.approx((0.9, 0.589), abs=0.01)
    assert (honest["calibration_error"], bold["calibration_error"]) == pytest.approx((0, 0.075), abs=0.01)
    assert honest["log_loss"] < bold["log_loss"]


def test_ease_is_each_items_ridge_regression_on_the_others_among_the_most_rated():
    seen = np.random.default_rng(0).random((60, 8)) < np.linspace(0.9, 0.05, 8)
    user, item = np.nonzero(seen)
    ones, ids = np.ones(len(user), np.float32), list(map(str, range(60)))
    events = Events(ids, ids[:8], user, item, ones, ones, ones * np.nan, None, Feedback())
    target, *others = np.argsort(-seen.sum(0), kind="stable")[:5]
    inputs = seen[:, others].astype(float)
    solved = np.linalg.solve(inputs.T @ inputs + 7 * np.eye(4), inputs.T @ seen[:, target])
    scores = ease(events, 7.0, most_items=5)(csr_array(np.isin([range(8)], [*others[:2], 7]) * 1.0))[0]
    assert scores[target] == pytest.approx(solved[:2].sum(), abs=1e-5)


def test_als_solves_the_papers_equation_for_each_history():
    rng = np.random.default_rng(0)
    seen, items = (rng.random((6, 40)) < 0.3).astype(np.float32), rng.normal(0, 1, (40, 5)).astype(np.float32)
    seen[0], users = 0, np.zeros((6, 5), np.float32)
    als.solve(csr_array(seen), items, users, 4.0, 2.0, steps=8)
    for row, user in zip(seen, users, strict=True):
        weighted = items.T * (1 + 4 * row)
        assert user == pytest.approx(
            np.linalg.solve(weighted @ items + 2 * np.eye(5), weighted @ row), abs=1e-4
        )


def test_tuning_climbs_to_the_best_value_of_each_setting():
    choices = {"a": (1, 2, 3, 4, 5), "b": (1, 2, 3, 4, 5), "c": (7,)}
    assert climb(choices, lambda at: -abs(at["a"] - 1) - abs(at["b"] - 4)) == {"a": 1, "b": 4, "c": 7}


@pytest.mark.parametrize(
    ("means", "ship", "standing"),
    [
        ((0.5, 0.5, 0.9, 0.3), "adaptive", "above the best baseline, blend (nDCG"),
        ((0.4, 0.5, 0.9, 0.4), "accurate", "the best baseline, blend, which may be chance"),
        ((0.2, 0.3, 0.9, 0.6), "accurate", "below the best baseline, blend (nDCG"),
    ],
)
def test_the_verdict_claims_only_what_is_beyond_chance(means, ship, standing):
    rng, names = np.random.default_rng(0), ("adaptive", "accurate", "off: adaptive", "baseline: blend")
    totals = {name: rng.normal(mean, 0.1, 200) for name, mean in zip(names, means, strict=True)}
    chosen, said = verdict(Gains(totals, np.ones(200, int)), None, "adaptive", 0)
    assert chosen == ship and standing in said[-2] and "below the same mode with --epsilon off" in said[-1]


def test_the_verdict_seldom_prefers_one_of_many_modes_that_are_all_as_good():
    draws = np.random.default_rng(0).normal(0.3, 0.1, (300, 8, 50))
    fleets = (Gains(dict(zip("abcdefgh", each, strict=True)), np.ones(50, int)) for each in draws)
    assert np.mean([verdict(gains, None, "a", 0)[0] != "a" for gains in fleets]) <= 0.05


def evaluation(blocks, cases="same", modes=("balanced", "accurate"), k=10):
    pages = [
        Pages(mode, name, {}, row.tolist())
        for mode in modes
        for name, row in zip(HISTORIES, blocks, strict=True)
    ]
    return Evaluation("id", k, "user", cases, 100, 30, [], pages, [], [], [])


def is_worse(new, old, tolerance=0.02):
    return compare(new, old, tolerance).worse


def test_the_comparison_fails_a_real_fall_and_passes_a_small_one_or_a_rise():
    rng = np.random.default_rng(0)
    old = rng.normal(0.5, 0.08, (5, 30))

    def moved(factor, **more):
        return evaluation(old * factor + rng.normal(0, 0.003, old.shape), **more)

    assert is_worse(moved(0.96), evaluation(old))
    assert not is_worse(moved(0.96), evaluation(old), tolerance=0.05)
    assert not is_worse(moved(0.99), evaluation(old))
    assert not is_worse(moved(1.2), evaluation(old))
    assert not is_worse(moved(0.96, cases="other"), evaluation(old))  # other users differ by as much
    assert is_worse(moved(0.8, cases="other"), evaluation(old))
    assert is_worse(moved(1, modes=["accounts"]), evaluation(old))
    with pytest.raises(InputError, match="-k 10 --split user, so it cannot be compared"):
        is_worse(moved(1, k=5), evaluation(old))


@pytest.mark.parametrize("cases", ["same", "other"])
def test_the_comparison_seldom_fails_a_bundle_that_is_as_good(cases):
    draws = np.random.default_rng(0).normal(0.5, 0.08, (200, 2, 5, 30))
    assert np.mean([is_worse(evaluation(new, cases), evaluation(old), 0) for new, old in draws]) <= 0.04


def damaged(**changes):
    return json.dumps(json.loads(evaluation(np.full((5, 30), 0.5)).to_json()) | changes)


def test_an_earlier_releases_split_by_time_is_not_compared_but_its_split_by_user_is(tmp_path):
    old = json.loads(damaged())
    del old["test_visits"]
    (tmp_path / "old.json").write_text(json.dumps(old))
    assert read_earlier(tmp_path / "old.json").split == "user"
    (tmp_path / "old.json").write_text(json.dumps(old | {"split": "time"}))
    with pytest.raises(InputError, match="Evaluate the accepted settings again"):
        read_earlier(tmp_path / "old.json")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        "{}",
        "[" * 100_000,
        damaged(format="other"),
        damaged(pages=[]),
        damaged(pages=[{"ranker": "accurate", "history": "all", "figures": {}, "blocks": [0.5, math.nan]}]),
        damaged(pages=[{"ranker": "accurate", "history": "all", "figures": {}, "blocks": 3}]),
    ],
    ids=range(8),
)
def test_a_damaged_evaluation_is_refused_and_never_lets_a_bundle_pass(tmp_path, text):
    (tmp_path / "old.json").write_text(text)
    with pytest.raises(InputError, match=r"old\.json is not the JSON of an evaluation"):
        read_earlier(tmp_path / "old.json")
