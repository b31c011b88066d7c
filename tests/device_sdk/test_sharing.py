import json
import random
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta

import pytest

from collectors import held, relay_to
from devices import Clock, everything_in
from sites import killed_at_write
from tacitrec import Recommender, StoreError, TransferError
from tacitrec.sharing import Sharing
from tacitrec_server.data.inbox import summary
from tacitrec_server.web.collect.app import Collector
from tacitrec_shared.format import sharing as protocol

KEY = bytes(range(32))


@pytest.fixture
def inbox(tmp_path):
    return tmp_path / "inbox"


@pytest.fixture
def relay(inbox):
    with Collector(inbox) as collector, relay_to(collector) as relay:
        yield relay


@pytest.fixture
def device(tmp_path):
    """Each call is a new start of the app."""
    with ExitStack() as stack:

        def device(*items, name="data", allow=True, on_request=None, **options):
            rec = stack.enter_context(Recommender(tmp_path / name, **options))
            sharing = Sharing(rec, on_request=on_request)
            if items and allow:
                sharing.allow(history=True)
            for item_id in items:
                rec.record(item_id)
            return rec, sharing

        yield device


def items(inbox):
    return list(held(inbox).values())


def test_without_consent_nothing_is_sent_or_stored(device, relay, tmp_path):
    _, sharing = device()
    sharing.allow(history=False, experiments=False)
    assert sharing.preview() == sharing.send(relay.url) == []
    assert not (tmp_path / "data").exists()
    device("a", allow=False)[1].send(relay.url)
    assert relay.wire == []
    assert not (sharing.status().history or sharing.status().experiments or sharing.status().contributor_id)


def test_only_what_was_recorded_since_consent_goes_whatever_its_time(device, relay, inbox):
    exported = device("imported", name="other")[0].export()
    rec, sharing = device()
    rec.record("before", time=datetime.now(UTC) + timedelta(days=1))
    sharing.allow(history=True)
    rec.record("after", "like", rating=4.5, time=datetime(2001, 9, 9, 1, 46, 40, 1500, tzinfo=UTC))
    rec.import_history(exported)
    sharing.allow(history=True)  # again, which changes nothing
    (request,) = sharing.send(relay.url)
    assert json.loads(request.body)["events"] == [["after", "like", 4.5, 1_000_000_000_001]]
    assert held(inbox) == {sharing.status().contributor_id: ["after"]}


def test_the_preview_the_result_and_the_hook_are_the_bytes_on_the_wire(device, relay):
    heard = []
    rec, sharing = device("é\n\"'", "b", on_request=heard.append)
    for step in (lambda: None, lambda: rec.record("c"), lambda: rec.forget("b"), rec.reset):
        step()
        preview = sharing.preview()
        assert sharing.send(relay.url) == preview == heard[-1:]
        assert sharing.preview() == sharing.send(relay.url) == []
    assert [request.body for request in heard] == relay.bodies
    assert sharing.status().bytes_sent == sum(map(len, relay.bodies))
    assert [event[0] for event in json.loads(relay.bodies[1])["events"]] == ["c"]
    headers = {line.partition(b":")[0] for line in relay.wire[0].partition(b"\r\n\r\n")[0].splitlines()[1:]}
    assert headers == set(b"Host Accept-Encoding Content-Length User-Agent Connection Content-Type".split())


@pytest.mark.parametrize("key", [None, KEY])
def test_forgetting_resetting_and_withdrawing_reach_the_inbox_after_a_restart(device, relay, inbox, key):
    def then(change):
        change(*device(key=key))
        device(key=key)[1].send(relay.url)
        return items(inbox)

    device("first-item", "second-item", key=key)[1].send(relay.url)
    (first_id,) = held(inbox)
    assert then(lambda rec, _: rec.forget("first-item")) == [["second-item"]]
    assert then(lambda rec, _: (rec.reset(), rec.record("third-item"))) == [["third-item"]]
    assert first_id not in held(inbox)
    assert then(lambda rec, sharing: (sharing.allow(history=False), rec.reset(), rec.record("x"))) == []
    assert b"-item" not in everything_in(inbox)
    assert then(lambda rec, sharing: (sharing.allow(history=True), rec.record("y"))) == [["y"]]


def test_expiry_reaches_the_inbox(device, relay, inbox):
    clock = Clock()
    rec, sharing = device("old", retention=timedelta(days=10), clock=clock)
    clock.advance(days=6)
    rec.record("new")
    sharing.send(relay.url)
    for left in (["new"], None):
        clock.advance(days=6)
        sharing.send(relay.url)
        assert items(inbox) == ([left] if left else [])


def test_an_event_stays_contributed_when_it_is_backdated_or_encrypted(device, relay, inbox, tmp_path):
    clock = Clock()
    rec, sharing = device("private", allow=False, clock=clock)
    sharing.allow(history=True)
    rec.record("ahead", time=clock.now + timedelta(days=900))
    secret = json.loads(sharing.send(relay.url)[0].body)["secret"].encode()
    rec.close()
    assert secret in everything_in(tmp_path / "data")
    clock.advance(days=8)
    rec, sharing = device(key=KEY, clock=clock)
    assert secret not in everything_in(tmp_path / "data")
    assert len(sharing.send(relay.url)) == 1
    assert items(inbox) == [["ahead"]]
    assert summary(inbox).contributors == 1


def test_consent_is_one_profiles_and_needs_its_key_and_is_not_exported(device, relay):
    rec, sharing = device(key=KEY)
    sharing.allow(history=True, experiments=True)
    with pytest.raises(StoreError, match="another key"):
        device(key=bytes(32))
    rec.record("a")
    other, its_sharing = device(profile="other")
    other.import_history(rec.export())
    assert "contribution" not in rec.export()
    assert its_sharing.send(relay.url) == []
    assert not its_sharing.status().experiments
    its_sharing.allow(history=True)
    assert its_sharing.status().contributor_id != sharing.status().contributor_id


def test_while_paused_no_event_goes_and_forgetting_still_reaches_the_inbox(device, relay, inbox):
    rec, sharing = device("a", "b")
    sharing.send(relay.url)
    rec.record("c")
    rec.personalize(False)
    assert sharing.preview() == sharing.send(relay.url) == []
    rec.forget("a")
    (request,) = sharing.send(relay.url)
    assert (json.loads(request.body)["events"], request.replaces, items(inbox)) == ([], True, [])
    rec.personalize(True)
    sharing.send(relay.url)
    assert items(inbox) == [["b", "c"]]


def test_a_deletion_is_shown_as_one_and_the_count_stays_until_it_arrives(device, relay):
    rec, sharing = device(*"abcde")
    assert [request.replaces for request in sharing.send(relay.url)] == [False]
    rec.forget("a")
    relay.fault = "request"
    for _ in range(2):
        with pytest.raises(TransferError):
            sharing.send(relay.url)
        assert (sharing.status().events_shared, sharing.preview()[0].replaces) == (5, True)
    relay.fault = None
    sharing.send(relay.url)
    assert sharing.status().events_shared == 4


def test_a_merge_shares_no_event_of_another_device_and_carries_its_erasures(device, relay, inbox, tmp_path):
    rec, sharing = device("a", "b")
    sharing.send(relay.url)
    with Recommender(tmp_path / "tablet") as tablet:
        tablet.import_history(rec.export())
        tablet.forget("a")
        tablet.record("c")
        assert rec.import_history(tablet.export()) == 1
    sharing.send(relay.url)
    assert items(inbox) == [["b"]]


def test_an_event_whose_answer_was_lost_counts_once_and_can_be_forgotten(device, relay, inbox):
    rec, sharing = device("a")
    sharing.send(relay.url)
    rec.record("b")
    relay.fault = "answer"
    for _ in range(2):
        with pytest.raises(TransferError, match="cannot send to"):
            sharing.send(relay.url)
    assert (items(inbox), summary(inbox).removals) == ([["a", "b"]], 0)
    rec.forget("b")
    relay.fault = None
    sharing.send(relay.url)
    assert (items(inbox), summary(inbox).removals) == ([["a"]], 1)


@pytest.mark.parametrize("seed", range(3))
def test_whatever_is_lost_or_comes_late_a_send_leaves_just_what_is_allowed(device, relay, inbox, seed):
    rng, allowed, expected = random.Random(seed), True, ["0"]
    rec, sharing = device("0")
    for _ in range(120):
        step, item_id = rng.random(), str(rng.randrange(6))
        if step < 0.4:
            rec.record(item_id)
            expected += [item_id] * allowed
        elif step < 0.5:
            rec.forget(item_id)
            expected = [each for each in expected if each != item_id]
        elif step < 0.53:
            rec.reset()
            expected = []
        elif step < 0.6:
            sharing.allow(history=(allowed := rng.random() < 0.7))
            expected *= allowed
        else:
            relay.fault = rng.choice([None, "request", "answer"])
            with suppress(TransferError):
                sharing.send(relay.url)
                for request in rng.sample(relay.wire, min(len(relay.wire), 3)):
                    relay.replay(request)
                assert items(inbox) == ([expected] if expected else [])
    assert len(relay.wire) > 20


def test_a_kill_at_any_write_never_strands_a_contribution(device, relay, inbox, tmp_path):
    def life():
        rec, sharing = device(name=str(number))
        sharing.allow(history=True)
        rec.record("a")
        sharing.send(relay.url)
        rec.reset()
        sharing.send(relay.url)

    device("warm", name="warm")[1].preview()
    number, strandable = 0, 0
    while killed_at_write(number, life):
        strandable += bool(held(inbox))
        _, sharing = device(name=str(number))
        sharing.allow(history=False)
        sharing.send(relay.url)
        assert held(inbox) == {}
        number += 2
    assert strandable > 3


def test_what_the_user_erases_during_a_send_does_not_go_in_its_later_requests(
    device, relay, inbox, monkeypatch
):
    monkeypatch.setattr(protocol, "MAX_REQUEST_EVENTS", 2)
    changes = [lambda: rec.forget("d")]
    rec, sharing = device(*"abcde", on_request=lambda _: changes and changes.pop()())
    sharing.send(relay.url)
    assert items(inbox) == [list("abce")]
    for item_id in "fgh":
        rec.record(item_id)
    changes.append(lambda: rec.personalize(False))
    sharing.send(relay.url)
    assert items(inbox) == [list("abcefg")]
    rec.personalize(True)
    for item_id in "ij":
        rec.record(item_id)
    changes.append(lambda: sharing.allow(history=False))
    sharing.send(relay.url)
    assert items(inbox) == []
    assert not any(item in body for body in relay.bodies for item in (b'"d"', b'"j"'))


def test_two_apps_on_one_profile_record_and_send_at_once(device, relay, inbox):
    device("first")

    def use(rec, sharing, name):
        for number in range(10):
            rec.record(f"{name}{number}")
            sharing.send(relay.url)

    threads = [threading.Thread(target=use, args=[*device(), name]) for name in "ab"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert items(inbox) == [[event.item_id for event in device()[0].history()]]
    assert (summary(inbox).events, summary(inbox).removals) == (21, 0)


def test_a_long_history_is_split_and_what_a_collector_would_refuse_stays(device, relay, inbox):
    long_ids = [f"{number:03}".ljust(1000, "\t") for number in range(140)]  # each tab takes two bytes
    rec, sharing = device(*long_ids, "x" * 1001, "\ud800", "a\0")
    rec.record("early", time=datetime(1969, 1, 1, tzinfo=UTC))
    rec.record("huge", rating=1e300)
    assert len(sharing.send(relay.url)) == 2
    assert items(inbox) == [long_ids]


def test_past_the_limit_the_oldest_events_leave(device, relay, inbox, monkeypatch):
    monkeypatch.setattr(protocol, "MAX_EVENTS", 4)
    monkeypatch.setattr("tacitrec.sharing._contribution._DROPPED_AT_ONCE", 2)
    rec, sharing = device(*"abcd")
    sharing.send(relay.url)
    rec.record("e")
    sharing.send(relay.url)
    assert items(inbox) == [list("cde")]


def test_an_inbox_restored_from_a_backup_is_filled_again(device, relay, inbox, tmp_path):
    rec, sharing = device("a")
    shutil.copy(inbox / "inbox.sqlite", tmp_path / "backup")
    sharing.send(relay.url)
    (tmp_path / "backup").replace(inbox / "inbox.sqlite")
    rec.record("b")
    sharing.send(relay.url)
    assert items(inbox) == [["a", "b"]]


def test_an_inbox_restored_from_before_a_deletion_is_mended_by_the_next_send(device, relay, inbox, tmp_path):
    rec, sharing = device(*"abc")
    sharing.send(relay.url)
    shutil.copy(inbox / "inbox.sqlite", tmp_path / "backup")
    rec.forget("a")
    sharing.send(relay.url)
    (tmp_path / "backup").replace(inbox / "inbox.sqlite")
    rec.record("d")
    sharing.send(relay.url)
    assert items(inbox) == [list("bcd")]


def test_a_device_restored_from_before_its_first_send_can_withdraw(device, relay, inbox, tmp_path):
    _, sharing = device("a")
    shutil.copytree(tmp_path / "data", tmp_path / "restored")
    sharing.send(relay.url)
    _, sharing = device(name="restored")
    sharing.allow(history=False)
    sharing.send(relay.url)
    assert items(inbox) == []


@pytest.mark.parametrize("leaver", [0, 1])
def test_two_copies_of_a_device_share_one_id_and_either_withdraws_it(device, relay, inbox, tmp_path, leaver):
    device("a")[1].send(relay.url)
    shutil.copytree(tmp_path / "data", tmp_path / "new")
    copies, (contributor,) = [device(name="new"), device()], held(inbox)
    for number, (rec, sharing) in enumerate(copies * 3):
        rec.record(str(number))
        sharing.send(relay.url)
        assert held(inbox) == {contributor: [event.item_id for event in rec.history()]}
    copies.pop(leaver)[1].allow(history=False)
    device(name=["new", "data"][leaver])[1].send(relay.url)
    ((rec, sharing),) = copies
    rec.record("later")
    sharing.send(relay.url)
    assert (items(inbox), sharing.status().history) == ([], False)


@pytest.mark.parametrize("withdrew", [False, True])
def test_a_device_restored_from_a_backup_neither_doubles_nor_undoes_a_withdrawal(
    device, relay, inbox, tmp_path, withdrew
):
    rec, sharing = device("a")
    sharing.send(relay.url)
    shutil.copytree(tmp_path / "data", tmp_path / "restored")
    rec.record("b")
    sharing.allow(history=not withdrew)
    sharing.send(relay.url)
    rec, sharing = device("c", name="restored", allow=False)
    sharing.send(relay.url)
    assert items(inbox) == ([] if withdrew else [["a", "c"]])
    assert sharing.status().history is not withdrew


def test_a_damaged_history_can_still_be_withdrawn_and_damaged_consent_allows_nothing(
    device, relay, inbox, tmp_path
):
    rec, sharing = device("a")
    sharing.send(relay.url)
    rec.close()
    next(tmp_path.rglob("history.sqlite")).write_bytes(b"damage" * 999)
    rec, sharing = device()
    sharing.allow(history=False)
    sharing.send(relay.url)
    assert held(inbox) == {}
    sharing.allow(history=True)
    next(tmp_path.rglob("consent")).write_bytes(b"damage")
    rec.record("b")
    assert sharing.send(relay.url) == []


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (b"HTTP/1.1 307 X\r\nLocation: /elsewhere\r\n\r\n", "never followed"),
        (b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n<p>Sign in", "not a collector's word"),
        (b"HTTP/1.1 429 X\r\n\r\n", "busy"),
        (b"nonsense\r\n", "does not speak HTTP"),
    ],
)
def test_only_the_collectors_own_answer_ends_a_withdrawal(device, relay, answer, cause):
    _, sharing = device("a")
    sharing.send(relay.url)
    sharing.allow(history=False)
    relay.fault = answer
    with pytest.raises(TransferError, match=cause):
        sharing.send(relay.url)
    assert (len(relay.wire), sharing.status().withdrawals) == (2, 1)


@pytest.mark.parametrize("status", [409, 412])
def test_a_send_ends_whatever_the_server_answers(device, relay, status):
    relay.fault = b"HTTP/1.1 %d X\r\n\r\n" % status
    with pytest.raises(TransferError, match=str(status)):
        device("a")[1].send(relay.url)


def test_the_systems_proxy_is_used_except_for_loopback(device, relay, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", relay.url)
    relay.fault = b"HTTP/1.1 204 X\r\n\r\n"
    rec, sharing = device("a")
    sharing.send(relay.url)
    Sharing(rec, allow_http=True).send("http://collector.invalid/in/")
    assert [request.split()[1] for request in relay.wire] == [
        b"/v1/contribution",
        b"http://collector.invalid/in/v1/contribution",
    ]


def test_bad_arguments_are_refused(device):
    rec, sharing = device()
    for url in (
        "http://collector.invalid",
        "ftp://localhost",
        "inbox",
        None,
        "https://a:b@localhost",
        "https://localhost?a",
    ):
        with pytest.raises(ValueError, match=r"URL|https"):
            sharing.send(url)
    for choice in ({"history": "no"}, {"experiments": 1}, {"max_epsilon": float("nan")}):
        with pytest.raises(ValueError, match=next(iter(choice))):
            sharing.allow(**choice)
    rec.close()
    with pytest.raises(ValueError, match="closed"):
        sharing.status()


def test_the_core_does_not_load_it():
    code = "import sys, tacitrec; sys.exit('tacitrec.sharing' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
