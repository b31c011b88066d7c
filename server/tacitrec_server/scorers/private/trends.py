"""Private trends: when the log ends, how fast to forget, and who has had each item lately."""

import math

import numpy as np
from scipy.sparse import hstack

from tacitrec_server.privacy.budget import Budget
from tacitrec_server.scorers.private.people import People, noise_floor
from tacitrec_server.trends import HALF_LIVES
from tacitrec_shared.arrays import Floats
from tacitrec_shared.format.tables import Table
from tacitrec_shared.format.trends import SCALES, Trends

TICK, HALVINGS = 64, 26  # seconds, and steps of the search: together they span 1970 to 2106
SURE = 4.0  # standard deviations. Noise alone passes this once in 30,000 steps
END_SHARE, PACE_SHARE = 0.13, 0.03  # of this module's budget. The counts get the rest
RECENT_PEOPLE = 500  # times the counts' σ: the people whom a half-life should span
RECENT_SHARES = 0.02, 0.5  # of all the people: the least and the most that it need span
LEARNED_FLOOR = 1.0  # standard deviations by which a learned item must leave its usual count to be believed


def least_people(budget: Budget, share: float) -> float:
    """The log is taken to end when about this many people were still to be seen."""
    return SURE * budget.sigma(share * END_SHARE / HALVINGS)


def fit_trends(people: People, popularity: Floats, dated: float, budget: Budget, share: float) -> Trends:
    """`popularity`, `(learned,)`, and `dated`, the number of people with dated likes, are noised."""
    last_seen, rest = people.last_seen(), share * (1 - END_SHARE - PACE_SHARE)
    end = find_end(last_seen, budget, share)
    wanted = np.clip(RECENT_PEOPLE * budget.sigma(rest), *np.multiply(RECENT_SHARES, dated))
    half_life = _half_life(last_seen, end, float(wanted), budget, share * PACE_SHARE)
    counts = count_recent(
        people, np.pad(popularity, (0, people.items - len(popularity))), 0, end, half_life, budget, rest
    )
    return Trends(end, half_life, counts_table(counts))


def advance_trends(
    old: Trends, people: People, popularity: Floats, budget: Budget, share: float
) -> Trends | None:
    """The published counts, faded, plus the later likes. None if too few people have any.

    `popularity`, `(items,)`, is the bundle's.
    """
    if (end := find_end(people.last_seen(), budget, share)) <= old.as_of:
        return None
    added = count_recent(people, popularity, old.as_of, end, old.half_life, budget, share * (1 - END_SHARE))
    faded = old.padded(people.items) * np.exp2((old.as_of - end) / (old.half_life * np.array(SCALES)))
    return Trends(end, old.half_life, counts_table(faded + added))


def find_end(last_seen: Floats, budget: Budget, share: float) -> float:
    """By a binary search, which spends `END_SHARE` of `share`. In each step a person's row is one bit."""
    enough, end = least_people(budget, share), 0.0
    for power in reversed(range(HALVINGS)):
        later = end + TICK * 2.0**power
        if budget.sum((last_seen >= later)[:, None] * 1.0, share * END_SHARE / HALVINGS)[0] >= enough:
            end = later
    return end


def _half_life(last_seen: Floats, end: float, wanted: float, budget: Budget, share: float) -> float:
    """The shortest within which `wanted` people were seen. A person's row marks their own shortest."""
    shortest = np.searchsorted(HALF_LIVES, end - last_seen)
    rows = (shortest[:, None] == np.arange(len(HALF_LIVES))) & (last_seen > 0)[:, None]
    enough = np.cumsum(budget.sum(rows * 1.0, share)) >= wanted
    return float(HALF_LIVES[enough.argmax() if enough.any() else -1])


def count_recent(
    people: People,
    popularity: Floats,
    start: float,
    end: float,
    half_life: float,
    budget: Budget,
    share: float,
) -> Floats:
    """`(items, 3)`, of the likes after `start`. One after `end` counts as happening then.

    A person's row holds their faded likes at all three rates. It is scaled by how much they had and not by
    how long ago, so that a large old basket still fades. `popularity`, `(items,)`, is already noised.
    """
    times, user = people.like_times(), people.events.user
    counted, ages = times > start, np.maximum(end - times, 0)
    idle = np.maximum(end - people.last_seen(), 0)[user]
    lives = half_life * np.array(SCALES)
    squares = sum(people.events.per_user(counted * np.exp2(-2 * (ages - idle) / life)) for life in lives)
    weights = counted / np.sqrt(np.maximum(squares, 1))[user]
    rows = hstack([people.matrix(weights * np.exp2(-ages / life)) for life in lives], format="csr")
    counts = budget.sum(rows, share).reshape(len(SCALES), -1).T

    # The non-negative garrote (Breiman, 1995), toward what popularity alone would give.
    usual = np.outer(popularity, np.maximum(popularity @ counts, 0) / max(popularity @ popularity, 1e-12))
    floor = budget.sigma(share) * np.where(popularity > 0, LEARNED_FLOOR, noise_floor(people.items))
    kept = np.maximum(1 - floor[:, None] ** 2 / np.maximum((counts - usual) ** 2, 1e-12), 0)
    return np.asarray(np.maximum(usual + kept * (counts - usual), 0) * math.sqrt(len(SCALES)))


def counts_table(counts: Floats) -> Table:
    """As a bundle stores them."""
    scale = max(float(counts.max(initial=0)) / 60_000, 1.0)  # half precision ends at 65,504
    return Table(Table.half(counts.round(1) / scale).stored, scale)
