import io
import re
import sys
import threading
import urllib.request
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from tacitrec import Updater
from tacitrec_server.commands._main import main
from tacitrec_server.data.csv_output import csv_bytes
from tacitrec_server.data.inbox import contributions
from tacitrec_server.demo.prepare import article_first
from tacitrec_server.demo.world import generate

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


def test_the_page_follows_the_likes_and_the_second_run_trains_nothing(tmp_path, capsys):
    first, second = (demo(tmp_path) or capsys.readouterr() for _ in range(2))
    assert "Generated sample recipes:" in first.out
    before, after = re.split(r"(?m)^\d\. ", first.out)[1:3]
    tag = re.search("tagged “(.+?)”", after)[1]
    tagged = [len(re.findall(rf"(?m)^   \S.*?  +(?:\S+, )*{tag}\b", page)) for page in (before, after)]
    assert tagged[1] >= 4 > tagged[0] and "Because you liked" in after
    assert "Requests made since the download: 0." in first.out
    said = " ".join(first.out.split())
    assert "send makes 0 requests" in said and "1 event goes to the collector" in said
    (inbox,) = tmp_path.glob("demo/*/inbox")
    assert not list(contributions(inbox)) and "tacitrec experiment result demo-1 --inbox" in said
    assert "Training with ε = 4" in first.err and "Training" not in second.err
    assert second.out.split("\n1. ")[1] == first.out.split("\n1. ")[1]


def test_your_own_files_are_found_and_a_change_to_them_is_noticed(tmp_path, capsys, monkeypatch):
    events, items = few_raters(tmp_path / "mine")
    terminal = ["--terminal"] * (sys.platform != "linux")
    for name in "DISPLAY", "WAYLAND_DISPLAY":  # with no display, the walkthrough needs no flag
        monkeypatch.delenv(name, raising=False)
    assert main(["demo", "--dir", str(tmp_path / "demo"), "--data", str(events), *terminal]) == 0
    out, err = capsys.readouterr()
    assert f"Taking titles and tags from {items}" in err and "Your own data: a device" in out
    items.write_bytes(
        csv_bytes(["item", "title"], [(f"recipe-{n}", f"Dish {n}, The (1999)") for n in range(1, 121)])
    )
    assert demo(tmp_path, "--data", events.parent) == 0
    assert "The Dish 1" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("listed", "spoken"),
    [
        ("Beautiful Mind, A (2001)", "A Beautiful Mind (2001)"),
        (
            "Good, the Bad and the Ugly, The (Buono, Il) (1966)",
            "The Good, the Bad and the Ugly (Il Buono) (1966)",
        ),
        ("Atalante, L' (1934)", "L'Atalante (1934)"),
        ("Monsters, Inc. (2001)", "Monsters, Inc. (2001)"),
        ("Vitamin, A (100 pills)", "Vitamin, A (100 pills)"),
    ],
)
def test_a_films_article_comes_first(listed, spoken):
    assert article_first(listed) == spoken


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
    printed, said = capsys.readouterr()
    assert "public MovieLens data, with privacy off" in printed and "protects nobody" in said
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


def test_with_a_host_it_goes_on_serving(tmp_path, capsys, monkeypatch):
    def while_it_waits(_seconds):
        port, root = re.search(r"port (\d+)\. Its app needs the root (.+)", capsys.readouterr().err).groups()
        url = f"http://127.0.0.1:{port}"
        assert len(Updater(tmp_path / "phone", tmp_path / root).update(url).item_ids) == 120
        with urllib.request.urlopen(url) as page:
            assert page.headers.get_content_type() == "text/html"
        raise KeyboardInterrupt

    monkeypatch.setattr("tacitrec_server.commands.demo.time", SimpleNamespace(sleep=while_it_waits))
    assert demo(tmp_path, "--data", few_raters(tmp_path)[0], "--host", "127.0.0.1") == 130
