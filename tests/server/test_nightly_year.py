"""Years of releases on one budget. The charge is added up from the sums, and not read from the tally."""

import itertools
import secrets

import numpy as np
import pytest
from scipy.sparse import csr_array

from nights import DAY, END, IDS, make_shop, rows_of
from tacitrec_server.data.events import Log, merge
from tacitrec_server.nightly import Status
from tacitrec_server.nightly.tally import Meter, Purpose, Tally
from tacitrec_server.privacy import budget, noise
from tacitrec_server.privacy.guarantee import Guarantee
from tacitrec_server.release.listing import spending
from tacitrec_server.release.spending import Spending
from tacitrec_shared.format.feedback import Feedback

CEILING = Guarantee(8).mu ** 2
NIGHTS = [*range(0, 365, 28), 800, 1400]
LAST_EVENT = 364  # the extreme person's


def log_until(night, with_extreme):
    """The site grows, and each night a crowd has one item. The extreme person has everything, every night."""
    rows = rows_of(range(260))
    for number, on in enumerate(each for each in NIGHTS[1:] if each <= night):
        first, count = 1000 * (number + 1), {28: 300, 84: 800}.get(on, 300 * (on > 365))
        rows += rows_of(range(first, first + count), on)
        rows += [(f"person-{user}", IDS[number], END + on * DAY) for user in range(200)]
    nights = [on for on in NIGHTS if on <= min(night, LAST_EVENT)] * with_extreme
    return rows + [("extreme", item, END + on * DAY - n) for on in nights for n, item in enumerate(IDS[::3])]


def replay(folder, with_extreme, monkeypatch, answers=None):
    """Each sum's night, exact totals, σ and answer, and what the site showed after each night."""
    sums, shown, shop, names = [], [], make_shop(folder), itertools.count()

    def answered(totals, sigma):
        answer = answers[len(sums)] if answers else noise.with_noise(totals, sigma)
        sums.append((night, totals.copy(), sigma, answer))
        return answer.copy()

    monkeypatch.setattr(budget, "with_noise", answered)
    monkeypatch.setattr(secrets, "token_hex", lambda *_: f"{next(names):012}")
    for night in NIGHTS:
        shop.events(log_until(night, with_extreme))
        status = shop.run(night).status
        assert status in (Status.PUBLISHED, Status.NOTHING_TO_DO)
        shown.append((status, {path.name for path in shop.site.glob("targets/*")}))  # by their hashes
    return sums, shown, shop


def test_one_extreme_person_pays_at_most_the_ceiling_and_changes_nothing_but_the_sums(tmp_path, monkeypatch):
    sums, shown, shop = replay(tmp_path / "with", True, monkeypatch)
    others, shown_without, _ = replay(tmp_path / "without", False, monkeypatch, [each[3] for each in sums])
    assert shown == shown_without
    paid = dict.fromkeys(NIGHTS, 0.0)
    for (night, totals, sigma, _), (_, without, same_sigma, _) in zip(sums, others, strict=True):
        assert sigma == same_sigma
        paid[night] += (((totals - without) / sigma) ** 2).sum()
    # All of it lies within a year of their last event, or after it.
    assert 0.5 * CEILING < sum(paid.values()) <= CEILING
    models = [draw.time for draw in spending(shop.site).draws.values() if draw.cost > 0.8]
    assert (
        sum(time < END + 365 * DAY for time in models) >= 3
        and sum(time > END + 365 * DAY for time in models) == 2
    )
    assert spending(shop.site).epsilon <= 8


def meter_on(day, tally, last_events):
    users, ones = np.arange(len(last_events), dtype=np.int32), np.ones(len(last_events), np.float32)
    log = Log(users, users * 0, ones, ones, ones * np.nan, END + np.array(last_events) * DAY)
    return Meter(tally, merge(list(map(str, users)), ["item"], log, Feedback()), Spending(), END + day * DAY)


def test_a_budget_renews_only_for_someone_who_comes_back():
    tally, paid = Tally(), []
    for day in range(0, 4 * 365, 15):
        # One comes daily, one has stopped, one has no times, and one has an event far in the future.
        meter, before = meter_on(day, tally, [day, 0, np.nan, 9000]), np.zeros(4)
        before += meter.left(Purpose.COUNTS) + (for_models := meter.left(Purpose.MODELS))
        meter.sum(csr_array(np.full((4, 3), 100.0)), 0.3, "greedy")
        meter.charge(Purpose.MODELS, for_models / 2, f"model-{day}", CEILING)
        paid.append(before - meter.left(Purpose.COUNTS) - meter.left(Purpose.MODELS))
    paid = np.array(paid)
    assert paid.sum(axis=0)[1:] == pytest.approx([CEILING] * 3) and paid[:, 0].sum() > 3.5 * CEILING
    assert np.convolve(paid[:, 0], np.ones(365 // 15 + 1)).max() <= CEILING
    with pytest.raises(RuntimeError, match="more than they had left"):
        meter.charge(Purpose.MODELS, np.full(4, 0.01), "too much", 1)
