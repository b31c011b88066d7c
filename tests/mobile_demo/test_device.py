"""The parts of the app that have no window."""

import json
from dataclasses import replace

import pytest

from bundles import world_bundle
from devices import shelf_bundle
from sites import catalog_of, make_site, tiny_bundle
from tacitrec import Bundle, BundleError, TransferError
from tacitrec_demo.device import PAGE_SIZE, Device, Feed
from tacitrec_demo.request_log import RequestLog
from tacitrec_demo.search import MAX_RESULTS, SearchIndex
from tacitrec_demo.taste import summarize
from tacitrec_server.data.inbox import contributions
from tacitrec_server.web.collect.app import Collector


@pytest.fixture
def device(tmp_path):
    device = Device(tmp_path, None, None, world_bundle())
    with device.rec:
        yield device


def ids(picks):
    return [pick.item_id for pick in picks]


def test_the_feed_keeps_each_page_in_order_and_repeats_nothing(device):
    feed = Feed(device)
    while not feed.ended:
        feed.load_page()
    assert sorted(ids(feed.picks)) == sorted(world_bundle().item_ids)
    for start in range(0, len(feed.picks), PAGE_SIZE):
        page = feed.picks[start].page
        assert page.mode == "adaptive" and ids(feed.picks[start : start + PAGE_SIZE]) == ids(page)


def test_a_reaction_changes_only_what_follows_it(device):
    feed = Feed(device)
    feed.load_page()
    before = feed.picks[:]
    device.react(before[2], "like")
    feed.rerank_after(before[2].item_id)
    assert feed.picks[:3] == before[:3] and len(set(ids(feed.picks))) == 3 + PAGE_SIZE
    assert feed.picks[3].tags[0] == before[2].tags[0] and before[2].title in feed.picks[3].reason
    assert (
        {pick.item_id for pick in feed.picks if pick.new} == set(ids(feed.picks)) - set(ids(before)) != set()
    )


def test_each_page_learns_how_far_it_was_seen(device):
    feed = Feed(device)
    feed.restart("accounts")  # where every place is drawn, and none is kept for the long tail
    feed.load_page()
    feed.load_page()
    for count in (4, PAGE_SIZE + 3, 2):
        feed.mark_seen(count)
    for place in (1, PAGE_SIZE):
        device.react(feed.picks[place], "like")
    pages = json.loads(device.rec.export())["pages"]
    assert sorted((page["seen"], page["clicked"]) for page in pages) == [(3, [0]), (PAGE_SIZE, [1])]


def test_a_release_without_the_chosen_mode_gets_the_default(tmp_path):
    site = make_site(tmp_path, "one")
    device = Device(tmp_path / "data", str(site.folder), site.folder / "root.json", world_bundle())
    with device.rec:
        feed = Feed(device)
        feed.restart("panel")
        assert feed.mode == "panel"
        device.update()
        feed.load_page()
        assert device.failure is None and feed.picks[0].page.mode == "adaptive"


def test_a_failed_update_is_kept_to_be_shown_and_its_requests_are_listed(tmp_path):
    site, other = make_site(tmp_path, "one"), make_site(tmp_path, name="other")
    device = Device(tmp_path / "data", str(site.folder), other.folder / "root.json", None)
    with device.rec:
        device.update()
        assert isinstance(device.failure, BundleError) and not device.ready
    timestamp = site.folder / "metadata" / "timestamp.json"
    assert (device.request_log.requests[-1].url, device.request_log.requests[-1].size) == (
        str(timestamp),
        timestamp.stat().st_size,
    )


def test_the_request_log_survives_a_torn_line(tmp_path):
    path = tmp_path / "requests.jsonl"
    RequestLog(path).add("first", 1)
    path.write_bytes(path.read_bytes() + b'\n["2026-\xff')
    RequestLog(path).add("second\n", 2)
    assert [(each.url, each.size) for each in RequestLog(path).requests] == [("first", 1), ("second\n", 2)]


def test_only_the_request_that_failed_is_listed_as_failed(tmp_path):
    site = make_site(tmp_path, "one")
    with site.serve() as server:
        device = Device(tmp_path / "data", server.url, site.folder / "root.json", None)
        device.update()
    with device.rec:
        device.update()
    assert isinstance(device.failure, TransferError)
    *earlier, last = device.request_log.requests
    assert last.failed and earlier and not any(each.failed for each in earlier)
    assert RequestLog(tmp_path / "data" / "requests.jsonl").requests == device.request_log.requests


def test_the_mode_outlasts_a_restart_and_a_tag_filters_every_page(device):
    Feed(device).restart("popular")
    feed = Feed(device)
    assert feed.mode == "popular"
    feed.tag = "Thai"
    while not feed.ended:
        feed.load_page()
    bundle = world_bundle()
    assert set(ids(feed.picks)) == {each for each in bundle.item_ids if "Thai" in bundle.item(each).tags}
    (device.data_dir / "mode").write_bytes(b"\xff")
    assert Feed(device).mode == "adaptive"


def test_undoing_a_forget_puts_back_the_same_events(device):
    first, second = world_bundle().item_ids[:2]
    for item_id, action in ((first, "dislike"), (second, "like"), (first, "like")):
        device.rec.record(item_id, action)
    before = device.rec.history()
    undo = device.forget(first)
    assert device.opinions() == {second: "like"}
    undo()
    assert device.rec.history() == before
    assert device.opinions() == {first: "like", second: "like"}


@pytest.mark.parametrize("name", ["Fans of JAZZ00", "Music, like JAZZ00", "Fans of JAZZ00…"])
def test_a_group_is_not_named_as_the_reason_for_the_item_that_it_is_named_after(tmp_path, name):
    (tmp_path / "one.bundle").write_bytes(shelf_bundle(accounts={name: "jazz"}))
    device = Device(tmp_path / "data", None, None, tmp_path / "one.bundle")
    with device.rec:
        reasons = {pick.title: pick.reason for pick in device.picks(device.rec.recommend(mode="accounts"))}
    assert reasons["JAZZ00"] == "Liked by a group that shares a taste" and name in reasons["JAZZ01"]


def bundle_of(tmp_path, catalog):
    (tmp_path / "one.bundle").write_bytes(tiny_bundle(catalog=catalog))
    return Bundle.load(tmp_path / "one.bundle")


def test_a_taste_is_the_tags_that_set_the_likes_apart(tmp_path):
    tags = {f"drama-{n}": "film drama" for n in range(20)} | {f"horror-{n}": "film horror" for n in range(3)}
    tags |= {"a": "film drama cartoon space", "b": "film cartoon toys", "c": "film cartoon toys"}
    bundle = bundle_of(tmp_path, catalog_of(tags))
    opinions = dict.fromkeys(["a", "b", "gone", "c"], "like") | dict.fromkeys(
        ["horror-0", "horror-1"], "dislike"
    )
    taste = summarize(bundle, opinions)
    assert list(taste.tags.items()) == [("cartoon", 3), ("toys", 2)]
    assert (ids(taste.liked), taste.disliked, taste.avoided) == (["c", "b", "a"], 2, ["horror"])
    assert list(summarize(bundle, {"a": "like"}).tags) == ["space", "cartoon", "drama"]
    assert summarize(bundle, {}).tags == summarize(bundle, {"b": "like", "c": "dislike"}).tags == {}


def test_search_puts_titles_before_tags():
    index = SearchIndex(world_bundle())
    in_title = ["Thai" in each.title for each in index.find("thai")]
    assert in_title == sorted(in_title, reverse=True) and set(in_title) == {True, False}
    assert {each.tags[0] for each in index.find(" curry  indian")} == {"Indian"}
    assert len(index.find("")) == MAX_RESULTS and index.find(".*") == []


def test_search_ignores_case_accents_and_punctuation(tmp_path):
    found = {
        "Walled In": ["walled"],
        "WALL·E": ["walle", "wall-e", "Wall E"],
        "Crêpes & Jam": ["CREPES", "crepes & jam"],
        "Ocean’s Eleven": ["oceans", "ocean's"],
        "Łódź": ["lodz"],
        "!!!": ["!!!"],
    }
    catalog = replace(catalog_of({str(n): "" for n in range(len(found))}), titles=list(found))
    index = SearchIndex(bundle_of(tmp_path, catalog))
    for title, queries in found.items():
        assert {index.find(query)[0].title for query in queries} == {title}


def test_search_leaves_out_withdrawn_and_expired_items(tmp_path):
    catalog = replace(catalog_of({f"jazz-{n}": "jazz" for n in range(3)}), expires=[None, 1.0, None])
    site = make_site(tmp_path, tiny_bundle(catalog=catalog))
    site.catalog(withdraw=["jazz-0"])
    assert ids(SearchIndex(site.device(tmp_path / "data").update(site.folder)).find("jazz")) == ["jazz-2"]


def test_a_withdrawal_that_does_not_arrive_is_logged_as_failed_and_goes_at_the_next_start(tmp_path):
    with Collector(tmp_path / "inbox") as collector:
        device = Device(tmp_path / "data", None, None, world_bundle(), collector.url)
        device.outbox.sharing.allow(history=True)
        device.rec.record("recipe-1", "like")
        device.outbox.send()
    with device.rec:
        device.outbox.sharing.allow(history=False)
        device.outbox.send()
        assert device.outbox.failure and device.outbox.withdrawing()
    assert list(contributions(tmp_path / "inbox"))
    with Collector(tmp_path / "inbox") as collector:
        device = Device(tmp_path / "data", None, None, world_bundle(), collector.url)
        with device.rec:
            device.outbox.send()
    assert not list(contributions(tmp_path / "inbox"))
    logged = [(each.sent, each.failed) for each in device.request_log.requests]
    assert logged == [(True, False), (True, True), (True, False)]
