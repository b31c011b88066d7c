"""One profile's history: kept in SQLite, and mirrored in memory so that a page reads only what is new."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from sqlite3 import Connection

from tacitrec._event import Event
from tacitrec._store.codec import PLAIN, Codec, is_encrypted
from tacitrec._store.database import Damaged, Database, Unavailable, damage_if_unreadable
from tacitrec._store.pending import PendingImpressions
from tacitrec._store.records import MALFORMED, Impression, Record, from_json, to_json
from tacitrec_shared.durable import make_folder, sync_folder, write_durably
from tacitrec_shared.errors import StoreError

MAX_IMPRESSIONS = 200  # the latest pages with a click, from which the weights are derived
_NEVER = datetime.max.replace(tzinfo=UTC)
_LONGEST_RETENTION = timedelta(days=365_000)  # any longer would count back past the year 1

Edit = Callable[[Record], Record | None]  # what a record becomes; None deletes it


def system_clock() -> datetime:
    return datetime.now(UTC)


def _since(limit: datetime) -> Edit:
    return lambda record: record if record.time and record.time >= limit else None


class Store:
    """After `refresh`, `events` and `impressions` are what the file holds. Not for two threads at once.

    `events` only grows. When something is deleted it is replaced by a new list, so a reader that holds the
    same list need only read its end. The file's `epoch` row tells other processes the same.

    Making one raises ValueError for a wrong argument. A method that reads or writes raises Unavailable when
    the disk fails, and StoreError for a wrong key or a newer schema.
    """

    def __init__(
        self,
        data_dir: Path,
        profile: str,
        key: bytes | None,
        retention: timedelta | None = None,
        clock: Callable[[], datetime] = system_clock,
    ) -> None:
        if not isinstance(profile, str) or not profile:
            raise ValueError(f"a profile's name must be text that is not empty, not {profile!r}")
        if retention is not None and not (isinstance(retention, timedelta) and retention > timedelta(0)):
            raise ValueError(f"retention must be a positive timedelta, not {retention!r}")
        self._retention, self._clock = retention and min(retention, _LONGEST_RETENTION), clock
        # A digest is a safe folder name for any text, also where file names ignore case.
        digest = hashlib.sha256(profile.encode(errors="surrogatepass")).hexdigest()[:16]
        self.folder = data_dir / "profiles" / digest
        self._codec = Codec(key)
        self._database = Database(self.folder)
        self._pending = PendingImpressions(self.folder, self._codec)
        self._pause = self.folder / "paused"  # a file of its own, so that damage cannot turn learning on
        self._start_over(None)

    def _start_over(self, epoch: bytes | None) -> None:
        self.events: list[Event] = []
        self.impressions: dict[str, Impression] = {}
        self._epoch = epoch
        self._event_seq = self._page_seq = 0
        self._seq_of: dict[str, int] = {}
        self._oldest = _NEVER

    @property
    def paused(self) -> bool:
        return os.path.exists(self._pause)  # noqa: PTH110, since Path.exists raises on an unreadable folder

    def pause(self, paused: bool) -> None:
        with self._writing():
            make_folder(self.folder, 0o700)
            if paused:
                self._pause.touch()
            else:
                self._pause.unlink(missing_ok=True)
            sync_folder(self.folder)

    def set_aside(self) -> list[Path]:
        return [path for path in self._database.set_aside() if path.suffix == ".sqlite"]

    def close(self) -> None:
        self._database.close()

    @property
    def encrypted(self) -> bool:
        return self._codec.encrypts and not self._needs_encrypting()

    def open(self) -> None:
        """The first `refresh`, which also expires what lies beside the database."""
        self.refresh()
        if self._retention:
            cutoff = self._clock() - self._retention
            self._edit_files(_since(cutoff), cutoff)

    def refresh(self) -> None:
        if self._database.read(self._catch_up) is None and self._epoch is not None:
            self._start_over(None)
        if self._needs_encrypting():
            self._edit(lambda record: record)
        if self._retention and self._oldest < (cutoff := self._clock() - self._retention):
            # What is about to expire goes too, so that a run of old events costs one rewrite.
            self._expire(cutoff + min(self._retention / 100, timedelta(hours=1)))

    def add(self, event: Event, page_id: str | None = None, liked: bool = False) -> None:
        """Store an event, and with it the reaction to the page that it came from."""

        def write(connection: Connection) -> None:
            self._prepare(connection)
            self._insert(connection, [event])
            if page_id and (impression := self.impressions.get(page_id) or self._pending.get(page_id)):
                assert event.time is not None
                changed = impression.reacted(event.item_id, liked, event.time)
                if changed.clicked != impression.clicked:
                    self._keep(connection, changed)

        self._database.write(write)
        if self._retention:
            with suppress(Unavailable):  # the event is stored, whatever becomes of older ones
                self.refresh()

    def add_pending(self, impression: Impression) -> None:
        self._pending.put(impression)

    def looked_at(self, page_id: str, count: int) -> None:
        def write(connection: Connection) -> None:
            self._prepare(connection)
            if page_id in self.impressions:
                self._keep(connection, self.impressions[page_id].looked_at(count))

        if impression := self.impressions.get(page_id):
            if impression.looked_at(count) != impression:
                self._database.write(write)
        elif impression := self._pending.get(page_id):
            self._pending.put(impression.looked_at(count))

    def merge(self, events: list[Event], impressions: list[Impression]) -> int:
        """Add what the store lacks, all or nothing. Returns the number of events added."""
        new: list[Event] = []

        def write(connection: Connection) -> None:
            self._prepare(connection)
            held = Counter(self.events)
            new.clear()
            for event in events:
                held[event] -= 1
                if held[event] < 0:
                    new.append(event)
            pages = {impression.page_id: impression for impression in impressions} | self.impressions
            latest = sorted(pages.values(), key=lambda impression: impression.time)[-MAX_IMPRESSIONS:]
            self._rewrite(connection, [*self.events, *new, *latest])

        self._database.write(write)
        with suppress(Unavailable):
            self.refresh()
        return len(new)

    def forget(self, item_id: str) -> None:
        def without(record: Record) -> Record | None:
            if isinstance(record, Impression):
                return record.without(item_id)
            return None if record.item_id == item_id else record

        self._edit(without)

    def reset(self) -> None:
        self._edit(lambda record: None)
        with self._writing():
            for path in self._database.set_aside():
                path.unlink(missing_ok=True)
                sync_folder(self.folder)

    def _expire(self, limit: datetime) -> None:
        unexpired = _since(limit)
        try:
            self._edit(unexpired, pending_before=limit)
            self._database.read(self._catch_up)
        except Unavailable:  # the file keeps them for now, but nothing may use them
            if not all(map(unexpired, self.events)):
                self.events = list(filter(unexpired, self.events))
            self.impressions = {key: page for key, page in self.impressions.items() if unexpired(page)}
            raise

    def _edit(self, edit: Edit, pending_before: datetime | None = None) -> None:
        """Pass every record through `edit`, and leave no trace in any file of what it took out."""

        def write(connection: Connection) -> None:
            self._catch_up(connection)
            edited = [*map(edit, self.events), *map(edit, self.impressions.values())]
            self._rewrite(connection, [r for r in edited if isinstance(r, Event) or (r and r.clicked)])

        self._edit_files(edit, pending_before)  # first, so that a crash leaves nothing that only these hold
        self._database.write(write)
        self._edit_files(edit, pending_before)  # the write may have set the store aside

    def _edit_files(self, edit: Edit, pending_before: datetime | None) -> None:
        def doomed(value: object) -> bool:
            return edit(record := from_json(value)) is not record

        with self._writing():
            self._pending.clear(pending_before)
            for path in self._database.set_aside():
                data = path.read_bytes()
                if (blanked := self._codec.blank(data, doomed)) != data:
                    write_durably(path, blanked)
            for path in self.folder.glob(".damaged-*"):  # left by a crash in the line above
                path.unlink(missing_ok=True)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Unavailable(f"cannot write in {self.folder}: {error.strerror}") from error

    def _needs_encrypting(self) -> bool:
        return self._codec.encrypts and self._epoch is not None and not is_encrypted(self._epoch)

    def _prepare(self, connection: Connection) -> None:
        """Start a write that adds records."""
        self._catch_up(connection)
        if self._needs_encrypting():
            self._pending.clear()
        if self._epoch is None or self._needs_encrypting():
            self._rewrite(connection, [*self.events, *self.impressions.values()])
            self._catch_up(connection)

    def _catch_up(self, connection: Connection) -> bool:
        with damage_if_unreadable():
            (epoch,) = connection.execute("SELECT max(CAST(body AS BLOB)) FROM epoch").fetchone()
            if epoch != self._epoch:
                self._check_key(epoch)
                self._start_over(epoch)
            query = "SELECT seq, CAST(body AS BLOB) FROM {} WHERE seq > ? ORDER BY seq"
            event_rows = connection.execute(query.format("events"), [self._event_seq]).fetchall()
            page_rows = connection.execute(query.format("pages"), [self._page_seq]).fetchall()
        if not event_rows and not page_rows:
            return True
        if epoch is None:
            raise Damaged("it has records and no epoch")
        codec = self._codec if is_encrypted(epoch) else PLAIN
        try:
            records = list(map(from_json, codec.decode_all([body for _, body in event_rows + page_rows])))
        except MALFORMED:
            raise Damaged("a record cannot be read") from None  # the cause could quote an item id
        impressions = [record for record in records if isinstance(record, Impression)]
        self.events += [record for record in records if isinstance(record, Event)]
        self._event_seq = event_rows[-1][0] if event_rows else self._event_seq
        if page_rows:
            self._page_seq = page_rows[-1][0]
            self._seq_of |= {page.page_id: seq for page, (seq, _) in zip(impressions, page_rows, strict=True)}
            known = self.impressions | {page.page_id: page for page in impressions}
            latest = sorted(known, key=self._seq_of.__getitem__)[-MAX_IMPRESSIONS:]
            self.impressions = {page_id: known[page_id] for page_id in latest}
            self._seq_of = {page_id: self._seq_of[page_id] for page_id in latest}
        self._oldest = min([self._oldest, *(record.time for record in records if record.time)])
        return True

    def _check_key(self, epoch: bytes | None) -> None:
        if epoch is not None and is_encrypted(epoch):
            try:
                self._codec.decode(epoch)
            except MALFORMED:
                cause = "with another key" if self._codec.encrypts else "and no key was given"
                raise StoreError(f"{self._database.path} is encrypted {cause}") from None

    def _insert(self, connection: Connection, records: Iterable[Record]) -> None:
        for record in records:
            table, body = "events" if isinstance(record, Event) else "pages", to_json(record)
            connection.execute(f"INSERT INTO {table} (body) VALUES (?)", [self._codec.encode(body)])

    def _keep(self, connection: Connection, impression: Impression) -> None:
        """Store a page under a higher `seq` than any before, which is how other processes notice it."""
        self._insert(connection, [impression])
        connection.execute("DELETE FROM pages WHERE seq = ?", [self._seq_of.get(impression.page_id)])
        connection.execute(
            "DELETE FROM pages WHERE seq <= (SELECT seq FROM pages ORDER BY seq DESC LIMIT 1 OFFSET ?)",
            [MAX_IMPRESSIONS],
        )

    def _rewrite(self, connection: Connection, records: list[Record]) -> None:
        """Deleting single rows can leave the copies that rebalancing made. Emptying a table zeroes it all."""
        for table in ("events", "pages", "epoch"):
            connection.execute(f"DELETE FROM {table}")
        connection.execute("INSERT INTO epoch VALUES (?)", [self._codec.encode(os.urandom(8).hex())])
        self._insert(connection, records)
