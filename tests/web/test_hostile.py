"""The conformance cases' hostile sites, served to the app over plain HTTP.

All of them take a minute, so that is left to TACITREC_ALL_SITES=1. The SDK's own tests run all in Chromium.
"""

import os

from flask import Flask, Response

from conformance.sites_publisher import START, Publisher
from conformance.sites_stories import STORIES
from tacitrec_server.demo.web_build import build_app
from tacitrec_server.demo.web_serve import add_app
from tacitrec_server.web.app import Server
from web.visitor import PHONE_HOST

USUAL = (
    "changed after signing",
    "an old copy of the site",
    "a changed bundle",
    "an error is not a missing root",
)
NOTICES = {"installed": None, "refused": "An update was refused", "unreachable": "Can’t reach the server"}
# The steps are many, so the page makes each one's clicks itself, and paints nothing.
SCRIPT = f"""
    window.now = {START};
    window.Date = class extends Date {{
        constructor(...given) {{ super(...(given.length ? given : [now * 1000])) }}
        static now() {{ return now * 1000 }}
    }};
    const one = (selector) => document.querySelector(selector);
    const all = (selector) => [...document.querySelectorAll(selector)].map((each) => each.textContent);
    let changed = () => {{}};
    new MutationObserver(() => changed()).observe(document, {{ subtree: true, attributes: true }});
    const until = async (selector, text = "") => {{
        while (!one("main[aria-busy=false]") || !one(selector)?.textContent.includes(text)) {{
            await new Promise((done) => (changed = done));
        }}
        return one(selector);
    }};
    window.look = async (time, update) => {{
        now = time;
        document.body.hidden = true;
        (await until("nav:not([hidden]), .welcome")).querySelector("header button")?.click();
        (await until("nav:not([hidden]) [href='#privacy']")).click();
        if (update) (await until("[data-key=update]", "Check for")).click();
        await until("[data-key=update]", "Check for");
        const [facts, words] = [all("dd"), one("main").textContent];
        one("[href='#feed']").click();
        await until("h1", "Your feed");
        return [facts, words, all(".notice strong")[0] ?? null, all(".card .open")];
    }};
"""


def test_each_hostile_site_is_refused_and_the_last_good_bundle_serves(visit):
    stories = {}
    for name in STORIES if os.environ.get("TACITREC_ALL_SITES") else USUAL:
        STORIES[name](site := Publisher())
        if any(step["outcome"] != "installed" for step in site.steps):
            stories[name] = site.steps
    step = site.steps[0]
    app = add_app(Flask(__name__, static_folder=None), build_app(site.root, ""))

    @app.get("/<folder>/<name>")
    def answer(folder, name):
        path = f"{folder}/{name}"
        body = step["site"].get(path, b"") + b" " * step["padding"].get(path, 0)
        return Response(body, step["statuses"].get(path, 200 if path in step["site"] else 404))

    def check(name, update):
        facts, words, notice, titles = me.page.evaluate("given => look(...given)", [step["now"], update])
        release = step["release"]
        assert (name, notice) == (name, NOTICES[step["outcome"]])
        assert step["says"] in words and release["bundle_id"] in facts, name
        assert ("new-0" if release["catalog_version"] else f"Release {release['number']}") in titles, name

    with Server(app) as server:
        origin = server.url.replace("127.0.0.1", PHONE_HOST)
        me = visit(origin, script=SCRIPT, clock=False)
        tools = me.page.context.new_cdp_session(me.page)
        for name, steps in stories.items():
            me.idle()
            tools.send(
                "Storage.clearDataForOrigin", {"origin": origin, "storageTypes": "indexeddb,local_storage"}
            )
            step = steps[0]
            me.page.reload()
            for number, step in enumerate(steps):  # noqa: B007 - `answer` and `check` read it
                check(name, update=number > 0)
        me.page.reload()
        check("after a reload", update=False)
    assert stories.keys() >= set(USUAL)
