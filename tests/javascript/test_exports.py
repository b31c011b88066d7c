"""What the two SDKs have in common: their names, and a history that moves between them."""

import inspect
import json
import re
from dataclasses import fields
from datetime import UTC, datetime, timedelta

import pytest

from bundles import tagged, world_bundle, world_bundle_path
from javascript.apps import Thrown, in_node
from sites import make_site
from tacitrec import Recommender, Updater
from tacitrec.sharing import Sharing

NOW = datetime(2026, 1, 1, tzinfo=UTC)
AWKWARD = ["__proto__", "caf\u00e9 \U0001f350", 'a"b\\\n\u2028']
SEEDS = range(6)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = make_site(tmp_path_factory.mktemp("site"), world_bundle_path())
    with site.serve() as server:
        yield site, server.url


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with in_node(tmp_path_factory.mktemp("node")) as app:
        yield app


@pytest.fixture
def both(site, node, tmp_path):
    site, url = site
    with Recommender(tmp_path / "python", site.root, clock=lambda: NOW) as rec:
        rec.update(url)
        node.open(tmp_path / "js", site.root, NOW.timestamp()).update(url)
        yield rec, node


def assert_alike(rec, app):
    pages = [[item.item_id for item in rec.recommend(10, seed=seed)] for seed in SEEDS]
    assert [app.page(seed=seed) for seed in SEEDS] == pages
    ours, theirs = rec.weights(), app.call("rec.weights")
    assert theirs["rankers"] == pytest.approx(dict(ours.rankers), abs=1e-6)
    assert theirs["accounts"] == pytest.approx(dict(ours.accounts), abs=1e-4)
    exported = json.loads(rec.export())
    assert json.loads(app.call("rec.export")) == exported
    assert exported["events"] and exported["pages"] and exported["ignored"]
    assert app.call("rec.importHistory", rec.export()) == rec.import_history(app.call("rec.export")) == 0


def test_pythons_export_gives_the_same_pages_in_javascript(both):
    rec, app = both
    before = app.page(seed=0)
    for days, item_id in enumerate([*tagged(world_bundle(), "Korean")[:3], *AWKWARD]):
        rec.record(item_id, rating=4.5, time=NOW - timedelta(days=days, microseconds=123_457))
    for seed in SEEDS:
        rec.record((page := rec.recommend(10, seed=seed))[3].item_id, page=page)
        rec.shown(page, 6)
    assert app.call("rec.importHistory", rec.export()) == 12
    assert_alike(rec, app)
    assert app.page(seed=0) != before


def test_javascripts_export_gives_the_same_pages_in_python(both):
    rec, app = both
    app.like(*tagged(world_bundle(), "Mexican")[:3], *AWKWARD)
    for seed in SEEDS:
        app.page(seed=seed)
        app("await rec.record(page[3].itemId, 'click', { page }); await rec.shown(page, 6)")
    assert rec.import_history(app.call("rec.export")) == 12
    assert_alike(rec, app)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_an_export_imports_however_it_was_saved_and_a_wrong_one_adds_nothing(node, tmp_path, encoding):
    with Recommender(tmp_path / "python") as rec:
        for item_id in AWKWARD:
            rec.record(item_id)
        exported = rec.export()
    app, importing = node.open(tmp_path / "js"), "return rec.importHistory(Uint8Array.from(bytes))"
    wrong = json.loads(exported)
    wrong["events"][2]["time"] = "yesterday"
    with pytest.raises(Thrown, match="RangeError: event 3 of the export is wrong"):
        app(importing, bytes=list(json.dumps(wrong).encode(encoding)))
    assert app.history() == []
    app(importing, bytes=list(exported.replace("\n", "\r\n").encode(encoding)))
    assert app.history() == AWKWARD


def camel(name):
    return re.sub(r"_(.)", lambda match: match[1].upper(), name)


@pytest.mark.parametrize("kind", [Recommender, Updater, Sharing])
def test_every_public_method_has_its_twin(node, kind):
    names = {camel(name) for name in vars(kind) if not name.startswith("_")}
    assert len(names) >= 3
    assert names <= set(node(f"return Object.getOwnPropertyNames(sdk.{kind.__name__}.prototype)"))


def test_every_named_argument_and_every_field_of_a_status_has_its_twin(both):
    rec, app = both
    given = {"recommend": [1], "ask": [1], "similar": ["a", 1], "rerank": [[]], "predict": [[]], "scores": []}
    for method, first in (given | {"record": ["a", "like"], "export": []}).items():
        parameters = inspect.signature(getattr(rec, method)).parameters.values()
        options = {camel(each.name): None for each in parameters if each.kind == each.KEYWORD_ONLY}
        assert options
        unset = "Object.fromEntries(names.map((name) => [name, undefined]))"
        app(f"await rec.{method}(...first, {unset})", first=first, names=list(options))
        with pytest.raises(Thrown, match='TypeError: there is no option "misspelt"'):
            app.call(f"rec.{method}", *first, {"misspelt": 1})
    status = app.call("rec.status")
    for ours, theirs in [
        (rec.status(), status),
        (rec.status().release, status["release"]),
        (Sharing(rec).status(), app.call("sharing.status")),
    ]:
        assert {camel(field.name) for field in fields(ours)} == set(theirs)
