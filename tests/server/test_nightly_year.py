"""Years of releases on one budget. The charge is added up from the sums, and not read from the tally."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.sparse import csr_array

from nights import DAY, END, IDS, make_shop, rows_of
from tacitrec_server.data import parts
from tacitrec_server.data.events import Log, merge
from tacitrec_server.nightly import Status
from tacitrec_server.nightly.tally import MODEL_SHARE, WEEK, Meter, Purpose, Tally
from tacitrec_server.privacy import budget, noise
from tacitrec_server.privacy.guarantee import Guarantee
from tacitrec_server.release.listing import spending
from tacitrec_server.release.spending import Draw, Spending
from tacitrec_shared.format.feedback import Feedback

CEILING = Guarantee(8).mu ** 2
NIGHTS = [*range(0, 365, 28), 800, 1400]
LAST_EVENT = 364  # the extreme person's


def log_until(night, with_others, with_extreme):
    """The site grows, and each night a crowd has one item. The extreme person has everything, every night."""
    rows = rows_of(range(260))
    for number, on in enumerate(each for each in NIGHTS[1:] if each <= night):
        first, count = 1000 * (number + 1), {28: 300, 84: 800}.get(on, 300 * (on > 365))
        rows += rows_of(range(first, first + count), on)
        rows += [(f"person-{user}", IDS[number], END + on * DAY) for user in range(200)]
    nights = [on for on in NIGHTS if on <= min(night, LAST_EVENT)] * with_extreme
    own = [("extreme", item, END + on * DAY - n) for on in nights for n, item in enumerate(IDS[::3])]
    return rows * with_others + own


def replay(folder, monkeypatch, answers=None, with_others=True, with_extreme=True):
    """Each sum's night, exact totals, σ and answer, and what the site showed after each night."""
    sums, shown, shop, names = [], [], make_shop(folder), itertools.count()

    def answered(totals, sigma):
        answer = answers[len(sums)] if answers else noise.with_noise(totals, sigma)
        sums.append((night, totals.copy(), sigma, answer))
        return answer.copy()

    monkeypatch.setattr(budget, "with_noise", answered)
    for module in ("training", "nightly.tally"):  # These name the draws.
        counting = SimpleNamespace(token_hex=lambda _: f"{next(names):012}")
        monkeypatch.setattr(f"tacitrec_server.{module}.secrets", counting)
    for night in NIGHTS:
        shop.events(log_until(night, with_others, with_extreme))
        status = shop.run(night).status
        assert status in (Status.PUBLISHED, Status.NOTHING_TO_DO)
        shown.append((status, {path.name for path in shop.site.glob("targets/*")}))  # by their hashes
    return sums, shown, shop


def test_one_extreme_person_pays_at_most_the_ceiling_and_changes_nothing_but_the_sums(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:  # This log alone is read in several parts.
        patch.setattr(parts, "ROWS", 8000)
        sums, shown, shop = replay(tmp_path / "all", monkeypatch)
    assert len(log_until(84, True, True)) > 8000
    answers, paid = [each[3] for each in sums], dict.fromkeys(NIGHTS, 0.0)
    others, shown_without, _ = replay(tmp_path / "without", monkeypatch, answers, with_extreme=False)
    own, shown_alone, _ = replay(tmp_path / "alone", monkeypatch, answers, with_others=False)
    assert shown == shown_without == shown_alone  # So no exact count decides anything.
    for (night, totals, sigma, _), without, alone in zip(sums, others, own, strict=True):
        assert sigma == without[2] == alone[2] and (totals - without[1] == alone[1]).all()
        paid[night] += (((totals - without[1]) / sigma) ** 2).sum()
    # All of it lies within a year of their last event, or after it.
    assert 0.5 * CEILING < sum(paid.values()) <= CEILING
    models = [draw.time for draw in spending(shop.site).draws.values() if draw.cost > 0.8]
    assert (
        sum(time < END + 365 * DAY for time in models) >= 3
        and sum(time > END + 365 * DAY for time in models) == 2
    )
    assert spending(shop.site).epsilon <= 8


def meter_on(day, tally, last_events, draws=None):
    users, ones = np.arange(len(last_events), dtype=np.int32), np.ones(len(last_events), np.float32)
    log = Log(users, users * 0, ones, ones, ones * np.nan, END + np.array(last_events) * DAY)
    events = merge(list(map(str, users)), ["item"], log, Feedback())
    return Meter(tally, events, Spending(draws or {}), END + day * DAY)


def test_a_budget_renews_only_for_someone_who_comes_back(monkeypatch):
    tally, heard, paid = Tally(), [], []
    monkeypatch.setattr(budget, "with_noise", lambda totals, sigma: heard.append(totals / sigma) or totals)
    for day in range(0, 4 * 365, 15):
        # One comes daily, one has stopped, one has no times, and one has an event far in the future.
        meter = meter_on(day, tally, [day, 0, np.nan, 9000])
        meter.sum(csr_array(100 * np.eye(4)), 0.3, "greedy")  # Each person has a column of their own.
        counts, models = (heard[-1] / budget.MARGIN) ** 2, meter.left(Purpose.MODELS) / 2
        assert counts.max() <= [*tally.draws.values()][-1].cost
        meter.charge(Purpose.MODELS, models, f"model-{day}", CEILING)
        paid.append(counts + models)
    paid = np.array(paid)
    assert paid.sum(axis=0)[1:] == pytest.approx([CEILING] * 3) and paid[:, 0].sum() > 3.5 * CEILING
    assert np.convolve(paid[:, 0], np.ones(365 // 15 + 1)).max() <= CEILING
    with pytest.raises(RuntimeError, match="more than they had left"):
        meter.charge(Purpose.MODELS, np.full(4, 0.01), "too much", 1)


def test_a_charge_lasts_a_whole_year_even_if_the_clock_has_been_ahead():
    tally, first = Tally(), (-END % WEEK - 60) / DAY  # A charge is dated to the end of its week.
    meter = meter_on(first, tally, [first])
    meter.charge(Purpose.MODELS, whole := meter.left(Purpose.MODELS), "all", CEILING)
    days = first + np.array([364.999, 365.01, 100])
    assert [meter_on(day, tally, [day]).left(Purpose.MODELS)[0] for day in days] == [0, whole[0], 0]


def test_a_draw_that_the_tally_lacks_counts_against_every_purpose_and_lapses_as_a_charge_does():
    meter = meter_on(800, Tally(), [800, 0], {"by hand": Draw(0.9 * CEILING, END)})
    assert meter.left(Purpose.MODELS) / CEILING == pytest.approx([MODEL_SHARE, 0])
    assert meter.left(Purpose.COUNTS) / CEILING == pytest.approx([1 - MODEL_SHARE, 0.1])
