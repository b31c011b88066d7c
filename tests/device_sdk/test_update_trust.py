"""The attacks that TUF names, played on a site of our own. The installed release must outlast them all."""

import itertools
import json
import os
import random
import shutil
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from sites import catalog_of, make_site, tiny_bundle
from tacitrec import BundleError, TransferError, Updater
from tacitrec._update import tuf_client
from tacitrec_server import release
from tacitrec_server.release.editing import editing
from tacitrec_server.release.keys import Keyring
from tacitrec_server.release.repository import Repository, signed_bytes
from tacitrec_shared.format import archive


@pytest.fixture
def site(tmp_path):
    return make_site(tmp_path, "one")


@pytest.fixture
def device(site, tmp_path):
    updater = site.device(tmp_path / "data")
    updater.update(site.folder)
    return updater


@pytest.fixture
def refused(device, tmp_path):
    def check(source, match, updater=device):
        before = device.release(), device.current().id
        with pytest.raises(BundleError, match=match):
            updater.update(source)
        restarted = Updater(tmp_path / "data", None)
        assert (restarted.release(), restarted.current().id) == before

    return check


def newest(site, pattern):
    return max(site.folder.glob(pattern))


def sign_unchecked(site, data, **changes):
    """Release these bytes without `publish`'s checks, as a later version or a thief might."""
    with editing(site.folder, site.keys, None) as (index, signers):
        last = index.entries[-1]
        entry = replace(last, number=last.number + 1, bundle_id="ab", **{"format": 2, **changes})
        index.entries.append(entry)
        index.repository.add(entry.bundle_target, data)
        index.commit(signers, datetime.now(UTC))


@pytest.mark.parametrize("file", ["model", "items", "parts", "targets", "snapshot", "timestamp"])
def test_tampering(site, refused, file):
    site.publish("two")
    site.catalog(withdraw=["jazz-1"])
    if file in ("model", "items", "parts"):
        for path in site.folder.glob(f"targets/*.{file}"):
            path.write_bytes(path.read_bytes()[:-1] + b"!")
    else:
        path = newest(site, f"metadata/*{file}.json")
        path.write_bytes(path.read_bytes().replace(b'"expires":"2', b'"expires":"3'))
    refused(site.folder, "tampered with")


def test_any_damage_to_metadata_raises_only_our_errors(site, tmp_path):
    release.rotate_keys(site.folder, site.keys)
    rng, junk = random.Random(0), [None, -1, 1.5, "", "x", [], {}, [[]], 10**30, True]
    for n, name in enumerate(["2.root.json", "timestamp.json"] * 25):
        path = site.folder / "metadata" / name
        whole = path.read_bytes()
        document = node = json.loads(whole)
        while True:
            key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
            if not isinstance(node[key], dict | list) or rng.random() < 0.2:
                break
            node = node[key]
        node[key] = rng.choice([value for value in junk if value != node[key]])
        path.write_text(json.dumps(document))
        with pytest.raises(BundleError):
            site.device(tmp_path / f"data{n}").update(site.folder)
        path.write_bytes(whole)


def test_wrong_key(site, device, refused, tmp_path):
    other = make_site(tmp_path, "x", "y", name="other")
    refused(other.folder, "not signed by the keys")
    refused(site.folder, "the root is another site's", other.device(tmp_path / "data"))
    release.rotate_keys(other.folder, other.keys)
    refused(other.folder, "not signed by the keys")
    assert device.update(site.folder).card["label"] == "one"


def test_rollback(site, device, refused, tmp_path):
    old = shutil.copytree(site.folder, tmp_path / "old")
    site.publish("two")
    device.update(site.folder)
    refused(old, "older than what this device has seen")


def test_freeze_blocks_an_install_but_not_what_is_installed(site, device, refused):
    site.publish("two", now=datetime.now(UTC) - timedelta(days=8))
    refused(site.folder, "expired.*resign")
    release.resign(site.folder, site.keys)
    assert device.update(site.folder).card["label"] == "two"


@pytest.mark.parametrize(
    "pattern", ["metadata/*.snapshot.json", "metadata/*.targets.json", "targets/*.parts"]
)
def test_mix_and_match(site, refused, pattern):
    site.catalog(catalog_of({"new": "jazz"}))
    old, before = newest(site, pattern).read_bytes(), set(site.folder.glob(pattern))
    site.catalog(withdraw=["jazz-1"])
    for new in set(site.folder.glob(pattern)) - before:
        new.write_bytes(old)
    refused(site.folder, "does not match its signed hash")


@pytest.mark.parametrize(
    "ending", ["root.json", "timestamp.json", "snapshot.json", "targets.json", ".parts", ".model"]
)
def test_endless_data(site, refused, tmp_path, ending):
    site.publish("two")
    sizes = []

    def fetch(url):
        path = site.folder / url.removeprefix("app://site/")
        return itertools.repeat(b" " * 1000) if url.endswith(ending) else path.read_bytes()

    updater = site.device(tmp_path / "data", fetch=fetch, on_request=lambda _, size: sizes.append(size))
    refused("app://site", "longer than", updater)
    assert max(sizes) < 140_000


def test_a_signed_file_past_the_limit_is_refused_before_it_is_fetched(site, refused, monkeypatch):
    site.publish("two")
    for path in site.folder.glob("targets/*.model"):
        path.unlink()
    monkeypatch.setattr(archive, "MAX_BUNDLE_BYTES", 100)
    refused(site.folder, "past the limit of 100")


def test_stolen_keys_are_useless_after_rotation_even_if_they_ran_the_versions_up(
    site, device, refused, tmp_path, monkeypatch
):
    thief = replace(
        site,
        folder=shutil.copytree(site.folder, tmp_path / "copy"),
        keys=shutil.copytree(site.keys, tmp_path / "loot"),
    )
    for n in range(8):
        thief.publish(f"forged {n}")
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: 10**21)
        thief.publish("forged 7")
    assert device.update(thief.folder).card["label"] == "forged 7"
    release.rotate_keys(site.folder, site.keys)
    assert device.update(site.folder).card["label"] == "one"
    thief.publish("forged again")
    refused(thief.folder, "not signed by the keys", site.device(tmp_path / "data"))
    assert site.device(tmp_path / "new device").update(site.folder).card["label"] == "one"


def test_a_device_follows_any_number_of_roots(site, device, monkeypatch):
    root = Repository(site.folder).root
    signer = Keyring(site.keys, site.folder, None).signer("root", root)
    for root.version in range(2, 260):
        (site.folder / f"metadata/{root.version}.root.json").write_bytes(signed_bytes(root, signer))
    release.rotate_keys(site.folder, site.keys)
    site.publish("two")
    monkeypatch.setattr(os, "fsync", lambda _: None)  # for speed
    monkeypatch.setattr(tuf_client, "MAX_NEW_ROOTS", 200)
    with pytest.raises(TransferError, match="update again"):
        device.update(site.folder)
    assert device.update(site.folder).card["label"] == "two"


def test_a_revocation_holds_even_if_that_update_failed(site, device, refused, tmp_path):
    old = shutil.copytree(site.folder, tmp_path / "old")
    release.rotate_keys(site.folder, site.keys)
    (site.folder / "metadata/timestamp.json").unlink()
    with pytest.raises(TransferError):
        device.update(site.folder)
    refused(old, "not signed by the keys")


def test_a_signed_bundle_of_a_newer_format_is_refused_as_newer(site, refused):
    sign_unchecked(site, archive.pack({"format": 4}, {}))
    refused(site.folder, "newer format 4.*upgrade")


@pytest.mark.parametrize(
    "data, match", [(b"not a zip", "damaged"), (tiny_bundle("two"), "names the bundle ab")]
)
def test_a_signed_file_must_still_be_the_bundle_that_is_offered(site, refused, data, match):
    sign_unchecked(site, data)
    refused(site.folder, match)


@pytest.mark.parametrize("newer", [{"format": 4}, {"lowest_sdk": "0.10.0"}])
def test_an_old_app_refuses_a_newer_release_and_keeps_its_own(site, refused, newer):
    for _ in range(5):
        sign_unchecked(site, b"from the future", **newer)
    refused(site.folder, "newer than this SDK.*upgrade")
