"""Who may be averaged, and with whom: SVD of the likes, then k-medoids (Nitta and Kato)."""

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from tacitrec_server.accounts.medoids import assign, k_medoids
from tacitrec_server.data.events import Events
from tacitrec_shared.arrays import Floats, Ints, Mask

LEAST_WEIGHT = 0.5  # people who share one vote have this much or less each
RANK = 24
COMMON = 10  # likes that an item needs to say anything about who resembles whom
_POWER_STEPS = 4
_EXTRA_RANK = 10
POW = 0.25
SV = 0.0


def eligible(events: Events, weights: Floats) -> Mask:
    """The people who can be members of a group, `(users,)`: those with a whole vote, who like a common item.

    Fake accounts that like only a victim's rare item would otherwise land in the victim's group, and the
    item would then appear in that group's list.
    """
    trusted = weights > LEAST_WEIGHT
    likes = events.liked & trusted[events.user]
    common = events.per_item(likes) >= COMMON
    return events.per_user(likes & common[events.item]) > 0


def taste_vectors(events: Events, people: Mask, rng: np.random.Generator) -> Floats:
    """A unit vector for each of `people`, `(users, rank)`, and zeros for the others."""
    likes = events.liked & people[events.user]
    fans = events.per_item(likes)
    matrix = events.matrix(likes & (fans >= COMMON)[events.item])
    matrix.eliminate_zeros()
    # Without these two scalings, the factors describe the most active people and the best known items.
    matrix.data *= (np.maximum(fans, 1) ** -POW).astype(np.float32)[matrix.indices]
    counts = np.diff(matrix.indptr)
    matrix.data /= np.repeat(np.sqrt(counts, dtype=np.float32), counts)
    vectors = matrix @ _item_factors(matrix, rng)
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12))


def _item_factors(matrix: "csr_array[np.float32]", rng: np.random.Generator) -> Floats:
    """The leading right singular vectors, `(items, rank)`, by randomized subspace iteration."""
    basis: Floats = rng.standard_normal((matrix.shape[1], RANK + _EXTRA_RANK), np.float32)
    for _ in range(_POWER_STEPS):
        basis = np.linalg.qr(matrix.T @ (matrix @ basis))[0]
    _, s, rotation = np.linalg.svd(matrix @ basis, full_matrices=False)
    return basis @ rotation[:RANK].T * s[:RANK] ** SV


def cluster(vectors: Floats, people: Mask, count: int, min_size: int, rng: np.random.Generator) -> Ints:
    """Each user's group, `(users,)`, or -1 outside `people`. Groups are disjoint, and the largest is 0."""
    group = np.full(len(people), -1, np.int32)
    points = vectors[people]
    count = min(count, len(points) // min_size)
    if count:
        found = assign(cdist(points, points[k_medoids(points, count, rng)]), min_size)
        group[people] = np.argsort(np.argsort(-np.bincount(found), kind="stable"))[found]
    return group
