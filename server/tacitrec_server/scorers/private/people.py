"""People's events as rows, one a person, and the first things that are counted of them.

A row is made from that person's events, the catalog and earlier noised answers, and from nothing else. So
there is no support threshold, no mean over raters and no ring weight here.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from tacitrec_server.data.events import Events
from tacitrec_server.privacy.budget import Budget
from tacitrec_shared.arrays import Floats, Ints

TRIED = 0.5  # of a like: a lower rating still shows what its rater tries
STRAYS = 20  # about the most items that noise alone may lift over `noise_floor`, in a catalog of any size


@dataclass(frozen=True, eq=False)
class People:
    """The events on the catalog's items. `row`, `(events,)`, is each one's row among the `items`."""

    events: Events
    row: Ints
    items: int

    @classmethod
    def of(cls, events: Events, row_of: Mapping[str, int]) -> "People":
        """Events on other items are dropped."""
        rows = np.array([row_of.get(item_id, -1) for item_id in events.item_ids], np.intp)[events.item]
        return cls(events.take(rows >= 0), rows[rows >= 0], len(row_of))

    def reordered(self, order: Ints) -> "People":
        """For a catalog whose rows are these rows of the present one."""
        return People(self.events, np.argsort(order)[self.row], self.items)

    def matrix(self, values: Floats) -> "csr_array[np.float64]":
        """`(people, items)`, from a value for each event."""
        shape = len(self.events.user_ids), self.items
        return csr_array((values.astype(np.float64), (self.events.user, self.row)), shape=shape)

    def interest(self) -> "csr_array[np.float64]":
        """`(people, items)`: 1 for a like, less for a lower rating, and 0 for a dislike with no rating."""
        return self.matrix(np.where(self.events.liked, 1, TRIED * ~np.isnan(self.events.rating)))

    def like_times(self) -> Floats:
        """Each event's time if it is a dated like, and otherwise 0."""
        times = np.zeros(len(self.events)) if self.events.time is None else np.fmax(self.events.time, 0)
        return np.asarray(times * self.events.liked)

    def last_seen(self) -> Floats:
        """The time of each person's latest like, or 0."""
        latest = np.zeros(len(self.events.user_ids))
        np.maximum.at(latest, self.events.user, self.like_times())
        return latest


@dataclass(frozen=True)
class Census:
    """Noised counts of the people who have an event, a dated like, and some item twice."""

    people: float
    dated: float
    repeating: float


def take_census(people: People, budget: Budget, share: float) -> Census:
    """A person's row is three bits over √3."""
    events, repeating = people.events, np.zeros(len(people.events.user_ids), bool)
    if events.repeats:
        repeating[events.user[events.repeats.event]] = True
    bits = np.column_stack([events.per_user() > 0, people.last_seen() > 0, repeating])
    return Census(*(budget.sum(bits / math.sqrt(3), share) * math.sqrt(3)).tolist())


def count_interest(people: People, budget: Budget, share: float) -> Floats:
    """`(items,)`, for the whole catalog. Someone with n likes adds 1 / √n to each."""
    return budget.sum(people.interest(), share)


def noise_floor(items: int) -> float:
    """In standard deviations. P(Z > z) ≤ exp(−z² / 2) / 2, so few items that nobody had pass it."""
    return math.sqrt(2 * math.log(max(items / STRAYS, 8)))
