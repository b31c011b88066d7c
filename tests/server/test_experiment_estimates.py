"""The bit, and what is inferred from many of them."""

import math
import random
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
from scipy.stats import binom

from tacitrec_server.experiments import Experiment, Result, Side, devices_needed, estimate
from tacitrec_shared.format.experiments import (
    EXPERIMENTS_FIELD,
    experiments_of,
    randomized_response,
    truth_chance,
)

TRIAL = Experiment("trial", Side("popular"), Side("balanced", {"variety": 0.25}), 100, 200, 300, 2)


def runs(share, devices, epsilon):
    """A thousand experiments, each from the counts that so many devices would send."""
    truth = truth_chance(epsilon)
    counts = np.random.default_rng(0).binomial(devices, share * truth + (1 - share) * (1 - truth), 1000)
    return [estimate(devices - ones, ones, epsilon) for ones in counts.tolist()]


def at(seconds, for_a, for_b):
    return Result.of(TRIAL, for_a, for_b, datetime.fromtimestamp(seconds, UTC))


@pytest.mark.parametrize("epsilon", [0.5, 2])
def test_the_odds_of_a_bit_differ_by_exactly_epsilon_and_a_tie_is_fair(epsilon):
    flips = (np.arange(20_000) + 0.5) / 20_000
    says_b = {
        lead: np.mean(
            [randomized_response(lead, epsilon, coin, flip) for coin in (0.2, 0.7) for flip in flips]
        )
        for lead in (-3, 0, 0.01)
    }
    assert says_b[0] == 0.5 and math.log(says_b[0.01] / says_b[-3]) == pytest.approx(epsilon, abs=1e-3)


def test_the_flips_are_undone_and_ties_pull_toward_a_half():
    draw = random.Random(0).random
    leads = [1] * 16_000 + [-1] * 4_000 + [0] * 20_000
    ones = sum(randomized_response(lead, 1, draw(), draw()) for lead in leads)
    found = estimate(len(leads) - ones, ones, 1)
    assert found.low < 0.65 < found.high < found.low + 0.03


@pytest.mark.parametrize(("share", "devices", "epsilon"), [(0.5, 2000, 2), (0.55, 200, 2), (0.8, 5000, 0.5)])
def test_intervals_cover_the_truth(share, devices, epsilon):
    assert 930 <= sum(each.low <= share <= each.high for each in runs(share, devices, epsilon)) <= 970


def test_equal_sides_seldom_get_a_verdict_with_any_number_of_devices():
    for devices in (*range(1, 200), 2000):
        wins = [estimate(devices - ones, ones, 2).winner is not None for ones in range(devices + 1)]
        assert binom.pmf(np.flatnonzero(wins), devices, 0.5).sum() <= 0.07


def test_a_small_preference_is_found_with_the_devices_that_are_asked_for():
    assert sum(each.winner == "b" for each in runs(0.55, 2000, 2)) >= 800
    for share, side in ((0.55, "b"), (0.4, "a")):
        assert 760 <= sum(each.winner == side for each in runs(share, devices_needed(share, 2), 2)) <= 840


def test_the_verdict_says_no_more_than_the_bits_do():
    assert at(150, 0, 0).verdict == "No verdict yet: no device has answered."
    assert [at(150, 0, 0).to_json()[name] for name in ("devices", "prefer_b", "low", "high")] == [
        0,
        None,
        0,
        1,
    ]
    assert at(300, 0, 3).verdict == "No verdict: it takes at least 40 devices."
    assert at(300, 0, 3).estimate.low < 0.5 and at(300, 0, 3).estimate.high == 1
    assert "includes 50%" in at(300, 500, 520).verdict
    assert at(250, 600, 400).verdict == "So far, devices prefer A (popular)."
    assert at(300, 400, 600).verdict == "Devices prefer B (balanced, variety=0.25)."
    assert not at(300, 120, 880).warnings and not at(300, 0, 3).warnings
    assert "likely fake" in at(300, 10, 990).warnings[0]


def test_a_device_passes_over_only_the_experiments_that_it_cannot_read():
    good = TRIAL.to_json()
    changes = [{"name": "a b"}, {"name": 3}, {"milli_epsilon": 99_000}, {"end": 0}, {"a": None}]
    changes += [{"b": {**good["b"], **change}} for change in ({"later": 1}, {"reranking": {"later": 1}})]
    listed = [*({**good, **change} for change in changes), None, "text", {**good, "later": 1}]
    assert experiments_of({EXPERIMENTS_FIELD: listed}) == [TRIAL]
    assert experiments_of({}) == experiments_of({EXPERIMENTS_FIELD: 3}) == []
    assert TRIAL.ended(150) == replace(TRIAL, end=150, until=250) and TRIAL.ended(999) == TRIAL
