"""The three things that a device may ask for: how each is checked, and what it does to the inbox."""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass
from http import HTTPStatus
from itertools import takewhile
from sqlite3 import Connection
from typing import Any, Self

from tacitrec_server.data.inbox_file import PAGE_BYTES, key_of
from tacitrec_server.data.withdrawals import delete_contribution, next_mark, note_erasure
from tacitrec_shared.format import sharing
from tacitrec_shared.format.experiments import NAME
from tacitrec_shared.format.sharing import SharedEvent

_SMALL_BATCH_BYTES = 4096  # new events join a batch below this size, since each batch costs a page of padding


class Refusal(Exception):
    """The request is not carried out.

    Args:
        status: The status of the answer.
        reason: The text of the answer, which quotes nothing from the request or the inbox.
        retry_after: The seconds after which the same request may succeed, or 0 if that is not known.
    """

    def __init__(self, status: HTTPStatus, reason: str, retry_after: int = 0) -> None:
        super().__init__(reason)
        self.status, self.reason, self.retry_after = status, reason, retry_after


def _require(condition: object, reason: str) -> None:
    if not condition:
        raise Refusal(HTTPStatus.BAD_REQUEST, reason)


def _fields(body: bytes, *names: str) -> list[Any]:
    try:
        data = json.loads(body.decode())
    except (ValueError, RecursionError):
        raise Refusal(HTTPStatus.BAD_REQUEST, "the body is not JSON in UTF-8") from None
    _require(
        isinstance(data, dict) and data.keys() == set(names),
        f"the body must be an object with just these fields: {', '.join(names)}",
    )
    return [data[name] for name in names]


def _contributor(secret: Any) -> str:
    _require(isinstance(secret, str) and sharing.SECRET.fullmatch(secret), "the secret must be 64 hex digits")
    return sharing.contributor_id(secret)


def _is_whole(number: Any, low: int, high: int) -> bool:
    return type(number) is int and low <= number <= high


@dataclass(frozen=True)
class Contribution:
    """Keep the contributor's first `keep` events, and put `events` in place of the rest."""

    contributor: str
    format_1_key: bytes  # what an inbox of format 1 remembered a withdrawal by
    revision: int
    keep: int
    events: list[SharedEvent]
    receipt: bytes  # tells this request from another. The secret is hashed in, so it gives no event away

    @classmethod
    def parse(cls, body: bytes) -> Self:
        """Check a request. Raises Refusal.

        Args:
            body: The request's body.
        """
        secret, revision, keep, events = _fields(body, "secret", "revision", "keep", "events")
        contributor = _contributor(secret)
        _require(_is_whole(revision, 1, sharing.MAX_REVISION), "the revision must be a whole number from 1")
        _require(
            isinstance(events, list) and len(events) <= sharing.MAX_REQUEST_EVENTS,
            f"events must be a list of at most {sharing.MAX_REQUEST_EVENTS:,}",
        )
        _require(
            _is_whole(keep, 0, sharing.MAX_EVENTS - len(events)),
            f"keep must be a count, and a contribution has at most {sharing.MAX_EVENTS:,} events",
        )
        _require(
            all(map(sharing.is_shareable, events)),
            "an event must be [item, action, rating or null, milliseconds], within the limits",
        )
        old_key = hashlib.sha256(f"tacitrec withdrawn {secret}".encode()).digest()[:16]
        receipt = hashlib.sha256(body).digest()[:8]
        return cls(contributor, old_key, revision, keep, list(map(tuple, events)), receipt)

    def apply(self, connection: Connection, no_room: Refusal | None, max_bytes: float) -> None:
        """Carry it out. Raises Refusal, but without room it first deletes what is not to be kept.

        Args:
            connection: The inbox, inside a transaction.
            no_room: Why the inbox may not grow for this request, if so.
            max_bytes: The size at which one contribution may not grow.
        """
        key = key_of(self.contributor)
        query = "SELECT 1 FROM withdrawn WHERE digest IN (?, ?)"
        if connection.execute(query, [key, self.format_1_key]).fetchall():
            raise Refusal(HTTPStatus.GONE, "this contribution was withdrawn")
        query = "SELECT revision, held, receipt FROM contributors WHERE key = ?"
        revision, held, receipt = connection.execute(query, [key]).fetchone() or (0, 0, b"")
        if (receipt, held) == (self.receipt, self.keep + len(self.events)):  # it has come twice
            return
        if self.revision <= revision:
            raise Refusal(HTTPStatus.PRECONDITION_FAILED, "a later revision has come already")
        # After a gap in the revisions, as in a restored inbox, the first events may not be the device's.
        if self.keep > held or (self.keep and self.revision != revision + 1):
            raise Refusal(HTTPStatus.CONFLICT, "the inbox does not hold the events that are to be kept")
        query = "SELECT total(length(events)) FROM batches WHERE key = ?"
        if not no_room and connection.execute(query, [key]).fetchone()[0] >= max_bytes:
            no_room = Refusal(HTTPStatus.INSUFFICIENT_STORAGE, "this contribution is as large as one may be")
        if no_room and not revision:
            raise no_room
        stored = self._replace(connection, key, held, may_grow=not no_room)
        whole = stored == len(self.events)
        # A request that was carried out in part does not use up its revision, so it can be sent again.
        row = key, self.revision - (not whole), self.keep + stored, self.receipt if whole else b""
        connection.execute("INSERT OR REPLACE INTO contributors VALUES (?, ?, ?, ?, 0)", row)
        if no_room and not whole:
            raise no_room

    def _replace(self, connection: Connection, key: bytes, held: int, may_grow: bool) -> int:
        """Rewrite the last batches, and return how many of `events` are stored.

        A stored event ends in the mark at which it first arrived.
        """
        which = "FROM batches WHERE key = ? AND stop >= ? AND (stop > ? OR length(events) < ?)"
        values = key, self.keep, self.keep, _SMALL_BATCH_BYTES
        found = connection.execute(f"SELECT events {which} ORDER BY stop", values)
        taken = [event for (events,) in found for event in json.loads(events)]
        split = len(taken) - (held - self.keep)
        batch, replaced = taken[:split], taken[split:]
        arrived = {tuple(event[:-1]): event[-1] for event in reversed(replaced)}
        events = self.events
        if not may_grow:
            events = list(takewhile(arrived.__contains__, events[: len(replaced)]))
            if not replaced:
                return 0
        mark = next_mark(connection)
        batch += ([*event, arrived.get(event, mark)] for event in events)
        lost = Counter(tuple(event[:-1]) for event in replaced) - Counter(events)
        note_erasure(connection, mark, "deletion", (arrived[event] for event in lost))
        connection.execute(f"DELETE {which}", values)
        if batch:
            text = json.dumps(batch, ensure_ascii=False, separators=(",", ":")).encode()
            row = key, self.keep + len(events), PAGE_BYTES, self.contributor, text
            connection.execute("INSERT INTO batches VALUES (?, ?, zeroblob(?), ?, ?)", row)
        return len(events)


@dataclass(frozen=True)
class Withdrawal:
    """Delete the contribution, and never take it again."""

    contributor: str

    @classmethod
    def parse(cls, body: bytes) -> Self:
        """Check a request. Raises Refusal.

        Args:
            body: The request's body.
        """
        return cls(_contributor(*_fields(body, "secret")))

    def apply(self, connection: Connection, room: bool) -> None:
        """Carry it out. An unknown one is remembered too, since its first request may still be on its way.

        Args:
            connection: The inbox, inside a transaction.
            room: Whether the inbox may grow for this request.
        """
        key = key_of(self.contributor)
        if delete_contribution(connection, key) or room:
            connection.execute("INSERT OR IGNORE INTO withdrawn VALUES (?)", [key])


@dataclass(frozen=True)
class Bit:
    """Count one randomized answer to an experiment."""

    experiment: str
    bit: int

    @classmethod
    def parse(cls, body: bytes) -> Self:
        """Check a request's form. Raises Refusal.

        Args:
            body: The request's body.
        """
        experiment, bit = _fields(body, "experiment", "bit")
        _require(isinstance(experiment, str) and NAME.fullmatch(experiment), "that is no experiment's name")
        _require(_is_whole(bit, 0, 1), "the bit must be 0 or 1")
        return cls(experiment, bit)

    def apply(self, connection: Connection) -> None:
        """Carry it out, even in a full inbox, since each signed experiment has only one row.

        Args:
            connection: The inbox, inside a transaction.
        """
        connection.execute(
            "INSERT INTO bits VALUES (?, ?, ?) ON CONFLICT (experiment) DO UPDATE"
            " SET zeros = zeros + excluded.zeros, ones = ones + excluded.ones",
            [self.experiment, 1 - self.bit, self.bit],
        )


Change = Contribution | Withdrawal | Bit
