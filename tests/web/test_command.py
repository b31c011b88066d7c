"""`demo --web`: what it needs, what it prints, and what it opens to a network."""

import json
import re
import shutil
import subprocess
import sys
import urllib.error
import urllib.request
from types import SimpleNamespace

import pytest
import segno

from javascript.engines import PACKAGE, need_node
from sites import make_site
from tacitrec import Updater
from tacitrec_server.commands._main import main
from tacitrec_server.demo import web_serve
from tacitrec_server.demo.prepare import DemoFolder
from tacitrec_server.demo.web_build import prepare_tools
from tacitrec_server.demo.world import generate
from tacitrec_server.errors import InputError


def fetch(url, body=None):
    try:
        with urllib.request.urlopen(url, body) as answer:
            return answer.status, answer.headers, answer.read()
    except urllib.error.HTTPError as refusal:
        with refusal:
            return refusal.code, refusal.headers, b""


def test_it_serves_your_own_data_and_prints_where(tmp_path, capsys, monkeypatch):
    def while_it_waits(_seconds):
        url, operator = re.findall(r" is at (http\S+\d)", "".join(capsys.readouterr()))
        (root,) = tmp_path.glob("demo/*/site/root.json")
        assert len(Updater(tmp_path / "device", root).update(url).item_ids) == 120
        _, headers, page = fetch(url)
        assert b"app.js" in page and "default-src 'none'" in headers["Content-Security-Policy"]
        assert b"Your own data" in (script := fetch(f"{url}/app.js")[2]) and b"events.csv" not in script
        assert operator.startswith("http://127.0.0.1:") and b"demo-1" in fetch(operator)[2]
        raise KeyboardInterrupt

    need_node()
    events, _ = generate(users=12, items=120, ring=0).write(tmp_path)
    monkeypatch.setattr(web_serve, "time", SimpleNamespace(sleep=while_it_waits))
    assert main(["demo", "--web", "--data", str(events), "--dir", str(tmp_path / "demo")]) == 130


def test_a_network_gets_the_app_and_the_site_and_nothing_else(tmp_path, monkeypatch, capsys):
    need_node()
    monkeypatch.setattr(web_serve, "is_loopback", lambda host: False)  # the test itself stays on loopback
    make_site(tmp_path, "one")
    (tmp_path / "site" / "notes.json").write_text("{}")
    with web_serve.app_server(DemoFolder(tmp_path), "", "127.0.0.1", 0) as server:
        for path in "", "app.js", "worker.js", "icon-512.png", "root.json", "metadata/timestamp.json":
            assert fetch(f"{server.url}/{path}")[0] == 200
        for path in (
            "preview",
            "static/page.css",
            "notes.json",
            "site.bundle",
            "site-keys",
            "..%2fsite.bundle",
        ):
            assert fetch(f"{server.url}/{path}")[0] == 404
        assert fetch(f"{server.url}/collect-{tmp_path.name}/v1/withdrawal", b"{}")[0] == 404
        assert fetch(server.url, b"{}")[0] == 405
        web_serve.announce("127.0.0.1", server.port)
        with pytest.raises(InputError, match="cannot listen"):
            web_serve.app_server(DemoFolder(tmp_path), "", "127.0.0.1", server.port)
    printed = capsys.readouterr().out
    segno.make_qr(f"{server.url}/").terminal(compact=True, border=2)
    assert capsys.readouterr().out in printed and f"at {server.url}/" in printed


def test_every_address_is_told_as_the_machines_own_with_the_likeliest_first(monkeypatch):
    need_node()
    assert web_serve.addresses("0.0.0.0", 80)[-1] == "http://127.0.0.1:80/"
    listing = ["127.0.0.1", "172.17.0.1", "fe80::1", "169.254.3.4", "10.8.0.2", "192.168.1.7", "fd00::7"]
    interfaces = str({each: [{"address": each}] for each in listing}).replace("'", '"')
    monkeypatch.setattr(web_serve, "run_tool", lambda *_: interfaces)
    assert web_serve.addresses("0.0.0.0", 80) == [f"http://{listing[n]}:80/" for n in (5, 4, 1, 0)]
    assert web_serve.addresses("::", 80) == ["http://[fd00::7]:80/"]


@pytest.mark.skipif(sys.platform == "win32", reason="the old Node is a shell script")
def test_without_a_recent_node_it_says_what_to_install_before_any_work(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    for problem in "there is no node command", "newer Node.js than 12.22.0":
        assert main(["demo", "--web", "--dir", str(tmp_path / "demo")]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert problem in line and "Install Node.js 20 or later" in line
        (tmp_path / "node").write_text("#!/bin/sh\necho 12.22.0\n")
        (tmp_path / "node").chmod(0o700)
    assert not (tmp_path / "demo").exists()


def test_the_packages_are_installed_once(tmp_path):
    """npm has them in its cache, from the install that the other tests need."""
    need_node()
    with pytest.raises(InputError, match="In a checkout"):
        prepare_tools(print, tmp_path)
    package, said = tmp_path / "device_sdk" / "js", []
    package.mkdir(parents=True)
    manifest = json.loads((PACKAGE / "package.json").read_bytes())
    manifest["devDependencies"] = {
        "esbuild": manifest["devDependencies"]["esbuild"]
    }  # the rest are slow to unpack
    (package / "package.json").write_text(json.dumps(manifest))
    shutil.copy(PACKAGE / "package-lock.json", package)
    prepare_tools(said.append, tmp_path)
    prepare_tools(said.append, tmp_path)
    assert len(said) == 1
    subprocess.run(["node", "--eval", "require('esbuild').transformSync('1')"], cwd=package, check=True)
