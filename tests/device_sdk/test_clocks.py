"""A clock that was ahead and is corrected, and one that falls back for a while."""

import json
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

from devices import Clock, ids, shelf_bundle, traces
from tacitrec import Bundle, Event, Ranker, Recommender

MONTH, YEARS = timedelta(days=30), timedelta(days=2000)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def start(tmp_path, clock):
    (tmp_path / "bundle").write_bytes(shelf_bundle(size=10))
    bundle = Bundle.load(tmp_path / "bundle")
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            Recommender(tmp_path / "data", fallback_bundle=bundle, clock=clock, **options)
        )


def speaks(rec):
    """The action that the scores follow, of the two that were recorded for one item."""
    (action,) = (
        action
        for action in ("like", "dislike")
        if rec.scores() == pytest.approx(Ranker(rec.bundle).scores([Event("jazz-01", action)]))
    )
    return action


@pytest.mark.parametrize(
    "step", [timedelta(seconds=1), timedelta(hours=1), YEARS, timedelta(days=20_000)], ids=str
)
def test_the_later_recording_stands_however_far_the_clock_went_back(start, clock, step):
    start().record("jazz-01", "like")
    clock.now -= step
    rec = start()
    rec.record("jazz-01", "dislike")
    for later in (timedelta(0), timedelta(days=8), step):
        clock.now += later
        assert speaks(rec) == speaks(start()) == "dislike"


def test_an_event_that_is_given_a_past_time_keeps_it(start, clock):
    rec = start()
    rec.record("jazz-01", "like")
    rec.record("jazz-01", "dislike", time=clock.now - MONTH)
    assert speaks(rec) == "like" and rec.history()[1].time == clock.now - MONTH


@pytest.mark.parametrize("retention", [timedelta(hours=2), MONTH])
def test_what_was_recorded_ahead_expires_as_from_the_correction(start, clock, tmp_path, retention):
    clock.now += YEARS
    page = (rec := start(retention=retention)).recommend(seed=0)
    rec.record(page[1].item_id, page=page)
    clock.now -= YEARS
    rec.status()
    clock.now += 0.9 * retention
    assert len(start(retention=retention).history()) == 1
    clock.now += 0.2 * retention
    assert start(retention=retention).history() == rec.history() == []
    assert traces(page[1].item_id, tmp_path / "data") == [False, False]


def test_without_retention_it_starts_to_age_too(start, clock):
    rec, corrected = start(), clock.now
    rec.record("jazz-01", time=corrected + YEARS)
    rec.status()
    clock.advance(days=8)
    assert [event.time for event in rec.history()] == [corrected]


def test_pages_from_the_future_do_not_crowd_out_later_ones(start, clock):
    rec = start()
    clock.now += YEARS
    for seed in range(100):
        rec.recommend(3, seed=seed)
    clock.now -= YEARS
    pages = [clock.advance(seconds=1) or rec.recommend(3, seed=seed) for seed in range(10)]
    for page in pages:
        rec.record(ids(page)[0], page=page)
    assert len(json.loads(rec.export())["pages"]) == 10


@pytest.mark.parametrize(
    ("fallen", "days"),
    [(datetime(1970, 1, 1, tzinfo=UTC), 90), (datetime(2001, 1, 1, tzinfo=UTC), 90), (None, 6)],
    ids=["1970", "2001", "last year"],
)
def test_a_clock_that_falls_back_for_a_while_destroys_no_true_time(start, clock, fallen, days):
    rec = start(retention=MONTH)
    for number in range(3):
        clock.advance(days=1)
        rec.record(f"jazz-0{number}", "like")
    true, before, scores = clock.now, rec.history(), rec.scores()
    for _ in range(2):
        clock.now = fallen or true - timedelta(days=365)
        assert start(retention=MONTH).history() == before
        clock.advance(days=days)
        assert rec.history() == before
        if fallen:
            assert rec.scores() == pytest.approx(scores)
        clock.now = true
        assert rec.history() == before


def test_what_is_recorded_while_the_clock_is_unset_is_kept_afterwards(start, clock):
    rec, true = start(retention=MONTH), clock.now
    rec.record("jazz-01")
    clock.now = datetime(1970, 1, 1, tzinfo=UTC)
    page = rec.recommend(seed=0)
    rec.record(page[0].item_id, page=page)
    clock.now = true + timedelta(days=1)
    assert [event.time for event in rec.history()] == [true, true]
    assert len(json.loads(rec.export())["pages"]) == 1
