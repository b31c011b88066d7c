"""Alternating least squares for implicit feedback (Hu, Koren and Volinsky, 2008), as a baseline."""

import numpy as np
from scipy.sparse import csr_array

from tacitrec_shared.arrays import Floats

FACTORS = 64
ROUNDS, STEPS = 8, 2  # each round goes on from the last, so it needs few steps (Takács et al., 2011)
FOLD_IN_STEPS = 8  # a new history starts from zero
_CHUNK = 4096  # events at a time, which keeps their factors in the processor's cache


def item_factors(seen: "csr_array[np.float32]", confidence: float, ridge: float) -> Floats:
    """`(items, FACTORS)`, from `seen`, `(users, items)` of ones. An event weighs 1 + `confidence`."""
    items = np.random.default_rng(0).normal(0, 0.1, (seen.shape[1], FACTORS)).astype(np.float32)
    users, by_item = np.zeros((seen.shape[0], FACTORS), np.float32), seen.T.tocsr()
    for _ in range(ROUNDS):
        solve(seen, items, users, confidence, ridge, STEPS)
        solve(by_item, users, items, confidence, ridge, STEPS)
    return items


def solve(
    seen: "csr_array[np.float32]", fixed: Floats, found: Floats, confidence: float, ridge: float, steps: int
) -> None:
    """Move each row x of `found` toward the paper's equation 4, by conjugate gradients on all rows at once:

        (YᵀY + ridge · I + confidence · Σ w y yᵀ) x = (1 + confidence) · Σ w y

    Y is `fixed`, and the sums run over the row's entries w in `seen`.
    """
    gram = fixed.T @ fixed + ridge * np.eye(fixed.shape[1], dtype=np.float32)
    row, weighted = np.repeat(np.arange(len(found)), np.diff(seen.indptr)), seen.copy()

    def applied(x: Floats) -> Floats:
        for start in range(0, seen.nnz, _CHUNK):
            part = slice(start, start + _CHUNK)
            weighted.data[part] = seen.data[part] * _dots(x[row[part]], fixed[seen.indices[part]])
        return np.asarray(x @ gram + confidence * (weighted @ fixed))

    direction = residual = (1 + confidence) * (seen @ fixed) - applied(found)
    size = _dots(residual, residual)
    for _ in range(steps):
        image = applied(direction)
        step = (size / np.maximum(_dots(direction, image), 1e-20))[:, None]
        found += step * direction
        residual = residual - step * image
        before, size = size, _dots(residual, residual)
        direction = residual + (size / np.maximum(before, 1e-20))[:, None] * direction


def _dots(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", first, second))
