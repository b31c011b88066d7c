"""People's events in batches, as a `Budget` holds them.

Everything here is worked out for each person from their own events, their id and the seed.
"""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import csr_array

from tacitrec_server.data.events import Events, Log, Repeats, merge, run_ends
from tacitrec_server.data.parts import Parts
from tacitrec_server.workers import ALONE, Workers
from tacitrec_shared.arrays import Array, Floats, Ints, Mask
from tacitrec_shared.format.feedback import Feedback
from tacitrec_shared.scorers.views import interest

R = TypeVar("R", Log, Repeats, Events)
BATCH = 1 << 16  # About this many events are worked on at once, which bounds the memory.
MOST_ROWS = 1000  # Only a person's latest rows are read, as on the device.


@dataclass(frozen=True, eq=False)
class People:
    """A batch of people.

    Attributes:
        events: Theirs, less any that are hidden. Its `user` counts from 0.
        keys: A hash of each person's id and the seed, which stands in for a random draw.
        item_keys: A hash of each item's id.
        hidden: The rows that were held out, on which the model's weights are fitted.
    """

    events: Events
    keys: Ints
    item_keys: Ints
    hidden: Log

    def __len__(self) -> int:
        return len(self.keys)

    def lots(self, rows: Log) -> Floats:
        """A number from 0 to 1 for each row, which depends on its person and its item alone."""
        return uniform(self.keys[rows.user] ^ self.item_keys[rows.item])

    def interest(self, rows: "Events | Log") -> Floats:
        """How strongly each row speaks for its item. A dislike does not."""
        rated = ~np.isnan(rows.rating)
        return np.maximum(interest(rows.level, rated, self.events.feedback) * np.minimum(rows.weight, 1), 0)

    def matrix(self, values: Array) -> "csr_array[np.float64]":
        """`(people, items)`, from a value for each of `events`."""
        return self.events.matrix(values).astype(np.float64)

    @cached_property
    def last_seen(self) -> Floats:
        """The time of each person's latest event, or 0."""
        latest = np.zeros(len(self))
        if self.events.time is not None:
            np.fmax.at(latest, self.events.user, self.events.time)
        return latest

    @property
    def held_out(self) -> Mask:
        """Who has hidden rows."""
        return np.bincount(self.hidden.user, minlength=len(self)) > 0

    def whole(self) -> "People":
        """The same people with nothing hidden."""
        if not len(self.hidden):
            return self
        events, parts = self.events, (self.events.log, take(self.hidden, self.hidden.item >= 0))
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        log = Log(*(None if pair[0] is None else np.concatenate(pair) for pair in columns))  # type: ignore[arg-type]
        return replace(
            self, events=merge(events.user_ids, events.item_ids, log, events.feedback), hidden=_NO_ROWS
        )

    def of_items(self, items: Ints, ids: Sequence[str], item_keys: Ints) -> "People":
        """The same people, where item `n` is numbered `items[n]` among the `ids`, or dropped at -1.

        A hidden row stays, so that the head learns what to say of an unknown item.
        """
        log, hidden = (
            replace(rows, item=items[rows.item].astype(np.int32)) for rows in (self.events.log, self.hidden)
        )
        events = merge(self.events.user_ids, ids, take(log, log.item >= 0), self.events.feedback)
        return People(events, self.keys, item_keys, hidden)

    def read_as(self, feedback: Feedback) -> "People":
        """The same people with their latest `MOST_ROWS` rows, whose ratings are read on this scale."""
        log = self.events.log
        rated = ~np.isnan(log.rating)
        of_action = np.where(log.weight > 1, 1, feedback.click_level) * (log.level > 0)
        level, weight = feedback.of_ratings(np.nan_to_num(log.rating))
        if feedback.kind == "clicks":  # Too few people rate for a scale to be known.
            level, weight = np.full_like(level, feedback.click_level), np.ones_like(weight)
        level, weight = np.where(rated, level, of_action), np.where(rated, weight, log.weight)
        log = replace(log, level=level.astype(np.float32), weight=weight)
        if feedback.kind == "stars":  # A rating just off the scale is clipped, and one far off it is dropped.
            span = feedback.high - feedback.low
            log = take(log, ~(np.abs(log.rating - feedback.low - span / 2) > span))
        elif feedback.kind == "counts":  # A count of nothing is no sign of interest.
            log = take(log, ~(log.rating <= 0))
        if np.bincount(log.user).max(initial=0) > MOST_ROWS:
            log = take(log, np.lexsort((self.lots(log), times(log), log.user)))
            log = take(log, np.searchsorted(log.user, log.user, "right") - np.arange(len(log)) <= MOST_ROWS)
        return replace(self, events=merge(self.events.user_ids, self.events.item_ids, log, feedback))


def batches(events: Events | Parts, seed: int = 0, workers: Workers = ALONE) -> Iterator[People]:
    """This worker's share of the people, in the order of `user_ids`."""
    if isinstance(events, Parts):  # They are this worker's already.
        for part in events:
            yield from batches(part, seed)
        return
    starts = np.searchsorted(events.user, np.arange(len(events.user_ids) + 1))
    size = max(min(BATCH, len(events) // workers.size), 1)
    bounds = np.unique([0, *np.searchsorted(starts, np.arange(0, len(events), size)), len(events.user_ids)])
    item_keys = hashed(events.item_ids)
    for low, high in list(pairwise(bounds.tolist()))[workers.rank :: workers.size]:
        own, first, stop = events.user_ids[low:high], starts[low], starts[high]
        batch = take(replace(events, user_ids=own, repeats=None), slice(first, stop))
        batch = replace(batch, user=batch.user - np.int32(low))
        if events.repeats:
            repeats = take(events.repeats, slice(*np.searchsorted(events.repeats.event, [first, stop])))
            batch = replace(batch, repeats=replace(repeats, event=repeats.event - np.int32(first)))
        yield People(batch, _mixed(hashed(own) + _mixed(np.array([seed], np.uint64))), item_keys, _NO_ROWS)


def take(rows: R, which: "Mask | Ints | slice") -> R:
    """Some of the rows."""
    taken: dict[str, Any] = {
        name: each[which] for name, each in vars(rows).items() if isinstance(each, np.ndarray)
    }
    return replace(rows, **taken)


def sparse(values: Array, rows: Ints, columns: Ints, height: int, width: int) -> Any:
    """A `csr_array` of these cells. Those in the same place are added."""
    return csr_array((values, (rows, columns)), (height, width))


def times(rows: "Log | Events") -> Floats:
    """Each row's time, or 0 where it has none."""
    return np.zeros(len(rows)) if rows.time is None else np.asarray(np.fmax(rows.time, 0))


def visits(rows: Log) -> Ints:
    """A rising number for each visit, which is a person's rows of one time. The rows are in that order."""
    ends = run_ends(rows.user, times(rows))
    return np.asarray(np.cumsum(ends) - ends)


def hashed(ids: Sequence[str]) -> Ints:
    """A 64-bit key for each id."""
    sums = (zlib.crc32(each.encode(errors="replace")) for each in ids)
    return _mixed(np.fromiter(sums, np.uint64, len(ids)))


def uniform(keys: Ints) -> Floats:
    """A number from 0 to 1 for each key."""
    return np.asarray(_mixed(keys) / 2.0**64)


def _mixed(keys: Ints) -> Ints:
    """SplitMix64's finalizer (Steele, Lea and Flood, 2014)."""
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(keys ^ (keys >> np.uint64(31)))


_NO_INDEX, _NO_VALUE = np.empty(0, np.int32), np.empty(0, np.float32)
_NO_ROWS = Log(_NO_INDEX, _NO_INDEX, _NO_VALUE, _NO_VALUE, _NO_VALUE, np.empty(0))
