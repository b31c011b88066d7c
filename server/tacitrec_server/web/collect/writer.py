"""Group commit: the requests that wait while one transaction is synced share the next."""

import logging
import sqlite3
import threading
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from tacitrec_server.data.inbox import NAME, PAGE_BYTES, connect, create_inbox
from tacitrec_server.web.collect.changes import Change, Refusal

_UNWRITTEN = HTTPStatus.SERVICE_UNAVAILABLE, "the inbox cannot be written just now"


@dataclass
class _Waiting:
    change: Change
    done: bool = False
    refusal: tuple[HTTPStatus, str] | None = _UNWRITTEN


class Writer:
    """Past `max_bytes` the inbox takes no more events. Making one raises `InputError` or OSError."""

    def __init__(self, folder: Path, max_bytes: float) -> None:
        create_inbox(folder)
        self._folder, self._max_pages = folder.absolute(), max_bytes / PAGE_BYTES
        self._connection: sqlite3.Connection | None = None
        self._inode = 0
        self._queue: list[_Waiting] = []
        self._writing = False
        self._turn = threading.Condition()

    def write(self, change: Change) -> None:
        """Returns once the change is on disk. Raises Refusal."""
        mine, group = _Waiting(change), []
        with self._turn:
            self._queue.append(mine)
            self._turn.wait_for(lambda: mine.done or not self._writing)
            if not mine.done:
                group, self._queue, self._writing = self._queue, [], True
        if group:
            try:
                self._commit(group)
            finally:
                with self._turn:
                    for waiting in group:
                        waiting.done = True
                    self._writing = False
                    self._turn.notify_all()
        if mine.refusal:
            raise Refusal(*mine.refusal)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _commit(self, group: list[_Waiting]) -> None:
        try:
            connection = self._connected()
            connection.execute("BEGIN IMMEDIATE")
            total, free = (
                connection.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("page_count", "freelist_count")
            )
            refusals = [_apply(each.change, connection, total - free < self._max_pages) for each in group]
            connection.commit()
        except Exception as error:
            self.close()  # which rolls back
            logging.getLogger("tacitrec.collect").error("cannot write the inbox: %s", error)
            return
        for waiting, refusal in zip(group, refusals, strict=True):
            waiting.refusal = refusal

    def _connected(self) -> sqlite3.Connection:
        """Never to a file that has been deleted or replaced, where writes would be lost."""
        inode = (self._folder / NAME).stat().st_ino
        if self._connection is None or inode != self._inode:
            self.close()
            self._connection, self._inode = connect(self._folder), inode
        return self._connection


def _apply(change: Change, connection: sqlite3.Connection, room: bool) -> tuple[HTTPStatus, str] | None:
    try:
        change.apply(connection, room)
    except Refusal as refusal:
        return refusal.status, refusal.reason
    return None
