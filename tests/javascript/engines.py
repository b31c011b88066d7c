"""Running the JavaScript SDK from a test: in Node, in Chromium and in Hermes."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

PACKAGE = Path(__file__).parents[2] / "device_sdk" / "js"
TOOLS = PACKAGE / "node_modules" / ".bin"
CHROMIUM = Path("/usr/bin/chromium")
SYSTEM = {"linux": "linux64", "darwin": "osx", "win32": "win64"}[sys.platform]
HERMES = PACKAGE / "node_modules" / "hermes-engine-cli" / f"{SYSTEM}-bin" / "hermes"
ENGINES = "node", "chromium", "hermes"


def need(present, what):
    """The README's commands need only Python. CI sets the variable, so that it cannot pass by skipping."""
    if not present:
        (pytest.fail if os.environ.get("TACITREC_REQUIRE_JS") else pytest.skip)(f"needs {what}")


def need_node():
    need(shutil.which("node") and shutil.which("npm"), "Node 20 or later, with npm")
    need(TOOLS.exists(), "the JavaScript packages: npm ci --prefix device_sdk/js")


def run(*command, cwd=PACKAGE):
    done = subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8", timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build(entry, *options, cwd=PACKAGE):
    """One script, with all that it imports. The neutral platform refuses Node's own modules."""
    return run(TOOLS / "esbuild", entry, "--bundle", "--platform=neutral", *options, cwd=cwd)


@contextmanager
def chromium():
    need(CHROMIUM.exists(), f"Chromium at {CHROMIUM}")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM) as browser:
        yield browser


@contextmanager
def runner(engine, guest):
    """A function from a bundle and its case file to the checks that were made and those that failed."""
    if engine == "node":
        yield lambda *files: json.loads(run("node", "test/engines/host.mjs", guest, *files))
        return
    if engine == "hermes":
        lowered, script = run("node", "test/engines/lower.mjs", guest), guest.with_suffix(".hermes.js")

        def in_hermes(bundle, cases):  # It reads no files, so they go into the script.
            given = json.dumps([bundle.read_bytes().hex(), cases.read_text("utf-8")])
            script.write_text(f"{lowered}\nconformance(...{given}).then(print, print);", "utf-8")
            return json.loads(run(HERMES, "-w", script))

        yield in_hermes
        return
    with chromium() as browser:
        page = browser.new_page()
        page.add_script_tag(path=guest)
        assert page.evaluate("crypto.subtle") is None  # as on a phone that opens a laptop's address
        yield lambda bundle, cases: json.loads(
            page.evaluate(
                "given => conformance(...given)", [bundle.read_bytes().hex(), cases.read_text("utf-8")]
            )
        )
