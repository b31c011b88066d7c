"""What a release stored opens in every later one. The files in released/ are never made again.

They come from the sample world. The keys among them sign nothing else.
"""

import json
import shutil
from datetime import datetime

import pytest

from bundles import ROOT
from collectors import held
from javascript.apps import in_node
from nights import Shop
from sites import Site, catalog_of, tiny_bundle
from tacitrec import Bundle, Event, Ranker, Recommender, Updater
from tacitrec.sharing import Sharing
from tacitrec_server import experiments, release
from tacitrec_server.data.inbox import bit_counts, summary
from tacitrec_server.data.read_events import read_events
from tacitrec_server.nightly.state import State
from tacitrec_server.release.listing import spending
from tacitrec_server.web.collect.app import Collector

PASSPHRASE = "only for this test"
STORE_KEYS = {"default": None, "sealed": bytes(range(32))}
FORMATS = sorted(folder.name for folder in (ROOT / "tests/released").glob("format-*"))
since_format_2 = pytest.mark.parametrize("stored", FORMATS[1:], indirect=True)
since_format_3 = pytest.mark.parametrize("stored", FORMATS[2:], indirect=True)


@pytest.fixture(params=FORMATS)
def stored(request, tmp_path):
    return shutil.copytree(ROOT / "tests/released" / request.param, tmp_path / "stored")


@pytest.fixture
def expected(stored):
    return json.loads((stored / "expected.json").read_bytes())


@pytest.fixture
def then(expected):
    """When the files were made. Format 1's answers do not depend on it."""
    return datetime.fromisoformat(expected["now"]) if "now" in expected else None


def records(export):
    """What every version of an export holds. Version 2 adds an order to events, and sorts the views."""
    data = json.loads(export) if isinstance(export, str) else export
    events = [{name: value for name, value in each.items() if name != "order"} for each in data["events"]]
    return {"events": events, "pages": data["pages"], "ignored": sorted(map(str, data.get("ignored", [])))}


@pytest.mark.parametrize("backend", ["numpy", "onnxruntime"])
def test_the_bundles_give_the_same_answers(stored, expected, then, backend):
    likes = [Event(item_id, "like") for item_id in expected["likes"]]
    for name, before in {"model.bundle": expected, **expected.get("other_bundles", {})}.items():
        ranker = Ranker(Bundle.load(stored / name), backend)
        page = ranker.recommend(likes, 10, mode="accurate", now=then)
        assert [item.item_id for item in page] == before["accurate"]
        (prediction,) = ranker.predict(likes, ["recipe-17"], now=then)
        assert prediction.probability == pytest.approx(before["probability"], abs=1e-3)
        assert {len(ranker.recommend(likes, 10, mode=mode, now=then)) for mode in before["modes"]} == {10}


@pytest.mark.parametrize("profile", STORE_KEYS)
def test_the_device_keeps_its_history_its_clicks_and_its_release(stored, expected, profile):
    before = expected["profiles"][profile]
    root = stored / "site/root.json"
    with Recommender(stored / "device", root, profile=profile, key=STORE_KEYS[profile]) as rec:
        assert rec.import_history(json.dumps(before["export"])) == 0
        assert (exported := records(rec.export())) == records(before["export"])
        assert (rec.status().source, rec.status().bundle_id) == ("download", expected["bundle_id"])
        assert [item.item_id for item in rec.recommend(candidates=["new-dish", "recipe-3"])] == ["new-dish"]
        page_id, item_id = before["waiting"]
        rec.record(item_id, page=page_id)
        assert len(json.loads(rec.export())["pages"]) == len(exported["pages"]) + 1


def test_its_exports_open_in_both_sdks(stored, expected):
    with in_node(stored) as app:
        for name, before in expected["profiles"].items():
            text = json.dumps(before["export"])
            app.open(stored / "js", profile=name).call("rec.importHistory", text)
            with Recommender(stored / "python", profile=name) as rec:
                assert rec.import_history(text) == len(before["export"]["events"]) > 0
                assert records(rec.export()) == records(text)
                assert json.loads(app.call("rec.export")) == json.loads(rec.export())


def test_the_site_and_its_keys_go_on_releasing_to_that_device(stored, expected):
    site, keys = stored / "site", stored / "keys"
    device = Updater(stored / "device", (site / "root.json").read_bytes())
    assert [each.bundle_id for each in release.releases(site)] == [expected["bundle_id"]]
    release.resign(site, keys, passphrase=PASSPHRASE)
    release.update_catalog(site, keys, catalog_of({"newer-dish": "Greek"}), passphrase=PASSPHRASE)
    release.rotate_keys(site, keys, passphrase=PASSPHRASE)
    page = Ranker(device.update(site)).recommend([], candidates=["new-dish", "newer-dish", "recipe-3"])
    assert {item.item_id for item in page} == {"new-dish", "newer-dish"}


def test_the_site_takes_a_new_release_a_catalog_update_and_a_rollback(stored, expected):
    site = Site(stored / "site", stored / "keys", (stored / "site/root.json").read_bytes())
    device, secret = site.device(stored / "device"), {"passphrase": PASSPHRASE}
    before = device.current()
    catalog = before._contents.catalog
    site.publish(tiny_bundle("next", catalog.select(sorted(catalog.ids))), **secret)
    assert device.update(site.folder).card["label"] == "next"
    site.catalog(catalog_of({"newer-dish": "Greek"}), withdraw=["recipe-4"], **secret)
    asked = ["new-dish", "newer-dish", "recipe-3", "recipe-4"]
    for step in (lambda: None, lambda: site.rollback(**secret)):
        step()
        page = Ranker(device.update(site.folder)).recommend([], candidates=asked)
        assert {item.item_id for item in page} == {"new-dish", "newer-dish"}
    after = site.device(stored / "new device").update(site.folder)
    assert after.id == device.current().id == expected["bundle_id"]
    assert [after.item(each).title for each in catalog.ids] == [
        before.item(each).title for each in catalog.ids
    ]


@since_format_2
def test_the_inbox_keeps_its_events_its_withdrawal_and_its_bit(stored, expected):
    inbox, before = stored / "inbox", expected["inbox"]
    assert held(inbox) == before["events"]
    assert sorted(read_events(inbox).user_ids) == sorted(before["events"])
    assert summary(inbox).removals == 1
    assert list(bit_counts(inbox, "modes")) == before["bits"]
    assert experiments.result(stored / "site", inbox, "modes").estimate.devices == 1


@since_format_2
@pytest.mark.parametrize("profile", STORE_KEYS)
def test_the_device_keeps_its_consent_and_can_still_change_its_contribution(stored, expected, then, profile):
    before, root = expected["profiles"][profile], stored / "site/root.json"
    options = {"profile": profile, "key": STORE_KEYS[profile], "clock": lambda: then}
    with Recommender(stored / "device", root, **options) as rec, Collector(stored / "inbox") as collector:
        assert records(rec.export()) == records(before["export"])
        assert [item.item_id for item in rec.recommend(5) if item.reason.kind == "promoted"] == ["recipe-7"]
        sharing, url = Sharing(rec), f"http://127.0.0.1:{collector.port}"
        status, contributor = sharing.status(), before["contributor_id"]
        assert (status.contributor_id, status.bytes_sent) == (contributor, before["bytes_sent"])
        assert status.experiments == (profile == "default")
        rec.record("recipe-1")
        sharing.send(url)
        assert held(stored / "inbox")[contributor] == [*expected["inbox"]["events"][contributor], "recipe-1"]
        sharing.allow(history=False)
        sharing.send(url)
        assert held(stored / "inbox").keys() == expected["inbox"]["events"].keys() - {contributor}


@since_format_2
def test_the_javascript_device_keeps_its_history_its_consent_and_its_release(stored, expected, then):
    before, root = expected["javascript"], (stored / "site/root.json").read_bytes()
    with in_node(stored) as app:
        app.open(stored / "javascript-device", root, then.timestamp())
        assert app.call("rec.importHistory", json.dumps(before["export"])) == 0
        assert records(app.call("rec.export")) == records(before["export"])
        assert app.call("sharing.status")["contributorId"] == before["contributor_id"]
        assert app.page(candidates=["new-dish", "recipe-3"]) == ["new-dish"]


@since_format_3
@pytest.mark.parametrize("profile", STORE_KEYS)
def test_mutes_and_erasures_hold_on_the_device_and_in_an_encrypted_export(stored, expected, then, profile):
    before = expected["profiles"][profile]
    with Recommender(stored / "device", profile=profile, key=STORE_KEYS[profile], clock=lambda: then) as rec:
        assert rec.mutes() == before["mutes"] != []
        assert json.loads(rec.export()) == before["export"]
    with Recommender(stored / "other device", clock=lambda: then) as rec:
        rec.import_history(before["encrypted"], passphrase=PASSPHRASE)
        assert json.loads(rec.export()) == before["export"]


@since_format_3
def test_the_tally_knows_every_charge_and_the_next_night_pays_for_no_new_model(stored, expected):
    shop, before = Shop(stored / "nightly"), expected["nightly"]
    assert (len(shop.paid), shop.paid.sum()) == (before["people"], pytest.approx(before["paid"]))
    assert shop.draws == before["draws"] and not State(shop.work).tally.unknown_draws(spending(shop.site))
    shop.items(prices={"sku-01": 12})
    shop.run(4)
    assert shop.live.id == before["bundle_id"] and shop.live.item("sku-01").columns["price"] == 12
    assert before["paid"] <= shop.paid.sum() + 1e-9 < 1.01 * before["paid"]
