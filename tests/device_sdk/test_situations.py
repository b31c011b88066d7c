"""Situations that break other recommenders, on a bundle trained from the sample world."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from bundles import as_bundle, reactions, tagged, world_bundle, world_bundle_path
from sites import catalog_of, make_site
from tacitrec import Event, Ranker, Recommender

NOW = datetime(2026, 6, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def ranker():
    return Ranker(world_bundle())


def share(page, tag):
    return sum(tag in item.tags for item in page) / len(page)


def every_page(rec, **filters):
    yield from (rec.recommend(400, mode=mode, **filters) for mode in rec.modes)
    yield rec.ask(400, **filters)
    yield rec.similar(rec.bundle.item_ids[50], 400, **filters)


def test_three_likes_change_a_new_devices_page_at_once(tmp_path):
    with Recommender(tmp_path, fallback_bundle=world_bundle()) as rec:
        before = rec.recommend(seed=0)
        for event in reactions("Thai"):
            rec.record(event.item_id, "like")
        after = rec.recommend(seed=0)
    assert (before.personalized, after.personalized) == (False, True)
    assert share(after, "Thai") >= max(0.5, share(before, "Thai") + 0.3)


@pytest.mark.parametrize("mode", ["accurate", "balanced", "discover", "accounts", "panel"])
def test_two_tastes_get_two_pages(ranker, mode):
    thai, french = (ranker.recommend(reactions(tag, 6), mode=mode) for tag in ("Thai", "French"))
    assert share(thai, "Thai") > share(french, "Thai")
    assert share(french, "French") > share(thai, "French")


@pytest.mark.parametrize("how", [{"action": "dislike"}, {"rating": 1}])
@pytest.mark.parametrize("tag", ["Thai", "Italian", "Mexican"])
def test_the_neighbours_of_three_disliked_items_fall(ranker, tag, how):
    rows = [ranker.bundle.item_ids.index(item_id) for item_id in tagged(ranker.bundle, tag)[3:]]

    def mean_place(history):
        return (-ranker.scores(history)).argsort().argsort()[rows].mean()

    assert mean_place(reactions(tag, **how)) > mean_place([]) + 20


def test_recent_taste_counts_for_more_and_a_date_in_2099_does_no_harm(ranker):
    old = [*reactions("French", 25), *reactions("Mexican", 25)]
    new = reactions("Thai", 5)
    dated = [replace(event, time=NOW - timedelta(days=700)) for event in old]
    dated += [replace(event, time=NOW - timedelta(days=2)) for event in new]
    dated += reactions("Indian", 1, time=datetime(2099, 1, 1, tzinfo=UTC))
    assert np.isfinite(ranker.scores(dated, now=NOW)).all()
    page = ranker.recommend(dated, mode="accurate", now=NOW)
    assert share(page, "Thai") >= 0.5 > share(ranker.recommend(old + new, mode="accurate"), "Thai")


def test_a_weekly_purchase_comes_back_only_where_the_operator_allows_repeats(ranker):
    contents = world_bundle()._contents
    repeating = Ranker(as_bundle(replace(contents, settings=replace(contents.settings, repeat_after_days=5))))
    milk, disliked = tagged(ranker.bundle, "Thai")[:2]
    history = [Event(milk, "purchase", time=NOW - timedelta(weeks=weeks)) for weeks in range(6, 0, -1)]
    history.append(Event(disliked, "dislike", time=NOW - timedelta(weeks=9)))

    def page(by, now, k=10):
        return [item.item_id for item in by.recommend(history, k, now=now)]

    assert milk in page(repeating, NOW)
    assert milk not in page(repeating, NOW - timedelta(days=6), 400)
    assert milk not in page(ranker, NOW, 400)
    assert disliked not in page(repeating, NOW, 400)


def test_a_history_that_the_bundle_does_not_know_gets_a_full_impersonal_page(ranker):
    for mode in ranker.bundle.modes:
        page = ranker.recommend([Event("gone-1", "like"), Event("gone-2", rating=2)], mode=mode)
        assert (len(page), page.personalized) == (10, False)


@pytest.mark.parametrize("title", ["", "A platter for Sundays"])
def test_an_item_with_only_tags_reaches_the_people_who_like_them(tmp_path, title):
    site = make_site(tmp_path, world_bundle_path())
    site.catalog(replace(catalog_of({"fresh": "Thai shrimp"}), titles=[title]))
    updated = Ranker(site.device(tmp_path / "device").update(site.folder))
    fans = [Event(item_id, "like") for item_id in tagged(world_bundle(), "Thai", "shrimp")[:3]]
    ((place, fresh),) = (
        each for each in enumerate(updated.recommend(fans, 401)) if each[1].item_id == "fresh"
    )
    assert fresh.reason.kind == "tags"
    assert "fresh" not in [item.item_id for item in updated.recommend(reactions("French"), 30)]
    assert place < 10


def test_pages_stay_personal_when_most_of_the_catalog_is_replaced(tmp_path):
    contents = world_bundle()._contents
    ids = [item_id if row % 10 == 9 else f"new-{row}" for row, item_id in enumerate(contents.catalog.ids)]
    replaced = as_bundle(replace(contents, catalog=replace(contents.catalog, ids=ids)))
    with Recommender(tmp_path, fallback_bundle=world_bundle()) as rec:
        for item_id in [each for each in tagged(rec.bundle, "Thai") if each not in ids][:4]:
            rec.record(item_id, "like")
    with Recommender(tmp_path, fallback_bundle=replaced) as rec:
        page = rec.recommend(mode="balanced")
    assert page.personalized
    assert share(page, "Thai") >= 0.6


def test_a_withdrawn_item_and_an_allergen_are_gone_from_everything(tmp_path):
    site, recalled = make_site(tmp_path, world_bundle_path()), world_bundle().item_ids[0]
    site.catalog(withdraw=[recalled])
    with Recommender(tmp_path / "device", site.root, world_bundle()) as rec:
        rec.record(rec.bundle.item_ids[1], "like")
        for page in every_page(rec, where={"allergen": {"not": "gluten"}}):  # from the fallback
            assert {rec.bundle.item(item.item_id).columns["allergen"] for item in page} >= {"none"}
            assert all("gluten" not in rec.bundle.item(item.item_id).columns["allergen"] for item in page)
        assert all(recalled in [item.item_id for item in page] for page in every_page(rec))
        rec.update(site.folder)
        assert not any(recalled in [item.item_id for item in page] for page in every_page(rec))


def test_after_a_hundred_days_offline_pages_come_without_the_expired_items(tmp_path):
    site, offer, today = (
        make_site(tmp_path, world_bundle_path()),
        world_bundle().item_ids[0],
        datetime.now(UTC),
    )
    site.catalog(replace(catalog_of({offer: ""}), expires=[(today + timedelta(days=30)).timestamp()]))
    with Recommender(tmp_path / "device", site.root) as rec:
        rec.update(site.folder)
        assert offer in [item.item_id for item in rec.recommend(400)]
        assert not rec.status().stale
    with Recommender(tmp_path / "device", site.root, clock=lambda: today + timedelta(days=100)) as rec:
        assert rec.status().stale
        for page in every_page(rec):
            assert len(page) >= 398
            assert offer not in [item.item_id for item in page]


def test_a_forgotten_like_leaves_the_reasons_and_the_files(tmp_path):
    with Recommender(tmp_path, fallback_bundle=world_bundle()) as rec:
        for event in reactions("Thai"):
            rec.record(event.item_id, "like")
        cited = next(item.reason.item_id for item in rec.recommend(mode="accurate") if item.reason.item_id)

        def on_disk():
            files = [path for path in tmp_path.rglob("*") if path.is_file()]
            return any(f'"{cited}"'.encode() in path.read_bytes() for path in files)

        assert on_disk()
        rec.forget(cited)
        assert cited not in [item.reason.item_id for item in rec.recommend(50, mode="accurate")]
        assert not on_disk()
