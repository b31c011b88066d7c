"""One thing that the user did."""

import math
from dataclasses import KW_ONLY, dataclass
from datetime import datetime
from numbers import Real


@dataclass(frozen=True, slots=True)
class Event:
    """A rating, where given, speaks instead of the action. `time` is an aware datetime.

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
            if not isinstance(self.rating, Real) or not math.isfinite(self.rating):
                raise ValueError(f"a rating must be a finite number, not {self.rating!r}")
            object.__setattr__(self, "rating", float(self.rating))
        if self.time is not None and (not isinstance(self.time, datetime) or self.time.utcoffset() is None):
            raise ValueError("a time must be a datetime with a time zone, such as datetime.now(UTC)")
        if self.tags != ():
            if isinstance(self.tags, str) or not all(isinstance(tag, str) for tag in self.tags):
                raise ValueError("tags must be a sequence of texts")
            object.__setattr__(self, "tags", tuple(self.tags))
