"""Events as they were read, before the rows of one user and item are merged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress, pairwise

import numpy as np

from tacitrec_server.data.events import Events, Log, concatenated, merge
from tacitrec_server.data.options import Kind, ReadOptions
from tacitrec_server.data.scale import infer_scale, median
from tacitrec_server.data.table import Reading
from tacitrec_server.errors import InputError, Option
from tacitrec_shared.arrays import Floats, Ints, Mask
from tacitrec_shared.format.feedback import DEFAULT_ACTIONS, LIKE_LEVEL, Feedback

_BLOCK = 1 << 21  # About this many rows are merged at once, which bounds the memory.


@dataclass(frozen=True, eq=False)
class EventRows:
    """A file's rows before merging. Each array is `(rows,)`, in file order.

    `pair` is user × len(item_ids) + item. `action` indexes `actions`, and speaks where `rating` is NaN.
    `stated_counts` is as in `Events`.
    """

    user_ids: Sequence[str]
    item_ids: Sequence[str]
    pair: Ints
    rating: Floats
    actions: Sequence[str]
    action: Ints
    time: "Floats | None"
    bad: Mask
    feedback: Feedback
    reading: Reading
    stated_counts: bool = False


def feedback_of(kind: Kind, values: Floats, counts: Ints, options: ReadOptions) -> Feedback:
    """For ratings of this kind, where each of `values` was given `counts` times. Raises `InputError`."""
    low, high = options.scale or (infer_scale(values, counts) if kind == "stars" else (1.0, 5.0))
    if not low < high:
        raise InputError(f"{Option('scale')}: the bottom, {low:g}, must be below the top, {high:g}")
    like = round(low + LIKE_LEVEL * (high - low), 9) if options.like is None else options.like
    if not low < like <= high:
        raise InputError(f"{Option('like')}: {like:g} must be above {low:g} and at most {high:g}")
    feedback = Feedback(kind, float(low), float(high), float(like), {**DEFAULT_ACTIONS, **options.actions})
    if kind == "counts" and (positive := values > 0).any():
        feedback = replace(feedback, typical_count=median(values[positive], counts[positive]))
    return feedback


def joined(first: EventRows, second: EventRows) -> EventRows:
    """Both, under the second's `feedback`."""
    user_ids = sorted({*first.user_ids, *second.user_ids})
    item_ids = sorted({*first.item_ids, *second.item_ids})

    def pairs(part: EventRows) -> Ints:
        user, item = np.divmod(part.pair, max(len(part.item_ids), 1))
        return codes(part.user_ids, user_ids)[user] * len(item_ids) + codes(part.item_ids, item_ids)[item]

    times = [np.full(len(part.pair), np.nan) if part.time is None else part.time for part in (first, second)]
    one, other = first.reading, second.reading
    reading = replace(one, format=f"{one.format}, and {other.format}", rows=one.rows + other.rows)
    return EventRows(
        user_ids,
        item_ids,
        np.concatenate([pairs(first), pairs(second)]),
        np.concatenate([first.rating, second.rating]),
        [*first.actions, *second.actions],
        np.concatenate([first.action.astype(np.int32), second.action + len(first.actions)]),
        None if first.time is None and second.time is None else np.concatenate(times),
        np.concatenate([first.bad, second.bad]),
        second.feedback,
        replace(reading, doubts=[*one.doubts, *other.doubts]),
        first.stated_counts,
    )


def merged(rows: EventRows) -> Events:
    """The events of the rows that are not bad."""
    feedback, width = rows.feedback, max(len(rows.item_ids), 1)
    levels, weights = np.array([*map(feedback.of_action, rows.actions)], np.float32).reshape(-1, 2).T

    def block(low: int, high: int) -> Events:
        kept = np.flatnonzero((rows.pair >= low * width) & (rows.pair < high * width) & ~rows.bad)
        rating, action = rows.rating[kept], rows.action[kept]
        # An ignored action and a count of nothing are no sign of interest, so they are not events.
        heard = np.where(np.isnan(rating), weights[action] != 0, (rating != 0) | (not rows.stated_counts))
        kept, rating, action = kept[heard], rating[heard], action[heard]
        level, weight = feedback.of_ratings(rating)
        if feedback.kind == "clicks":  # the ratings are all equal
            level[:] = feedback.click_level
        elif feedback.kind == "counts":  # the row stays, since other people's ratings decided the kind
            level[rating <= 0] = weight[rating <= 0] = 0
        for column, of_action in ((level, levels), (weight, weights)):
            np.copyto(column, of_action[action], where=np.isnan(rating))
        user, item = np.array(np.divmod(rows.pair[kept], width), np.int32)
        log = Log(user, item, level, weight, rating, None if rows.time is None else rows.time[kept])
        return merge(rows.user_ids, rows.item_ids, log, feedback)

    bounds = np.linspace(0, len(rows.user_ids), len(rows.pair) // _BLOCK + 2, dtype=int).tolist()
    events = concatenated(block(low, high) for low, high in pairwise(bounds))
    user_ids, item_ids = _in_use(rows.user_ids, events.user), _in_use(rows.item_ids, events.item)
    return replace(events, user_ids=user_ids, item_ids=item_ids, stated_counts=rows.stated_counts)


def _in_use(ids: Sequence[str], column: Ints) -> list[str]:
    """The ids that the column names. It is numbered anew, in place."""
    used = np.zeros(len(ids), bool)
    used[column] = True
    if not used.all():
        column[:] = (np.cumsum(used, dtype=np.int32) - 1)[column]
    return list(compress(ids, used.tolist()))


def codes(texts: Sequence[str], among: Sequence[str]) -> Ints:
    """Each text's index in `among`: `(texts,)`, int64."""
    index = {text: number for number, text in enumerate(among)}
    return np.fromiter(map(index.__getitem__, texts), np.int64, len(texts))
