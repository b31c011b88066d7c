import json
import logging
import random
import re
import runpy
import shutil
import socket
import sqlite3
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from collectors import contribute, held, post, secret
from devices import everything_in
from tacitrec_server.commands._main import build_parser, main
from tacitrec_server.data.inbox import bit_counts, erased_since, summary
from tacitrec_server.web.collect.app import Collector
from tacitrec_server.web.collect.limits import Limits, RateLimit
from tacitrec_shared.format.sharing import BIT, CONTRIBUTION, MAX_BODY_BYTES, WITHDRAWAL, contributor_id

killed = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/collector.py"))["killed"]
EVENT = ["private-item", "click", None, 0]
GOOD = {"secret": secret(1), "revision": 1, "keep": 0, "events": [EVENT]}
A_BIT = {"experiment": "spring", "bit": 1}


@pytest.fixture
def inbox(tmp_path):
    return tmp_path / "inbox"


@pytest.fixture
def port(inbox):
    with Collector(inbox) as collector:
        yield collector.port


def withdraw(port, number):
    return post(port, WITHDRAWAL, {"secret": secret(number)})[0]


def items(inbox, number=1):
    return held(inbox).get(contributor_id(secret(number)), [])


def test_a_request_counts_once_and_a_replay_undoes_nothing(port, inbox):
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: contribute(port, 1, "abc"), range(8))) == {204}
    assert items(inbox) == list("abc")
    assert contribute(port, 1, "d", revision=2, keep=1) == 204
    assert contribute(port, 1, "abc") == 412
    assert contribute(port, 1, "x", revision=2, keep=1) == 412
    assert contribute(port, 1, "x", revision=3, keep=3) == 409
    assert items(inbox) == list("ad")
    assert [withdraw(port, 1), withdraw(port, 1), contribute(port, 1, "abc", revision=9)] == [204, 204, 410]
    assert [withdraw(port, 2), contribute(port, 2, "late")] == [204, 410]
    assert held(inbox) == {}


def test_nothing_in_the_inbox_gives_power_over_a_contribution(port, inbox):
    own = random.Random(0).getrandbits(256)
    contribute(port, own, "ab")
    (known,) = held(inbox)
    for guess in (known, known * 2, known.zfill(64), known.ljust(64, "0")):
        post(port, CONTRIBUTION, GOOD | {"secret": guess, "revision": 5, "events": []})
        post(port, WITHDRAWAL, {"secret": guess})
    assert held(inbox) == {known: ["a", "b"]}
    assert not any(form in everything_in(inbox) for form in (secret(own).encode(), own.to_bytes(32)))


def test_what_is_erased_is_nowhere_in_the_file(port, inbox):
    rng, numbers = random.Random(0), range(40)
    for number in numbers:
        contribute(port, number, [f"<{number}>"] * rng.randint(1, 60) + [f"[{number}]"])
    gone = rng.sample(numbers, 30)
    for number in gone[:15]:
        withdraw(port, number)
    for number in gone[15:]:
        contribute(port, number, [], revision=2, keep=1)
    left = everything_in(inbox)
    assert {int(each) for each in re.findall(rb'"<(\d+)>"', left)} <= set(numbers) - set(gone[:15])
    assert set() < {int(each) for each in re.findall(rb'"\[(\d+)\]"', left)} <= set(numbers) - set(gone)
    assert not any(contributor_id(secret(number)).encode() in left for number in gone[:15])


def test_an_erasure_concerns_only_the_readings_that_held_the_events(port, inbox):
    contribute(port, 1, "ab")
    mark = summary(inbox).mark
    contribute(port, 1, "c", revision=2, keep=2)
    contribute(port, 2, "x")
    contribute(port, 1, "ab", revision=3)
    withdraw(port, 2)
    assert erased_since(inbox, mark) == []
    contribute(port, 1, "b", revision=4)
    withdraw(port, 1)
    assert [each.kind for each in erased_since(inbox, mark)] == ["deletion", "withdrawal"]


def test_bits_are_only_counted(port, inbox):
    for bit in (1, 0, 1):
        assert post(port, BIT, A_BIT | {"bit": bit})[0] == 204
    assert (bit_counts(inbox, "spring"), bit_counts(inbox, "other"), summary(inbox).mark) == (
        (1, 2),
        (0, 0),
        0,
    )


def test_bad_input_is_refused_changes_nothing_and_is_not_quoted(port, inbox):
    wrong = {
        "secret": ["A" * 64, "1" * 63, secret(1) + "\n", None],
        "revision": [0, 2**53, 1.0, True, "1"],
        "keep": [-1, 100_000, None],
        "events": [None, {}, [EVENT] * 2001, ["text"], [EVENT[:3]], [[*EVENT, 1]]],
        "extra": ["private-item"],
    }
    cells = [
        ["", "é" * 501, "a\0", "\ud800", 7],
        ["", "x" * 101, None],
        ["5", True, float("nan"), float("inf"), 10**400],
        [-1, 1.5, 10**15, None],
    ]
    wrong["events"] += [
        [[*EVENT[:at], value, *EVENT[at + 1 :]]] for at, values in enumerate(cells) for value in values
    ]
    requests = [(CONTRIBUTION, GOOD | {name: value}) for name, values in wrong.items() for value in values]
    requests += [(BIT, A_BIT | {"bit": bit}) for bit in (2, True, "1")]
    requests += [(BIT, A_BIT | {"experiment": name}) for name in ("", "a b", "a\n", "x" * 65, 1)]
    requests += [(BIT, A_BIT | {"secret": secret(1)}), (WITHDRAWAL, GOOD), (WITHDRAWAL, {"secret": 1})]
    junk = b"", b"\xff", b"[]", b"[" * 200_000, b"9" * 200_000, json.dumps(GOOD).encode("utf-16")
    requests += [(path, body) for path in (CONTRIBUTION, WITHDRAWAL, BIT) for body in junk]
    before = everything_in(inbox)
    for path, body in requests:
        status, headers, answer = post(port, path, body)
        assert (status, headers.get_content_type()) == (400, "text/plain"), repr(body)[:200]
        assert b"private" not in answer
    assert everything_in(inbox) == before
    assert post(port, CONTRIBUTION, GOOD)[0] == 204


def test_a_body_past_the_limit_is_refused_before_it_is_sent(port):
    assert post(port, CONTRIBUTION, json.dumps(GOOD).encode().ljust(MAX_BODY_BYTES))[0] == 204
    assert post(port, CONTRIBUTION, b"", headers={"Content-Length": MAX_BODY_BYTES + 1})[0] == 413


def test_it_serves_nothing_and_a_browser_may_post(port):
    status, headers, answer = post(port, CONTRIBUTION, GOOD)
    assert (status, answer, headers["Access-Control-Allow-Origin"]) == (204, b"", "*")
    assert "Set-Cookie" not in headers
    for path in ("/", "/inbox.sqlite", "/static/inbox.sqlite", CONTRIBUTION, BIT):
        status, headers, answer = post(port, path, None, "GET")
        assert (status, answer) in [(404, b"not found\n"), (405, b"method not allowed\n")]
        assert headers["Access-Control-Allow-Origin"] == "*"
    status, headers, _ = post(port, BIT, None, "OPTIONS")
    allowed = (headers[f"Access-Control-Allow-{name}"] for name in ("Origin", "Methods", "Headers"))
    assert (status, *allowed) == (204, "*", "POST", "Content-Type")


def test_a_rate_limit_starts_again_with_each_window():
    limit = RateLimit(2, 60, iter([0, 1, 2, 3, 60]).__next__)
    assert [limit.admits(key) for key in "aaaba"] == [True, True, False, True, True]


def test_past_a_rate_it_answers_429_and_one_contributor_stops_no_other(inbox, monkeypatch):
    monkeypatch.setattr(RateLimit.__init__, "__defaults__", (lambda: 0.0,))  # so no window ends
    with Collector(inbox, limits=Limits(rate=5, contributor_rate=2)) as collector:
        port = collector.port
        assert [contribute(port, 1, "a", revision) for revision in (1, 2, 3)] == [204, 204, 429]
        assert [contribute(port, 2, "b"), withdraw(port, 1)] == [204, 204]
        status, headers, _ = post(port, BIT, A_BIT)
    assert (status, headers["Retry-After"], bit_counts(inbox, "spring")) == (429, "1", (0, 0))


def test_a_full_inbox_still_deletes(port, inbox):
    contribute(port, 1, "abc")
    contribute(port, 2, "d")
    with Collector(inbox, limits=Limits(gigabytes=1e-9)) as full:
        assert contribute(full.port, 3, "e") == 507
        assert contribute(full.port, 1, "wxyz", revision=2, keep=1) == 507
        assert [withdraw(full.port, 2), post(full.port, BIT, A_BIT)[0]] == [204, 204]
    assert list(held(inbox).values()) == [["a"]]


def test_what_cannot_be_written_is_not_acknowledged(port, inbox, tmp_path):
    contribute(port, 1, "a")
    inbox.rename(tmp_path / "moved")
    assert contribute(port, 2, "b") == 503
    (tmp_path / "moved").rename(inbox)
    assert contribute(port, 2, "b") == 204
    assert summary(inbox).contributors == 2


def test_no_address_is_logged_or_stored(port, inbox, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    body = json.dumps(GOOD).encode()
    head = b"POST /v1/contribution HTTP/1.1\r\nX-Forwarded-For: 192.0.2.7\r\nConnection: close\r\n"
    for request in (head + b"Content-Length: %d\r\n\r\n" % len(body) + body, head + b"\r\n", b"junk\r\n\r\n"):
        with socket.create_connection(("127.0.0.1", port), 30) as connection:
            connection.sendall(request)
            assert connection.recv(99).startswith(b"HTTP/1.")
    assert items(inbox) == ["private-item"]
    kept = everything_in(inbox) + "".join([caplog.text, *capfd.readouterr()]).encode()
    assert not re.search(rb"127\.0\.0\.1|192\.0\.2\.7", kept)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (inbox, *inbox.iterdir())] == [0o700, 0o600]


def test_the_command_is_on_loopback_and_refuses_what_is_no_inbox(tmp_path, capsys):
    assert build_parser().parse_args(["collect", "--inbox", "x"]).host == "127.0.0.1"
    for name, script in (("other", "CREATE TABLE t (x)"), ("newer", "PRAGMA user_version = 2")):
        if name == "newer":
            with Collector(tmp_path / name):
                pass
        (tmp_path / name).mkdir(exist_ok=True)
        with closing(sqlite3.connect(tmp_path / name / "inbox.sqlite")) as database:
            database.executescript(script)
    (tmp_path / "damaged").mkdir()
    (tmp_path / "damaged/inbox.sqlite").write_text("damage" * 99)
    causes = {"": "not an inbox", "other": "another program", "newer": "upgrade", "damaged": "cannot be used"}
    for name, cause in causes.items():
        assert main(["collect", "--inbox", str(tmp_path / name), "--port", "0"]) == 1
        assert cause in capsys.readouterr().err
    assert main(["collect", "--inbox", str(tmp_path / "new"), "--rate", "0"]) == 1
    assert "--rate" in capsys.readouterr().err


def test_killed_at_random_under_load_it_loses_nothing_that_it_acknowledged(inbox):
    counts = killed(inbox, kills=4, clients=8)
    assert counts["acknowledged"] >= 80
    assert counts["wrong"] == 0


def test_the_same_check_catches_one_lost_batch(inbox):
    def lose():
        with closing(sqlite3.connect(inbox / "inbox.sqlite")) as database, database:
            database.execute(
                "UPDATE batches SET events = '[[\"?\"]]' WHERE rowid = (SELECT max(rowid) FROM batches)"
            )

    assert killed(inbox, kills=1, clients=4, tamper=lose)["wrong"] == 1


ONE_REQUEST = """
import pathlib, sys, urllib.request
from tacitrec_server.web.collect.app import Collector
with Collector(pathlib.Path(sys.argv[1])) as collector:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.open(collector.url + "/v1/contribution", sys.argv[2].encode()).close()
"""


def test_it_answers_only_after_the_commit_is_synced(inbox, tmp_path):
    """A kill leaves the system's cache alone, so it cannot show what a power cut would lose."""
    strace = [
        "strace",
        "-fy",
        "--seccomp-bpf",
        "--trace=fsync,fdatasync,/unlink,sendto",
        "-o",
        tmp_path / "trace",
    ]
    if not shutil.which("strace") or subprocess.run([*strace, "true"], capture_output=True).returncode:
        pytest.skip("needs strace")
    subprocess.run([*strace, sys.executable, "-c", ONE_REQUEST, inbox, json.dumps(GOOD)], check=True)
    between = (tmp_path / "trace").read_text().partition('"POST ')[2].rpartition('"HTTP/1.1 204')[0]
    assert re.search(
        r'(?s)sync\(\d+<\S+/inbox\.sqlite>.*unlink[^\n]*-journal".*sync\(\d+<\S+/inbox>', between
    )
