"""A fork, as `multiprocessing` makes one, while another thread is inside the SDK."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import pytest

from sites import in_child, make_site
from tacitrec import Recommender, _updater
from tacitrec._store.mirror import Mirror


@pytest.fixture
def site(tmp_path):
    return make_site(tmp_path, "one")


class Pause:
    """Holds the first thread that calls it, until `go` is set or its patience ends."""

    def __init__(self, patience=20):
        self.reached, self.go, self.patience = threading.Event(), threading.Event(), patience

    def __call__(self, *_):
        if not self.reached.is_set():
            self.reached.set()
            self.go.wait(self.patience)
        return []


def child_works(rec, call, pause):
    def child():
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(15)
        rec.record("jazz-1", "like")
        assert len(rec.recommend(3)) == 3

    with ThreadPoolExecutor() as pool:
        running = pool.submit(call)
        assert pause.reached.wait(20)
        code = in_child(child)
        pause.go.set()
        running.result()
    return code == 0 and "jazz-1" in [event.item_id for event in rec.history()]


def test_a_child_forked_during_a_page_records_and_ranks(site, tmp_path):
    with Recommender(tmp_path / "data", site.root, rankers={"mine": (pause := Pause())}) as rec:
        rec.update(site.folder)
        rec.record("vegan-1")
        assert child_works(rec, lambda: rec.recommend(mode="mine"), pause)


def test_a_child_forked_during_a_cached_property_computes_its_own(site, tmp_path, monkeypatch):
    loading, pause = vars(Recommender)["_fallback"], Pause()
    assert isinstance(loading, cached_property)
    monkeypatch.setattr(loading, "func", lambda rec, load=loading.func: pause() or load(rec))
    with Recommender(tmp_path / "data", fallback_bundle=site.publish("two").bundle_path) as rec:
        assert child_works(rec, rec.recommend, pause)


def test_a_fork_waits_for_a_transaction(site, tmp_path, monkeypatch):
    pause, insert = Pause(0.2), Mirror.insert
    monkeypatch.setattr(Mirror, "insert", lambda *args: insert(*args) or pause())
    with Recommender(tmp_path / "data", site.root) as rec:
        rec.update(site.folder)
        assert child_works(rec, lambda: rec.record("vegan-1"), pause)
        assert [event.item_id for event in rec.history()] == ["vegan-1", "jazz-1"]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("parent_dies", [False, True])
def test_a_child_forked_during_an_update_does_not_keep_its_lock(site, tmp_path, monkeypatch, parent_dies):
    monkeypatch.setattr(_updater, "_PATIENCE", 2)

    def fork(url, size):
        if url.endswith("timestamp.json"):
            if not (pid := os.fork()):
                time.sleep(30)
                os._exit(0)
            (tmp_path / "pid").write_text(str(pid))
            if parent_dies:
                os._exit(0)

    assert in_child(lambda: site.device(tmp_path / "data", on_request=fork).update(site.folder) and 0) == 0
    try:
        assert site.device(tmp_path / "data").update(site.folder).card["label"] == "one"
    finally:
        os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
