"""The default protection: what two releases show of one person, and what training again shows."""

import numpy as np
import pytest

from tacitrec_server.accounts.build import with_groups
from tacitrec_server.audit import departure
from tacitrec_server.audit.shadows import shadow_of
from tacitrec_server.contributors import prepare
from tacitrec_server.data.read_events import read_events
from tacitrec_server.demo.world import generate
from tacitrec_server.privacy.blur import FULL_VOICE, voices
from tacitrec_server.privacy.pooling import pooled
from tacitrec_server.release.card import trained_on
from tacitrec_shared.format.settings import Settings

USERS = 400


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    return read_events(generate(users=USERS, ring=0).write(tmp_path_factory.mktemp("world"))[0])


def without(events, user):
    return events.of_users(np.arange(USERS) != user)


def release(events, seed=0):
    return with_groups(prepare(events, ring_defence=False), "tags", Settings(), {}, seed, None, 20, 10)


def test_no_count_order_or_list_spells_out_what_someone_had_who_left(events):
    before, areas = shadow_of(release(events), events), []
    for leaver in np.argsort(-events.per_user())[:5]:
        after = shadow_of(release(without(events, leaver)), events)
        found = departure.attack(before, after, events, events.per_item(), leaver, np.arange(20))[1]
        areas.append([found[name].auc for name in ("order", "popularity", "quality", "accounts", "trends")])
    assert np.mean(areas, axis=0).max() < 0.62


def test_one_person_fewer_gives_another_secret_sample(events):
    first, second = (prepare(each, ring_defence=False).held_out for each in (events, without(events, 0)))
    assert first.sum() == USERS // 10
    assert (first[1:] & second).sum() < 15


def test_another_seed_gives_no_second_draw_of_the_noise(events):
    first, second = release(events), release(events, seed=1)
    assert first.catalog.ids == second.catalog.ids
    assert np.array_equal(first.popularity, second.popularity)
    assert np.array_equal(first.quality, second.quality)
    assert np.array_equal(first.trends.counts.stored, second.trends.counts.stored)


def test_the_cards_counts_are_near_but_do_not_measure_a_leaver(events):
    cards = [prepare(without(events, user), ring_defence=False).card for user in range(6)]
    assert all(abs(card["contributors"] - USERS) < 50 for card in cards)
    assert np.std([card["contributors"] for card in cards]) > 3
    assert np.std([card["events"] for card in cards]) > events.per_user().mean() * 3
    assert [trained_on(card, without(events, 0)) for card in cards[:2]] == [True, False]
    assert trained_on({"min_support": 1, "contributors": USERS, "events": len(events)}, events)


def test_the_trends_are_not_dated_by_anyones_event(events):
    assert release(events).trends.as_of % 60 == 0


def test_an_item_at_the_threshold_is_learned_only_sometimes(tmp_path):
    rows = [f"u{(item * 7 + n) % 200},i{item}\n" for item in range(300) for n in range(5 + 10 * (item % 2))]
    (tmp_path / "log.csv").write_text("user,item\n" + "".join(rows))
    learned = prepare(read_events(tmp_path / "log.csv"), ring_defence=False).events.item_ids
    barely, amply = np.bincount([int(item_id[1:]) % 2 for item_id in learned])
    assert 90 < barely < 135 < 147 < amply  # three quarters of 150, and all


def test_nobodys_row_is_longer_than_the_cap():
    counts = np.array([1, FULL_VOICE, 10_000])
    assert voices(counts) ** 2 * counts == pytest.approx([1, FULL_VOICE, FULL_VOICE])


def test_pooling_keeps_what_like_items_share_and_drops_a_rare_items_own():
    rng, support = np.random.default_rng(0), np.repeat([10_000.0, 5.0], 200)
    known, own = rng.normal(size=(400, 3)), rng.normal(size=(400, 1))
    left = pooled(known[:, :1] + own, known, support, 500) - known[:, :1]
    assert np.abs(left - own)[:200].max() < 0.05 * np.abs(own).max() + 0.01
    assert left[200:].std() < 0.25
