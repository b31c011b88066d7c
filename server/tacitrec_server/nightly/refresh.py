"""Refreshing a site's trends by hand, as `tacitrec catalog --events` does. Everyone is charged alike."""

import math
import secrets
from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.data.events import Events
from tacitrec_server.data.options import ReadOptions, Sources
from tacitrec_server.data.read_events import read_events
from tacitrec_server.errors import InputError, Option
from tacitrec_server.nightly.inputs import until
from tacitrec_server.nightly.tally import MODEL_SHARE
from tacitrec_server.nightly.trends import on_items_of, pace
from tacitrec_server.privacy.budget import Budget
from tacitrec_server.privacy.guarantee import EPSILONS, Guarantee, epsilon_of
from tacitrec_server.release.editing import editing
from tacitrec_server.release.index import ReleaseIndex
from tacitrec_server.release.keys import Passphrase
from tacitrec_server.release.refreshing import trends_by_rows
from tacitrec_server.release.repository import Repository, clock
from tacitrec_server.release.spending import BY_HAND, YEAR, Spending
from tacitrec_server.training.dataset import leave_out
from tacitrec_server.training.trends import as_trends, count_recent, find_end
from tacitrec_shared.format.contents import Contents
from tacitrec_shared.format.trends import Trends

EPSILON = 1.0  # This is the most that a private site's refresh costs by default.
END_SHARE = 0.2  # This share of it finds when the events end.


def read_recent(sources: Sources, site: Path, options: ReadOptions, progress: Progress) -> Events:
    """As `read_events` with these `sources`, `options` and `progress`, and the actions of the `site`."""
    index = ReleaseIndex(Repository(site))
    actions = {**index.contents(index.require_general()).feedback.actions, **options.actions}
    return read_events(sources, replace(options, actions=actions), progress)


def refresh_trends(
    site: Path,
    keys: Path,
    events: Events,
    *,
    forget: Collection[str] = (),
    epsilon: float | None = None,
    passphrase: Passphrase = None,
    now: datetime | None = None,
    progress: Progress = quiet,
) -> datetime | None:
    """Add newer events to the live trends.

    Args:
        site: The site's folder.
        keys: The folder of its keys.
        events: Recent events. They may overlap what was counted.
        forget: The ids of the users to leave out.
        epsilon: The privacy to spend. The default is at most 1, and is paced so that any number of calls
            leave the models their part of the budget. A model without privacy gets no noise.
        passphrase: The keys' passphrase, or a function that asks for it.
        now: The current time, by default the clock's.
        progress: A function called with each step and warning, as text.

    Returns:
        The time that the trends now run to, or None if too few people have new events or it is too soon.

    Raises:
        InputError: The events have no times, the live bundle has no trends, the ceiling would be passed, or
            the site or the keys cannot be used. Devices then see no change.
    """
    if events.log.time is None:
        raise InputError(
            f"the events need times. To name their column, {Option('columns', {'time': 'HEADER'}):pass}"
        )
    now = clock(now)
    events = until(now.timestamp(), leave_out(events, list(forget)))
    with editing(site, keys, passphrase, progress) as (index, signers):
        general = index.require_general()
        live = index.state(general).applied(index.contents(general))
        if not live.trends:
            raise InputError(
                "the live bundle has no trends to refresh. Train on a log with times, and publish that"
            )
        if len(events) and not live.catalog.among(events.item_ids):
            raise InputError(f"none of the events' items, such as {events.item_ids[0]!r}, is in the catalog")
        stated = Guarantee.of_card(live.card)
        if (
            stated
            and epsilon is None
            and not (epsilon := _paced(index.spending, live.trends, now.timestamp()))
        ):
            progress("The trends stay as they are for now, so that the privacy budget lasts the year.")
            return None
        guarantee = None if epsilon is None else Guarantee(epsilon, index.spending.delta)
        if stated or not guarantee:
            index.spending = index.spending.with_draw(
                BY_HAND + secrets.token_hex(8), guarantee, now.timestamp()
            )
        if stated:  # The charge is signed first, as a kill could leave the noised counts in the site.
            index.commit(signers, now)
        trends = _advanced(live, live.trends, events, guarantee.mu if guarantee else math.inf)
        if not trends:
            progress(
                "Warning: the trends stay as they are, since too few people have later events than they hold."
            )
        for entry in filter(index.is_whole, index.distinct):
            state, contents = index.state(entry), index.contents(entry)
            if trends and contents.trends and (stated or not Guarantee.of_card(contents.card)):
                index.set_state(
                    entry, replace(state, trends=trends_by_rows(trends, live.catalog, state.catalog))
                )
        index.commit_if_changed(signers, now)
    return datetime.fromtimestamp(trends.as_of, UTC) if trends else None


def _paced(spending: Spending, trends: Trends, now: float) -> float:
    """The ε that a call may spend, by the rule of the nightly runs, or 0. It reads nobody's events."""
    draws = [
        draw for name, draw in spending.draws.items() if name.startswith(BY_HAND) and draw.time > now - YEAR
    ]
    whole = (1 - MODEL_SHARE) * spending.yearly_cost
    last = max((draw.time for draw in draws if draw.time <= now), default=now - YEAR)
    allowed = pace(1 - sum(draw.cost for draw in draws) / whole, now - last)
    # A draw that was too faint to move the trends doubles the wait, and so the next one's budget.
    needed = pace(0, max(last - trends.as_of, 0))
    epsilon, least = (
        min(epsilon_of(math.sqrt(each * whole), spending.delta), EPSILON) for each in (allowed, needed)
    )
    return epsilon if epsilon >= max(least, EPSILONS[0]) else 0


def _advanced(live: Contents, old: Trends, events: Events, mu: float) -> Trends | None:
    budget, share = Budget(on_items_of(live, events), mu), 1 - END_SHARE
    if (end := find_end(budget, END_SHARE)) <= old.as_of:
        return None
    items = len(live.catalog)
    added = count_recent(budget, items, old.as_of, end, old.half_life, share)
    if not budget.private:  # An item needs as many people as training would ask for.
        people = sum(each.events.per_item() for each in budget.exact())
        added[people < live.card.get("min_support", 0)] = 0
    counts = live.recent * 2 ** ((old.as_of - end) / old.half_life) + added
    return as_trends(counts, budget.sigma(share), live.popularity, end, old.half_life)
