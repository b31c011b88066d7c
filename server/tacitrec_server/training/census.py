"""The first noised counts: how many people there are, what their log is like, and what their ratings mean."""

import math
from dataclasses import dataclass

import numpy as np

from tacitrec_server.data.options import ReadOptions
from tacitrec_server.privacy.budget import Budget
from tacitrec_server.training.people import People, visits
from tacitrec_shared.arrays import Floats
from tacitrec_shared.format.feedback import DEFAULT_ACTIONS, LIKE_LEVEL, Feedback

LONG = math.log(1000)  # A history's length is counted as its logarithm, up to this.
SURE = 4.0  # Noise alone passes this many standard deviations once in 30,000 counts.
LOWS = np.array([-100, -10, -5, -3, -2, -1, 0, 0.5, 1])
HIGHS = np.array([1, 2, 3, 4, 5, 6, 7, 10, 20, 100, math.inf])
TYPICAL = 2.0 ** np.arange(0, 16)
LEAST_SHARE = 0.02  # So many of the raters must reach an end of a scale, so that a few slips cannot move it.


@dataclass(frozen=True)
class Census:
    """Noised figures of the log.

    Attributes:
        people: How many have an event.
        dated: How many have an event with a time.
        returning: How many have events at two times or more.
        repeating: How many have some item twice.
        bundling: How many come back, and have more than three items in a mean visit.
        length: The geometric mean of their numbers of items.
    """

    people: float
    dated: float
    returning: float
    repeating: float
    bundling: float
    length: float

    @property
    def ordered(self) -> bool:
        """Whether enough people come back for the order of their visits to be learned."""
        return self.returning > 0.3 * self.people

    @property
    def repeats(self) -> bool:
        """Whether enough people have an item again for that to be learned."""
        return self.repeating > 0.15 * self.people

    @property
    def baskets(self) -> bool:
        """Whether most of those who come back have several items at a time."""
        return self.ordered and self.bundling > 0.5 * self.returning


def take_census(budget: Budget[People], share: float) -> Census:
    """A person's row is five bits and their length from 0 to 1, over √6."""

    def rows(people: People) -> Floats:
        log, items = people.events.log, people.events.per_user()
        first = np.unique(visits(log), return_index=True)[1]
        comings, given = (np.bincount(users, minlength=len(people)) for users in (log.user[first], log.user))
        returning, repeating = comings > 1, given > items
        length = np.minimum(np.log(np.maximum(items, 1)) / LONG, 1)
        marks = [
            items > 0,
            people.last_seen > 0,
            returning,
            repeating,
            returning & (given > 3 * comings),
            length,
        ]
        return np.asarray(np.column_stack(marks) / math.sqrt(6))

    people, dated, returning, repeating, bundling, length = (
        budget.sum(rows, 6, share) * math.sqrt(6)
    ).tolist()
    length = math.exp(LONG * np.clip(length / max(people, 1), 0, 1))
    return Census(people, dated, returning, repeating, bundling, length)


def stated_feedback(options: ReadOptions, stated_counts: bool) -> Feedback:
    """What the flags and the headers alone say of the ratings."""
    kind = options.kind or ("counts" if stated_counts else "stars" if options.scale else "clicks")
    low, high = options.scale or (Feedback.low, Feedback.high)
    return _feedback(kind, low, high, options, 1.0)


def choose_feedback(
    budget: Budget[People], options: ReadOptions, stated_counts: bool, share: float
) -> Feedback:
    """The kind and the scale, from noised histograms of each person's lowest, highest and typical rating.

    Someone with no rating pays nothing, and nobody does where the flags say it all.
    """
    stated = stated_feedback(options, stated_counts)
    if options.kind == "clicks" or (options.scale and stated.kind == "stars"):
        return stated
    sizes = np.cumsum([len(LOWS), len(HIGHS), len(TYPICAL)])

    def rows(people: People) -> Floats:
        log, marks = people.events.log, np.zeros((len(people), sizes[-1]))
        rated = np.flatnonzero(~np.isnan(log.rating))
        rated = rated[np.lexsort((log.rating[rated], log.user[rated]))]
        raters, first, count = np.unique(log.user[rated], return_index=True, return_counts=True)
        low, high, middle = (log.rating[rated[first + each]] for each in (0, count - 1, count // 2))
        marks[raters, np.maximum(np.searchsorted(LOWS, low, "right") - 1, 0)] = 1
        marks[raters, sizes[0] + np.searchsorted(HIGHS[:-1], high)] = 1
        marks[raters, sizes[1] + np.searchsorted(TYPICAL[:-1] * math.sqrt(2), middle)] = 1
        return marks / math.sqrt(3)

    lows, highs, middles = np.split(budget.sum(rows, sizes[-1], share), sizes[:-1])
    least = max(SURE * budget.sigma(share), LEAST_SHARE * highs.sum())
    if highs.max() <= least:
        return stated
    high, low = HIGHS[highs > least][-1], LOWS[np.append(lows[:-1] > least, True)][0]
    middles = np.where(middles > min(least, middles.max() - 1e-9), middles, 0)
    typical = TYPICAL[np.searchsorted(middles.cumsum(), middles.sum() / 2).clip(0, len(TYPICAL) - 1)]
    amounts = low >= 0 and high > 10 and (high > 100 or typical <= high / 5)
    if stated.kind == "counts" or (amounts and not options.kind):
        return _feedback("counts", stated.low, stated.high, options, typical)
    high = min(high, 100)
    if low >= high or not low < (high if options.like is None else options.like) <= high:
        return stated  # Everyone gives the same number, or it is no scale that holds the stated like.
    return _feedback("stars", low, high, options, 1.0)


def _feedback(kind: str, low: float, high: float, options: ReadOptions, typical: float) -> Feedback:
    like = round(low + LIKE_LEVEL * (high - low), 9)
    if options.like is not None and low < options.like <= high:
        like = options.like
    actions = {**DEFAULT_ACTIONS, **options.actions}
    return Feedback(kind, float(low), float(high), float(like), actions, float(typical))  # type: ignore[arg-type]
