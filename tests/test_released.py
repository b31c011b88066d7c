"""What a release stored opens in every later one. The files in released/ are never made again.

They come from the sample world. The keys among them sign nothing else.
"""

import json
import shutil

import pytest

from bundles import ROOT
from sites import catalog_of
from tacitrec import Bundle, Event, Ranker, Recommender, Updater
from tacitrec_server import release

PASSPHRASE = "only for this test"
STORE_KEYS = {"default": None, "sealed": bytes(range(32))}


@pytest.fixture(params=sorted((ROOT / "tests/released").glob("format-*")), ids=lambda folder: folder.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


@pytest.fixture
def expected(stored):
    return json.loads((stored / "expected.json").read_bytes())


@pytest.mark.parametrize("backend", ["numpy", "onnxruntime"])
def test_the_bundle_gives_the_same_answers(stored, expected, backend):
    ranker = Ranker(Bundle.load(stored / "model.bundle"), backend)
    likes = [Event(item_id, "like") for item_id in expected["likes"]]
    assert [item.item_id for item in ranker.recommend(likes, 10, mode="accurate")] == expected["accurate"]
    assert ranker.predict(likes, ["recipe-17"])[0].probability == pytest.approx(
        expected["probability"], abs=1e-3
    )
    assert {len(ranker.recommend(likes, 10, mode=mode)) for mode in expected["modes"]} == {10}


@pytest.mark.parametrize("profile", STORE_KEYS)
def test_the_device_keeps_its_history_its_clicks_and_its_release(stored, expected, profile):
    before = expected["profiles"][profile]
    root = stored / "site/root.json"
    with Recommender(stored / "device", root, profile=profile, key=STORE_KEYS[profile]) as rec:
        exported = json.loads(rec.export())
        assert (exported["events"], exported["pages"]) == (
            before["export"]["events"],
            before["export"]["pages"],
        )
        assert (rec.status().source, rec.status().bundle_id) == ("download", expected["bundle_id"])
        assert [item.item_id for item in rec.recommend(candidates=["new-dish", "recipe-3"])] == ["new-dish"]
        page_id, item_id = before["waiting"]
        rec.record(item_id, page=page_id)
        assert len(json.loads(rec.export())["pages"]) == len(exported["pages"]) + 1


def test_the_site_and_its_keys_go_on_releasing_to_that_device(stored, expected):
    site, keys = stored / "site", stored / "keys"
    device = Updater(stored / "device", (site / "root.json").read_bytes())
    assert [each.bundle_id for each in release.releases(site)] == [expected["bundle_id"]]
    release.resign(site, keys, passphrase=PASSPHRASE)
    release.update_catalog(site, keys, catalog_of({"newer-dish": "Greek"}), passphrase=PASSPHRASE)
    release.rotate_keys(site, keys, passphrase=PASSPHRASE)
    page = Ranker(device.update(site)).recommend([], candidates=["new-dish", "newer-dish", "recipe-3"])
    assert {item.item_id for item in page} == {"new-dish", "newer-dish"}
