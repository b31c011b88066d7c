"""Pages for a taste of one's own, on a small `channels` model whose right answers are known."""

from dataclasses import replace

import numpy as np
import pytest

from bundles import as_bundle
from conformance.made_up import made_up
from devices import ids
from tacitrec import Event, Ranker, Recommender
from tacitrec_server.accounts.build import build_groups
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.settings import Settings
from tacitrec_shared.format.tables import Table
from tacitrec_shared.scorers import channels

KINDS, EACH = ("hit", "comedy", "horror", "opera"), 60  # Each kind is far less popular than the one before.
TITLES = {0: "Strike", 1: "Strike Source", 2: "Strike Zero", 130: "Total Dread", 150: "Total Dread Again"}


@pytest.fixture(scope="module")
def bundle():
    """Nothing was learned of the operas. The nth item of every kind is of the same year."""
    count, learned, rng = len(KINDS) * EACH, 3 * EACH, np.random.default_rng(0)
    names = [f"{kind}-{n}" for kind in KINDS for n in range(EACH)]
    titles = [f"{TITLES.get(row, f'film{row}')} ({1950 + row % EACH})" for row in range(count)]
    catalog = Catalog(names, titles, [(kind,) for kind in KINDS for _ in range(EACH)], [None] * count)
    vectors = np.eye(3, 32).repeat(EACH, 0) + rng.normal(0, 0.05, (learned, 32))
    weights = np.zeros(channels.CHANNELS)
    weights[channels.POPULARITY], weights[channels.TASTE], weights[channels.TEXT] = 1, 0.3, 0.5
    tables = {
        "popularity": Table.half(np.repeat([0.5, 0.1, 0.01], EACH) * np.linspace(1, 0.7, learned)),
        "quality": Table.quantized(np.zeros(count)),
        "constants": Table.exact(np.array([0.001, 1, 0.6, 0.1, 0.25, 1])),
        "vectors": Table.quantized(vectors),
        "contexts": Table.quantized(vectors),
        "link_starts": Table.indices(np.zeros(1, int)),
        "link_rows": Table.indices(np.zeros(0, int)),
        "link_values": Table.quantized(np.zeros(0)),
        "weights": Table.exact(weights),
    }
    base = made_up()
    contents = replace(base, catalog=catalog, learned=learned, tables={**base.tables, **tables})
    contents = replace(contents, accounts=(), panel=(), trends=None, settings=Settings())
    return as_bundle(replace(contents, accounts=build_groups(channels.ChannelScorer(contents), 1000, 3, 0)))


def likes(*item_ids):
    return [Event(each, "like") for each in item_ids]


def kinds(page):
    return [item.tags[0] for item in page]


def test_the_default_page_follows_how_mainstream_the_likes_are(bundle):
    ranker, niche = Ranker(bundle), likes("horror-1", "horror-2", "horror-3")
    assert set(kinds(ranker.recommend(niche, mode="accurate"))) == {"hit"}
    assert kinds(ranker.recommend(niche)).count("horror") >= 7
    assert kinds(ranker.recommend(likes("hit-5", "hit-6", "hit-7"))).count("hit") == 9  # and the long tail
    assert set(kinds(ranker.recommend(niche, reranking={"long_tail": 0}))) == {"hit"}


@pytest.mark.parametrize("kind", KINDS)
def test_similar_is_of_the_same_kind_and_not_of_the_same_year_or_popular(bundle, kind):
    assert set(kinds(Ranker(bundle).similar(f"{kind}-7"))) == {kind}


@pytest.mark.parametrize(("floor", "first"), [(0.0001, "hit"), (0.005, "horror")])
def test_a_link_to_another_kind_counts_only_if_the_item_has_an_audience(bundle, floor, first):
    contents, row = bundle._contents, bundle.item_ids.index("horror-7")
    weights = contents.tables["weights"].values().copy()
    weights[channels.LINKS] = 0.4
    tables = {
        "weights": Table.exact(weights),
        "constants": Table.exact(np.append(floor, contents.tables["constants"].values()[1:])),
        "link_starts": Table.indices(np.arange(row + 2) // (row + 1)),
        "link_rows": Table.indices(np.array([7])),
        "link_values": Table.quantized(np.array([6.0])),
    }
    linked = as_bundle(replace(contents, tables={**contents.tables, **tables}))
    assert kinds(Ranker(linked).similar("horror-7"))[0] == first


def test_an_item_that_only_fills_a_page_is_not_called_similar(bundle):
    page = Ranker(bundle).similar("opera-7", candidates=["opera-1", "hit-7"])
    assert [(item.item_id, item.reason.kind) for item in page] == [
        ("opera-1", "similar"),
        ("hit-7", "popular"),
    ]


def test_a_reason_names_the_like_that_most_accounts_for_the_item_or_none(bundle):
    history = likes("horror-10", "horror-5", "comedy-30")
    page = Ranker(bundle).rerank(history, ["horror-30", "comedy-2", "hit-10"])
    cited = {item.item_id: item.reason.item_id for item in page}
    assert cited == {"horror-30": "horror-10", "comedy-2": "comedy-30", "hit-10": None}


def test_ask_spreads_over_tastes_and_asks_about_one_of_a_series(bundle):
    page = Ranker(bundle).ask([], 6)
    assert set(kinds(page)) == {"hit", "comedy", "horror"}
    assert sum("Strike" in item.title for item in page) == 1


def test_a_small_taste_has_an_account_and_the_device_says_when_none_is_close(bundle, tmp_path):
    assert [account.name for account in bundle.accounts] == ["hit", "comedy", "horror"]
    with Recommender(tmp_path, fallback_bundle=bundle) as rec:
        for each in ("opera-1", "opera-2"):
            rec.record(each, "like")
        assert rec.weights().close == ()
        assert {item.reason.template for item in rec.recommend(mode="accounts")} == {"account.far"}
        for each in bundle.accounts[2].item_ids[:3]:
            rec.record(each, "like")
        assert rec.weights().close == ("horror",)
        for page in (rec.recommend(mode="accounts", seed=seed) for seed in range(5)):
            assert kinds(page).count("horror") >= 5 and len(set(ids(page))) == 10
            assert {item.reason.template for item in page} == {"account"}
