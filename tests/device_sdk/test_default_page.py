"""The built-in rankers of an adaptive page, and the places that they do not compete for."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from bundles import as_bundle, tagged, world_bundle
from devices import Clock, ids
from tacitrec import Event, Ranker, Recommender
from tacitrec._multileave.rankers import LEANINGS


@pytest.fixture(scope="module")
def shop():
    contents = world_bundle()._contents
    return as_bundle(replace(contents, settings=replace(contents.settings, repeat_after_days=0)))


@pytest.fixture
def clock(shop):
    clock = Clock()
    clock.now = datetime.fromtimestamp(shop._contents.trends.as_of, UTC)
    return clock


@pytest.fixture
def history(shop, clock):
    """Thai food long ago, one dish of it three times, and Italian in the last minutes."""
    thai, italian = tagged(shop, "Thai")[:8], tagged(shop, "Italian")[:3]
    past = [
        Event(each, time=clock.now - timedelta(days=200 - n)) for n, each in enumerate(thai + thai[:1] * 2)
    ]
    return past + [Event(each, time=clock.now - timedelta(minutes=3 - n)) for n, each in enumerate(italian)]


@pytest.fixture
def start(tmp_path, shop, clock, history):
    def start(**options):
        rec = Recommender(tmp_path, fallback_bundle=shop, clock=clock, **options)
        events = [{"item_id": e.item_id, "action": e.action, "time": e.time.isoformat()} for e in history]
        rec.import_history(json.dumps({"format": "tacitrec history", "version": 1, "events": events}))
        return rec

    return start


def test_each_ranker_leans_toward_its_own_evidence(shop, clock, history):
    query = Ranker(shop)._query(history, now=clock.now)
    lean = {name: leaning.lean(query) for name, leaning in LEANINGS.items()}
    thai, italian = ([shop._row_of[each] for each in tagged(shop, tag)[8:]] for tag in ("Thai", "Italian"))
    assert lean["taste"][thai].mean() > lean["taste"][italian].mean()
    assert lean["session"][thai].mean() < lean["session"][italian].mean()
    assert lean["trending"].argmax() == shop._contents.recent.argmax()
    assert shop.item_ids[lean["again"].argmax()] == history[0].item_id
    assert np.count_nonzero(lean["again"]) == 11


def test_a_ranker_with_nothing_to_go_by_stays_out(shop, clock, history):
    def applying(history, **options):
        query = Ranker(shop)._query(history, **{"now": clock.now, **options})
        return {name for name, leaning in LEANINGS.items() if leaning.applies(query)}

    assert applying(history) == {"taste", "session", "trending", "again"}
    assert applying([]) == {"trending"}
    assert applying(history[-3:], again=False) == {"trending"}
    assert applying(history, now=clock.now + timedelta(days=36_500)) == {"taste", "again"}
    assert not LEANINGS["again"].offered(world_bundle()._contents)


def test_clicks_on_what_one_ranker_puts_higher_raise_its_weight(start, shop):
    with start() as rec:
        before = rec.weights().rankers
        for seed in range(150):
            page = rec.recommend(seed=seed, again=False)
            for item in (item for item in page if item.reason.kind == "account"):
                rec.record(item.item_id, page=page)
        after = rec.weights().rankers
    assert set(after) == {"balanced", "discover", "accounts", *LEANINGS}
    assert max(after, key=lambda name: after[name] / before[name]) == "accounts"


@pytest.mark.parametrize("share", [0.1, 0.3, 1.0])
def test_every_page_keeps_its_share_of_the_long_tail(start, shop, share):
    with start(rankers={"best known": lambda bundle, history: bundle.item_ids}) as rec:
        pages = [ids(rec.recommend(seed=seed, reranking={"long_tail": share})) for seed in range(60)]
    assert {len(set(page)) for page in pages} == {10}
    tail = set(shop.item_ids[shop._contents.tail_start :])
    assert min(len(tail.intersection(page)) for page in pages) >= round(10 * share)


def test_a_reserved_place_is_not_judged_and_does_not_shift_what_was_seen(start):
    with start(rankers={"best known": lambda bundle, history: bundle.item_ids}) as rec:
        pages = (rec.recommend(seed=seed, reranking={"long_tail": 0.3}) for seed in range(60))
        page = next(page for page in pages if rec._store.impression(page.id).reserved)
        reserved = rec._store.impression(page.id).reserved
        for place in reserved:
            rec.record(page[place].item_id, page=page)
        assert json.loads(rec.export())["pages"] == []
        drawn = [place for place in range(10) if place not in reserved]
        rec.record(page[drawn[-2]].item_id, page=page)
        rec.shown(page, drawn[-2] + 1)
        (stored,) = json.loads(rec.export())["pages"]
    assert (stored["reserved"], stored["clicked"], stored["seen"]) == (list(reserved), [5], 6)


@pytest.mark.parametrize("name", LEANINGS)
def test_an_apps_ranker_may_have_a_built_in_ones_name(start, shop, name):
    with start(rankers={name: lambda bundle, history: bundle.item_ids[::-1]}) as rec:
        assert rec.modes.count(name) == 1
        assert ids(rec.recommend(3, mode=name)) == list(shop.item_ids[:-4:-1])
        reasons = {
            (item.reason.kind, item.reason.account) for n in range(30) for item in rec.recommend(seed=n)
        }
    assert ("app", name) in reasons
