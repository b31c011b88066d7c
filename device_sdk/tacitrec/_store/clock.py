"""Living with a device's clock, which may be ahead and then corrected, or fall back for a while.

Records dated after the clock mean one or the other, and one reading cannot tell which. So nothing is changed
at first. A clock that fell back is set right within days, and then the records are in the past again. If they
stay in the future, it was they that were wrong.
"""

from collections.abc import Callable
from contextlib import suppress
from datetime import MAXYEAR, UTC, datetime, timedelta
from pathlib import Path

from tacitrec._event import plain_time
from tacitrec_shared.durable import write_durably

PROBATION = timedelta(days=7)  # for which a clock must stay behind a record before it is believed
DRIFT = timedelta(minutes=5)  # a record this little ahead is left to be caught up with
# A clock that has lost its time starts again from 1970, 1980, 2000 or so. tacitrec is younger than this.
UNSET_BEFORE = datetime(2020, 1, 1, tzinfo=UTC)


def system_clock() -> datetime:
    """The time now, in UTC."""
    return datetime.now(UTC)


class Clock:
    """One profile's clock. Reading it raises ValueError if the app's own gives no aware datetime."""

    def __init__(self, folder: Path, read: Callable[[], datetime]) -> None:
        self._read = read
        self._note = folder / "ahead-since"
        self._may_have_note = True

    def read(self) -> datetime:
        return plain_time(self._read())

    def ahead_since(self, now: datetime, newest: datetime) -> datetime | None:
        """When, by this clock, records were first found to lie in the future. None if none does."""
        if now < UNSET_BEFORE:
            return None
        if newest - now <= DRIFT:
            self.clear()
            return None
        self._may_have_note = True
        with suppress(OSError, ValueError):
            if (since := plain_time(datetime.fromisoformat(self._note.read_text("ascii")))) <= now:
                return since
        with suppress(OSError):
            write_durably(self._note, now.isoformat().encode())
        return now

    def clear(self) -> None:
        """No record is in the future."""
        if self._may_have_note:
            with suppress(OSError):
                if self._note.exists():
                    self._note.unlink()
                self._may_have_note = False


def best_time(reading: datetime, newest: datetime) -> datetime:
    """The clock's reading, or the newest record's time while the clock is plainly unset."""
    return newest if reading < UNSET_BEFORE <= newest and newest.year < MAXYEAR else reading
