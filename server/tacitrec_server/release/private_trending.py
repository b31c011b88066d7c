"""Refreshing a private bundle's trends, with a budget of their own."""

from collections.abc import Collection, Mapping

import numpy as np

from tacitrec_server.console.text import Progress
from tacitrec_server.contributors import leave_out
from tacitrec_server.data.events import Events
from tacitrec_server.errors import InputError
from tacitrec_server.privacy import gate
from tacitrec_server.privacy.budget import Budget
from tacitrec_server.privacy.guarantee import Guarantee
from tacitrec_server.scorers.private.people import People
from tacitrec_server.scorers.private.trends import advance_trends, least_people
from tacitrec_shared.format.contents import Contents
from tacitrec_shared.format.feedback import Feedback
from tacitrec_shared.format.trends import Trends
from tacitrec_shared.scorers.recency import DAY


def refresh_privately(
    live: Mapping[str, Contents],
    events: Events,
    forget: Collection[str] | None,
    guarantee: Guarantee,
    now: float,
    progress: Progress,
) -> dict[str, Trends]:
    """New trends by id, for those of the live bundles that are private. They share the budget evenly.

    It is spent even if no trends come of it, since that too says something of the events. Raises InputError
    if no such bundle has trends, or if the events have no times or were read on another scale.
    """
    timed = {key: each for key, each in live.items() if each.trends and Guarantee.of_card(each.card)}
    if not timed:
        raise InputError("--epsilon refreshes a bundle from `train --epsilon` that has trends. None is live")
    if events.time is None:
        raise InputError("--events needs a time for each event. Name that column with --column time=HEADER")
    if not all(_read_as(each.feedback, events.feedback) for each in timed.values()):
        raise InputError("with --epsilon, the bundle's scale stands: leave out --scale, --like and --kind")
    if forget is None and any(each.card.get("forgotten") for each in timed.values()):
        progress(
            "Warning: the bundle was trained with --forget. If these events hold those people, pass it too."
        )
    events = leave_out(events, forget, progress)[0]
    assert events.log.time is not None
    events = events.of_rows(np.asarray(events.log.time <= now + DAY))  # a day covers any time zone
    budget, share, refreshed = Budget(guarantee.mu), 1 / len(timed), {}
    for bundle_id, contents in timed.items():
        assert contents.trends
        people = People.of(events, contents.catalog.row_of())
        if trends := advance_trends(contents.trends, people, contents.popularity, budget, share):
            gate.admit(gate.declared(contents), trends=trends)
            refreshed[bundle_id] = trends
        else:
            progress(
                "Warning: the trends stay as they are, and the budget is spent. At this --epsilon, "
                f"a refresh needs well over {least_people(budget, share):,.0f} people with newer events."
            )
    return refreshed


def _read_as(stated: Feedback, read: Feedback) -> bool:
    """Whether what counts as a like follows from the bundle, and not from everyone's events."""
    same_scale = (read.low, read.high, read.like) == (stated.low, stated.high, stated.like)
    return same_scale and read.kind in (stated.kind, "clicks")
