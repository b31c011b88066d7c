"""Events as they were read, before the rows of one user and item are merged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tacitrec_server.data.options import Kind, ReadOptions
from tacitrec_server.data.scale import infer_scale, median
from tacitrec_server.data.table import Reading
from tacitrec_server.errors import InputError, Option
from tacitrec_shared.arrays import Floats, Ints, Mask
from tacitrec_shared.format.feedback import DEFAULT_ACTIONS, LIKE_LEVEL, Feedback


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
        raise InputError(
            f"{Option('like')}: {like:g} must be above {low:g} and at most {high:g}, as the scale runs"
        )
    feedback = Feedback(kind, float(low), float(high), float(like), {**DEFAULT_ACTIONS, **options.actions})
    if kind == "counts" and (positive := values > 0).any():
        feedback = replace(feedback, typical_count=median(values[positive], counts[positive]))
    return feedback


def joined(first: EventRows, second: EventRows) -> EventRows:
    """Both, under the second's `feedback`."""
    parts = first, second
    user_ids, item_ids = (
        sorted({*getattr(first, name), *getattr(second, name)}) for name in ("user_ids", "item_ids")
    )
    pairs = []
    for part in parts:
        user, item = np.divmod(part.pair, max(len(part.item_ids), 1))
        pairs.append(
            codes(part.user_ids, user_ids)[user] * len(item_ids) + codes(part.item_ids, item_ids)[item]
        )
    times = [np.full(len(part.pair), np.nan) if part.time is None else part.time for part in parts]
    reading = replace(
        first.reading,
        format=f"{first.reading.format}, and {second.reading.format}",
        rows=first.reading.rows + second.reading.rows,
        doubts=[*first.reading.doubts, *second.reading.doubts],
    )
    return EventRows(
        user_ids,
        item_ids,
        np.concatenate(pairs),
        np.concatenate([first.rating, second.rating]),
        [*first.actions, *second.actions],
        np.concatenate([first.action.astype(np.int32), second.action + len(first.actions)]),
        None if first.time is None and second.time is None else np.concatenate(times),
        np.concatenate([first.bad, second.bad]),
        second.feedback,
        reading,
        first.stated_counts,
    )


def codes(texts: Sequence[str], among: Sequence[str]) -> Ints:
    """Each text's index in `among`: `(texts,)`, int64."""
    index = {text: number for number, text in enumerate(among)}
    return np.fromiter(map(index.__getitem__, texts), np.int64, len(texts))
