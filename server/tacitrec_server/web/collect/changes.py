"""The three things that a device may ask for: how each is checked, and what it does to the inbox."""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from http import HTTPStatus
from sqlite3 import Connection
from typing import Any, Self

from tacitrec_server.data.inbox import PAGE_BYTES
from tacitrec_shared.format import sharing
from tacitrec_shared.format.experiments import NAME
from tacitrec_shared.format.sharing import SharedEvent

MAX_EXPERIMENTS = 10_000  # names, which anyone can make up


class Refusal(Exception):
    """The request is not carried out. `reason` quotes none of it."""

    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status, self.reason = status, reason


def _require(condition: object, reason: str) -> None:
    if not condition:
        raise Refusal(HTTPStatus.BAD_REQUEST, reason)


def _require_room(room: bool) -> None:
    if not room:
        raise Refusal(HTTPStatus.INSUFFICIENT_STORAGE, "the inbox is full")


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


def _identity(secret: Any) -> tuple[str, bytes]:
    """The contributor's id, and another digest to remember a withdrawal by, so that the id can go too."""
    _require(isinstance(secret, str) and sharing.SECRET.fullmatch(secret), "the secret must be 64 hex digits")
    digest = hashlib.sha256(f"tacitrec withdrawn {secret}".encode()).digest()[:16]
    return sharing.contributor_id(secret), digest


def _is_whole(number: Any, low: int, high: int) -> bool:
    return type(number) is int and low <= number <= high


def _next_mark(connection: Connection) -> int:
    connection.execute("UPDATE mark SET value = value + 1")
    return int(connection.execute("SELECT value FROM mark").fetchone()[0])


def _take_batches(connection: Connection, contributor: str, keep: int) -> list[list[Any]]:
    """Delete the batches that reach past the first `keep` events. Each event ends in its mark of arrival."""
    which = "FROM batches WHERE contributor = ? AND stop > ?"
    found = connection.execute(f"SELECT events {which} ORDER BY stop", [contributor, keep]).fetchall()
    if found:
        connection.execute(f"DELETE {which}", [contributor, keep])
    return [event for (events,) in found for event in json.loads(events)]


def _note_erasure(connection: Connection, mark: int, kind: str, erased: list[list[Any]]) -> None:
    if erased:
        row = mark, min(event[-1] for event in erased), kind, datetime.now(UTC).date().isoformat()
        connection.execute("INSERT INTO erasures VALUES (?, ?, ?, ?)", row)


@dataclass(frozen=True)
class Contribution:
    """Keep the contributor's first `keep` events, and put `events` in place of the rest."""

    contributor: str
    digest: bytes
    revision: int
    keep: int
    events: list[SharedEvent]
    receipt: bytes  # tells this request from another. The secret is hashed in, so it gives no event away

    @classmethod
    def parse(cls, body: bytes) -> Self:
        """Raises Refusal."""
        secret, revision, keep, events = _fields(body, "secret", "revision", "keep", "events")
        identity = _identity(secret)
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
        return cls(*identity, revision, keep, list(map(tuple, events)), hashlib.sha256(body).digest()[:8])

    def apply(self, connection: Connection, room: bool) -> None:
        """Raises Refusal. A full inbox still deletes what is not to be kept."""
        if connection.execute("SELECT 1 FROM withdrawn WHERE digest = ?", [self.digest]).fetchall():
            raise Refusal(HTTPStatus.GONE, "this contribution was withdrawn")
        query = "SELECT revision, held, receipt FROM contributors WHERE id = ?"
        revision, held, receipt = connection.execute(query, [self.contributor]).fetchone() or (0, 0, b"")
        total = self.keep + len(self.events)
        if (receipt, held) == (self.receipt, total):  # it has come twice
            return
        if self.revision <= revision:
            raise Refusal(HTTPStatus.PRECONDITION_FAILED, "a later revision has come already")
        if self.keep > held:
            raise Refusal(HTTPStatus.CONFLICT, "the inbox holds fewer events than are to be kept")
        if not room and total > held:
            if self.keep < held:  # what was erased must go, even if what follows it cannot come
                self._replace(connection, held, [])
            _require_room(room)
        self._replace(connection, held, self.events)

    def _replace(self, connection: Connection, held: int, events: list[SharedEvent]) -> None:
        mark, taken = _next_mark(connection), _take_batches(connection, self.contributor, self.keep)
        split = len(taken) - (held - self.keep)
        batch, replaced = taken[:split], taken[split:]
        arrived = {tuple(event[:-1]): event[-1] for event in reversed(replaced)}
        batch += ([*event, arrived.get(event, mark)] for event in events)
        lost = Counter(tuple(event[:-1]) for event in replaced) - Counter(events)
        _note_erasure(connection, mark, "deletion", [each for each in replaced if tuple(each[:-1]) in lost])
        total = self.keep + len(events)
        if batch:
            text = json.dumps(batch, ensure_ascii=False, separators=(",", ":")).encode()
            connection.execute(
                "INSERT INTO batches VALUES (?, ?, zeroblob(?), ?)",
                [self.contributor, total, PAGE_BYTES, text],
            )
        connection.execute(
            "INSERT OR REPLACE INTO contributors VALUES (?, ?, ?, ?)",
            [self.contributor, self.revision, total, self.receipt],
        )


@dataclass(frozen=True)
class Withdrawal:
    """Delete the contribution, and never take it again."""

    contributor: str
    digest: bytes

    @classmethod
    def parse(cls, body: bytes) -> Self:
        """Raises Refusal."""
        return cls(*_identity(*_fields(body, "secret")))

    def apply(self, connection: Connection, room: bool) -> None:
        """One that is unknown is remembered too, since its first request may still be on its way."""
        known = connection.execute("DELETE FROM contributors WHERE id = ?", [self.contributor]).rowcount
        if known:
            erased = _take_batches(connection, self.contributor, 0)
            _note_erasure(connection, _next_mark(connection), "withdrawal", erased)
        if known or room:
            connection.execute("INSERT OR IGNORE INTO withdrawn VALUES (?)", [self.digest])


@dataclass(frozen=True)
class Bit:
    """Count one randomized answer to an experiment."""

    experiment: str
    bit: int

    @classmethod
    def parse(cls, body: bytes) -> Self:
        """Raises Refusal."""
        experiment, bit = _fields(body, "experiment", "bit")
        _require(isinstance(experiment, str) and NAME.fullmatch(experiment), "that is no experiment's name")
        _require(_is_whole(bit, 0, 1), "the bit must be 0 or 1")
        return cls(experiment, bit)

    def apply(self, connection: Connection, room: bool) -> None:
        """Raises Refusal."""
        row = 1 - self.bit, self.bit, self.experiment
        update = "UPDATE bits SET zeros = zeros + ?, ones = ones + ? WHERE experiment = ?"
        if not connection.execute(update, row).rowcount:
            _require_room(connection.execute("SELECT count(*) FROM bits").fetchone()[0] < MAX_EXPERIMENTS)
            connection.execute("INSERT INTO bits (zeros, ones, experiment) VALUES (?, ?, ?)", row)


Change = Contribution | Withdrawal | Bit
