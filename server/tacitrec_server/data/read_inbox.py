"""Reading a collector's inbox as events.

Anyone can send to a collector, and the operator cannot mend what was sent. So each event is judged by
itself, the operator's options and the catalog. One that does not fit is left out and counted. It never stops
the reading or changes how another is read, and no message quotes it.
"""

import operator
import time
from array import array
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import numpy as np

from tacitrec_server.data.event_rows import EventRows, codes, feedback_of
from tacitrec_server.data.inbox import contributions, is_inbox
from tacitrec_server.data.layout import folded
from tacitrec_server.data.options import ReadOptions
from tacitrec_server.data.table import Reading, name_of, parse_condition
from tacitrec_server.errors import InputError, Option
from tacitrec_shared.format.feedback import Feedback

LATEST_EVENTS = 10_000  # of each contributor. Earlier ones are not read
_DAY = 86_400
_COLUMNS = ("user", "item", "action", "rating", "time")
_COMPARISONS = {"=": operator.eq, "<": operator.lt, ">": operator.gt}

_Row = tuple[str, str, str, float | None, float]  # the columns above, with the time in seconds


def require_items(sources: Sequence[object], has_items: bool) -> None:
    """Raise InputError if a bundle would take its list of items from what strangers sent.

    Args:
        sources: Where the events come from. Only paths are looked at.
        has_items: Whether the operator has given a catalog.
    """
    for source in sources:
        if not has_items and isinstance(source, str | Path) and is_inbox(Path(source)):
            raise InputError(
                f"{source} is an inbox, where anyone can name any item. Give your catalog with --items"
            )


def read_inbox_rows(
    folders: Sequence[Path],
    options: ReadOptions,
    beside: Feedback | None = None,
    item_ids: Collection[str] | None = None,
) -> EventRows:
    """The usable events of these inboxes. Raises InputError for a damaged file or a wrong option.

    Unless the options state a scale, ratings stay as they were sent, for the trainer to choose the scale.

    Args:
        folders: The inboxes.
        options: The operator's options for reading.
        beside: The feedback of any files that are read with these inboxes.
        item_ids: The catalog's ids. Events on other items are left out. With None, which is only for looking
            at an inbox, any id that is plain text counts.
    """
    feedback = _feedback(options, beside)
    actions = {name.lower(): index for index, name in enumerate(feedback.actions)}
    actions |= {name: index for index, name in enumerate(feedback.actions)}
    objection = _objection(options, beside is None, item_ids)
    users: dict[str, int] = {}
    items: dict[str, int] = {}
    user, item, action, ratings, times = array("i"), array("i"), array("i"), array("f"), array("d")
    left_out: Counter[str] = Counter()
    no_weight = f"whose action has no weight. To weigh one, {Option('actions', {'NAME': 1}):pass}"
    for folder in folders:
        for contributor, events in contributions(folder, LATEST_EVENTS):
            for item_id, name, rating, milliseconds in events:
                if options.kind == "clicks" or rating == options.unrated:
                    rating = None
                known = actions.get(name, actions.get(name.lower()))
                why = objection((contributor, item_id, name, rating, milliseconds / 1000))
                if not why and known is None and rating is None:
                    why = no_weight
                if why:
                    left_out[why] += 1
                    continue
                user.append(users.setdefault(contributor, len(users)))
                item.append(items.setdefault(item_id, len(items)))
                action.append(actions.get("click", 0) if known is None else known)
                ratings.append(np.nan if rating is None else rating)
                times.append(milliseconds / 1000)
    user_ids, found_ids = sorted(users), sorted(items)
    pair = codes(list(users), user_ids)[np.asarray(user)] * len(found_ids)
    pair += codes(list(items), found_ids)[np.asarray(item)]
    doubts = [
        f"{name_of(folders)}: left out {count:,} events {why}" for why, count in sorted(left_out.items())
    ]
    total, columns = len(pair) + left_out.total(), {name: name for name in _COLUMNS}
    return EventRows(
        user_ids,
        found_ids,
        pair,
        np.asarray(ratings),
        list(feedback.actions),
        np.asarray(action),
        np.asarray(times),
        np.zeros(len(pair), bool),
        feedback,
        Reading("a collector's inbox", None, None, 0, total, columns, (), {}, (), doubts),
    )


def _feedback(options: ReadOptions, beside: Feedback | None) -> Feedback:
    """The operator's files and options decide it, and nothing in the inbox does."""
    if beside and beside.kind != "clicks":
        return beside
    kind = options.kind or "stars"
    return feedback_of(kind, np.array([1.0, 5.0]), np.array([1, 1]), options)


def _objection(options: ReadOptions, alone: bool, item_ids: Collection[str] | None) -> Callable[[_Row], str]:
    """A function that says why an event is left out, or returns "" for one that is kept.

    It asks the options and not the files' feedback, which one person's ratings in them can change.
    """
    catalog = None if item_ids is None else frozenset(item_ids)
    skips = []
    for condition in options.skip:
        header, sign, value = parse_condition(condition)
        if folded(header) in _COLUMNS:
            skips.append((f"with {condition}", _matcher(_COLUMNS.index(folded(header)), sign, value)))
        elif alone:
            raise InputError(f"--skip names {header!r}. An inbox has {', '.join(_COLUMNS)}")
    low, high = options.scale or (-np.inf, np.inf)
    # An event from the future would make all others look old. It is read once its day has come.
    latest = (time.time() // _DAY + 2) * _DAY

    def objection(row: _Row) -> str:
        _, item_id, _, rating, seconds = row
        if catalog is None and not (item_id.isprintable() and item_id == item_id.strip()):
            return "whose item id is not plain text"
        if catalog is not None and item_id not in catalog:
            return "on items that are not in the catalog"
        if seconds > latest:
            return "dated in the future"
        if rating is not None and options.kind == "counts" and rating < 0:
            return "with a negative count"
        if rating is not None and options.kind != "counts" and not low <= rating <= high:
            return f"with a rating off the scale of {low:g} to {high:g}"
        return next((why for why, matches in skips if matches(row)), "") if skips else ""

    return objection


def _matcher(column: int, sign: str, value: str) -> Callable[[_Row], bool]:
    if _COLUMNS[column] not in ("rating", "time"):
        return lambda row: sign == "=" and row[column] == value
    if not value:
        return lambda row: row[column] is None
    try:
        number = float(value)
    except ValueError:
        return lambda row: False  # no number is equal to this text
    return lambda row: isinstance(cell := row[column], int | float) and bool(_COMPARISONS[sign](cell, number))
