"""The inbox's SQLite file: its tables, and how it is made, opened and migrated."""

import hashlib
import json
import sqlite3
import stat
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tacitrec_server.errors import InputError
from tacitrec_shared.durable import make_folder, sync_folder

NAME = "inbox.sqlite"
FORMAT = 3
PAGE_BYTES = 512
LOCK_WAIT_SECONDS = 20.0
_APPLICATION_ID = int.from_bytes(b"TRin")

# `secure_delete` zeroes a freed page, but not the copies that SQLite leaves when it moves rows between pages.
# `padding` is as long as a page, which pushes the id and the events out to overflow pages, and those never
# move. Everywhere else a contributor is known by `key`, a digest of the id.
_CONTRIBUTIONS = (
    "CREATE TABLE contributors (key BLOB PRIMARY KEY, revision INTEGER NOT NULL, held INTEGER NOT NULL,"
    " receipt BLOB NOT NULL) WITHOUT ROWID",
    "CREATE TABLE batches (key BLOB NOT NULL, stop INTEGER NOT NULL, padding BLOB NOT NULL,"
    " contributor TEXT NOT NULL, events BLOB NOT NULL, UNIQUE (key, stop))",
)
# The mark counts changes to contributions, and stands in for their times. A bit does not move it, and bits
# are only counted, so nothing here says which contribution came before or after one.
_SCHEMA = (
    "CREATE TABLE mark (value INTEGER NOT NULL)",
    "INSERT INTO mark VALUES (0)",
    *_CONTRIBUTIONS,
    "CREATE TABLE withdrawn (digest BLOB PRIMARY KEY) WITHOUT ROWID",
    "CREATE TABLE erasures (mark INTEGER PRIMARY KEY, oldest INTEGER NOT NULL, kind TEXT NOT NULL,"
    " day TEXT NOT NULL)",
    "CREATE TABLE bits (experiment TEXT PRIMARY KEY, zeros INTEGER NOT NULL, ones INTEGER NOT NULL)"
    " WITHOUT ROWID",
    f"PRAGMA application_id = {_APPLICATION_ID}",
)
# Format 1 had the ids themselves as keys. Dropping its tables zeroes their pages, and so the stale copies.
_FROM_FORMAT_1 = (
    "ALTER TABLE contributors RENAME TO old_contributors",
    "ALTER TABLE batches RENAME TO old_batches",
    *_CONTRIBUTIONS,
    "INSERT INTO contributors SELECT key_of(id), revision, held, receipt FROM old_contributors",
    "INSERT INTO batches SELECT key_of(contributor), stop, padding, contributor, events FROM old_batches",
    "DROP TABLE old_contributors",
    "DROP TABLE old_batches",
)
# `idle` counts the months since a device's last request, and `month` is the last one counted. The first
# count comes with the upgrade itself, so those who are already there start at -1.
_FROM_FORMAT_2 = (
    "ALTER TABLE contributors ADD COLUMN idle INTEGER NOT NULL DEFAULT -1",
    "ALTER TABLE mark ADD COLUMN month TEXT",
)
# The default rollback journal stays, since a write-ahead log keeps deleted rows.
_PRAGMAS = f"""
PRAGMA page_size = {PAGE_BYTES};
PRAGMA synchronous = EXTRA;
PRAGMA fullfsync = ON;
PRAGMA secure_delete = ON;
PRAGMA temp_store = MEMORY;
"""


def key_of(user_id: str) -> bytes:
    """The digest that stands for a person, and is all that remains of them after a withdrawal.

    Args:
        user_id: A contributor's id, or a user's id in a file of events.
    """
    return hashlib.sha256(f"tacitrec key {user_id}".encode()).digest()[:16]


def inbox_file(path: Path) -> Path:
    """The SQLite file of an inbox.

    Args:
        path: The inbox's folder, or that file itself.
    """
    return path if path.name == NAME and not path.is_dir() else path / NAME


def connect(path: Path) -> sqlite3.Connection:
    """Open an inbox, migrating it if it is of an earlier format.

    Raises InputError for what is no inbox or a newer one, and otherwise sqlite3.Error.

    Args:
        path: The inbox's folder, or the file in it.
    """
    file = inbox_file(path)
    if not file.is_file():
        raise InputError(f"{path} is not an inbox: `tacitrec collect --inbox` makes one")
    connection = sqlite3.connect(
        file, timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
    )
    try:
        connection.executescript(_PRAGMAS)
        if _upgrade_statements(connection, file):
            connection.create_function("key_of", 1, key_of)
            connection.execute("BEGIN IMMEDIATE")
            for statement in _upgrade_statements(connection, file):  # another process may have been first
                connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {FORMAT}")
            connection.commit()
    except BaseException:
        connection.close()
        raise
    return connection


def _upgrade_statements(connection: sqlite3.Connection, file: Path) -> tuple[str, ...]:
    if not connection.execute("SELECT 1 FROM sqlite_master LIMIT 1").fetchall():
        return _SCHEMA + _FROM_FORMAT_2  # also for a reader, if a collector was killed as it first started
    application, version = (
        connection.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
    )
    if application != _APPLICATION_ID:
        raise InputError(f"{file} is another program's database, not an inbox")
    if version > FORMAT:
        raise InputError(f"{file} is an inbox of the newer format {version}: upgrade tacitrec")
    return (_FROM_FORMAT_1 if version < 2 else ()) + (_FROM_FORMAT_2 if version < 3 else ())


@contextmanager
def opened(path: Path) -> Iterator[sqlite3.Connection]:
    """A connection for the length of a block, in which any fault of the file raises InputError.

    Args:
        path: The inbox's folder, or the file in it.
    """
    try:
        with closing(connect(path)) as connection:
            yield connection
    except (sqlite3.Error, json.JSONDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: the inbox cannot be used: {error}") from error


def create_inbox(folder: Path) -> None:
    """Make an empty inbox unless there is one. Raises InputError or OSError.

    The file is for its owner alone, unless the folder has the setgid bit, which shares it with the group.

    Args:
        folder: A new or empty folder.
    """
    if not (file := inbox_file(folder)).is_file():
        if folder.is_file():
            raise InputError(f"{folder} is a file, and an inbox is a folder. Give a new or empty one")
        make_folder(folder, 0o700)
        others = (path for path in folder.iterdir() if path.name not in ("lost+found", NAME))
        if other := next((path for path in others if not path.name.startswith(".")), None):
            raise InputError(f"{folder} holds {other.name} and is not an inbox. Give a new or empty folder")
        file.touch(0o660 if folder.stat().st_mode & stat.S_ISGID else 0o600)
        sync_folder(folder)
    with opened(folder):
        pass


def used_bytes(connection: sqlite3.Connection) -> int:
    """The size of the file less its free pages, which are used again before it grows.

    Args:
        connection: An open inbox.
    """
    total, free = (connection.execute(f"PRAGMA {n}").fetchone()[0] for n in ("page_count", "freelist_count"))
    return int(total - free) * PAGE_BYTES
