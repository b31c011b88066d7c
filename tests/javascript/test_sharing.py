"""`tacitrec/sharing` in Node, against the real collector. test_browser.py sends from a tab."""

import json
import random
import re
import shutil
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from bundles import tagged, world_bundle, world_bundle_path
from collectors import answering, held, relay_to
from javascript.apps import Thrown, in_node
from javascript.engines import build, need_node
from sites import catalog_of, files_of, make_site, tiny_bundle
from tacitrec import Recommender
from tacitrec.sharing import Sharing
from tacitrec_server.data.inbox import bit_counts, contributions
from tacitrec_server.experiments import Side, start, stop
from tacitrec_server.web.collect.app import Collector
from tacitrec_server.web.collect.limits import Limits

KEY = list(range(32))
UNLIMITED = Limits(rate=10**6, contributor_rate=10**6)


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with in_node(tmp_path_factory.mktemp("node")) as app:
        yield app


@pytest.fixture
def inbox(tmp_path):
    return tmp_path / "inbox"


@pytest.fixture
def relay(inbox):
    with Collector(inbox, limits=UNLIMITED) as collector, relay_to(collector) as relay:
        yield relay


@pytest.fixture
def app(node, tmp_path):
    return node.open(tmp_path / "device")


def items(inbox):
    return list(held(inbox).values())


def test_only_the_sharing_entry_holds_code_that_sends():
    need_node()
    assert '"POST"' in build("src/sharing/index.ts")
    assert not re.search(r'"POST"|src/sharing/', build("src/index.ts"))


def test_only_what_was_recorded_since_consent_goes_and_the_preview_is_the_wire(app, relay, inbox):
    app.like("before")
    assert app.call("sharing.send", relay.url) == app.call("sharing.preview") == relay.wire == []
    app.call("sharing.allow", {"history": True})
    imported = json.loads(app.call("rec.export").replace("before", "imported"))
    imported["events"][0]["label"] = app("return rec.store.mirror.consent.contribution.label")
    app.call("rec.importHistory", json.dumps(imported))
    app("await rec.record('café 🍐', 'rate', { rating: 4.5, time: new Date(1234) })")
    app.like("x" * 1001, "a\0b", "half \ud83d", "after")  # the collector would refuse the first three
    preview = app.call("sharing.preview", relay.url)
    assert app.call("sharing.send", relay.url + "/") == preview
    assert [each["body"].encode() for each in preview] == relay.bodies
    assert not re.search(rb"(?i)cookie|referer|authorization|tacitrec", relay.wire[0])
    ((contributor, events),) = contributions(inbox)
    assert (events[0], events[1][:2], len(events)) == (("café 🍐", "rate", 4.5, 1234), ("after", "like"), 2)
    status = app.call("sharing.status")
    assert (status["contributorId"], status["eventsShared"]) == (contributor, 2)
    assert status["bytesSent"] == len(relay.bodies[0])
    assert app.call("sharing.send", relay.url) == [] and "label" not in app.call("rec.export")
    app.like("later")
    (request,) = app.call("sharing.send", relay.url)
    assert [event[0] for event in json.loads(request["body"])["events"]] == ["later"]


def test_erasing_reaches_the_inbox_after_a_restart_and_a_new_key(app, relay, inbox, tmp_path):
    def after(method, *arguments, **options):
        app.call(method, *arguments)
        app.open(tmp_path / "device", key=KEY, **options).call("sharing.send", relay.url)
        return items(inbox)

    app.call("sharing.allow", {"history": True})
    app("await rec.record('old', 'like', { time: new Date(Date.now() - 9e8) })")
    app.like("a", "b")
    assert after("rec.forget", "a") == [["old", "b"]]
    secret = json.loads(relay.bodies[0])["secret"].encode()
    assert not any(secret in data for data in files_of(tmp_path / "device").values())
    assert after("rec.status", retentionDays=1) == [["b"]]
    (first,) = held(inbox)
    assert after("rec.reset") == []
    assert after("rec.record", "c") == [["c"]] and first not in held(inbox)
    assert after("sharing.allow", {"history": False}) == []
    assert after("sharing.allow", {"history": True}) == [] and app.history() == ["c"]
    assert not app.open(tmp_path / "device", profile="guest").call("sharing.status")["history"]


def test_whatever_is_lost_or_comes_late_a_send_leaves_just_what_is_allowed(app, relay, inbox):
    rng, expected, allowed, checked = random.Random(1), [], False, 0
    for step in range(160):
        match rng.choice(["record"] * 5 + ["send"] * 4 + ["allow"] * 2 + ["forget", "late", "end"]):
            case "record":
                app.like(f"item-{step}")
                expected += [f"item-{step}"] * allowed
            case "forget" if expected:
                app.call("rec.forget", expected.pop(rng.randrange(len(expected))))
            case "allow":
                app.call("sharing.allow", {"history": (allowed := True)})
            case "end":
                expected, allowed = [], allowed and rng.random() < 0.5
                app.call("rec.reset") if allowed else app.call("sharing.allow", {"history": False})
            case "late" if relay.wire:
                relay.replay(rng.choice(relay.wire))
            case "send":
                relay.fault = rng.choice([None, None, "request", "answer"])
                try:
                    app.call("sharing.send", relay.url)
                except Thrown as error:
                    assert relay.fault and str(error).startswith("TransferError")
                else:
                    assert items(inbox) == ([expected] if expected else [])
                    checked += bool(expected)
    assert checked > 5


@pytest.mark.parametrize(
    ("change", "left"),
    [("rec.forget('a')", [["b"]]), ("rec.reset()", []), ("sharing.allow({ history: false })", [])],
)
def test_what_is_taken_back_while_a_request_is_under_way_is_gone_by_the_end(app, relay, inbox, change, left):
    app.call("sharing.allow", {"history": True})
    app.like("a", "b")
    meanwhile = f"""
        let changed;
        const slow = async (...request) => {{ await (changed ??= {change}); return fetch(...request); }};
        await new sdk.Sharing(rec, {{ fetch: slow }}).send(url);"""
    app(meanwhile, url=relay.url)
    assert len(relay.wire) == 2 and items(inbox) == left


def test_a_long_history_goes_in_parts_that_the_collector_takes(node, relay, inbox):
    ids = [*map(str, range(2100)), *(f"{n}{'é' * 490}" for n in range(300))]
    long = """
        const rec = await sdk.Recommender.open({ storage: sdk.memoryStorage() });
        const sharing = new sdk.Sharing(rec);
        await sharing.allow({ history: true });
        for (const id of ids) await rec.record(id);
        await Promise.all([sharing.send(url), sharing.send(url)]);"""
    node(long, ids=ids, url=relay.url)
    assert items(inbox) == [ids] and len(relay.wire) == 3


def test_copies_of_a_device_share_one_id_and_any_of_them_withdraws_it(app, relay, inbox, tmp_path):
    app.call("sharing.allow", {"history": True})
    shutil.copytree(tmp_path / "device", tmp_path / "unsent")
    app.like("a")
    app.call("sharing.send", relay.url)
    shutil.copytree(tmp_path / "device", tmp_path / "new")
    ids = held(inbox).keys()
    for number, name in enumerate(["new", "device"] * 3):
        app.open(tmp_path / name).like(str(number))
        app.call("sharing.send", relay.url)
        assert held(inbox) == dict.fromkeys(ids, app.history())
    app.open(tmp_path / "unsent").call("sharing.allow", {"history": False})
    app.call("sharing.send", relay.url)
    app.open(tmp_path / "new").like("later")
    app.call("sharing.send", relay.url)
    assert items(inbox) == [] and not app.call("sharing.status")["history"]


def test_a_deletion_is_shown_as_one_and_outlasts_a_failure_and_a_restored_inbox(app, relay, inbox, tmp_path):
    app.call("sharing.allow", {"history": True})
    app.like(*"abc")
    assert not app.call("sharing.send", relay.url)[0]["replaces"]
    shutil.copy(inbox / "inbox.sqlite", tmp_path / "backup")
    app.call("rec.forget", "a")
    relay.fault = "request"
    with pytest.raises(Thrown, match="TransferError"):
        app.call("sharing.send", relay.url)
    assert app.call("sharing.status")["eventsShared"] == 3 and app.call("sharing.preview")[0]["replaces"]
    relay.fault = None
    app.call("sharing.send", relay.url)
    assert app.call("sharing.status")["eventsShared"] == 2
    (tmp_path / "backup").replace(inbox / "inbox.sqlite")
    app.like("d")
    app.call("sharing.send", relay.url)
    assert items(inbox) == [list("bcd")]


def test_another_tabs_consent_and_pause_hold_at_once(app, relay, inbox, tmp_path):
    assert not app.call("sharing.status")["history"]
    app("globalThis.tab = await sdk.Recommender.open({ storage: sdk.storage(at) })", at=tmp_path / "device")
    app("await new sdk.Sharing(tab).allow({ history: true })")
    assert app.call("sharing.status")["history"]
    app.like("a", "b")
    app.call("sharing.send", relay.url)
    app.like("c")
    app.call("tab.personalize", False)
    assert app.call("sharing.preview") == app.call("sharing.send", relay.url) == []
    app.call("tab.forget", "a")
    (request,) = app.call("sharing.send", relay.url)
    assert (json.loads(request["body"])["events"], items(inbox)) == ([], [])
    app("await tab.personalize(true); await tab.close()")
    app.call("sharing.send", relay.url)
    assert items(inbox) == [["b", "c"]]


def test_only_the_collectors_own_answer_counts(app, relay, inbox):
    app.call("sharing.allow", {"history": True})
    app.like("a")
    for status, requests in (200, 1), (307, 1), (429, 1), (409, 4):
        relay.wire.clear()
        relay.fault = b"HTTP/1.1 %d X\r\nLocation: /moved\r\nConnection: close\r\n\r\n" % status
        with pytest.raises(Thrown, match="TransferError: cannot send to"):
            app.call("sharing.send", relay.url)
        assert (len(relay.wire), app.call("sharing.status")["eventsShared"]) == (requests, 0)
    with pytest.raises(Thrown, match=r"TransferError.*timed out"):
        app(
            "await new sdk.Sharing(rec, { timeout: 0.01, fetch: () => new Promise(() => {}) }).send(u)",
            u=relay.url,
        )
    relay.fault = None
    app.call("sharing.send", relay.url)
    assert items(inbox) == [["a"]]


def test_bad_arguments_are_refused(app):
    for url in "http://shop.invalid", "http://localhost.invalid", r"http://shop.invalid\@localhost", "", 7:
        with pytest.raises(Thrown, match="TypeError"):
            app.call("sharing.preview", url)
    for url in "https://a:b@shop.invalid", "https://shop.invalid/?id=1":
        with pytest.raises(Thrown, match="tell devices apart"):
            app.call("sharing.preview", url)
    assert (
        app("return new sdk.Sharing(rec, { allowHttp: true }).preview('http://shop.invalid:8001/in')") == []
    )
    for choices in True, {"history": "no"}, {"histroy": False}, {"maxEpsilon": 0}:
        with pytest.raises(Thrown, match=r"TypeError|RangeError"):
            app.call("sharing.allow", choices)
    with pytest.raises(Thrown, match="is closed"):
        app("await rec.close(); await sharing.status()")


# Experiments


@pytest.fixture
def site(tmp_path):
    site = make_site(tmp_path, world_bundle_path())
    with site.serve() as server:
        yield site, server.url


def test_an_experiments_pages_are_pythons(node, site, tmp_path):
    """The candidate has some of the live items, in another order, and some that the live bundle lacks."""
    site, url = site
    tags = {each: " ".join(world_bundle().item(each).tags) for each in world_bundle().item_ids[300::-1]}
    (path := tmp_path / "candidate.bundle").write_bytes(
        tiny_bundle("b", catalog_of({"new": "Korean"} | tags))
    )
    sides = Side("balanced", {"variety": 0.8, "caps": {"tags": 4}}), Side("accurate")
    now = datetime.fromtimestamp(start(site.folder, site.keys, "x", *sides, candidate=path).start, UTC)
    app, liked = node.open(tmp_path / "js", site.root, now.timestamp()), tagged(world_bundle(), "Korean")[:3]
    app.update(url)
    app.like(*liked)
    usual, weights = app.page(seed=1), app.call("rec.weights")["rankers"]
    app.call("sharing.allow", {"experiments": True})
    assert app.page(seed=1) == usual and not list((tmp_path / "js").glob("*candidate*"))
    app.update(url)
    app.open(tmp_path / "js", site.root, now.timestamp())
    app("await rec.store.changeConsent((old) => ({ ...old, trials: [{ ...old.trials[0], salt: 7 }] }))")
    with Recommender(tmp_path / "python", site.root, clock=lambda: now) as rec:
        Sharing(rec).allow(experiments=True)
        rec.update(url)
        rec._store.change_consent(lambda old: replace(old, trials={"x": replace(old.trials["x"], salt=7)}))
        rec.import_history(app.call("rec.export"))
        filtered = {"where": {"tags": "vegan"}, "pins": {usual[0]: 2}, "boosts": [[{"tags": "Thai"}, 9]]}
        capped = {"reranking": {"variety": 0, "caps": {"tags": 3}}}
        for seed, options in enumerate([{}, {}, filtered, capped, {"exclude": usual}]):
            page = rec.recommend(10, seed=seed, **options)
            assert app.page(seed=seed, **options) == [item.item_id for item in page]
            assert app("return page.map((item) => item.reason.text)") == [item.reason.text for item in page]
            rec.record(page[4].item_id, page=page)
            rec.shown(page)
            app("await rec.record(page[4].itemId, 'click', { page }); await rec.shown(page)")
    pages = json.loads(app.call("rec.export"))["pages"]
    assert [page["rankers"] for page in pages] == [["experiment:x:a", "experiment:x:b"]] * 5
    assert app.call("rec.weights")["rankers"] == weights
    stop(site.folder, site.keys, "x")
    app.update(url)
    assert not list((tmp_path / "js").glob("*candidate*model"))


@pytest.fixture
def bits_relay(site, inbox):
    with answering(inbox, site[0]) as collector, relay_to(collector) as relay:
        yield relay


def test_each_device_that_allows_it_sends_one_bit_and_nothing_else(node, site, bits_relay, inbox, tmp_path):
    (site, url), relay = site, bits_relay
    experiment = start(site.folder, site.keys, "x", Side("quality"), Side("accurate"), epsilon=10)
    users = [("accurate", 10), ("quality", 10), (None, 10), ("accurate", 4), ("accurate", None)]
    bits = []
    for number, (favoured, max_epsilon) in enumerate(users):
        app = node.open(tmp_path / str(number), site.root, experiment.start)
        if max_epsilon:
            app.call("sharing.allow", {"experiments": True, "maxEpsilon": max_epsilon})
        app.update(url)
        app.like(*tagged(world_bundle(), "Korean")[:3])
        for seed in range(8) if favoured else ():
            wanted = app.page(mode=favoured)
            clicked = [each for each in app.page(seed=seed) if each in wanted][:3]
            app("for (const id of ids) await rec.record(id, 'click', { page })", ids=clicked)
        assert app.call("sharing.send", relay.url) == []
        app.set_clock(experiment.end)
        preview = app.call("sharing.preview")
        app.call("rec.reset")  # the bit is drawn, and stays
        app.open(tmp_path / str(number), site.root, experiment.end)
        # The collector's word that the experiment has closed is as final as an acknowledgement.
        relay.fault = None if favoured else b"HTTP/1.1 410 X\r\nConnection: close\r\n\r\n"
        assert app.call("sharing.send", relay.url) == preview and app.call("sharing.send", relay.url) == []
        bits += [json.loads(request["body"])["bit"] for request in preview]
    assert bits[:2] == [1, 0] and len(bits) == 3  # at this ε, one bit in 22,000 is flipped
    assert {re.sub(rb"[01]}$", b"", request) for request in relay.wire} == {relay.wire[0][:-2]}
    assert bit_counts(inbox, "x") == (1, 1)
