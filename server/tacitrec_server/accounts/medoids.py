"""k-medoids: FasterPAM (Schubert and Rousseeuw, 2021), on samples as in CLARA when there are many points."""

import numpy as np
from scipy.spatial.distance import cdist

from tacitrec_shared.arrays import Floats, Ints

SAMPLE = 1500  # points whose distances to each other are held at once
SAMPLES = 3
_MOST_PASSES = 20
_LEAST_GAIN = 1e-9  # so that rounding cannot swap equal points for ever


def k_medoids(points: Floats, count: int, rng: np.random.Generator) -> Ints:
    """The rows of `points`, `(points, dimensions)`, that best stand for the rest in Euclidean distance."""
    size = max(SAMPLE, 2 * count)
    if len(points) <= size:
        return faster_pam(cdist(points, points), count, rng)
    samples = [rng.choice(len(points), size, replace=False) for _ in range(SAMPLES)]
    found = [rows[k_medoids(points[rows], count, rng)] for rows in samples]
    return min(found, key=lambda medoids: float(cdist(points, points[medoids]).min(axis=1).sum()))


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


def assign(distances: Floats, min_size: int) -> Ints:
    """Each point's cluster, from its distances to the medoids, `(points, medoids)`.

    A cluster under `min_size` takes the points that lose least by moving, from clusters that can spare them.
    There must be `min_size` points for every medoid.
    """
    cluster: Ints = distances.argmin(axis=1)
    sizes = np.bincount(cluster, minlength=distances.shape[1])
    for small in np.flatnonzero(sizes < min_size):
        loss = distances[:, small] - distances[np.arange(len(cluster)), cluster]
        for point in np.argsort(loss, kind="stable"):
            if sizes[small] == min_size:
                break
            if sizes[cluster[point]] > min_size:
                sizes[cluster[point]] -= 1
                sizes[small] += 1
                cluster[point] = small
    return cluster
