"""Merging two histories, in any order and any number of times. docs/spec/history.md has the rules.

Events and mutes are observed-remove sets (Shapiro and others, 2011). Each has a random id, and erasing it
leaves that id as a tombstone, which says nothing of what it was.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from tacitrec._store.mutes import Mute
from tacitrec._store.records import FORGOTTEN, Ignored, Impression, StoredEvent, digest, milliseconds

MAX_IMPRESSIONS = 200  # the latest pages with a click, from which the weights are derived


@dataclass(frozen=True)
class History:
    """All that an export holds. `erased` is the tombstones."""

    events: Sequence[StoredEvent] = ()
    pages: Sequence[Impression] = ()
    ignored: Sequence[Ignored] = ()
    mutes: Sequence[Mute] = ()
    erased: frozenset[str] = frozenset()


def tombstone(record: StoredEvent | Impression) -> str:
    """An event with no id is known by its time alone, since a hash of its item would confirm a guess."""
    if isinstance(record, Impression):
        return digest(f"page {record.page_id}")
    return record.id or digest(f"time {milliseconds(record.time)}")


def by_identity(events: Iterable[StoredEvent]) -> dict[Hashable, StoredEvent]:
    """An event with no id is the same as one with equal fields, and as many equal ones before it."""
    copies: Counter[Hashable] = Counter()
    found: dict[Hashable, StoredEvent] = {}
    for stored in events:
        if not stored.id:
            copies[stored.event] += 1
        found[stored.id or (stored.event, copies[stored.event])] = stored
    return found


def event_order(stored: StoredEvent) -> tuple[int, str, bytes, datetime, float]:
    """The same on every device. Text is compared in UTF-16, as JavaScript compares it."""
    event = stored.event
    text = f"{event.item_id}\n{event.action}".encode("utf-16-be", "surrogatepass")
    return stored.order, stored.id, text, stored.time, event.rating or 0.0


def merged(ours: History, theirs: History) -> History:
    """Commutative, associative and idempotent. A record of ours that does not change is the same object."""
    erased = ours.erased | theirs.erased
    events = _events(ours, theirs)
    mutes = {mute.id: mute for mute in (*theirs.mutes, *ours.mutes) if mute.id not in erased}
    # A view names its item and has no id, so it counts only from a side that knows of every erasure.
    views = [view for side in (ours, theirs) if side.erased == erased for view in side.ignored]
    return History(
        events,
        _pages([*ours.pages, *theirs.pages], erased),
        _views(views, events),
        sorted(mutes.values(), key=lambda mute: (mute.order, mute.id)),
        erased,
    )


def _events(ours: History, theirs: History) -> list[StoredEvent]:
    held, offered = by_identity(ours.events), by_identity(theirs.events)
    events = []
    for key, stored in (offered | held).items():
        if ours.erased or theirs.erased:
            # A time's tombstone spares the events of that time which its own side still holds.
            mark, sides = tombstone(stored), ((ours, held), (theirs, offered))
            if any(mark in side.erased and (stored.id or key not in kept) for side, kept in sides):
                continue
        other = offered.get(key, stored)  # which one device may have dated anew, after a wrong clock
        earlier = (other.time, other.order) < (stored.time, stored.order)
        events.append(replace(other, label=stored.label) if earlier else stored)
    return sorted(events, key=event_order)


def _pages(pages: Iterable[Impression], erased: frozenset[str]) -> list[Impression]:
    by_id: dict[str, Impression] = {}
    for page in pages:
        if tombstone(page) not in erased:
            by_id[page.page_id] = _page(by_id.get(page.page_id, page), page)
    return sorted(by_id.values(), key=lambda page: (page.time, page.page_id))[-MAX_IMPRESSIONS:]


def _page(ours: Impression, theirs: Impression) -> Impression:
    """The clicks of the later revision stand, less those on what either side has forgotten."""
    if ours == theirs or ours.comparison != theirs.comparison:
        return ours
    items = tuple(a if a == b else FORGOTTEN for a, b in zip(ours.items, theirs.items, strict=True))
    revision = max(ours.revision, theirs.revision)
    clicked = (x for page in (ours, theirs) if page.revision == revision for x in page.clicked)
    return replace(
        ours,
        time=min(ours.time, theirs.time),
        items=items,
        clicked=frozenset(x for x in clicked if items[x] != FORGOTTEN),
        seen=max((page.seen for page in (ours, theirs) if page.seen is not None), default=None),
        revision=revision,
    )


def _views(views: Iterable[Ignored], events: Iterable[StoredEvent]) -> list[Ignored]:
    """Each item's latest view, unless an event has followed it."""
    latest = {view.item_id: view for view in sorted(views, key=lambda view: (view.time, view.views))}
    for stored in events:
        if (view := latest.get(stored.item_id)) and view.time < stored.time:
            del latest[stored.item_id]
    return list(latest.values())
