import io
import os
import re
import subprocess
import sys
import threading
import urllib.request
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import takewhile

import pytest

from tacitrec import Updater
from tacitrec_server.commands._main import main
from tacitrec_server.data.csv_output import csv_bytes
from tacitrec_server.data.inbox import contributions
from tacitrec_server.demo.world import generate

NO_DISPLAY = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
DEMO = [sys.executable, "-m", "tacitrec_server", "demo"]
TERMS = "Films.\n\nUsage License\n=============\n\nNo commercial use.\n\nCitation\n========\n\nCite."


def few_raters(folder):
    """Too few to train on, which keeps a test quick."""
    return generate(users=12, items=120, ring=0).write(folder)


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def mirror(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def demo(tmp_path, *arguments):
    return main(["demo", "--terminal", "--dir", str(tmp_path / "demo"), *map(str, arguments)])


def test_the_page_follows_the_likes_and_the_second_run_trains_nothing(tmp_path):
    def run(*python_options):
        command = [DEMO[0], *python_options, *DEMO[1:]] + ["--terminal"] * (sys.platform != "linux")
        return subprocess.run(
            command, cwd=tmp_path, env=NO_DISPLAY, capture_output=True, text=True, check=True
        )

    first, second = run(), run("-X", "importtime")
    assert "Generated sample recipes" in first.stdout
    before, after = re.split(r"(?m)^\d\. ", first.stdout)[1:3]
    tag = re.search("tagged “(.+?)”", after)[1]
    tagged = [len(re.findall(rf"(?m)^   \S.*?  +(?:\S+, )*{tag}\b", page)) for page in (before, after)]
    assert tagged[1] >= 4 > tagged[0]
    assert "Requests made since the download: 0." in first.stdout
    said = " ".join(first.stdout.split())
    assert "send makes 0 requests" in said and "1 event goes to the collector" in said
    (inbox,) = tmp_path.glob(".demo/*/inbox")
    assert not list(contributions(inbox)) and "tacitrec experiment result demo-1 --inbox" in said
    assert "Round 1" in first.stderr
    assert not re.search(r"Round 1|\| +torch\n", second.stderr)
    assert second.stdout.split("\n1. ")[1] == first.stdout.split("\n1. ")[1]


def test_your_own_files_are_found_and_a_change_to_them_is_noticed(tmp_path, capsys):
    events, items = few_raters(tmp_path / "mine")
    assert demo(tmp_path, "--data", events) == 0
    assert f"Taking titles and tags from {items}" in capsys.readouterr().err
    items.write_bytes(csv_bytes(["item", "title"], [(f"recipe-{n}", f"Dish {n}") for n in range(1, 121)]))
    assert demo(tmp_path, "--data", events.parent) == 0
    assert "Dish 1" in capsys.readouterr().out


def test_movielens_is_downloaded_once_and_its_terms_are_shown(tmp_path, capsys):
    events, items = few_raters(tmp_path)
    with zipfile.ZipFile(tmp_path / "ml.zip", "w") as packed:
        packed.write(events, "ml-latest-small/ratings.csv")
        packed.write(items, "ml-latest-small/movies.csv")
        packed.writestr("ml-latest-small/README.txt", TERMS)
    with mirror(tmp_path) as url:
        arguments = "--data", "movielens", "--movielens-url", f"{url}/ml.zip"
        assert demo(tmp_path, *arguments) == 0
    assert demo(tmp_path, *arguments) == 0
    said = capsys.readouterr().err
    assert (said.count("Downloading"), said.count("No commercial use."), said.count("Cite.")) == (1, 2, 0)


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent.zip", "Not Found|not found"), ("page.html", "not the zip"), ("bomb.zip", "limit")],
)
def test_a_bad_download_gets_one_message_and_leaves_nothing(tmp_path, capsys, name, message):
    (tmp_path / "page.html").write_text("<p>Sign in to this network")
    with zipfile.ZipFile(bomb := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as packed:
        for member, size in (("README.txt", 1), ("movies.csv", 1), ("ratings.csv", 33 * 2**20)):
            packed.writestr(f"ml-latest-small/{member}", bytes(size))
    (tmp_path / "bomb.zip").write_bytes(bomb.getvalue())
    with mirror(tmp_path) as url:
        assert demo(tmp_path, "--data", "movielens", "--movielens-url", f"{url}/{name}") == 1
    assert re.search(message, capsys.readouterr().err.splitlines()[-1])
    assert not (tmp_path / "demo").exists()


def test_data_that_is_not_there_is_named(tmp_path, capsys):
    assert demo(tmp_path, "--data", "moviel3ns") == 1
    assert "there is no moviel3ns" in capsys.readouterr().err
    assert demo(tmp_path, "--data", tmp_path) == 1
    assert "no file called events or ratings" in capsys.readouterr().err


def test_with_a_host_it_goes_on_serving(tmp_path):
    events, _ = few_raters(tmp_path)
    command = [*DEMO, "--terminal", "--data", events, "--host", "127.0.0.1"]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as run:
        try:
            said = "".join(takewhile(lambda line: not line.startswith("Still serving"), run.stderr))
            port, root = re.search(r"port (\d+)\. Its app needs the root (.+)", said).groups()
            url = f"http://127.0.0.1:{port}"
            assert len(Updater(tmp_path / "phone", tmp_path / root).update(url).item_ids) == 120
            with urllib.request.urlopen(url) as page:
                assert page.headers.get_content_type() == "text/html"
        finally:
            run.terminate()
