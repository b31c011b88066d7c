"""A condition is honoured or it raises. Mutes and caps hold in every call, and titles follow the locale."""

import json
import math
import re
from collections import Counter
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pytest

from bundles import as_bundle, reactions, tags_contents, world_bundle
from tacitrec import Event, Ranker, Reason
from tacitrec._ranking.conditions import checked_mute

TAGS = {
    "a": ["Toys > Outdoor"],
    "b": ["Toys > Outdoor > Balls"],
    "c": ["Toys > Indoor", "Home & Garden"],
    "d": ["Sport", "Home"],
}
COLUMNS = {
    "allergen": [("nuts",), ("dairy", "soy"), None, ("Soy",)],
    "label": ["Milk and nuts.", "Smith, Jones", "Smith", "GROSSE"],
    "price": [4.5, 12.0, 2.0, None],
    "worth": ["4.50 USD", "12 USD", "2 USD", "40 USD"],
    "stocked": [True, False, True, None],
    "seller": ["9007199254740993", "9007199254740992", "9007199254740993", "7"],
    "published": ["2024-01-05", "2024-12-31T23:30:00Z", "2025-01-01", None],
    "title_de": ["Drachen, bunt", "Ball", None, None],
    "title_de_AT": [None, "Wuchtel", None, None],
}


@pytest.fixture(scope="module")
def shop():
    contents = tags_contents(TAGS)
    return Ranker(as_bundle(replace(contents, catalog=replace(contents.catalog, columns=COLUMNS))))


def shown(page):
    return "".join(sorted(item.item_id for item in page))


async def later(cell):
    return False


@pytest.mark.parametrize(
    ("column", "condition", "expected"),
    [
        *(
            ("allergen", {"not": each}, "cd")
            for each in (
                "nuts, dairy",
                "nuts|dairy",
                "Nuts and dairy",
                ["nuts ", "dairy;"],
                '["nuts", "dairy"]',
            )
        ),
        ("allergen", {"not": "nuts "}, "bcd"),
        ("allergen", {"not": ""}, "abcd"),
        ("allergen", "nuts, dairy", "ab"),
        ("allergen", None, "c"),
        ("label", {"not": "nuts"}, "bcd"),
        ("label", "smith, jones", "b"),
        ("label", "jones", "b"),
        ("label", "Große", "d"),
        ("tags", {"not": "Toys"}, "d"),
        ("tags", {"not": "toys>outdoor"}, "cd"),
        ("tags", {"not": "Outdoor"}, "cd"),
        ("tags", {"not": "Home & Garden"}, "abd"),
        ("tags", "Toys", "abc"),
        ("price", {"min": 4.5, "max": None}, "ab"),
        ("price", {"min": None}, "abcd"),
        ("price", {"max": Decimal("4.5"), "min": -math.inf}, "ac"),
        ("price", ["12", np.float32(4.5)], "ab"),
        ("stocked", "Yes", "ac"),
        ("seller", {"not": 9007199254740993}, "bd"),
        ("seller", np.int64(9007199254740992), "b"),
        ("seller", 7.0, "d"),
        ("published", {"min": "2025-01-01"}, "c"),
        ("published", {"max": date(2024, 12, 31)}, "ab"),
        ("published", {"min": datetime(2024, 12, 31, 23, 30, tzinfo=UTC)}, "bc"),
        ("published", {"not": date(2024, 12, 31)}, "acd"),
    ],
)
def test_a_condition_is_honoured(shop, column, condition, expected):
    assert shown(shop.recommend([], where={column: condition})) == expected


@pytest.mark.parametrize(
    ("column", "condition", "message"),
    [
        *(
            ("allergen", {"not": each}, "a value or a flat list")
            for each in (str.isalpha, re.compile("nuts"), {"nuts": True}, b"nuts", [["nuts"]], [len])
        ),
        ("allergen", re.compile("nuts"), "a value or a flat list"),
        ("allergen", {"nor": "nuts"}, "takes 'not', 'min' or 'max'"),
        ("stocked", later, "must answer at once"),
        ("stocked", {"not": "maybe"}, "holds numbers"),
        ("price", "<3", "holds numbers"),
        ("worth", "<3", "To compare"),
        ("worth", {"max": 3}, "need a column of numbers or dates"),
        ("price", {"min": math.nan}, "NaN"),
        ("price", {"not": math.nan}, "NaN"),
        ("seller", {"not": 9007199254740993.0}, "too large to be exact"),
        ("published", {"min": 2025}, "holds dates"),
        ("published", {"min": "2025-02-30"}, "holds dates"),
        ("published", {"min": datetime(2025, 1, 1, tzinfo=UTC).replace(tzinfo=None)}, "time zone"),
    ],
)
def test_or_else_it_raises(shop, column, condition, message):
    with pytest.raises(ValueError, match=message):
        shop.recommend([], where={column: condition})


def test_a_mute_holds_in_every_call_and_beats_pins(shop):
    muted = [{"label": "nuts"}, {"tags": "Toys", "price": {"max": 3}}, {"a column that has gone": 1}]
    for mode in shop.bundle.modes:
        assert shown(shop.recommend([], mode=mode, muted=muted, pins={"a": 0})) == "bd"
    assert shown(shop.ask([], muted=muted)) == shown(shop.similar("unknown", muted=muted)) == "bd"
    assert shown(shop.similar("b", muted=muted)) == "d"
    assert shown(shop.rerank([], [*"abcdz"], muted=muted, pins={"c": 0})) == "bdz"
    assert shown(shop.recommend([], muted=muted[:1])) == "bcd"


def test_a_mute_is_json_in_one_spelling(shop):
    given = {"tags": {"b", "a"}, "day": {"min": date(2025, 1, 2), "max": None}, "id": 2**60}
    stored = '{"day": {"min": "2025-01-02"}, "id": ["1152921504606846976"], "tags": ["a", "b"]}'
    assert json.dumps(checked_mute(given)) == json.dumps(checked_mute(json.loads(stored))) == stored
    for wrong in ({}, {"tags": []}, {"tags": len}, {"price": {"min": None}}, {"price": {"max": math.inf}}):
        with pytest.raises(ValueError, match="mute"):
            checked_mute(wrong)
    with pytest.raises(ValueError, match="no column"):
        shop._checked_mute({"tag": "Toys"})


def test_caps_hold_in_every_mode_and_in_similar():
    ranker, history = Ranker(world_bundle()), reactions("Thai")
    capped = {"reranking": {"caps": {"course": 2}}}
    courses = {ranker.bundle.item(each).columns["course"] for each in ranker.bundle.item_ids}
    pages = [ranker.recommend(history, 99, mode=mode, **capped) for mode in ranker.bundle.modes]
    pages += [
        ranker.similar(each, 99, **capped) for each in ("recipe-1", ["recipe-1", "recipe-2"], "unknown")
    ]
    for page in pages:
        counts = Counter(ranker.bundle.item(item.item_id).columns["course"] for item in page)
        assert counts == dict.fromkeys(courses, 2), page.mode


@pytest.mark.parametrize(
    ("locale", "titles"),
    [
        ("de", ["Drachen, bunt", "Ball", "c"]),
        ("de-AT", ["Drachen, bunt", "Wuchtel", "c"]),
        ("de_CH.UTF-8", ["Drachen, bunt", "Ball", "c"]),
        ("fr", ["a", "b", "c"]),
    ],
)
def test_titles_follow_the_locale_and_fall_back(shop, locale, titles):
    ranker = Ranker(shop.bundle, locale=locale)
    assert [item.title for item in ranker.rerank([], [*"abc"], keep=1)] == titles
    assert [shop.bundle.item(each, locale).title for each in "abc"] == titles
    assert ranker.similar(["b", "a"])[0].reason.parts["title"] in titles[:2]
    with pytest.raises(ValueError, match="language tag"):
        Ranker(shop.bundle, locale="German please")


def test_an_app_can_translate_every_reason():
    ranker, history = Ranker(world_bundle()), [*reactions("Thai"), Event("gone", "like", tags=("Korean",))]
    marked = {key: f"<{text}>" for key, text in Reason.TEMPLATES.items()}
    for mode in ranker.bundle.modes:
        for item in ranker.recommend(history, 30, mode=mode, again=True):
            assert item.reason.translate({}) == item.reason.text
            assert item.reason.translate(marked) == f"<{item.reason.text}>"
    boosted = ranker.similar("recipe-1", 1, boosts=[({"tags": "Thai"}, 1e9)])[0].reason
    german = {"promoted": "Anzeige", "similar": lambda parts: f"Wie {parts['title']}"}
    assert boosted.translate(german) == f"Anzeige. Wie {ranker.bundle.item('recipe-1').title}"
