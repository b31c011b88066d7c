"""One profile's history: what is added to it, what is erased from it, and when."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from sqlite3 import Connection
from typing import Any

from tacitrec._event import Event
from tacitrec._store.clock import DRIFT, PROBATION, Clock, best_time, system_clock
from tacitrec._store.codec import Codec
from tacitrec._store.consent import Consent, ConsentFile
from tacitrec._store.database import Database, Unavailable
from tacitrec._store.ignored import IgnoredItems
from tacitrec._store.merge import History, by_identity, merged, tombstone
from tacitrec._store.mirror import Edit, Marks, Mirror
from tacitrec._store.mutes import MAX_MUTES, Mute, meaning
from tacitrec._store.pending import PendingImpressions
from tacitrec._store.records import (
    MALFORMED,
    Ignored,
    Impression,
    Record,
    StoredEvent,
    from_row,
    new_id,
    next_order,
)
from tacitrec_shared.durable import make_folder, sync_folder, write_durably

_LONGEST_RETENTION = timedelta(days=365_000)  # any longer would count back past the year 1


def _unchanged(record: Record) -> Record:
    return record


def _deleted(record: Record) -> None:
    return None


def _since(limit: datetime) -> Edit:
    return lambda record: record if record.time >= limit else None


def _backdated(after: datetime, time: datetime) -> Edit:
    def edit(record: Record) -> Record:
        if record.time <= after:
            return record
        if isinstance(record, StoredEvent):
            return replace(record, event=replace(record.event, time=time))
        return replace(record, time=time)

    return edit


class Store:
    """After `refresh`, `events`, `impressions`, `ignored` and `mutes` are what the files hold.

    Not for two threads at once. Making one raises ValueError for a wrong argument. A method that reads or
    writes raises Unavailable when the disk fails, and StoreError for a wrong key or a newer schema.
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
        self._retention = retention and min(retention, _LONGEST_RETENTION)
        # A digest is a safe folder name for any text, also where file names ignore case.
        digest = hashlib.sha256(profile.encode(errors="surrogatepass")).hexdigest()[:16]
        self.folder = data_dir / "profiles" / digest
        self._clock = Clock(self.folder, clock)
        self._codec = Codec(key)
        self._database = Database(self.folder)
        self._mirror = Mirror(self._database.path, self._codec)
        self._pending = PendingImpressions(self.folder, self._codec, self.now)
        self._ignored = IgnoredItems(self.folder, self._codec)
        self._consent = ConsentFile(self.folder, self._codec)
        self._pause = self.folder / "paused"  # a file of its own, so that damage cannot turn learning on

    @property
    def events(self) -> list[Event]:
        """The same list for as long as it has only grown."""
        return self._mirror.events

    @property
    def impressions(self) -> dict[str, Impression]:
        """A new mapping after every change."""
        return self._mirror.impressions

    @property
    def ignored(self) -> dict[str, Ignored]:
        """By item. A new mapping after every change."""
        return self._ignored.items

    @property
    def mutes(self) -> Sequence[Mute]:
        """A new list after every change."""
        return self._mirror.marks.mutes

    def history(self) -> History:
        pages, ignored = list(self.impressions.values()), list(self.ignored.values())
        return History(self._mirror.stored[:], pages, ignored, self.mutes, self._mirror.marks.erased)

    @property
    def encrypted(self) -> bool:
        return self._codec.encrypts and not self._mirror.needs_encrypting

    @property
    def paused(self) -> bool:
        return os.path.exists(self._pause)  # noqa: PTH110, since Path.exists raises on an unreadable folder

    def pause(self, paused: bool) -> None:
        with self._using_files():
            make_folder(self.folder, 0o700)
            if paused:
                self._pause.touch()
            else:
                self._pause.unlink(missing_ok=True)
            sync_folder(self.folder)

    def consent(self) -> Consent:
        with self._using_files("read"):
            return self._consent.read()

    def change_consent(self, change: Callable[[Consent], Consent]) -> Consent:
        """Store what `change` makes of the latest, and return it. It may be called more than once."""
        changed = [self.consent()]
        if change(changed[0]) == changed[0]:  # which then needs no lock, and no room on the disk
            return changed[0]

        def write(connection: Connection) -> None:
            self._prepare(connection)  # which refuses a wrong key, and leaves something to check it by
            changed[0] = change(before := self._consent.read())
            if changed[0] != before:
                self._consent.write(changed[0])

        self._database.write(write)
        return changed[0]

    def recorded_under(self, label: str) -> list[Event]:
        """The events that `add` stored while the contribution had this label."""
        self.refresh()
        return [each.event for each in self._mirror.stored if each.label == label]

    def reading(self) -> datetime:
        """What the clock says, which unlike `now` never depends on the history."""
        return self._clock.read()

    def now(self) -> datetime:
        """The time to rank by."""
        return best_time(self._clock.read(), self._mirror.newest)

    def set_aside(self) -> list[Path]:
        return [path for path in self._database.set_aside() if not path.name.endswith("-journal")]

    def close(self) -> None:
        self._database.close()

    def open(self) -> None:
        """The first `refresh`, which also expires what lies beside the database."""
        self.refresh()
        if self._retention:
            cutoff = self._clock.read() - self._retention
            self._edit_files(_since(cutoff), (cutoff, self.now() + DRIFT))

    def refresh(self) -> None:
        mirror, database = self._mirror, self._database
        if not database.unchanged() and database.read(mirror.catch_up) is None and mirror.epoch is not None:
            mirror.start_over(None)
        self._ignored.catch_up()
        if mirror.needs_encrypting or self._ignored.needs_encrypting:
            self._edit(_unchanged)
        now = self._clock.read()  # after the file, so that no other process has a later reading in it
        since = self._clock.ahead_since(now, mirror.newest)
        if since and now - since >= min(PROBATION, self._retention or PROBATION):
            self._tidy(_backdated(now + DRIFT, since), since)
        if self._retention and mirror.oldest < (cutoff := now - self._retention):
            # What is about to expire goes too, so that a run of old events costs one rewrite.
            cutoff += min(self._retention / 100, timedelta(hours=1))
            self._tidy(_since(cutoff), cutoff)
        if self._retention:
            self._expire_ignored(now - self._retention, min(self._retention / 100, timedelta(hours=1)))
        if mirror.unreadable:
            with suppress(Unavailable):  # they are passed over meanwhile
                self._edit(_unchanged)

    def add(self, event: Event, page_id: str | None = None, liked: bool = False) -> None:
        """Store an event, and with it the reaction to the page that it came from. With no time, it is now."""
        reading = self._clock.read()

        def write(connection: Connection) -> None:
            self._prepare(connection)
            time = event.time or self._stamp(event.item_id, reading)
            contribution = self._consent.read().contribution
            label = contribution.label if contribution else None
            order = next_order(self._mirror.last_order, time)
            self._mirror.insert(connection, [StoredEvent(replace(event, time=time), new_id(), order, label)])
            if page_id and (impression := self.impression(page_id)):
                changed = impression.reacted(event.item_id, liked, time)
                if changed is not impression:
                    self._mirror.replace(connection, changed)
            if event.item_id in self.ignored:
                with suppress(OSError):  # the event matters more
                    self._ignored.write(
                        each for each in self.ignored.values() if each.item_id != event.item_id
                    )

        self._database.write(write)
        with suppress(Unavailable):  # the event is stored, whatever becomes of older ones
            self.refresh()

    def add_pending(self, impression: Impression) -> None:
        self._pending.put(impression)

    def impression(self, page_id: str) -> Impression | None:
        """A multileaved page, whether it has had a click or waits for one."""
        return self.impressions.get(page_id) or self._pending.get(page_id)

    def ignore(self, item_ids: Iterable[str]) -> None:
        """Count one more view of each."""
        now = self.now()

        def write(connection: Connection) -> None:
            self._prepare(connection)
            # A view from the future was dated by a clock that was ahead, and would never fade.
            held = {key: each for key, each in self.ignored.items() if each.time <= now + DRIFT}
            for item_id in item_ids:
                held[item_id] = held.pop(item_id).again(now) if item_id in held else Ignored(item_id, now)
            self._ignored.write(held.values())

        self._database.write(write)

    def looked_at(self, page_id: str, count: int) -> None:
        def write(connection: Connection) -> None:
            self._prepare(connection)
            if page_id in self.impressions:
                self._mirror.replace(connection, self.impressions[page_id].looked_at(count))

        if impression := self.impressions.get(page_id):
            if impression.looked_at(count) != impression:
                self._database.write(write)
        elif impression := self._pending.get(page_id):
            self._pending.put(impression.looked_at(count))

    def set_muted(self, where: dict[str, Any], muted: bool) -> None:
        """Muting again renews the id, so that the mute outlasts an unmute that another device made before."""

        def write(connection: Connection) -> None:
            self._prepare(connection)
            same = {mute.id for mute in self.mutes if meaning(mute.where) == meaning(where)}
            mutes = [mute for mute in self.mutes if mute.id not in same]
            if muted:
                if len(mutes) >= MAX_MUTES:
                    raise ValueError(f"there are {MAX_MUTES:,} mutes already, which is the limit")
                mutes.append(Mute(new_id(), next_order(mutes[-1].order if mutes else 0, self.now()), where))
            self._rewrite(connection, _unchanged, Marks(mutes, self._mirror.marks.erased | same))

        self._database.write(write)

    def merge(self, theirs: History) -> int:
        """Merge `theirs` into the store, all or nothing, and count the new events."""
        added: list[StoredEvent] = []
        erased: set[str] = set()

        def write(connection: Connection) -> None:
            self._prepare(connection)
            ours = self.history()
            result = merged(ours, theirs)
            before, after = by_identity(ours.events), by_identity(result.events)
            becomes: dict[Record, Record | None] = {each: after.get(key) for key, each in before.items()}
            added[:] = [each for key, each in after.items() if key not in before]
            erased.update(result.erased - ours.erased)
            marks = Marks(result.mutes, result.erased)
            self._rewrite(connection, lambda record: becomes.get(record, record), marks, result.pages)
            self._mirror.insert(connection, added)
            self._ignored.write(result.ignored)

        def unless_erased(record: Record) -> Record | None:
            return None if isinstance(record, Ignored) or tombstone(record) in erased else record

        self._database.write(write)
        if erased:
            self._edit_files(unless_erased, None)
        with suppress(Unavailable):  # the merge is stored, whatever becomes of older events
            self.refresh()
        return len(added)

    def forget(self, item_id: str) -> None:
        def without(record: Record) -> Record | None:
            if isinstance(record, Impression):
                return page if (page := record.without(item_id)).clicked else None
            return None if record.item_id == item_id else record

        self._edit(without, marks=lambda: self._erasing(without, self.mutes))

    def reset(self) -> None:
        self.change_consent(Consent.started_over)
        self._edit(_deleted, marks=lambda: self._erasing(_deleted, []))
        self._clock.clear()
        with self._using_files():
            for path in self._database.set_aside():
                path.unlink(missing_ok=True)
                sync_folder(self.folder)

    def _erasing(self, edit: Edit, mutes: Sequence[Mute]) -> Marks:
        """The marks once the user has erased what `edit` deletes, and all mutes but these.

        The extra tombstone tells a merge of the erasure even if it took nothing but views.
        """
        records: list[StoredEvent | Impression] = [*self._mirror.stored, *self.impressions.values()]
        gone = {tombstone(record) for record in records if not edit(record)}
        unmuted = {mute.id for mute in self.mutes} - {mute.id for mute in mutes}
        return Marks(mutes, self._mirror.marks.erased.union(gone, unmuted, [new_id()]))

    def _stamp(self, item_id: str, reading: datetime) -> datetime:
        """Never before the item's earlier events, since the later time speaks for an item."""
        time = best_time(reading, self._mirror.newest)
        if time >= self._mirror.newest:
            return time
        return max([time, *(event.time for event in self.events if event.item_id == item_id and event.time)])

    def _expire_ignored(self, cutoff: datetime, slack: timedelta) -> None:
        """Those from the future go too: they would outstay the retention, and are not worth a probation."""
        soon = self.now() + DRIFT

        def edit(record: Record) -> Record | None:
            return record if cutoff + slack <= record.time <= soon else None

        if self._ignored.oldest < cutoff or self._ignored.newest > soon:
            try:
                self._database.write(lambda connection: self._ignored.erase(edit))
            finally:  # whatever the file keeps, nothing may use what has expired
                self._ignored.hold(filter(edit, self.ignored.values()))

    def _tidy(self, edit: Edit, earliest_page: datetime) -> None:
        """An edit that time has made due."""
        mirror = self._mirror
        try:
            self._edit(edit, (earliest_page, self.now() + DRIFT))
        except Unavailable:  # the file keeps them for now, but nothing may use what has expired
            if not all(map(edit, mirror.stored)):
                mirror.hold(list(filter(edit, mirror.stored)))
            mirror.impressions = {key: page for key, page in mirror.impressions.items() if edit(page)}
            self._ignored.hold(filter(edit, self.ignored.values()))
            raise

    def _edit(
        self,
        edit: Edit,
        pending_kept: tuple[datetime, datetime] | None = None,
        marks: Callable[[], Marks] | None = None,
    ) -> None:
        """Pass every record through `edit`, and leave no trace in any file of what it took out."""

        def write(connection: Connection) -> None:
            self._mirror.catch_up(connection)
            self._rewrite(connection, edit, marks() if marks else None)

        self._edit_files(edit, pending_kept)  # first, so that a crash leaves nothing that only these hold
        self._database.write(write)
        self._edit_files(edit, pending_kept)  # the write may have set something aside
        self._database.shrink()
        self._database.read(self._mirror.catch_up)

    def _edit_files(self, edit: Edit, pending_kept: tuple[datetime, datetime] | None) -> None:
        def doomed(value: Any) -> bool:
            try:
                record = from_row(value)
            except MALFORMED:  # an event whose time cannot be read still names its item, and counts as old
                record = from_row({**value, "time": "1970-01-01T00:00Z"})
            return edit(record) is not record

        with self._using_files():
            self._pending.clear(pending_kept)
            for path in self._database.set_aside():
                data = path.read_bytes()
                if (blanked := self._codec.blank(data, doomed)) != data:
                    write_durably(path, blanked)
            for path in self.folder.glob(".damaged-*"):  # left by a crash in the line above
                path.unlink(missing_ok=True)

    @contextmanager
    def _using_files(self, verb: str = "write") -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Unavailable(f"cannot {verb} in {self.folder}: {error.strerror}") from error

    def _prepare(self, connection: Connection) -> None:
        """Start a write that adds records."""
        self._mirror.catch_up(connection)
        self._ignored.catch_up()
        if self._mirror.needs_encrypting:
            self._pending.clear()
        if self._mirror.epoch is None or self._mirror.needs_encrypting:
            self._rewrite(connection, _unchanged)
            self._mirror.catch_up(connection)

    def _rewrite(
        self,
        connection: Connection,
        edit: Edit,
        marks: Marks | None = None,
        pages: Sequence[Impression] | None = None,
    ) -> None:
        if self._mirror.unreadable:
            self._database.set_records_aside(b"".join(self._mirror.unreadable.values()))
        self._ignored.erase(edit)
        if self._codec.encrypts:
            self._consent.encrypt()
        self._mirror.rewrite(connection, edit, marks or self._mirror.marks, pages)
