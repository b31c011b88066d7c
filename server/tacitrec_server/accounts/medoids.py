"""k-medoids: FasterPAM (Schubert and Rousseeuw, 2021)."""

import numpy as np

from tacitrec_shared.arrays import Floats, Ints

_MOST_PASSES = 20
_LEAST_GAIN = 1e-9  # so that rounding cannot swap equal points for ever


def faster_pam(distances: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Medoids that no single swap improves. `distances` is symmetric, `(points, points)`."""
    if count == 1:
        return np.array([distances.sum(axis=1).argmin()])
    total = len(distances)
    order = rng.permutation(total)
    medoids = order[:count].copy()
    nearest, first, second = _two_nearest(distances[medoids])
    unchanged = 0
    for candidate in np.tile(order, _MOST_PASSES):
        offered = distances[candidate]
        kept = np.minimum(offered, first)
        # One pass prices the removal of every medoid: its own points go to their second or to the candidate.
        removal = np.bincount(nearest, np.minimum(offered, second) - kept, count)
        leaving = removal.argmin()
        if removal[leaving] + (kept - first).sum() < -_LEAST_GAIN:
            medoids[leaving] = candidate
            nearest, first, second = _two_nearest(distances[medoids])
            unchanged = 0
        elif (unchanged := unchanged + 1) == total:
            break
    return medoids


def _two_nearest(distances: Floats) -> tuple[Ints, Floats, Floats]:
    """Each point's nearest medoid and its distances to the nearest two. Overwrites `(medoids, points)`."""
    points = np.arange(distances.shape[1])
    nearest = distances.argmin(axis=0)
    first = distances[nearest, points]
    distances[nearest, points] = np.inf
    return nearest, first, distances.min(axis=0)
