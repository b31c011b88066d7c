"""Each attack must catch a release that leaks, and clear one that does not."""

import json
from dataclasses import replace

import numpy as np
import pytest

from bundles import tags_contents, world_bundle_path
from tacitrec import Bundle
from tacitrec_server.audit.audit import audit, draw_cohorts
from tacitrec_server.audit.canaries import plant
from tacitrec_server.audit.detection import detect
from tacitrec_server.audit.record import record
from tacitrec_server.audit.shadows import Shadow
from tacitrec_server.commands._main import main
from tacitrec_server.config import Config
from tacitrec_server.contributors import prepare
from tacitrec_server.data.options import ReadOptions
from tacitrec_server.data.read_events import read_events
from tacitrec_server.demo.world import generate
from tacitrec_server.errors import InputError
from tacitrec_server.evaluation.baselines import fit_ease, popularity
from tacitrec_server.training import Dataset
from tacitrec_shared.format.contents import read_contents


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

    return Shadow(scores, popularity(events) * supported, len(events.user_ids))


@pytest.fixture(scope="module")
def caught(events):
    return audit(Dataset(events), trainer=leaky)


def test_membership_is_caught(caught):
    assert caught.membership.auc.low > 0.95
    assert caught.membership.hits.value > 0.8
    assert caught.most_active.auc.value > 0.95
    assert caught.most_active.inside + caught.most_active.outside < 40
    assert caught.most_active.hits is None  # so few outsiders cannot show a rate of 1%


def test_a_lone_rater_is_caught_only_where_there_is_no_threshold(events, caught):
    assert (caught.lone_rater.learned, caught.lone_rater.page.value) == (0, 0)
    lone = audit(Dataset(events), Config(min_support=1), trainer=leaky).lone_rater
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

    lifted = audit(Dataset(events), trainer=covered).lifted_rater
    assert lifted.page.value < 0.1 < 0.6 < lifted.contrast.value


def test_those_who_join_between_two_releases_are_caught_both_ways(caught):
    assert caught.joining_by_scores.auc.low > 0.95
    assert caught.joining_by_counts.auc.low > 0.9


def test_the_informed_attack_and_a_departure_are_caught(caught):
    assert caught.informed.auc.low > 0.95
    assert caught.departure.auc > 0.75 > 0.65 > caught.departure.high  # popularity shows only the likes


def through(output):
    """Says nothing by its scores or popularity, and all that it knows by one other output."""

    def trainer(data, config, progress):
        events, nothing = data.events, np.zeros(len(data.events.item_ids))
        levels = events.matrix(events.level + 1)

        def predict(asked, at, items):
            twin = (levels[:, asked.item[at]] > 0).sum(axis=1) - 1e-4 * events.per_user()
            return levels[[twin.argmax()]].toarray()[0, items] - 1

        leak = {
            "predictions": {"predict": predict},
            "panel": {"groups": {"panel": events.matrix(events.liked)}},
            "tables": {"readings": {"tables": np.column_stack([nothing, events.per_item()])}},
        }
        return Shadow(lambda *_: nothing, nothing + 0.1, 100, **leak[output])

    return trainer


@pytest.mark.parametrize("output", ["predictions", "panel", "tables"])
def test_a_leak_through_any_one_output_is_found_and_named(events, output):
    found = audit(Dataset(events), trainer=through(output))
    outputs = {each.name: each for each in found.outputs}
    assert max(found.membership.auc.value, outputs["scores"].informed.auc.value) < 0.6
    if output == "tables":
        assert found.departure.auc == outputs["tables"].departure.auc == 1
        assert outputs["popularity"].departure.auc == 0.5
    else:
        assert min(found.informed.auc.value, outputs[output].informed.auc.value) > 0.85


def test_a_good_model_of_other_people_is_cleared(events, tmp_path):
    strangers = read_events(generate(users=700, ring=0).write(tmp_path)[0])
    row_of, rng = {item_id: row for row, item_id in enumerate(strangers.item_ids)}, np.random.default_rng(0)

    def innocent(data, config, progress):
        others = strangers.of_users(rng.random(700) < 0.9)
        ease = fit_ease(others, 100.0)
        rows = np.array([row_of.get(item_id, 0) for item_id in data.events.item_ids])

        def scores(asked, at):
            return ease.scores(rows[asked.item[at]], asked.liked[at])[rows]

        return Shadow(scores, ease.popularity[rows], len(others.user_ids))

    found = audit(Dataset(events), trainer=innocent)
    assert found.informed.auc.value < 0.58
    assert found.departure.auc <= found.departure.high + 0.02
    for each in (found.membership, found.most_active, found.joining_by_scores, found.joining_by_counts):
        assert each.auc.low < 0.5 < each.auc.high
    assert found.membership.hits.value < 0.08
    assert found.lone_rater.page.value == found.lifted_rater.contrast.value == 0


def test_detection_matches_figures_worked_out_by_hand():
    rng, outside = np.random.default_rng(0), np.arange(200.0)
    found = detect(np.repeat([197.0, 197.5, -1, 500], 5), outside, rng)
    assert found.auc.value == pytest.approx((197.5 + 198 + 0 + 200) / 800)
    assert found.hits.value == 0.5  # two outsiders of the 200 may be above the threshold
    tied = detect(np.zeros(200), np.zeros(200), rng)
    assert (tied.auc.value, tied.hits.value) == (0.5, 0)
    assert detect(np.ones(9), outside, rng) is None


def test_nobody_plays_two_parts_and_the_forgotten_play_none(events):
    parts = draw_cohorts(events, np.random.default_rng(0))
    dealt = np.concatenate([parts.members, parts.newcomers, parts.outsiders, parts.reference])
    assert len(set(dealt)) == len(dealt)
    assert set(parts.suspects) <= set(parts.members) - set(parts.victims)
    taught = []

    def trainer(data, config, progress):
        taught.append(set(data.events.user_ids))
        return leaky(data, config, progress)

    audit(Dataset(events, forget=events.user_ids[:50]), trainer=trainer)
    assert (len(taught), len(taught[1] - taught[0])) == (3, 25)
    assert len(taught[0] - taught[2]) == len(taught[0] ^ taught[2]) == 1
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


def bundle_for(events, path):
    """The sample bundle, with the card that training on these events would give."""
    _, contents = read_contents(world_bundle_path())
    path.write_bytes(replace(contents, card={**contents.card, **prepare(events).card}).to_bytes())
    return path


def test_an_audit_is_recorded_only_in_a_bundle_that_it_describes(events, caught, tmp_path):
    path = bundle_for(events, tmp_path / "model.bundle")
    before = path.read_bytes()
    with pytest.raises(InputError, match=r"trained with --privacy 0\.\d+, and this audit has 1"):
        record(caught, path, events, Config(privacy=1))
    with pytest.raises(InputError, match="not trained on these events"):
        record(caught, path, events.of_users(np.arange(600) > 0), Config())
    assert path.read_bytes() == before
    path.write_bytes(tags_contents({"a": ["x"]}).to_bytes())
    with pytest.raises(InputError, match="holds no model"):
        record(caught, path, events, Config())


def test_the_command_attacks_real_shadows_and_inspect_prints_what_it_recorded(tmp_path, capsys):
    ratings, items = generate(users=210, items=60, ring=0).write(tmp_path)
    path = bundle_for(read_events(ratings), tmp_path / "model.bundle")
    old_id, before = read_contents(path)
    assert main(["audit", str(ratings), "--items", str(items), "--record", str(path), "--json"]) == 0
    out, err = capsys.readouterr()
    found, bundle = json.loads(out), Bundle.load(path)
    assert (found["lone_rater"]["learned"], found["lone_rater"]["page"]["value"]) == (0, 0)
    attacked = {each["name"] for each in found["outputs"] if each["informed"] and each["departure"]}
    assert attacked >= {"scores", "predictions", "quality", "order", "accounts", "trends", "tables"}
    assert bundle.card == {**before.card, "audit": found}
    assert bundle.id != old_id
    assert bundle.id in err
    assert replace(read_contents(path)[1], card=before.card).to_bytes() == before.to_bytes()
    assert "user-0" not in out
    assert main(["inspect", str(path)]) == 0
    assert f"AUC {found['membership']['auc']['value']:.3f}" in capsys.readouterr().out
