"""Other platforms' ways, played on this one. None of this shows that the product runs on them."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from bundles import ROOT
from sites import catalog_of, make_site, tiny_bundle
from tacitrec_shared import durable

LOW_MEMORY = """
import resource, sys
import tacitrec._update.tuf_client, tacitrec_server.data.table, tacitrec_server.release.changes_file
from tacitrec import BundleError, Updater
from tacitrec_server.commands._main import build_parser, main

site, keys, data = sys.argv[1:]
build_parser()
updater = Updater(data, site + "/root.json")
Updater(data + "-other", site + "/root.json").update(site)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**24, resource.RLIM_INFINITY))
for call in (lambda: updater.update(site), Updater(data + "-other", None).current):
    try:
        call()
    except BundleError as error:
        print(error)
main(["catalog", "--withdraw", "a", "--site", site, "--keys", keys])
resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
print(updater.update(site).card["label"])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_too_little_memory_is_the_products_own_error(tmp_path):
    site = make_site(tmp_path, tiny_bundle(catalog=catalog_of({"a": "jazz"}, text=["x" * 20_000_000])))
    command = [sys.executable, "-c", LOW_MEMORY, site.folder, site.keys, tmp_path / "data"]
    done = subprocess.run(command, capture_output=True, text=True)
    *errors, label = done.stdout.splitlines()
    assert ["not enough memory" in line for line in errors + done.stderr.splitlines()] == [True] * 3
    assert label == "one"


def test_redirected_output_is_utf8_whatever_the_code_page(tmp_path):
    (tmp_path / "bundle").write_bytes(tiny_bundle(catalog=catalog_of({"łódź": "寿司"})))
    command = [sys.executable, "-m", "tacitrec_server", "recommend", tmp_path / "bundle"]
    done = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert done.returncode == 0 and "ŁÓDŹ" in done.stdout.decode()


def test_a_replace_that_a_reader_blocks_is_tried_again(tmp_path, monkeypatch):
    def blocked_twice(source, target, replace=Path.replace):
        if next(refusals, False):
            raise PermissionError
        return replace(source, target)

    monkeypatch.setattr(durable, "_REPLACE_PAUSES", (0, 0))
    monkeypatch.setattr(Path, "replace", blocked_twice)
    refusals = iter([True] * 2)
    durable.write_durably(tmp_path / "file", b"new")
    refusals = iter([True] * 3)
    with pytest.raises(PermissionError):
        durable.write_durably(tmp_path / "file", b"newer")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"new"]


@pytest.mark.parametrize("ranges_install", [True, False])
def test_run_falls_back_from_the_pins_to_the_ranges_or_says_why_not(ranges_install, capsys):
    def pip_install(*arguments):
        works = ranges_install and "--constraint" not in arguments
        return subprocess.CompletedProcess(arguments, 0 if works else 1, "No matching distribution for kivy")

    install = runpy.run_path(str(ROOT / "run.py"))["install"]
    install.__globals__["pip_install"] = pip_install
    if ranges_install:
        install("demo")
    else:
        with pytest.raises(SystemExit, match=r"(?s)for kivy.*no wheel for this platform"):
            install("demo")
    assert "the pinned versions do not install for Python" in capsys.readouterr().err
