"""The JavaScript SDK in Chromium's tabs, with IndexedDB, and a site and a collector on other origins."""

import base64
import subprocess
import time

import pytest
from flask import Flask, Response, request
from playwright.sync_api import sync_playwright

from bundles import tagged, world_bundle, world_bundle_path
from collectors import held
from conformance import sites
from javascript.apps import App, Thrown, script
from javascript.engines import CHROMIUM, need
from sites import make_site
from tacitrec_server.web.app import Server
from tacitrec_server.web.collect.app import Collector

# It is no secure context, as when a phone opens a laptop's address: no crypto.subtle, and no navigator.locks.
LAPTOP = "laptop.test"
LIKED = tagged(world_bundle(), "Korean")[:3]
STORIES = [
    "every key is replaced",
    "changed after signing",
    "timestamp: expired",
    "an old copy of the site",
    "timestamp: endless",
    "a changed bundle",
]


@pytest.fixture(scope="module")
def browser():
    need(CHROMIUM.exists(), f"Chromium at {CHROMIUM}")
    flags = [f"--host-resolver-rules=MAP {LAPTOP} 127.0.0.1", "--no-proxy-server"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=CHROMIUM, args=flags) as browser,
    ):
        yield browser


@pytest.fixture(scope="module")
def stories():
    """The conformance cases' sites, honest and hostile."""
    told = sites.cases(None, 0)
    return [base64.b64decode(text) for text in told["files"]], told["cases"]


@pytest.fixture(scope="module")
def origin(stories):
    """The app's own server. It also plays each story's site, at the step that a test has set."""
    app, (files, _) = Flask(__name__), stories

    @app.get("/")
    def page():
        headers = {"Content-Security-Policy": "sandbox allow-scripts"} if "denied" in request.args else {}
        return '<!doctype html><link rel="icon" href="data:,"><script src="app.js"></script>', headers

    @app.get("/app.js")
    def code():
        return Response(script("browser", "--format=iife"), mimetype="text/javascript")

    @app.get("/story/<path:path>")
    def story(path):
        step = server.step
        body = (
            files[step["site"][path]] + b" " * step["padding"].get(path, 0) if path in step["site"] else b""
        )
        status = step["statuses"].get(path, 200 if path in step["site"] else 404)
        return body, status, {"Cache-Control": "max-age=86400"}  # which an update must not rely on

    script("browser", "--format=iife")
    with Server(app) as server:
        yield server


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = make_site(tmp_path_factory.mktemp("site"), world_bundle_path())
    with site.serve() as server:
        yield site.root, server.url


@pytest.fixture
def new_tab(browser, origin):
    """The tabs of one test share their storage. Each has its Playwright `tab`."""
    with browser.new_context() as context:

        def new_tab(host=LAPTOP, query=""):
            tab = context.new_page()
            tab.goto(f"http://{host}:{origin.port}/{query}")
            app = App(lambda asked: tab.evaluate("asked => answer(asked)", asked))
            app.tab = tab
            assert app("return [!!crypto.subtle, !!navigator.locks]") == [host != LAPTOP] * 2
            return app

        yield new_tab


def test_a_reload_offline_gives_the_same_page_and_no_request_depends_on_the_history(new_tab, site):
    (root, url), app, requests = site, new_tab(), []
    app.tab.on("request", lambda each: requests.append((each.method, each.url, each.post_data, each.headers)))
    logs, now = [], time.time()  # pages are compared at one moment, since a history ages
    for place, liked in ("blank", []), ("used", LIKED):
        requests.clear()
        app.open(place, root, now, key=[7] * 32).update(url)
        app.like(*liked)
        page = app.page(seed=1)
        app.update(url)
        logs.append((page, requests[:]))
    assert logs[0][0] != logs[1][0] and logs[0][1] == logs[1][1]
    assert {method for method, *_ in requests} == {"GET"}
    app.tab.reload()
    app.tab.context.set_offline(True)
    assert app.open("used", root, now, key=[7] * 32).page(seed=1) == page and app("return page.personalized")
    with pytest.raises(Thrown, match=r"TransferError.*offline"):
        app.update(url)
    with pytest.raises(Thrown, match=r"StoreError.*another key"):
        app.open("used", root, key=[8] * 32)


@pytest.mark.parametrize("host", [LAPTOP, "127.0.0.1"])
def test_two_tabs_share_a_history(new_tab, site, host):
    root, url = site
    one, two = tabs = [new_tab(host).open("shared", root) for _ in range(2)]

    def in_time(app, condition):
        """A page does not read the storage, and hears of another tab's write by a message."""
        app(f"for (let n = 0; !({condition}); n++) {{ if (n > 3000) throw 'never'; await pause(); }}")

    for app in tabs:
        app("globalThis.pause = () => new Promise((go) => setTimeout(go, 10))")
    assert one.update(url) == two.call("rec.status")["bundleId"]
    assert two.page() and not two("return page.personalized")
    one.like(*LIKED)
    in_time(two, "(await rec.scores()).length && rec.store.view().events.length === 3")
    now = time.time()
    for app in tabs:
        app.set_clock(now)
    assert two.page(seed=1) == one.page(seed=1) and two("return page.personalized")
    for app in tabs:
        app.set_clock(None)

    written = [[f"{name}-{n}" for n in range(33)] for name in "ab"]  # past the end of a segment
    for app, ids in zip(tabs, written, strict=True):
        app("globalThis.writing = Promise.all(ids.map((id) => rec.record(id)))", ids=ids)
    for app in tabs:
        app("await writing")
    assert one.history() == two.history()
    assert [[each for each in one.history() if each[:2] == f"{name}-"] for name in "ab"] == written

    # A tab that is closed while it holds the lock does not keep it.
    one("await new Promise((held) => rec.store.mirror.write(() => new Promise(() => held())))")
    two("globalThis.writing = rec.forget(id)", id=LIKED[0])
    one.tab.close()
    two("await writing")
    assert new_tab(host).open("shared").history()[:2] == LIKED[1:]


def test_the_first_event_asks_the_browser_to_keep_the_store(new_tab):
    app = new_tab("127.0.0.1")
    app("globalThis.asked = 0; navigator.storage.persist = async () => ++asked")
    assert app.open("kept")("return asked") == 0
    app.like(*LIKED)
    assert app("return asked") == 1


def test_making_the_storage_on_a_server_lets_node_exit():
    code = script("browser", "--format=iife") + "sdk.storage();"
    subprocess.run(["node"], input=code, text=True, check=True, timeout=60)


def test_a_denied_store_still_gives_pages(new_tab, site):
    (root, url), app = site, new_tab(query="?denied")
    app.open("any", root).update(url)
    with pytest.raises(Thrown, match=r"StoreError.*SecurityError"):
        app.like(*LIKED)
    assert len(app.page()) == 10 and "SecurityError" in app.call("rec.status")["storeError"]


def test_a_full_store_still_gives_pages_and_is_used_once_it_has_room(new_tab, origin, site):
    (root, url), app = site, new_tab()
    tools, quota = app.tab.context.new_cdp_session(app.tab), {"origin": f"http://{LAPTOP}:{origin.port}"}
    app.open("full", root)
    tools.send("Storage.overrideQuotaForOrigin", quota | {"quotaSize": 1})
    app.update(url)
    assert "cannot write" in app.call("rec.status")["storeError"]
    with pytest.raises(Thrown, match=r"StoreError.*Quota"):
        app.like("lost")
    assert len(app.page()) == 10
    tools.send("Storage.overrideQuotaForOrigin", quota)
    app.like(*LIKED)
    app.update(url)
    assert len(app.open("full").page()) == 10 and app.history() == LIKED


def test_hostile_sites_are_refused_and_the_last_good_bundle_serves(new_tab, origin, stories):
    """One of each kind, through the browser's own fetch and cache. The conformance test runs them all."""
    (files, cases), app = stories, new_tab()
    updating = """
        globalThis.seconds = now;
        const outcome = await rec.update("/story").then(() => "installed", String);
        return [outcome, (await rec.recommend(1)).bundleId];"""
    kinds = {"installed": "installed", "refused": "BundleError", "unreachable": "TransferError"}
    for case in map({case["name"]: case for case in cases}.__getitem__, STORIES):
        app.open(case["name"], files[case["root"]])
        for origin.step in case["steps"]:
            step = origin.step
            outcome, serving = app(updating, now=step["now"])
            assert outcome.startswith(kinds[step["outcome"]]) and step["says"] in outcome, case["name"]
            assert serving == step["release"]["bundle_id"], case["name"]


def test_a_tab_contributes_and_withdraws_across_origins(new_tab, tmp_path):
    app, sent = new_tab("127.0.0.1").open("device"), []
    app.tab.on("request", lambda each: sent.append(each))
    with Collector(tmp_path / "inbox") as collector:
        app.tab.context.add_cookies(
            [{"name": "login", "value": "1", "url": collector.url, "sameSite": "Lax"}]
        )
        app.call("sharing.allow", {"history": True})
        app.like(*LIKED)
        assert not sent
        app.call("sharing.send", collector.url)
        assert held(tmp_path / "inbox") == {app.call("sharing.status")["contributorId"]: LIKED}
        new_tab("127.0.0.1").open("device").call("sharing.allow", {"history": False})
        app.call("sharing.send", collector.url)
        assert held(tmp_path / "inbox") == {}
    assert [each.method for each in sent] == ["POST"] * 2
    assert not {"cookie", "referer"} & {name for each in sent for name in each.all_headers()}
