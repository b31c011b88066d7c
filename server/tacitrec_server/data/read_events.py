"""Reading events, from files, data frames, queries and a collector's inbox.

One person's rows may cause or lift a refusal, but they never change how anyone else's rows are read.
"""

import re
from collections.abc import Collection, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.data.event_rows import EventRows, feedback_of, joined, merged
from tacitrec_server.data.events import Events
from tacitrec_server.data.ids import MISSING, PERSON, TOTALS, mostly
from tacitrec_server.data.inbox import is_inbox
from tacitrec_server.data.layout import Row, Schema, folded
from tacitrec_server.data.options import INFER, Kind, Opened, ReadOptions, Sources, listed, name_of
from tacitrec_server.data.parts import Parts, SplitFrame
from tacitrec_server.data.read_inbox import read_inbox_rows
from tacitrec_server.data.scale import looks_like_counts, tally_ratings, unrated_mark
from tacitrec_server.data.table import ITEM_HINTS, ITEM_SPELLINGS, USER_SPELLINGS, Frame
from tacitrec_server.data.times import AROUND_1970, DATE
from tacitrec_server.errors import EmptyInput, InputError, Option
from tacitrec_server.workers import ALONE, Workers
from tacitrec_shared.arrays import Floats, Ints, Mask
from tacitrec_shared.format.feedback import DEFAULT_ACTIONS, Feedback

_STARS = ("rating", "ratings", "stars", "star rating", "user rating", "book rating", "rating value", "score")
_COUNTS = (
    "plays", "playcount", "listencount", "listens", "count", "views", "clicks", "playtime", "hours",
    "hoursplayed", "minutesplayed",
)  # fmt: skip
_ACTIONS = ("action", "event type", "event", "event name", "action type", "interaction", "interaction type")
_TIMES = (
    "timestamp", "datetime", "date", "time", "ts", "event time", "event timestamp", "event date", "epoch",
    "created at", "rated at", "created", "updated at", "unix time", "unix review time", "when",
    "occurred at", "review date", "rating date", "order date", "purchase date",
)  # fmt: skip
_is_amount = re.compile(r"(?i)quantity|qty|units|amount").search  # such a column is negative on a return
_EPOCH = re.compile(r"1\d{9}(\d{3})*(\.\d+)?|20\d\d[01]\d[0-3]\d")
_FEEDBACK = re.compile(rf"(?i)-?\d{{1,3}}([.,]\d)?|({'|'.join(DEFAULT_ACTIONS)}|play|buy|add|cart)\w*")
_LARGEST = 1e14  # of a rating or count; Feedback refuses ten times this
# What the third column of a file with no header holds, by the look of its cells.
_THIRD = {"time": r".*\d[-/.]\w+[-/.]\d.*|\d{9}.*", "action": r"[^-+.,\d\s]\D*|[A-Za-z]\w*"}


def _unnamed(rows: Sequence[Row]) -> Sequence[str]:
    """User, item, rating, time, unless the third column plainly holds times or actions."""
    third = [row[2] for row in rows if row[2:] and row[2] not in MISSING]
    name = next((name for name, form in _THIRD.items() if mostly(re.compile(form), third)), "rating")
    return list(dict.fromkeys(("user", "item", name, "time")))


EVENT_COLUMNS = Schema(
    required={"user": USER_SPELLINGS, "item": ITEM_SPELLINGS},
    optional={
        "rating": (*_STARS, "rate", "overall", "vote", "liked", *_COUNTS, "weight"),
        "action": (*_ACTIONS, "behavior", "behaviour", "behavior type", "activity", "activity type"),
        "time": _TIMES,
        "clock": ("time", "time of day"),  # beside a column of dates
    },
    unnamed=_unnamed,
    hints={
        "user": rf".*({PERSON}).{{0,7}}(id|no|number|key|token|hash)|.*email(address)?"
        r"|(anonymous|distinct)id",
        "item": ITEM_HINTS,
        "rating": r".*(rating|stars|score)|(event|action)value",
        "time": r".*(dat|time|stamp).*|.*(at|ts)",
    },
    personal=True,
)


def read_events(
    path: Sources,
    options: ReadOptions = INFER,
    progress: Progress = quiet,
    *,
    item_ids: Collection[str] | None = None,
) -> Events:
    """One event for each user and item, with ids sorted as text.

    Args:
        path: A source or a list of them, as for `train`, or an inbox.
        options: How to read the files, as a `ReadOptions`.
        progress: A function called with each step and warning, as text.
        item_ids: The catalog's ids. An inbox's events on other items are left out as they are read.

    Raises:
        InputError: At the first bad row. It is an `EmptyInput` if there are no rows and no inbox.
    """
    rows = read_event_rows(path, options, item_ids)
    _report(events := merged(rows), listed(path), len(rows.pair), rows.reading.doubts, progress)
    return events


def read_parts(
    paths: Sequence[Path], options: ReadOptions, progress: Progress = quiet, workers: Workers = ALONE
) -> Parts:
    """As `read_events`, for files and folders of any size. Every one of the `workers` must call it."""
    with workers.together():
        frame = SplitFrame(paths, EVENT_COLUMNS, options, keep=_is_amount, skip=options.skip, workers=workers)
    with frame:
        parts = Parts(frame.split(lambda part: merged(_rows(part, options)), workers), workers)
        _report(parts, paths, frame.rows, frame.conclude(workers), progress)
    return parts


def _report(
    events: Events | Parts, sources: Sequence[Opened], rows: int, doubts: Sequence[str], progress: Progress
) -> None:
    if not len(events) and not any(isinstance(each, Path) and is_inbox(each) for each in sources):
        if not rows:
            raise EmptyInput(f"{name_of(sources)}: the file has a header and no events")
        raise InputError(f"{name_of(sources)}: every row weighs 0, so there are no events")
    size = f"{len(events):,} events by {len(events.user_ids):,} users on {len(events.item_ids):,} items"
    progress(f"Read {size}: {describe_feedback(events.feedback)}")
    for doubt in doubts:
        progress(f"Warning: {doubt}")


def read_event_rows(
    path: Sources, options: ReadOptions, item_ids: Collection[str] | None = None, lenient: bool = False
) -> EventRows:
    """As `read_events`, before merging. If `lenient`, a bad row is noted and raises nothing."""
    inboxes = [each for each in listed(path) if isinstance(each, Path) and is_inbox(each)]
    rows = None
    if files := [each for each in listed(path) if not (isinstance(each, Path) and each in inboxes)]:
        with (
            suppress(EmptyInput) if inboxes else nullcontext(),
            Frame(
                files, EVENT_COLUMNS, options, lenient=lenient, keep=_is_amount, skip=options.skip
            ) as frame,
        ):
            rows = _rows(frame, options)
    if rows is None:
        rows = read_inbox_rows(inboxes, options, None, item_ids)
        return replace(rows, stated_counts=options.kind == "counts")
    return joined(rows, read_inbox_rows(inboxes, options, rows.feedback, item_ids)) if inboxes else rows


def _rows(frame: Frame, options: ReadOptions) -> EventRows:
    _check_unnamed(frame, options)
    (user_ids, user), (item_ids, item) = _ids(frame, "user"), _ids(frame, "item")
    pair = user.astype(np.int64) * len(item_ids) + item
    del user, item
    acted = ~frame.is_empty("action", MISSING) if frame.has("action") else np.zeros(len(frame), bool)
    rating, marked = np.full(len(frame), np.nan, np.float32), np.zeros(len(frame), bool)
    counted = frame.has("rating") and folded(frame.header("rating")) in _COUNTS
    counted &= not (options.kind or options.scale)
    if counted and frame.has("rating", "action"):
        counted = False  # a count of dislikes is no sign of interest
        advice = f"To use the counts, {Option('kind', 'counts'):pass}"
        frame.refuse(~acted & ~frame.lacks("action"), f"is empty. {advice}", "action")
        frame.doubt(f"the actions are used. {advice}")
    elif frame.has("rating") and options.kind != "clicks":
        rating = frame.numbers("rating", optional=acted | frame.lacks("rating"))
        frame.refuse(np.abs(rating) > _LARGEST, "is too large", "rating")
        marked = rating == options.unrated
        rating[frame.bad | marked] = np.nan
        rating = rating.astype(np.float32)
    kind = "counts" if counted else options.kind or ("stars" if options.scale else None)
    feedback = _feedback(frame, pair, rating, acted, kind, options)
    actions, action = _actions(frame, acted, np.isnan(rating) & ~marked, feedback)
    if frame.has("time") and frame.has("clock"):
        frame.join_clock("time", "clock")
    time = frame.times("time") if frame.has("time") else None
    time = None if time is None or np.isnan(time).all() else time
    _suggest_columns(frame, time, options)
    columns = pair, rating, actions, action, time, frame.bad
    return EventRows(user_ids, item_ids, *columns, feedback, frame.reading(), kind == "counts")


def describe_feedback(feedback: Feedback) -> str:
    """What the ratings were taken to be, in words."""
    if feedback.kind == "stars":
        return f"ratings from {feedback.low:g} to {feedback.high:g}, liked from {feedback.like:g}"
    if feedback.kind == "counts":
        return f"counts, read as strength of interest (typically {feedback.typical_count:g})"
    return "clicks or actions, with no ratings"


def _check_unnamed(frame: Frame, options: ReadOptions) -> None:
    """With no header the first rows name the columns, so a row that would name them otherwise is refused."""
    if frame.reading().header_row or not frame.header("user").startswith("column "):
        return
    for name in {"rating", *_THIRD}.difference(options.columns):
        if frame.has(name) and frame.header(name) == "column 3":
            others = "|".join(form for other, form in _THIRD.items() if name in ("rating", other))
            odd = (frame.matches(name, others) == (name == "rating")) & ~frame.is_empty(name, MISSING)
            advice = f"If it is right, {EVENT_COLUMNS.option(name, '3'):pass}"
            frame.refuse(odd, f"is unlike the first rows. {advice}", name)


def _suggest_columns(frame: Frame, time: "Floats | None", options: ReadOptions) -> None:
    """Warn of an ignored column whose header or first cells plainly hold what the events lack."""
    samples = {name: cells for name, cells in frame.samples.items() if cells}
    dated = [name for name, cells in samples.items() if all(map(DATE.fullmatch, cells))]
    dated += [name for name in EVENT_COLUMNS.likely("time", samples) if mostly(_EPOCH, samples[name])]
    if time is None and dated and "time" not in options.columns:
        finest = max(dated, key=lambda name: (len(set(samples[name])), len(samples[name][0])))
        frame.doubt(f"if {finest!r} holds the times, {EVENT_COLUMNS.option('time', finest):pass}")
    if time is not None and np.mean(time < AROUND_1970) > 0.5 and not options.time_unit:
        frame.doubt(f"the times lie around 1970. If they are none, {EVENT_COLUMNS.option('time', ''):pass}")
    if not (frame.has("rating") or options.kind or "rating" in options.columns):
        others = [name for name, cells in samples.items() if mostly(_FEEDBACK, cells)]
        if rated := EVENT_COLUMNS.likely("rating", samples):
            frame.doubt(f"if {rated[0]!r} holds the ratings, {EVENT_COLUMNS.option('rating', rated[0]):pass}")
        elif others and not frame.has("action"):
            advice = f"If {others[0]!r} holds ratings or actions, name it with {Option('columns')}"
            frame.doubt(f"every row is read as a click. {advice}. {Option('kind', 'clicks')} confirms it")
    for name in filter(_is_amount, frame.other_columns):
        if returns := np.count_nonzero(frame.try_numbers_of({name: ""})[0].values < 0):
            advice = f"If they are returns, {Option('skip', [f'{name}<0']):pass}"
            frame.doubt(f"{returns:,} rows with a negative {name!r} count as interest. {advice}")


def _ids(frame: Frame, name: str) -> tuple[list[str], Ints]:
    ids, codes = frame.distinct(name)
    if ids == [""]:
        other = [*EVENT_COLUMNS.likely(name, filter(frame.samples.get, frame.samples)), "HEADER"][0]
        advice = f"If another column holds the {name}s, {EVENT_COLUMNS.option(name, other):pass}"
        frame.refuse(codes == 0, f"{frame.header(name)!r} is empty throughout. {advice}")
    elif ids[:1] == [""]:
        advice = f"To leave such rows out, {Option('skip', [f'{name}=']):pass}"
        frame.refuse(codes == 0, f"is empty. {advice}", name)
    if len(codes) > 1 and ids[codes[-1]].casefold() in TOTALS and codes[-1] not in codes[:-1]:
        frame.refuse(codes == codes[-1], "looks like a row of totals. Delete it", name)
    if len(ids) == len(codes) > 2 and (name == "user" or frame.header(name).startswith("column ")):
        frame.doubt(f"there is one row for every {name}. {Option('columns')} names another column")
    return ids, codes


def _feedback(
    frame: Frame, pair: Ints, rating: Floats, acted: Mask, stated: Kind | None, options: ReadOptions
) -> Feedback:
    """What the ratings are, with the rows that do not fit refused."""
    values, counts = tally_ratings(pair, rating) if frame.has("rating") else (rating[:0], pair[:0])
    kind: Kind = stated or "stars"
    if options.kind in ("stars", "counts") and not frame.has("rating"):
        raise InputError(f"{frame.path}: no {kind}. {EVENT_COLUMNS.option('rating', 'HEADER'):Pass}")
    if not len(values):
        kind = "clicks"
    elif not stated and len(values) == 1 and not (acted & np.isnan(rating)).any():
        kind = "clicks"
        frame.doubt(f"the ratings are all equal, so every row is a click. For stars, {Option('scale'):pass}")
    elif not stated and looks_like_counts(values, counts):
        kind = "counts"
        frame.doubt(f"the ratings look like counts, such as plays. For stars, {Option('kind', 'stars'):pass}")

    feedback = feedback_of(kind, values, counts, options)
    low, high = feedback.low, feedback.high
    if kind == "stars" and (off := (rating < np.float32(low)) | (rating > np.float32(high))).any():
        wider = Option("scale", (min(low, float(np.floor(values[0]))), max(high, float(np.ceil(values[-1])))))
        unrated = Option("unrated", float(f"{rating[off][0]:g}"))
        advice = f"If it means no rating, {unrated:pass}. Else use {wider} or {Option('kind', 'counts')}"
        frame.refuse(off, f"is off the scale of {low:g} to {high:g}. {advice}", "rating")
    elif kind == "stars" and not options.scale and (mark := unrated_mark(values, counts)) is not None:
        frame.doubt(f"{mark:g} is read as a rating. If it means no rating, {Option('unrated', mark):pass}")
    elif kind == "counts":
        advice = f"If it is a return, {Option('skip', ['rating<0']):pass}"
        frame.refuse(rating < 0, f"is a negative count. {advice}", "rating")
    return feedback


def _actions(frame: Frame, acted: Mask, unrated: Mask, feedback: Feedback) -> tuple[list[str], Ints]:
    """The actions under the names that `feedback` knows them by, and each row's index among them."""
    if not frame.has("action"):
        return ["click"], np.zeros(len(frame), np.int8)
    written, codes = frame.distinct("action")
    by_case = {name.lower(): name for name in feedback.actions}
    names = [name if name in feedback.actions else by_case.get(name.lower(), "") for name in written]
    if not frame.has("rating"):
        frame.refuse(~acted & ~frame.lacks("action"), "is empty", "action")
    if (unknown := np.array([not name for name in names], bool)[codes] & acted & unrated).any():
        weights = {written[code][:200]: 1 for code in np.unique(codes[unknown])[:9]}
        advice = f"If it is worth a click, {Option('actions', weights):pass}"
        advice += " (0 ignores it, 2 is a purchase, below 0 a dislike)"
        rated = [] if frame.has("rating") else EVENT_COLUMNS.likely("rating", frame.samples)
        if rated and re.search(r"(?i)rat(e|ing)|review|score|star", " ".join(weights)):
            advice = f"If {rated[0]!r} holds its rating, {EVENT_COLUMNS.option('rating', rated[0]):pass}"
        frame.refuse(unknown, f"has no weight. {advice}", "action")
    return [name or "click" for name in names], codes.astype(np.min_scalar_type(len(names)))
