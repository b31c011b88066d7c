"""Mutes, locales and caps on a `Recommender`. tests/javascript/test_merge.py has mutes on two devices."""

from collections import Counter
from contextlib import ExitStack
from datetime import UTC, date, datetime, timedelta

import pytest

import tacitrec
from bundles import as_bundle, tags_contents
from devices import Clock, everything_in, ids, shelf_bundle
from javascript.apps import Thrown, in_node
from tacitrec import Recommender
from tacitrec_shared.format.archive import SDK_VERSION
from tacitrec_shared.format.catalog import Catalog

JAZZ = {"tags": "jazz"}


@pytest.fixture
def start(tmp_path):
    (path := tmp_path / "shipped.bundle").write_bytes(shelf_bundle())
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            Recommender(tmp_path / "data", **{"fallback_bundle": path, "clock": Clock(), **options})
        )


def every_page(rec):
    pages = [
        rec.recommend(mode=mode, seed=seed, pins={"jazz-09": 0}) for mode in rec.modes for seed in range(3)
    ]
    return [*pages, rec.ask(20), rec.similar("jazz-01"), rec.rerank(["jazz-05", "crime-05"])]


def has_jazz(page):
    return any(item_id.startswith("jazz") for item_id in ids(page))


def test_a_mute_holds_in_every_call_and_process_until_it_is_taken_back(start):
    rec, other = start(rankers={"mine": lambda *_: ["jazz-07", "crime-07"]}), start()
    rec.record("jazz-01", "like")
    assert all(map(has_jazz, every_page(other)))
    rec.mute(JAZZ)
    rec.mute({"tags": ["Jazz"]})
    assert len(rec.mutes()) == 1
    for each in (rec, other, start()):
        assert all(page and not has_jazz(page) for page in every_page(each))
    rec.personalize(False)
    assert not any(map(has_jazz, every_page(rec)))
    rec.personalize(True)
    other.unmute(JAZZ)
    assert rec.mutes() == [] and all(map(has_jazz, every_page(rec)))


def test_mutes_outlast_forgetting_and_retention_and_go_with_a_reset(start, tmp_path):
    rec = start(retention=timedelta(days=1), clock=(clock := Clock()))
    for where in (wheres := [JAZZ, {"tags": ["vegan", "crime"]}]):
        rec.mute(where)
    rec.record("jazz-01")
    rec.forget("crime-01")
    clock.advance(days=2)
    rec.mutes()[0]["tags"] = "grill"
    assert (rec.history(), rec.mutes()) == ([], wheres)
    assert start(key=bytes(32)).mutes() == wheres and b"vegan" not in everything_in(tmp_path / "data")
    (rec := start(key=bytes(32))).reset()
    assert rec.mutes() == []


@pytest.mark.parametrize("where", [{}, "jazz", {"tags": len}, {"tags": []}, {"colour": "red"}], ids=str)
def test_a_mute_that_cannot_be_kept_is_refused(start, where):
    with pytest.raises(ValueError):
        (rec := start()).mute(where)
    assert rec.mutes() == []


def test_a_mute_waits_for_a_bundle_and_one_on_a_lost_column_costs_no_page(start):
    (rec := start(fallback_bundle=None)).mute({"out": {"min": date(2020, 1, 1)}, "sku": {2**60}})
    assert rec.mutes() == [{"out": {"min": "2020-01-01"}, "sku": [str(2**60)]}]
    assert len(start().recommend()) == 10


def test_caps_hold_on_every_page(start):
    rec, caps = start(), {"reranking": {"caps": {"tags": 3}}}
    rec.record("jazz-01", "like", time=datetime(2020, 1, 1, tzinfo=UTC))
    rec.record("jazz-02", "like")
    pages = [rec.recommend(mode=mode, seed=seed, **caps) for mode in rec.modes for seed in range(12)]
    for page in [*pages, rec.similar("jazz-01", **caps)]:
        assert len(page) == 10 and max(Counter(item.tags for item in page).values()) == 3


def test_javascript_mutes_and_both_pick_titles_by_locale(start, tmp_path):
    columns = {"title_de": ["Eins", None, "Drei"]}
    catalog = Catalog(list("abc"), ["One", "Two", "Three"], [("x",), ("x",), ("y",)], [None] * 3, columns)
    contents = tags_contents(dict.fromkeys("abc", "x"), catalog=catalog)
    titles = [item.title for item in start(fallback_bundle=as_bundle(contents), locale="de-AT").recommend()]
    assert sorted(titles) == ["Drei", "Eins", "Two"]
    with pytest.raises(ValueError, match="locale"):
        start(locale="../de")
    opening = """globalThis.rec = await sdk.Recommender.open({
        storage: sdk.storage(place), fallbackBundle: Uint8Array.from(bytes), locale: "de-AT" })"""
    pages = """const pages = [await rec.ask(), await rec.similar("a"), await rec.rerank(["b", "c"])];
        for (const mode of rec.modes) pages.push(await rec.recommend(3, { mode }));
        return [...new Set(pages.flat().map((item) => item.title))].sort()"""
    with in_node(tmp_path) as app:
        app(opening, place=tmp_path / "js", bytes=list(contents.to_bytes()))
        assert app(pages) == ["Drei", "Eins", "Two"]
        with pytest.raises(Thrown, match="no column"):
            app.call("rec.mute", {"colour": "red"})
        app.call("rec.mute", {"tags": "y"})
        app(opening, place=tmp_path / "js", bytes=list(contents.to_bytes()))
        assert app(pages) == ["Eins", "Two"]
        assert app("return sdk.VERSION") == tacitrec.__version__ == SDK_VERSION
