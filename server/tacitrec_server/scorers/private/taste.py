"""Item vectors, by one step of subspace iteration from a noised start.

The start is the top eigenvectors of a noised covariance of the most liked items (Dwork et al., 2014). Each
person is then placed in that space, and every item gets the sum of its people's places. A place has a length
of 1 where the person's projection has much less, so the second sum stands further above its noise.

The constants were chosen on MovieLens 1M, and none is fitted to the operator's events.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from tacitrec_server.privacy.budget import Budget
from tacitrec_shared.arrays import Floats

CORE, CORE_STRENGTH, CORE_GROWTH = 200, 2800, 0.6  # the items in the covariance, at people × μ = 2,800
MOST_CORE = 1500  # past this, the eigenvectors take too long
REACH, MOST_REACH = 3, 12_000  # times as many items as the core get a vector of their own
ITEMS_A_COLUMN, MOST_COLUMNS = 9, 64
USUAL_POWER = 0.65  # of popularity, in the direction that is taken out of every row
START_SHARE = 0.4  # of a core item's vector is the part that the two sums agree on
RARITY_POWER = 0.25  # a less liked item says more of a taste
LEAST_RELIABILITY = 0.01  # keeps a column that is all noise from being all zeros
CHUNK = 1 << 21  # numbers in the dense rows that are held at once


def fit_taste(
    interest: "csr_array[np.float64]",
    liked: Floats,
    people: float,
    budget: Budget,
    shares: tuple[float, float],
) -> Floats:
    """`(reach, columns)`, for the first items. V Vᵀ x is about what a history x adds to popularity.

    `liked`, `(learned,)`, is the noised popularity, largest first, and `people` the noised count.
    """
    wanted = max(round(CORE * (people * budget.mu / CORE_STRENGTH) ** CORE_GROWTH), 2)
    core, reach = min(wanted, MOST_CORE, len(liked)), min(REACH * wanted, MOST_REACH, len(liked))
    columns = int(np.clip(wanted // ITEMS_A_COLUMN, 2, min(MOST_COLUMNS, max(core // 3, 2))))
    usual = liked[:reach] ** USUAL_POWER

    pairs = ((rows, rows) for _, rows in _residuals(interest[:, :core], usual[:core]))
    covariance = budget.products(pairs, (core, core), shares[0])
    basis, trust = _eigenvectors(covariance, budget.sigma(shares[0]), columns)

    start = _without(np.pad(basis, ((0, reach - core), (0, 0))), usual)
    placed = ((rows, _unit(part @ start)) for part, rows in _residuals(interest[:, :reach], usual))
    sums = budget.products(placed, (reach, columns), shares[1])

    sums[:core] += START_SHARE * (basis @ (basis.T @ sums[:core]) - sums[:core])
    directions, sizes, _ = np.linalg.svd(sums, full_matrices=False)
    noise = budget.sigma(shares[1]) ** 2 * reach
    reliability = np.maximum(1 - noise / np.maximum(sizes**2, 1e-9), LEAST_RELIABILITY) * trust
    typical = np.average(liked[:reach], weights=liked[:reach])
    rarity = (liked[:reach, None] / typical) ** -RARITY_POWER
    return np.asarray(_without(directions * np.sqrt(reliability), usual) * rarity)


def _residuals(
    interest: "csr_array[np.float64]", usual: Floats
) -> Iterator[tuple["csr_array[np.float64]", Floats]]:
    """Some people's rows, and the same less their part along `usual`, at a length of 1.

    Sparse products add up each row alone and in order. A dense one may round a row by its place among the
    others, which would let one person's leaving move everyone's numbers.
    """
    usual, step = usual / np.linalg.norm(usual), max(CHUNK // len(usual), 1)
    for start in range(0, interest.shape[0], step):
        part = interest[start : start + step]
        yield part, _unit(part.toarray() - (part @ usual)[:, None] * usual)


def _eigenvectors(covariance: Floats, sigma: float, count: int) -> tuple[Floats, float]:
    """The top ones, and how far to trust that there is any taste in them, from 0 to 1.

    Noise alone has eigenvalues up to σ√(2n). One that lies past that edge, at λ, has an eigenvector whose
    squared cosine to the true one is 1 − 1 / (r + √(r² − 1))², with r = λ / edge (Benaych-Georges and
    Nadakuditi, 2011).
    """
    values, vectors = np.linalg.eigh((covariance + covariance.T) / 2)
    ratio = max((values[-1] - values.mean()) / (sigma * math.sqrt(2 * len(values))), 1)
    trust = 1 - (ratio + math.sqrt(ratio**2 - 1)) ** -2
    return vectors[:, ::-1][:, :count], max(trust, LEAST_RELIABILITY)


def _without(columns: Floats, usual: Floats) -> Floats:
    return np.asarray(columns - np.outer(usual, usual @ columns) / (usual @ usual))


def _unit(rows: Floats) -> Floats:
    return np.asarray(rows / np.maximum(np.sqrt((rows * rows).sum(axis=1, keepdims=True)), 1e-9))
