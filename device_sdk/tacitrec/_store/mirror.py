"""The database's rows as records in memory, so that a page reads only what is new."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path
from sqlite3 import Connection
from typing import TypeVar

from tacitrec._event import Event
from tacitrec._store.codec import PLAIN, Codec, is_encrypted
from tacitrec._store.database import Damaged, damage_if_unreadable
from tacitrec._store.merge import MAX_IMPRESSIONS, event_order
from tacitrec._store.mutes import Mute
from tacitrec._store.records import (
    MALFORMED,
    Impression,
    Record,
    StoredEvent,
    checked_id,
    from_row,
    mute_from_json,
    new_id,
    numbered,
    to_row,
)
from tacitrec_shared.errors import StoreError

Edit = Callable[[Record], Record | None]  # what a record becomes; None deletes it
Kind = TypeVar("Kind", StoredEvent, Impression)


@dataclass(frozen=True)
class Marks:
    """The mutes, and the tombstones of what was erased."""

    mutes: Sequence[Mute] = field(default_factory=list)
    erased: frozenset[str] = frozenset()


class Mirror:
    """After `catch_up`, the records and `marks` are what the file holds. Call it before any write.

    `stored` has the events in their order, and `events` the same as the app sees them. That list only grows:
    any other change replaces it, so a reader that holds the same list need only read its end. The file's
    `epoch` row changes with anything but an addition, which tells other processes to start over.

    A row that cannot be read is passed over, and is in `unreadable` until the next `rewrite` drops it.
    """

    def __init__(self, path: Path, codec: Codec) -> None:
        self._path, self._codec = path, codec
        self.start_over(None)

    def start_over(self, epoch: bytes | None) -> None:
        self.epoch = epoch
        self.stored: list[StoredEvent] = []
        self.events: list[Event] = []
        self.marks = Marks()
        self.impressions: dict[str, Impression] = {}
        self.unreadable: dict[tuple[str, int], bytes] = {}
        self.oldest, self.newest = datetime.max.replace(tzinfo=UTC), datetime.min.replace(tzinfo=UTC)
        self._last_seq = {"events": 0, "pages": 0}
        self._event_at: dict[int, StoredEvent] = {}
        self._decoded: dict[int, StoredEvent] = {}  # by the hash of the row's bytes
        self._unnumbered: set[int] = set()  # rows whose order follows from their place, until a rewrite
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
                marks = connection.execute("SELECT max(CAST(body AS BLOB)) FROM marks").fetchone()[0]
                self.start_over(epoch)
                self._read_marks(marks)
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
            "events", StoredEvent, {seq: event_rows[seq] for seq, key in hashes.items() if key not in decoded}
        )
        events = {seq: event for seq, key in hashes.items() if (event := decoded.get(key) or new.get(seq))}
        pages = self._decode("pages", Impression, page_rows)

        self._decoded.update(zip(map(hashes.__getitem__, events), events.values(), strict=True))
        self._unnumbered.update(seq for seq, event in events.items() if not event.order)
        added = numbered(events.values(), self.last_order)
        self._event_at.update(zip(events, added, strict=True))
        if all(a.order < b.order for a, b in pairwise([*self.stored[-1:], *added])):
            self.stored += added
            self.events += [each.event for each in added]
        else:
            self.hold(sorted([*self.stored, *added], key=event_order))
        if pages:
            self._seq_of |= {page.page_id: seq for seq, page in pages.items()}
            known = self.impressions | {page.page_id: page for page in pages.values()}
            latest = sorted(known, key=self._seq_of.__getitem__)[-MAX_IMPRESSIONS:]
            self.impressions = {page_id: known[page_id] for page_id in latest}
            self._seq_of = {page_id: self._seq_of[page_id] for page_id in latest}
        for table, rows in (("events", event_rows), ("pages", page_rows)):
            self._last_seq[table] = max(rows, default=self._last_seq[table])
        times = [event.time for event in added] + [page.time for page in pages.values()]
        self.oldest, self.newest = min([self.oldest, *times]), max([self.newest, *times])
        return True

    @property
    def last_order(self) -> int:
        return self.stored[-1].order if self.stored else 0

    def hold(self, stored: list[StoredEvent]) -> None:
        """Take these as the events, without writing them."""
        self.stored, self.events = stored, [each.event for each in stored]

    def insert(self, connection: Connection, records: Iterable[Record]) -> None:
        for record in records:
            table = "events" if isinstance(record, StoredEvent) else "pages"
            connection.execute(f"INSERT INTO {table} (body) VALUES (?)", [self._codec.encode(to_row(record))])

    def replace(self, connection: Connection, impression: Impression) -> None:
        """Store a page under a higher `seq` than any before, which is how other processes notice it."""
        self.insert(connection, [impression])
        connection.execute("DELETE FROM pages WHERE seq = ?", [self._seq_of.get(impression.page_id)])
        connection.execute(
            "DELETE FROM pages WHERE seq <= (SELECT seq FROM pages ORDER BY seq DESC LIMIT 1 OFFSET ?)",
            [MAX_IMPRESSIONS],
        )

    def rewrite(
        self, connection: Connection, edit: Edit, marks: Marks, pages: Sequence[Impression] | None = None
    ) -> None:
        """Pass every record through `edit`, and leave no trace in the file of what it took out.

        `marks` and any `pages` take the place of the stored ones. Only what changes is encoded again, unless
        the store is being given its first key.
        """
        everything = self.needs_encrypting or self.epoch is None
        changes: dict[int, Record | None] = {seq: None for table, seq in self.unreadable if table == "events"}
        changes |= {
            seq: new
            for seq, event in self._event_at.items()
            if (new := edit(event)) is not event or everything or seq in self._unnumbered
        }
        held = list(self.impressions.values())
        edited = list(map(edit, held if pages is None else pages))
        if not (changes or everything or self.unreadable or edited != held or marks != self.marks):
            self._refill(connection, "pages", {})  # a page that was replaced may have left a copy
            return
        if len(changes) >= len(self._event_at) + len(self.unreadable) and not any(changes.values()):
            connection.execute("DELETE FROM events")
        elif changes:
            self._refill(connection, "events", changes)
        connection.execute("DELETE FROM pages")
        self.insert(connection, filter(None, edited))
        connection.execute("DELETE FROM marks")
        if marks != Marks():
            body = {"mutes": list(map(asdict, marks.mutes)), "erased": sorted(marks.erased)}
            connection.execute("INSERT INTO marks VALUES (?)", [self._codec.encode(body)])
        connection.execute("DELETE FROM epoch")
        connection.execute("INSERT INTO epoch VALUES (?)", [self._codec.encode(new_id())])

    def _refill(self, connection: Connection, table: str, changes: Mapping[int, Record | None]) -> None:
        """Deleting single rows can leave the copies that rebalancing made. Emptying a table zeroes it all."""
        connection.execute("CREATE TEMP TABLE kept (seq INTEGER PRIMARY KEY, body BLOB NOT NULL)")
        connection.execute(f"INSERT INTO kept SELECT seq, body FROM {table}")
        connection.executemany("DELETE FROM kept WHERE seq = ?", [[seq] for seq in changes])
        changed = ([seq, self._codec.encode(to_row(record))] for seq, record in changes.items() if record)
        connection.executemany("INSERT INTO kept VALUES (?, ?)", changed)
        connection.execute(f"DELETE FROM {table}")
        connection.execute(f"INSERT INTO {table} (seq, body) SELECT * FROM kept")
        connection.execute("DROP TABLE kept")

    @property
    def _stored_codec(self) -> Codec:
        return self._codec if self.epoch and is_encrypted(self.epoch) else PLAIN

    def _read_marks(self, frame: bytes | None) -> None:
        if frame is not None:
            try:
                data = self._stored_codec.decode(frame)
                mutes, erased = map(mute_from_json, data["mutes"]), map(checked_id, data["erased"])
                self.marks = Marks(list(mutes), frozenset(erased))
            except MALFORMED:
                self.unreadable["marks", 0] = frame

    def _decode(self, table: str, kind: type[Kind], rows: dict[int, bytes]) -> dict[int, Kind]:
        """All at once, which is quickest, and by halves where that fails."""
        if not rows:
            return {}
        with suppress(*MALFORMED):
            records = map(from_row, self._stored_codec.decode_all(list(rows.values())))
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
