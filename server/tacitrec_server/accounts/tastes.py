"""Who may be averaged, and with whom: SVD of the likes, then k-medoids (Nitta and Kato)."""

import numpy as np
from scipy.spatial.distance import cdist

from tacitrec_server.accounts.medoids import assign, k_medoids
from tacitrec_server.data.events import Events
from tacitrec_server.linalg import column_factors
from tacitrec_shared.arrays import Floats, Ints, Mask

SHARED_VOTE = 0.5  # accounts that share one vote have this weight or less
COMMON_FANS = 10  # likes that an item needs to say anything about who resembles whom
MIN_LIKES = 2  # of common items, for a person to have a taste
RANK = 32  # of the SVD: about as many directions as there are accounts to tell apart


def telling_likes(events: Events, weights: Floats) -> Mask:
    """The likes that place people in groups, `(events,)`. Whoever has none is in no group.

    Rings are left out. So are rare items: fake accounts that like a victim's own item would otherwise land
    in the victim's group, which would then list that item and so point to the victim.
    """
    likes = events.liked & (weights > SHARED_VOTE)[events.user]
    fans = events.per_item(likes).astype(np.int32)
    if likes.any():
        common = fans >= min(COMMON_FANS, float(np.median(fans[events.item[likes]])))
        likes &= common[events.item]
    return np.asarray(likes & (events.per_user(likes) >= MIN_LIKES)[events.user])


def taste_vectors(events: Events, likes: Mask, rng: np.random.Generator) -> Floats:
    """A unit vector for each user with any of `likes`, and zeros for the others: `(users, rank)`."""
    matrix = events.matrix(likes)
    matrix.eliminate_zeros()
    # Without these two scalings, the factors describe the best known items and the most active people.
    fans, counts = np.bincount(matrix.indices), np.diff(matrix.indptr)
    matrix.data *= (np.maximum(fans, 1) ** -0.25).astype(np.float32)[matrix.indices]
    matrix.data /= np.repeat(np.sqrt(counts, dtype=np.float32), counts)
    vectors = matrix @ column_factors(matrix, RANK, rng)
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12))


def cluster(vectors: Floats, people: Mask, count: int, min_size: int, rng: np.random.Generator) -> Ints:
    """Each user's group, `(users,)`, or -1 outside `people`. Groups are disjoint, and the largest is 0."""
    group = np.full(len(people), -1, np.int32)
    points = vectors[people]
    count = min(count, len(points) // min_size)
    if count:
        found = assign(cdist(points, points[k_medoids(points, count, rng)]), min_size)
        group[people] = np.argsort(np.argsort(-np.bincount(found), kind="stable"))[found]
    return group
