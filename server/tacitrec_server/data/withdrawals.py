"""Deleting contributions from an inbox, and keeping people out after they have withdrawn."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from tacitrec_server.data.inbox import contributions
from tacitrec_server.data.inbox_file import inbox_file, key_of, opened
from tacitrec_server.errors import InputError

IDLE_MONTHS = 12  # A contribution is kept for this long after the month of its device's last request.


def next_mark(connection: sqlite3.Connection) -> int:
    """Count one more change to a contribution, and return the count.

    Args:
        connection: An inbox, inside a transaction.
    """
    connection.execute("UPDATE mark SET value = value + 1")
    return int(connection.execute("SELECT value FROM mark").fetchone()[0])


def note_erasure(connection: sqlite3.Connection, mark: int, kind: str, arrivals: Iterable[int]) -> None:
    """Note that events were erased, if any were, for `erased_since`.

    Args:
        connection: An inbox, inside a transaction.
        mark: The mark of this change.
        kind: "withdrawal" or "deletion".
        arrivals: The mark at which each erased event had arrived.
    """
    if (oldest := min(arrivals, default=None)) is not None:
        today = datetime.now(UTC).date().isoformat()
        connection.execute("INSERT INTO erasures VALUES (?, ?, ?, ?)", [mark, oldest, kind, today])


def delete_contribution(connection: sqlite3.Connection, key: bytes, kind: str = "withdrawal") -> bool:
    """Delete a contributor's id and events. Returns whether the inbox knew them.

    Args:
        connection: An inbox, inside a transaction.
        key: The digest of their id.
        kind: "withdrawal" or "deletion", for the note of the erasure.
    """
    if not connection.execute("DELETE FROM contributors WHERE key = ?", [key]).rowcount:
        return False
    batches = connection.execute("SELECT events FROM batches WHERE key = ?", [key])
    arrivals = [event[-1] for (events,) in batches for event in json.loads(events)]
    note_erasure(connection, next_mark(connection), kind, arrivals)
    connection.execute("DELETE FROM batches WHERE key = ?", [key])
    return True


def expire(inbox: Path, now: float) -> None:
    """Delete the contributions of silent devices, which may have lost the secret that a withdrawal needs.

    It counts changes of the month, so a clock that jumps ages nobody by more than one. Raises InputError.

    Args:
        inbox: The inbox. Its collector may be running.
        now: In seconds since 1970.
    """
    month, keys = f"{datetime.fromtimestamp(now, UTC):%Y-%m}", None
    with opened(inbox) as connection:
        while keys != []:  # in short transactions, so that the collector has turns
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                if connection.execute("UPDATE mark SET month = ? WHERE month IS NOT ?", [month] * 2).rowcount:
                    connection.execute("UPDATE contributors SET idle = idle + 1")
                query = "SELECT key FROM contributors WHERE idle > ? LIMIT 100"
                for (key,) in (keys := connection.execute(query, [IDLE_MONTHS]).fetchall()):
                    delete_contribution(connection, key, "deletion")


def remember_withdrawals(record: Path, inbox: Path | None = None, forgotten: Iterable[str] = ()) -> int:
    """Add all withdrawals to a record outside the inbox, and carry out again any that the inbox has lost.

    So neither an inbox restored from a backup nor an emptied list of ids lets anyone back in. The record
    holds digests and no ids. Raises InputError or OSError.

    Args:
        record: The record's file, which is made if it is not there.
        inbox: The collector's inbox, if there is one.
        forgotten: The ids of people whom the operator lists as withdrawn.

    Returns:
        How many contributions the inbox held of people who had withdrawn. They are now deleted.
    """
    with _opened_record(record) as remembered, remembered:
        remembered.executemany("INSERT OR IGNORE INTO withdrawn VALUES (?)", zip(map(key_of, forgotten)))
    if inbox is None:
        return 0
    with opened(inbox) as connection, connection:
        connection.execute("ATTACH ? AS record", [str(record)])
        # Each file has a transaction of its own, since SQLite would journal a joint one beside the inbox.
        connection.execute("INSERT OR IGNORE INTO record.withdrawn SELECT digest FROM main.withdrawn")
        connection.execute("INSERT OR IGNORE INTO main.withdrawn SELECT digest FROM record.withdrawn")
        connection.execute("DETACH record")
        connection.execute("BEGIN IMMEDIATE")
        found = connection.execute("SELECT key FROM contributors JOIN withdrawn ON digest = key").fetchall()
        return sum(delete_contribution(connection, key) for (key,) in found)


def withdrawn_among(record: Path, user_ids: Iterable[str]) -> set[str]:
    """Those of these people who have ever withdrawn. Raises InputError or OSError.

    Args:
        record: The file that `remember_withdrawals` keeps.
        user_ids: The ids in the events that are about to be learned from.
    """
    query = "SELECT 1 FROM withdrawn WHERE digest = ?"
    with _opened_record(record) as connection:
        connection.execute("BEGIN")  # one lock for all the queries
        return {each for each in user_ids if connection.execute(query, [key_of(each)]).fetchone()}


@contextmanager
def _opened_record(record: Path) -> Iterator[sqlite3.Connection]:
    record.touch(0o600)
    try:
        with closing(sqlite3.connect(record)) as connection:
            connection.execute("CREATE TABLE IF NOT EXISTS withdrawn (digest BLOB PRIMARY KEY) WITHOUT ROWID")
            yield connection
    except sqlite3.Error as error:
        raise InputError(f"{record}: the record of withdrawals cannot be used: {error}") from error


def purge(
    inbox: Path,
    *,
    contributors: Collection[str] = (),
    item_ids: Collection[str] | None = None,
    larger_than: float | None = None,
    dry_run: bool = False,
) -> int:
    """Delete unwanted contributions and shrink the file. Returns how many. Raises InputError.

    Args:
        inbox: The inbox. Its collector may be running.
        contributors: Ids to withdraw for good, as if their devices had asked.
        item_ids: The catalog's ids. A contribution is deleted if fewer than half its events are on these.
        larger_than: A contribution is deleted if its events take more than this many bytes.
        dry_run: Count them, and change nothing.
    """
    unwanted = set()
    if item_ids is not None:
        for contributor, events in contributions(inbox, latest=1000):
            if 2 * sum(event[0] in item_ids for event in events) < len(events):
                unwanted.add(key_of(contributor))
    with opened(inbox) as connection:
        if larger_than is not None:
            query = "SELECT key FROM batches GROUP BY key HAVING sum(length(events)) > ?"
            unwanted.update(key for (key,) in connection.execute(query, [larger_than]).fetchall())
        withdrawn = {key_of(each): each for each in contributors}
        for key, contributor in withdrawn.items():
            if not connection.execute("SELECT 1 FROM contributors WHERE key = ?", [key]).fetchall():
                raise InputError(f"{inbox_file(inbox)} holds no contributor {contributor[:80]!r}")
        keys = list(unwanted | withdrawn.keys())
        if not dry_run:
            for start in range(0, len(keys), 100):  # in short transactions, so that the collector has turns
                with connection:
                    connection.execute("BEGIN IMMEDIATE")
                    for key in keys[start : start + 100]:
                        delete_contribution(connection, key, "withdrawal" if key in withdrawn else "deletion")
                        if key in withdrawn:
                            connection.execute("INSERT OR IGNORE INTO withdrawn VALUES (?)", [key])
            connection.executescript("PRAGMA temp_store = FILE; VACUUM")  # the copy may not fit in memory
    return len(keys)
