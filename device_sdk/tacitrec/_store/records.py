"""What the store keeps, as JSON values. The database and the export share these forms."""

import hashlib
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from tacitrec._event import Event
from tacitrec._store.mutes import Mute, stored_where
from tacitrec_shared.multileave import UNLISTED, Comparison

MAX_PAGE_ITEMS = 500  # credit is quadratic in a page's length, so only this much of a page is judged
FORGOTTEN = ""  # in place of an item's digest on a page
IGNORED_HALF_LIFE = timedelta(days=2)  # an item passed over today is low tomorrow, and back in a week
MOST_VIEWS = 100  # far more than it takes to sink an item
_ID = re.compile("[0-9a-f]{16}")
_EPOCH, _MILLISECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)
_MAX_ORDER = 2**50  # past the year 9999, with room to count on exactly in JavaScript

# What reading a value raises when it does not have the form below.
MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def digest(item_id: str) -> str:
    """Stands for an item on a stored page, so that a page's size does not depend on its ids. Not a secret."""
    return hashlib.sha256(item_id.encode(errors="surrogatepass")).hexdigest()[:16]


def new_id() -> str:
    return os.urandom(8).hex()


def milliseconds(time: datetime) -> int:
    return (time - _EPOCH) // _MILLISECOND


def next_order(last: int, time: datetime) -> int:
    """A hybrid logical clock. It keeps one device's order of recording, and interleaves two by time."""
    return min(max(last + 1, milliseconds(time)), _MAX_ORDER - 1)


@dataclass(frozen=True, slots=True)
class StoredEvent:
    """An event with a time. `id` is random, or empty if it came from an export or a store that had none.

    `order` is 0 until it is `numbered`. `label` names the contribution that the user had allowed when the
    event was recorded, and no export holds it.
    """

    event: Event
    id: str = ""
    order: int = 0
    label: str | None = None

    @property
    def item_id(self) -> str:
        return self.event.item_id

    @property
    def time(self) -> datetime:
        assert self.event.time
        return self.event.time


def numbered(events: Iterable[StoredEvent], last: int = 0) -> list[StoredEvent]:
    """Each event that has no order comes after the one before it."""
    found = []
    for stored in events:
        found.append(stored if stored.order else replace(stored, order=next_order(last, stored.time)))
        last = found[-1].order
    return found


@dataclass(frozen=True)
class Impression:
    """A multileaved page and what the user did with it. `rankers` names the rows of the comparison.

    `items` holds digests and `clicked` positions. `seen` is how many items the user looked at, if known.
    Both leave out the page's `reserved` places, which were not drawn and so earn nobody any credit.
    `revision` counts the changes to `clicked`, so that a merge can tell the later of two copies.
    """

    page_id: str
    time: datetime
    items: tuple[str, ...]
    rankers: tuple[str, ...]
    comparison: Comparison
    clicked: frozenset[int] = frozenset()
    seen: int | None = None
    reserved: tuple[int, ...] = ()
    revision: int = 0

    def reacted(self, item_id: str, liked: bool, time: datetime) -> "Impression":
        """The latest reaction to an item stands. The page expires no later than the event does."""
        if (item := digest(item_id)) not in self.items:
            return self
        position = {self.items.index(item)}
        clicked = self.clicked | position if liked else self.clicked - position
        if clicked == self.clicked:
            return self
        return replace(self, clicked=clicked, time=min(self.time, time), revision=self.revision + 1)

    def looked_at(self, count: int) -> "Impression":
        """`count` is of the page's places, the reserved ones too."""
        drawn = count - sum(place < count for place in self.reserved)
        return replace(self, seen=max(self.seen or 0, min(drawn, len(self.items))))

    def without(self, item_id: str) -> "Impression":
        if (item := digest(item_id)) not in self.items:
            return self
        items = tuple(FORGOTTEN if other == item else other for other in self.items)
        return replace(self, items=items, clicked=self.clicked - {self.items.index(item)})


@dataclass(frozen=True, slots=True)
class Ignored:
    """An item that was shown and drew no reaction. `views` is how often, as they had faded by `time`."""

    item_id: str
    time: datetime
    views: float = 1.0

    def again(self, time: datetime) -> "Ignored":
        kept = 2 ** -max((time - self.time) / IGNORED_HALF_LIFE, 0)
        return Ignored(self.item_id, time, min(round(1 + kept * self.views, 3), MOST_VIEWS))


Record = StoredEvent | Impression | Ignored


def to_json(record: Record) -> dict[str, Any]:
    if isinstance(record, StoredEvent):
        event = record.event
        return {
            "item_id": event.item_id,
            "action": event.action,
            "rating": event.rating,
            "time": record.time.isoformat(),
            "tags": event.tags,
            **({"id": record.id} if record.id else {}),
            "order": record.order,
        }
    if isinstance(record, Ignored):
        return {"item_id": record.item_id, "time": record.time.isoformat(), "views": record.views}
    return {
        "page_id": record.page_id,
        "time": record.time.isoformat(),
        "items": record.items,
        "rankers": record.rankers,
        "ranks": [[None if rank == UNLISTED else rank for rank in row] for row in record.comparison.ranks],
        "choices": record.comparison.choices,
        "clicked": sorted(record.clicked),
        "seen": record.seen,
        **({"reserved": record.reserved} if record.reserved else {}),
        **({"revision": record.revision} if record.revision else {}),
    }


def checked_id(text: Any) -> str:
    if not isinstance(text, str) or not _ID.fullmatch(text):
        raise ValueError("an id must be 16 hex digits")
    return text


def _checked_order(order: Any) -> int:
    if type(order) is not int or not 0 <= order < _MAX_ORDER:
        raise ValueError("its order must be a whole number, of milliseconds since 1970")
    return order


def event_from_json(data: Any, label: str | None = None) -> StoredEvent:
    """Raises one of MALFORMED."""
    time = datetime.fromisoformat(data["time"])
    event = Event(
        data["item_id"], data["action"], rating=data.get("rating"), time=time, tags=data.get("tags", ())
    )
    if "order" not in data:  # then an `id` is the app's own, from a history that it kept before
        return StoredEvent(event, label=label)
    event_id = checked_id(data["id"]) if "id" in data else ""
    return StoredEvent(event, event_id, _checked_order(data["order"]), label)


def mute_from_json(data: Any) -> Mute:
    """Raises one of MALFORMED."""
    return Mute(checked_id(data["id"]), _checked_order(data["order"]), stored_where(data["where"]))


def ignored_from_json(data: Any) -> Ignored:
    """Raises one of MALFORMED."""
    checked, views = Event(data["item_id"], time=datetime.fromisoformat(data["time"])), data["views"]
    if type(views) not in (int, float) or not 0 < views <= MOST_VIEWS:
        raise ValueError(f"its views must be a number above 0 and at most {MOST_VIEWS}")
    assert checked.time
    return Ignored(checked.item_id, checked.time, views)


def impression_from_json(data: Any) -> Impression:
    """Raises one of MALFORMED, unless `multileave` could have made this page."""
    ranks = tuple(tuple(UNLISTED if rank is None else rank for rank in row) for row in data["ranks"])
    choices = tuple(data["choices"])
    impression = Impression(
        data["page_id"],
        datetime.fromisoformat(data["time"]),
        tuple(data["items"]),
        tuple(data["rankers"]),
        Comparison(ranks, choices),
        frozenset(data["clicked"]),
        data["seen"],
        tuple(data.get("reserved", ())),
        data.get("revision", 0),
    )
    count = len(impression.items)
    numbers = {impression.seen or 0, impression.revision}
    numbers.update(choices, impression.clicked, impression.reserved, *ranks)
    if (
        impression.time.utcoffset() is None
        or set(map(type, (impression.page_id, *impression.items, *impression.rankers))) != {str}
        or set(map(type, numbers)) != {int}
        or min(numbers) < 0
        or count > MAX_PAGE_ITEMS
        or len(ranks) != len(impression.rankers)
        or {len(choices), *map(len, ranks)} != {count}
        or max(impression.clicked, default=-1) >= count
        or (impression.seen or 0) > count
        or len(set(impression.reserved)) != len(impression.reserved)
    ):
        raise ValueError("its fields do not fit together")
    best = [min(column) for column in zip(*ranks, strict=True)]
    if len(best) != count or any(min(choices[best[x] : x], default=2) < 2 for x in range(count)):
        raise ValueError("its items could not have been drawn in this order")
    return impression


def to_row(record: Record) -> dict[str, Any]:
    """The database's form, which alone holds an event's label."""
    label = record.label if isinstance(record, StoredEvent) else None
    return to_json(record) | ({"contribution": label} if label else {})


def from_row(data: Any) -> Record:
    """Raises one of MALFORMED."""
    if "page_id" in data:
        return impression_from_json(data)
    return event_from_json(data, data.get("contribution"))
