"""The proof's two steps, on whole runs that differ by one extreme person.

Given the same noised answers, the two runs must publish the same bytes, so nothing else leaks. And that
person must move each release by no more than its share of the budget, so the answers keep the guarantee.
"""

import secrets

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from private import DAY, END, IDS, Transcript, crowd, events_of, seed_noise, trained
from tacitrec_server.privacy.budget import GRID
from tacitrec_server.privacy.guarantee import Guarantee
from tacitrec_server.release.private_trending import refresh_privately

CROWD, MU = crowd(400), Guarantee(8).mu
TIMES = st.sampled_from([np.nan, -1e9, 1, END, END + DAY, 4e9, 1e13]) | st.floats(
    END - 90 * DAY, END + 9 * DAY
)
HISTORIES = st.lists(
    st.tuples(st.sampled_from([*IDS, "a-secret"]), st.integers(1, 5), TIMES), min_size=1, max_size=200
)
EVERYTHING = [
    (item, 1 + 4 * (n % 2), END + day * DAY) for n, item in enumerate([*IDS, "a-secret"]) for day in (0, 1, 2)
]


def compare(run, rows, history):
    """The person sorts into the middle, so that everyone after them is numbered anew."""
    with pytest.MonkeyPatch.context() as patch:
        seed_noise(patch)
        patch.setattr(secrets, "token_hex", str)
        without = Transcript().listen(patch)
        published = run(rows)
        within = Transcript(without).listen(patch)
        assert run([*rows, *(("u00200+", *row) for row in history)]) == published
    shifts = within.shifts(without)
    units = np.array([GRID**total.ndim for total in within.totals])
    allowed = units / np.array(within.sigmas)
    assert (shifts <= allowed).all()
    assert np.linalg.norm(allowed) <= MU
    return shifts, allowed


@pytest.mark.parametrize(("stars", "timed"), [(True, True), (False, False)])
@settings(max_examples=12)
@given(history=HISTORIES)
@example(history=EVERYTHING)
@example(history=[("a-secret", 5, END)])
def test_one_person_moves_each_release_by_its_share_and_nothing_else(stars, timed, history):
    compare(lambda rows: trained(rows, 8, stars, timed).to_bytes(), CROWD, history)


def test_the_extreme_person_reaches_every_mechanism_and_the_whole_budget_is_used():
    shifts, allowed = compare(lambda rows: trained(rows).to_bytes(), CROWD, EVERYTHING)
    assert len(shifts) == 6 + 26 + 2  # census to opinions, the search for the log's end, and the trends
    assert (np.delete(shifts / allowed, range(6, 32)) > 0.5).all() and shifts[6:32].any()
    assert np.linalg.norm(allowed) > 0.99 * MU


def test_one_person_with_times_does_not_show_in_a_log_with_none():
    undated = [(*row[:3], np.nan) for row in CROWD]
    compare(lambda rows: trained(rows, timed=len(rows) > len(CROWD)).to_bytes(), undated, EVERYTHING)


def test_a_bundle_from_too_few_people_says_nothing_of_them():
    compare(lambda rows: trained(rows).to_bytes(), crowd(12), EVERYTHING)


@settings(max_examples=8)
@given(history=HISTORIES)
@example(history=EVERYTHING)
def test_so_does_a_refresh(history):
    with pytest.MonkeyPatch.context() as patch:
        seed_noise(patch)
        live = dict.fromkeys("ab", trained(CROWD))

    def refreshed(rows):
        found = refresh_privately(live, events_of(rows), None, Guarantee(8), END + 9 * DAY, print)
        assert len(found) == 2
        return [(each.to_json(), each.counts.to_npy()) for each in found.values()]

    compare(refreshed, crowd(400, 1, END + 5 * DAY, 5), history)
