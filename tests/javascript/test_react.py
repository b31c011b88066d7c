"""The React hooks in Chromium, over a `Recommender` in a Worker."""

import json

import pytest
from flask import Flask

from devices import shelf_bundle
from javascript.engines import build, chromium, need_node
from tacitrec_server.web.app import Server

IDS = "items.map((item) => item.itemId)"
COUNT_PERSISTS = "globalThis.persists = 0; navigator.storage.persist = async () => ++persists"


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    need_node()
    public = tmp_path_factory.mktemp("public")
    (public / "index.html").write_text('<!doctype html><body><script src="react.js"></script>')
    (public / "shipped.bundle").write_bytes(shelf_bundle())
    build("test/apps/react.js", "--platform=browser", f"--outfile={public / 'react.js'}")
    with Server(Flask(__name__, static_folder=public, static_url_path="")) as server, chromium() as browser:
        yield browser, f"{server.url}/index.html"


@pytest.fixture
def tab(app):
    browser, url = app
    with browser.new_context() as context:
        context.add_init_script(COUNT_PERSISTS)
        (tab := context.new_page()).goto(url)
        yield tab


def settled(tab, action, condition="true"):
    """The feed's ids, once the action has been rendered and nothing is on its way."""
    tab.evaluate(f"async () => {{ rendered.length = 0; await {action} }}")
    tab.wait_for_function(f"rendered.length && !feed.loading && !similar.loading && {condition}")
    return tab.evaluate(f"feed.{IDS}")


def test_a_feed_keeps_its_place_grows_and_teaches_the_multileaver(tab):
    first = settled(tab, "show({ itemId: 'jazz-01' })")
    assert len(first) == 4 and {each[:4] for each in tab.evaluate(f"similar.{IDS}")} == {"jazz"}
    texts = tab.evaluate("feed.items.map((item) => `${item.title}: ${item.reason.text}`)")
    assert tab.locator("button").all_inner_texts() == texts
    assert settled(tab, "show({ itemId: 'jazz-01' })") == first  # equal options, in new objects
    both = settled(tab, "[feed.more(), feed.more()]", "feed.items.length > 4")
    assert both[:4] == first and len(set(both)) == len(both) == 8
    assert tab.evaluate("persists") == 0
    tab.locator("button").nth(5).click()
    tab.evaluate("feed.shown(6)")
    exported = json.loads(tab.evaluate("rec.export()"))
    assert [event["item_id"] for event in exported["events"]] == [both[5]]
    assert [(page["clicked"], page["seen"]) for page in exported["pages"]] == [([1], 2)]
    assert {view["item_id"] for view in exported["ignored"]} == set(both[:5])
    assert tab.evaluate(f"[feed.{IDS}, persists]") == [both, 1]
    again = settled(tab, "feed.refresh()", "feed.items.length === 4")
    assert both[5] not in again


def test_no_render_shows_a_page_of_other_conditions(tab):
    settled(tab, "show({ itemId: 'jazz-01', where: { tags: 'jazz' } })")
    page = settled(tab, "show({ itemId: 'crime-01', where: { tags: { not: 'jazz' } } })")
    assert len(page) == 4 and {each[:5] for each in tab.evaluate(f"similar.{IDS}")} == {"crime"}
    assert not [each for _, shown in tab.evaluate("rendered") for each in shown if each.startswith("jazz")]
    assert settled(tab, "show({ itemId: 'jazz-01', where: { colour: 'red' } })") == []
    assert "colour" in tab.evaluate("feed.error.message")
    with tab.expect_event("pageerror") as thrown:
        tab.evaluate("show({ itemId: 'jazz-01', where: { tags: () => true } })")
    assert "must be data" in thrown.value.message


def test_pages_and_errors_cross_the_worker_whole(tab):
    story = """async () => {
        const page = await rec.recommend(4), caught = (promise) => promise.catch((error) => error);
        await rec.record(page[1].itemId, "like", { page });
        return [
            JSON.parse(await rec.export()).pages[0].page_id === page.id,
            page[0].reason instanceof sdk.Reason,
            await caught(rec.recommend(-1)) instanceof RangeError,
            (await caught(rec.recommend(1, { where: { tags: () => true } }))).name,
            String(await caught(connect(new Worker("missing.js")).status())),
        ] }"""
    lost = "Error: the worker failed: its script did not load"
    assert tab.evaluate(story) == [True, True, True, "DataCloneError", lost]
