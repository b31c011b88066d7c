import math
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import tacitrec
from bundles import as_bundle, reactions, tagged, world, world_bundle
from tacitrec import Event, Ranker
from tacitrec_shared.splitmix import Random

NOW = datetime(2026, 6, 1, tzinfo=UTC)
MODES = ("balanced", "accurate", "discover", "accounts", "panel", "quality", "popular")

item_ids = st.integers(1, 420).map("recipe-{}".format)  # the last twenty are unknown
histories = st.lists(
    st.builds(
        Event,
        item_ids,
        st.sampled_from(["view", "click", "like", "purchase", "dislike", "unheard-of"]),
        rating=st.none() | st.floats(-1e9, 1e9) | st.integers(1, 5),
        time=st.none() | st.datetimes(datetime(1971, 1, 1), datetime(2200, 1, 1), timezones=st.just(UTC)),  # noqa: DTZ001
    ),
    max_size=25,
)


@pytest.fixture(scope="module")
def ranker():
    return Ranker(world_bundle())


@pytest.fixture(scope="module")
def thai():
    return reactions("Thai")


def ids(page):
    return [item.item_id for item in page]


def hidden(history):
    """An action that the bundle does not know weighs nothing, so it hides its item only with a rating."""
    return {event.item_id for event in history if event.action != "unheard-of" or event.rating is not None}


def test_the_public_names_are_these():
    assert " ".join(tacitrec.__all__) == (
        "MODES Account Bundle BundleError Event Item Mode Page Prediction Ranker Reason Recommendation "
        "Recommender Release Reranking Status StoreError TacitrecError TransferError Updater Weights"
    )
    public = {name for name in dir(tacitrec) if not name.startswith("_")}
    assert public - {"sharing"} == set(tacitrec.__all__)  # a submodule, once an app has imported it


def test_the_generator_gives_splitmix64s_reference_outputs():
    random = Random(1234567)
    outputs = (6457827717110365317, 3203168211198807973, 9817491932198370423)
    assert [random.uniform() for _ in outputs] == [(output >> 11) / 2**53 for output in outputs]


@given(
    histories,
    st.sampled_from([*MODES, "ask", "similar"]),
    st.integers(0, 45),
    st.none() | st.lists(item_ids, max_size=60),
    st.lists(item_ids, max_size=30),
    st.none() | st.sampled_from(["Thai", "vegetarian", "nonesuch"]),
)
def test_a_page_holds_what_qualifies_once_each_and_is_as_full_as_it_can_be(
    ranker, history, mode, k, candidates, exclude, tag
):
    filters = {"candidates": candidates, "exclude": exclude, "where": tag and {"tags": tag}}
    if mode == "similar":
        history = [Event("recipe-1")]

    def page():
        if mode == "similar":
            return ranker.similar("recipe-1", k, seed=1, now=NOW, **filters)
        if mode == "ask":
            return ranker.ask(history, k, seed=1, now=NOW, **filters)
        return ranker.recommend(history, k, mode=mode, seed=1, now=NOW, **filters)

    left_out = {event.item_id for event in history} if mode == "ask" else hidden(history)
    qualify = set(tagged(ranker.bundle, *filter(None, [tag]))) - left_out - set(exclude)
    qualify &= qualify if candidates is None else set(candidates)
    first = page()
    assert len(set(ids(first))) == len(first) == min(k, len(qualify))
    assert set(ids(first)) <= qualify
    assert first == page()
    assert first.bundle_id == ranker.bundle.id
    for item in first[:5]:
        assert math.isfinite(item.score)
        assert 0 <= item.uncertainty <= 1
        assert item.reason.item_id in {None, *(event.item_id for event in history)}


@given(histories)
@example([Event(f"recipe-{n}", "unheard-of") for n in range(1, 401)])
def test_accurate_is_the_order_of_the_scores(ranker, history):
    scores, seen = ranker.scores(history, now=NOW), hidden(history)
    assert np.isfinite(scores).all()
    order = [ranker.bundle.item_ids[row] for row in np.argsort(-scores, kind="stable")]
    page = ranker.recommend(history, 20, mode="accurate", now=NOW)
    assert ids(page) == [item_id for item_id in order if item_id not in seen][:20]


@given(histories, st.lists(item_ids, max_size=30))
def test_rerank_never_drops_or_invents(ranker, history, given_ids):
    page = ranker.rerank(history, given_ids, now=NOW)
    assert sorted(ids(page)) == sorted(set(given_ids))
    assert [item.score for item in page] == sorted((item.score for item in page), reverse=True)


@given(histories, st.lists(item_ids, max_size=8))
def test_the_backends_agree(ranker, by_onnx, history, asked):
    ours, theirs = ranker.scores(history, now=NOW), by_onnx.scores(history, now=NOW)
    assert np.abs(ours - theirs).max() <= 1e-4 * np.ptp(ours)
    both = (each.predict(history, asked, now=NOW) for each in (ranker, by_onnx))
    for one, other in zip(*both, strict=True):
        for name in ("probability", "rating", "rating_sd"):
            assert getattr(one, name) == pytest.approx(getattr(other, name), abs=2e-3)


@pytest.fixture(scope="module")
def by_onnx():
    return Ranker(world_bundle(), "onnxruntime")


def test_predictions_follow_the_history_and_pages_carry_their_uncertainty(ranker):
    dishes = tagged(ranker.bundle, "Thai")
    asked = [*dishes[8:16], "unknown"]
    fan, foe = (ranker.predict([Event(each, rating=stars) for each in dishes[:8]], asked) for stars in (5, 1))
    assert [told.item_id for told in fan] == asked
    for high, low in zip(fan, foe, strict=True):
        assert high.probability > low.probability
        assert 5 >= high.rating > low.rating >= 1
        chance = high.probability
        assert high.uncertainty == pytest.approx(
            -chance * math.log2(chance) - (1 - chance) * math.log2(1 - chance)
        )
    history = [Event(dishes[0], "like")]
    page = ranker.recommend(history)
    told = ranker.predict(history, ids(page))
    assert [item.uncertainty for item in page] == [each.uncertainty for each in told]


def test_an_unknown_id_changes_no_page(ranker, thai):
    for mode in MODES:
        with_unknown = ranker.recommend([*thai, Event("unknown", rating=1)], mode=mode, seed=0)
        assert ids(with_unknown) == ids(ranker.recommend(thai, mode=mode, seed=0))


def test_quality_and_popular_are_the_same_for_everyone(ranker, thai):
    for mode, figure in (("quality", "quality"), ("popular", "popularity")):
        page = ranker.recommend(thai, mode=mode)
        assert page == ranker.recommend([], mode=mode, exclude=[event.item_id for event in thai])
        assert not page.personalized
        values = [getattr(ranker.bundle.item(item.item_id), figure) for item in page]
        assert values == sorted(values, reverse=True)


def test_a_rating_speaks_instead_of_the_action_and_a_glance_undoes_no_opinion(ranker):
    def scores(*events):
        """Of the other items, since an item's own score also counts how often it was had."""
        return np.delete(ranker.scores(events, now=NOW), ranker.bundle.item_ids.index("recipe-1")).tolist()

    assert scores(Event("recipe-1", "dislike", rating=5)) == scores(Event("recipe-1", rating=5))
    assert scores(Event("recipe-1", "dislike"), Event("recipe-1", "view")) == scores(
        Event("recipe-1", "dislike")
    )
    assert scores(Event("recipe-1", "dislike"), Event("recipe-1", "like")) == scores(
        Event("recipe-1", "like")
    )


def test_a_reason_cites_a_like_of_the_items_own_cuisine(ranker, thai):
    page = ranker.recommend(thai + reactions("Italian"), 12, mode="accurate")
    citing = [item for item in page if item.reason.item_id]
    assert len(citing) >= 6 and {item.tags[0] for item in citing} == {"Thai", "Italian"}
    for item in citing:
        cited = ranker.bundle.item(item.reason.item_id)
        assert cited.tags[0] == item.tags[0] and cited.title in item.reason.text


def test_a_reason_cites_no_like_for_an_item_that_the_history_did_not_lift(ranker, thai):
    lifts = ranker.scores(thai) - ranker.scores([])
    lift_of = dict(zip(ranker.bundle.item_ids, lifts - lifts.mean(), strict=True))
    page = ranker.recommend(thai, 150, mode="accurate")
    cited = [lift_of[item.item_id] for item in page if item.reason.kind == "history"]
    assert 10 < len(cited) < 140 and min(cited) > 0.25


@pytest.mark.parametrize("action", ["Like", "DISLIKE", "Purchase"])
def test_an_actions_letter_case_does_not_matter(ranker, action):
    page = ranker.recommend([Event("recipe-17", action)])
    assert page.personalized and page == ranker.recommend([Event("recipe-17", action.lower())])


def test_similar_items_share_a_tag(ranker):
    sharing = []
    for item_id in ranker.bundle.item_ids[::4]:
        tags = set(ranker.bundle.item(item_id).tags) - {"vegetarian", "vegan"}
        sharing += [bool(tags & set(item.tags)) for item in ranker.similar(item_id, 5)]
    assert sum(sharing) >= 0.85 * len(sharing) > 0


@pytest.mark.parametrize(
    ("where", "holds"),
    [
        ({"course": "soup"}, lambda item: item.columns["course"] == "soup"),
        (
            {"allergen": {"not": ["NUTS"]}},
            lambda item: "nuts" not in str(item.columns["allergen"]).split("|"),
        ),
        ({"tags": "korean"}, lambda item: "Korean" in item.tags),
        ({"course": ["soup", "salad"]}, lambda item: item.columns["course"] in ("soup", "salad")),
        ({"tags": {"not": ["Thai", "beef"]}}, lambda item: not {"Thai", "beef"} & set(item.tags)),
        ({"minutes": {"min": 20, "max": 30}}, lambda item: 20 <= item.columns["minutes"] <= 30),
        ({"minutes": lambda minutes: minutes > 60}, lambda item: item.columns["minutes"] > 60),
    ],
)
def test_where_selects_exactly(ranker, where, holds):
    wanted = {item_id for item_id in ranker.bundle.item_ids if holds(ranker.bundle.item(item_id))}
    assert 0 < len(wanted) < 400
    assert set(ids(ranker.recommend([], 400, where=where))) == wanted


def test_each_reranking_setting_does_its_job(ranker, thai):
    def page(**settings):
        return ranker.recommend(thai, 10, reranking={"quality": 0, "long_tail": 0, "variety": 0} | settings)

    def quality(items):
        return np.mean([ranker.bundle.item(item.item_id).quality for item in items])

    assert ids(page()) == ids(ranker.recommend(thai, 10, mode="accurate"))
    assert quality(page(quality=1)) > quality(page())
    assert sum(ranker.bundle.item_ids.index(item_id) >= 100 for item_id in ids(page(long_tail=0.8))) >= 8
    assert max(Counter(tag for item in page(caps={"tags": 2}) for tag in item.tags).values()) == 2
    courses = Counter(ranker.bundle.item(each).columns["course"] for each in ids(page(caps={"course": 3})))
    assert max(courses.values()) == 3


def test_variety_brings_in_other_cuisines_for_people_who_like_only_one(ranker):
    cuisines = {ranker.bundle.item(item_id).tags[0] for item_id in ranker.bundle.item_ids}

    def cuisines_shown(variety):
        settings = {"quality": 0, "long_tail": 0, "variety": variety}
        histories = (reactions(name, count) for name in cuisines for count in (1, 2, 3, 5))
        pages = (ranker.recommend(history, 10, reranking=settings) for history in histories)
        return sum(len({item.tags[0] for item in page}) for page in pages)

    assert cuisines_shown(1) >= 1.5 * cuisines_shown(0)


def test_the_operators_settings_are_the_default(thai):
    contents = world_bundle()._contents
    capped = replace(contents.settings.reranking, caps={"tags": 1})
    bundle = as_bundle(replace(contents, settings=replace(contents.settings, reranking=capped)))
    assert sum("Thai" in item.tags for item in Ranker(bundle).recommend(thai, 5)) == 1
    assert sum("Thai" in item.tags for item in Ranker(bundle).recommend(thai, 5, reranking={"caps": {}})) > 1


def test_balanced_pages_have_higher_true_quality_and_fewer_of_the_rings_items_than_accurate_ones(ranker):
    histories = {}
    for user, item_id, stars, _ in world().ratings:
        histories.setdefault(user, []).append(Event(item_id, rating=stars))

    def listed(mode, k):
        pages = (ranker.recommend(histories[user][::2], k, mode=mode) for user in list(world().tastes)[:600])
        return [item_id for page in pages for item_id in ids(page)]

    balanced, accurate = listed("balanced", 10), listed("accurate", 10)
    assert np.mean([*map(world().quality.get, balanced)]) > np.mean([*map(world().quality.get, accurate)])
    assert not set(world().pushed).intersection(balanced + accurate)
    pushed = [sum(each in world().pushed for each in listed(mode, 120)) for mode in ("balanced", "accurate")]
    assert pushed[0] < pushed[1]


def test_discover_gives_every_second_place_to_other_tastes(ranker, thai):
    page, obvious = ranker.recommend(thai, 10, mode="discover"), ids(ranker.recommend(thai, 10))
    assert [item.reason.kind == "explore" for item in page] == [False, True] * 5
    assert not any("Thai" in item.tags or item.item_id in obvious for item in page[1::2])


def test_the_modes_that_repeat_the_default_page_are_not_distinct(ranker, thai):
    usual = set(ids(ranker.recommend(thai)))
    for mode in ("balanced", "accurate", "discover", "quality", "popular"):
        shared = usual.intersection(ids(ranker.recommend(thai, mode=mode)))
        assert tacitrec.MODES[mode].distinct == (len(shared) <= 5)


def test_the_questions_are_well_known_and_spread_over_the_cuisines(ranker):
    asked = ranker.ask([], 10)
    assert max(map(ranker.bundle.item_ids.index, ids(asked))) < 100
    assert len({item.tags[0] for item in asked}) >= 7
    assert ids(ranker.ask([Event(asked[0].item_id, "like")], 8, exclude=asked[1:2])) == ids(asked)[2:]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda ranker: ranker.recommend([], -1), "k must be"),
        (lambda ranker: ranker.recommend([], 2.5), "k must be"),
        (lambda ranker: ranker.recommend(["recipe-1"]), "sequence of Event"),
        (lambda ranker: ranker.recommend([], mode="best"), "there is no mode 'best'"),
        (lambda ranker: ranker.recommend([], mode="adaptive"), "only a Recommender"),
        (lambda ranker: ranker.recommend([], exclude="recipe-1"), "collection of ids"),
        (lambda ranker: ranker.recommend([], candidates=[1]), "must be text"),
        (lambda ranker: ranker.recommend([], where={"colour": "red"}), "no column 'colour'"),
        (lambda ranker: ranker.recommend([], where={"course": {"min": 1}}), "column of numbers"),
        (lambda ranker: ranker.recommend([], reranking={"spice": 1}), "reranking takes"),
        (lambda ranker: ranker.recommend([], reranking={"variety": 2}), "from 0 to 1"),
        (lambda ranker: ranker.recommend([], now=NOW.replace(tzinfo=None)), "time zone"),
        (lambda ranker: ranker.recommend([], seed="a"), "seed must be"),
        (lambda ranker: Ranker(ranker.bundle, "torch"), "backend must be"),
        (lambda ranker: Ranker("model.bundle"), "needs a Bundle"),
        (lambda ranker: Event(17), "must be text"),
        (lambda ranker: Event("a", rating=math.nan), "finite"),
        (lambda ranker: Event("a", time=NOW.replace(tzinfo=None) + timedelta(1)), "time zone"),
    ],
)
def test_misuse_is_a_value_error_that_says_why(ranker, call, message):
    with pytest.raises(ValueError, match=message):
        call(ranker)


def test_a_like_is_cited_only_for_an_item_that_resembles_it(ranker, thai):
    history, scorer = thai + reactions("Italian"), ranker._model.scorer
    page = ranker.recommend(history, 120, mode="accurate")
    pairs = [(item.item_id, item.reason.item_id) for item in page if item.reason.kind == "history"]
    assert min(scorer.likeness(*np.array(ranker._model.rows(pair))[:, None]).item() for pair in pairs) >= 0.4
    assert "taste" in {item.reason.kind for item in page}


@pytest.mark.parametrize("tags", [(), ("a tag that no item has",)])
def test_a_later_event_on_an_unknown_item_changes_no_page(ranker, tags):
    now = datetime.now(UTC)
    old = reactions("Thai", time=now - timedelta(days=180))
    for mode in ranker.bundle.modes:
        pages = [
            ranker.recommend(history, mode=mode, seed=0, now=now)
            for history in (old, [*old, Event("unknown", time=now, tags=tags)])
        ]
        assert pages[0] == pages[1]


def test_numpy_numbers_are_numbers_in_reranking(ranker, thai):
    given = {"variety": np.float32(0.5), "long_tail": np.int64(0), "caps": {"tags": np.int32(3)}}
    plain = tacitrec.Reranking(variety=0.5, long_tail=0, caps={"tags": 3})
    assert ranker.recommend(thai, reranking=given) == ranker.recommend(thai, reranking=plain)
