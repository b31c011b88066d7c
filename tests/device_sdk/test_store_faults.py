"""Fail write N, for every N, then reopen and check. `failing_disk.c` fails the calls that SQLite makes."""

import errno
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from devices import everything_in, shelf_bundle
from tacitrec import Bundle, Recommender
from tacitrec._store import database as _database

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and a C compiler"
)

FAULTS = {"kill": 0, "full disk": errno.ENOSPC, "read-only": errno.EROFS}
KEY = bytes(range(32))
NEXT_SCHEMA = ("CREATE TABLE more (x)", "ALTER TABLE events ADD COLUMN note", "UPDATE events SET note = 1")

# Runs the job in a fresh copy of the folder for N = 0, 1, 2... until one run ends before its Nth write.
# It reports with writev, which never fails. Forking spares each run the imports.
DRIVER = """
import ctypes, itertools, json, os, shutil, signal, sys, traceback
from contextlib import suppress
from tacitrec import Bundle, Recommender, StoreError
from tacitrec._store import database as _database

job = json.loads(sys.argv[1])
bundle, key = Bundle.load(job["bundle"]), job["key"] and bytes.fromhex(job["key"])
Recommender("unused", fallback_bundle=bundle, key=key).recommend(mode="balanced")
_database.MIGRATIONS += tuple(job["migrations"])
disk = {name: ctypes.c_int.in_dll(ctypes.CDLL(None), name) for name in ("calls_left", "fault", "faults")}

def run(number):
    disk["fault"].value, disk["calls_left"].value = job["fault"], number
    with Recommender(str(number), fallback_bundle=bundle, key=key) as rec:
        with suppress(StoreError):
            exec(job["code"])
            os.writev(1, [b"%d " % number])
        assert len(rec.recommend(mode="balanced")) == 10
        assert not job["pages"] or len(rec.recommend()) == 10

for number in itertools.count():
    shutil.copytree("start", str(number))
    if not os.fork():
        try:
            run(number)
            os._exit(3 if disk["faults"].value else 0)
        except BaseException:
            os.writev(2, [traceback.format_exc().encode()])
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.wait()[1])
    if code not in (3, -signal.SIGKILL):
        sys.exit(code)
"""


@pytest.fixture(scope="module")
def failing_disk(tmp_path_factory):
    library = tmp_path_factory.mktemp("disk") / "failing_disk.so"
    source = Path(__file__).with_name("failing_disk.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    return library


@pytest.fixture
def bundle(tmp_path):
    (tmp_path / "start").mkdir()
    (tmp_path / "shelves.bundle").write_bytes(shelf_bundle(size=6))
    return Bundle.load(tmp_path / "shelves.bundle")


@pytest.fixture
def old_page(tmp_path, bundle):
    """The folder starts with two events, and with this page waiting for a click."""
    with Recommender(tmp_path / "start", fallback_bundle=bundle) as rec:
        rec.record("old-1")
        rec.record("old-2")
        return rec.recommend(seed=0)


@pytest.fixture(params=FAULTS)
def fail_each_write(request, tmp_path, failing_disk, bundle):
    """Gives, for each N, the reopened Recommender, its folder and ids, and whether `code` had returned."""

    def fail_each_write(code, key=None, migrations=(), pages=False):
        job = {"bundle": "shelves.bundle", "fault": FAULTS[request.param], "code": code, "pages": pages}
        job |= {"key": key and key.hex(), "migrations": migrations}
        done = subprocess.run(
            [sys.executable, "-B", "-c", DRIVER, json.dumps(job)],
            cwd=tmp_path,
            env={**os.environ, "LD_PRELOAD": str(failing_disk), "OPENBLAS_NUM_THREADS": "1"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        folders, returned = list(tmp_path.glob("[0-9]*")), done.stdout.split()
        assert len(folders) - len(returned) >= 10, "too few writes failed for this to be a test"
        assert returned
        for folder in folders:
            with Recommender(folder, fallback_bundle=bundle, key=key) as rec:
                yield rec, folder, [event.item_id for event in rec.history()], folder.name in returned
                rec.record("later")
                status = rec.status()
                assert (rec.history()[-1].item_id, status.set_aside, status.store_error) == (
                    "later",
                    (),
                    None,
                )

    return fail_each_write


def test_the_first_record_which_also_makes_the_schema(fail_each_write):
    for _, _, stored, returned in fail_each_write("rec.record('new')"):
        assert stored == ["new"] or (stored == [] and not returned)


def test_a_click_and_its_credit_are_stored_together_or_not_at_all(fail_each_write, old_page):
    item_id = old_page[3].item_id
    code = f"rec.record({item_id!r}, page={old_page.id!r})"
    for rec, _, stored, returned in fail_each_write(code, pages=True):
        found = stored, len(json.loads(rec.export())["pages"])
        assert found == (["old-1", "old-2", item_id], 1) or (
            found == (["old-1", "old-2"], 0) and not returned
        )


def test_a_migration_to_a_later_schema(fail_each_write, old_page, monkeypatch):
    monkeypatch.setattr(_database, "MIGRATIONS", (*_database.MIGRATIONS, NEXT_SCHEMA))
    for _, folder, stored, _ in fail_each_write("rec.history()", migrations=[NEXT_SCHEMA]):
        assert stored == ["old-1", "old-2"]
        with closing(sqlite3.connect(next(folder.rglob("history.sqlite")))) as connection:
            assert connection.execute("SELECT note FROM events").fetchall() == [(1,), (1,)]


@pytest.mark.parametrize("fail_each_write", ["kill"], indirect=True)
def test_a_migration_to_encryption(fail_each_write, old_page):
    for _, folder, stored, _ in fail_each_write("rec.history()", key=KEY):
        assert stored == ["old-1", "old-2"]
        assert not any(word in everything_in(folder) for word in (b"old-", b"page_id"))


@pytest.mark.parametrize("fail_each_write", ["kill", "full disk"], indirect=True)
def test_forgetting(fail_each_write, old_page):
    for _, folder, stored, returned in fail_each_write("rec.forget('old-1')"):
        assert stored == ["old-2"] or (stored == ["old-1", "old-2"] and not returned)
        assert "old-1" in stored or b"old-1" not in everything_in(folder)
