import hashlib
import json
import logging
import os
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
from sites import make_site
from tacitrec_server.commands._main import build_parser, main
from tacitrec_server.data.inbox import bit_counts, erased_since, summary
from tacitrec_server.data.inbox_file import create_inbox
from tacitrec_server.data.withdrawals import remember_withdrawals, withdrawn_among
from tacitrec_server.experiments import Side, result, start
from tacitrec_server.web.collect.app import Collector
from tacitrec_server.web.collect.limits import Limits, Quota, client_network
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


def test_no_withdrawn_id_stays_in_the_file_when_rows_have_moved_between_pages(inbox):
    with Collector(inbox, limits=Limits(rate=10**6)) as collector, ThreadPoolExecutor(16) as pool:
        assert set(pool.map(lambda number: contribute(collector.port, number, "a"), range(600))) == {204}
        assert set(pool.map(lambda number: withdraw(collector.port, number), range(0, 600, 2))) == {204}
    found = set(re.findall(rb"[0-9a-f]{32}(?=\[\[)", left := everything_in(inbox)))
    ids = [contributor_id(secret(number)).encode() for number in range(600)]
    assert found == set(ids[1::2]) and not any(each in left for each in ids[::2])
    with closing(sqlite3.connect(inbox / "inbox.sqlite")) as database:
        pages = database.execute("SELECT pageno FROM dbstat WHERE pagetype != 'overflow'").fetchall()
    movable = b"".join(left[(page - 1) * 512 : page * 512] for (page,) in pages)
    assert not any(each in movable for each in ids)


def test_an_inbox_of_format_1_is_migrated_whole_and_loses_its_stale_ids(inbox):
    released = Path(__file__).parents[1] / "released/format-2"
    shutil.copytree(released / "inbox", inbox)
    stale, digest = "f" * 32, hashlib.sha256(f"tacitrec withdrawn {secret(1)}".encode()).digest()[:16]
    with closing(sqlite3.connect(inbox / "inbox.sqlite", isolation_level=None)) as database:
        database.execute("PRAGMA secure_delete = OFF")
        database.execute("INSERT INTO withdrawn VALUES (?)", [digest])
        database.execute("INSERT INTO contributors VALUES (?, 1, 0, x'')", [stale])
        database.execute("DELETE FROM contributors WHERE id = ?", [stale])
    assert stale[4:].encode() in everything_in(inbox)
    assert held(inbox) == json.loads((released / "expected.json").read_bytes())["inbox"]["events"]
    assert stale[4:].encode() not in everything_in(inbox)
    with Collector(inbox) as collector:
        assert [contribute(collector.port, number, "a") for number in (1, 2)] == [410, 204]


def test_withdrawals_outlive_a_restored_inbox_and_an_emptied_list(port, inbox, tmp_path):
    record, ids = tmp_path / "withdrawn.sqlite", [contributor_id(secret(number)) for number in range(12)]
    for number in range(12):
        contribute(port, number, "a")
    shutil.copy(inbox / "inbox.sqlite", tmp_path / "backup")
    for number in range(10):
        withdraw(port, number)
    assert remember_withdrawals(record, inbox, ["ann"]) == 0
    (tmp_path / "backup").replace(inbox / "inbox.sqlite")
    assert [remember_withdrawals(record, inbox), remember_withdrawals(record, inbox)] == [10, 0]
    assert set(held(inbox)) == set(ids[10:]) and contribute(port, 0, "a", revision=2) == 410
    assert withdrawn_among(record, ["ann", "bob", *ids]) == {"ann", *ids[:10]}
    assert not any(each.encode() in record.read_bytes() for each in ["ann", *ids])


def test_a_contribution_goes_a_year_after_its_device_was_last_heard_and_no_wrong_clock_hastens_that(inbox):
    def in_month(month):
        return Collector(inbox, clock=lambda: (month + 0.5) * 30.44 * 86_400)

    with in_month(0) as collector:
        assert [contribute(collector.port, number, "a") for number in (1, 2)] == [204, 204]
    for month in (1, 99, *range(3, 13), 12):
        with in_month(month) as collector:
            assert month != 6 or contribute(collector.port, 2, "b", revision=2, keep=1) == 204
    assert items(inbox) == ["a"]
    with in_month(13) as collector:
        assert held(inbox) == {contributor_id(secret(2)): ["a", "b"]}
        assert contributor_id(secret(1)).encode() not in everything_in(inbox)
        # A device that does come back is told to send everything again.
        assert contribute(collector.port, 1, "b", revision=2, keep=1) == 409
        assert contribute(collector.port, 1, "ab", revision=3) == 204


def test_only_a_signed_experiments_bits_count_and_only_between_its_end_and_its_close(port, inbox, tmp_path):
    site, now = make_site(tmp_path, "one"), [0]
    with Collector(inbox, site=site.folder, clock=lambda: now[0]) as collector:

        def answer(when, bit=1, name="spring"):
            now[0] = when
            return post(collector.port, BIT, {"experiment": name, "bit": bit})[0]

        assert answer(0) == 409
        signed = start(site.folder, site.keys, "spring", Side(""), Side(""))
        assert [answer(signed.end - 1), answer(signed.end, name="made-up")] == [409, 409]
        assert [answer(signed.end), answer(signed.end, 0), answer(signed.until - 1)] == [204] * 3
        assert answer(signed.until) == 410
    assert post(port, BIT, A_BIT)[0] == 409  # a collector that was given no site
    assert result(site.folder, inbox, "spring").estimate.devices == 3
    assert (bit_counts(inbox, "spring"), summary(inbox).mark) == ((1, 2), 0)
    assert b"made-up" not in everything_in(inbox)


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


def test_a_body_past_the_limit_is_refused_so_that_a_browser_can_tell_and_a_huge_one_is_not_read(port):
    assert post(port, CONTRIBUTION, json.dumps(GOOD).encode().ljust(MAX_BODY_BYTES))[0] == 204
    status, headers, _ = post(port, CONTRIBUTION, b" " * (MAX_BODY_BYTES + 1))
    assert (status, headers["Access-Control-Allow-Origin"]) == (413, "*")
    assert post(port, CONTRIBUTION, b"", headers={"Content-Length": 10**8})[0] == 413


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


def test_a_quota_starts_again_with_each_window_and_keeps_no_key():
    quota = Quota(2, 60, iter([0, 1, 2, 60]).__next__)
    assert [quota.spend("192.0.2.7") for _ in range(4)] == [0, 0, 58, 0]
    assert "192.0.2.7" not in repr(vars(quota))


@pytest.mark.parametrize(
    ("peer", "forwarded", "proxies", "expected"),
    [
        ("127.0.0.1", "", None, "127.0.0.1"),
        ("127.0.0.1", "junk", None, "127.0.0.1"),
        ("10.0.0.2", "192.0.2.1, 192.0.2.7", None, "192.0.2.7"),  # the first entry is the client's own claim
        ("10.0.0.2", "192.0.2.1, 192.0.2.7, 10.0.0.1", 2, "192.0.2.7"),
        ("10.0.0.2", "192.0.2.7", 0, "10.0.0.2"),
        ("1.2.3.4", "192.0.2.7", None, "1.2.3.4"),
        ("::1", "2001:db8:0:1ff::7", None, "2001:db8:0:100::/56"),
        ("::1", "::ffff:192.0.2.7", None, "192.0.2.7"),
    ],
)
def test_a_forwarded_address_is_believed_only_from_a_proxy(peer, forwarded, proxies, expected):
    assert client_network(peer, forwarded, proxies) == expected


@pytest.fixture
def send_from(monkeypatch):
    """Contributes through a proxy. No window ends, and no two keys share a bucket by chance."""
    monkeypatch.setattr(Quota.__init__, "__defaults__", (lambda: 0.0,))
    monkeypatch.setattr("tacitrec_server.web.collect.limits._BUCKETS", 2**32)

    def send_from(address, collector, number, item="a", **fields):
        body = GOOD | {"secret": secret(number), "events": [[item, *EVENT[1:]]]} | fields
        return post(collector.port, CONTRIBUTION, body, headers={"X-Forwarded-For": f"192.0.2.{address}"})[0]

    return send_from


def test_neither_one_address_nor_one_contributor_uses_up_the_rate(inbox, send_from):
    with Collector(inbox, limits=Limits(rate=6, contributor_rate=2)) as collector:
        assert [send_from(1, collector, 1, revision=revision) for revision in (1, 2, 3)] == [204, 204, 429]
        assert {send_from(1, collector, number) for number in range(10, 20)} == {429}
        assert [send_from(number, collector, number) for number in (2, 3, 4)] == [204] * 3
        status, headers, _ = post(collector.port, CONTRIBUTION, GOOD)
    assert (status, headers["Retry-After"]) == (429, "1")


def test_one_address_and_one_contributor_add_only_so_much_and_can_still_delete(inbox, send_from):
    with Collector(inbox, limits=Limits(address_megabytes=0.02, contributor_megabytes=0.003)) as collector:
        answers = [send_from(1, collector, number, "x" * 900) for number in range(30)]
        assert 5 < answers.index(429) == summary(inbox).contributors < 20 and answers[-1] == 429
        assert send_from(1, collector, 0, "y" * 1000, revision=2) == 429  # nor may an event be swapped
        assert send_from(1, collector, 1, revision=2, events=[]) == 204
        assert items(inbox, 0) == items(inbox, 1) == []
        answers = [send_from(2, collector, 99, "x" * 900, revision=keep + 1, keep=keep) for keep in range(5)]
        assert answers == [204, 204, 204, 204, 507]
        assert send_from(2, collector, 100) == 204
    assert b"192.0.2" not in everything_in(inbox)


def test_purge_deletes_a_flood_and_gives_the_room_back(port, inbox, tmp_path, capsys):
    (catalog := tmp_path / "items.csv").write_text("id,title\na,Apples\nb,Bread\n")
    for number, events in enumerate(["ab", "abx", "b", "axy", "a" * 2000]):
        contribute(port, number, events)
    size, leaver = len(everything_in(inbox)), contributor_id(secret(2))
    command = ["purge", "--inbox", str(inbox), "--items", str(catalog), "--larger-than", "0.01", "--id"]
    assert main([*command, "nobody"]) == main(command[:3]) == 1
    assert main([*command, leaver, "--dry-run"]) == 0 and len(held(inbox)) == 5
    assert main([*command, leaver]) == 0 and "Deleted 3 contributions" in capsys.readouterr().out
    assert sorted(held(inbox).values()) == [list("ab"), list("abx")]
    assert len(everything_in(inbox)) < size / 4
    assert [contribute(port, 2, "b", revision=2), contribute(port, 3, "a", revision=2)] == [410, 204]


def test_a_full_inbox_still_deletes(port, inbox):
    contribute(port, 1, "abc")
    contribute(port, 2, "d")
    with Collector(inbox, limits=Limits(gigabytes=1e-9)) as full:
        assert contribute(full.port, 3, "e") == 507
        assert contribute(full.port, 1, "wxyz", revision=2, keep=1) == 507
        assert withdraw(full.port, 2) == 204
    assert list(held(inbox).values()) == [["a"]]
    assert contribute(port, 1, "wxyz", revision=2, keep=1) == 204  # the same request, once there is room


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


def test_its_unit_has_a_user_of_its_own_and_shares_the_inbox_with_its_group_alone(inbox):
    units = Path(__file__).parents[2] / "examples/nightly"
    unit, release = (
        dict(re.findall(r"(?m)^(\w+)=(.*)", (units / f"tacitrec-{name}.service").read_text()))
        for name in ("collect", "release")
    )
    assert unit["User"] != release["User"]
    assert build_parser().parse_args(unit["ExecStart"].split()[1:]).site == Path(unit["BindReadOnlyPaths"])
    inbox.mkdir()
    inbox.chmod(int(unit["StateDirectoryMode"], 8))
    before = os.umask(int(unit["UMask"], 8))
    try:
        create_inbox(inbox)
    finally:
        os.umask(before)
    assert stat.S_IMODE((inbox / "inbox.sqlite").stat().st_mode) == 0o660


def test_the_command_is_on_loopback_and_refuses_what_is_no_inbox(tmp_path, capsys):
    assert build_parser().parse_args(["collect", "--inbox", "x"]).host == "127.0.0.1"
    for name, script in (("other", "CREATE TABLE t (x)"), ("newer", "PRAGMA user_version = 4")):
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
    counts = killed(inbox, kills=3, clients=8)
    assert counts["acknowledged"] >= 60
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
