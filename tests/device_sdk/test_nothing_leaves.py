"""A device's whole life but `update` and a `send` with consent, watched at the system calls.

It runs in a cleared environment, since a variable such as CI=true silences onnxruntime's telemetry and would
hide a leak. It also runs in a network namespace of its own, so that a leak, or the control, reaches nothing.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bundles import world_bundle_path
from sites import make_site
from tacitrec_server import experiments
from tacitrec_shared.format.experiments import Side

READING = re.compile(r"\w*stat\w*|\w*access\w*|readlink\w*|getcwd|l?getxattr")
WRITE_FLAGS = re.compile(r"O_(WRONLY|RDWR|CREAT|TRUNC|TMPFILE)")

LIFE = """
import logging, os, sys
from contextlib import suppress
from datetime import timedelta

def telemetry_is_off(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        assert os.environ.get("ORT_DISABLE_TELEMETRY") == "1"

sys.addaudithook(telemetry_is_off)
logging.basicConfig(level=logging.DEBUG)
from tacitrec import Recommender, TransferError
from tacitrec.sharing import Sharing

folder, root, backend, extra = sys.argv[1:]
for key in (None, bytes(32)):
    with Recommender(folder, root, backend=backend, key=key, retention=timedelta(days=30)) as rec:
        for item in rec.ask(3):
            rec.record(item.item_id, rating=5)
        for mode in rec.modes:
            page = rec.recommend(mode=mode)
            assert all(item.reason.text and item.uncertainty >= 0 for item in page)
            rec.shown(page, 5)
            rec.record(page[2].item_id, page=page)
        ids = [item.item_id for item in rec.similar(page[0].item_id)]
        rec.rerank(ids), rec.predict(ids), rec.scores(), rec.weights(), rec.status()
        rec.mute({"tags": "Thai"}), rec.unmute(rec.mutes()[0])
        exported = rec.export(passphrase="horse")
        rec.forget(page[2].item_id)
        rec.personalize(False), rec.recommend(), rec.personalize(True)
        rec.reset()
        rec.import_history(exported, passphrase="horse")
        sharing = Sharing(rec)
        sharing.status(), sharing.preview()
        if not key:  # nothing has been allowed yet
            sharing.send("http://127.0.0.1:8001")
        sharing.allow(history=True, experiments=True)  # consent alone sends nothing either
        page = rec.recommend()
        rec.record(page[0].item_id, page=page)
        assert sharing.preview()
        sharing.allow(history=False, experiments=False)
        assert {request.path for request in sharing.preview()} == {"/v1/withdrawal"}
        exec(extra)
print(len(ids), "onnxruntime" in sys.modules)
"""


def leaks(trace, folder):
    """The traced calls that neither only read nor stay inside `folder`. A call unknown here counts."""
    calls = re.findall(r"^\d+ +(\w+)\((.*)", trace, re.MULTILINE)
    assert calls[0][0] == "execve"
    assert any(name == "openat" and "history.sqlite" in rest for name, rest in calls)
    found = []
    for name, rest in calls[1:]:
        reads = READING.fullmatch(name) or (name in ("open", "openat") and not WRITE_FLAGS.search(rest))
        paths = [Path(path).resolve() for path in re.findall(r'"([^"]*)"', rest)]
        if not (reads or (paths and all(path.is_relative_to(folder) for path in paths))):
            found.append(f"{name}({rest}")
    return found


@pytest.fixture(scope="module")
def watcher():
    unshare, strace = shutil.which("unshare"), shutil.which("strace")
    if not (unshare and strace):
        pytest.skip("needs unshare and strace")
    command = [unshare, "--map-root-user", "--net", strace, "-f", "--seccomp-bpf", "--trace=%network,%file"]
    tried = subprocess.run([*command, "true"], capture_output=True, text=True)
    if tried.returncode:
        pytest.skip(f"this system does not allow tracing in a namespace: {tried.stderr}")
    return command


@pytest.fixture
def live(watcher, tmp_path):
    """Gives the leaks of one life, on a downloaded release with a catalog update and an experiment."""
    site = make_site(tmp_path, world_bundle_path())
    data, trace = tmp_path.resolve() / "data", tmp_path / "trace"
    site.catalog(withdraw=["recipe-1"])
    experiments.start(site.folder, site.keys, "test", Side("balanced"), Side("accurate"), days=1)
    site.device(data).update(site.folder)

    def live(backend, extra=""):
        python = [sys.executable, "-I", "-B", "-c", LIFE, data, site.folder / "root.json", backend, extra]
        env = {"HOME": str(tmp_path)}  # without it, Python itself asks the name service's socket as it starts
        done = subprocess.run([*watcher, "-o", trace, *python], env=env, cwd=tmp_path, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        assert done.stdout.decode() == f"10 {backend == 'onnxruntime'}\n"
        assert b"recipe-" not in done.stderr
        return leaks(trace.read_text(), data)

    return live


@pytest.mark.parametrize("backend", ["numpy", "onnxruntime"])
def test_a_device_opens_no_socket_and_writes_only_in_its_folder(live, backend):
    assert live(backend) == []


def test_the_same_check_catches_a_request_and_a_stray_file(live):
    stray = "open(folder + '/../stray', 'w').close()"
    request = "with suppress(TransferError): rec.update('http://127.0.0.1:8000')"  # the namespace's own
    consent = "sharing.allow(history=True); rec.record('a')"
    send = "with suppress(TransferError): sharing.send('http://127.0.0.1:8001')"
    found = live("numpy", "\n".join([stray, request, f"if key:\n {consent}\n {send}"]))
    assert any(call.startswith("openat(") and "stray" in call for call in found)
    for port in (8000, 8001):
        assert any(call.startswith("connect(") and f"htons({port})" in call for call in found)
