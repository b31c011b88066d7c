"""From events to the `History` that a scorer reads, without reading the earlier ones again."""

import math
from collections.abc import Iterable
from itertools import repeat

import numpy as np

from tacitrec._bundle import Bundle
from tacitrec._event import Event
from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.scorers.interface import History
from tacitrec_shared.scorers.recency import DAY

MOST_READ = 1000  # entries that a scorer reads, so that a long history costs little more than a short one
LEVEL, WEIGHT, TIME, RATED = range(4)
_NO_ROWS: Ints = np.empty(0, np.intp)
_NO_NUMBERS: Floats = np.empty((4, 0))


class HistoryBuilder:
    """One event speaks for each item: the latest, except that a glance never undoes an opinion."""

    def __init__(self, bundle: Bundle, events: Iterable[Event] = ()) -> None:
        self.bundle = bundle
        self._feedback = bundle._contents.feedback
        self._entry_of: dict[str, int] = {}
        self._speaking: list[Event] = []
        self.rows, self._numbers = _NO_ROWS, _NO_NUMBERS  # for each entry
        self._event_entries, self._event_numbers = _NO_ROWS, _NO_NUMBERS
        self.extend(events)

    def extend(self, events: Iterable[Event]) -> None:
        try:
            added = list(events)
            ids = [event.item_id for event in added]
            numbers = self._measure(added) if added else _NO_NUMBERS
        except (AttributeError, TypeError):
            raise ValueError("a history is a sequence of Event objects") from None
        entry_of, start = self._entry_of, len(self._speaking)
        if not start and len(set(ids)) == len(ids):  # the usual case, with nothing to merge
            self._speaking, self.rows, self._numbers = added, self._find(ids), numbers
            self._event_entries, self._event_numbers = np.arange(len(ids)), numbers
            return
        if not entry_of:
            entry_of.update((event.item_id, entry) for entry, event in enumerate(self._speaking))
        entries = np.array([entry_of.setdefault(item_id, len(entry_of)) for item_id in ids], np.intp)
        distinct, first = np.unique(entries, return_index=True)
        first = first[distinct >= start].tolist()
        self._speaking = self._speaking + [added[index] for index in first]
        self.rows = np.concatenate([self.rows, self._find([ids[index] for index in first])])
        self._numbers = np.concatenate([self._numbers, numbers[:, first]], axis=1)
        self._event_entries = np.concatenate([self._event_entries, entries])
        self._event_numbers = np.concatenate([self._event_numbers, numbers], axis=1)
        for index in sorted(set(range(len(ids))).difference(first)):
            self._merge(entries.item(index), added[index], numbers[:, index].tolist())

    def _find(self, ids: list[str]) -> Ints:
        return np.fromiter(map(self.bundle._row_of.get, ids, repeat(-1)), np.intp, len(ids))

    def _measure(self, events: list[Event]) -> Floats:
        """`(4, events)`: level, weight, time, and 1 for a rating."""
        numbers = np.empty((4, len(events)))
        ratings = [event.rating for event in events]
        if set(map(type, ratings)) == {float}:
            numbers[LEVEL], numbers[WEIGHT] = self._feedback.of_ratings(
                np.fromiter(ratings, float, len(events))
            )
            numbers[RATED] = 1
        else:
            meaning = {action: self._feedback.of_action(action) for action in {e.action for e in events}}
            numbers[:TIME], numbers[RATED] = np.array([meaning[event.action] for event in events]).T, 0
            if rated := [index for index, rating in enumerate(ratings) if rating is not None]:
                numbers[:TIME, rated] = self._feedback.of_ratings(np.array([ratings[i] for i in rated]))
                numbers[RATED, rated] = 1
        times = [event.time for event in events]
        numbers[TIME] = [time.timestamp() if time else math.nan for time in times] if any(times) else math.nan
        return numbers

    def _merge(self, entry: int, event: Event, numbers: list[float]) -> None:
        held = self._numbers[:, entry].tolist()
        earlier, later = (held, numbers) if not numbers[TIME] < held[TIME] else (numbers, held)
        glance = not later[RATED] and later[LEVEL] > 0 and later[WEIGHT] <= 1
        stronger = earlier[RATED] or earlier[LEVEL] == 0 or earlier[WEIGHT] > later[WEIGHT]
        if (earlier if glance and stronger else later) is numbers:
            self._speaking[entry], self._numbers[:, entry] = event, numbers
        self._numbers[TIME, entry] = np.fmax(numbers[TIME], held[TIME])

    def build(self, now: float) -> tuple[History, list[Event]]:
        """A snapshot of the latest entries, and the event that speaks for each."""
        events, rows, numbers = self._speaking, self.rows, self._numbers
        entries, logged = self._event_entries, self._event_numbers
        outside, known_tags = (rows < 0).nonzero()[0].tolist(), self.bundle._contents.has_any_tag
        # An item that the bundle can make nothing of must not even make the others look older.
        unusable = [entry for entry in outside if not known_tags(events[entry].tags)]
        if unusable or len(rows) > MOST_READ:
            read = np.delete(np.arange(len(rows)), unusable)
            latest = np.argsort(np.fmin(numbers[TIME, read], math.inf), kind="stable")[-MOST_READ:]
            read = read[np.sort(latest)]
            renumbered = np.full(len(rows), -1)
            renumbered[read] = np.arange(len(read))
            kept = (renumbered[entries] >= 0).nonzero()[0]
            entries, logged = renumbered[entries[kept]], logged[:, kept]
            events, rows, numbers = [events[entry] for entry in read.tolist()], rows[read], numbers[:, read]
            outside = (rows < 0).nonzero()[0].tolist()
        levels, weights = numbers[:TIME].astype(np.float32)
        remembered = {entry: events[entry].tags for entry in outside}
        each_entry = rows, levels, weights, numbers[RATED] > 0, numbers[TIME], remembered
        likes = logged[WEIGHT] * (logged[LEVEL] >= self._feedback.like_level)
        return History(*each_entry, entries, likes, logged[TIME], now), events

    def spent(self, now: float) -> Ints:
        """The catalog rows that a page must leave out. A dislike never comes back."""
        out = self.rows >= 0
        repeat_after = self.bundle._contents.settings.repeat_after_days
        if repeat_after is not None:
            too_soon = np.minimum(self._numbers[TIME], now) > now - repeat_after * DAY
            out &= too_soon | (self._numbers[LEVEL] < self._feedback.like_level)
        return self.rows[out]
