"""Experiments in a site: what is refused at the start, and what the other commands do to one."""

import shutil
from datetime import UTC, datetime, timedelta

import pytest

from sites import catalog_of, files_of, killed_at_write, make_site, tiny_bundle
from tacitrec import Ranker
from tacitrec_server import release
from tacitrec_server.commands._main import main
from tacitrec_server.errors import InputError
from tacitrec_server.experiments import Side, results, start, stop
from tacitrec_server.release import repository
from tacitrec_server.release.index import LEDGER
from tacitrec_server.release.listing import problems, release_bundle, spending
from tacitrec_server.release.repository import Repository
from tacitrec_shared.format.experiments import EXPERIMENTS_FIELD, experiments_of
from tacitrec_shared.format.site import CANDIDATE


@pytest.fixture
def site(tmp_path):
    return make_site(tmp_path, "one")


def command(site, *words):
    return main(["experiment", *map(str, words), "--site", str(site.folder), "--keys", str(site.keys)])


def signed(site):
    return experiments_of(Repository(site.folder).targets.unrecognized_fields)


def try_bundle(site, packed=None, name="trial", **options):
    (path := site.folder.with_name(f"{name}.bundle")).write_bytes(packed or tiny_bundle("candidate"))
    return start(site.folder, site.keys, name, Side(""), Side(""), candidate=path, **options), path


def on_offer(site):
    """What the candidate can show, as a device has it."""
    ranker = Ranker(release_bundle(site.folder, CANDIDATE))
    return {each.item_id for each in ranker.recommend([], 99, mode="quality")}


def test_the_command_signs_two_settings_and_says_what_a_verdict_needs(site, capsys):
    flags = "--b-set", "variety=0.5", "--b-set", "caps.tags=3", "--days", "2", "--epsilon", "1.5"
    assert command(site, "start", "more-variety", *flags) == 0
    (experiment,) = signed(site)
    assert (experiment.a, experiment.epsilon) == (Side("balanced"), 1.5)
    assert experiment.b == Side("balanced", {"variety": 0.5, "caps": {"tags": 3}})
    assert (experiment.end - experiment.start, experiment.until - experiment.end) == (2 * 86_400, 7 * 86_400)
    said = capsys.readouterr().out
    assert "B (balanced, variety=0.5, caps.tags=3)" in said and "18% of the time" in said and "if 55%" in said
    assert main(["experiment", "list", "--site", str(site.folder)]) == 0
    assert capsys.readouterr().out.splitlines()[1].split()[::9] == ["more-variety", "running"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("x", "say what to compare"),
        ("x --a best", "side a: there is no mode 'best'. Choose from balanced"),
        ("x --b adaptive", "itself a multileaved page"),
        ("x --b panel", "lacks the mode 'panel'"),
        ("x --b popular --b-set variety=1", "settings apply to balanced and discover"),
        ("x --b-set variety=2", "from 0 to 1"),
        ("x --b-set variety=nan", "from 0 to 1"),
        ("x --b-set spice=1", "no setting 'spice'"),
        ("x --b-set variety", "such as variety=0.5"),
        ("x --a-set caps.tags=0", "at least 1"),
        ("x --b-set caps.brand=2", "brand"),
        ("x --b popular --epsilon 0", "from 0.1 to 10"),
        ("x --b popular --epsilon nan", "from 0.1 to 10"),
        ("x --b popular --days 0", "--days must be"),
        ("x --b popular --answer-days inf", "--answer-days must be"),
        ("a/b --b popular", "does not fit"),
        ("é --b popular", "does not fit"),
        ("x --candidate no-such.bundle", "cannot read the bundle"),
    ],
)
def test_a_slip_is_refused_and_changes_nothing(site, capsys, words, cause):
    before = files_of(site.folder)
    assert command(site, "start", *words.split()) == 1
    assert cause in capsys.readouterr().err and files_of(site.folder) == before


def test_a_candidate_for_another_catalog_is_refused(site):
    with pytest.raises(InputError, match="shares no item"):
        try_bundle(site, tiny_bundle(catalog=catalog_of({"other": "jazz"})))


def test_one_runs_at_a_time_and_a_name_is_never_reused(site, capsys):
    assert command(site, "start", "first", "--b", "popular") == 0
    assert command(site, "start", "second", "--b", "quality") == 1
    assert "tacitrec experiment stop first" in capsys.readouterr().err
    assert command(site, "stop", "first") == command(site, "stop", "first") == 0
    assert command(site, "start", "second", "--b", "quality") == 0
    first, second = signed(site)
    assert first.takes_bits(second.start) and first.until == first.end + 7 * 86_400
    site.publish("two", now=datetime.now(UTC) + timedelta(days=22))
    assert EXPERIMENTS_FIELD not in Repository(site.folder).targets.unrecognized_fields
    assert [each.experiment for each in results(site.folder)] == [first, second]
    assert command(site, "start", "FIRST", "--b", "quality") == command(site, "stop", "third") == 1
    assert "choose another name" in (said := capsys.readouterr().err) and "latest are first, second" in said


def test_an_experiment_and_its_candidate_outlast_every_other_command(site, tmp_path, monkeypatch):
    monkeypatch.setattr(repository, "GRACE_SECONDS", -1)
    site.catalog(catalog_of({"launched": "jazz"}), withdraw=["jazz-1"])
    experiment, _ = try_bundle(site)
    steps = [
        lambda: None,
        lambda: site.catalog(withdraw=["jazz-2"]),
        lambda: site.publish("two", rollout=50),
        lambda: site.publish("two"),
        site.rollback,
        lambda: [site.publish(label) for label in "34567"],
        lambda: release.resign(site.folder, site.keys),
        lambda: release.rotate_keys(site.folder, site.keys),
        lambda: (shutil.rmtree(site.folder / "metadata"), release.repair(site.folder, site.keys)),
    ]
    for step in steps:
        step()
        assert signed(site) == [experiment] and not problems(site.folder)
        assert experiment.candidate(site.offers()) == site.offers()[0]
        assert "launched" in on_offer(site) and "jazz-1" not in on_offer(site)
        assert site.device(tmp_path / "new").update(site.folder).card["label"] != "candidate"
    assert "jazz-2" not in on_offer(site)
    assert [each.number for each in release.releases(site.folder)] == [CANDIDATE, 4, 5, 6, 7, 8]
    assert not [name for name in files_of(tmp_path / "new") if experiment.b.bundle_id in name]
    stop(site.folder, site.keys, "trial")
    for _ in range(2):
        site.publish("7")
    assert not [name for name in files_of(site.folder) if experiment.b.bundle_id in name]


def test_repair_finds_the_experiment_without_a_ledger_and_ends_it_without_its_candidate(site):
    experiment, _ = try_bundle(site)
    for path in (Repository(site.folder).path(LEDGER), *site.keys.glob("site-*.json")):
        path.unlink()
    release.repair(site.folder, site.keys)
    assert signed(site) == [experiment] and on_offer(site)
    Repository(site.folder).path(site.offers()[0].bundle_target).unlink()
    assert "experiment's candidate is missing" in problems(site.folder)[0]
    release.repair(site.folder, site.keys)
    assert results(site.folder)[0].state == "answering" and not problems(site.folder)


def test_a_restored_backup_does_not_bring_a_stopped_experiment_back(site, tmp_path):
    try_bundle(site)
    shutil.copytree(site.folder, tmp_path / "backup")
    stopped = stop(site.folder, site.keys, "trial")
    shutil.rmtree(site.folder)
    shutil.copytree(tmp_path / "backup", site.folder)
    release.repair(site.folder, site.keys)
    assert signed(site) == [stopped] and stopped.candidate(site.offers()) is None


def test_publishing_the_candidate_ends_the_experiment(site, tmp_path):
    _, path = try_bundle(site)
    site.catalog(withdraw=["jazz-1"])
    assert site.publish(path).number == 2 and results(site.folder)[0].state == "answering"
    assert [each.number for each in site.offers()] == [1, 2]
    with pytest.raises(InputError, match="live already"):
        try_bundle(site, name="again")
    earlier, _ = try_bundle(site, tiny_bundle("one"), name="earlier")
    assert earlier.candidate(site.offers()) and "jazz-1" not in on_offer(site)


@pytest.mark.parametrize("ended", [False, True])
def test_forgetting_retires_a_candidate_at_once_and_for_good(site, ended):
    experiment, path = try_bundle(site)
    if ended:
        stop(site.folder, site.keys, "trial")
    site.publish(tiny_bundle("two", forgotten=1))
    assert not [name for name in files_of(site.folder) if experiment.b.bundle_id in name]
    assert results(site.folder)[0].state == "answering"
    for again in (lambda: site.publish(path), lambda: try_bundle(site, name="again")):
        with pytest.raises(InputError, match="was retired"):
            again()


def test_forgetting_does_not_wait_for_an_experiment(site):
    with pytest.raises(InputError, match="must not wait"):
        try_bundle(site, tiny_bundle("candidate", forgotten=1))
    live = site.publish(tiny_bundle("two", forgotten=1))
    _, path = try_bundle(site, tiny_bundle("candidate", forgotten=1))
    new = site.publish(path)
    assert [each.bundle_id for each in release.releases(site.folder)] == [new.bundle_id]
    assert new.whole and not live.bundle_path.exists()


def test_a_candidate_spends_the_budget_once_and_keeps_to_the_ceiling(tmp_path):
    def private(epsilon):
        return tiny_bundle(epsilon=epsilon, delta=1e-5)

    site = make_site(tmp_path)
    site.publish(private(2), ceiling=3)
    before = files_of(site.folder)
    for packed in (private(4), tiny_bundle()):
        with pytest.raises(InputError, match="ceiling"):
            try_bundle(site, packed)
    assert files_of(site.folder) == before
    _, path = try_bundle(site, private(1))
    assert 2.1 < (spent := spending(site.folder).epsilon) < 3
    site.publish(path)
    assert spending(site.folder).epsilon == spent


def test_a_start_that_is_killed_leaves_a_site_that_devices_accept(tmp_path):
    for write in range(2, 99, 7):
        site = make_site(tmp_path / str(write), "one")
        killed = killed_at_write(write, lambda: try_bundle(site))  # noqa: B023
        assert site.device(tmp_path / f"device-{write}").update(site.folder).card["label"] == "one"
        if not signed(site):
            try_bundle(site)
        assert on_offer(site)
        if not killed:
            break
    assert write > 8 and not killed
