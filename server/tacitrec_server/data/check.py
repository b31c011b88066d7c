"""What `tacitrec check` finds: how the files were read, what they hold, and what would stop training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from tacitrec_server.data.options import INFER, ReadOptions
from tacitrec_server.data.read_catalog import read_catalog_rows
from tacitrec_server.data.read_events import EventRows, doubts, read_event_rows
from tacitrec_server.data.table import Reading
from tacitrec_shared.format.feedback import Feedback

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TYPES: Mapping[type, str] = {bool: "true or false", float: "number"}


@dataclass(frozen=True)
class CatalogCheck:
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
    feedback: Feedback
    actions: Mapping[str, int]  # rows of each action
    first_time: str | None
    last_time: str | None
    reading: Reading
    catalog: CatalogCheck | None
    warnings: Sequence[str]


def check_files(events: Path, items: Path | None = None, options: ReadOptions = INFER) -> Check:
    """Raises `InputError` only if a file's columns cannot be read. Bad rows become warnings."""
    rows = read_event_rows(events, options, lenient=True)
    warnings = [*rows.reading.problems, *doubts(events, rows, options)]
    if not len(rows.pair):
        warnings.append(f"{events}: the file has a header and no events")
    pairs = np.sort(rows.pair)
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    for ids, codes in zip((rows.user_ids, rows.item_ids), (np.floor_divide, np.remainder), strict=True):
        if "" in ids[:1]:
            pairs = pairs[codes(pairs, len(rows.item_ids)) > 0]
    item_ids = set(rows.item_ids) - {""}

    catalog = None
    if items is not None:
        listed, reading = read_catalog_rows(items, options, lenient=True)
        missing = sorted(item_ids.difference(listed.ids))
        types = {name: _TYPES.get(type(_first(column)), "text") for name, column in listed.columns.items()}
        tags = {tag for tags in listed.tags for tag in tags}
        catalog = CatalogCheck(len(listed), len(tags), len(missing), types, reading)
        warnings += [*reading.problems, *reading.doubts]
        if missing:
            warnings.append(
                f"{items}: it lacks {len(missing):,} of the {len(item_ids):,} items in the events, such as "
                f"{missing[0]!r}. They will have no title or tags"
            )

    first, last = (None if rows.time is None else float(end(rows.time)) for end in (np.nanmin, np.nanmax))
    return Check(
        events=len(pairs),
        users=len(set(rows.user_ids) - {""}),
        items=len(item_ids),
        bad_rows=int(rows.bad.sum()),
        feedback=rows.feedback,
        actions=_action_counts(rows),
        first_time=_written(first),
        last_time=_written(last),
        reading=rows.reading,
        catalog=catalog,
        warnings=warnings,
    )


def _action_counts(rows: EventRows) -> dict[str, int]:
    counts: dict[str, int] = {}
    tally = np.bincount(rows.action[np.isnan(rows.rating) & ~rows.bad], minlength=len(rows.actions))
    for name, count in zip(rows.actions, tally.tolist(), strict=True):
        if count:
            counts[name] = counts.get(name, 0) + count
    return counts


def _first(column: Sequence[object]) -> object:
    return next((cell for cell in column if cell is not None), None)


def _written(seconds: float | None) -> str | None:
    return None if seconds is None else (_EPOCH + timedelta(seconds=int(seconds))).isoformat()
