"""Trends: when the log ends, how fast to forget, and who has had each item lately."""

import math

import numpy as np
from scipy.sparse import csr_array

from tacitrec_server.privacy.budget import Budget
from tacitrec_server.training.census import SURE
from tacitrec_server.training.people import People, times
from tacitrec_shared.arrays import Floats
from tacitrec_shared.format.tables import Table
from tacitrec_shared.format.trends import SCALES, Trends

TICK, HALVINGS = 256, 24  # The search takes this many steps, down to this many seconds, over 1970 to 2106.
HALF_LIVES = 900 * 2.0 ** np.arange(15)  # These run from a quarter of an hour to half a year, in seconds.
RECENT_PEOPLE = 1500  # A half-life should span this many people,
RECENT_SHARES = 0.02, 0.3  # but no less and no more than these shares of everyone.
EXACT_SHARE = 0.3  # With no noise, this share of those people is enough.
LEARNED_FLOOR = 1.0  # A learned item must leave its usual count by so many deviations to be believed.
STRAYS = 100  # Noise alone may make about so many other items trend, in a catalog of any size.


def find_end(budget: Budget[People], share: float) -> float:
    """The latest time after which many people were still seen, or 0, by a binary search.

    In each step a person's row is one bit, so they pay `share` at most, and about half of it in practice.
    """
    step, end = share / HALVINGS, 0.0
    enough = max(SURE * budget.sigma(step), 4.5)
    for power in reversed(range(HALVINGS)):
        later = end + TICK * 2.0**power
        if budget.sum(lambda people: (people.last_seen >= later)[:, None] * 1.0, 1, step)[0] >= enough:  # noqa: B023
            end = later
    return end


def find_half_life(budget: Budget[People], end: float, dated: float, share: float) -> tuple[float, Floats]:
    """The shortest span before `end` that holds enough people, and the people within each of `HALF_LIVES`."""

    def rows(people: People) -> Floats:
        shortest = np.searchsorted(HALF_LIVES, end - people.last_seen)
        return np.asarray((shortest[:, None] == np.arange(len(HALF_LIVES))) * 1.0)

    within = np.cumsum(budget.sum(rows, len(HALF_LIVES), share))
    least, most = np.multiply(RECENT_SHARES, dated)
    enough = within >= min(max(RECENT_PEOPLE, least) * (1 if budget.private else EXACT_SHARE), most)
    return float(HALF_LIVES[enough.argmax() if enough.any() else -1]), within


def count_recent(
    budget: Budget[People], items: int, start: float, end: float, half_life: float, share: float
) -> Floats:
    """The noised sum of everyone's `recent_rows`, `(items,)`.

    Hidden rows are the freshest. So they count too, where the noise keeps them from misleading the weights.
    """
    return budget.sum(
        lambda people: recent_rows(people.whole() if budget.private else people, start, end, half_life),
        items,
        share,
    )


def recent_rows(people: People, start: float, end: float, half_life: float) -> "csr_array[np.float64]":
    """Each person's faded events after `start`, `(people, items)`. One after `end` counts as at `end`.

    A person's row is scaled by how much they had and not by how long ago, so an old visit fades and costs
    them next to nothing.
    """
    events, when = people.events, times(people.events)
    idle = np.maximum(end - people.last_seen, 0)[events.user]
    values = np.exp2((idle - np.maximum(end - when, 0)) / half_life) * (when > start)
    values *= people.interest(events)
    values /= np.sqrt(np.maximum(events.per_user(values**2), 1))[events.user]
    return people.matrix(values * np.exp2(-idle / half_life))


def as_trends(counts: Floats, sigma: float, popularity: Floats, end: float, half_life: float) -> Trends:
    """Denoise counts, by the non-negative garrote (Breiman, 1995) toward what popularity alone would give.

    Args:
        counts: From `count_recent`, `(items,)`.
        sigma: The standard deviation of their noise.
        popularity: The bundle's, `(items,)`.
        end: The time that they are faded to, in seconds since 1970.
        half_life: Their half-life, in seconds.
    """
    usual = popularity * max(float(counts @ (popularity > 0)), 0) / max(popularity.sum(), 1e-12)
    strangers = math.sqrt(2 * math.log(max(np.count_nonzero(popularity <= 0) / STRAYS, 8)))
    floor = sigma * np.where(popularity > 0, LEARNED_FLOOR, strangers)
    kept = np.maximum(1 - floor**2 / np.maximum((counts - usual) ** 2, 1e-12), 0)
    counts = np.maximum(usual + kept * (counts - usual), 0)
    scale = max(float(counts.max(initial=0)) / 60_000, 1.0)  # Half precision ends at 65,504.
    stored = Table.half(np.repeat(counts.round(1)[:, None] / scale, len(SCALES), axis=1)).stored
    return Trends(end, half_life, Table(stored, scale))
