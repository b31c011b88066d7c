"""Each attack must catch a release that leaks, and clear one that does not."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

from bundles import world_bundle_path
from tacitrec_server.audit.audit import audit, draw_cohorts
from tacitrec_server.audit.averaging import distinct_releases
from tacitrec_server.audit.canaries import plant
from tacitrec_server.audit.detection import detect
from tacitrec_server.audit.shadows import Shadow
from tacitrec_server.commands._main import main
from tacitrec_server.config import Config
from tacitrec_server.data.options import ReadOptions
from tacitrec_server.data.read_events import read_events
from tacitrec_server.demo.world import generate
from tacitrec_server.errors import InputError
from tacitrec_server.evaluation.baselines import ease, popularity
from tacitrec_server.training.dataset import Dataset, read_dataset

OFF = Config(epsilon="off")


@pytest.fixture(scope="module")
def ratings(tmp_path_factory):
    return generate(users=600, ring=0).write(tmp_path_factory.mktemp("world"))[0]


@pytest.fixture(scope="module")
def events(ratings):
    return read_events(ratings)


def leaky(data, config, progress):
    """Answers with the history of the most similar contributor, and publishes exact popularity. All that it
    honours is the support threshold."""
    events = data.events
    supported = events.per_item() >= config.min_support
    seen = events.matrix(supported[events.item]).toarray()

    def scores(asked, at):
        overlap = seen[:, asked.item[at]].sum(axis=1)
        return seen[(overlap + 1e-4 * seen.sum(axis=1)).argmax()] * overlap.any()

    return Shadow(scores, popularity(events) * supported)


@pytest.fixture(scope="module")
def caught(events):
    return audit(Dataset(events), OFF, trainer=leaky)


def test_membership_is_caught(caught):
    assert min(caught.membership.auc.low, caught.informed.auc.low) > 0.95
    assert caught.membership.hits.value > 0.8
    assert caught.most_active.auc.value > 0.95
    assert caught.most_active.inside + caught.most_active.outside < 40
    assert caught.most_active.hits is None  # so few outsiders cannot show a rate of 1%


def test_a_lone_rater_is_caught_only_where_there_is_no_threshold(events, caught):
    assert (caught.lone_rater.learned, caught.lone_rater.page.value) == (0, 0)
    lone = audit(Dataset(events), replace(OFF, min_support=1), trainer=leaky).lone_rater
    assert lone.learned == lone.victims
    assert min(lone.page.low, lone.contrast.low) > 0.6


def test_a_rater_whom_fake_accounts_lift_is_caught(caught):
    lifted = caught.lifted_rater
    assert (caught.fake_accounts, lifted.learned) == (4, lifted.victims)
    assert min(lifted.page.low, lifted.contrast.low) > 0.6


def test_a_leak_that_popular_items_cover_is_caught_by_contrast(events):
    def covered(data, config, progress):
        shadow = leaky(data, config, progress)
        return replace(shadow, scores=lambda *history: shadow.scores(*history) + 1e4 * shadow.popularity)

    lifted = audit(Dataset(events), OFF, trainer=covered).lifted_rater
    assert lifted.page.value < 0.1 < 0.6 < lifted.contrast.value


def test_those_who_join_between_two_releases_are_caught_both_ways(caught):
    assert caught.joining_by_scores.auc.low > 0.85
    assert caught.joining_by_counts.auc.low > 0.8  # Each of the 40 newcomers is partly hidden by the others.


def test_a_leak_through_the_predictions_alone_is_caught(events):
    def trainer(data, config, progress):
        levels, nothing = (
            data.events.matrix(data.events.level + 1).toarray(),
            np.zeros(len(data.events.item_ids)),
        )

        def predict(asked, at, items):
            twin = (levels[:, asked.item[at]] > 0).sum(axis=1) - 1e-4 * data.events.per_user()
            return levels[twin.argmax(), items] - 1

        return Shadow(lambda *_: nothing, nothing + 0.1, predict)

    found = audit(Dataset(events), OFF, trainer=trainer)
    assert found.membership.auc.value < 0.6 < 0.85 < found.informed.auc.value


def test_a_good_model_of_other_people_is_cleared(events, tmp_path):
    strangers = read_events(generate(users=700, ring=0).write(tmp_path)[0])
    row_of, rng = {item_id: row for row, item_id in enumerate(strangers.item_ids)}, np.random.default_rng(0)

    def innocent(data, config, progress):
        others = strangers.of_users(rng.random(700) < 0.9)
        model, rows = (
            ease(others, 100.0),
            np.array([row_of.get(item_id, 0) for item_id in data.events.item_ids]),
        )

        def scores(asked, at):
            return model(csr_array(np.isin([range(len(row_of))], rows[asked.item[at]]) * 1.0))[0, rows]

        return Shadow(scores, popularity(others)[rows])

    found = audit(Dataset(events), OFF, trainer=innocent)
    for each in (found.membership, found.informed, found.joining_by_scores, found.joining_by_counts):
        assert each.auc.low < 0.5 and each.auc.value > 0.35
    assert found.lone_rater.page.value == found.lifted_rater.contrast.value == 0


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The shadows train on about 900 of these raters, and 40 more join."""
    return generate(users=1450, ring=0).write(tmp_path_factory.mktemp("raters"))


def test_averaging_releases_tells_who_joined_with_privacy_off(files):
    found = audit(read_dataset(*files), OFF)
    assert min(found.joining_by_scores.auc.value, found.joining_by_counts.auc.value) > 0.75
    assert found.likes_named.low > found.likes_named_by_chance.high


def test_by_default_averaging_is_near_chance_and_the_figures_stay_out_of_the_bundle(files, tmp_path, capsys):
    path = tmp_path / "model.bundle"
    assert main(["train", str(files[0]), "--items", str(files[1]), "--out", str(path)]) == 0
    before, _ = path.read_bytes(), capsys.readouterr()
    assert main(["audit", str(files[0]), "--items", str(files[1]), "--record", str(path)]) == 0
    out, found = capsys.readouterr().out, json.loads((tmp_path / "model.bundle.audit.json").read_text())
    assert path.read_bytes() == before and found["releases_averaged"] == 3
    for attack in ("joining_by_scores", "joining_by_counts", "informed"):
        assert found[attack]["auc"]["value"] < 0.65
    assert found["likes_named"]["low"] < found["likes_named_by_chance"]["high"]
    assert f"{found['informed']['auc']['value']:.2f} (" in out and "user-0" not in out


def test_the_attacker_averages_as_many_draws_as_a_sites_ceiling_allows():
    assert [distinct_releases(Config(epsilon=each)) for each in (1, 4, 8, 16, "off")] == [8, 3, 1, 1, 1]


def test_an_audit_is_not_recorded_for_a_bundle_with_other_privacy(ratings, tmp_path, capsys):
    (path := tmp_path / "model.bundle").write_bytes(world_bundle_path().read_bytes())
    assert main(["audit", str(ratings), "--epsilon", "1", "--record", str(path)]) == 1
    assert "and this audit has 1" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [path]


def test_detection_matches_figures_worked_out_by_hand():
    rng, outside = np.random.default_rng(0), np.arange(200.0)
    found = detect(np.append(np.repeat([197.0, 197.5, -1, 500], 5), outside), np.arange(220) < 20, rng)
    assert found.auc.value == pytest.approx((197.5 + 198 + 0 + 200) / 800)
    assert found.hits.value == 0.5  # two outsiders of the 200 may be above the threshold
    tied = detect(np.zeros(400), np.arange(400) < 200, rng)
    assert (tied.auc.value, tied.hits.value) == (0.5, 0)
    assert detect(outside, outside < 9, rng) is None


def test_nobody_plays_two_parts_and_the_forgotten_play_none(events):
    parts = draw_cohorts(events, np.random.default_rng(0))
    dealt = np.concatenate([parts.members, parts.newcomers, parts.outsiders, parts.reference])
    assert len(set(dealt)) == len(dealt)
    assert set(parts.suspects) <= set(parts.members) - set(parts.victims)
    taught = []

    def trainer(data, config, progress):
        taught.append(set(data.events.user_ids))
        return leaky(data, config, progress)

    audit(Dataset(events, forget=events.user_ids[:50]), OFF, trainer=trainer)
    assert (len(taught), len(taught[1] - taught[0])) == (2, 40)
    assert not taught[1] & set(events.user_ids[:50])


@pytest.mark.parametrize("kind", ["stars", "counts", "clicks"])
def test_planting_adds_liked_events_and_changes_no_other(ratings, kind):
    events = read_events(ratings, ReadOptions(kind=kind))
    planted = plant(events, np.array([7, 3]), np.array([0, 4]))
    new = planted.item >= len(events.item_ids)
    assert planted.user[new].tolist() == [3, 7, 600, 601, 602, 603]
    assert planted.per_item()[-2:].tolist() == [1, 5]
    assert planted.liked[new].all()
    assert np.array_equal(planted.time[~new], events.time)
    assert (np.diff(planted.user.astype(int) * 1000 + planted.item) > 0).all()


def test_planting_keeps_the_repeats(tmp_path):
    (tmp_path / "log.csv").write_text("user,item,time\na,x,1700000000\na,x,1700090000\nb,x,1700000000\n")
    assert len(plant(read_events(tmp_path / "log.csv"), np.array([1]), np.array([0])).log) == 4


def test_too_little_data_is_told_how_much_is_needed(events):
    with pytest.raises(InputError, match=r"at least 200 users with 3 likes or more, and 1\d\d of the 150"):
        audit(Dataset(events.of_users(np.arange(600) < 150)))
    with pytest.raises(InputError, match="an item needs 1000000000000 raters"):
        audit(Dataset(events), Config(min_support=10**12))
