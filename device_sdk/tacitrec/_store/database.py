"""The history's SQLite file: its schema, its transactions, and what becomes of it when it is damaged."""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from tacitrec_shared.durable import make_folder, sync_folder, write_durably
from tacitrec_shared.errors import StoreError
from tacitrec_shared.forking import ForkGuard, in_child

T = TypeVar("T")

NAME = "history.sqlite"
LOCK_WAIT_SECONDS = 30.0
_DATA_VERSION = "PRAGMA data_version"  # which changes when another connection commits
_SPARE_PAGES = 16  # 64 kB, which is not worth a second transaction

# Entry n takes a store from version n to n + 1. Append to this; never edit an entry that was released.
MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        "CREATE TABLE events (seq INTEGER PRIMARY KEY, body BLOB NOT NULL)",
        "CREATE TABLE pages (seq INTEGER PRIMARY KEY, body BLOB NOT NULL)",
        "CREATE TABLE epoch (body BLOB NOT NULL)",
    ),
    ("CREATE TABLE marks (body BLOB NOT NULL)",),  # one row, with the mutes and the tombstones
)

# The default rollback journal stays, since a write-ahead log keeps deleted rows, and cannot be opened on a
# full disk or in a read-only folder.
_PRAGMAS = """
PRAGMA synchronous = EXTRA;
PRAGMA fullfsync = ON;
PRAGMA secure_delete = ON;
PRAGMA temp_store = MEMORY;
PRAGMA cell_size_check = ON;
"""


class Damaged(Exception):
    """The file does not hold what was written to it."""


class Unavailable(StoreError):
    """The disk is full, read-only, locked or failing. The same call may work later."""


class Database:
    """Made by the first write. The caller keeps threads apart; SQLite keeps processes apart."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / NAME
        self._connection: sqlite3.Connection | None = None
        self._inode: int | None = None
        self._version_read: object = None  # SQLite's data_version at the last read, if no write has followed
        # A child that inherited a transaction would wait for it for ever, or roll it back under its parent.
        self._guard = ForkGuard()
        in_child(self, Database.close)

    def read(self, action: Callable[[sqlite3.Connection], T]) -> T | None:
        """Run `action` in one transaction. None means that there is no file yet. Raises StoreError."""
        return self._run(action, write=False)

    def unchanged(self) -> bool:
        """Whether nothing was written since the last `read`. One statement tells, where a read takes six."""
        with self._guard, suppress(sqlite3.Error, OSError):
            if self._connection and self._current_inode() == self._inode:
                return bool(self._connection.execute(_DATA_VERSION).fetchone() == self._version_read)
        return False

    def write(self, action: Callable[[sqlite3.Connection], object]) -> None:
        """All of `action` is on disk when this returns. If it raises StoreError, all of it is or none."""
        self._run(action, write=True)

    def set_aside(self) -> list[Path]:
        """The damaged stores, their journals and the unreadable records, oldest first."""
        return sorted(self.path.parent.glob("damaged-*"))

    def close(self) -> None:
        with self._guard:
            if self._connection is not None:
                self._connection.close()
                self._connection = self._version_read = None

    def set_records_aside(self, frames: bytes) -> None:
        """Keep rows that cannot be read. They are named by their hash, so a second try adds no file."""
        ending, others = f"{hashlib.sha256(frames).hexdigest()[:8]}.records", self.set_aside()
        if not any(path.name.endswith(ending) for path in others):
            write_durably(self.path.with_name(f"damaged-{len(others) + 1:04}-{ending}"), frames)

    def shrink(self) -> None:
        """Give the space back if over a quarter of the file is free. It raises nothing, as it can wait."""
        with self._guard, suppress(sqlite3.Error, OSError, Damaged):
            if connection := self._connect(create=False):
                free, total = (
                    connection.execute(f"PRAGMA {n}").fetchone()[0] for n in ("freelist_count", "page_count")
                )
                if free > max(total / 4, _SPARE_PAGES):
                    connection.execute("VACUUM")
        self.close()  # which frees the memory of its temporary tables

    def _run(self, action: Callable[[sqlite3.Connection], T], write: bool) -> T | None:
        try:
            with self._guard:
                try:
                    return self._attempt(action, write)
                except Damaged:
                    self._move_aside()
                except sqlite3.Error as error:  # a connection stays read-only after its file stops being so
                    if getattr(error, "sqlite_errorcode", 0) & 0xFF != sqlite3.SQLITE_READONLY:
                        raise
                return self._attempt(action, write)
        except (sqlite3.Error, OSError, Damaged) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise Unavailable(f"cannot {'write' if write else 'read'} {self.path}: {cause}") from error

    def _attempt(self, action: Callable[[sqlite3.Connection], T], write: bool) -> T | None:
        try:
            connection = self._connect(create=write)
            if connection is None:
                return None
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            if self._version(connection) < len(MIGRATIONS):
                connection.rollback()
                self._migrate(connection)
                connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            result = action(connection)
            self._version_read = None if write else connection.execute(_DATA_VERSION).fetchone()
            connection.commit()
            return result
        except BaseException as error:
            self.close()  # rolls back, and the next call starts from whatever the disk holds
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            # SQLite quotes a damaged schema in its message, which then may not decode.
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or type(error) is UnicodeDecodeError:
                raise Damaged(error) from error
            raise

    def _connect(self, create: bool) -> sqlite3.Connection | None:
        if self._connection is not None and self._current_inode() == self._inode:
            return self._connection
        self.close()  # another process may have set the file aside
        self._inode = self._current_inode()
        if self._inode is None:
            if not create:
                return None
            make_folder(self.path.parent, 0o700)
        self._connection = sqlite3.connect(
            self.path, timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        self._inode = self._inode or self._current_inode()
        with damage_if_unreadable():
            self._connection.executescript(_PRAGMAS)
        return self._connection

    def _current_inode(self) -> int | None:
        try:
            return self.path.stat().st_ino
        except FileNotFoundError:
            return None

    def _version(self, connection: sqlite3.Connection) -> int:
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > len(MIGRATIONS):
            raise StoreError(
                f"{self.path} has the newer schema {version}, and this SDK reads {len(MIGRATIONS)}: "
                "upgrade tacitrec"
            )
        if version < 1 and connection.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise Damaged("it has tables and no version")
        return version

    def _migrate(self, connection: sqlite3.Connection) -> None:
        connection.execute("BEGIN IMMEDIATE")
        for step in MIGRATIONS[self._version(connection) :]:  # another process may have got there first
            for statement in step:
                connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
        connection.commit()

    def _move_aside(self) -> None:
        if self._current_inode() != self._inode:
            return  # another process has done it
        aside = self.path.with_name(f"damaged-{len(self.set_aside()) + 1:04}-{os.urandom(4).hex()}.sqlite")
        for suffix in ("-journal", ""):
            with suppress(FileNotFoundError):
                Path(f"{self.path}{suffix}").rename(f"{aside}{suffix}")
        sync_folder(self.path.parent)


@contextmanager
def damage_if_unreadable() -> Iterator[None]:
    """Around statements that work on every sound store, where SQLite's generic error can only be damage."""
    try:
        yield
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_ERROR:
            raise Damaged(error) from error
        raise
