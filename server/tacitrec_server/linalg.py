"""Randomized SVD (Halko, Martinsson and Tropp, 2011, algorithms 4.4 and 5.1)."""

import numpy as np
from scipy.sparse import csr_array

from tacitrec_shared.arrays import Floats

OVERSAMPLING = 10  # the paper's advice
POWER_STEPS = 4  # a log's singular values fall slowly


def column_factors(matrix: "csr_array[np.float32]", rank: int, rng: np.random.Generator) -> Floats:
    """V Σ of the leading singular triplets: `(columns, rank)`, or narrower if the matrix is."""
    basis: Floats = rng.standard_normal((matrix.shape[1], rank + OVERSAMPLING), np.float32)
    for _ in range(POWER_STEPS):
        basis = np.linalg.qr(matrix.T @ (matrix @ basis))[0]
    images = matrix @ basis
    squares, rotation = np.linalg.eigh(images.T @ images)
    return np.asarray((basis @ rotation * np.sqrt(np.maximum(squares, 0)))[:, ::-1][:, :rank])
