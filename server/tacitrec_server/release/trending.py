"""Refreshing what is trending between trainings, from recent events and under the contributor rules.

The published counts fade, and the events after their time are added with noise of their own. No event that
they hold is noised a second time, so a refresh offers nothing to average.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.contributors import MIN_CONTRIBUTORS, MIN_SUPPORT, leave_out
from tacitrec_server.data.events import Events
from tacitrec_server.data.options import INFER, ReadOptions
from tacitrec_server.data.read_events import read_events
from tacitrec_server.errors import InputError
from tacitrec_server.privacy import gate
from tacitrec_server.privacy.blur import Secret, count_noise
from tacitrec_server.quality.assess import assess
from tacitrec_server.release.index import ReleaseIndex
from tacitrec_server.release.repository import Repository
from tacitrec_server.trends import Timeline
from tacitrec_shared.arrays import Floats, Ints, Mask
from tacitrec_shared.format.contents import Contents
from tacitrec_shared.format.tables import Table
from tacitrec_shared.format.trends import FRESH, SCALES, Trends
from tacitrec_shared.scorers.recency import DAY


def read_recent(
    paths: list[Path], site: Path, options: ReadOptions = INFER, progress: Progress = quiet
) -> Events:
    """As `read_events`, but a few hours say little about a scale, so the bundle's stands unless it is given.

    Raises InputError.
    """
    index = ReleaseIndex(Repository(site))
    feedback = index.contents(index.require_general()).feedback
    options = replace(options, actions={**feedback.actions, **options.actions})
    if feedback.kind == "stars" and options.kind in (None, "stars") and not options.scale:
        like = feedback.like if options.like is None else options.like
        options = replace(options, scale=(feedback.low, feedback.high), like=like)
    elif not (options.kind or options.scale):
        options = replace(options, kind=feedback.kind)
    return read_events(paths, options, progress)


def refresh(
    held: Mapping[str, Contents],
    live: Collection[str],
    events: Events,
    forget: Collection[str] | None,
    ring_defence: bool,
    now: float,
    progress: Progress,
) -> dict[str, Trends]:
    """New trends by bundle id. `held` has each bundle with its update, and `live` names those in use.

    Bundles with one half-life get the same numbers, and so one draw of noise between them. Raises InputError
    if the events have no times or none of the catalog's items, or if no live bundle has trends.
    """
    timed = {bundle_id: each.trends for bundle_id, each in held.items() if each.trends}
    half_lives = sorted({timed[bundle_id].half_life for bundle_id in live if bundle_id in timed})
    if not half_lives:
        raise InputError(
            "the live bundle has no trends to refresh: it has format 1, or was trained on too few events "
            "with times. Train on a log with times, and publish that"
        )
    if events.time is None:
        raise InputError("--events needs a time for each event. Name that column with --column time=HEADER")
    if forget is None and any(held[bundle_id].card.get("forgotten") for bundle_id in live):
        progress(
            "Warning: the bundle was trained with --forget. If these events hold those people, pass it too."
        )
    events, refreshed = leave_out(events, forget, progress)[0], {}
    if not any(set(events.item_ids).intersection(each.catalog.ids) for each in held.values()) and len(events):
        raise InputError(f"none of the events' items, such as {events.item_ids[0]!r}, is in the catalog")
    for half_life in half_lives:
        alike = [bundle_id for bundle_id, each in timed.items() if each.half_life == half_life]
        newest = max(alike, key=lambda bundle_id: (timed[bundle_id].as_of, bundle_id in live))
        ids = dict.fromkeys(item_id for each in (newest, *alike) for item_id in held[each].catalog.ids)
        row_of = {item_id: row for row, item_id in enumerate(ids)}
        if found := _advanced(held[newest], timed[newest], row_of, events, ring_defence, now, progress):
            for bundle_id in alike:
                counts = found[1][[row_of[item_id] for item_id in held[bundle_id].catalog.ids]]
                trends = Trends(found[0], half_life, _table(counts))
                gate.admit(gate.declared(held[bundle_id]), trends=trends)
                refreshed[bundle_id] = trends
    return refreshed


def _advanced(
    contents: Contents,
    old: Trends,
    row_of: Mapping[str, int],
    events: Events,
    ring_defence: bool,
    now: float,
    progress: Progress,
) -> tuple[float, Floats] | None:
    """The new time and counts, `(len(row_of), 3)`, or None once `progress` has heard why there are none."""
    times = _times(events)
    if ahead := np.count_nonzero(times > now + DAY):  # a day covers any time zone
        progress(f"Warning: leaving out {ahead:,} events that are dated in the future.")
    faded = old.as_of - FRESH * SCALES[-1] * old.half_life  # older events would only slow a whole log down
    events = events.of_rows((times > faded) & (times <= now + DAY))
    rows: Ints = np.array([row_of.get(item_id, -1) for item_id in events.item_ids], np.intp)
    events, rows, votes = _supported(events, rows, contents, ring_defence, progress)
    log = events.log
    events = events.of_rows(
        (log.level >= events.feedback.like_level) & (log.weight > 0) & (_times(events) > 0)
    )
    times = _times(events)
    timeline = Timeline.of(events, votes) if len(events) else None
    # Where the timeline ends, it gathers its last few people's later events. Those wait for the next refresh.
    end = timeline.end if timeline else times.max(initial=old.as_of)
    people = votes[np.unique(events.log.user[(times > old.as_of) & (times <= end)])].sum()
    if timeline is None or people < MIN_CONTRIBUTORS - 1e-3:
        progress(
            f"Warning: the trends stay as they are. They already run to {_moment(old.as_of)}, and these "
            f"events have {people:.0f} contributors after that. A refresh needs {MIN_CONTRIBUTORS}, who did "
            "not all act at one moment."
        )
        return None
    if times.min() > old.as_of + SCALES[0] * old.half_life:
        progress(f"Warning: nothing is counted from {_moment(old.as_of)} to {_moment(times.min())}.")
    timeline, before = replace(timeline, time=np.sort(times)), old.padded(len(row_of)).astype(np.float64)
    none = np.zeros((len(rows), len(SCALES)))
    # An item that has only now got enough people has earlier events too, which were left out.
    uncounted: Mask = (rows >= contents.learned) & ~before[rows].any(axis=1)
    added = np.where(
        uncounted[:, None],
        timeline.advance(none, faded, end, old.half_life),
        timeline.advance(none, old.as_of, end, old.half_life),
    )
    counts = before * np.exp2((old.as_of - end) / (old.half_life * np.array(SCALES)))
    counts[rows] += added
    shown = np.union1d(np.arange(contents.learned), rows)  # a learned item gets noise with no events too
    sizes = np.zeros_like(counts)
    sizes[rows] = added
    # As `blur.noised`, but in proportion to what is added, or each refresh would blur the whole count anew.
    rng = Secret(b"").mixed(counts).rng("refresh")
    counts[shown] += rng.standard_normal((len(shown), len(SCALES))) * count_noise(sizes[shown])
    return float(end), np.maximum(counts, 0)


def _supported(
    events: Events, rows: Ints, contents: Contents, ring_defence: bool, progress: Progress
) -> tuple[Events, Ints, Floats]:
    """The events on items that may be counted, those items' rows, and the users' votes.

    As in training, rare items go before the raters are weighed, and the rest are counted again afterwards.
    """
    least, learned = contents.card.get("min_support", MIN_SUPPORT), contents.learned
    kept = np.flatnonzero((rows >= 0) & ((rows < learned) | (events.per_item() >= least)))
    if unknown := np.count_nonzero((rows < 0) & (events.per_item() >= least)):
        progress(f"Warning: {unknown:,} of the events' items are not in the catalog, and are not counted.")
    events, rows = events.of_items(kept), rows[kept]
    votes = assess(events).weight if ring_defence and len(events) else np.ones(len(events.user_ids))
    if sharing := np.count_nonzero(votes < 1):
        progress(f"{sharing:,} accounts act together, and share their votes")
    kept = np.flatnonzero((rows < learned) | (events.per_item(votes[events.user]) > least - 1e-3))
    return events.of_items(kept), rows[kept], votes


def _times(events: Events) -> Floats:
    return np.full(len(events.log), np.nan) if events.log.time is None else events.log.time


def _table(counts: Floats) -> Table:
    scale = max(float(counts.max(initial=0)) / 60_000, 1.0)  # half precision ends at 65,504
    return Table(Table.half(counts.round(1) / scale).stored, scale)


def _moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"
