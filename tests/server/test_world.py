"""The sample world has the properties that the demo and the other tests rely on."""

import numpy as np
import pytest

from tacitrec_server.data.read_catalog import read_catalog
from tacitrec_server.data.read_events import read_events
from tacitrec_server.demo.world import generate


@pytest.fixture(scope="module")
def world():
    return generate()


def stars_by_item(ratings):
    stars = {}
    for _, item, given, _ in ratings:
        stars.setdefault(item, []).append(given)
    return stars


def test_the_files_read_back_whole(world, tmp_path):
    events_path, items_path = world.write(tmp_path)
    events = read_events(events_path)
    assert read_catalog(items_path) == world.catalog
    assert (len(events), len(events.user_ids), events.stars) == (len(world.ratings), 1200, True)
    assert len(set(world.catalog.titles)) == 400
    assert set(world.catalog.columns["source"]) == {"generated"}


def test_the_seed_decides_everything():
    first, again, other = (generate(seed, users=80, items=60, ring=5) for seed in (1, 1, 2))
    assert first.ratings == again.ratings != other.ratings
    honest = [row for row in first.ratings if row[0] not in first.ring]
    unattacked = generate(1, users=80, items=60, ring=0).ratings
    assert honest == [row for row in unattacked if row[0] not in first.ring]


def test_tastes_drive_what_is_rated_and_the_stars(world):
    tags = dict(zip(world.catalog.ids, map(set, world.catalog.tags), strict=True))
    honest = [row for row in world.ratings if row[0] in world.tastes]
    suits = np.array([world.tastes[user][0] in tags[item] for user, item, _, _ in honest])
    surplus = np.array([stars - world.quality[item] for _, item, stars, _ in honest])
    assert suits.mean() > 0.25  # one cuisine is a tenth of the catalog
    assert surplus[suits].mean() > surplus[~suits].mean() + 0.25


def test_popularity_is_skewed_and_says_little_of_quality(world):
    stars = stars_by_item(world.ratings)
    counts = np.array([len(given) for given in stars.values()])
    assert np.sort(counts)[-80:].sum() > 0.4 * counts.sum()
    assert 0 < np.corrcoef(np.log(counts), [world.quality[item] for item in stars])[0, 1] < 0.35


def test_the_ring_lifts_poor_little_rated_recipes_behind_camouflage(world):
    everyone = stars_by_item(world.ratings)
    honest = stars_by_item(row for row in world.ratings if row[0] not in world.ring)
    typical = np.median([len(given) for given in honest.values()])
    assert len(world.ring) == 30
    for item in world.pushed:
        assert world.quality[item] < 2.6
        assert len(honest[item]) < typical
        assert np.mean(everyone[item]) > np.mean(honest[item]) + 0.7
    cover = [row for row in world.ratings if row[0] in world.ring and row[1] not in world.pushed]
    assert len(cover) > 2 * len(world.ring) * len(world.pushed)
    assert max(abs(stars - np.mean(honest[item])) for _, item, stars, _ in cover) <= 0.5
