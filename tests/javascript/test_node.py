"""The JavaScript SDK in Node, with its folder, against a site that the real commands keep."""

import socket

import pytest

from javascript.apps import Thrown, in_node
from sites import catalog_of, make_site
from tacitrec_server import release


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with in_node(tmp_path_factory.mktemp("node")) as app:
        yield app


@pytest.fixture
def site(tmp_path):
    site = make_site(tmp_path, "one")
    with site.serve() as server:
        yield site, server.url


def test_a_device_follows_catalog_updates_new_keys_and_a_rollback(node, site, tmp_path):
    site, url = site
    app = node.open(tmp_path / "device", site.root)
    first = app.update(url)
    site.catalog(catalog_of({"fresh": "jazz"}), withdraw=["jazz-0"])
    release.rotate_keys(site.folder, site.keys)
    app.update(url)
    shown = app.open(tmp_path / "device", site.root).page(99)
    assert "fresh" in shown and "jazz-0" not in shown
    site.publish("two")
    assert app.update(url) != first
    site.rollback()
    assert app.update(url) == first
    assert len(list((tmp_path / "device").glob("*model"))) == 1


@pytest.mark.parametrize("kind", ["model", "items", "parts"])
def test_a_damaged_stored_file_is_noticed_at_the_next_launch_and_fetched_again(node, site, tmp_path, kind):
    site, url = site
    node.open(tmp_path / "device", site.root).update(url)
    (path,) = (tmp_path / "device").glob(f"*{kind}")
    data = bytearray(path.read_bytes())
    data[-40] ^= 1
    path.write_bytes(data)
    current = "return (await new sdk.Updater(sdk.storage(place)).current())?.card.label ?? null"
    assert node(current, place=tmp_path / "device") is None
    node.open(tmp_path / "device", site.root).update(url)
    assert node(current, place=tmp_path / "device") == "one"


def test_a_rollout_reaches_its_share_of_devices_and_keeps_them_as_it_widens(node, site):
    site, url = site
    updating = """
        globalThis.devices ??= Array.from({ length: 60 }, sdk.memoryStorage);
        const cache = new Map();
        const cached = async (url) => (cache.get(url) ?? cache.set(url, await fetch(url)).get(url)).clone();
        const labels = [];
        for (const storage of devices) {
          labels.push((await new sdk.Updater(storage, root, { fetch: cached }).update(url)).card.label);
        }
        return labels;"""

    def reached():
        return {
            n for n, label in enumerate(node(updating, root=site.root.decode(), url=url)) if label == "two"
        }

    site.publish("two", rollout=30)
    few = reached()
    site.publish("two", rollout=75)
    assert 0 < len(few) < 40 and few < reached()  # which chance fails once in 10⁸ runs


def test_a_site_that_stalls_times_out(node, site, tmp_path):
    site, url = site
    node.open(tmp_path / "device", site.root).update(url)
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(Thrown, match=r"TransferError.*timed out"),
    ):
        node.open(tmp_path / "device", site.root, timeout=0.05).update(
            f"http://127.0.0.1:{silent.getsockname()[1]}"
        )
    assert len(node.page()) == 10


def test_processes_share_a_folder_and_one_that_is_killed_as_it_writes_loses_nothing(node, tmp_path):
    """Its `rename` ends the process, so it leaves its lock and half of a new value behind."""
    folder, writing = tmp_path / "device", "globalThis.writing = Promise.all(ids.map((id) => rec.record(id)))"
    ids = [[f"{name}-{n}" for n in range(40)] for name in "ab"]
    with in_node(tmp_path) as other:
        apps = [node.open(folder), other.open(folder)]
        for app, own in zip(apps, ids, strict=True):
            app(writing, ids=own)
        for app in apps:
            app("await writing")
        before = node.history()
        assert sorted(before) == sorted(ids[0] + ids[1])
        dying = """
            const fs = await import("node:fs");
            fs.promises.rename = (aside) => {
              fs.truncateSync(aside, fs.statSync(aside).size - 20);
              process.kill(process.pid, "SIGKILL");
            };
            (await import("node:module")).syncBuiltinESMExports();
            await rec.record("torn");"""
        with pytest.raises(ValueError, match="Expecting value"):  # no answer comes
            other(dying)
    assert len(list((folder / ".work").iterdir())) == 2
    node.open(folder).like("after")
    assert node.history() == [*before, "after"] and not list((folder / ".work").iterdir())
