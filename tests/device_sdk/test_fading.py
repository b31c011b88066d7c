"""Items that are shown and ignored fade and return, and what is stored of them is history like any other."""

import json
from contextlib import ExitStack
from datetime import timedelta

import pytest

from devices import Clock, everything_in, ids, shelf_bundle
from tacitrec import Recommender
from tacitrec._store import ignored as _ignored

KEY = bytes(range(32))


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def start(tmp_path, data, clock):
    (path := tmp_path / "shipped.bundle").write_bytes(shelf_bundle(repeat_after_days=0))
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(Recommender(data, None, path, clock=clock, **options))


def ignore(rec, upto=None, **options):
    page = rec.recommend(seed=0, **options)
    rec.shown(page, upto)
    return ids(page)


def views(rec):
    return {each["item_id"]: each["views"] for each in json.loads(rec.export())["ignored"]}


@pytest.mark.parametrize("mode", ["adaptive", "balanced", "discover", "accounts"])
def test_ignored_items_give_way_and_return_later(start, clock, mode):
    rec = start()
    rec.record("jazz-20", "like")
    clock.advance(hours=1)
    pages = [ignore(rec, mode=mode) for _ in range(20)]
    assert len(set().union(*pages)) > 30
    assert ids(start().recommend(seed=0, mode=mode)) == ids(rec.recommend(seed=0, mode=mode)) != pages[0]
    clock.advance(days=21)
    assert ids(rec.recommend(seed=0, mode=mode)) == pages[0]


@pytest.mark.parametrize("mode", ["accurate", "quality", "popular"])
def test_a_plain_order_stays_as_it_is(start, mode):
    rec = start()
    assert ignore(rec, mode=mode) == ignore(rec, mode=mode)


def test_fading_hides_nothing(start):
    rec, offered = start(), ["jazz-01", "jazz-02"]
    assert all(sorted(ignore(rec, candidates=offered)) == offered for _ in range(5))


@pytest.mark.parametrize("restart", [False, True])
def test_a_page_counts_each_seen_item_once_and_no_clicked_one(start, restart):
    rec = start()
    page = rec.recommend(seed=0, pins={"grill-50": 9})
    rec.record(page[1].item_id, page=page)
    for upto in (3, 3, 2, 5):
        (start() if restart else rec).shown(page.id, upto)
    assert views(rec) == {page[place].item_id: 1 for place in (0, 2, 3, 4)}


def test_views_add_up_as_they_halve_and_any_event_clears_them(start, clock):
    rec = start()
    ignore(rec, candidates=["jazz-01", "jazz-02"])
    clock.advance(days=2)
    ignore(rec, candidates=["jazz-01", "jazz-02"])
    assert views(rec) == {"jazz-01": 1.5, "jazz-02": 1.5}
    start().record("jazz-01", "view")
    assert views(rec) == {"jazz-02": 1.5}


def test_only_the_latest_are_kept(start, clock, monkeypatch):
    monkeypatch.setattr(_ignored, "MAX_IGNORED", 12)
    rec = start()
    first = ignore(rec)
    clock.advance(seconds=1)
    second = ignore(rec)
    assert list(views(rec)) == sorted(first)[-2:] + sorted(second)


def test_forget_and_reset_leave_no_trace(start, data):
    rec = start()
    page = rec.recommend(seed=0)
    rec.shown(page, 5)
    assert page[0].item_id.encode() in everything_in(data)
    for place in (0, 7):
        rec.forget(page[place].item_id)
    rec.shown(page, 8)
    assert not any(page[place].item_id.encode() in everything_in(data) for place in (0, 7))
    assert len(views(rec)) == 6
    rec.reset()
    rec.shown(page)
    assert b"views" not in everything_in(data)
    assert rec.recommend(seed=0) == page


@pytest.mark.parametrize("key_comes_later", [False, True])
def test_a_key_hides_them(start, data, key_comes_later):
    first, *_ = seen = ignore(start(key=None if key_comes_later else KEY))
    assert list(views(start(key=KEY))) == sorted(seen)
    assert first.encode() not in everything_in(data)


@pytest.mark.parametrize("days", [2, -400])
def test_they_expire_also_if_the_clock_was_ahead(start, data, clock, days):
    rec = start(retention=timedelta(days=1))
    ignore(rec)
    clock.advance(days=days)
    rec.recommend()
    assert b"views" not in everything_in(data)


def test_paused_nothing_fades_and_nothing_is_counted(start):
    rec = start()
    first = ignore(rec, mode="balanced")
    rec.personalize(False)
    page = rec.recommend(mode="balanced")
    rec.shown(page)
    rec.personalize(True)
    rec.shown(page)
    assert (ids(page), views(rec)) == (first, dict.fromkeys(first, 1))


def test_an_export_carries_them(start):
    old, new = start(), start(profile="new")
    first = ignore(old)
    for _ in range(2):
        new.import_history(old.export())
    assert views(new) == views(old)
    assert ids(new.recommend(seed=0)) == ids(old.recommend(seed=0)) != first


@pytest.mark.parametrize(
    "wrong", [{"views": -1}, {"views": "2"}, {"views": float("nan")}, {"time": "2030-01-01"}, {"item_id": 5}]
)
def test_a_wrong_one_in_an_export_is_named(start, wrong):
    rec = start()
    ignore(rec)
    export = json.loads(rec.export())
    export["ignored"][1].update(wrong)
    with pytest.raises(ValueError, match="ignored item 2"):
        start(profile="new").import_history(json.dumps(export))


@pytest.mark.parametrize(
    "damage", [b"", b"\xffTR\x00\0\0\0\x02{}", b"\xffTR\x00\0\0\0\x03[1]", b"\xffTR\x01x"]
)
def test_a_damaged_file_only_brings_them_back(start, data, damage):
    rec = start()
    first = ignore(rec)
    next(data.rglob("ignored")).write_bytes(damage)
    assert ignore(rec) == first
    assert views(rec) == dict.fromkeys(first, 1)
