"""Item vectors and links with privacy off, where sums are exact and need not be kept small.

A link adds two things. One is a cosine, of two items' audiences or of their near pairs, for every learned
item. The other, among the most popular items, is a ridge regression from a history to its other items, as in
EASE (Steck, 2019), or to what came next, as in SLIST (Choi et al., 2021). The vectors are the top directions
of who had what.
"""

from typing import Any

import numpy as np
from scipy.linalg import inv
from scipy.sparse import coo_array, csr_array, diags_array, vstack
from scipy.sparse.linalg import svds

from tacitrec_server.privacy.budget import Budget
from tacitrec_server.training.census import Census
from tacitrec_server.training.pairs import liked_rows, near_pairs, strongest
from tacitrec_server.training.people import People, sparse, visits
from tacitrec_server.training.taste import LONG, Taste, from_factors
from tacitrec_shared.arrays import Floats
from tacitrec_shared.format.columns import spans

CORE, RANK = 4000, 64  # So many items are in the regression, and a vector has so many columns.
RIDGE, DROPOUT = 50.0, 1.0  # An item's penalty is the first, plus the second times its own count.
FADE, SPAN = 0.7, 20  # A context is so many earlier rows, which fade by this much with each visit.
BACKWARD = 0.1  # What came before an item counts for this much beside what came after it.
# Long histories and popular targets are divided by these powers.
ACTIVITY_POWER, POPULARITY_POWER = 0.25, 0.5
REGRESSED, NEIGHBOURS, FOLLOWERS = 120, 40, 80  # An item keeps so many links of each kind.
SHRINKAGE = 5.0  # This is added to a cosine's divisor, so that a few shared people count for little.
# In long histories the cosine counts for this much beside the regression, without order and with.
COSINE_WEIGHTS = 1.8, 0.7
STRONGEST = 6.0, 3.0  # A typical item's strongest link of each kind has this value, without order and with.
# A few long histories share items by chance. There, the links of an item with this count are halved.
THIN = 2.5
CELLS = 1 << 23  # So many cosines are held at once.


def fit_exactly(budget: Budget[People], census: Census, counts: Floats) -> Taste:
    """`counts` is the learned items' popularity, largest first."""
    size, core = len(counts), min(len(counts), CORE)
    parts = [csr_array((0, size)), *(p.matrix(p.interest(p.events))[:, :size] for p in budget.exact())]
    likes = csr_array(vstack(budget.workers.gather(vstack(parts)))).astype(np.float32)
    damped: Any = diags_array((likes.sum(axis=1) / census.length + 0.1) ** -ACTIVITY_POWER) @ likes
    if census.ordered:
        gram, cross = budget.workers.total(_transitions(budget, core))
    else:
        gram, cross = (damped[:, :core].T @ damped[:, :core]).toarray(), None
    gram[np.diag_indices(core)] += RIDGE + DROPOUT * np.diag(gram)
    inverse = inv(gram, overwrite_a=True, check_finite=False)
    weights = inverse / -np.diag(inverse) if cross is None else inverse @ (cross + BACKWARD * cross.T)
    regressed: Any = _largest(weights * counts[:core].astype(np.float32) ** -POPULARITY_POWER, 0, REGRESSED)
    regressed.resize((size, size))

    lengths = np.sqrt((likes * likes).sum(axis=0))
    neighbours = _followers(budget, size) if census.ordered else _neighbours(likes, lengths)
    regressed, cosines = _scaled(regressed, counts), _scaled(neighbours, counts)
    if census.length < LONG:
        links = regressed + cosines
    else:
        trust = diags_array(counts**2 / (counts**2 + THIN**2))
        links = trust @ (regressed + COSINE_WEIGHTS[census.ordered] * cosines)

    rarity = (lengths + 1) ** -0.5
    rank = min(RANK, min(likes.shape) - 2) + 1
    _, sizes, directions = svds(damped * rarity, rank, tol=1e-2, v0=np.ones(min(likes.shape), np.float32))
    kept = np.argsort(-sizes)[1:]  # The first direction is popularity.
    return from_factors(
        directions[kept].T * np.sqrt(sizes[kept]), counts + 1, csr_array(links * STRONGEST[census.ordered])
    )


def _neighbours(likes: "csr_array[np.float32]", lengths: Floats) -> "coo_array[np.float64]":
    """Each item's nearest, by the cosine of their audiences."""
    by_item, step, parts = likes.T.tocsr(), max(CELLS // len(lengths), 1), []
    for start in range(0, len(lengths), step):
        shared = (by_item[start : start + step] @ likes).toarray()
        parts.append(
            _largest(shared / (lengths[start : start + step, None] * lengths + SHRINKAGE), start, NEIGHBOURS)
        )
    return coo_array(vstack(parts))


def _followers(budget: Budget[People], size: int) -> "coo_array[np.float64]":
    """Each item's nearest, by the cosine of their near pairs."""
    table = csr_array((size, size))
    for people in budget.exact():
        _, first, second, weights = near_pairs(people, np.ones(size))
        table += sparse(weights, first, second, size, size)
    table = sum(budget.workers.gather(table), csr_array((size, size)))
    scales = diags_array((table.sum(axis=0) + table.sum(axis=1) + SHRINKAGE) ** -0.5)
    return coo_array(strongest(coo_array(scales @ (table + BACKWARD * table.T) @ scales), FOLLOWERS))


def _transitions(budget: Budget[People], core: int) -> Floats:
    """XᵀX and XᵀY, where a row of Y is one item and the same row of X is the faded items before it."""
    sums = np.zeros((2, core, core), np.float32)
    for people in budget.exact():
        log, values = liked_rows(people, np.ones(core))
        visit, rows = visits(log), np.arange(len(log))
        start = np.maximum(np.searchsorted(log.user, log.user), rows - SPAN)
        later, earlier = spans(start, rows - start)
        faded = values[earlier] * FADE ** np.maximum(visit[later] - visit[earlier] - 1, 0)
        before = sparse(faded.astype(np.float32), later, log.item[earlier], len(log), core)
        after, columns = sparse(values.astype(np.float32), rows, log.item, len(log), core), before.T.tocsr()
        sums[0] += (columns @ before).toarray()
        sums[1] += (columns @ after).toarray()
    return sums


def _largest(table: Floats, first: int, most: int) -> "coo_array[np.float64]":
    """Each row's largest positive values, less the item's own. The rows are the items from `first`."""
    np.fill_diagonal(table[:, first:], 0)
    columns = np.argpartition(-table, min(most, table.shape[1] - 1), axis=1)[:, :most]
    values = np.take_along_axis(table, columns, axis=1)
    rows, places = np.nonzero(values > 0)
    return coo_array((values[rows, places].astype(float), (rows, columns[rows, places])), table.shape)


def _scaled(links: "coo_array[np.float64]", counts: Floats) -> "coo_array[np.float64]":
    typical = np.average(links.max(axis=1).toarray().ravel(), weights=counts)
    return links * (1 / max(float(typical), 1e-12))
