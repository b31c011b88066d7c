"""The accounts and the panel of a trained bundle, in a world of three tastes whose answer is known."""

import numpy as np
import pytest

from bundles import as_bundle
from tacitrec import Event, Ranker
from tacitrec_server.accounts.names import name_groups
from tacitrec_server.config import Config
from tacitrec_server.data.events import Events
from tacitrec_server.training import Dataset, train
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.feedback import Feedback

TASTES = ("jazz", "metal", "folk")
EACH = 30  # items of a taste
IDS = [f"item-{row}" for row in range(len(TASTES) * EACH)]
TAGGED = Catalog(
    IDS, [""] * len(IDS), [("music", taste) for taste in TASTES for _ in range(EACH)], [None] * len(IDS)
)


def trained(people=1500, catalog=TAGGED, **settings):
    """Person p rates 14 items of the taste p % 3. Even items are better, and some people are careless."""
    rng = np.random.default_rng(0)
    user = np.arange(people, dtype=np.int32).repeat(14)
    item = np.concatenate([p % 3 * EACH + np.sort(rng.choice(EACH, 14, False)) for p in range(people)])
    stars = rng.normal(4.6 - item % 2, rng.uniform(0.2, 1.2, people)[user]).round().clip(1, 5).astype("f")
    feedback, ids = Feedback("stars"), [f"person-{number}" for number in range(people)]
    events = Events(ids, IDS, user, item.astype(np.int32), *feedback.of_ratings(stars), stars, None, feedback)
    return as_bundle(train(Dataset(events, catalog), Config(ring_defence=False, **settings)))


def tastes_of(item_ids):
    return [TASTES[IDS.index(item_id) // EACH] for item_id in item_ids]


@pytest.fixture(scope="module")
def bundle():
    return trained(accounts=3)


def test_each_taste_becomes_an_account_named_for_it(bundle):
    assert sorted(account.name for account in bundle.accounts) == sorted(TASTES)
    for account in bundle.accounts:
        assert account.size == pytest.approx(500, rel=0.15)
        assert set(tastes_of(account.item_ids[:15])) == {account.name}


@pytest.mark.parametrize("epsilon", [4, "off"])
def test_the_tastes_are_found_from_the_ratings_alone(epsilon):
    accounts = trained(catalog=Catalog.of_ids(IDS), accounts=3, epsilon=epsilon).accounts
    assert sorted(set(tastes_of(each.item_ids[:10])).pop() for each in accounts) == sorted(TASTES)
    assert len({account.name for account in accounts}) == 3


@pytest.mark.parametrize("mode", ["accounts", "panel"])
def test_a_page_follows_the_history(bundle, mode):
    history = [Event(item_id, rating=5) for item_id in IDS[EACH : EACH + 4]]
    page = Ranker(bundle).recommend(history, 8, mode=mode)
    assert set(tastes_of(item.item_id for item in page)) == {"metal"}


def test_the_panel_prefers_the_better_items(bundle):
    page = Ranker(bundle).recommend([], 10, mode="panel")
    assert {IDS.index(item.item_id) % 2 for item in page} == {0}


def test_there_are_no_more_accounts_than_the_people_can_fill():
    assert 3 <= len(trained(100, accounts=50, epsilon="off").accounts) <= 5


def test_a_taken_name_gains_a_title_and_a_long_title_is_cut():
    catalog = Catalog(IDS[:3], ["A", "B" * 500, "C"], [("jazz",), ("jazz",), ("folk",)], [None] * 3)
    lists = [(np.array([row]), np.ones(1)) for row in range(3)]
    assert name_groups(lists, catalog) == ["jazz", f"jazz, like {'B' * 39}…", "folk"]
