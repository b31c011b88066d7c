"""Events as the rest of the server sees them: one for each user and item, over the log of all rows."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
from scipy.sparse import csr_array

from tacitrec_shared.arrays import Array, Floats, Ints, Mask
from tacitrec_shared.format.feedback import Feedback

_VALUES = ("level", "weight", "rating", "time")
_Rows = TypeVar("_Rows", "Log", "Repeats", "Events")


@dataclass(frozen=True, eq=False)
class Log:
    """Rows in which a user and an item may come up again. The arrays are `(rows,)`, typed as in `Events`."""

    user: Ints
    item: Ints
    level: Floats
    weight: Floats
    rating: Floats
    time: "Floats | None"

    def __len__(self) -> int:
        return len(self.user)


@dataclass(frozen=True, eq=False)
class Repeats:
    """The rows of the events that have several, sorted by the `event` that they belong to, then by time."""

    event: Ints
    level: Floats
    weight: Floats
    rating: Floats
    time: Floats


@dataclass(frozen=True, eq=False)
class Events:
    """Each array is `(events,)`, sorted by user and then item.

    `user` and `item` (int32) index the ids. `level` and `weight` (float32) are as `Feedback` defines them.
    `rating` (float32) is the stars or count as read, NaN for an action. `time` (float64) is the latest, in
    seconds since 1970, NaN where there is none, and is None when no row has one. `repeats` serves `log`.
    `stated_counts` says that an option or a header, and no one's rating, makes the ratings counts.
    """

    user_ids: Sequence[str]
    item_ids: Sequence[str]
    user: Ints
    item: Ints
    level: Floats
    weight: Floats
    rating: Floats
    time: "Floats | None"
    feedback: Feedback
    repeats: Repeats | None = None
    stated_counts: bool = False

    def __len__(self) -> int:
        return len(self.user)

    @property
    def stars(self) -> bool:
        """Whether the ratings are on a scale, and not counts or clicks."""
        return self.feedback.kind == "stars"

    @property
    def liked(self) -> Mask:
        """Which events are likes."""
        return self.level >= self.feedback.like_level

    @cached_property
    def log(self) -> Log:
        """Every distinct row, by user, then time (undated first), then item. Built when first asked for."""
        log = Log(self.user, self.item, self.level, self.weight, self.rating, self.time)
        if self.repeats:
            rows = np.maximum(np.bincount(self.repeats.event, minlength=len(self)), 1)
            log, repeated = _take(log, np.repeat(np.arange(len(self)), rows)), np.repeat(rows > 1, rows)
            for name in _VALUES[: 3 if log.time is None else 4]:
                getattr(log, name)[repeated] = getattr(self.repeats, name)
        return log if log.time is None else _take(log, np.lexsort((np.fmax(log.time, -np.inf), log.user)))

    @property
    def repeat_share(self) -> float:
        """The share of the log's rows that repeat an earlier pair of a user and an item."""
        again = int((np.diff(self.repeats.event) == 0).sum()) if self.repeats else 0
        return again / max(len(self) + again, 1)

    @property
    def votes(self) -> Floats:
        """Each item's, where every user shares one vote among their items."""
        return self.per_item((1 / np.maximum(self.per_user(), 1))[self.user])

    def per_user(self, values: "Array | None" = None) -> Array:
        """Each user's count of events, or their sum of `values`."""
        return np.bincount(self.user, values, len(self.user_ids))

    def per_item(self, values: "Array | None" = None) -> Array:
        """Each item's count of events, or its sum of `values`."""
        return np.bincount(self.item, values, len(self.item_ids))

    def matrix(self, values: Array) -> "csr_array[np.float32]":
        """Sparse `(users, items)` with `values` at the events. Zeros stay stored, so `data` is aligned."""
        starts = np.concatenate([[0], np.cumsum(self.per_user())]).astype(np.int32)
        shape = len(self.user_ids), len(self.item_ids)
        return csr_array((values.astype(np.float32), self.item.copy(), starts), shape=shape)

    def take(self, which: "Mask | Ints") -> "Events":
        """Some of the events, each at most once, with their rows of the log, under the same ids."""
        taken = _take(self, which)
        if not self.repeats:
            return taken
        number = np.full(len(self), -1, np.int32)
        number[which] = np.arange(len(taken), dtype=np.int32)
        event = number[self.repeats.event]
        order = np.argsort(event, kind="stable")[np.count_nonzero(event < 0) :]
        return replace(taken, repeats=_take(replace(self.repeats, event=event), order))

    def of_rows(self, keep: Mask) -> "Events":
        """The events merged anew from just these rows of `log`, under the same ids."""
        merged = merge(self.user_ids, self.item_ids, _take(self.log, keep), self.feedback)
        return replace(merged, stated_counts=self.stated_counts)

    def of_users(self, keep: Mask) -> "Events":
        """The events of the users in `keep`, `(users,)`, who are numbered anew."""
        kept = self.take(keep[self.user])
        user_ids = [self.user_ids[user] for user in np.flatnonzero(keep).tolist()]
        return replace(kept, user_ids=user_ids, user=(np.cumsum(keep, dtype=np.int32) - 1)[kept.user])

    def of_items(self, items: Ints) -> "Events":
        """The events of these items, which are numbered anew in this order. Every user stays."""
        number = np.full(len(self.item_ids), -1, np.int32)
        number[items] = np.arange(len(items))
        renamed = replace(self, item_ids=[self.item_ids[item] for item in items], item=number[self.item])
        kept = np.flatnonzero(renamed.item >= 0)
        keys = renamed.user[kept].astype(np.int64) * len(items) + renamed.item[kept]
        return renamed.take(kept[np.argsort(keys, kind="stable")])


def merge(user_ids: Sequence[str], item_ids: Sequence[str], rows: Log, feedback: Feedback) -> Events:
    """One event for each user and item, by the device's rule. Rows of equal time count in the order given.

    The later row speaks, but a glance (an action that weighs from 0 to 1) never undoes an opinion or a
    heavier glance: looking at a product again does not undo buying it.
    """
    order = np.argsort(rows.user.astype(np.int64) * len(item_ids) + rows.item, kind="stable")
    last = run_ends(rows.user[order], rows.item[order])
    merged, several = _take(rows, order[last]), ~(last & np.roll(last, 1))
    repeats = None
    if several.any():
        shared = _take(rows, order[several])
        time = np.full(len(shared), np.nan) if shared.time is None else shared.time
        event = (np.cumsum(last, dtype=np.int32) - last)[several]
        repeats = _distinct(Repeats(event, shared.level, shared.weight, shared.rating, time))
        glance = np.isnan(repeats.rating) & (repeats.level > 0) & (repeats.weight <= 1)
        ends = run_ends(repeats.event)
        speaks = np.lexsort((np.where(glance, repeats.weight, np.inf), repeats.event))[ends]
        for name in _VALUES[: 3 if merged.time is None else 4]:
            source = ends if name == "time" else speaks
            getattr(merged, name)[repeats.event[ends]] = getattr(repeats, name)[source]
    return Events(user_ids, item_ids, **vars(merged), feedback=feedback, repeats=repeats)


def concatenated(parts: Iterable[Events]) -> Events:
    """One or more parts under the same ids, in the order of their users. They are never all held at once."""
    stored: dict[tuple[type, str], bytearray] = defaultdict(bytearray)  # which grows without a copy
    count, repeats = 0, None
    for part in parts:
        repeats = replace(part.repeats, event=part.repeats.event + count) if part.repeats else repeats
        count += len(part)
        for rows in (part, repeats) if part.repeats else (part,):
            for name, column in _arrays(rows).items():
                stored[type(rows), name] += column.tobytes()

    def whole(rows: _Rows) -> _Rows:
        typed = {name: np.frombuffer(stored[type(rows), name], a.dtype) for name, a in _arrays(rows).items()}
        return replace(rows, **cast("Any", typed))

    return replace(whole(part), repeats=repeats and whole(repeats))


def run_ends(*columns: Array) -> Mask:
    """In sorted columns, the last row of each run of equal rows."""
    ends = np.ones(len(columns[0]), bool)
    ends[:-1] = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return ends


def _distinct(rows: Repeats) -> Repeats:
    """Sorted, with only the last of identical rows, and without the events that this leaves one row."""
    keys = rows.level, rows.weight, np.fmax(rows.rating, -np.inf), np.fmax(rows.time, -np.inf), rows.event
    order = np.lexsort(keys)
    kept = np.sort(order[run_ends(*(key[order] for key in keys))])
    kept = kept[np.bincount(rows.event[kept])[rows.event[kept]] > 1]
    return _take(rows, kept[np.lexsort([key[kept] for key in keys[-2:]])])


def _arrays(rows: object) -> dict[str, Any]:
    return {name: column for name, column in vars(rows).items() if isinstance(column, np.ndarray)}


def _take(rows: _Rows, which: "Mask | Ints") -> _Rows:
    return replace(rows, **{name: column[which] for name, column in _arrays(rows).items()})
