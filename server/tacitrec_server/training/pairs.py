"""Which items are had near each other: a noised table of pairs, split into a low-rank part and links."""

import math
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.linalg import eigsh
from scipy.special import ndtr

from tacitrec_server.data.events import Log
from tacitrec_server.privacy.budget import Budget, Portion
from tacitrec_server.training.people import People, sparse, take, times, visits
from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.format.columns import spans

WINDOW = 5  # Two items are a pair if they are at most this many visits apart,
SPAN = 60  # and at most this many rows.
DISTANCE_POWER = 0.7  # A pair counts for its distance in visits to minus this power.
LEAST_Z, Z_STEP, Z_BANDS = 2.0, 0.5, 10  # Links are sought in these bands, in deviations of the noise.
LEAST_BELIEF = 0.1  # A link that is less likely to be real is dropped.
SMOOTHING = 0.15  # So many deviations of the noise are added to a pair's expected count.
MOST_LINKS = 100  # An item keeps this many.


def liked_rows(people: People, rarity: Floats) -> tuple[Log, Floats]:
    """The rows on the first `len(rarity)` items, shuffled within each visit, and what each counts for."""
    log = people.events.log
    log = take(log, (log.item < len(rarity)) & (people.interest(log) > 0))
    log = take(log, np.lexsort((people.lots(log), times(log), log.user)))
    return log, people.interest(log) * rarity[log.item]


def near_pairs(people: People, rarity: Floats) -> tuple[Ints, Ints, Ints, Floats]:
    """Each pair's person, its earlier and its later item, and its weight."""
    log, values = liked_rows(people, rarity)
    visit, after = visits(log), np.arange(1, len(log) + 1)
    stop = np.minimum(np.searchsorted(visit, visit + WINDOW, "right"), after + SPAN)
    first, second = spans(after, np.minimum(stop, np.searchsorted(log.user, log.user, "right")) - after)
    closeness = (np.maximum(np.arange(WINDOW + 1), 1) ** -DISTANCE_POWER)[visit[second] - visit[first]]
    weights = values[first] * values[second] * closeness * (log.item[first] != log.item[second])
    return log.user[first], log.item[first].astype(np.int64), log.item[second].astype(np.int64), weights


def count_pairs(budget: Budget[People], rarity: Floats, portion: Portion[People]) -> Floats:
    """The symmetric table among the first `len(rarity)` items. Only one triangle is summed and noised."""
    size = len(rarity)
    cells = size * (size + 1) // 2

    def rows(people: People) -> Any:
        person, first, second, weights = near_pairs(people, rarity)
        high = np.maximum(first, second)
        return sparse(weights, person, high * (high + 1) // 2 + first + second - high, len(people), cells)

    table = np.zeros((size, size), np.float32)
    table[np.tri(size, dtype=bool)] = budget.sum_rest(rows, cells, portion)
    np.fill_diagonal(table, 0)
    return np.asarray(table + table.T)


def low_rank(table: Floats, sigma: float, least: int, most: int) -> Floats:
    """Factors F, where F Fᵀ estimates a symmetric table under noise of this deviation, `(items, rank)`.

    Noise alone has eigenvalues up to 2σ√n. Those past that edge are shrunk as Gavish and Donoho (2017)
    advise, and `least` of them are kept in any case.
    """
    most = max(min(most, len(table) // 3), 1)
    values, vectors = eigsh(table, most, which="LA", tol=1e-3, v0=np.ones(len(table), table.dtype))
    edge, values, vectors = 2 * sigma * math.sqrt(len(table)), values[::-1], vectors[:, ::-1]
    kept = max(int((values > edge).sum()), least)
    shrunk = np.sqrt(np.maximum(values[:kept] ** 2 - edge**2, (0.3 * edge) ** 2))
    return np.asarray(vectors[:, :kept] * np.sqrt(shrunk))


def find_links(table: Floats, factors: Floats, usual: Floats, sigma: float) -> "csr_array[np.float64]":
    """The pairs that stand out above the low-rank part, each as the logarithm of its lift.

    Args:
        table: From `count_pairs`.
        factors: From `low_rank`.
        usual: If everyone had the same taste, the table would be in proportion to this times its transpose.
        sigma: The standard deviation of the table's noise.
    """
    excess = table - (factors @ factors.T).astype(np.float32)
    np.fill_diagonal(excess, 0)
    first, second = np.nonzero(excess > LEAST_Z * sigma)
    excess = excess[first, second]
    # A link's belief is 1 less the local false discovery rate (Efron, 2004) among pairs of like popularity.
    octaves = (8 * np.log2(np.arange(len(table)) + 8)).astype(int)
    sizes = np.bincount(octaves)
    pairs = np.bincount(np.arange(2 * len(sizes) - 1) // 8, np.convolve(sizes, sizes))
    edges = np.append(LEAST_Z + Z_STEP * np.arange(Z_BANDS), np.inf)
    strays = pairs[:, None] * -np.diff(ndtr(-edges))
    band = (octaves[first] + octaves[second]) // 8, np.searchsorted(edges, excess / sigma).clip(1) - 1
    found = np.zeros_like(strays)
    np.add.at(found, band, 1)
    belief = (1 - (strays + 2 * np.sqrt(strays)) / np.maximum(found, 1))[band]
    scale = max(float(usual @ table @ usual), 0) / (usual @ usual) ** 2
    lift = excess * belief / (scale * usual[first] * usual[second] + SMOOTHING * sigma)
    real = belief > LEAST_BELIEF
    return strongest(coo_array((np.log1p(lift[real]), (first[real], second[real])), table.shape))


def strongest(links: "coo_array[np.float64]", most: int = MOST_LINKS) -> "csr_array[np.float64]":
    """Each row's largest values."""
    order = np.lexsort((-links.data, links.row))
    rows = links.row[order]
    kept = order[np.arange(len(rows)) - np.searchsorted(rows, rows) < most]
    return csr_array((links.data[kept], (links.row[kept], links.col[kept])), links.shape)
