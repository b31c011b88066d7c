import itertools
import math
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tacitrec_shared.multileave import Comparison, credit, multileave, preferences, weighted_preferences
from tacitrec_shared.splitmix import Random


def credits(rankings, shown, clicked, seen=None):
    comparison = Comparison.of(rankings, shown)
    return credit(comparison.ranks, weighted_preferences(comparison, clicked, seen))


def every_page(rankings, k, draws=()):
    """Each page that `multileave` can make, with its chance, by following every draw."""
    counts = []

    def below(count):
        counts.append(count)
        return draws[len(counts) - 1] if len(counts) <= len(draws) else 0

    shown = multileave(rankings, k, below)
    if len(counts) == len(draws):
        yield shown, Fraction(1, math.prod(counts))
    else:
        for draw in range(counts[len(draws)]):
            yield from every_page(rankings, k, (*draws, draw))


def expected_credits(rankings, k, click_chance, judge=credits):
    totals = [0.0] * len(rankings)
    for shown, page_chance in every_page(rankings, k):
        chances = [click_chance(position, item) for position, item in enumerate(shown)]
        for clicks in itertools.product((False, True), repeat=len(shown)):
            chance = page_chance * math.prod(p if c else 1 - p for p, c in zip(chances, clicks, strict=True))
            earned = judge(rankings, shown, {position for position, click in enumerate(clicks) if click})
            totals = [total + chance * gain for total, gain in zip(totals, earned, strict=True)]
    return totals


def test_the_worked_example():
    assert credits(["abcde", "bdaec", "acbde"], "adbce", {1, 3}) == pytest.approx([-1, -7, 3])


def test_a_click_beats_what_was_skipped_and_the_next_item():
    assert set(preferences({1, 3}, 6)) == {(1, 0), (1, 2), (3, 0), (3, 2), (3, 4)}
    assert set(preferences({1, 3}, 4)) == {(1, 0), (1, 2), (3, 0), (3, 2)}
    assert not set(preferences({0, 1}, 2))


CASES = [
    (["abcde", "bdaec", "acbde"], 5),
    (["abcd", "dcba"], 4),
    (["abcd", "abcd", "efgh"], 4),
    (["abcd", "bcda", "x", ""], 4),
    (["ab", "ca"], 5),
]


@pytest.mark.parametrize(("rankings", "k"), CASES)
@pytest.mark.parametrize("bias", [(0.9, 0.5, 0.3, 0.2, 0.1), (0.1, 0.8, 0.0, 1.0, 0.4)])
@pytest.mark.parametrize("seen", [None, 3])
def test_clicks_that_follow_position_alone_favour_no_ranker(rankings, k, bias, seen):
    def judge(rankings, shown, clicked):
        return credits(rankings, shown, clicked, seen and max(seen, max(clicked, default=0) + 1))

    expected = expected_credits(rankings, k, lambda position, item: bias[position], judge)
    assert expected == pytest.approx([0] * len(rankings), abs=1e-12)


def test_the_enumeration_exposes_a_judge_that_keeps_every_pair():
    def naive(rankings, shown, clicked):
        pairs = [(winner, loser, 1.0) for winner, loser in preferences(clicked, len(shown))]
        return credit(Comparison.of(rankings, shown).ranks, pairs)

    expected = expected_credits(*CASES[0], lambda position, item: 0.8**position / 2, naive)
    assert max(expected) - min(expected) > 0.01


def test_the_ranker_that_puts_liked_items_first_wins():
    def click_chance(position, item):
        return (0.9 if item in "ab" else 0.1) / (position + 1)

    best, middling, worst = expected_credits(["abcd", "cabd", "dcba"], 4, click_chance)
    assert best > middling > worst


def test_each_position_is_drawn_evenly_from_the_items_in_reach():
    pages = {"".join(shown): chance for shown, chance in every_page(["abc", "bca"], 3)}
    assert pages == dict.fromkeys(["abc", "acb", "bac", "bca"], Fraction(1, 4))


def test_identical_lists_are_shown_as_they_are_and_tie():
    assert multileave(["abc"] * 3, 10, Random(0).below) == list("abc")
    assert credits(["abc"] * 3, "abc", {1}) == [0, 0, 0]


@pytest.mark.parametrize("rankings", [[], [""], ["", ""]])
def test_empty_lists_give_an_empty_page(rankings):
    assert multileave(rankings, 5, Random(0).below) == []
    assert credits(rankings, [], set()) == [0] * len(rankings)


@given(
    st.lists(st.lists(st.sampled_from("abcdefghij"), unique=True), min_size=1, max_size=5),
    st.integers(0, 12),
    st.integers(0, 2**32),
    st.sets(st.integers(0, 11)),
)
def test_any_lists_give_a_full_considerate_page_and_finite_credit(rankings, k, seed, clicks):
    shown = multileave(rankings, k, Random(seed).below)
    assert len(shown) == len(set(shown)) == min(k, len(set().union(*rankings)))
    for position, item in enumerate(shown):
        assert any(item in ranking[: position + 1] for ranking in rankings)
    assert all(map(math.isfinite, credits(rankings, shown, {x for x in clicks if x < len(shown)})))
