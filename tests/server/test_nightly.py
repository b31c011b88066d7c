"""`tacitrec release`, on real sites with real training."""

import itertools
import json
import shutil
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from nights import DAY, END, IDS, Shop, make_shop, rows_of, train_briefly
from sites import Site, files_of, killed_at_write, make_site, tiny_bundle
from tacitrec_server import release
from tacitrec_server.commands._main import main
from tacitrec_server.data.inbox_file import create_inbox
from tacitrec_server.data.read_events import read_events
from tacitrec_server.errors import InputError
from tacitrec_server.nightly import Status, accuracy, auditing, candidate, run
from tacitrec_server.release.listing import spending
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.promotions import Promotion
from tacitrec_shared.locking import locked

PRIVATE = "ceiling = 30\n[training]\nepsilon = 16"
KILL_EVERY = 7  # writes. 1 tries them all, for 30 s of CPU


def later(**span):
    return datetime.now(UTC) + timedelta(**span)


def site_of(shop):
    return Site(shop.site, shop.folder / "keys", b"")


def failed(report):
    return {check.name for check in report.checks if check.passed is False}


@pytest.fixture(scope="module", autouse=True)
def briefly():
    with pytest.MonkeyPatch.context() as patch:
        train_briefly(patch.setattr)
        yield


@pytest.fixture
def trainings(monkeypatch):
    """The events of each training from now on."""
    seen, real = [], candidate.train_together

    def counted(load, *rest):
        seen.append(load().events)
        return real(load, *rest)

    monkeypatch.setattr(candidate, "train_together", counted)
    return seen


@pytest.fixture(scope="module")
def first_night(tmp_path_factory):
    shop = make_shop(tmp_path_factory.mktemp("shop"), 150)
    assert shop.run().status is Status.PUBLISHED
    assert shop.live.card["learned_items"] > 70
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


def test_it_starts_from_the_catalog_and_waits_for_enough_contributors(tmp_path, command):
    shop = make_shop(tmp_path)
    assert command(shop, "--dry-run")[0] == 0
    assert not shop.site.exists() and not (tmp_path / "keys").exists()
    status, _, said = command(shop)
    assert (status, "root.json" in said) == (0, True)
    assert shop.live.card["from_catalog_alone"] and set(shop.live.item_ids) == set(IDS)

    shop.events(rows_of(range(20)))
    status, _, said = command(shop)
    assert (status, "Only 20 contributors" in said) == (3, True)
    shop.configure(events='inbox = "inbox"')
    assert shop.run().status is Status.NOTHING_TO_DO
    create_inbox(tmp_path / "inbox")
    assert shop.run().status is Status.NOTHING_TO_DO
    assert len(shop.releases) == 1 and spending(shop.site).epsilon == 0


def test_with_nothing_changed_it_only_signs_the_site_again(shop, trainings):
    shop.events(rows_of(reversed(range(150))))
    report = shop.run(now=later(days=6))
    assert (report.status, trainings, len(shop.releases)) == (Status.NOTHING_TO_DO, [], 1)
    assert report.expires > later(days=12)
    shutil.rmtree(shop.folder / "release.work")
    assert (shop.run().status, len(shop.releases)) == (Status.NOTHING_TO_DO, 1)


def test_a_bad_file_fails_with_its_name_and_the_site_stays_signed(shop, command):
    (shop.folder / "events.csv").unlink()
    status, printed, said = command(shop, "--json")
    assert (status, json.loads(printed)["status"], "events.csv" in said) == (1, "failed", True)
    with pytest.raises(OSError, match=r"events\.csv"):
        shop.run(now=later(days=6))
    assert min(release.expiry(shop.site).values()) > later(days=12)


def test_a_collapse_is_refused_until_it_is_forced(shop, command, trainings):
    shop.events(rows_of([0])[:1])
    report = shop.run(now=later(days=6))
    assert (report.status, failed(report)) == (Status.REFUSED, {"learned_items", "contributors"})
    assert len(shop.releases) == 1 and report.expires > later(days=12)
    status, printed, _ = command(shop, "--json")
    assert (status, json.loads(printed)["status"]) == (4, "refused")
    assert command(shop, "--force")[0] == 0
    assert (shop.live.id, len(trainings)) == (report.bundle_id, 1)


def test_a_cut_items_file_is_refused_and_the_threshold_is_the_operators(shop, trainings):
    shop.items(IDS[:20])
    assert failed(shop.run()) == {"catalog"}
    shop.configure("[checks]\ncatalog = 0.2")
    assert (shop.run().status, len(trainings)) == (Status.PUBLISHED, 1)


def test_settings_that_spoil_the_pages_are_refused(shop):
    shop.configure("[training.reranking]\nvariety = 1\ncaps = { price = 1 }")
    assert failed(shop.run()) == {"accuracy"}


def test_a_scrambled_log_shows_in_the_held_out_figures_but_chance_does_not():
    def passes(before, after, users):
        cards = ({"held_out_ndcg": each, "held_out_users": users} for each in (before, after))
        return accuracy.own_check(*cards, 0.8).passed

    assert not passes(0.5, 0.2, 200)
    assert passes(0.5, 0.2, 10) and passes(0.5, 0.45, 1000)
    assert accuracy.own_check({"held_out_ndcg": "high", "held_out_users": 9}, {}, 0.8) is None


def test_the_page_check_allows_for_chance_and_still_finds_a_fall():
    rng = np.random.default_rng(0)

    def refusals(users, share):
        draws = ([rng.random(users) < 0.3 * each for each in (1, share)] for _ in range(300))
        return np.mean([not accuracy.page_check(live, new, True, 0.8).passed for live, new in draws])

    assert refusals(30, 1) < 0.02 and refusals(30, 0.8) < 0.06
    assert refusals(1000, 0.5) > 0.98


def test_the_test_is_on_events_that_neither_bundle_learned_from(tmp_path, trainings):
    shop, old = make_shop(tmp_path, more="[checks]\naudit_auc = 1"), rows_of(range(300))
    shop.events(old, timed=True)
    shop.run()
    new = [(user, IDS[(IDS.index(item) + 6) % len(IDS)], END + DAY) for user, item, _ in old[::24]]
    shop.events(old + new, timed=True)
    report = shop.run()
    assert report.status is Status.PUBLISHED and "for 50 users, on events that neither" in report.as_text()
    assert len(trainings) == 2  # one each night
    log = trainings[1].log
    assert ((log.time <= END).sum(), (log.time > END).sum()) == (len(old), len(new) - 50)

    events = read_events(tmp_path / "events.csv")
    test = accuracy.draw_test(events, END, time.time(), np.random.default_rng(0))
    hidden = np.concatenate([case.hidden for case in test.cases])
    assert test.held_out[hidden].all() and (events.log.time[hidden] > END).all()
    assert not any(test.held_out[case.given].any() for case in test.cases)
    assert not accuracy.draw_test(events, -np.inf, time.time(), np.random.default_rng(0)).is_slight

    seen = accuracy.draw_test(events, END + DAY, time.time(), np.random.default_rng(0))  # nothing is new
    times = events.log.time
    assert seen.training is events and len(seen.cases) == 300
    assert all(times[case.given].max() < times[case.hidden].min() for case in seen.cases)
    assert seen.gains(shop.live).mean() > 0.3


def test_an_audit_refuses_a_leak_is_kept_while_it_holds_and_goes_on_the_card(tmp_path, monkeypatch):
    shop, audits, real = make_shop(tmp_path, 240), [], auditing.audit

    def leaking(*arguments):
        audits.append(audits[0] if audits else real(*arguments))
        told = audits[0].informed
        return replace(audits[0], informed=replace(told, auc=replace(told.auc, value=0.97, low=0.95)))

    monkeypatch.setattr(auditing, "audit", leaking)
    report = shop.run()
    assert failed(report) == {"audit"} and not shop.releases and "[training]" in report.summary
    shop.configure("[checks]\naudit_auc = 0.96\naccuracy = 0")
    assert shop.run().status is Status.PUBLISHED
    assert shop.live.card["audit"]["informed"]["auc"]["low"] == 0.95
    shop.events(rows_of(range(250)))
    assert (shop.run().status, len(audits)) == (Status.PUBLISHED, 1)
    assert "audit" not in shop.live.card
    shop.events(rows_of(range(260)))
    assert (shop.run(now=later(days=31)).status, len(audits)) == (Status.PUBLISHED, 2)


def change(shop, ids, **columns):
    release.update_catalog(shop.site, shop.folder / "keys", replace(Catalog.of_ids(ids), columns=columns))


def test_what_catalog_changed_outlasts_an_older_items_file(tmp_path):
    shop, keys = make_shop(tmp_path), tmp_path / "keys"
    shop.run()
    change(shop, [*IDS[:2], "fresh"], price=[7, 8, 9], stocked=[False, True, True])
    pin = Promotion(0, 2**32, item=IDS[5], position=0)
    release.update_catalog(shop.site, keys, withdraw=[IDS[3]], promotions=[pin])
    release.update_catalog(shop.site, keys, Catalog.of_ids([*IDS[:4], *IDS[5:], "fresh"]), whole=True)

    def prices():
        return [shop.live.item(item).columns["price"] for item in (*IDS[:3], "fresh")]

    for night, price in enumerate((11, 12)):  # the second shows that it is carried on again
        shop.items(prices={IDS[1]: 20, IDS[2]: price}, time=END + night)
        assert shop.run().status is Status.PUBLISHED
        assert prices() == [7, 8, price, 9] and shop.live.item(IDS[0]).columns["stocked"] is False
        assert shop.live._withdrawn == {IDS[3], IDS[4]} and list(shop.live._contents.promotions) == [pin]
    shop.items(prices={IDS[1]: 30}, time=time.time() + 5)
    shop.run()
    assert prices() == [7, 30, 10, 9]


def test_a_rollout_widens_when_it_has_lasted_and_a_rollback_holds(tmp_path):
    shop = make_shop(tmp_path, more="rollout = 10")
    shop.run()
    shop.items(prices={IDS[0]: 1})
    shop.run()
    shop.items(prices={IDS[0]: 2})
    assert shop.run(now=later(hours=3)).status is Status.NOTHING_TO_DO
    assert [each.share for each in shop.releases] == [90, 10]
    assert shop.run(now=later(hours=24)).release == 3
    assert [each.share for each in shop.releases] == [0, 90, 10]
    release.rollback(shop.site, tmp_path / "keys")
    assert shop.run(now=later(hours=48)).status is Status.NOTHING_TO_DO
    assert shop.live.item(IDS[0]).columns["price"] == 1


def test_a_withdrawal_retires_the_earlier_releases_once(shop, trainings):
    shop.configure('forget = "forget.txt"\nrollout = 10\nevery_days = 7\n[checks]\naccuracy = 0')
    (shop.folder / "forget.txt").write_text("")
    shop.events(rows_of(range(160)))
    assert shop.run().withdrawal_due is None
    old = shop.releases[0].bundle_path
    (shop.folder / "forget.txt").write_text("person-7\n")
    report = shop.run()
    assert report.status is Status.NOTHING_TO_DO and "Someone has withdrawn" in report.as_text()
    report = shop.run(now=later(days=2))
    assert (report.status, report.withdrawal_due) == (Status.PUBLISHED, None)
    assert "person-7" not in trainings[0].user_ids and len(trainings[0].user_ids) == 159
    assert [(each.number, each.share) for each in shop.releases] == [(2, 100)] and not old.exists()
    with pytest.raises(InputError, match="retired"):
        release.rollback(shop.site, shop.folder / "keys")
    shop.events(rows_of(range(170)))
    shop.run(now=later(days=9))
    assert [each.share for each in shop.releases] == [90, 10] and "person-7" not in trainings[1].user_ids
    assert shop.live.card["forgotten"] == 1


@pytest.fixture
def leaving(tmp_path):
    """A shop with rollouts, and a way to run a night on which a price changes and one more person leaves."""
    shop = make_shop(tmp_path, more='forget = "forget.txt"\nrollout = 10')

    def night(number):
        (tmp_path / "forget.txt").write_text("".join(f"person-{user}\n" for user in range(number)))
        shop.items(prices={IDS[0]: number})
        return shop.run(now=later(days=number))

    night(0)
    return shop, night


def test_with_a_withdrawal_every_night_each_release_is_still_rolled_out(leaving):
    shop, night = leaving
    for number in (1, 2, 3):
        assert night(number).withdrawal_due > later(days=number + 1)
        assert [(each.number, each.share) for each in shop.releases] == [(number, 90), (number + 1, 10)]
        assert set(shop.site.glob("targets/*.bundle")) == site_of(shop).named()


def test_a_rollback_holds_only_until_the_withdrawal_is_due(leaving):
    shop, night = leaving
    due = night(1).withdrawal_due
    release.rollback(shop.site, shop.folder / "keys")
    report = shop.run(now=later(days=2))
    assert (report.status, report.withdrawal_due) == (Status.NOTHING_TO_DO, due)
    assert shop.run(now=due).withdrawal_due is None
    assert [(each.number, each.share) for each in shop.releases] == [(4, 100)]


def test_an_experiments_candidate_holds_releases_back_until_a_withdrawal_is_due(leaving):
    shop, night = leaving
    (path := shop.folder / "candidate.bundle").write_bytes(tiny_bundle(catalog=Catalog.of_ids(IDS)))
    flags = ["--site", str(shop.site), "--keys", str(shop.folder / "keys")]
    assert main(["experiment", "start", "trial", "--candidate", str(path), *flags]) == 0
    assert "'trial' needs the live bundle" in night(1).summary
    assert night(3).status is Status.PUBLISHED
    assert [each.number for each in shop.releases] == [2]
    assert set(shop.site.glob("targets/*.bundle")) == site_of(shop).named()


@pytest.mark.parametrize("fault", ["few events", "few items", "no events"])
def test_a_withdrawal_waits_two_days_on_a_refusal_or_a_failure_and_then_wins(shop, fault):
    shop.configure('forget = "forget.txt"')
    (shop.folder / "forget.txt").write_text("person-7\n")
    shop.events(rows_of(range(9)))
    if fault == "no events":
        (shop.folder / "events.csv").unlink()
        with pytest.raises(FileNotFoundError):
            shop.run(progress=(said := []).append)
        assert "Someone has withdrawn" in said[-1]
    else:
        shop.items(IDS[:20] if fault == "few items" else IDS)
        report = shop.run()
        assert report.status is Status.REFUSED and later(hours=47) < report.withdrawal_due < later(hours=49)
        assert shop.run(now=later(days=1)).withdrawal_due == report.withdrawal_due
    assert shop.run(now=later(days=2)).status is Status.DEGRADED
    assert [each.number for each in shop.releases] == [2]
    assert shop.live.card["learned_items"] == 0 and set(shop.live.item_ids) == set(IDS)


def test_under_epsilon_nothing_is_tested_on_the_events_and_the_ceiling_holds(
    tmp_path, trainings, monkeypatch
):
    monkeypatch.delattr(auditing, "audit")
    monkeypatch.delattr(candidate, "draw_test")
    shop = make_shop(tmp_path, more=f'forget = "forget.txt"\n{PRIVATE}')
    (tmp_path / "forget.txt").write_text("")
    shop.run()
    assert spending(shop.site).epsilon == 0
    for users in (600, 610):
        shop.events(rows_of(range(users)))
        tried = shop.run(dry_run=True)
        assert shop.run().bundle_id == tried.bundle_id and len(trainings[-1].user_ids) == users
    assert shop.live.card["epsilon"] == 16 and len(spending(shop.site).draws) == 2
    shop.events(rows_of(range(620)))
    assert (failed(shop.run(force=True)), len(trainings)) == ({"budget"}, 3)
    (tmp_path / "forget.txt").write_text("person-7")
    assert shop.run().status is Status.REFUSED
    assert shop.run(now=later(days=2)).status is Status.DEGRADED
    assert shop.live.card["from_catalog_alone"] and len(spending(shop.site).draws) == 2


def test_two_runs_at_once_publish_once(shop, command, monkeypatch):
    with locked(shop.folder / "release.work" / "lock", 0):
        assert command(shop)[0] == 5
    shop.events([])
    real, rival = run.train_candidate, replace(shop.plan, work=shop.folder / "other")

    def overtaken(*arguments):
        monkeypatch.setattr(run, "train_candidate", real)
        assert run.run_release(rival, force=True).status is Status.PUBLISHED
        return real(*arguments)

    monkeypatch.setattr(run, "train_candidate", overtaken)
    assert (shop.run(force=True).status, len(shop.releases)) == (Status.BUSY, 2)


def test_killed_among_its_writes_it_resumes_to_one_release_and_one_draw(tmp_path, monkeypatch):
    start = make_shop(tmp_path / "start", more=PRIVATE)
    start.run()
    start.configure(f'forget = "forget.txt"\n{PRIVATE}')
    (start.folder / "forget.txt").write_text("person-7")
    change(start, IDS[:1], price=[7])
    start.events(rows_of(range(300)))
    gone = run.read_withdrawals(start.plan, print)
    read = run.read_inputs(start.plan, gone, print)
    monkeypatch.setattr(run, "read_withdrawals", lambda *_: gone)  # the next test kills the reader
    monkeypatch.setattr(run, "read_inputs", lambda *_: read)
    spending(start.site).with_ceiling(30).with_draw(
        "", read.config.guarantee, 0
    ).in_words()  # imports, once for all the forks
    for write in itertools.count(0, KILL_EVERY):
        shop = Shop(shutil.copytree(start.folder, tmp_path / str(write)))
        if not killed_at_write(write, lambda shop=shop: shop.run()):
            break
        assert shop.live.item(IDS[0]).columns["price"] == 7
        kept = json.loads((shop.folder / "release.work/state.json").read_text())["candidate"]
        assert shop.run().status in (Status.PUBLISHED, Status.NOTHING_TO_DO)
        assert [each.number for each in shop.releases] == [2] and len(spending(shop.site).draws) == 1
        assert set(shop.site.glob("targets/*.bundle")) == site_of(shop).named()
        assert not kept or shop.live.id == kept["made"]["bundle_id"]
        assert set(files_of(shop.folder / "release.work")) == {"lock", "state.json"}
    assert write > 25


def test_the_copy_of_the_events_that_a_killed_reader_leaves_goes_at_the_next_run(shop):
    work = shop.folder / "release.work"

    def holds_people():
        return any(b"person-1" in data for data in files_of(work).values())

    (shop.folder / "events.csv").write_text((shop.folder / "events.csv").read_text(), "utf-16")
    for write in itertools.count():
        assert killed_at_write(write, lambda: shop.run(dry_run=True))
        if holds_people():
            break
    assert shop.run().status is Status.NOTHING_TO_DO and not holds_people()


def test_a_run_that_dies_in_training_goes_on_from_its_checkpoint(shop):
    def dying(message):
        if list(shop.folder.rglob("checkpoint-*.pt")):
            raise KeyboardInterrupt

    shop.events(rows_of(range(155)))
    with pytest.raises(KeyboardInterrupt):
        shop.run(progress=dying)
    said = []
    assert shop.run(progress=said.append).status is Status.PUBLISHED
    assert any("Resuming" in line for line in said)
    assert set(files_of(shop.folder / "release.work")) == {"lock", "state.json"}


def test_plain_publish_warns_of_a_collapse_or_with_strict_refuses_it(first_night, tmp_path, caplog):
    site = make_site(tmp_path, first_night.releases[0].bundle_path)
    before = files_of(site.folder)
    with pytest.raises(InputError, match="0 learned items, where the live bundle has"):
        site.publish(tiny_bundle(), strict=True)
    assert files_of(site.folder) == before
    assert site.publish(tiny_bundle()).number == 2
    assert "collapse" in caplog.text and "rollback" in caplog.text
    said = []
    site.publish(tiny_bundle("two"), strict=True, progress=said.append)
    assert said == []
