"""Reading a collector's inbox as events.

Anyone can send to a collector, and the operator cannot mend what was sent. So a row that would stop the
reading of a file is left out here, with a warning.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tacitrec_server.data.event_rows import EventRows, codes, feedback_of
from tacitrec_server.data.inbox import contributions
from tacitrec_server.data.layout import folded
from tacitrec_server.data.options import Kind, ReadOptions, flag
from tacitrec_server.data.scale import looks_like_counts, tally_ratings
from tacitrec_server.data.table import Reading, name_of, parse_condition
from tacitrec_server.errors import InputError
from tacitrec_shared.arrays import Array, Floats, Ints, Mask
from tacitrec_shared.format.feedback import Feedback

_DAY = 86_400
_COLUMNS = ("user", "item", "action", "rating", "time")
_RATERS_SHARE = 0.02  # of the contributors. Fewer do not turn a log of clicks into one of stars


@dataclass(frozen=True)
class _Text:
    """A column of text: its distinct values, sorted, and each row's index among them."""

    values: list[str]
    index: Ints

    @classmethod
    def of(cls, values: Sequence[str], index: Ints) -> "_Text":
        """Without the values that no row has."""
        used = np.flatnonzero(np.bincount(index, minlength=len(values)))
        names = [values[number] for number in used.tolist()]
        number = np.zeros(len(values), np.int64)
        number[used] = codes(names, ordered := sorted(names))
        return cls(ordered, number[index])

    def take(self, rows: Mask) -> "_Text":
        return self.of(self.values, self.index[rows])


def read_inbox_rows(
    folders: Sequence[Path], options: ReadOptions, beside: Feedback | None = None
) -> EventRows:
    """`beside` is the feedback of the files that are read with these inboxes. Raises `InputError`."""
    user, item, action, rating, times = _read(folders)
    total, doubts = len(rating), []
    kept = np.ones(total, bool)

    def leave_out(rows: Mask, why: str) -> None:
        if count := np.count_nonzero(rows & kept):
            doubts.append(f"{name_of(folders)}: left out {count:,} events {why}")
            kept[rows] = False

    columns = dict(zip(_COLUMNS, (user, item, action, rating, times), strict=True))
    for condition in options.skip:
        header, sign, value = parse_condition(condition)
        if (column := columns.get(folded(header))) is not None:
            leave_out(_matches(column, sign, value), f"with {condition}")  # type: ignore[arg-type]
        elif beside is None:
            raise InputError(
                f"{name_of(folders)}: --skip names {header!r}. An inbox has {', '.join(_COLUMNS)}"
            )

    rating[rating == options.unrated] = np.nan
    rated = kept & ~np.isnan(rating)
    pair = user.index * len(item.values) + item.index
    few = len(np.unique(user.index[rated])) < _RATERS_SHARE * len(user.values)
    feedback = _feedback(*tally_ratings(pair[rated], rating[rated]), few, options, beside)
    if feedback.kind == "clicks":
        if rated.any() and not options.kind:
            doubts.append(f"{name_of(folders)}: its ratings are not used. To use them, pass --scale LO HI")
        rating[:] = np.nan
    elif feedback.kind == "counts":
        leave_out(rating < 0, "with a negative count")
    else:
        off = (rating < np.float32(feedback.low)) | (rating > np.float32(feedback.high))
        leave_out(off, f"with a rating off the scale of {feedback.low:g} to {feedback.high:g}")

    by_case = {name.lower(): name for name in feedback.actions}
    known = np.array([name.lower() in by_case for name in action.values], bool)
    if (unknown := kept & np.isnan(rating) & ~known[action.index]).any():
        commonest = action.values[np.bincount(action.index[unknown]).argmax()]
        advice = f"If it is worth a click, pass {flag('action', f'{commonest}=1')}"
        leave_out(unknown, f"whose action has no weight, such as {commonest!r}. {advice}")

    # Otherwise one device's wrong clock would make every other event look old.
    latest = (time.time() // _DAY + 1) * _DAY
    if ahead := np.count_nonzero(kept & (times > latest + _DAY)):
        doubts.append(f"{name_of(folders)}: {ahead:,} events are dated in the future, and count as today's")
    times = np.where(times > latest + _DAY, latest - _DAY, times)

    user, item, action = (column.take(kept) for column in (user, item, action))
    actions = [
        name if name in feedback.actions else by_case.get(name.lower(), "click") for name in action.values
    ]
    return EventRows(
        user.values,
        item.values,
        user.index * len(item.values) + item.index,
        rating[kept],
        actions,
        action.index,
        times[kept] if kept.any() else None,
        np.zeros(len(user.index), bool),
        feedback,
        Reading("a collector's inbox", None, None, 0, total, {c: c for c in _COLUMNS}, (), {}, (), doubts),
    )


def _read(folders: Sequence[Path]) -> tuple[_Text, _Text, _Text, Floats, Floats]:
    numbers: tuple[dict[str, int], ...] = {}, {}, {}
    users, items, actions = numbers
    tables = [np.zeros((0, 5))]
    for contributor, events in (found for folder in folders for found in contributions(folder)):
        user = users.setdefault(contributor, len(users))
        rows = [
            (user, items.setdefault(item, len(items)), actions.setdefault(action, len(actions)), rating, time)
            for item, action, rating, time in events
        ]
        tables.append(np.array(rows, np.float64))
    table = np.concatenate(tables)
    user_ids, item_ids, names = (
        _Text.of(list(values), table[:, column].astype(np.int64)) for column, values in enumerate(numbers)
    )
    return user_ids, item_ids, names, table[:, 3].astype(np.float32), table[:, 4] / 1000


def _matches(column: "_Text | Floats", sign: str, value: str) -> Mask:
    rows: Array
    if isinstance(column, _Text):
        rows = np.array([sign == "=" and each == value for each in column.values], bool)[column.index]
    elif not value:
        rows = np.isnan(column)
    else:
        rows = {"=": np.equal, "<": np.less, ">": np.greater}[sign](column, float(value))
    return rows


def _feedback(
    values: Floats, counts: Ints, few: bool, options: ReadOptions, beside: Feedback | None
) -> Feedback:
    """What the ratings are, from the distinct `values`. The operator's flags and files speak first."""
    if beside and beside.kind != "clicks":
        return beside
    kind: Kind
    if not len(values) or (few and not (options.kind or options.scale)):
        kind = "clicks"
    elif options.kind or options.scale:
        kind = options.kind or "stars"
    else:
        kind = "counts" if looks_like_counts(values, counts) else "stars"
    return feedback_of(kind, values, counts, options)
