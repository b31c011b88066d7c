import http.client
import re
import signal
import subprocess
import sys
import threading
from contextlib import closing
from datetime import UTC, datetime

import pytest
from waitress.channel import HTTPChannel

from collectors import post
from sites import files_of, make_site
from tacitrec import TransferError
from tacitrec_server.commands._main import main
from tacitrec_server.nightly.plan import read_plan
from tacitrec_server.release.runs import Run, record_run
from tacitrec_server.web.app import create_app

MONITORING = "/healthz", "/metrics"


@pytest.fixture
def site(tmp_path):
    return make_site(tmp_path, "one")


def ask(server, path, method="GET"):
    with closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=30)) as connection:
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read(), response.getheader("Cache-Control")


def test_each_file_is_served_as_it_is_and_only_the_changing_ones_expire_soon(site):
    files = files_of(site.folder)
    del files[".lock"]
    with site.serve() as server:
        for name, data in files.items():
            status, body, caching = ask(server, f"/{name}")
            assert (status, body) == (200, data)
            assert ("immutable" not in caching) == (name in ("root.json", "metadata/timestamp.json"))
        assert ask(server, "/metadata/2.root.json")[::2] == (404, "public, max-age=60")


def test_nothing_else_is_served_and_nothing_is_accepted(site):
    for name in ("notes.txt", "metadata/notes.txt", "targets/notes.txt"):
        (site.folder / name).write_text("private")
    key, before = next(site.keys.iterdir()).name, files_of(site.folder)
    paths = [".lock", "notes.txt", "metadata/notes.txt", "targets/notes.txt", "targets/", "targets/%00"]
    paths += [f"targets/../../site-keys/{key}", f"metadata/..%2f..%2fsite-keys%2f{key}"]
    with site.serve() as server:
        assert {ask(server, f"/{path}")[0] for path in paths} == {404}
        assert {ask(server, "/root.json", method)[0] for method in ("POST", "PUT", "PATCH", "DELETE")} == {
            405
        }
    assert files_of(site.folder) == before


def test_not_even_an_error_logs_the_clients_address(site, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(HTTPChannel, "received", lambda *_: 1 / 0)
    with site.serve() as server, pytest.raises(TransferError):
        site.device(tmp_path / "data").update(server.url)
    assert "ZeroDivisionError" in caplog.text and "127.0.0.1" not in caplog.text


def test_stopping_frees_the_port_and_the_threads(site):
    before = set(threading.enumerate())
    with site.serve() as server:
        assert ask(server, "/root.json")[0] == 200
    with pytest.raises(ConnectionRefusedError):
        ask(server, "/root.json")
    for thread in set(threading.enumerate()) - before:
        thread.join(10)
        assert not thread.is_alive()


def test_the_command_serves_on_loopback_and_says_nothing_of_its_clients(site, tmp_path):
    command = [sys.executable, "-m", "tacitrec_server", "serve", "--site", site.folder, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
            operator = int(process.stdout.readline().rpartition(":")[2])
            assert post(operator, "/healthz", None, "GET")[::2] == (200, b"ok\n")
            assert {post(int(url.rpartition(":")[2]), path, None, "GET")[0] for path in MONITORING} == {404}
            assert site.device(tmp_path / "data").update(url).card["label"] == "one"
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.stdout.read() == ""


def test_with_a_config_it_shows_the_last_run_and_its_health_is_on_another_port(site, tmp_path):
    config = tmp_path / "release.toml"
    config.write_text(f"items = 'items.csv'\nsite = '{site.folder}'\nkeys = '{site.keys}'")
    (work := read_plan(config).work).mkdir()
    record_run(work, Run(datetime.now(UTC), "refused", "A check failed."))
    command = [sys.executable, "-m", "tacitrec_server", "serve", "--config", config, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            ports = [int(process.stdout.readline().rpartition(":")[2]) for _ in range(2)]
            assert all(b"A check failed." in post(port, "/", None, "GET")[2] for port in ports)
            for path in ("/healthz", "/metrics"):
                assert [post(port, path, None, "GET")[0] for port in ports] == [404, 200]
        finally:
            process.kill()


def test_a_taken_port_or_a_missing_site_gets_one_line(site, tmp_path, capsys):
    with site.serve() as server:
        assert main(["serve", "--site", str(site.folder), "--port", str(server.port)]) == 1
    assert main(["serve", "--site", str(tmp_path)]) == 1
    taken, missing = capsys.readouterr().err.splitlines()
    assert "already in use" in taken and "is not a site" in missing


def test_a_page_of_any_origin_may_read_the_sites_files_and_not_the_operators_page(site):
    client = create_app(site.folder, page=True).test_client()
    names = [name for name in files_of(site.folder) if name != ".lock"]
    for name in (*names, "metadata/2.root.json", f"targets/{'0' * 64}.0.bundle", "metadata/junk"):
        with client.get(f"/{name}") as response:
            assert response.status_code == (200 if name in names else 404)
            assert response.headers["Access-Control-Allow-Origin"] == "*"
    for path in ("/", "/?release=1", "/other"):
        assert "Access-Control-Allow-Origin" not in client.get(path).headers
