"""`tacitrec/react-native` in Node, with real SQLite and real HTTP behind Expo's modules. No phone is used."""

import json
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest
from flask import Flask, redirect, request, send_from_directory

from collectors import held
from javascript.apps import Thrown, in_node
from javascript.engines import PACKAGE
from sites import make_site
from tacitrec_server.web.app import Server
from tacitrec_server.web.collect.app import Collector

EXPO = [f"--alias:{name}=./test/apps/expo.ts" for name in ("expo-sqlite", "expo-crypto", "expo/fetch")]
BUILD = *EXPO, "--platform=node", "--format=esm", f"--define:PACKAGE_JSON={json.dumps(str(PACKAGE / 'x'))}"
OPEN = """globalThis.rec = await sdk.openRecommender({
    storage: sdk.sqliteStorage(path), trustedRoot: root, key: Uint8Array.from(Array(32).keys()) });
    globalThis.sharing = new sdk.Sharing(rec)"""


@pytest.fixture
def phone(tmp_path):
    return lambda: in_node(tmp_path, "native", *BUILD)


@pytest.fixture
def site(tmp_path):
    """It also redirects from /moved to itself, and keeps the requests that it gets."""
    made, app = make_site(tmp_path, "one"), Flask(__name__)
    site = SimpleNamespace(folder=made.folder, root=made.root, requests=[])
    app.before_request(lambda: site.requests.append((request.path, dict(request.headers))))
    app.get("/<path:path>", endpoint="file")(lambda path: send_from_directory(site.folder, path, max_age=999))
    app.route("/moved/<path:path>", methods=["GET", "POST"])(lambda path: redirect(f"/{path}", 307))
    with Server(app) as server:
        site.url = server.url
        yield site


def test_a_phone_updates_shares_and_keeps_its_page_across_a_restart(phone, site, tmp_path):
    opening = {"path": tmp_path / "phone.db", "root": site.root.decode()}
    with phone() as app, Collector(tmp_path / "inbox") as collector:
        app(OPEN, **opening)
        app.update(site.url)
        app.call("sharing.allow", {"history": True})
        app.like("jazz-1")
        app.call("sharing.send", collector.url)
        page = app.page(3, mode="accurate")
    assert list(held(tmp_path / "inbox").values()) == [["jazz-1"]]
    sent = {
        (each["Cache-Control"], each["If-None-Match"], each["If-Modified-Since"]) for _, each in site.requests
    }
    assert sent == {("no-cache, no-store", '"-"', "Thu, 01 Jan 1970 00:00:00 GMT")}
    with phone() as app:
        app(OPEN, **opening)
        assert (app.history(), app.page(3, mode="accurate")) == (["jazz-1"], page)
    with closing(sqlite3.connect(tmp_path / "phone.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_no_redirect_is_followed(phone, site, tmp_path):
    with phone() as app:
        app(OPEN, path=tmp_path / "phone.db", root=site.root.decode())
        app.call("sharing.allow", {"history": True})
        app.like("jazz-1")
        for method in ("rec.update", "sharing.send"):
            with pytest.raises(Thrown, match=r"TransferError.*redirect"):
                app.call(method, f"{site.url}/moved")
        app("""const { memoryStorage, randomBytes } = sdk;
            const core = await sdk.Recommender.open({ storage: memoryStorage(), randomBytes });
            globalThis.sharing = new sdk.Sharing(core);
            await sharing.allow({ history: true });
            await core.record("jazz-1")""")
        with pytest.raises(Thrown, match="tacitrec/react-native"):
            app.call("sharing.send", f"{site.url}/moved")
        assert [path[:7] for path, _ in site.requests] == ["/moved/"] * 2
        app("await new sdk.Sharing(rec, { fetch }).send(url).catch(() => {})", url=f"{site.url}/moved")
        assert site.requests[-1][0][:7] != "/moved/"  # so the engine's own fetch would have been caught


def test_the_storage_is_a_map_and_its_file_keeps_nothing_that_was_replaced(phone, tmp_path):
    story = """const storage = sdk.sqliteStorage(path), model = new Map(), text = new TextDecoder();
        let state = 1;
        const below = (count) => (state = (state * 48271) % 2147483647) % count;
        for (let n = 0; n < 400; n++) {
            const key = ["a_", "a%", "A/", "é'"][below(4)] + below(60);
            const value = `<${n}>`.repeat(1 + below(150));
            if (below(3)) model.set(key, value), await storage.set(key, Buffer.from(` ${value}`).subarray(1));
            else model.delete(key), await storage.delete(key);
        }
        const stored = {};
        for (const key of await storage.keys("")) stored[key] = text.decode(await storage.get(key));
        return [Object.fromEntries(model), stored, await storage.keys("a_"), await storage.get("none")]"""
    with phone() as app:
        model, stored, keys, missing = app(story, path=tmp_path / "phone.db")
        with pytest.raises(Thrown, match="StoreError"):
            app(
                "await (await sdk.openRecommender({ storage: sdk.storage(path) })).record('a')", path=tmp_path
            )
    assert stored == model and missing is None
    assert sorted(keys) == sorted(key for key in model if key.startswith("a_"))
    data = b"".join(path.read_bytes() for path in tmp_path.glob("phone.db*"))
    assert {n for n in range(400) if b"<%d>" % n in data} == {
        int(v[1 : v.index(">")]) for v in model.values()
    }
