"""What `tacitrec check` finds: how the files were read, what they hold, and what would stop training."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import SupportsInt

import numpy as np

from tacitrec_server.data.event_rows import merged
from tacitrec_server.data.options import INFER, ReadOptions, Source, Sources, name_of
from tacitrec_server.data.read_catalog import catalog_of, open_items, refuse_oversized
from tacitrec_server.data.read_events import read_event_rows
from tacitrec_server.data.table import Reading
from tacitrec_shared.format.catalog import EARLIEST, NEVER
from tacitrec_shared.format.feedback import Feedback

_TYPES: Mapping[type, str] = {bool: "true or false", float: "number", tuple: "list"}


@dataclass(frozen=True)
class CatalogCheck:
    """What the items file holds, and how it was read."""

    items: int
    tags: int
    missing_items: int  # in the events, and not here
    column_types: Mapping[str, str]
    reading: Reading


@dataclass(frozen=True)
class Check:
    """`events` counts distinct pairs of a user and an item, those of `bad_rows` included."""

    events: int
    users: int
    items: int
    bad_rows: int
    repeat_share: float  # of the distinct rows, those that repeat an earlier pair
    feedback: Feedback
    actions: Mapping[str, int]  # rows of each action
    first_time: str | None
    last_time: str | None
    reading: Reading
    catalog: CatalogCheck | None
    warnings: Sequence[str]
    refused: bool  # by training, as the files stand
    reasons: Sequence[str]  # those of the warnings for which it is


def check_files(events: Sources, items: Source | None = None, options: ReadOptions = INFER) -> Check:
    """Raises `InputError` only if a file's columns cannot be read. Bad rows become warnings."""
    if items is not None:
        refuse_oversized(items, options)  # before a long log is read
    rows = read_event_rows(events, options, lenient=True)
    reasons, doubts = list(rows.reading.problems), list(rows.reading.doubts)
    if not (usable := merged(rows)) and not reasons:
        reasons.append(f"{name_of(events)}: there are no events, or none that weighs more than 0")
    pairs, _ = np.unique(rows.pair, return_counts=True)  # which sorts; hashing is far slower
    user, item = np.divmod(pairs, max(len(rows.item_ids), 1))
    named = (user >= ("" in rows.user_ids[:1])) & (item >= ("" in rows.item_ids[:1]))  # "" sorts first
    item_ids = set(rows.item_ids) - {""}

    catalog = None
    if items is not None:
        with open_items(items, options, usable) as frame:
            listed, reading = catalog_of(frame, options, usable), frame.reading()
        missing = sorted(item_ids.difference(listed.ids))
        types = {name: _kind(column) for name, column in listed.columns.items()}
        catalog = CatalogCheck(len(listed), len(set().union(*set(listed.tags))), len(missing), types, reading)
        reasons, doubts = [*reasons, *reading.problems], [*doubts, *reading.doubts]
        if missing:
            lack = f"it lacks {len(missing):,} of the {len(item_ids):,} items in the events, such as"
            said = reasons if len(missing) == len(item_ids) else doubts
            said.append(f"{name_of(items)}: {lack} {missing[0]!r}. Their events are left out")

    actions: Counter[str] = Counter()
    tally = np.bincount(rows.action[np.isnan(rows.rating) & ~rows.bad])
    for name, count in zip(rows.actions, tally.tolist(), strict=False):
        actions[name] += count
    first, last = (None if rows.time is None else _iso(end(rows.time)) for end in (np.nanmin, np.nanmax))
    return Check(
        events=int(named.sum()),
        users=len(set(rows.user_ids) - {""}),
        items=len(item_ids),
        bad_rows=int(rows.bad.sum()),
        repeat_share=usable.repeat_share,
        feedback=rows.feedback,
        actions=dict(+actions),
        first_time=first,
        last_time=last,
        reading=rows.reading,
        catalog=catalog,
        warnings=[*reasons, *doubts],
        refused=bool(reasons),
        reasons=reasons,
    )


def _kind(column: Sequence[object]) -> str:
    return next((_TYPES[kind] for kind in set(map(type, column)) if kind in _TYPES), "text")


def _iso(seconds: SupportsInt) -> str:
    since = timedelta(seconds=min(max(int(seconds), EARLIEST), NEVER))
    return (datetime(1970, 1, 1, tzinfo=UTC) + since).isoformat()
