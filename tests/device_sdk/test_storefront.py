"""Pins, boosts, baskets and a search engine's order."""

import math
from datetime import UTC, datetime

import pytest

from bundles import reactions, tagged, world_bundle
from tacitrec import Event, Ranker, Recommender

NOW = datetime(2026, 3, 1, tzinfo=UTC)


def ids(page):
    return [item.item_id for item in page]


@pytest.fixture(scope="module")
def ranker():
    return Ranker(world_bundle())


@pytest.fixture
def rec(tmp_path):
    editors = {"editors": lambda bundle, history: bundle.item_ids[20:60]}
    with Recommender(tmp_path, fallback_bundle=world_bundle(), rankers=editors, clock=lambda: NOW) as rec:
        for event in reactions("Thai"):
            rec.record(event.item_id, "like")
        yield rec


def test_pins_hold_their_places_in_every_mode_and_say_so(rec):
    first, other = rec.bundle.item_ids[-1], rec.bundle.item_ids[30]
    for mode in rec.modes:
        page = rec.recommend(10, mode=mode, pins={other: 4, first: 0, "gone": 1, "recipe-8": 10})
        assert len(set(ids(page))) == len(page) == 10, mode
        assert (page[0].item_id, page[4].item_id) == (first, other)
        assert [n for n, item in enumerate(page) if item.reason.kind == "promoted"] == [0, 4]


def test_a_pin_only_pushes_the_ranked_items_down(ranker):
    history = reactions("Thai")
    plain = ids(ranker.recommend(history, 10, mode="accurate", now=NOW))
    page = ranker.recommend(history, 10, mode="accurate", now=NOW, pins={plain[5]: 1})
    assert ids(page) == [plain[0], plain[5], *plain[1:5], *plain[6:]]
    assert sorted(page, key=lambda item: -item.score) == list(page)
    assert ids(ranker.recommend(history, 1, pins={plain[5]: 0})) == [plain[5]]
    assert ids(ranker.recommend(history, 9, candidates=plain[:2], pins={plain[0]: 7})) == plain[1::-1]


def test_filters_and_dislikes_beat_pins_and_boosts(rec):
    italian = tagged(rec.bundle, "Italian")
    rec.record(italian[0], "dislike")
    favour = {"pins": {italian[0]: 0, italian[1]: 1}, "boosts": [({"tags": "Italian"}, 1e30)]}
    for mode in rec.modes:
        assert italian[0] not in ids(rec.recommend(20, mode=mode, again=True, **favour))
        for limit in ({"exclude": italian}, {"where": {"tags": {"not": "Italian"}}}, {"again": "only"}):
            assert not set(italian) & set(ids(rec.recommend(20, mode=mode, **favour, **limit)))


def test_a_boost_multiplies_the_odds(ranker):
    history, italian = reactions("Thai"), set(tagged(ranker.bundle, "Italian"))
    options = {"mode": "accurate", "now": NOW}
    plain = {item.item_id: item.score for item in ranker.recommend(history, 400, **options)}
    boosts = [({"tags": "Italian"}, 2), ({"tags": "Italian"}, 3.0), ({"tags": "Thai"}, 0.5)]
    for item in ranker.recommend(history, 400, boosts=boosts, **options):
        factor = (6 if item.item_id in italian else 1) * (0.5 if "Thai" in item.tags else 1)
        assert item.score == pytest.approx(plain[item.item_id] + math.log(factor), abs=1e-4)
        assert (item.reason.kind == "promoted") == (factor > 1)


def test_a_strong_boost_leads_in_every_mode(rec):
    for mode in rec.modes:
        page = rec.recommend(5, mode=mode, boosts=[({"tags": "Italian"}, 1e9)], seed=1)
        assert "Italian" in page[0].tags, mode


def test_a_pinned_place_earns_no_credit_and_leaves_the_others_credit_as_it_was(rec):
    def stored(pins, **options):
        page = rec.recommend(8 + len(pins), seed=3, pins=pins, **options)
        rec.shown(page.id, upto=5 + len(pins))
        for item_id in [*pins, [each for each in ids(page) if each not in pins][2]]:
            rec.record(item_id, page=page.id)
        rec.history()
        (impression,) = rec._store.impressions.values()
        rec.reset()
        return impression.items, impression.comparison, impression.clicked, impression.seen

    rec.reset()
    pins = {"recipe-7": 0, "recipe-8": 3}
    assert stored(pins) == stored({}, exclude=list(pins))
    rec.record("recipe-7", page=rec.recommend(10, pins=pins))
    after_the_pin = rec.weights()
    rec.reset()
    rec.record("recipe-7")
    assert rec.weights() == after_the_pin


def test_a_basket_brings_what_goes_with_each_of_its_items(ranker):
    basket = [tagged(ranker.bundle, "Thai")[0], tagged(ranker.bundle, "Italian")[0]]
    page = ranker.similar([*basket, "gone", basket[0]], 30, now=NOW)
    assert ids(page) == ids(ranker.similar(basket[::-1], 30, now=NOW))
    assert not set(basket) & set(ids(page))
    assert {item.reason.item_id for item in page} == set(basket)
    assert ranker.similar(basket[:1], now=NOW) == ranker.similar(basket[0], now=NOW)
    assert ranker.similar([]).mode == ranker.similar(["gone"]).mode == "quality"
    assert ranker.similar(basket, pins={"recipe-7": 1})[1].item_id == "recipe-7"


def test_a_basket_can_be_completed_with_what_was_had_before(rec):
    had = {event.item_id for event in rec.history()}
    basket = tagged(rec.bundle, "Thai")[5:7]
    assert not had & set(ids(rec.similar(basket, 400)))
    assert had < set(ids(rec.similar(basket, 400, again=True)))
    assert had == set(ids(rec.similar(basket, again="only")))


def test_keep_moves_from_relevance_to_the_given_order(rec):
    given = ["gone", *rec.bundle.item_ids[100:140]]
    orders = [ids(rec.rerank(given, keep=keep)) for keep in (0, 0.25, 0.5, 0.75, 1)]
    assert orders[0] == ids(rec.rerank(given)) and orders[0][-1] == "gone"
    assert orders[-1] == given
    distances = [sum(abs(given.index(each) - n) for n, each in enumerate(order)) for order in orders]
    assert distances == sorted(set(distances), reverse=True)
    assert orders[2].index("gone") < 9


def test_rerank_takes_where_pins_and_boosts(rec):
    given = ["gone", *rec.bundle.item_ids[100:140]]
    thai = [each for each in given[1:] if "Thai" in rec.bundle.item(each).tags]
    assert ids(rec.rerank(given, keep=1, where={"tags": "Thai"})) == thai != []
    assert ids(rec.rerank(given, keep=1, pins={given[-1]: 0, rec.bundle.item_ids[0]: 1})) == [
        given[-1],
        *given[:-1],
    ]
    assert "Italian" in rec.rerank(given, boosts=[({"tags": "Italian"}, 1e9)])[0].tags


WRONG = {
    "pins": [["recipe-1"], {"recipe-1": -1}, {"recipe-1": 1.0}, {"recipe-1": True}, {1: 0}, {"a": 0, "b": 0}],
    "boosts": [
        {"tags": "Thai"},
        2,
        ({"tags": "Thai"}, 2),
        [("Thai", 2)],
        [({"no such column": 1}, 2)],
        [({"tags": [["Thai"]]}, 2)],
        *([({"tags": "Thai"}, factor)] for factor in (0, -1, math.inf, math.nan, "2", True, 10**400)),
    ],
    "promotions": ["no"],
}


@pytest.mark.parametrize(("name", "value"), [(name, each) for name in WRONG for each in WRONG[name]])
def test_a_wrong_argument_is_named(ranker, name, value):
    with pytest.raises(ValueError, match=name):
        ranker.recommend([Event("recipe-1")], **{name: value})


def test_a_wrong_keep_or_basket_is_named(ranker):
    for keep in (-0.1, 1.1, math.nan, "1", None, True):
        with pytest.raises(ValueError, match="keep"):
            ranker.rerank([], ["recipe-1"], keep=keep)
    for basket in (None, 7, [7], b"recipe-1"):
        with pytest.raises(ValueError, match="item_id"):
            ranker.similar(basket)
