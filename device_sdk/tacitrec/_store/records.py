"""What the store keeps, as JSON values. The database and the export share these forms."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from tacitrec._event import Event
from tacitrec_shared.multileave import UNLISTED, Comparison

EXPORT_VERSION = 1
MAX_EXPORT_BYTES = 256 * 2**20
MAX_PAGE_ITEMS = 500  # credit is quadratic in a page's length, so only this much of a page is judged
FORGOTTEN = ""  # in place of an item's digest on a page
IGNORED_HALF_LIFE = timedelta(
    days=2
)  # so an item passed over today is still low tomorrow, and back in a week
MOST_VIEWS = 100  # far more than it takes to sink an item

# What reading a value raises when it does not have the form below.
MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def digest(item_id: str) -> str:
    """Stands for an item on a stored page, so that a page's size does not depend on its ids. Not a secret."""
    return hashlib.sha256(item_id.encode(errors="surrogatepass")).hexdigest()[:16]


@dataclass(frozen=True)
class Impression:
    """A multileaved page and what the user did with it. `rankers` names the rows of the comparison.

    `items` holds digests and `clicked` positions. `seen` is how many items the user looked at, if known.
    Both leave out the page's `reserved` places, which were not drawn and so earn nobody any credit.
    """

    page_id: str
    time: datetime
    items: tuple[str, ...]
    rankers: tuple[str, ...]
    comparison: Comparison
    clicked: frozenset[int] = frozenset()
    seen: int | None = None
    reserved: tuple[int, ...] = ()

    def reacted(self, item_id: str, liked: bool, time: datetime) -> "Impression":
        """The latest reaction to an item stands. The page expires no later than the event does."""
        if (item := digest(item_id)) not in self.items:
            return self
        position = {self.items.index(item)}
        clicked = self.clicked | position if liked else self.clicked - position
        return replace(self, clicked=clicked, time=min(self.time, time))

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


Record = Event | Impression | Ignored


def to_json(record: Record) -> dict[str, Any]:
    assert record.time is not None
    if isinstance(record, Event):
        return {
            "item_id": record.item_id,
            "action": record.action,
            "rating": record.rating,
            "time": record.time.isoformat(),
            "tags": record.tags,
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
    }


def event_from_json(data: Any) -> Event:
    """Raises one of MALFORMED."""
    time = datetime.fromisoformat(data["time"])
    return Event(
        data["item_id"], data["action"], rating=data.get("rating"), time=time, tags=data.get("tags", ())
    )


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
    )
    count = len(impression.items)
    numbers = {*choices, *impression.clicked, *impression.reserved, impression.seen or 0}.union(*ranks)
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


def from_json(data: Any) -> Record:
    return impression_from_json(data) if "page_id" in data else event_from_json(data)


def write_export(events: list[Event], impressions: list[Impression], ignored: list[Ignored]) -> str:
    """JSON with one record a line, so that a person can read it."""

    def lines(records: Sequence[Record]) -> str:
        return ",".join(f"\n  {json.dumps(to_json(record))}" for record in records)

    return (
        f'{{"format": "tacitrec history", "version": {EXPORT_VERSION},\n'
        f'"events": [{lines(events)}\n],\n"pages": [{lines(impressions)}\n],\n'
        f'"ignored": [{lines(ignored)}\n]}}\n'
    )


def read_export(text: str | bytes) -> tuple[list[Event], list[Impression], list[Ignored]]:
    """Raises ValueError, which names the first record that is wrong."""
    if not isinstance(text, str | bytes):
        raise ValueError(f"give the text that export() returned, not {type(text).__name__}")
    if len(text) > MAX_EXPORT_BYTES:
        raise ValueError(f"the export is past the limit of {MAX_EXPORT_BYTES:,} bytes")
    place = "this is not an exported tacitrec history"
    try:
        data = json.loads(text)
        if not isinstance(data, dict) or data["format"] != "tacitrec history":
            raise ValueError("it names another format")
        if data["version"] > EXPORT_VERSION:
            place = "the export cannot be read"
            raise ValueError(f"it has the newer version {data['version']}: upgrade tacitrec")
        listed_events, listed_pages = list(data["events"]), list(data.get("pages", ()))
        listed_ignored = list(data.get("ignored", ()))
        events, impressions, ignored = [], [], []
        for number, entry in enumerate(listed_events, 1):
            place = f"event {number} of the export is wrong"
            events.append(event_from_json(entry))
        for number, entry in enumerate(listed_pages, 1):
            place = f"page {number} of the export is wrong"
            impressions.append(impression_from_json(entry))
        for number, entry in enumerate(listed_ignored, 1):
            place = f"ignored item {number} of the export is wrong"
            ignored.append(ignored_from_json(entry))
    except KeyError as error:
        raise ValueError(f"{place}: it has no {error}") from error
    except MALFORMED as error:
        raise ValueError(f"{place}: {error}") from error
    return events, impressions, ignored
