"""The two mechanisms, their noise and the accounting."""

import math
import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats
from scipy.sparse import csr_array

from private import Transcript
from tacitrec_server.privacy import noise
from tacitrec_server.privacy.budget import GRID, Budget
from tacitrec_server.privacy.guarantee import Guarantee, epsilon_of, total_mu

OTHERS = np.random.default_rng(0).normal(0, 0.6, (9, 7))
ANY_ROW = arrays(float, 7, elements=st.floats() | st.floats(-2, 2))
MECHANISMS = {
    "dense sum": (lambda budget, rows, share: budget.sum(rows, share), GRID),
    "sparse sum": (lambda budget, rows, share: budget.sum(csr_array(rows), share), GRID),
    "products": (
        lambda budget, rows, share: budget.products([(rows, rows[:, :3])], (rows.shape[1], 3), share),
        GRID**2,
    ),
}


@pytest.fixture
def seeded_source(monkeypatch):
    monkeypatch.setattr(os, "urandom", np.random.default_rng(0).bytes)


@pytest.mark.parametrize("name", MECHANISMS)
@given(row=ANY_ROW, place=st.integers(0, len(OTHERS)))
def test_no_row_moves_a_total_by_more_than_one(name, row, place):
    ask, unit = MECHANISMS[name]
    with pytest.MonkeyPatch.context() as patch:
        heard = Transcript().listen(patch)
        ask(Budget(1), OTHERS, 1)
        ask(Budget(1), np.insert(OTHERS, place, row, axis=0), 1)
    assert sum(int(step) ** 2 for step in (heard.totals[1] - heard.totals[0]).ravel()) <= unit**2


def test_cells_that_a_sparse_row_repeats_are_bounded_together():
    repeated = csr_array((np.full(100, 0.1), np.zeros(100, int), [0, 100]), shape=(1, 2))
    assert Budget(1e6).sum(repeated, 1) == pytest.approx([1, 0], abs=1e-3)


@pytest.mark.usefixtures("seeded_source")
@pytest.mark.parametrize("name", MECHANISMS)
def test_the_noise_is_gaussian_independent_and_as_large_as_the_share_needs(name):
    answer = MECHANISMS[name][0](Budget(0.5), np.zeros((1, 100_000)), 0.25).ravel() / 4  # σ = 1 / (μ √share)
    assert 0.998 < answer.std() < 1.015
    assert stats.kstest(answer[:5000], "norm").pvalue > 0.01
    assert abs(stats.kurtosis(answer)) < 0.06
    assert abs(np.corrcoef(answer[1:], answer[:-1])[0, 1]) < 0.012


def test_all_the_noise_comes_from_the_secure_source(monkeypatch):
    np.random.seed(0)
    first = noise.standard_normal(8)
    np.random.seed(0)
    assert (first != noise.standard_normal(8)).all()
    monkeypatch.setattr(os, "urandom", bytes)  # zeros, which are the far end of a tail
    assert noise.standard_normal(8) == pytest.approx(stats.norm.isf(2.0**-258))


@pytest.mark.usefixtures("seeded_source")
def test_the_low_bits_of_an_answer_say_nothing_of_the_total():
    for total in (0, 1, 12_345):
        assert not (noise.with_noise(np.full(1000, total), 64_000.0) % 1000).any()


def test_a_budget_cannot_be_overspent():
    budget = Budget(1)
    budget.sum(OTHERS, 0.7)
    for share in (0.31, 0, -1, math.nan):
        with pytest.raises(RuntimeError):
            budget.sum(OTHERS, share)


@pytest.mark.parametrize(("epsilon", "delta"), [(0.1, 1e-12), (4, 1e-5), (50, 1e-3)])
def test_mu_keeps_the_guarantee_exactly(epsilon, delta):
    mu, cdf = Guarantee(epsilon, delta).mu, stats.norm.cdf  # Dong, Roth and Su, corollary 2.13
    assert cdf(mu / 2 - epsilon / mu) - math.exp(epsilon) * cdf(-mu / 2 - epsilon / mu) == pytest.approx(
        delta, rel=1e-5, abs=0
    )
    assert epsilon_of(mu, delta) == pytest.approx(epsilon)


def test_four_releases_are_one_with_half_the_noise():
    assert total_mu([Guarantee(4)] * 4) == pytest.approx(2 * Guarantee(4).mu)
    assert "at most 68 times in 100" in Guarantee(4).in_words()
