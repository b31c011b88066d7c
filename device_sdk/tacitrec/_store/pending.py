"""Multileaved pages that wait for a click, a small file each.

They are not synced, so that drawing a page waits for neither the disk nor a lock. They outlive the process.
A power cut or a full disk may lose one, which costs that page's credit and nothing else.
"""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from tacitrec._store.clock import DRIFT
from tacitrec._store.codec import Codec
from tacitrec._store.records import MALFORMED, Impression, impression_from_json, to_json
from tacitrec_shared.durable import make_folder

MAX_PENDING = 100
_OVERWRITE = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | getattr(os, "O_BINARY", 0)
_PAGE_ID = re.compile(r"[0-9a-f]{22}")


def _stamp(time: datetime) -> str:
    return f"{max(round(time.timestamp() * 1e6), 0):014x}"


def new_page_id(time: datetime) -> str:
    """Ids sort by time, so that the oldest files are known by their names."""
    return _stamp(time) + os.urandom(4).hex()


class PendingImpressions:
    """The latest of one profile. Only `clear` raises."""

    def __init__(self, folder: Path, codec: Codec, now: Callable[[], datetime]) -> None:
        self._folder = folder / "pages"
        self._codec, self._now = codec, now
        self._room = 0

    def put(self, impression: Impression) -> None:
        frame = self._codec.encode(to_json(impression))
        with suppress(OSError):
            try:
                self._write(impression.page_id, frame)
            except FileNotFoundError:
                make_folder(self._folder.parent, 0o700)
                make_folder(self._folder)
                self._write(impression.page_id, frame)
            self._room -= 1
            if self._room < 0:
                self._prune(impression.page_id)

    def _write(self, name: str, frame: bytes) -> None:
        """Without a Path or a file object, which would double the cost."""
        descriptor = os.open(f"{self._folder}{os.sep}{name}", _OVERWRITE, 0o666)
        try:
            os.write(descriptor, frame)
        finally:
            os.close(descriptor)

    def _prune(self, spared: str) -> None:
        """Listing the folder costs more than a write, so it may grow by a tenth before the next time."""
        # Pages from the future go first: a clock that was ahead made them, so they are the oldest.
        soon = _stamp(self._now() + DRIFT)
        others = sorted(set(self._names()) - {spared}, key=lambda name: (name < soon, name))
        self._remove(others[: 1 - MAX_PENDING])
        self._room = MAX_PENDING // 10

    def get(self, page_id: str) -> Impression | None:
        if _PAGE_ID.fullmatch(page_id):
            with suppress(OSError, *MALFORMED):
                return impression_from_json(self._codec.decode((self._folder / page_id).read_bytes()))
        return None

    def clear(self, kept: tuple[datetime, datetime] | None = None) -> None:
        """Remove all, or those that are not from between these times. Raises OSError."""
        first, last = map(_stamp, kept) if kept else ("", "")
        self._remove([name for name in self._names() if not first <= name < last])

    def _names(self) -> list[str]:
        try:
            return os.listdir(self._folder)  # noqa: PTH208, since making Paths is most of the cost
        except FileNotFoundError:
            return []

    def _remove(self, names: list[str]) -> None:
        for name in names:
            (self._folder / name).unlink(missing_ok=True)
