import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tacitrec_shared.format.groups import Group
from tacitrec_shared.scorers.mixture import Mixture

LIKE = 0.7
POPULARITY = np.full(30, 0.1, np.float32)


def group(items, size=20, values=None):
    values = np.linspace(0.8, 0.4, len(items)) if values is None else values
    return Group("", size, np.array(items, np.int64), np.array(values, np.float32))


def weights_of(mixture, liked=(), disliked=(), weights=None):
    rows = np.array([*liked, *disliked], np.int64)
    levels = np.array([1.0] * len(liked) + [0.0] * len(disliked))
    return mixture.weights(rows, levels, np.ones(len(rows)) if weights is None else np.array(weights), LIKE)


def ranked(mixture, weights):
    rows, scores = mixture.scores(weights)
    return rows[np.argsort(-scores, kind="stable")].tolist()


@pytest.fixture
def mixture():
    return Mixture([group(range(10)), group(range(10, 20)), group(range(20, 30))], POPULARITY)


def test_an_empty_history_gets_the_mean_over_all_members():
    mixture = Mixture([group([0, 1], 30, [0.9, 0.5]), group([1, 0], 10, [0.3, 0.1])], POPULARITY)
    rows, scores = mixture.scores(weights_of(mixture))
    assert rows.tolist() == [0, 1]
    assert scores == pytest.approx([0.7, 0.45], abs=0.01)


def test_likes_pick_the_group_that_shares_them(mixture):
    weights = weights_of(mixture, liked=[12, 15, 17])
    assert weights[1] > 0.9
    assert ranked(mixture, weights)[:10] == list(range(10, 20))


def test_two_tastes_are_weighed_by_their_share_of_the_likes(mixture):
    weights = weights_of(mixture, liked=[0, 1, 2, 3, 4, 5, 20, 21])
    assert weights == pytest.approx([0.75, 0, 0.25], abs=0.07)


def test_a_heavier_event_counts_for_more(mixture):
    first, second, _ = weights_of(mixture, liked=[0, 10], weights=[0.3, 2.0])
    assert second > 4 * first


def test_dislikes_count_against_a_group(mixture):
    weights = weights_of(mixture, disliked=[0, 1, 2])
    assert weights[0] < weights[1] / 3
    assert set(ranked(mixture, weights)[-10:]) == set(range(10))
    assert weights_of(mixture, [0, 10], [1])[0] < 0.8 * weights_of(mixture, [0, 10])[0]


def test_a_middling_rating_says_nothing(mixture):
    middling = mixture.weights(np.array([0]), np.array([0.5]), np.ones(1), LIKE)
    assert middling == pytest.approx(weights_of(mixture))


def test_items_that_no_group_lists_change_nothing():
    mixture = Mixture([group([1, 2]), group([5, 6])], POPULARITY)
    assert weights_of(mixture, [1, 0, 3, 7, 9000], [4]) == pytest.approx(weights_of(mixture, [1]))


def test_identical_groups_tie():
    mixture = Mixture([group([3, 1, 2])] * 4, POPULARITY)
    weights = weights_of(mixture, [1], [2])
    assert weights == pytest.approx([0.25] * 4)
    assert ranked(mixture, weights) == [3, 1, 2]


def test_a_list_may_name_items_that_were_not_learned():
    mixture = Mixture([group([500, 1]), group([2, 3])], np.pad(POPULARITY, (0, 500)))
    assert ranked(mixture, weights_of(mixture, [1]))[0] == 500


lists = st.dictionaries(st.integers(0, 40), st.integers(0, 1000), max_size=8)
events = st.dictionaries(st.integers(0, 50), st.tuples(st.floats(0, 1), st.floats(0, 1e6)), max_size=12)


@given(st.lists(st.tuples(lists, st.integers(-1, 10**30)), min_size=1, max_size=5), events)
def test_any_groups_that_load_give_finite_weights_and_scores(entries, history):
    groups = [group(list(items), size, np.array(list(items.values())) / 1000) for items, size in entries]
    mixture = Mixture(groups, np.pad(POPULARITY, (0, 500)))
    levels, weights = np.array(list(history.values())).reshape(-1, 2).T
    found = mixture.weights(np.array(list(history), np.int64), levels, weights, LIKE)
    assert (found > 0).all()
    assert found.sum() == pytest.approx(1)
    rows, scores = mixture.scores(found)
    assert rows.tolist() == sorted({item for items, _ in entries for item in items})
    assert np.isfinite(scores).all()
