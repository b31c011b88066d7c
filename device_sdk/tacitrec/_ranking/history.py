"""From events to the `History` that a scorer reads, without reading the earlier ones again."""

import math
from collections.abc import Iterable
from itertools import repeat
from typing import Literal, TypeAlias

import numpy as np

from tacitrec._bundle import Bundle
from tacitrec._event import Event
from tacitrec_shared.arrays import Floats, Ints, Mask
from tacitrec_shared.scorers.interface import History
from tacitrec_shared.scorers.recency import DAY

MOST_READ = 1000  # entries that a scorer reads, so that a long history costs little more than a short one
Again: TypeAlias = bool | Literal["only"] | None

LEVEL, WEIGHT, TIME, RATED, HAD = range(5)
_NO_ROWS: Ints = np.empty(0, np.intp)
_NO_NUMBERS: Floats = np.empty((5, 0))


def _latest(times: Floats, unusable: list[int]) -> Ints:
    """The `MOST_READ` latest of the other entries, in rising order. Of equal times, the later entries."""
    times[unusable] = -math.inf
    if len(times) - len(unusable) <= MOST_READ:
        return (times > -math.inf).nonzero()[0]
    least = np.partition(times, -MOST_READ)[-MOST_READ]
    read: Mask = times >= least
    read[(times == least).nonzero()[0][: np.count_nonzero(read) - MOST_READ]] = False
    return read.nonzero()[0]


class HistoryBuilder:
    """One event speaks for each item: the latest, except that a glance never undoes an opinion."""

    def __init__(self, bundle: Bundle, events: Iterable[Event] = ()) -> None:
        self.bundle = bundle
        self._feedback = bundle._contents.feedback
        self._entry_of: dict[str, int] = {}
        self._speaking: list[Event] = []
        self._all_hide = True  # whether every event so far takes its item off later pages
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
            entry_of.update({event.item_id: entry for entry, event in enumerate(self._speaking)})
        entries, first, repeated = list[int](), list[int](), list[int]()
        for index, item_id in enumerate(ids):
            (repeated if item_id in entry_of else first).append(index)
            entries.append(entry_of.setdefault(item_id, len(entry_of)))
        self._speaking = self._speaking + [added[index] for index in first]
        self.rows = np.concatenate([self.rows, self._find([ids[index] for index in first])])
        self._numbers = np.concatenate([self._numbers, numbers.take(first, 1)], axis=1)
        self._event_entries = np.concatenate([self._event_entries, np.array(entries, np.intp)])
        self._event_numbers = np.concatenate([self._event_numbers, numbers], axis=1)
        if repeated:
            self._merge([(entries[index], added[index]) for index in repeated], numbers.take(repeated, 1))

    def _find(self, ids: list[str]) -> Ints:
        return np.fromiter(map(self.bundle._row_of.get, ids, repeat(-1)), np.intp, len(ids))

    def _measure(self, events: list[Event]) -> Floats:
        """`(5, events)`: level, weight, time, 1 for a rating, and when the user had the item.

        The last is NaN for an event that hides nothing, and minus infinity for one that has no time.
        """
        numbers, passing = np.empty((5, len(events))), set()
        ratings = [event.rating for event in events]
        if set(map(type, ratings)) == {float}:
            numbers[LEVEL], numbers[WEIGHT] = self._feedback.of_ratings(
                np.fromiter(ratings, float, len(events))
            )
            numbers[RATED] = 1
        else:
            meaning = {action: self._feedback.of_action(action) for action in {e.action for e in events}}
            passing = {action for action, (_, weight) in meaning.items() if not self._hides(action, weight)}
            numbers[:TIME], numbers[RATED] = np.array([meaning[event.action] for event in events]).T, 0
            if rated := [index for index, rating in enumerate(ratings) if rating is not None]:
                numbers[:TIME, rated] = self._feedback.of_ratings(np.array([ratings[i] for i in rated]))
                numbers[RATED, rated] = 1
        times = [event.time for event in events]
        numbers[TIME] = [time.timestamp() if time else math.nan for time in times] if any(times) else math.nan
        np.fmax(numbers[TIME], -math.inf, out=numbers[HAD])
        if passing:
            self._all_hide = False
            numbers[HAD, [event.rating is None and event.action in passing for event in events]] = math.nan
        return numbers

    def _hides(self, action: str, weight: float) -> bool:
        """Whether an action takes its item off later pages."""
        named = self.bundle._contents.settings.hiding_actions
        return weight > 0 and (named is None or action.lower() in named)

    def _merge(self, events: list[tuple[int, Event]], measured: Floats) -> None:
        """Events for entries that exist. Lists, since numpy is slow at one number at a time."""
        entries = list({entry for entry, _ in events})
        standing = dict(zip(entries, self._numbers.take(entries, 1).T.tolist(), strict=True))
        for (entry, event), numbers in zip(events, measured.T.tolist(), strict=True):
            held = standing[entry]
            earlier, later = (held, numbers) if not numbers[TIME] < held[TIME] else (numbers, held)
            glance = not later[RATED] and later[LEVEL] > 0 and later[WEIGHT] <= 1
            stronger = earlier[RATED] or earlier[LEVEL] == 0 or earlier[WEIGHT] > later[WEIGHT]
            speaking, other = (earlier, later) if glance and stronger else (later, earlier)
            if speaking is numbers:
                self._speaking[entry], standing[entry] = event, numbers
            for field in TIME, HAD:  # the later of the two, where NaN is none
                if other[field] > speaking[field] or math.isnan(speaking[field]):
                    speaking[field] = other[field]
        self._numbers[:, entries] = np.array(list(standing.values())).T

    def build(self, now: float) -> tuple[History, list[Event]]:
        """A snapshot of the latest entries, and the event that speaks for each."""
        events, rows, numbers = self._speaking, self.rows, self._numbers
        entries, logged = self._event_entries, self._event_numbers
        outside, known_tags = (rows < 0).nonzero()[0].tolist(), self.bundle._contents.has_any_tag
        # An item that the bundle can make nothing of must not even make the others look older.
        unusable = [entry for entry in outside if not known_tags(events[entry].tags)]
        if unusable or len(rows) > MOST_READ:
            read = _latest(np.fmin(numbers[TIME], math.inf), unusable)
            renumbered = np.full(len(rows), -1)
            renumbered[read] = np.arange(len(read))
            entries = renumbered.take(entries)
            kept = (entries >= 0).nonzero()[0]
            entries, logged = entries.take(kept), logged[: TIME + 1].take(kept, 1)
            events, rows, numbers = (
                list(map(events.__getitem__, read.tolist())),
                rows[read],
                numbers.take(read, 1),
            )
            outside = (rows < 0).nonzero()[0].tolist()
        levels, weights = numbers[:TIME].astype(np.float32)
        remembered = {entry: events[entry].tags for entry in outside}
        each_entry = rows, levels, weights, numbers[RATED] > 0, numbers[TIME], remembered
        likes = logged[WEIGHT] * (logged[LEVEL] >= self._feedback.like_level)
        return History(*each_entry, entries, likes, logged[TIME], now), events

    def spent(self, now: float, again: Again = None) -> Ints:
        """The catalog rows that a page must leave out. A dislike never comes back.

        Raises ValueError for a wrong `again`.
        """
        if not (again is None or isinstance(again, bool) or (isinstance(again, str) and again == "only")):
            raise ValueError(f"again must be True, False, 'only' or None, not {again!r}")
        gap, had = self.bundle._contents.settings.repeat_after_days, self._numbers[HAD]
        if again is False or (again is None and gap is None):
            if self._all_hide:
                return self.rows[self.rows >= 0]
            out = had == had  # is not NaN
        else:
            out = np.minimum(had, now) > now - (gap or 0) * DAY
        out |= self._numbers[LEVEL] < self._feedback.like_level
        return self.rows.compress(out & (self.rows >= 0))

    def had(self) -> Ints:
        """The catalog rows that the user has had, and not only glanced at. Some may be `spent`."""
        had = ~np.isnan(self._numbers[HAD]) & (self.rows >= 0)
        if self.bundle._contents.settings.hiding_actions is None:  # else the operator has said what counts
            had &= (self._numbers[WEIGHT] >= 1) | (self._numbers[RATED] > 0)
        return self.rows.compress(had)
