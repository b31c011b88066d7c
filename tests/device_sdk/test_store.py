"""The store on its own: what it keeps, what it erases, and what it does with a damaged file."""

import os
import random
import sqlite3
import tempfile
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import pytest

from devices import Clock, everything_in, traces
from sites import in_child
from tacitrec import Event, StoreError
from tacitrec._store import database as _database
from tacitrec._store import mirror as _mirror
from tacitrec._store import pending as _pending
from tacitrec._store.codec import Codec
from tacitrec._store.merge import History
from tacitrec._store.pending import new_page_id
from tacitrec._store.records import Impression, StoredEvent, digest, new_id, numbered, to_json
from tacitrec._store.store import Store
from tacitrec_shared.multileave import Comparison

NOW = datetime(2030, 1, 1, tzinfo=UTC)
KEY = bytes(range(32))
both_ways = pytest.mark.parametrize("key", [None, KEY], ids=["plain", "encrypted"])


@pytest.fixture
def open_store(tmp_path):
    with ExitStack() as stack:

        def open_store(key=None, profile="default"):
            store = stack.enter_context(closing(Store(tmp_path, profile, key)))
            store.refresh()
            return store

        yield open_store


def event(item_id):
    return Event(item_id, "like", time=NOW)


def impression(*item_ids):
    comparison = Comparison.of([item_ids, item_ids], item_ids)
    return Impression(
        new_page_id(NOW), NOW, tuple(map(digest, item_ids)), ("balanced", "discover"), comparison
    )


def history(events, pages=()):
    return History(numbered(StoredEvent(each, new_id()) for each in events), pages)


def ids(store):
    store.refresh()
    return [event.item_id for event in store.events]


def damage(path, offset=0, data=b"not a database.."):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


@both_ways
def test_events_come_back_exactly(open_store, key):
    time = datetime(2099, 5, 6, 7, 8, 9, 123456, timezone(timedelta(hours=9)))
    odd_ids = ["0012", "'); DROP TABLE events; --", "寿司\x00\n", "\udc80", "x" * 20_000]
    events = [Event(item_id, "save", rating=-0.1, time=time, tags=("a", "é")) for item_id in odd_ids]
    store = open_store(key)
    for entry in events:
        store.add(entry)
    found = open_store(key).events
    assert found == events
    assert found[0].time.utcoffset() == timedelta(hours=9)


def test_reading_makes_no_file_and_writing_makes_a_private_folder(open_store, tmp_path):
    store = open_store()
    assert not list(tmp_path.iterdir())
    store.add(event("a"))
    assert os.name != "posix" or store.folder.stat().st_mode & 0o077 == 0


def test_any_text_names_a_profile_of_its_own(open_store, tmp_path):
    names = ["ana", "Ana", "../../ana", "con", "寿司"]
    for name in names:
        open_store(profile=name).add(event(name))
    assert [ids(open_store(profile=name)) for name in names] == [[name] for name in names]
    assert len(list((tmp_path / "profiles").iterdir())) == len(names)


def test_a_second_store_follows_additions_and_deletions(open_store):
    first, second = open_store(), open_store()
    first.add(event("a"))
    second.add(event("b"))
    assert ids(first) == ids(second) == ["a", "b"]
    first.forget("a")
    first.add(event("c"))
    assert ids(second) == ["b", "c"]


def test_forgetting_leaves_no_copy_after_many_page_splits(open_store, tmp_path):
    store = open_store()
    store.merge(history(event(f"item-{number:04}-{'x' * (number % 300)}") for number in range(1500)))
    for number in range(40):
        store.add_pending(page := impression(f"shown-{number}", "secret", f"other-{'y' * 40 * number}"))
        store.add(event(f"shown-{number}"), page.page_id, liked=True)
        store.add(event("secret"), page.page_id, liked=True)
    assert traces("secret", tmp_path) == [True, True]
    store.forget("secret")
    assert traces("secret", tmp_path) == [False, False]
    assert len(ids(store)) == 1540
    assert [page.clicked for page in store.impressions.values()] == [{0}] * 40
    store.reset()
    assert not any(word in everything_in(tmp_path) for word in (b"item-", b"shown-", b"page_id"))


def test_only_the_latest_pages_are_kept(open_store, monkeypatch):
    monkeypatch.setattr(_mirror, "MAX_IMPRESSIONS", 3)
    monkeypatch.setattr(_pending, "MAX_PENDING", 4)
    store, pages = open_store(), [impression(f"a{number}", "b") for number in range(6)]
    for page in pages:
        store.add_pending(page)
        store.add(event("b"), page.page_id, liked=True)
    store.refresh()
    assert list(store.impressions) == list(open_store().impressions) == [page.page_id for page in pages[-3:]]
    assert len(list((store.folder / "pages").iterdir())) == 4


def test_a_key_hides_everything_and_a_wrong_one_changes_nothing(open_store, tmp_path):
    store = open_store(KEY)
    store.add_pending(page := impression("secret", "shown"))
    store.add(Event("secret", "purchase", time=NOW, tags=("private",)), page.page_id, liked=True)
    before = everything_in(tmp_path)
    assert not any(word in before for word in (b"secret", b"page_id", b"purchase", b"private", b"2030-", KEY))
    with pytest.raises(StoreError, match="another key"):
        open_store(bytes(32))
    with pytest.raises(StoreError, match="no key was given"):
        open_store()
    assert everything_in(tmp_path) == before


def test_a_first_key_encrypts_what_is_there(open_store, tmp_path):
    plain = open_store()
    plain.add_pending(page := impression("secret", "shown"))
    plain.add(event("secret"), page.page_id, liked=True)
    store = open_store(KEY)
    assert (ids(store), list(store.impressions)) == (["secret"], [page.page_id])
    assert traces("secret", tmp_path) == [False, False]
    with pytest.raises(StoreError, match="no key was given"):
        plain.add(event("late"))


@pytest.mark.parametrize("key", ["a passphrase 16b", b"short", b""])
def test_a_key_is_bytes_of_an_aes_size(open_store, key):
    with pytest.raises(ValueError, match="16, 24 or 32"):
        open_store(key)


def test_an_altered_encrypted_record_is_set_aside_alone(open_store):
    store = open_store(KEY)
    for item_id in "abc":
        store.add(event(item_id))
    path = store.folder / "history.sqlite"
    with closing(sqlite3.connect(path)) as connection:
        (body,) = connection.execute("SELECT body FROM events WHERE seq = 2").fetchone()
    damage(path, path.read_bytes().index(body) + 30, bytes([body[30] ^ 1]))
    reopened = open_store(KEY)
    assert ids(reopened) == ids(open_store(KEY)) == ["a", "c"]
    assert [aside.read_bytes()[31:] for aside in reopened.set_aside()] == [body[31:]]


@both_ways
def test_a_time_that_an_earlier_version_let_in_costs_only_its_own_event(open_store, tmp_path, key):
    store = open_store(key)
    store.merge(history([event(f"item-{number}") for number in range(50)], [impression("a", "b")]))
    bad = Codec(key).encode(to_json(StoredEvent(event("secret"))) | {"time": "57971-02-25T00:00:00+00:00"})
    with closing(sqlite3.connect(store.folder / "history.sqlite")) as connection, connection:
        connection.execute("INSERT INTO events (body) VALUES (?)", [bad])
    store.add(event("later"))
    assert len(ids(open_store(key))) == 51 and ids(store)[-1] == "later"
    assert [aside.read_bytes() for aside in store.set_aside()] == [bad]
    store.forget("secret")
    assert bad not in everything_in(tmp_path)


class Timestamp(datetime):
    """As pandas's is, for milliseconds that were read as seconds."""

    year = 57971


@pytest.mark.parametrize(
    "field",
    [{"time": Timestamp(1970, 1, 1, tzinfo=UTC)}, {"rating": 10**400}, {"tags": 5}, {"tags": iter([1])}],
    ids=lambda field: next(iter(field)),
)
def test_what_could_not_be_read_back_is_refused(field):
    with pytest.raises(ValueError, match=next(iter(field))):
        Event("a", **field)


def test_odd_but_sound_fields_read_back(open_store):
    class Chatty(datetime):
        def isoformat(self):
            return "teatime"

    west, east = (timezone(timedelta(hours=hours, microseconds=1)) for hours in (-23, 23))
    times = [
        Chatty(2030, 1, 1, tzinfo=UTC),
        datetime.max.replace(tzinfo=west),
        datetime.min.replace(tzinfo=east),
    ]
    store = open_store()
    for time in times:
        store.add(Event("a", time=time, tags=(tag for tag in "xy")))
    assert [(each.time, each.tags) for each in open_store().events] == [(time, ("x", "y")) for time in times]


def test_erasing_decodes_and_encodes_no_event_that_stays_and_gives_the_space_back(tmp_path, monkeypatch):
    clock = Clock()
    events = [Event(f"item-{n}", time=clock.now - timedelta(hours=n)) for n in range(2000)]
    with ExitStack() as stack:
        store, other = (
            stack.enter_context(closing(Store(tmp_path, "default", KEY, timedelta(hours=2000), clock)))
            for _ in "ab"
        )
        store.merge(history(events))
        other.refresh()
        for name in ("from_row", "to_row"):
            monkeypatch.setattr(_mirror, name, lambda _: pytest.fail("an event was converted again"))
        store.forget("unknown")
        store.forget("item-0")
        clock.advance(hours=10)
        assert ids(store) == ids(other) == [f"item-{n}" for n in range(1, 1990)]
        path = store.folder / "history.sqlite"
        assert path.stat().st_size > 300_000
        store.reset()
        assert path.stat().st_size < 100_000 and ids(other) == []  # the tombstones take 40 kB


def test_the_first_write_works_once_a_read_only_store_is_writable_again():
    def as_a_user():
        if os.getuid() == 0:  # whom no permission stops
            os.setuid(65534)
        with tempfile.TemporaryDirectory() as folder, closing(Store(Path(folder), "default", None)) as store:
            store.add(event("a"))
            store.close()
            (path := store.folder / "history.sqlite").chmod(0o400)
            with pytest.raises(StoreError, match="readonly"):
                store.add(event("b"))
            store.refresh()
            path.chmod(0o600)
            store.add(event("c"))
            assert ids(store) == ["a", "c"]

    assert in_child(as_a_user) == 0


def test_a_newer_schema_is_refused_and_left_alone(open_store):
    store = open_store()
    store.add(event("a"))
    path = store.folder / "history.sqlite"
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 99")
    before = path.read_bytes()
    for attempt in (open_store, lambda: store.add(event("b"))):
        with pytest.raises(StoreError, match=r"newer schema 99.*upgrade"):
            attempt()
    assert (path.read_bytes(), store.set_aside()) == (before, [])


def test_a_migration_that_fails_half_way_changes_nothing(open_store, monkeypatch):
    open_store().add(event("a"))
    step = ("DELETE FROM events", "SELECT nothing FROM nowhere")
    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(_database, "MIGRATIONS", (*_database.MIGRATIONS, step))
        open_store()
    assert ids(open_store()) == ["a"]


def test_a_damaged_store_is_set_aside_whole_and_others_follow(open_store):
    first = open_store()
    first.add(event("a"))
    first.pause(True)
    path = first.folder / "history.sqlite"
    damage(path)
    damaged = path.read_bytes()
    second = open_store()
    assert [aside.read_bytes() for aside in second.set_aside()] == [damaged]
    assert second.paused
    second.add(event("b"))
    first.add(event("c"))
    assert ids(first) == ids(second) == ["b", "c"]
    assert len(first.set_aside()) == 1


@both_ways
def test_forget_and_reset_reach_a_store_that_was_set_aside(open_store, key):
    store = open_store(key)
    store.add(event("secret"))
    store.add(event("kept"))
    path = store.folder / "history.sqlite"
    with closing(sqlite3.connect(path)) as connection:
        secret, kept = (body for (body,) in connection.execute("SELECT body FROM events"))
    damage(path)
    store = open_store(key)
    store.forget("secret")
    (aside,) = store.set_aside()
    assert (secret in aside.read_bytes(), kept in aside.read_bytes()) == (False, True)
    store.reset()
    assert not aside.exists()


def test_damage_anywhere_is_survived_or_refused_clearly(tmp_path):
    with closing(Store(tmp_path / "sound", "default", None)) as store:
        store.merge(history([event(f"item-{number}") for number in range(100)], [impression("a", "b")]))
    sound = (store.folder / "history.sqlite").read_bytes()
    draw = random.Random(0)
    spots = [*range(16, 112, 4), *range(3800, 4096, 8), *range(4096, len(sound), 4096)]
    spots += draw.sample(range(len(sound)), 30)
    variants = [sound[:spot] + draw.randbytes(4) + sound[spot + 4 :] for spot in spots]
    variants += [sound[:length] for length in (50, 4096, 9000)]
    set_aside = 0
    for number, variant in enumerate(variants):
        with closing(Store(tmp_path / str(number), "default", None)) as store:
            store.folder.mkdir(parents=True)
            (store.folder / "history.sqlite").write_bytes(variant)
            try:
                store.refresh()
                store.add(event("new"))
            except StoreError as error:
                assert "newer schema" in str(error)
                continue
            assert ids(store)[-1] == "new"
            set_aside += len(store.set_aside())
    assert set_aside > len(variants) / 3
