"""Which items stand out from the noise, and how popular each is."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtr

from tacitrec_server.privacy.budget import Budget
from tacitrec_server.training.people import MOST_ROWS, People
from tacitrec_shared.arrays import Floats, Ints

FALSE_DISCOVERIES = 0.25  # Noise alone may account for about this share of the learned items.


def _rows(people: People) -> "csr_array[np.float64]":
    """Once clipped, someone with n likes adds 1 / √n to each."""
    return people.matrix(people.interest(people.events))


def count_listed(budget: Budget[People], items: int, share: float, least: float) -> tuple[Ints, Floats]:
    """The items of a public list that stand out, most popular first, and their noised counts.

    They are those that the Benjamini-Hochberg procedure finds, with a count over `least`.
    """
    counts, sigma = budget.sum(_rows, items, share), budget.sigma(share)
    order = np.argsort(-counts, kind="stable")
    strays = items * ndtr(-counts[order] / sigma)
    passing = (strays < FALSE_DISCOVERIES * np.arange(1, items + 1)) & (counts[order] > max(least, sigma))
    order = order[: np.flatnonzero(passing).max(initial=-1) + 1]
    return order, counts[order]


def count_unlisted(budget: Budget[People], items: int, share: float, delta: float) -> tuple[Ints, Floats]:
    """As `count_listed`, where the list of items comes from the events. Only these items may be named."""
    chosen, counts = budget.union(_rows, items, share, MOST_ROWS, delta)
    order = np.argsort(-counts, kind="stable")
    return chosen[order], counts[order]


def count_exactly(budget: Budget[People], items: int, min_support: int) -> tuple[Ints, Floats]:
    """As `count_listed`, with privacy off: the items that `min_support` people have."""
    support = sum((people.events.per_item() for people in budget.exact()), np.zeros(items, np.int64))
    counts = budget.sum(_rows, items, 1) * (budget.workers.total(support) >= min_support)
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    return order, counts[order]
