"""What clicks on multileaved pages teach, through the Recommender."""

import itertools
import pickle
from collections import Counter
from contextlib import ExitStack

import numpy as np
import pytest

from devices import SHELVES, Clock, browse, ids, shelf_bundle
from tacitrec import Recommender
from tacitrec._multileave.adaptive import Participant, draw_accounts, draw_adaptive
from tacitrec._multileave.weights import Credits, reweighted
from tacitrec._store.records import Impression, digest
from tacitrec_shared.format.settings import Reranking
from tacitrec_shared.multileave import Comparison, multileave
from tacitrec_shared.splitmix import Random


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def start(tmp_path, clock):
    with ExitStack() as stack:

        def start(bundle=None, **options):
            path = tmp_path / "shipped.bundle"
            path.write_bytes(bundle or shelf_bundle())
            rec = stack.enter_context(Recommender(tmp_path / "data", None, path, clock=clock, **options))
            assert rec.bundle
            return rec

        yield start


def is_late(item_id):
    return int(item_id[-2:]) >= 30


def newest(bundle, history):
    return reversed(bundle.item_ids)


def leader(weights):
    return max(weights, key=weights.get)


def contested_page(rec):
    """A page that has the app's first item above the leader's first, and that item."""
    pages = (rec.recommend(seed=seed) for seed in range(200))
    page = next(page for page in pages if is_late(page[0].item_id) and page[1].item_id == "jazz-00")
    return page, page[0].item_id


def test_the_ranker_whose_items_get_the_clicks_takes_the_lead(start):
    rec = start(rankers={"newest": newest})
    assert leader(rec.weights().rankers) == "balanced"
    browse(rec, is_late, 12, k=6)
    weights = rec.weights()
    assert leader(weights.rankers) == "newest"
    assert sum(weights.rankers.values()) == pytest.approx(1)
    assert any(item.reason.account == "newest" for item in rec.recommend(seed=0))
    assert start(rankers={"newest": newest}).weights() == weights
    assert set(start().weights().rankers) == {"balanced", "discover", "accounts", "taste", "session"}


def test_weights_fade_back_to_their_start(start, clock):
    rec = start(rankers={"newest": newest})
    at_first = rec.weights().rankers["newest"]
    browse(rec, is_late, 5)
    learned = rec.weights().rankers["newest"]
    clock.advance(days=90)
    assert learned > rec.weights().rankers["newest"] > at_first
    clock.advance(days=2000)
    assert rec.weights().rankers["newest"] == pytest.approx(at_first, abs=1e-4)


def test_the_history_sets_the_accounts_weights_and_clicks_on_pages_move_them(start):
    with_pages, without = start(), start(profile="without")
    browse(with_pages, lambda item_id: "crime" in item_id, 3, mode="accounts")
    for event in with_pages.history():
        without.record(event.item_id)
    assert with_pages.weights().accounts["crime"] > without.weights().accounts["crime"] > 0.5


def test_credit_carries_over_to_a_release_with_other_accounts(start):
    rec = start()
    browse(rec, lambda item_id: "crime" in item_id, 3, mode="accounts")
    history, rankers = rec.history(), rec.weights().rankers
    release = shelf_bundle(SHELVES[::-1], accounts={"cooks": "grill", "sleuths": "crime", "cats": "jazz"})
    carried, history_alone = start(release), start(release, profile="other")
    for event in history:
        history_alone.record(event.item_id)
    assert list(carried.weights().accounts) == ["cooks", "sleuths", "cats"]
    assert carried.weights().accounts["sleuths"] > history_alone.weights().accounts["sleuths"]
    assert carried.weights().rankers == rankers


def test_a_page_is_credited_by_its_whole_set_of_clicks(start):
    results = []
    for profile, order in {"down": (1, 2, 5), "up, one twice": (5, 2, 1, 2)}.items():
        rec = start(rankers={"newest": newest}, profile=profile)
        page, _ = contested_page(rec)
        for position in order:
            rec.record(page[position].item_id, page=page)
        results.append(rec.weights().rankers)
    assert results[0] == results[1] != start(rankers={"newest": newest}).weights().rankers


def test_a_pages_id_works_after_a_restart_without_close(start):
    rec = start(rankers={"newest": newest})
    before = rec.weights().rankers["newest"]
    page, item_id = contested_page(rec)
    start().record(item_id, page=page.id)
    assert rec.weights().rankers["newest"] > before


@pytest.mark.parametrize(
    "react",
    [
        lambda rec, page, item_id: rec.record(item_id),
        lambda rec, page, item_id: rec.record(item_id, "dislike", page=page),
        lambda rec, page, item_id: rec.record(item_id, "like", rating=1, page=page),
        lambda rec, page, item_id: rec.record(item_id, "unnamed", page=page),
        lambda rec, page, item_id: rec.record(item_id, page="../history.sqlite"),
        lambda rec, page, item_id: rec.record(item_id, page=rec.recommend(500, mode="balanced")),
        lambda rec, page, item_id: [
            rec.record(item_id, action, page=page) for action in ("click", "dislike")
        ],
    ],
)
def test_only_a_standing_click_on_a_multileaved_page_earns_credit(start, react):
    rec = start(rankers={"newest": newest})
    before = rec.weights().rankers
    react(rec, *contested_page(rec))
    assert rec.weights().rankers == before
    assert rec.history()


@pytest.mark.parametrize("shown_first", [True, False])
def test_an_unseen_item_loses_to_no_click(start, shown_first):
    rec = start(rankers={"newest": newest})
    before = rec.weights().rankers
    page, _ = contested_page(rec)
    steps = [lambda: rec.shown(page, 1), lambda: rec.record(page[0].item_id, page=page)]
    for step in steps if shown_first else reversed(steps):
        step()
    assert rec.weights().rankers == before
    rec.shown(page.id)
    assert rec.weights().rankers["newest"] > before["newest"]


def test_forgetting_a_click_undoes_what_it_taught(start):
    rec = start(rankers={"newest": newest})
    rec.record("jazz-20", "like")
    before = rec.weights()
    page, item_id = contested_page(rec)
    rec.record(item_id, page=page)
    assert rec.weights() != before
    rec.forget(item_id)
    assert rec.weights() == before


def test_position_alone_moves_no_weight_even_of_accounts_that_took_no_part(start, clock):
    rankings = [["jazz-00", "vegan-00", "jazz-01"], ["vegan-01", "jazz-00", "crime-00"], ["vegan-00"]]
    credits, expected, moved_at_all = Credits(start().bundle, ["a", "b", "c"]), np.zeros(7), np.zeros(7, bool)
    for draws in itertools.product(range(3), range(2), range(3)):
        shown = tuple(multileave(rankings, 3, lambda _, draws=iter(draws): next(draws)))  # noqa: B008
        comparison = Comparison.of(rankings, shown)
        assert comparison.choices == (3, 2, 3)  # so these draws are every page, all equally likely
        for clicked, chance in {(0,): 0.5, (1,): 0.2, (2,): 0.1, (0, 2): 0.05}.items():
            impression = Impression(
                "page", clock.now, tuple(map(digest, shown)), ("a", "b", "c"), comparison, frozenset(clicked)
            )
            earned = np.concatenate(credits.totals({"page": impression}, clock.now.timestamp())[1:])
            expected += chance * earned
            moved_at_all |= earned != 0
    assert moved_at_all[[0, 1, 2, 3, 5]].all()  # the three rankers, and the jazz and vegan accounts
    assert expected == pytest.approx(0, abs=1e-12)


def test_identical_accounts_end_in_a_tie_and_show_each_item_once(start):
    rec = start(shelf_bundle(scorer="none", accounts=dict.fromkeys("abc", "jazz")))
    page = rec.recommend(5)
    assert (page.mode, ids(page)) == ("accounts", [f"jazz-0{number}" for number in range(5)])
    rec.record(page[3].item_id, page=page)
    assert list(rec.weights().accounts.values()) == pytest.approx([1 / 3] * 3)


def test_short_lists_are_followed_by_the_rest_of_the_catalog(start):
    rec = start(shelf_bundle(scorer="none", accounts={"only": "jazz"}, size=2))
    for mode in ("accounts", "adaptive"):
        assert sorted(ids(rec.recommend(mode=mode))) == sorted(rec.bundle.item_ids)
    with pytest.raises(ValueError, match="lacks the mode 'balanced'"):
        rec.recommend(mode="balanced")


def test_a_bundle_without_accounts_still_adapts(start):
    rec = start(shelf_bundle(accounts={}))
    browse(rec, lambda item_id: "crime" in item_id, 2)
    assert "accounts" not in rec.weights().rankers and rec.weights().accounts == {}
    with pytest.raises(ValueError, match="lacks the mode 'accounts'"):
        rec.recommend(mode="accounts")


@pytest.mark.parametrize("listed", [[], ["unknown"], ["jazz-59", "jazz-59"]])
def test_a_leading_app_ranker_that_runs_short_leaves_the_page_full(start, listed):
    browse(start(rankers={"newest": newest}), is_late, 12, k=6)
    rec = start(rankers={"newest": lambda bundle, history: listed})
    assert leader(rec.weights().rankers) == "newest"
    assert {len(set(ids(rec.recommend(seed=seed)))) for seed in range(20)} == {10}


def test_an_app_ranker_must_return_ids(start):
    with pytest.raises(ValueError, match="ranker 'mine'"):
        start(rankers={"mine": lambda bundle, history: None}).recommend(mode="mine")


def test_adaptive_pages_keep_the_caps(start):
    rec = start(shelf_bundle(reranking=Reranking(caps={"tags": 3})), rankers={"newest": newest})
    rec.record("jazz-20", "like")
    for reranking, cap, length in [(None, 3, 8), ({"caps": {"tags": 1}}, 1, 4)]:
        pages = [rec.recommend(8, seed=seed, reranking=reranking) for seed in range(30)]
        assert {len(page) for page in pages} == {length}
        assert max(max(Counter(item.tags for item in page).values()) for page in pages) == cap
        assert cap == 1 or any(is_late(item_id) for page in pages for item_id in ids(page))


def test_challengers_are_drawn_by_weight_and_less_often_as_the_evidence_grows():
    weights = {"a": 0.1, "b": 0.3, "c": 0.2, "idle": 0.4}

    def challengers(evidence):
        draws = [draw_adaptive(weights, evidence, "idle".__ne__, Random(seed)) for seed in range(2000)]
        assert all(participants[0] == Participant("b") for participants in draws)
        counts = Counter(entrant.name for participants in draws for entrant in participants[1:])
        return {name: count / len(draws) for name, count in counts.items()}

    assert challengers(0) == pytest.approx({"a": 0.2, "c": 0.4}, abs=0.03)
    assert challengers(30) == pytest.approx({"a": 0.1, "c": 0.2}, abs=0.03)
    drawn = [entrant.account for seed in range(1000) for entrant in draw_accounts([0.9, 0.1], Random(seed))]
    assert drawn.count(None) == 1000 and drawn.count(1) == pytest.approx(1000 * (1 - 0.9**3), abs=40)


def test_no_credit_is_large_enough_to_shut_a_ranker_out():
    weights = reweighted(np.array([0.5, 0.5]), np.array([1e150, -1e150]), 1.0)
    assert weights.sum() == pytest.approx(1)
    assert weights.min() > 0.01


@pytest.mark.parametrize("mode", ["adaptive", "accounts", "discover"])
def test_a_page_can_be_pickled_without_the_model_or_the_history(start, mode):
    rec = start()
    rec.record("private-item", "like")
    rec.record(rec.bundle.item_ids[0], "like")
    page = rec.recommend(mode=mode)
    packed = pickle.dumps(page)
    copy = pickle.loads(packed)
    assert (copy, copy.id, copy.mode) == (page, page.id, mode)
    assert [(item.reason, item.uncertainty) for item in copy] == [
        (item.reason, item.uncertainty) for item in page
    ]
    assert len(packed) < 5000 and b"private-item" not in packed
