"""The only two questions that private training may ask of people's events, and the budget that they spend.

Each is a sum over people. Whatever a caller passes, each person's part is cut to a length of 1 and to whole
numbers here, and then summed exactly. So adding or removing one person moves a sum by at most 1, provided
that the caller makes each row from one person's events and from what is already public.
"""

import math
from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_array

from tacitrec_server.privacy.noise import with_noise
from tacitrec_shared.arrays import Floats, Ints

GRID = 1 << 14  # whole steps in a length of 1
ROUNDING = 1 + 1e-9  # more than the error in a computed length
MARGIN = 0.995  # of μ is spent. The rest covers the sampler's finite precision
MOST_ROWS = 1 << 24  # in one matrix product, so that its sums of GRID² stay exact in a double


class Budget:
    """Gaussian releases that together are `mu`-GDP. A `share` is of μ², and the shares add up to 1 at most.

    A share may depend on earlier answers (Smith and Thakurta, 2022). Overspending raises RuntimeError.
    """

    def __init__(self, mu: float) -> None:
        self.mu, self.left = mu, 1.0

    def sigma(self, share: float) -> float:
        """The standard deviation of the noise on each number that is bought with this share."""
        return 1 / (MARGIN * self.mu * math.sqrt(share))

    def sum(self, rows: "csr_array[np.float64] | Floats", share: float) -> Floats:
        """Σ row + noise, `(columns,)`, where `rows` has one row for each person."""
        sparse = rows.copy() if isinstance(rows, csr_array) else csr_array(rows.astype(np.float64))
        sparse.sum_duplicates()
        person = np.repeat(np.arange(sparse.shape[0]), np.diff(sparse.indptr))
        values = _finite(sparse.data)
        lengths = np.sqrt(np.bincount(person, values * values, sparse.shape[0]))
        steps = _in_steps(values, lengths[person])
        return self._release(
            np.bincount(sparse.indices, steps, sparse.shape[1]).astype(np.int64), GRID, share
        )

    def products(
        self, pairs: Iterable[tuple[Floats, Floats]], shape: tuple[int, int], share: float
    ) -> Floats:
        """Σ a bᵀ + noise. Each pair holds the rows a and b of some people, and no person is in two pairs.

        The length of a bᵀ, as one long vector, is ‖a‖ ‖b‖.
        """
        totals = np.zeros(shape, np.int64)
        for left, right in pairs:
            assert len(left) <= MOST_ROWS
            totals += (_bounded(left).T @ _bounded(right)).astype(np.int64)
        return self._release(totals, GRID * GRID, share)

    def _release(self, totals: Ints, unit: int, share: float) -> Floats:
        if not 0 < share <= self.left + 1e-12:
            raise RuntimeError(f"a share of {share:g} was asked of a budget with {self.left:g} left")
        self.left -= share
        return np.asarray(with_noise(totals, unit * self.sigma(share)) / unit)


def _finite(values: Floats) -> Floats:
    """Small enough to square, too."""
    return np.asarray(np.clip(np.nan_to_num(values.astype(np.float64)), -1e100, 1e100))


def _in_steps(values: Floats, lengths: Floats) -> Floats:
    """Rounding toward zero can only shorten a row."""
    return np.asarray(np.trunc(values * (GRID / ROUNDING / np.maximum(lengths, 1))))


def _bounded(rows: Floats) -> Floats:
    rows = _finite(rows)
    return _in_steps(rows, np.sqrt((rows * rows).sum(axis=1, keepdims=True)))
