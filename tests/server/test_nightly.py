"""`tacitrec release` with privacy off, on real sites with real training."""

import json
import shutil
from dataclasses import replace

import pytest

from nights import DAY, END, IDS, OFF, Shop, day, make_shop, rows_of
from sites import files_of, make_site, tiny_bundle
from tacitrec_server import release
from tacitrec_server.commands._main import main
from tacitrec_server.errors import InputError
from tacitrec_server.nightly import Status, run
from tacitrec_server.release.runs import read_runs
from tacitrec_server.web.app import create_app
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.promotions import Promotion
from tacitrec_shared.locking import locked

FORGET, NO_TEST = 'forget = "forget.txt"', "[checks]\naccuracy = 0"


def failed(report):
    return {check.name for check in report.checks if check.passed is False}


def shares(shop):
    return [(each.number, each.share) for each in shop.releases]


@pytest.fixture
def trainings(monkeypatch):
    """The users of each training from now on."""
    seen, real = [], run.train
    monkeypatch.setattr(
        run, "train", lambda data, *rest: seen.append(data.events.user_ids) or real(data, *rest)
    )
    return seen


@pytest.fixture(scope="module")
def first_night(tmp_path_factory):
    shop = make_shop(tmp_path_factory.mktemp("shop"), 120, OFF)
    assert shop.run().status is Status.PUBLISHED and shop.live._contents.learned > 60
    return shop


@pytest.fixture
def shop(first_night, tmp_path):
    return Shop(shutil.copytree(first_night.folder, tmp_path / "shop"))


@pytest.fixture
def command(capsys):
    def call(shop, *flags):
        status = main(["release", "--config", str(shop.folder / "release.toml"), *flags])
        return status, *capsys.readouterr()

    return call


def test_with_nothing_changed_it_only_signs_the_site_again(shop, trainings):
    shop.events(rows_of(reversed(range(120))))
    report = shop.run(6)
    assert (report.status, trainings, report.budget) == (Status.NOTHING_TO_DO, [], None)
    assert report.expires > day(12)


def test_a_price_needs_no_training_and_an_item_that_leaves_the_file_is_never_shown(shop, trainings):
    shop.items(prices={IDS[0]: 3})
    assert (shop.run(1).status, trainings, shares(shop)) == (Status.PUBLISHED, [], [(1, 100)])
    assert shop.live.item(IDS[0]).columns["price"] == 3
    shop.items(IDS[10:])
    assert shop.run(2).status is Status.PUBLISHED
    assert set(shop.live.item_ids) - shop.live._withdrawn == set(IDS[10:])


def test_a_bad_file_fails_with_its_name_and_the_site_stays_signed(shop, command):
    (shop.folder / "events.csv").unlink()
    with pytest.raises(OSError, match=r"events\.csv"):
        shop.run(6)
    assert min(release.expiry(shop.site).values()) > day(12)
    status, printed, said = command(shop, "--json")
    assert (status, json.loads(printed)["status"], "events.csv" in said) == (1, "failed", True)
    assert read_runs(shop.work)[0].outcome == "failed" and "events.csv" in read_runs(shop.work)[0].summary


def test_a_collapse_is_refused_until_it_is_forced_and_the_page_says_what_to_do(shop, command):
    shop.events(rows_of([0])[:1])
    status, printed, _ = command(shop, "--json")
    assert (status, json.loads(printed)["status"], shares(shop)) == (4, "refused", [(1, 100)])
    page = create_app(shop.site, True, None, shop.work).test_client().get("/").text
    assert "Refused" in page and "<code>learned_items</code>" in page
    assert command(shop, "--force")[0] == 0 and shop.live._contents.learned == 0


def test_a_cut_items_file_is_refused_and_the_threshold_is_the_operators(shop):
    shop.items(IDS[:20])
    assert failed(shop.run(1)) == {"catalog"}
    shop.configure(f"{OFF}\n{NO_TEST}\ncatalog = 0.2\nlearned_items = 0.1")
    assert shop.run(1).status is Status.PUBLISHED


def test_settings_that_spoil_the_pages_are_refused_and_more_people_are_not(shop):
    shop.configure(f"{OFF}\n[training.reranking]\nvariety = 1\ncaps = {{ price = 1 }}")
    assert failed(shop.run(1)) == {"accuracy"}
    shop.configure(OFF)
    shop.events(rows_of(range(130)))
    assert {check.name: check.passed for check in shop.run(1).checks}["accuracy"] is True


def test_what_catalog_changed_outlasts_an_older_items_file(tmp_path):
    shop = make_shop(tmp_path, more=OFF)
    shop.run()
    columns = {"price": [7, 8, 9], "stocked": [False, True, True]}
    edits = replace(Catalog.of_ids([*IDS[:2], "fresh"]), titles=["00", "01", "New"], columns=columns)
    pin = Promotion(0, 2**32, item=IDS[5], position=0)
    release.update_catalog(shop.site, shop.keys, edits, withdraw=[IDS[3]], promotions=[pin], now=day(1))

    def prices():
        return [shop.live.item(item).columns["price"] for item in (*IDS[:3], "fresh")]

    for night, price in enumerate((11, 12), 2):
        shop.items(prices={IDS[1]: 20, IDS[2]: price}, time=END)
        assert shop.run(night).status is Status.PUBLISHED
        assert prices() == [7, 8, price, 9] and shop.live.item(IDS[0]).columns["stocked"] is False
        assert shop.live._withdrawn == {IDS[3]} and list(shop.live._contents.promotions) == [pin]
    shop.items(prices={IDS[1]: 30}, time=END + 3 * DAY)
    shop.run(4)
    assert prices() == [7, 30, 10, 9]


def test_a_rollout_widens_when_it_has_lasted_and_a_rollback_holds(shop):
    shop.configure(f"rollout = 10\n{OFF}\n{NO_TEST}")
    shop.events(rows_of(range(125)))
    shop.run(1)
    shop.events(rows_of(range(130)))
    assert shop.run(1.2).status is Status.NOTHING_TO_DO and shares(shop) == [(1, 90), (2, 10)]
    assert shop.run(2).release == 3 and shares(shop) == [(1, 0), (2, 90), (3, 10)]
    release.rollback(shop.site, shop.keys, now=day(2))
    kept = shop.live.id
    assert (shop.run(3).status, shop.live.id) == (Status.NOTHING_TO_DO, kept)


def test_a_withdrawal_is_left_out_of_the_next_release_which_retires_the_others(shop, trainings):
    shop.configure(f"{FORGET}\nrollout = 10\nevery_days = 7\n{OFF}\n{NO_TEST}")
    old = shop.releases[0].bundle_path
    shop.forget([7])
    report = shop.run(1)
    assert report.status is Status.NOTHING_TO_DO and report.withdrawal_due == day(3)
    assert "Someone has withdrawn" in report.as_text() and read_runs(shop.work)[0].withdrawal_pending
    report = shop.run(3)
    assert (report.status, report.withdrawal_due) == (Status.PUBLISHED, None)
    assert shares(shop) == [(2, 100)] and not old.exists()
    with pytest.raises(InputError, match="retired"):
        release.rollback(shop.site, shop.keys)
    shop.forget([])  # An emptied list lets nobody back in.
    shop.events(rows_of(range(125)))
    shop.run(11)
    assert [("person-7" in users, len(users)) for users in trainings] == [(False, 119), (False, 124)]


@pytest.fixture
def night(shop):
    """A run with a rollout, on a night on which one more person leaves."""
    shop.configure(f"{FORGET}\nrollout = 10\n{OFF}\n{NO_TEST}")
    return lambda number: shop.forget(range(number)) or shop.run(number)


def test_with_a_withdrawal_every_night_each_release_is_still_rolled_out(shop, night):
    for number in (1, 2, 3):
        assert day(number + 1) <= night(number).withdrawal_due <= day(number + 2)
        assert shares(shop) == [(number, 90), (number + 1, 10)]


def test_a_rollback_holds_only_until_the_withdrawal_is_due(shop, night):
    due = night(1).withdrawal_due
    release.rollback(shop.site, shop.keys, now=day(1))
    report = shop.run(2)
    assert (report.status, report.withdrawal_due) == (Status.NOTHING_TO_DO, due)
    assert shop.run(3).withdrawal_due is None and shares(shop)[-1] == (4, 100)
    assert len({each.bundle_id for each in shop.releases}) == 1


def test_an_experiments_candidate_holds_the_model_back_until_a_withdrawal_is_due(shop, monkeypatch):
    shop.configure(f"{FORGET}\n{OFF}\n{NO_TEST}")
    (path := shop.folder / "candidate.bundle").write_bytes(tiny_bundle(catalog=Catalog.of_ids(IDS)))
    flags = ["--site", str(shop.site), "--keys", str(shop.keys)]
    assert main(["experiment", "start", "trial", "--candidate", str(path), *flags]) == 0
    shop.forget([7])
    assert "'trial' needs the live model" in run.run_release(shop.plan).summary
    assert run.run_release(replace(shop.plan, withdrawal_days=0)).status is Status.PUBLISHED
    assert shares(shop) == [(2, 100)]


@pytest.mark.parametrize("fault", ["few events", "few items", "no events"])
def test_a_withdrawal_waits_two_days_on_a_refusal_or_a_failure_and_then_wins(shop, fault):
    shop.configure(f"{FORGET}\n{OFF}")
    shop.forget([7])
    shop.events(rows_of(range(9)))
    shop.items(IDS[:20] if fault == "few items" else IDS)
    if fault == "no events":
        (shop.folder / "events.csv").unlink()
        with pytest.raises(FileNotFoundError):
            shop.run(1, progress=(said := []).append)
        assert "Someone has withdrawn" in said[-1]
    else:
        assert [(each.status, each.withdrawal_due) for each in map(shop.run, (1, 2))] == [(4, day(3))] * 2
    report = shop.run(3)
    assert (report.status, report.withdrawal_due, shares(shop)) == (Status.DEGRADED, None, [(2, 100)])
    assert shop.live._contents.learned == 0 and set(shop.live.item_ids) == set(IDS)


def test_two_runs_at_once_publish_once(shop, command, monkeypatch):
    with locked(shop.work / "lock", 0):
        assert command(shop)[0] == 5
    shop.events([])
    real, rival = run.train, replace(shop.plan, work=shop.folder / "other")

    def overtaken(*arguments):
        monkeypatch.setattr(run, "train", real)
        assert run.run_release(rival, force=True).status is Status.PUBLISHED
        return real(*arguments)

    monkeypatch.setattr(run, "train", overtaken)
    assert (shop.run(1, force=True).status, len(shop.releases)) == (Status.BUSY, 2)


def test_plain_publish_warns_of_a_collapse_or_with_strict_refuses_it(first_night, tmp_path, caplog):
    site = make_site(tmp_path, first_night.releases[0].bundle_path)
    before = files_of(site.folder)
    with pytest.raises(InputError, match="0 learned items, where the live bundle has"):
        site.publish(tiny_bundle(), strict=True)
    assert files_of(site.folder) == before
    assert site.publish(tiny_bundle()).number == 2
    assert "collapse" in caplog.text and "rollback" in caplog.text
