"""A history boiled down to one entry per item, which grows without being read again."""

import math
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tacitrec._bundle import Bundle
from tacitrec._event import Event
from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.recency import DAY, fade

if TYPE_CHECKING:
    from tacitrec._ranking.taste import Taste

MOST_READ = 1000  # entries that the scorer reads, so that a long history costs little more than a short one
_NO_ROWS: Ints = np.empty(0, np.intp)
_NO_NUMBERS: Floats = np.empty((3, 0))  # for each entry: level, weight and the latest time, NaN for none


class Signals(NamedTuple):
    """What the scorer reads. Each field has one entry per item; `rows` is -1 for one not in the bundle.

    `levels` and `weights` are as `Feedback` defines them, with the weights faded by age.
    """

    events: Sequence[Event]
    rows: Ints
    levels: Floats
    weights: Floats


class History:
    """The event that speaks for each item: the latest, except that a glance never undoes an opinion."""

    def __init__(self, bundle: Bundle, events: Iterable[Event] = ()) -> None:
        self.bundle = bundle
        self.taste: Taste | None = None  # the Ranker's cache
        self.newest = -math.inf
        self._feedback = bundle._contents.feedback
        self._slot_of: dict[str, int] = {}
        self._events: list[Event] = []
        self._rows, self._numbers = _NO_ROWS, _NO_NUMBERS
        self.extend(events)

    def __len__(self) -> int:
        return len(self._events)

    def item_ids(self) -> list[str]:
        return [event.item_id for event in self._events]

    def extend(self, events: Iterable[Event]) -> None:
        try:
            added = list(events)
            ids = [event.item_id for event in added]
            numbers = self._measure(added)
        except (AttributeError, TypeError):
            raise ValueError("a history is a sequence of Event objects") from None
        if not added:
            return
        self.taste = None
        slot_of, start = self._slot_of, len(self._events)
        if not start and len(set(ids)) == len(ids):  # the usual case, with nothing to merge
            self._events, self._rows, self._numbers = added, self._find(ids), numbers
            return
        if not slot_of:
            slot_of.update(zip(self.item_ids(), range(start), strict=True))
        first: list[int] = []
        for index, item_id in enumerate(ids):
            if item_id not in slot_of:
                slot_of[item_id] = start + len(first)
                first.append(index)
        self._events += [added[index] for index in first]
        self._rows = np.concatenate([self._rows, self._find([ids[index] for index in first])])
        self._numbers = np.concatenate([self._numbers, numbers[:, first]], axis=1)
        for index in sorted(set(range(len(ids))).difference(first)):
            self._merge(slot_of[ids[index]], added[index], *numbers[:, index].tolist())

    def _find(self, ids: list[str]) -> Ints:
        return np.fromiter(map(self.bundle._row_of.get, ids, repeat(-1)), np.intp, len(ids))

    def _measure(self, events: list[Event]) -> Floats:
        """Level, weight and time of each event, `(3, events)`."""
        numbers = np.empty((3, len(events)))
        ratings = [event.rating for event in events]
        if set(map(type, ratings)) != {float}:
            meaning = {action: self._feedback.of_action(action) for action in {e.action for e in events}}
            numbers[:2] = np.array([meaning[event.action] for event in events]).T
            if rated := [index for index, rating in enumerate(ratings) if rating is not None]:
                numbers[:2, rated] = self._feedback.of_ratings(np.array([ratings[i] for i in rated]))
        else:
            numbers[0], numbers[1] = self._feedback.of_ratings(np.fromiter(ratings, float, len(events)))
        times = [event.time for event in events]
        if any(times):
            numbers[2] = [moment.timestamp() if moment else math.nan for moment in times]
            self.newest = max(self.newest, float(np.nanmax(numbers[2])))
        else:
            numbers[2] = math.nan
        return numbers

    def _merge(self, slot: int, event: Event, level: float, weight: float, time: float) -> None:
        held_level, held_weight, held_time = self._numbers[:, slot].tolist()
        earlier, later = (self._events[slot], held_level, held_weight), (event, level, weight)
        if time < held_time:
            earlier, later = later, earlier
        glance = later[0].rating is None and later[1] > 0 and later[2] <= 1
        stronger = earlier[0].rating is not None or earlier[1] == 0 or earlier[2] > later[2]
        self._events[slot], level, weight = earlier if glance and stronger else later
        self._numbers[:, slot] = level, weight, np.fmax(time, held_time)

    def signals(self, now: float) -> Signals:
        """A snapshot. Ages run from the newest event, and one dated after `now` counts as happening now."""
        events, rows, numbers = self._events, self._rows, self._numbers
        if len(events) > MOST_READ:
            read = np.sort(np.argsort(np.fmin(numbers[2], math.inf), kind="stable")[-MOST_READ:])
            events, rows, numbers = [events[slot] for slot in read.tolist()], rows[read], numbers[:, read]
        both = numbers[:2].astype(np.float32)
        if self.newest > -math.inf:
            ages = np.fmax(min(self.newest, now) - numbers[2], 0)
            both[1] *= fade(ages, self.bundle._contents.settings.half_life_days)
        return Signals(events[:], rows, both[0], both[1])

    def spent(self, now: float) -> Ints:
        """The catalog rows that a page must leave out. A dislike never comes back."""
        out = self._rows >= 0
        repeat_after = self.bundle._contents.settings.repeat_after_days
        if repeat_after is not None:
            levels, _, times = self._numbers
            out &= (levels < self._feedback.like_level) | (np.minimum(times, now) > now - repeat_after * DAY)
        return self._rows[out]
