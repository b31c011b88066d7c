"""The mechanisms, their noise and the accounting."""

import math
import os
import runpy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats
from scipy.sparse import csr_array

from tacitrec_server.privacy import budget, noise
from tacitrec_server.privacy.budget import Budget
from tacitrec_server.privacy.guarantee import DELTAS, EPSILONS, Guarantee, epsilon_of

OTHERS = np.random.default_rng(0).normal(0, 0.6, (9, 7))
ANY_ROW = arrays(float, 7, elements=st.floats() | st.floats(-2, 2))
# Here a batch of people is simply their rows. Each mechanism is asked for more than a whole budget.
MECHANISMS = {
    "dense sum": lambda asked, width: asked.sum(lambda rows: rows, width, 0.6),
    "sparse sum": lambda asked, width: asked.sum(csr_array, width, 0.6),
    "rest": lambda asked, width: asked.sum_rest(lambda rows: rows, width, lambda _, left: 5 * left),
    "products": lambda asked, width: asked.products(
        lambda r: (r, r[:, :3]), (width, 3), lambda _, left: left + 1
    ),
}


@pytest.mark.parametrize("name", MECHANISMS)
@given(row=ANY_ROW, place=st.integers(0, len(OTHERS)))
def test_no_row_moves_the_totals_by_more_than_its_person_is_charged(name, row, place):
    heard = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(budget, "with_noise", lambda totals, sigma: heard.append((totals, sigma)) or totals)
        for rows in (OTHERS, np.insert(OTHERS, place, row, axis=0)):
            asked = Budget([rows[:4], rows[4:]], 0.5)
            for _ in range(3):
                MECHANISMS[name](asked, 7)
    moved = [(((b - a) / sigma) ** 2).sum() for (a, sigma), (b, _) in zip(heard[:3], heard[3:], strict=True)]
    assert sum(moved) / budget.MARGIN**2 <= asked.charges[place] + 1e-15 <= 0.25 + 2e-15


@pytest.mark.parametrize("name", MECHANISMS)
@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_no_rounding_takes_a_row_past_its_share(monkeypatch, name, kind):
    heard = []
    monkeypatch.setattr(budget, "with_noise", lambda totals, sigma: heard.append(totals / sigma) or totals)
    for row in (*np.random.default_rng(0).normal(0, 9, (50, 7)), *np.outer(range(1, 99), np.eye(7)[0] * 1.1)):
        MECHANISMS[name](Budget([row[None].astype(kind)], 1), 7)
    share = budget.MARGIN**2 * (0.6 if name.endswith("sum") else 1)
    assert all(0.99 * share < (each**2).sum() < share * (1 - 1e-10) for each in heard)


def test_cells_that_a_sparse_row_repeats_are_bounded_together():
    repeated = csr_array((np.full(100, 0.1), np.zeros(100, int), [0, 100]), shape=(1, 2))
    assert Budget([[0]], 1e6).sum(lambda _: repeated, 2, 1) == pytest.approx([1, 0], abs=1e-3)


@pytest.mark.parametrize(("name", "share"), [("dense sum", 0.6), ("rest", 1), ("products", 1)])
def test_the_noise_is_gaussian_independent_and_as_large_as_the_share_needs(name, share):
    answer = MECHANISMS[name](Budget([np.zeros((1, 100_000))], 0.5), 100_000).ravel() * 0.5 * math.sqrt(share)
    assert 0.998 < answer.std() < 1.015
    assert stats.kstest(answer[:5000], "norm").pvalue > 0.01
    assert abs(stats.kurtosis(answer)) < 0.06
    assert abs(np.corrcoef(answer[1:], answer[:-1])[0, 1]) < 0.012


def test_all_the_noise_comes_from_the_secure_source(monkeypatch):
    monkeypatch.setattr(os, "urandom", bytes)  # These zeros are the far end of a tail.
    as_shipped = runpy.run_path(noise.__file__)["standard_normal"]
    assert as_shipped(8) == pytest.approx(stats.norm.isf(2.0**-258))


def test_the_low_bits_of_an_answer_say_nothing_of_the_total():
    for total in (0, 1, 12_345):
        assert not (noise.with_noise(np.full(1000, total), 64_000.0) % 1000).any()


def test_a_private_budget_never_gives_out_its_events():
    with pytest.raises(RuntimeError):
        Budget([OTHERS], 1).exact()


@pytest.mark.parametrize("stretch", [0.999, 1.05])
@pytest.mark.parametrize(("delta", "kept_to"), [(1e-7, 1e-7), (1e-5, 1e-5), (1e-3, 1e-5)])
def test_a_set_union_names_a_lone_persons_item_only_past_its_share_of_delta(
    monkeypatch, stretch, delta, kept_to
):
    """Every draw is set just inside, or just outside, the quantile that the proof allows for."""
    mu, most = 0.9, 50
    quantile = stats.norm.isf(kept_to * mu**2 / budget.UNION_ODDS / most)
    monkeypatch.setattr(noise, "standard_normal", lambda count: np.full(count, stretch * quantile))
    lone, crowd = np.eye(3)[:1], np.tile(np.eye(3)[1], (5, 1))
    chosen, sums = (asked := Budget([lone, crowd], mu)).union(lambda rows: rows, 3, 0.1, most, delta)
    assert sums[-1] == pytest.approx(5 + stretch * quantile * asked.sigma(0.1), abs=0.1)
    assert asked.charges == pytest.approx((0.1 + budget.UNION_SHARE) * mu**2)
    assert chosen.tolist() == ([1] if stretch < 1 else [0, 1])  # Nobody has the last item.
    with pytest.raises(RuntimeError):
        Budget([np.ones((1, 60))], mu).union(lambda rows: rows, 60, 0.1, most, delta)


@pytest.mark.parametrize("epsilon", np.geomspace(*EPSILONS, 7))
@pytest.mark.parametrize("delta", np.geomspace(*DELTAS, 4))
def test_the_budget_that_is_left_unspent_pays_for_a_set_unions_delta(epsilon, delta):
    """A bundle leaves `UNION_SHARE`. A year leaves the margin, less a tenth of it for the sampler."""
    mu = Guarantee(float(epsilon), float(delta)).mu
    spent, cdf = mu * max(math.sqrt(1 - budget.UNION_SHARE), 0.1 + 0.9 * budget.MARGIN), stats.norm.cdf
    gaussian = cdf(spent / 2 - epsilon / spent) - math.exp(epsilon) * cdf(-spent / 2 - epsilon / spent)
    assert gaussian + delta * mu**2 / budget.UNION_ODDS <= delta


@pytest.mark.parametrize(("epsilon", "delta"), [(0.1, 1e-12), (4, 1e-5), (50, 1e-3)])
def test_mu_keeps_the_guarantee_exactly(epsilon, delta):
    mu, cdf = Guarantee(epsilon, delta).mu, stats.norm.cdf  # Dong, Roth and Su, corollary 2.13
    assert cdf(mu / 2 - epsilon / mu) - math.exp(epsilon) * cdf(-mu / 2 - epsilon / mu) == pytest.approx(
        delta, rel=1e-5, abs=0
    )
    assert epsilon_of(mu, delta) == pytest.approx(epsilon)


def test_four_releases_are_one_with_half_the_noise():
    assert "at most 68 times in 100" in Guarantee(4).in_words()
