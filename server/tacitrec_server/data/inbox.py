"""The inbox's file, and what other commands read from it while a collector may be writing."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Literal, NamedTuple

from tacitrec_server.errors import InputError
from tacitrec_shared.durable import make_folder, sync_folder
from tacitrec_shared.format.sharing import SharedEvent

NAME = "inbox.sqlite"
FORMAT = 1
PAGE_BYTES = 512
LOCK_WAIT_SECONDS = 20.0
_APPLICATION_ID = int.from_bytes(b"TRin")

# The mark counts changes to contributions, and stands in for their times. A bit does not move it, and bits
# are only counted, so nothing here says which contribution came before or after one.
#
# `secure_delete` zeroes a freed page, but not the copies that SQLite leaves when it moves rows between pages.
# `padding` is as long as a page, which pushes all of `events` out to overflow pages, and those never move.
_SCHEMA = (
    "CREATE TABLE mark (value INTEGER NOT NULL)",
    "INSERT INTO mark VALUES (0)",
    "CREATE TABLE contributors (id TEXT PRIMARY KEY, revision INTEGER NOT NULL, held INTEGER NOT NULL,"
    " receipt BLOB NOT NULL) WITHOUT ROWID",
    "CREATE TABLE batches (contributor TEXT NOT NULL, stop INTEGER NOT NULL, padding BLOB NOT NULL,"
    " events BLOB NOT NULL, UNIQUE (contributor, stop))",
    "CREATE TABLE withdrawn (digest BLOB PRIMARY KEY) WITHOUT ROWID",
    "CREATE TABLE erasures (mark INTEGER PRIMARY KEY, oldest INTEGER NOT NULL, kind TEXT NOT NULL,"
    " day TEXT NOT NULL)",
    "CREATE TABLE bits (experiment TEXT PRIMARY KEY, zeros INTEGER NOT NULL, ones INTEGER NOT NULL)"
    " WITHOUT ROWID",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
)
# The default rollback journal stays, since a write-ahead log keeps deleted rows.
_PRAGMAS = f"""
PRAGMA page_size = {PAGE_BYTES};
PRAGMA synchronous = EXTRA;
PRAGMA fullfsync = ON;
PRAGMA secure_delete = ON;
PRAGMA temp_store = MEMORY;
"""


@dataclass(frozen=True)
class Summary:
    """`mark` rises with every change to a contribution. Keep it with a bundle, for `erased_since`.

    `removals` counts the changes that deleted any event.
    """

    contributors: int
    events: int
    removals: int
    mark: int


@dataclass(frozen=True)
class Erasure:
    """A contribution was withdrawn, or lost some events, on this day in UTC."""

    kind: Literal["withdrawal", "deletion"]
    day: date


class BitCounts(NamedTuple):
    """The bits received for one experiment, where 1 stands for side b."""

    zeros: int
    ones: int


def is_inbox(path: Path) -> bool:
    """Whether this is an inbox's folder, or the file in it."""
    return _file(path).is_file()


def _file(path: Path) -> Path:
    return path if path.name == NAME and not path.is_dir() else path / NAME


def connect(path: Path) -> sqlite3.Connection:
    """Raises `InputError` for what is no inbox or a newer one, and otherwise sqlite3.Error."""
    if not is_inbox(path):
        raise InputError(f"{path} is not an inbox: `tacitrec collect --inbox` makes one")
    connection = sqlite3.connect(
        _file(path), timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
    )
    try:
        connection.executescript(_PRAGMAS)
        if not connection.execute("SELECT 1 FROM sqlite_master LIMIT 1").fetchall():
            _create_tables(connection)  # also for a reader, if a collector was killed as it first started
        application, version = (
            connection.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
        )
        if application != _APPLICATION_ID:
            raise InputError(f"{_file(path)} is another program's database, not an inbox")
        if version > FORMAT:
            raise InputError(f"{path} is an inbox of the newer format {version}: upgrade tacitrec")
    except BaseException:
        connection.close()
        raise
    return connection


def _create_tables(connection: sqlite3.Connection) -> None:
    connection.execute("BEGIN IMMEDIATE")
    if not connection.execute("SELECT 1 FROM sqlite_master LIMIT 1").fetchall():
        for statement in _SCHEMA:
            connection.execute(statement)
    connection.commit()


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(connect(path)) as connection:
            yield connection
    except (sqlite3.Error, json.JSONDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: the inbox cannot be used: {error}") from error


def create_inbox(folder: Path) -> None:
    """Make an empty inbox, for its owner alone, unless there is one. Raises `InputError` or OSError."""
    if not is_inbox(folder):
        if folder.is_file():
            raise InputError(f"{folder} is a file, and an inbox is a folder. Give a new or empty one")
        make_folder(folder, 0o700)
        others = (path for path in folder.iterdir() if path.name not in ("lost+found", NAME))
        if other := next((path for path in others if not path.name.startswith(".")), None):
            raise InputError(f"{folder} holds {other.name} and is not an inbox. Give a new or empty folder")
        _file(folder).touch(0o600)
        sync_folder(folder)
    with _opened(folder):
        pass


def summary(folder: Path) -> Summary:
    """How much the inbox holds. Raises `InputError`, as do the functions below."""
    query = """
        SELECT count(*), ifnull(sum(held), 0), (SELECT count(*) FROM erasures), (SELECT value FROM mark)
        FROM contributors WHERE held"""
    with _opened(folder) as connection:
        return Summary(*connection.execute(query).fetchone())


def contributor_ids(folder: Path) -> list[str]:
    """Those with any event, sorted. They are the users' ids when the inbox is read as events."""
    with _opened(folder) as connection:
        return [id_ for (id_,) in connection.execute("SELECT id FROM contributors WHERE held ORDER BY id")]


def erased_since(folder: Path, mark: int, until: int | None = None) -> list[Erasure]:
    """What has been erased of the events that the inbox held at `mark`, oldest first.

    If it was read at some moment between two marks, give the later one as `until`.
    """
    query = "SELECT kind, day FROM erasures WHERE mark > ? AND oldest <= ? ORDER BY mark"
    with _opened(folder) as connection:
        found = connection.execute(query, [mark, mark if until is None else until])
        return [Erasure(kind, date.fromisoformat(day)) for kind, day in found]


def bit_counts(folder: Path, experiment: str) -> BitCounts:
    """All that the inbox knows of an experiment."""
    with _opened(folder) as connection:
        found = connection.execute("SELECT zeros, ones FROM bits WHERE experiment = ?", [experiment])
        return BitCounts(*(found.fetchone() or (0, 0)))


def contributions(folder: Path) -> Iterator[tuple[str, list[SharedEvent]]]:
    """Runs of one contributor's events, as they stood at one moment, by id and then as they were recorded."""
    with _opened(folder) as connection:
        # Fetched before they are parsed, since a collector cannot write meanwhile.
        query = "SELECT contributor, events FROM batches ORDER BY contributor, stop"
        batches = connection.execute(query).fetchall()[::-1]
        while batches:
            contributor, events = batches.pop()
            yield contributor, [tuple(event[:4]) for event in json.loads(events)]
