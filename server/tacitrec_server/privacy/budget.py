"""The only way from events to anything published: bounded, noised sums that each person pays for.

Whatever a caller passes, each person's row is clipped here to what they can still pay, rounded to whole
numbers and summed exactly. A row of length L under noise of deviation σ costs its person (L / σ)², and nobody
is charged more than μ² in all. That is the individual filter of Feldman and Zrnic (2021), which Koskela,
Tobaben and Honkela (2023) prove to be μ-GDP. The caller has one duty: to make each row from one person's
events and from what is already public.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtri

from tacitrec_server.privacy.guarantee import DELTA
from tacitrec_server.privacy.noise import with_noise
from tacitrec_server.workers import ALONE, Workers
from tacitrec_shared.arrays import Floats, Ints

# A length of 1 has so many whole steps, in a row and in a second factor.
GRID, SECOND_GRID = 1 << 20, 1 << 14
EXACT_ROWS = 1 << 18  # A sum of so many products of steps is exact in a double.
ROUNDING = 1 + 1e-9  # This is more than the relative error of a computed length.
MARGIN = 0.995  # Only this share of μ is spent. The rest covers the sampler's finite precision.
# Choosing a list of items has a small chance of naming one that only one person has. The chance is at most
# δ μ² / UNION_ODDS, and leaving this share of μ² unspent lowers the Gaussian mechanism's own δ by more.
UNION_SHARE, UNION_ODDS = 0.01, 600
Rows: TypeAlias = "csr_array[np.float64] | Floats"


class Batch(Protocol):
    """Some people's events. Its length is the number of people."""

    def __len__(self) -> int: ...


B = TypeVar("B", bound=Batch)
Portion: TypeAlias = Callable[[B, Floats], Floats]  # From the share that each person has left, what to spend.


class Budget(Generic[B]):
    """Holds people's events, and answers sums over them.

    A `share` is a fraction of μ². It may depend on earlier answers.

    Args:
        batches: This worker's people. No person is in two batches.
        mu: The most that anyone is charged is its square. Infinity gives exact sums, with no privacy.
        workers: The processes whose people are summed together.
        keep: It stores the batches, to be read again for each sum.
    """

    def __init__(
        self,
        batches: Iterable[B],
        mu: float,
        workers: Workers = ALONE,
        keep: Callable[[Iterable[B]], Iterable[B]] = list,
    ) -> None:
        self.mu, self.private, self.workers = mu, math.isfinite(mu), workers
        self._batches, self._keep = keep(batches), keep
        self._left = [np.ones(len(batch)) for batch in self._batches]

    @property
    def charges(self) -> Floats:
        """The μ² that each person has paid, in the order of the batches. It is as private as their events."""
        return np.asarray((1 - np.concatenate([[], *self._left])) * (self.mu**2 if self.private else 0))

    def sigma(self, share: float) -> float:
        """The standard deviation of the noise on each number of a sum that is bought with this share."""
        return 1 / (MARGIN * self.mu * math.sqrt(share))

    def update(self, change: Callable[[B], B]) -> None:
        """Replace each batch by one of the same people, each changed by their own events alone."""
        self._batches = self._keep(map(change, self._batches))

    def sum(self, rows: Callable[[B], Rows], columns: int, share: float) -> Floats:
        """Σ row + noise, `(columns,)`. A row is clipped to a length of 1, which costs its person `share`."""
        return self._noised(self._total(rows, columns, share), share)

    def sum_rest(self, rows: Callable[[B], Rows], columns: int, portion: Portion[B]) -> Floats:
        """As `sum` with a share of 1, but each row is scaled to cost its person's `portion`.

        Someone who was in few of the earlier sums so counts for more here.
        """
        return self._noised(self._total(rows, columns, 1, portion), 1)

    def products(
        self, rows: Callable[[B], tuple[Floats, Floats]], shape: tuple[int, int], portion: Portion[B]
    ) -> Floats:
        """As `sum_rest`, for dense rows a bᵀ, from each person's a and b. Such a row's length is ‖a‖ ‖b‖."""
        totals = np.zeros(shape, np.int64)
        for batch, left in zip(self._batches, self._left, strict=True):
            first, second = map(_finite, rows(batch))
            lengths = [np.sqrt((each * each).sum(axis=1)) for each in (first, second)]
            paid = self._charge(left, portion(batch, left) * (np.minimum(*lengths) > 1e-100), 1)
            first = np.trunc(first * (paid * (GRID / ROUNDING) / np.maximum(lengths[0], 1e-100))[:, None])
            second = np.trunc(second * (SECOND_GRID / ROUNDING / np.maximum(lengths[1], 1e-100))[:, None])
            for start in range(0, len(batch), EXACT_ROWS):
                some = slice(start, start + EXACT_ROWS)
                totals += (first[some].T @ second[some]).astype(np.int64)
        return self._noised(self.workers.total(totals), 1, GRID * SECOND_GRID)

    def union(
        self, rows: Callable[[B], Rows], columns: int, share: float, most: int, delta: float
    ) -> tuple[Ints, Floats]:
        """The columns that many people have, and their sums, where the list of columns is itself private.

        This is the weighted Gaussian set union of Gopi et al. (2020). A row may have `most` entries.
        """

        def checked(batch: B) -> Rows:
            sparse: Any = csr_array(rows(batch))
            if np.diff(sparse.indptr).max(initial=0) > most:
                raise RuntimeError(f"a row of a set union has more than {most} entries")
            return sparse  # type: ignore[no-any-return]

        self._left = [np.maximum(left - UNION_SHARE, 0) for left in self._left]
        totals = self._total(checked, columns, share)
        # A column that only one person has sums to at most 1, and rounding adds less than σ / 64.
        # A site states its yearly ε at `DELTA` or less, whatever δ a bundle has.
        chance = min(delta, DELTA) * self.mu**2 / UNION_ODDS / most
        threshold = 1 + self.sigma(share) * (1 / 64 - float(ndtri(chance)))
        sums = self._noised(totals, share)
        chosen = np.flatnonzero((totals > 0) & (sums > threshold))
        return chosen, sums[chosen]

    def exact(self) -> Iterator[B]:
        """This worker's batches themselves. Raises RuntimeError unless privacy is off."""
        if self.private:
            raise RuntimeError("a private budget gives out nothing but noised sums")
        return iter(self._batches)

    def _total(
        self, rows: Callable[[B], Rows], columns: int, share: float, portion: Portion[B] | None = None
    ) -> Ints:
        totals = np.zeros(columns, np.int64)
        for batch, left in zip(self._batches, self._left, strict=True):
            sparse = csr_array(rows(batch)).astype(np.float64, copy=False)
            assert sparse.shape == (len(batch), columns)
            sparse.sum_duplicates()
            values = _finite(sparse.data)
            person = np.repeat(np.arange(len(batch)), np.diff(sparse.indptr))
            lengths = np.sqrt(np.bincount(person, values * values, len(batch)))
            wanted = portion(batch, left) * (lengths > 1e-100) if portion else lengths**2
            scales = self._charge(left, wanted, share) * (GRID / ROUNDING) / np.maximum(lengths, 1e-100)
            # Rounding toward zero can only shorten a row.
            np.add.at(totals, sparse.indices, (values * scales[person]).astype(np.int64))
        return self.workers.total(totals)

    def _charge(self, left: Floats, wanted: Floats, share: float) -> Floats:
        """Charge each person for the `wanted` squared length, or what they can pay. Returns the lengths."""
        squares = np.clip(np.nan_to_num(wanted), 0, np.minimum(left / share, 1))
        if self.private:
            left[:] = np.maximum(left - share * squares, 0)
        return np.asarray(np.sqrt(squares))

    def _noised(self, totals: Ints, share: float, unit: int = GRID) -> Floats:
        if self.private:
            totals = self.workers.from_leader(lambda: with_noise(totals, unit * self.sigma(share)))
        return np.asarray(totals / unit)


def _finite(values: Floats) -> Floats:
    """In double precision, which `ROUNDING` and `EXACT_ROWS` assume, and small enough to be squared."""
    return np.asarray(np.clip(np.nan_to_num(np.asarray(values, np.float64)), -1e100, 1e100))
