"""Reading events, from files and from a collector's inbox."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.data.event_rows import EventRows, feedback_of, joined
from tacitrec_server.data.events import Events, Log, merge
from tacitrec_server.data.ids import MISSING, TOTALS
from tacitrec_server.data.inbox import is_inbox
from tacitrec_server.data.layout import Row, Schema, folded
from tacitrec_server.data.options import INFER, Kind, Paths, ReadOptions, flag
from tacitrec_server.data.read_inbox import read_inbox_rows
from tacitrec_server.data.scale import looks_like_counts, tally_ratings, unrated_mark
from tacitrec_server.data.table import ITEM_SPELLINGS, USER_SPELLINGS, Frame, name_of
from tacitrec_server.errors import InputError
from tacitrec_shared.arrays import Floats, Ints, Mask
from tacitrec_shared.format.feedback import Feedback

_STARS = ("rating", "ratings", "stars", "star rating", "user rating", "book rating", "rating value", "score")
_COUNTS = ("plays", "playcount", "listencount", "listens", "count", "views", "clicks", "playtime")
_ACTIONS = ("action", "event type", "event", "event name", "action type", "interaction", "interaction type")
_TIMES = (
    "timestamp", "datetime", "date", "time", "ts", "event time", "event timestamp", "event date", "epoch",
    "created at", "rated at", "created", "updated at", "unix time", "unix review time", "when",
    "occurred at", "review date", "rating date", "order date", "purchase date",
)  # fmt: skip
_TIME_WORDS = re.compile(r"(date|time|timestamp|[ _](at|on))$", re.IGNORECASE)
_RATING_WORDS = re.compile(r"(?i)(rating|stars|score|value)$")
_is_amount = re.compile(r"(?i)quantity|qty|units|amount").search  # such a column is negative on a return
_EARLIEST = 1e8  # seconds, or 1973. Smaller numbers are more likely prices or ranks than times
_LARGEST = 1e14  # of a rating or count; Feedback refuses ten times this


def _unnamed(rows: Sequence[Row]) -> Sequence[str]:
    """User, item, rating, time, unless the third column plainly holds actions or times."""
    third = [row[2] for row in rows if row[2:] and row[2]]
    if sum(bool(re.search(r"\d[-/.]\w+[-/.]\d|^\d{9}", cell)) for cell in third) > len(third) / 2:
        return "user", "item", "time"
    if sum(cell[0].isalpha() and cell not in MISSING for cell in third) > len(third) / 2:
        return "user", "item", "action", "time"
    return "user", "item", "rating", "time"


EVENT_COLUMNS = Schema(
    required={"user": USER_SPELLINGS, "item": ITEM_SPELLINGS},
    optional={
        "rating": (*_STARS, "rate", "overall", "vote", "liked", *_COUNTS, "weight"),
        "action": (*_ACTIONS, "behavior", "behaviour", "behavior type", "activity", "activity type"),
        "time": _TIMES,
        "clock": ("time", "time of day"),  # beside a column of dates
    },
    unnamed=_unnamed,
)


def read_events(path: Paths, options: ReadOptions = INFER, progress: Progress = quiet) -> Events:
    """One event for each user and item, with ids sorted as text. Raises `InputError` at the first bad row."""
    rows = read_event_rows(path, options)
    if not len(rows.pair):
        doubts = "".join(f". {doubt}" for doubt in rows.reading.doubts)
        if all(map(is_inbox, _listed(path))):
            raise InputError(f"{name_of(path)}: the inbox has no events to learn from{doubts}")
        raise InputError(f"{name_of(path)}: the file has a header and no events")
    events = merged(rows)
    if not len(events):
        raise InputError(f"{name_of(path)}: every row weighs 0, so there are no events")
    progress(
        f"Read {len(events):,} events by {len(events.user_ids):,} users on {len(events.item_ids):,} items: "
        + describe_feedback(rows.feedback)
    )
    for doubt in rows.reading.doubts:
        progress(f"Warning: {doubt}")
    return events


def read_event_rows(path: Paths, options: ReadOptions = INFER, *, lenient: bool = False) -> EventRows:
    """The rows before merging. Raises `InputError`, though not for a bad row if `lenient`."""
    files = [each for each in _listed(path) if not is_inbox(each)]
    inboxes = [each for each in _listed(path) if is_inbox(each)]
    if not files:
        return read_inbox_rows(inboxes, options)
    rows = _read_file_rows(files, options, lenient)
    return joined(rows, read_inbox_rows(inboxes, options, rows.feedback)) if inboxes else rows


def _listed(path: Paths) -> list[Path]:
    return [Path(path)] if isinstance(path, str | Path) else list(map(Path, path))


def _read_file_rows(path: Paths, options: ReadOptions, lenient: bool) -> EventRows:
    with Frame(path, EVENT_COLUMNS, options, lenient=lenient, keep=_is_amount, skip=options.skip) as frame:
        user_ids, user = _ids(frame, "user")
        item_ids, item = _ids(frame, "item")
        pair = user.astype(np.int64) * len(item_ids) + item
        del user, item
        acted = ~frame.is_empty("action", MISSING) if frame.has("action") else np.zeros(len(frame), bool)
        has_ratings = frame.has("rating") and options.kind != "clicks"
        if has_ratings and acted.any() and not options.kind and folded(frame.header("rating")) in _COUNTS:
            has_ratings = False  # a count of dislikes is no sign of interest
            frame.doubt("the actions are used, not the counts. For those, pass --kind counts")
        rating, marked = np.full(len(frame), np.nan, np.float32), np.zeros(len(frame), bool)
        if has_ratings:
            rating = frame.numbers("rating", optional=acted)
            frame.refuse(np.abs(rating) > _LARGEST, "is too large", "rating")
            marked = rating == options.unrated
            rating = np.where(frame.bad | marked, np.nan, rating).astype(np.float32)
        feedback = _feedback(frame, pair, rating, acted, options)
        if feedback.kind == "clicks":
            rating[:] = np.nan
        actions, action = _actions(frame, acted, np.isnan(rating) & ~marked, feedback)
        if frame.has("time") and frame.has("clock"):
            frame.join_clock("time", "clock")
        time = frame.times("time") if frame.has("time") else None
        time = None if time is None or np.isnan(time).all() else time
        _doubt_columns(frame, feedback, options)
        if time is not None and np.mean(time < _EARLIEST) > 0.5:
            frame.doubt("the times lie around 1970. If that column holds no times, pass --column time=")
        return EventRows(
            user_ids, item_ids, pair, rating, actions, action, time, frame.bad, feedback, frame.reading()
        )


def describe_feedback(feedback: Feedback) -> str:
    """What the ratings were taken to be, in words."""
    if feedback.kind == "stars":
        return f"ratings from {feedback.low:g} to {feedback.high:g}, liked from {feedback.like:g}"
    if feedback.kind == "counts":
        return f"counts, read as strength of interest (typically {feedback.typical_count:g})"
    return "clicks or actions, with no ratings"


def _doubt_columns(frame: Frame, feedback: Feedback, options: ReadOptions) -> None:
    """Guesses that the operator should know of, each with the flag that overrules it."""
    others, chosen = frame.other_columns, {*frame.reading().columns, *options.columns}
    for name, words in (("time", _TIME_WORDS), ("rating", _RATING_WORDS)):
        if name not in chosen and (header := next(filter(words.search, others), None)):
            frame.doubt(f"if {header!r} holds the {name}s, pass {EVENT_COLUMNS.flag(name, header)}")
            chosen.add(name)
    if others and not {"rating", "action"} & chosen and not options.kind:
        frame.doubt(
            "no column of ratings or actions was recognized, so every row is a click. "
            f"If one of {', '.join(map(repr, others[:8]))} holds them, name it with --column. "
            "If none does, --kind clicks says so"
        )
    for name in filter(_is_amount, others):
        if returns := np.count_nonzero(frame.try_numbers(name).values < 0):
            advice = f"If they are returns, pass {flag('skip', f'{name}<0')}"
            frame.doubt(f"{returns:,} rows with a negative {name!r} count as interest. {advice}")
    if options.kind is None and frame.has("rating"):
        if feedback.kind == "clicks" and not frame.has("action") and not frame.bad.all():
            frame.doubt("the ratings are all equal, so every row is a click. For stars, pass --scale")
        if feedback.kind == "counts" and folded(frame.header("rating")) not in _COUNTS:
            frame.doubt("the ratings look like counts, such as plays. For stars, pass --kind stars")


def _ids(frame: Frame, name: str) -> tuple[list[str], Ints]:
    ids, codes = frame.distinct(name)
    if ids[:1] == [""]:
        frame.refuse(codes == 0, f"is empty. To leave such rows out, pass {flag('skip', f'{name}=')}", name)
    if len(codes) > 1 and ids[codes[-1]].casefold() in TOTALS and codes[-1] not in codes[:-1]:
        frame.refuse(codes == codes[-1], "looks like a row of totals. Delete it", name)
    if len(ids) == len(codes) > 2 and (name == "user" or frame.header(name).startswith("column ")):
        frame.doubt(f"there is one row for every {name}. If that is another column, name it with --column")
    return ids, codes


def _feedback(frame: Frame, pair: Ints, rating: Floats, acted: Mask, options: ReadOptions) -> Feedback:
    """What the ratings are, with the rows that do not fit refused."""
    rated = ~np.isnan(rating)
    values, counts = tally_ratings(pair[rated], rating[rated])
    kind: Kind
    if not len(values):
        if options.kind in ("stars", "counts") and not frame.has("rating"):
            raise InputError(f"{frame.path}: --kind {options.kind} needs --column rating=HEADER")
        kind = "clicks"
    elif options.kind or options.scale:
        kind = options.kind or "stars"
    elif len(values) == 1 and not (acted & ~rated).any():
        kind = "clicks"
    elif folded(frame.header("rating")) in _COUNTS or looks_like_counts(values, counts):
        kind = "counts"
    else:
        kind = "stars"

    feedback = feedback_of(kind, values, counts, options)
    low, high = feedback.low, feedback.high
    if kind == "stars":
        off = (rating < np.float32(low)) | (rating > np.float32(high))
        if off.any():
            wider = f"--scale {min(low, np.floor(values[0])):.15g} {max(high, np.ceil(values[-1])):.15g}"
            advice = f"If it is right, pass {wider}. If it means no rating, pass --unrated {rating[off][0]:g}"
            frame.refuse(off, f"is off the scale of {low:g} to {high:g}. {advice}", "rating")
        elif not options.scale and (mark := unrated_mark(values, counts)) is not None:
            frame.doubt(f"{mark:g} is read as a rating. If it means no rating, pass --unrated {mark:g}")
    if kind == "counts":
        frame.refuse(rating < 0, "is a negative count. If it is a return, pass --skip 'rating<0'", "rating")
    return feedback


def _actions(frame: Frame, acted: Mask, unrated: Mask, feedback: Feedback) -> tuple[list[str], Ints]:
    """The actions under the names that `feedback` knows them by, and each row's index among them."""
    if not frame.has("action"):
        return ["click"], np.zeros(len(frame), np.int8)
    written, codes = frame.distinct("action")
    by_case = {name.lower(): name for name in feedback.actions}
    names = [name if name in feedback.actions else by_case.get(name.lower(), "") for name in written]
    if not frame.has("rating"):
        frame.refuse(~acted, "is empty", "action")
    unknown = np.array([not name for name in names], bool)[codes] & acted & unrated
    if unknown.any():
        flags = " ".join(flag("action", f"{written[code][:200]}=1") for code in np.unique(codes[unknown])[:9])
        advice = f"If it is worth a click, pass {flags} (0 ignores it, 2 is a purchase, below 0 a dislike)"
        header = next(filter(_RATING_WORDS.search, frame.other_columns), "")
        if header and not frame.has("rating") and re.search(r"(?i)rat(e|ing)|review|score|star", flags):
            advice = f"If {header!r} holds its rating, pass {EVENT_COLUMNS.flag('rating', header)}"
        frame.refuse(unknown, f"has no weight. {advice}", "action")
    return [name or "click" for name in names], codes


def merged(rows: EventRows) -> Events:
    """The events of the rows that are not bad."""
    feedback = rows.feedback
    levels, weights = np.array([*map(feedback.of_action, rows.actions)], np.float32).reshape(-1, 2).T
    # An ignored action and a count of nothing are no sign of interest, so they are not events.
    silent = rows.bad | np.where(
        np.isnan(rows.rating), (weights == 0)[rows.action], (rows.rating == 0) & (feedback.kind == "counts")
    )
    kept = ~silent if silent.any() else slice(None)
    user_ids, user = _in_use(rows.user_ids, rows.pair[kept] // len(rows.item_ids))
    item_ids, item = _in_use(rows.item_ids, rows.pair[kept] % len(rows.item_ids))
    rating = rows.rating[kept]
    level, weight = feedback.of_ratings(rating)
    for column, of_action in ((level, levels), (weight, weights)):
        np.copyto(column, of_action[rows.action[kept]], where=np.isnan(rating))
    time = None if rows.time is None else rows.time[kept]
    return merge(user_ids, item_ids, Log(user, item, level, weight, rating, time), feedback)


def _in_use(ids: Sequence[str], codes: Ints) -> tuple[list[str], Ints]:
    used = np.bincount(codes, minlength=len(ids)) > 0
    return [ids[code] for code in np.flatnonzero(used).tolist()], (np.cumsum(used, dtype=np.int32) - 1)[codes]
