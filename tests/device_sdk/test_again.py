"""What the user has had before: when it is hidden, and when it comes again."""

from datetime import UTC, datetime, timedelta

import pytest

from bundles import as_bundle, tags_contents, world_bundle
from tacitrec import Event, Ranker, Recommender
from tacitrec_shared.format.settings import Settings

NOW = datetime(2026, 3, 1, tzinfo=UTC)
IDS = ["milk", "tea", "jam", "soap", "rice", "salt"]


def shop(**settings):
    return as_bundle(tags_contents(dict.fromkeys(IDS, ("grocery",)), settings=Settings(**settings)))


def ago(item_id, action, days):
    return Event(item_id, action, time=NOW - timedelta(days=days))


HISTORY = [
    ago("milk", "purchase", 9),
    ago("tea", "purchase", 1),
    ago("jam", "purchase", 30),
    ago("jam", "dislike", 20),
    ago("soap", "view", 9),
]


def shown(bundle, history=HISTORY, **options):
    return {item.item_id for item in Ranker(bundle).recommend(history, 10, now=NOW, **options)}


@pytest.mark.parametrize(
    ("gap", "again", "expected"),
    [
        (None, None, "rice salt"),
        (None, False, "rice salt"),
        (None, True, "milk tea soap rice salt"),
        (None, "only", "milk tea"),
        (7, None, "milk soap rice salt"),
        (7, False, "rice salt"),
        (7, True, "milk soap rice salt"),
        (7, "only", "milk"),
    ],
)
def test_again_keeps_the_least_gap_and_never_brings_a_dislike_back(gap, again, expected):
    assert shown(shop(repeat_after_days=gap), again=again) == set(expected.split())


def test_only_again_is_never_padded_in_any_mode(tmp_path):
    bundle = world_bundle()
    bought = set(bundle.item_ids[5:8])
    with Recommender(tmp_path, fallback_bundle=bundle) as rec:
        assert not rec.recommend(again="only")
        for item_id in bought:
            rec.record(item_id, "purchase")
        for mode in (None, *rec.modes):
            page = rec.recommend(10, mode=mode, again="only")
            assert {item.item_id for item in page} == bought, mode
            assert {item.reason.kind for item in page} == {"again"}, mode
        assert len(rec.recommend(again="only", exclude=[bundle.item_ids[5]])) == 2
        rec.personalize(False)
        assert not rec.recommend(again="only")


def test_an_action_that_weighs_nothing_hides_nothing_and_does_not_restart_the_gap():
    assert shown(shop(), [ago("rice", "hover", 0)]) == set(IDS)
    assert shown(shop(), [ago("rice", "hover", 0)], again="only") == set()
    history = [ago("milk", "purchase", 9), ago("milk", "hover", 0)]
    assert "milk" in shown(shop(repeat_after_days=7), history)
    assert "milk" not in shown(shop(), history)


@pytest.mark.parametrize("again", ["yes", "Only", 1, 0, ["only"]])
def test_a_wrong_again_is_named(again):
    with pytest.raises(ValueError, match="again must be"):
        shown(shop(), again=again)


def test_the_operator_says_which_actions_hide():
    bundle = shop(hiding_actions=["Purchase"])
    history = [*HISTORY, ago("rice", "click", 1), Event("salt", rating=5), ago("milk", "view", 0)]
    assert shown(bundle, history) == {"soap", "rice"}
    assert shown(bundle, history, again="only") == {"milk", "tea", "salt"}
    assert shown(shop(hiding_actions=["view"]), again="only") == {"soap"}
    assert shown(shop(hiding_actions=[])) == set(IDS) - {"jam"}
    with pytest.raises(ValueError, match="hiding_actions"):
        Settings(hiding_actions="purchase")
