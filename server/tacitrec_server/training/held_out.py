"""Hiding a few rows of some people from every sum, and masking their histories as MetaCF does.

The scorer's weights and its head are fitted on those rows, so that neither is fooled by a table that has seen
the answer. Each example is one person's alone.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from tacitrec_server.data.events import Log, merge
from tacitrec_server.training.people import People, take, times, uniform, visits
from tacitrec_shared.format.feedback import Feedback
from tacitrec_shared.scorers.interface import History

T = TypeVar("T")
MOST_HIDDEN = 8  # So many rows of a person's last visit are hidden, and at most half of all their rows.
EMPTY = 0.05  # This share of the head's examples have no history at all.


def hide(people: People, rate: float, since: float, ordered: bool) -> People:
    """Hide rows of a share `rate` of those who were seen after `since` and, if `ordered`, came back."""
    if not (chosen := (uniform(people.keys) < rate) & (people.last_seen > since)).any():
        return people
    log, events = people.events.log, people.events
    log = take(log, np.lexsort((people.lots(log), times(log), log.user)))
    visit = visits(log)
    first, stop = (np.searchsorted(log.user, log.user, side) for side in ("left", "right"))
    hidden = chosen[log.user] & (visit == visit[stop - 1])
    hidden &= stop - np.arange(len(log)) <= np.minimum(MOST_HIDDEN, (stop - first) // 2)
    hidden &= (visit != visit[first]) | (not ordered)
    kept = merge(events.user_ids, events.item_ids, take(log, ~hidden), events.feedback)
    return replace(people, events=kept, hidden=take(log, hidden))


def examples(people: People, masked: bool) -> Iterator[tuple[int, History, Log, np.random.Generator]]:
    """Each held-out person, their history, their hidden rows, and a generator for further draws.

    The history is the visits before the hidden one. If there are none, or with `masked`, each row is kept
    with a chance that is itself drawn for the example (Fukuma, chapter 5), so that all lengths are seen.
    """
    for person in np.flatnonzero(people.held_out).tolist():
        rng = np.random.default_rng([int(people.keys[person]), masked])
        own, hidden = (
            take(rows, slice(*np.searchsorted(rows.user, [person, person + 1])))
            for rows in (people.events.log, people.hidden)
        )
        now = float(times(hidden)[0])
        kept = times(own) < now
        if masked or not kept.any():
            lots = rng.random(len(own)) + (~kept if kept.any() else 0)
            kept = lots <= max(rng.random(), lots.min(initial=1))
            kept &= not (masked and rng.random() < EMPTY)
        yield person, _history(take(own, kept), people.events.feedback, now), hidden, rng


def once_a_batch(make: Callable[[People], T]) -> Callable[[People], T]:
    """Remember what `make` gives for each batch, without keeping the batch in memory."""
    made: dict[str, T] = {}

    def remembered(people: People) -> T:
        if (first := people.events.user_ids[0]) not in made:
            made[first] = make(people)
        return made[first]

    return remembered


def _history(rows: Log, feedback: Feedback, now: float) -> History:
    """As a device would hold these rows, which are in order of time. An item's latest row speaks for it."""
    items, entries = np.unique(rows.item, return_inverse=True)
    latest = np.zeros(len(items), np.intp)
    np.maximum.at(latest, entries, np.arange(len(rows)))
    when, likes = times(rows), rows.weight * (rows.level >= feedback.like_level)
    opinions = rows.level[latest], rows.weight[latest], ~np.isnan(rows.rating[latest]), when[latest]
    return History(items.astype(np.intp), *opinions, {}, entries, likes, when, now)
