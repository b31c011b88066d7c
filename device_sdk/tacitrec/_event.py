"""One thing that the user did."""

import math
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from datetime import MAXYEAR, MINYEAR, datetime
from numbers import Real


@dataclass(frozen=True, slots=True)
class Event:
    """One thing that the user did. A `rating` counts in place of the `action`, and `time` needs a zone.

    `tags` let the event count once the item has left the catalog. Raises ValueError for a wrong field.
    """

    item_id: str
    action: str = "click"
    _: KW_ONLY
    rating: float | None = None
    time: datetime | None = None
    tags: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.item_id, str) or not self.item_id:
            raise ValueError(f"an item id must be text that is not empty, not {type(self.item_id).__name__}")
        if not isinstance(self.action, str) or not self.action:
            raise ValueError(f"an action must be a name such as 'click', not {self.action!r}")
        if self.rating is not None:
            if not isinstance(self.rating, Real) or not _is_finite(self.rating):
                raise ValueError(f"a rating must be a finite number, not {self.rating!r}")
            object.__setattr__(self, "rating", float(self.rating))
        if self.time is not None:
            object.__setattr__(self, "time", plain_time(self.time))
        if type(self.tags) is not tuple:
            if isinstance(self.tags, str) or not isinstance(self.tags, Iterable):
                raise ValueError("tags must be a sequence of texts")
            object.__setattr__(self, "tags", tuple(self.tags))
        if self.tags and not all(isinstance(tag, str) for tag in self.tags):
            raise ValueError("tags must be a sequence of texts")


def _is_finite(number: float) -> bool:
    try:
        return math.isfinite(number)
    except OverflowError:  # an integer that no float holds
        return False


def plain_time(time: datetime) -> datetime:
    """The same time as a plain datetime. Raises ValueError if it has no zone, or none can hold it."""
    if not isinstance(time, datetime) or time.utcoffset() is None:
        raise ValueError("a time must be a datetime with a time zone, such as datetime.now(UTC)")
    if type(time) is datetime:
        return time
    if not MINYEAR <= time.year <= MAXYEAR:  # a subclass, such as pandas's, may reach further
        raise ValueError(f"a time cannot be in the year {time.year}. Were milliseconds read as seconds?")
    clock = time.hour, time.minute, time.second, time.microsecond
    return datetime(time.year, time.month, time.day, *clock, tzinfo=time.tzinfo, fold=time.fold)
