import errno
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from sites import before_each_write, catalog_of, files_of, in_child, killed_at_write, make_site, tiny_bundle
from tacitrec import BundleError, StoreError, TransferError, Updater
from tacitrec_server import release

ONE_RELEASE = [".items", ".model", ".order", ".parts"]


def label(bundle):
    return bundle.card["label"]


def kinds(folder):
    """Those of the installed files, with any that a write left half done."""
    return sorted(path.suffix for path in folder.rglob("*") if path.suffix in (*ONE_RELEASE, ".tmp"))


@pytest.fixture
def site(tmp_path):
    return make_site(tmp_path, "one")


def test_a_served_release_still_serves_after_a_restart_with_the_server_down(site, tmp_path):
    with site.serve() as server:
        bundle = Updater(tmp_path / "data", site.folder / "root.json").update(server.url + "/")
    restarted = site.device(tmp_path / "data")
    with pytest.raises(TransferError, match=f"cannot fetch {server.url}.*refused"):
        restarted.update(server.url)
    assert restarted.current().id == bundle.id
    installed = restarted.release()
    assert (installed.number, installed.bundle_id, installed.catalog_version) == (1, bundle.id, 0)
    assert installed.expires == release.expiry(site.folder)["timestamp"]
    assert timedelta(0) < datetime.now(UTC) - installed.checked < timedelta(hours=1)


def test_reading_what_is_installed_needs_no_root_no_tuf_and_no_write(site, tmp_path):
    site.catalog(catalog_of({"new": "jazz"}))
    site.device(tmp_path / "data").update(site.folder.as_uri())
    before = files_of(tmp_path / "data")
    script = (
        "import sys, tacitrec; print(tacitrec.Updater(sys.argv[1], None).current().item_ids[-1],"
        "*sorted({'tuf', 'cryptography', 'urllib.request', 'socket'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "data"], text=True) == "new\n"
    assert files_of(tmp_path / "data") == before


def test_before_the_first_update_there_is_nothing_and_nothing_is_made(site, tmp_path):
    updater = Updater(tmp_path / "data", None)
    assert (updater.current(), updater.release()) == (None, None)
    with pytest.raises(ValueError, match="trusted_root"):
        updater.update(site.folder)
    assert not (tmp_path / "data").exists()


def test_only_what_is_new_is_fetched(site, tmp_path):
    heard = []
    updater = site.device(tmp_path / "data", on_request=lambda url, size: heard.append((url, size)))

    def fetched():
        heard.clear()
        updater.update(server.url)
        on_site = files_of(site.folder)
        assert all(size == len(on_site.get(url[len(server.url) + 1 :], b"")) for url, size in heard)
        return [url.rsplit("/")[-1].removesuffix(".json").rsplit(".")[-1] for url, _ in heard]

    with site.serve() as server:
        assert fetched() == ["root", "timestamp", "snapshot", "targets", "parts", "model", "items", "order"]
        assert fetched() == ["root", "timestamp"]
        site.catalog(catalog_of({"new": "jazz"}))
        assert fetched() == ["root", "timestamp", "snapshot", "targets", "parts", "items"]


def test_an_update_that_finds_nothing_needs_no_tuf_until_anything_differs(site, tmp_path):
    def imports_tuf():
        script = "import sys, tacitrec; tacitrec.Updater(*sys.argv[1:3]).update(sys.argv[3])"
        script += "; print('tuf' in sys.modules)"
        places = tmp_path / "data", site.folder / "root.json", site.folder
        return subprocess.check_output([sys.executable, "-c", script, *places]).strip() == b"True"

    site.device(tmp_path / "data").update(site.folder)
    assert not imports_tuf()
    (tmp_path / "data/releases/metadata/targets.json").write_text("{}")
    assert imports_tuf()


def test_the_bundle_is_one_object_until_anyone_installs_another(site, tmp_path):
    reader, writer = Updater(tmp_path / "data", None), site.device(tmp_path / "data")
    assert writer.update(site.folder) is writer.update(site.folder) is writer.current()
    first = reader.current()
    writer.update(site.folder)
    assert reader.current() is first
    site.publish("two")
    writer.update(site.folder)
    assert label(reader.current()) == "two"
    assert kinds(tmp_path / "data") == ONE_RELEASE


@pytest.mark.parametrize("pattern", ["*.model", "*.items", "installed.json", "metadata/**/*.json"])
def test_the_next_update_mends_damaged_files(site, tmp_path, pattern):
    site.catalog(withdraw=["jazz-0"])
    site.device(tmp_path / "data").update(site.folder)
    paths = list((tmp_path / "data/releases").glob(pattern))
    for path in paths:
        path.write_bytes(path.read_bytes()[:50])
    updater = site.device(tmp_path / "data")
    assert paths and (updater.current() is None) == ("metadata" not in pattern)
    updater.update(site.folder)
    assert label(updater.current()) == label(site.device(tmp_path / "data").current()) == "one"


def test_an_update_needs_no_links_and_no_temporary_folder(site, tmp_path, monkeypatch):
    def refuse(*args, **options):
        raise PermissionError

    for owner, name in itertools.chain(
        ((os, name) for name in ("symlink", "link")),
        ((tempfile, name) for name in ("TemporaryFile", "NamedTemporaryFile")),
    ):
        monkeypatch.setattr(owner, name, refuse)
    assert label(site.device(tmp_path / "data").update(site.folder)) == "one"


def test_bad_sources_and_roots_each_get_their_own_error(site, tmp_path):
    data = tmp_path / "data"
    with pytest.raises(TransferError, match=r"nowhere.*no such file.*the site's address"):
        site.device(data).update(tmp_path / "nowhere")
    with pytest.raises(BundleError, match="cannot read the trusted root"):
        Updater(data, tmp_path / "absent.json").update(site.folder)
    for junk in (b"", b"[]", b'{"signed": 1}', (site.folder / "metadata/timestamp.json").read_bytes()):
        with pytest.raises(BundleError, match="trusted root is damaged"):
            Updater(data, junk).update(site.folder)
    for source in ("", "ftp://127.0.0.1/x", "http://", "http://127.0.0.1/?key=1"):
        with pytest.raises(ValueError, match="source"):
            site.device(data).update(source)
    empty = make_site(tmp_path, name="empty")
    with pytest.raises(BundleError, match="no release yet"):
        empty.device(data).update(empty.folder)
    with pytest.raises(StoreError, match="cannot write"):
        site.device(site.folder / "root.json").update(site.folder)


def test_a_rollout_takes_its_share_keeps_them_as_it_widens_and_draws_anew(site, tmp_path):
    devices = [site.device(tmp_path / f"data{n}") for n in range(40)]
    for n in range(len(devices)):
        (tmp_path / f"data{n}/releases").mkdir(parents=True)
        (tmp_path / f"data{n}/releases/rollout.seed").write_text(str(n))

    def takers(name, rollout):
        site.publish(name, rollout=rollout)
        labels = [label(device.update(site.folder)) for device in devices]
        assert set(labels) == {"one", name}
        return {n for n, got in enumerate(labels) if got == name}

    few, more, others = takers("two", 25), takers("two", 70), takers("three", 25)
    assert few < more and 4 <= len(few) <= 16 and 22 <= len(more) <= 34
    assert few - others and others - few


def test_each_device_draws_its_own_seed_and_only_in_a_rollout(site, tmp_path):
    site.device(tmp_path / "a").update(site.folder)
    assert not list(tmp_path.rglob("rollout.seed"))
    site.publish("two", rollout=50)
    for name in "ab":
        site.device(tmp_path / name).update(site.folder)
    assert len({path.read_bytes() for path in tmp_path.rglob("rollout.seed")}) == 2


def test_a_device_whose_files_were_swept_mid_update_starts_over(site, tmp_path):
    def fetch(url):
        path = site.folder / url.removeprefix("app://site/")
        if url.endswith(".model") and len(release.releases(site.folder)) == 1:
            site.publish(tiny_bundle("two", forgotten=1))
        return path.read_bytes()

    assert label(site.device(tmp_path / "data", fetch=fetch).update("app://site")) == "two"


def test_threads_and_processes_share_a_folder_while_releases_come(site, tmp_path):
    data, done = tmp_path / "data", threading.Event()
    shared = site.device(data)
    shared.update(site.folder)
    script = (
        "import sys, time, tacitrec\n"
        "updater = tacitrec.Updater(sys.argv[1], sys.argv[2] + '/root.json')\n"
        "while (label := updater.update(sys.argv[2]).card['label']) != '9':\n"
        "    print(label, flush=True); time.sleep(0.03)"
    )

    def read():
        reader = Updater(data, None)
        while not done.wait(0.005):
            assert reader.current() is not None and shared.current() is not None

    other = subprocess.Popen([sys.executable, "-c", script, data, site.folder], stdout=subprocess.PIPE)
    with other, ThreadPoolExecutor() as pool:
        reading = pool.submit(read)
        try:
            assert other.stdout.readline()
            for n in range(10):
                site.publish(str(n))
                assert set(pool.map(lambda _: label(shared.update(site.folder)), "ab")) == {str(n)}
            other.communicate(timeout=60)
        finally:
            done.set()
            other.kill()
        reading.result()
    assert other.returncode == 0 and kinds(data) == ONE_RELEASE


@pytest.mark.parametrize(
    "fault, first", [("kill", False), ("full disk", False), ("read-only", False), ("full disk", True)]
)
def test_with_each_write_failing_in_turn_a_whole_release_serves(site, tmp_path, fault, first):
    (tmp_path / "start").mkdir()
    old = None if first else (site.device(tmp_path / "start").update(site.folder).id, 30)
    release.rotate_keys(site.folder, site.keys)
    new = (site.publish("two").bundle_id, 31)
    site.catalog(catalog_of({"new": "jazz"}))

    def fails_at(number, updater):
        if fault == "kill":
            return killed_at_write(number, lambda: updater.update(site.folder))
        writes = itertools.count()

        def hook():
            at = next(writes)
            if at == number or (at > number and fault == "read-only"):
                code = errno.EROFS if fault == "read-only" else errno.ENOSPC
                raise OSError(code, os.strerror(code))

        try:
            with before_each_write(hook):
                updater.update(site.folder)
        except StoreError as error:
            assert "No space" in str(error) or "Read-only" in str(error)
            return True
        return next(writes) > number

    seen = []
    for number in itertools.count():
        data = shutil.copytree(tmp_path / "start", tmp_path / f"data{number}")
        if not fails_at(number, site.device(data)):
            break
        bundle = Updater(data, None).current()
        seen.append(bundle and (bundle.id, len(bundle.item_ids)))
        assert site.device(data).update(site.folder).id == new[0]
        assert kinds(data) == ONE_RELEASE
    assert set(seen) == {old, new} and seen.count(old) > 25


def test_a_write_that_the_system_cuts_short_changes_nothing(site, tmp_path):
    resource = pytest.importorskip("resource")
    site.device(tmp_path / "data").update(site.folder)
    site.publish(tiny_bundle("two", padding=os.urandom(20_000).hex()))

    def update_with_little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))
        with pytest.raises(StoreError, match="File too large"):
            site.device(tmp_path / "data").update(site.folder)

    assert in_child(update_with_little_room) == 0
    assert label(site.device(tmp_path / "data").current()) == "one"
    assert [kind for kind in kinds(tmp_path / "data") if kind != ".parts"] == [".items", ".model", ".order"]
