"""The items that were shown and drew no reaction, in one small file.

Adding to it is not synced, so that scrolling never waits for the disk. A power cut may lose the file, and
then those items come back early.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from tacitrec._store.codec import PLAIN, Codec, is_encrypted
from tacitrec._store.records import MALFORMED, Ignored, Record, ignored_from_json, to_json
from tacitrec_shared.durable import sync_folder, write_durably

MAX_IGNORED = 500  # the latest, which bounds what a page and a write cost


def _view_order(record: Ignored) -> tuple[datetime, bytes]:
    """The same on every device. Text is compared in UTF-16, as JavaScript compares it."""
    return record.time, record.item_id.encode("utf-16-be", "surrogatepass")


class IgnoredItems:
    """After `catch_up`, `items` is what the file holds: a new mapping after every change, oldest first.

    Write only inside the database's transaction, which keeps other processes out. Writes raise OSError.
    """

    def __init__(self, folder: Path, codec: Codec) -> None:
        self._path, self._codec = folder / "ignored", codec
        self._version: tuple[int, ...] | None = None
        self._plain = False
        self.hold(())

    @property
    def needs_encrypting(self) -> bool:
        return self._codec.encrypts and self._plain

    def hold(self, records: Iterable[Ignored]) -> None:
        """Take these as the items, without writing them."""
        latest = sorted(records, key=_view_order)[-MAX_IGNORED:]
        self.items = {record.item_id: record for record in latest}
        self.oldest = latest[0].time if latest else datetime.max.replace(tzinfo=UTC)
        self.newest = latest[-1].time if latest else datetime.min.replace(tzinfo=UTC)

    def catch_up(self) -> None:
        """A file that cannot be read counts as empty."""
        if (version := self._current_version()) == self._version:
            return
        self._version, self._plain, records = version, False, []
        with suppress(OSError, *MALFORMED):
            frame = self._path.read_bytes()
            self._plain = not is_encrypted(frame)
            records = list(map(ignored_from_json, (PLAIN if self._plain else self._codec).decode(frame)))
        self.hold(records)

    def write(self, records: Iterable[Ignored]) -> None:
        """Replace them all."""
        self._store(records, self._write_quickly)

    def erase(self, edit: Callable[[Record], Record | None]) -> None:
        """Pass every record through `edit`, so that no power cut brings back what it took out."""
        self.catch_up()
        for path in self._path.parent.glob(f".{self._path.name}.*"):  # left by a crash
            path.unlink(missing_ok=True)
        if self._version is not None:
            self._store([each for each in map(edit, self.items.values()) if isinstance(each, Ignored)])
            sync_folder(self._path.parent)

    def _store(
        self, records: Iterable[Ignored], write: Callable[[Path, bytes], None] = write_durably
    ) -> None:
        self._version = ()  # which no file has, so that after a failure it is read again
        self.hold(records)
        if self.items:
            write(self._path, self._codec.encode(list(map(to_json, self.items.values()))))
        else:
            self._path.unlink(missing_ok=True)
        self._version, self._plain = self._current_version(), False

    @staticmethod
    def _write_quickly(path: Path, data: bytes) -> None:
        aside = path.with_name(f".{path.name}.tmp")
        aside.write_bytes(data)
        aside.replace(path)

    def _current_version(self) -> tuple[int, ...] | None:
        try:
            status = os.stat(self._path)  # noqa: PTH116, since every page pays for this
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size
