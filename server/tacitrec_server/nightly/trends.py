"""Keeping a private model's trends fresh: the kept counts fade, and new events are added with noise."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array, diags_array, vstack

from tacitrec_server.data.events import Events
from tacitrec_server.data.parts import Parts, each_part
from tacitrec_server.nightly.state import RecentCounts
from tacitrec_server.nightly.tally import Meter, Purpose
from tacitrec_server.release.spending import YEAR
from tacitrec_server.training.people import People, batches, hashed, times
from tacitrec_server.training.trends import as_trends, recent_rows
from tacitrec_shared.arrays import Floats
from tacitrec_shared.format.contents import Contents
from tacitrec_shared.format.trends import Trends

# These four are shares of a person's yearly budget for counts.
PRICE = 0.12  # This is the most that one addition costs.
CHECK_PRICE = 0.0006  # This is the most that it costs to be counted as having something to add.
RESERVE = 0.5  # People spend freely down to here,
DRIP = 0.4  # and then this much over a year, so that someone who comes daily is heard all year.
FREE_PACE = 0.25  # An addition takes this share of what is left above the reserve.
CHECKS = 16  # People are counted at most this often in a half-life.
WORTH = 0.15  # An addition needs this share of the people already in the counts,
SURE = 3.0  # and this many standard deviations of the noise on their number.


def starting_counts(model: Contents, drawn: float) -> RecentCounts | None:
    """The trends of a `model`, to be added to. It was `drawn` at that time, in seconds since 1970."""
    if not (trends := model.trends):
        return None
    ids, counts, lag = list(model.catalog.ids), model.recent.tolist(), max(drawn - trends.as_of, 0)
    return RecentCounts(ids, counts, 0, 0, drawn, trends.half_life, trends.as_of, lag, drawn)


def mark_counted(meter: Meter, events: Events | Parts) -> None:
    """Note that the trends hold all the `events` of the people in `meter`."""
    for part, users in each_part(events):
        if part.time is not None:
            np.fmax.at(meter.tally.people["counted"], meter.places[users][part.user], part.time)


def pace(left: "Floats | float", waited: float) -> Floats:
    """The share of the budget for counts to spend, with this share `left`, after `waited` seconds."""
    return np.asarray(np.maximum(FREE_PACE * (left - RESERVE), DRIP * waited / YEAR))


def add_new_events(recent: RecentCounts, model: Contents, events: Events | Parts, meter: Meter) -> None:
    """Add the events that are not yet counted, if a noised count says that enough people have some.

    Args:
        recent: The kept counts, which are brought up to date.
        model: It has the catalog, and says what a rating means.
        events: Everyone's.
        meter: It charges them.
    """
    now, whole = meter.now, meter.limits[Purpose.COUNTS]
    if now - recent.checked < recent.half_life / CHECKS:
        return
    recent.checked, fade = now, 2 ** (-(now - recent.as_of) / recent.half_life)
    allowed = np.sqrt(np.minimum(pace(meter.left(Purpose.COUNTS) / whole, now - recent.as_of) / PRICE, 1))
    rows = csr_array(diags_array(allowed) @ _rows(recent, model, events, meter))
    lengths = np.sqrt(rows.multiply(rows).sum(axis=1))
    (people,), error = meter.sum(csr_array(lengths[:, None]), CHECK_PRICE * whole, "active")
    if people < max(SURE * error, WORTH * recent.people * fade):
        return
    added, sigma = meter.sum(rows, PRICE * whole, "trends")
    mark_counted(meter, events)
    recent.counts, recent.ids = (_by_rows(recent, model) * fade + added).tolist(), list(model.catalog.ids)
    recent.variance = recent.variance * fade**2 + sigma**2
    recent.people = recent.people * fade + float(people)
    recent.as_of = now


def current_trends(recent: RecentCounts | None, model: Contents) -> Trends | None:
    """What the `recent` counts say of the items of a `model`, or its own trends if none have been added."""
    if not (recent and recent.variance and model.trends):
        return model.trends
    counts, sigma = _by_rows(recent, model), math.sqrt(recent.variance)
    return as_trends(counts, sigma, model.popularity, recent.as_of, recent.half_life)


def on_items_of(model: Contents, events: Events) -> Iterator[People]:
    """The people of these `events`, with the items numbered and the ratings read as in the `model`."""
    ids, rows = model.catalog.ids, model.catalog.rows_of(events.item_ids)
    keys = hashed(ids)
    return (people.of_items(rows, ids, keys).read_as(model.feedback) for people in batches(events))


def _rows(
    recent: RecentCounts, model: Contents, events: Events | Parts, meter: Meter
) -> "csr_array[np.float64]":
    """Each person's uncounted events, `(people, items)`. One that reaches the log late is still counted."""
    start = np.maximum(meter.tally.people["counted"][meter.places], recent.start)
    rows, end = [csr_array((0, len(model.catalog)))], meter.now - recent.lag
    for part, users in each_part(events):
        new = part.of_rows(times(part.log) > start[users][part.log.user])
        rows += (recent_rows(people, 0, end, recent.half_life) for people in on_items_of(model, new))
    return csr_array(vstack(rows))


def _by_rows(recent: RecentCounts, model: Contents) -> Floats:
    counts, rows = np.zeros(len(model.catalog)), model.catalog.rows_of(recent.ids)
    counts[rows[rows >= 0]] = np.array(recent.counts)[rows >= 0]
    return counts
