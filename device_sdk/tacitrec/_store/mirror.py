"""The database's rows as records in memory, so that a page reads only what is new."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from sqlite3 import Connection
from typing import TypeVar

from tacitrec._event import Event
from tacitrec._store.codec import PLAIN, Codec, is_encrypted
from tacitrec._store.database import Damaged, damage_if_unreadable
from tacitrec._store.records import MALFORMED, Impression, Record, from_json, to_json
from tacitrec_shared.errors import StoreError

MAX_IMPRESSIONS = 200  # the latest pages with a click, from which the weights are derived
_LABEL = "contribution"  # the field of an event that was recorded while the history could be shared

Edit = Callable[[Record], Record | None]  # what a record becomes; None deletes it
Kind = TypeVar("Kind", Event, Impression)


class Mirror:
    """After `catch_up`, `events` and `impressions` are what the file holds. Call it before any write.

    `events` only grows. When something is deleted it is replaced by a new list, so a reader that holds the
    same list need only read its end. The file's `epoch` row tells other processes the same.

    A row that cannot be read is passed over, and is in `unreadable` until the next `rewrite` drops it.
    """

    def __init__(self, path: Path, codec: Codec) -> None:
        self._path, self._codec = path, codec
        self.start_over(None)

    def start_over(self, epoch: bytes | None) -> None:
        self.epoch = epoch
        self.events: list[Event] = []
        self.impressions: dict[str, Impression] = {}
        self.unreadable: dict[tuple[str, int], bytes] = {}
        self.oldest, self.newest = datetime.max.replace(tzinfo=UTC), datetime.min.replace(tzinfo=UTC)
        self._last_seq = {"events": 0, "pages": 0}
        self._event_at: dict[int, Event] = {}
        self._decoded: dict[int, Event] = {}  # by the hash of the row's bytes
        self._seq_of: dict[str, int] = {}

    @property
    def needs_encrypting(self) -> bool:
        return self._codec.encrypts and self.epoch is not None and not is_encrypted(self.epoch)

    def catch_up(self, connection: Connection) -> bool:
        """Raises Damaged, or StoreError for a wrong key."""
        decoded = self._decoded  # a rewrite keeps most rows as they were, and decoding is the cost of reading
        with damage_if_unreadable():
            (epoch,) = connection.execute("SELECT max(CAST(body AS BLOB)) FROM epoch").fetchone()
            if epoch != self.epoch:
                self._check_key(epoch)
                self.start_over(epoch)
            query = "SELECT seq, CAST(ifnull(body, '') AS BLOB) FROM {} WHERE seq > ? ORDER BY seq"
            event_rows, page_rows = (
                dict(connection.execute(query.format(table), [seq])) for table, seq in self._last_seq.items()
            )
        if not event_rows and not page_rows:
            return True
        if epoch is None:
            raise Damaged("it has records and no epoch")
        hashes = dict(zip(event_rows, map(hash, event_rows.values()), strict=True))
        new = self._decode(
            "events", Event, {seq: event_rows[seq] for seq, key in hashes.items() if key not in decoded}
        )
        events = {seq: event for seq, key in hashes.items() if (event := decoded.get(key) or new.get(seq))}
        pages = self._decode("pages", Impression, page_rows)

        self._decoded.update(zip(map(hashes.__getitem__, events), events.values(), strict=True))
        self._event_at |= events
        self.events += events.values()
        if pages:
            self._seq_of |= {page.page_id: seq for seq, page in pages.items()}
            known = self.impressions | {page.page_id: page for page in pages.values()}
            latest = sorted(known, key=self._seq_of.__getitem__)[-MAX_IMPRESSIONS:]
            self.impressions = {page_id: known[page_id] for page_id in latest}
            self._seq_of = {page_id: self._seq_of[page_id] for page_id in latest}
        for table, rows in (("events", event_rows), ("pages", page_rows)):
            self._last_seq[table] = max(rows, default=self._last_seq[table])
        times = [event.time for event in events.values() if event.time] + [
            page.time for page in pages.values()
        ]
        self.oldest, self.newest = min([self.oldest, *times]), max([self.newest, *times])
        return True

    def labelled(self, connection: Connection, label: str) -> list[Event]:
        """The events that were inserted under this label, in the order of recording."""
        return [self._event_at[seq] for seq, found in self._labels(connection).items() if found == label]

    def insert(self, connection: Connection, records: Iterable[Record], label: str | None = None) -> None:
        for record in records:
            table = "events" if isinstance(record, Event) else "pages"
            connection.execute(f"INSERT INTO {table} (body) VALUES (?)", [self._encode(record, label)])

    def replace(self, connection: Connection, impression: Impression) -> None:
        """Store a page under a higher `seq` than any before, which is how other processes notice it."""
        self.insert(connection, [impression])
        connection.execute("DELETE FROM pages WHERE seq = ?", [self._seq_of.get(impression.page_id)])
        connection.execute(
            "DELETE FROM pages WHERE seq <= (SELECT seq FROM pages ORDER BY seq DESC LIMIT 1 OFFSET ?)",
            [MAX_IMPRESSIONS],
        )

    def rewrite(self, connection: Connection, edit: Edit, pages: list[Impression] | None = None) -> None:
        """Pass every record through `edit`, and leave no trace in the file of what it took out.

        `pages` take the place of the stored ones. Only what changes is encoded again, unless the store is
        being given its first key.
        """
        everything = self.needs_encrypting or self.epoch is None
        changes: dict[int, Record | None] = {seq: None for table, seq in self.unreadable if table == "events"}
        changes |= {
            seq: new
            for seq, event in self._event_at.items()
            if (new := edit(event)) is not event or everything
        }
        held = list(self.impressions.values())
        edited = list(map(edit, held if pages is None else pages))
        if not (changes or everything or self.unreadable or edited != held):
            self._refill(connection, "pages", {})  # a page that was replaced may have left a copy
            return
        if len(changes) >= len(self._event_at) + len(self.unreadable) and not any(changes.values()):
            connection.execute("DELETE FROM events")
        elif changes:
            self._refill(connection, "events", changes)
        connection.execute("DELETE FROM pages")
        self.insert(connection, [page for page in edited if isinstance(page, Impression) and page.clicked])
        connection.execute("DELETE FROM epoch")
        connection.execute("INSERT INTO epoch VALUES (?)", [self._codec.encode(os.urandom(8).hex())])

    def _refill(self, connection: Connection, table: str, changes: Mapping[int, Record | None]) -> None:
        """Deleting single rows can leave the copies that rebalancing made. Emptying a table zeroes it all."""
        labels = self._labels(connection) if any(changes.values()) else {}
        connection.execute("CREATE TEMP TABLE kept (seq INTEGER PRIMARY KEY, body BLOB NOT NULL)")
        connection.execute(f"INSERT INTO kept SELECT seq, body FROM {table}")
        connection.executemany("DELETE FROM kept WHERE seq = ?", [[seq] for seq in changes])
        changed = ([seq, self._encode(record, labels.get(seq))] for seq, record in changes.items() if record)
        connection.executemany("INSERT INTO kept VALUES (?, ?)", changed)
        connection.execute(f"DELETE FROM {table}")
        connection.execute(f"INSERT INTO {table} (seq, body) SELECT * FROM kept")
        connection.execute("DROP TABLE kept")

    def _encode(self, record: Record, label: str | None) -> bytes:
        return self._codec.encode(to_json(record) | ({_LABEL: label} if label else {}))

    @property
    def _stored_codec(self) -> Codec:
        return self._codec if self.epoch and is_encrypted(self.epoch) else PLAIN

    def _labels(self, connection: Connection) -> dict[int, str | None]:
        """Read anew each time, so that those who share nothing pay nothing for them."""
        query = "SELECT seq, CAST(body AS BLOB) FROM events ORDER BY seq"
        rows = {seq: body for seq, body in connection.execute(query) if seq in self._event_at}
        try:
            values = self._stored_codec.decode_all(list(rows.values()))
            return {seq: value.get(_LABEL) for seq, value in zip(rows, values, strict=True)}
        except MALFORMED as error:
            raise Damaged("a record has changed since it was read") from error

    def _decode(self, table: str, kind: type[Kind], rows: dict[int, bytes]) -> dict[int, Kind]:
        """All at once, which is quickest, and by halves where that fails."""
        if not rows:
            return {}
        with suppress(*MALFORMED):
            records = map(from_json, self._stored_codec.decode_all(list(rows.values())))
            return dict(zip(rows, (record for record in records if isinstance(record, kind)), strict=True))
        listed, half = list(rows.items()), len(rows) // 2
        if not half:
            self.unreadable |= {(table, seq): body for seq, body in listed}
            return {}
        return self._decode(table, kind, dict(listed[:half])) | self._decode(table, kind, dict(listed[half:]))

    def _check_key(self, epoch: bytes | None) -> None:
        if epoch is not None and is_encrypted(epoch):
            try:
                self._codec.decode(epoch)
            except MALFORMED:
                cause = "with another key" if self._codec.encrypts else "and no key was given"
                raise StoreError(f"{self._path} is encrypted {cause}") from None
