import itertools

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from tacitrec_server.accounts import medoids
from tacitrec_server.accounts.medoids import assign, faster_pam, k_medoids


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


def test_samples_of_many_points_find_every_cloud(monkeypatch):
    monkeypatch.setattr(medoids, "SAMPLE", 100)
    rng = np.random.default_rng(0)
    cloud = np.arange(2000) // 400
    points = 10 * np.eye(5)[cloud] + rng.normal(size=(2000, 5))
    assert sorted(cloud[k_medoids(points, 5, rng)]) == [0, 1, 2, 3, 4]


def test_equal_points_end_in_distinct_medoids():
    assert len(set(k_medoids(np.ones((30, 2)), 4, np.random.default_rng(0)))) == 4


def test_a_small_cluster_takes_the_points_nearest_to_it():
    points = np.array([[0.0], [1], [2], [3], [4], [10]])
    assert assign(cdist(points, points[[1, 5]]), 3).tolist() == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize("seed", range(5))
def test_every_cluster_reaches_the_least_size(seed):
    distances = np.random.default_rng(seed).random((60, 6)) * np.arange(1, 7)
    assert np.bincount(assign(distances, 10)).tolist() == [10] * 6
