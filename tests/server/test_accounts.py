"""The accounts and the panel, in a world of three tastes whose answer is known."""

import numpy as np
import pytest

from tacitrec_server.accounts.build import build_accounts
from tacitrec_server.accounts.names import name_groups
from tacitrec_server.accounts.panel import build_panel
from tacitrec_server.data.events import Events
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.feedback import Feedback

TASTES = ("jazz", "metal", "folk")
EACH = 20  # items of a taste
SPARE = len(TASTES) * EACH  # the first of the items that nobody in the crowd rates
IDS = [f"item-{row}" for row in range(SPARE + 5)]
CATALOG = Catalog(
    IDS,
    [f"Record {row}" for row in range(len(IDS))],
    [("music", TASTES[row // EACH]) if row < SPARE else () for row in range(len(IDS))],
    [None] * len(IDS),
)


def crowd(people=120):
    """Person p gives five stars to 12 items of the taste p % 3, and one star to 3 of the next taste."""
    rng = np.random.default_rng(0)
    return [
        dict.fromkeys(person % 3 * EACH + rng.choice(EACH, 12, replace=False), 5)
        | dict.fromkeys((person + 1) % 3 * EACH + rng.choice(EACH, 3, replace=False), 1)
        for person in range(people)
    ]


def events_of(people):
    rows = [(user, item, stars) for user, rated in enumerate(people) for item, stars in sorted(rated.items())]
    user, item, rating = np.array(rows, np.int32).reshape(-1, 3).T
    feedback, rating = Feedback("stars"), rating.astype(np.float32)
    user_ids = [f"person-{number}" for number in range(len(people))]
    return Events(user_ids, IDS, user, item, *feedback.of_ratings(rating), rating, None, feedback)


def accounts_of(people, weights=None, seed=0, catalog=CATALOG, **options):
    weights = np.ones(len(people)) if weights is None else np.array(weights)
    return build_accounts(events_of(people), weights, catalog, np.random.default_rng(seed), **options)


def panel_of(people, members, weights=None):
    weights = np.ones(len(people)) if weights is None else np.array(weights)
    return build_panel(events_of(people), weights, np.array(members, int), CATALOG, np.random.default_rng(0))


def listed(groups):
    return {row for group in groups for row in group.items.tolist()}


def test_each_taste_becomes_an_account_named_for_it():
    people = crowd()
    accounts = accounts_of(people, count=3)
    assert sorted(account.name for account in accounts) == sorted(TASTES)
    for account in accounts:
        taste = TASTES.index(account.name)
        assert account.size == 40
        assert sorted(account.items) == list(range(taste * EACH, (taste + 1) * EACH))
        shares = [np.mean([row in rated for rated in people[taste::3]]) for row in account.items]
        assert 0.015 < np.std(account.values - shares) < 0.06  # the noise is 1.3 of the 40 people
        assert list(account.values) == sorted(account.values, reverse=True)


@pytest.mark.parametrize("people", [0, 1, 19, 20, 39, 41, 100])
def test_accounts_are_disjoint_and_have_twenty_people_however_many_are_asked_for(people):
    sizes = [account.size for account in accounts_of(crowd(people), count=50)]
    assert len(sizes) == people // 20
    assert all(size >= 20 for size in sizes)
    assert all(size % 5 == 0 for size in sizes)
    assert 0 <= people * bool(sizes) - sum(sizes) <= 4 * len(sizes)


@pytest.mark.parametrize(("fans", "shown"), [(2, False), (10, True)])
def test_a_value_needs_three_members_or_more_who_like_the_item(fans, shown):
    people = crowd()
    for number, rated in enumerate(people[0:30:3]):
        rated[SPARE] = 5 if number < fans else 3
    assert (SPARE in listed(accounts_of(people, count=3))) == shown
    assert (SPARE in listed(panel_of(people, range(30)))) == shown


def test_fans_in_different_groups_do_not_add_up():
    people = crowd()
    for rated in people[:6]:
        rated[SPARE] = 5
    assert SPARE not in listed(accounts_of(people, count=3))


def test_a_ring_adds_no_member_and_backs_no_item():
    people = crowd()
    people[0][SPARE] = 5
    people += [rated | {SPARE: 5} for rated in people[0:90:3]]
    weights = [1] * 120 + [1 / 30] * 30
    assert SPARE in listed(accounts_of(people, count=3))
    accounts, panel = accounts_of(people, weights, count=3), panel_of(people, range(150), weights)
    assert SPARE not in listed(accounts) | listed(panel)
    assert sum(group.size for group in accounts) == 120 >= sum(group.size for group in panel) > 70


@pytest.mark.parametrize(("fakes", "items"), [(4, 1), (4, 3), (8, 3), (30, 1)])
def test_fake_accounts_cannot_put_a_victims_own_items_in_the_victims_group(fakes, items):
    people = crowd()
    own = dict.fromkeys(range(SPARE, SPARE + items), 5)
    people[0] |= own
    accounts = accounts_of(people + [own] * fakes)
    assert not listed(accounts) & set(own)
    assert 105 <= sum(account.size for account in accounts) <= 120


def test_padded_fakes_learn_nothing_of_a_victim_whose_taste_they_did_not_guess():
    fakes = [rated | {SPARE: 5} for rated in crowd(30)[1::3]]
    published = []
    for victim in (0, 2):
        people = crowd()
        people[victim][SPARE] = 5
        published.append([each.name for each in accounts_of(people + fakes, count=3) if SPARE in each.items])
    assert published == [["metal"], ["metal"]]


def test_the_same_seed_gives_the_same_accounts():
    first, second = ([account.to_json() for account in accounts_of(crowd(), seed=7)] for _ in range(2))
    assert first == second
    assert len(first) == 4


def test_people_who_are_all_alike_get_distinct_names_from_ids_alone():
    accounts = accounts_of([{0: 5, 1: 5}] * 100, catalog=Catalog.of_ids(IDS), count=4)
    assert {account.name for account in accounts} == {
        "Fans of item-0",
        "Fans of item-1",
        "Group 1",
        "Group 2",
    }


def test_people_who_like_nothing_make_no_account():
    assert accounts_of([{0: 1, 1: 2}] * 100) == []


def test_a_taken_name_gains_a_title_and_a_long_title_is_cut():
    catalog = Catalog(IDS[:3], ["A", "B" * 500, "C"], [("jazz",), ("jazz",), ("folk",)], [None] * 3)
    lists = [(np.array([row]), np.ones(1)) for row in range(3)]
    assert name_groups(lists, catalog) == ["jazz", f"jazz, like {'B' * 39}…", "folk"]


def test_the_panel_averages_its_members_only_in_groups_of_ten():
    panel = panel_of(crowd(), range(0, 75, 3))
    assert len(panel) == 2
    assert sum(group.size for group in panel) in (20, 25)
    assert min(group.size for group in panel) >= 10
    assert listed(panel) <= set(range(EACH))
    assert panel_of(crowd(), range(9)) == panel_of(crowd(), []) == []


def test_a_panel_value_is_the_mean_distance_above_the_midpoint_with_noise():
    people, values = crowd(), []
    for rated, stars in zip(people[0:30:3], [5, 5, 5, 5, 5, 5, 4, 4, 3, 1], strict=True):
        rated[SPARE] = stars
    for other in range(1, 41):  # any change to the data, even outside the group, draws the noise afresh
        (group,) = panel_of([*people, {0: 5, other: 1}], range(0, 30, 3))
        values += group.values[group.items == SPARE].tolist()
    assert np.mean(values) == pytest.approx((6 + 0.5 + 0.5 + 0 - 1) / 10, abs=0.05)
    assert 0.06 < np.std(values) < 0.14
