"""Group commit: the requests that wait while one transaction is synced share the next."""

import logging
import sqlite3
import threading
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from tacitrec_server.data.inbox_file import connect, create_inbox, inbox_file, used_bytes
from tacitrec_server.web.collect.changes import Bit, Change, Refusal, Withdrawal
from tacitrec_server.web.collect.limits import Limits, Quota

_DAY = 86_400


@dataclass
class _Waiting:
    change: Change
    network: str
    refusal: Refusal | None
    done: bool = False


class Writer:
    """Writes changes to an inbox, within the limits on its size. Making one raises InputError or OSError.

    Args:
        folder: The inbox, which is made if it is not there.
        limits: How large the inbox and one contribution may be, and how much one address may add.
    """

    def __init__(self, folder: Path, limits: Limits) -> None:
        create_inbox(folder)
        self._folder, self._limits = folder.absolute(), limits
        self._added = Quota(limits.address_megabytes * 1e6, _DAY)
        self._connection: sqlite3.Connection | None = None
        self._inode = 0
        self._queue: list[_Waiting] = []
        self._writing = False
        self._turn = threading.Condition()

    def write(self, change: Change, network: str) -> None:
        """Return once the change is on disk. Raises Refusal.

        Args:
            change: What a device asked for.
            network: Where the request came from, which is charged for what it adds and is not kept.
        """
        unwritten = Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "the inbox cannot be written just now")
        mine, group = _Waiting(change, network, unwritten), []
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
            raise mine.refusal

    def close(self) -> None:
        """Close the file. A later write opens it again."""
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _commit(self, group: list[_Waiting]) -> None:
        try:
            connection = self._connected()
            connection.execute("BEGIN IMMEDIATE")
            refusals = [self._apply(each, connection) for each in group]
            connection.commit()
        except Exception as error:
            self.close()  # which rolls back
            logging.getLogger("tacitrec.collect").error("cannot write the inbox: %s", error)
            return
        for waiting, refusal in zip(group, refusals, strict=True):
            waiting.refusal = refusal

    def _connected(self) -> sqlite3.Connection:
        """Never to a file that has been deleted or replaced, where writes would be lost."""
        inode = inbox_file(self._folder).stat().st_ino
        if self._connection is None or inode != self._inode:
            self.close()
            self._connection, self._inode = connect(self._folder), inode
        return self._connection

    def _apply(self, waiting: _Waiting, connection: sqlite3.Connection) -> Refusal | None:
        change, before, no_room = waiting.change, used_bytes(connection), None
        if before >= self._limits.gigabytes * 1e9:
            no_room = Refusal(HTTPStatus.INSUFFICIENT_STORAGE, "the inbox is full")
        elif wait := self._added.spend(waiting.network, 0):
            no_room = Refusal(HTTPStatus.TOO_MANY_REQUESTS, "this address has sent enough for today", wait)
        try:
            if isinstance(change, Bit):
                change.apply(connection)
            elif isinstance(change, Withdrawal):
                change.apply(connection, room=not no_room)
            else:
                change.apply(connection, no_room, self._limits.contributor_megabytes * 1e6)
        except Refusal as refusal:
            return refusal
        self._added.spend(waiting.network, max(used_bytes(connection) - before, 0))
        return None
