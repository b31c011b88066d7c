import itertools

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from tacitrec_server.accounts.medoids import faster_pam


@pytest.mark.parametrize("count", [1, 2, 3, 7])
def test_no_single_swap_improves_the_medoids(count):
    rng = np.random.default_rng(count)
    points = rng.normal(size=(40, 3))
    distances = cdist(points, points)
    found = faster_pam(distances, count, rng)
    assert len(set(found)) == count
    loss = distances[found].min(axis=0).sum()
    for slot, candidate in itertools.product(range(count), range(len(points))):
        swapped = found.copy()
        swapped[slot] = candidate
        assert distances[swapped].min(axis=0).sum() >= loss - 1e-8
