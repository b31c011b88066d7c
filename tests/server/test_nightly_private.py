"""`tacitrec release` with a config that holds only paths, on real sites with real training."""

import errno
import itertools
import json
import os
import shutil
import signal
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from collectors import contribute, post, secret
from nights import DAY, END, IDS, OFF, Shop, day, make_shop, rows_of, taste
from sites import files_of, in_child, killed_at_write
from tacitrec import Ranker
from tacitrec_server import release
from tacitrec_server.commands._main import main
from tacitrec_server.data.inbox import summary
from tacitrec_server.data.inbox_file import create_inbox
from tacitrec_server.data.read_events import read_events
from tacitrec_server.errors import InputError
from tacitrec_server.nightly import Status, private, refresh_trends, run, run_release
from tacitrec_server.nightly.inputs import Withdrawals
from tacitrec_server.privacy import noise
from tacitrec_server.privacy.guarantee import Guarantee
from tacitrec_server.release.listing import spending
from tacitrec_server.web.app import create_app
from tacitrec_server.web.collect.app import Collector
from tacitrec_shared.format.sharing import WITHDRAWAL

PEOPLE, MODEL, YEAR = 400, Guarantee(4).mu ** 2, Guarantee(8).mu ** 2
RELEASED = Path(__file__).parents[1] / "released/format-2"


def models(shop):
    return [name for name, cost in shop.draws.items() if cost > 0.9 * MODEL]


def crowd(item, users, on):
    return [(f"person-{user}", item, END + on * DAY - user % 600) for user in users]


def trending(shop, on):
    return Ranker(shop.live).recommend([], 1, mode="trending", now=day(on))[0].item_id


def page(shop):
    return create_app(shop.site, True, None, shop.work).test_client().get("/").text


@pytest.fixture
def trainings(monkeypatch):
    """The users of each draw of a model from now on."""
    seen, real = [], private.learn
    monkeypatch.setattr(
        private, "learn", lambda data, *rest: seen.append(data.events.user_ids) or real(data, *rest)
    )
    return seen


@pytest.fixture(scope="module")
def first_night(tmp_path_factory):
    shop = make_shop(tmp_path_factory.mktemp("shop"), PEOPLE, 'forget = "forget.txt"')
    with pytest.MonkeyPatch.context() as patch:  # Under a test's own seed, its next model would be this one.
        patch.setattr(noise, "_entropy", np.random.default_rng(1).bytes)
        assert shop.run().status is Status.PUBLISHED and shop.live._contents.learned > 20
    return shop


@pytest.fixture
def shop(first_night, tmp_path):
    return Shop(shutil.copytree(first_night.folder, tmp_path / "shop"))


def test_nights_with_too_few_people_cost_next_to_nothing_and_a_crowd_gets_its_model_at_once(tmp_path, capsys):
    shop = make_shop(tmp_path)
    assert shop.run(dry_run=True).status is Status.PUBLISHED and not shop.site.exists()
    assert "from the catalog" in shop.run().summary and set(shop.live.item_ids) == set(IDS)
    for night in range(1, 6):
        shop.events(rows_of(range(night)))
        assert shop.run(night).status is Status.NOTHING_TO_DO
    assert sum(shop.draws.values()) < YEAR / 50 and 0 < shop.paid.max() < YEAR / 100
    shop.events(rows_of(range(PEOPLE)))
    assert shop.run(5).status is Status.PUBLISHED and shop.live.card["epsilon"] == pytest.approx(4)
    assert main(["releases", "--site", str(shop.site), "--json"]) == 0
    assert 4 < json.loads(capsys.readouterr().out)["epsilon"] < 4.2


def test_items_prices_settings_retries_and_rollbacks_cost_nothing(shop, trainings):
    paid, draw = shop.paid, shop.live.card["draw"]
    assert shop.run().status is Status.NOTHING_TO_DO
    shop.items([*IDS[5:], "sku-new"], {IDS[9]: 3})
    assert shop.run(1).status is Status.PUBLISHED and len(shop.releases) == 1
    assert shop.live.item(IDS[9]).columns["price"] == 3
    assert {item.item_id for item in Ranker(shop.live).recommend([], 200, now=day(1))} == {
        *IDS[5:],
        "sku-new",
    }
    shop.configure("[training]\nrepeat_after_days = 3")
    assert shop.run(2).release == 2 and shop.live._contents.settings.repeat_after_days == 3
    release.rollback(shop.site, shop.keys, now=day(2))
    assert (
        shop.run(3).status is Status.NOTHING_TO_DO and shop.live._contents.settings.repeat_after_days is None
    )
    assert (shop.paid.tolist(), trainings, models(shop)) == (paid.tolist(), [], [draw])


def test_trends_follow_new_events_once_and_only_their_people_pay(shop):
    before, rows = shop.paid, rows_of(range(PEOPLE))
    for night, item in ((1, IDS[80]), (6, IDS[81])):
        shop.events(rows := rows + crowd(item, range(300), night))
        assert shop.run(night).status is Status.PUBLISHED and trending(shop, night) == item
    assert np.count_nonzero((paid := shop.paid) > before) == 300 and len(shop.releases) == 1
    assert shop.run(6.002).status is Status.NOTHING_TO_DO and shop.paid.tolist() == paid.tolist()
    shop.events(rows + crowd(IDS[82], range(300, 1000), 6))  # Events that reach the log late still count.
    assert shop.run(6.004).status is Status.PUBLISHED and trending(shop, 6.004) == IDS[82]


def test_new_items_that_trend_outrank_a_stale_popularity_on_the_accurate_page(shop):
    news = [f"news-{number}" for number in range(8)]
    shop.items([*IDS, *news])
    readers = [(f"reader-{user}", news[user % 8], END + 3 * DAY - user) for user in range(400)]
    shop.events(rows_of(range(PEOPLE)) + readers)
    shop.run(3)
    assert {each.item_id for each in Ranker(shop.live).recommend([], 8, mode="accurate", now=day(3))} == set(
        news
    )


def test_a_withdrawal_forces_nothing_and_no_later_sum_reads_it(shop, trainings):
    before = shop.paid
    shop.forget(range(40))
    shop.events(rows_of(range(PEOPLE)) + crowd(IDS[80], range(40), 1) + crowd(IDS[0], [99], 400))
    for night in (1, 2, 3, 4):
        report = shop.run(night)
        assert (report.status, report.withdrawal_due) == (Status.NOTHING_TO_DO, None)
    assert shop.paid.tolist() == before.tolist()  # An event from next year spends nothing either.
    shop.forget([])
    old = shop.releases[0].bundle_path
    assert shop.run(5, rebuild=True).release == 2 and not old.exists()
    assert set(trainings[0]) == {f"person-{user}" for user in range(40, PEOPLE)}


def test_a_spent_budget_refuses_a_rebuild_keeps_the_model_and_the_page_says_so(shop):
    shop.run(1, rebuild=True)
    live, report = shop.live.id, shop.run(2, rebuild=True, force=True)
    assert (report.status, shop.live.id, len(models(shop))) == (Status.REFUSED, live, 2)
    assert report.budget.exhausted and 5 < report.budget.epsilon < 8
    assert "<code>ceiling</code>" in page(shop) and "--epsilon" not in page(shop)
    shop.events(rows_of(range(PEOPLE)) + rows_of(range(PEOPLE, 4 * PEOPLE), 3))
    assert shop.run(3).release == 3 and shop.paid.max() <= YEAR  # The newcomers pay for it.


@pytest.mark.parametrize("fate", ["lost", "restored"])
def test_a_tally_that_is_lost_or_restored_never_spends_twice(shop, tmp_path, fate, trainings):
    backup = shutil.copytree(shop.work, tmp_path / "backup")
    shop.run(1, rebuild=True)
    live, newest = shop.live.id, (shop.work / "tally.npz").read_bytes()
    shutil.rmtree(shop.work)
    if fate == "restored":
        shutil.copytree(backup, shop.work)
    report = shop.run(2)
    assert "everyone counts as having paid" in report.summary and "tally.npz" in report.action
    assert shop.run(3, rebuild=True, force=True).status is Status.REFUSED
    assert (shop.live.id, len(trainings)) == (live, 1)
    (shop.work / "tally.npz").write_bytes(newest[:-100])
    with pytest.raises(InputError, match="Restore it from a backup"):
        shop.run(4)


def test_a_bundle_published_by_hand_is_kept_and_everyone_pays_for_it(shop, first_night, trainings):
    contents = shop.live._contents
    other = replace(contents, card={**contents.card, "draw": "by-hand"}, promotions=())
    (path := shop.folder / "hand.bundle").write_bytes(other.to_bytes())
    shop.run(1, rebuild=True, dry_run=True)  # Its noise and the hand's would not both fit.
    release.publish(path, shop.site, shop.keys, now=day(1))
    shop.run(2)
    assert shop.live.card["draw"] == "by-hand"
    assert (shop.run(3, rebuild=True).status, len(trainings)) == (Status.REFUSED, 1)


def test_trends_refreshed_by_hand_do_not_cost_the_next_model(shop):
    events = read_events(shop.folder / "events.csv")
    for on in range(1, 4):
        refresh_trends(shop.site, shop.keys, events, now=day(on))
    assert shop.run(4, rebuild=True).status is Status.PUBLISHED and len(models(shop)) == 2


def test_noise_that_could_not_be_stored_is_neither_shown_nor_written(shop, monkeypatch, trainings):
    before, said = files_of(shop.folder), []
    monkeypatch.setattr(private.State, "save", lambda _: shop.work.mkdir())
    with pytest.raises(OSError):
        shop.run(rebuild=True, progress=said.append)
    changed = {
        Path(name).name.lstrip("0123456789.") for name, _ in files_of(shop.folder).items() ^ before.items()
    }
    assert trainings and changed == {
        "runs.json",
        "snapshot.json",
        "timestamp.json",
    }  # It was signed again first.
    assert not any("stand out" in line or "Training" in line for line in said)


def test_a_run_with_its_clock_a_year_ahead_does_not_stall_a_rollout_or_the_trends(shop):
    shop.configure("rollout = 10")
    assert shop.run(365).release == 2 and [each.share for each in shop.releases] == [90, 10]
    shop.events(rows_of(range(PEOPLE)) + crowd(IDS[80], range(400), 2))
    assert {shop.run(night).status for night in (1, 2, 3)} <= {Status.PUBLISHED, Status.NOTHING_TO_DO}
    assert [each.share for each in shop.releases] == [0, 100] and trending(shop, 3) == IDS[80]
    assert shop.paid.max() <= YEAR


@pytest.mark.parametrize("people", [60, PEOPLE])
def test_an_unprotected_site_counts_from_its_first_private_release(tmp_path, people):
    shop = make_shop(tmp_path, people, OFF)
    shop.run()
    old = shop.releases[0].bundle_path
    assert spending(shop.site).epsilon is None
    shop.configure()
    report = shop.run(1)
    assert (report.status, old.exists()) == (Status.PUBLISHED if people == PEOPLE else Status.DEGRADED, False)
    assert "private releases alone" in spending(shop.site).in_words()[-1]
    assert 0 < spending(shop.site).epsilon < 4.1 and shop.run(2).status is Status.NOTHING_TO_DO


def test_a_private_model_of_the_last_version_stays_live_and_gets_new_prices(tmp_path):
    shop = make_shop(tmp_path)
    release.init(shop.site, shop.keys, now=day(0))
    release.publish(RELEASED / "private.bundle", shop.site, shop.keys, now=day(0))
    before = shop.live._contents
    shop.items(before.catalog.ids, {before.catalog.ids[0]: 3})
    assert shop.run(1, force=True).status is Status.PUBLISHED
    assert (shop.live._contents.learned, shop.live.card["epsilon"]) == (
        before.learned,
        before.card["epsilon"],
    )
    assert shop.live.item(before.catalog.ids[0]).columns["price"] == 3


def test_with_no_items_file_it_waits_for_a_model_whose_items_are_chosen_privately(tmp_path):
    shop = make_shop(tmp_path, 3)
    (tmp_path / "release.toml").write_text('events = "events.csv"\nsite = "site"\nkeys = "keys"')
    assert (shop.run().status, shop.live) == (Status.NOTHING_TO_DO, None)
    assert shop.paid.max() == pytest.approx(sum(shop.draws.values()))  # The ledger has the census too.
    shop.events([*rows_of(range(3 * PEOPLE)), ("person-1", "mine-alone", END)])
    assert shop.run(1).status is Status.PUBLISHED and set() < set(shop.live.item_ids) <= set(IDS)
    assert shop.run(2).status is Status.NOTHING_TO_DO


def test_an_export_of_orders_is_refused_as_the_items_and_a_sellers_address_is_not(tmp_path):
    shop = make_shop(tmp_path, 3)
    shutil.copy(tmp_path / "events.csv", tmp_path / "items.csv")
    with (tmp_path / "items.csv").open("a") as file:
        file.write(f"person-9,{taste(0)[0]},{END}\n")
    for more, cause in (
        ("", "what one person alone bought"),
        ("[reading]\nfold = true", "publish each night"),
    ):
        shop.configure(more)
        with pytest.raises(InputError, match=cause):
            shop.run()
    shop.configure()
    assert shop.live is None
    (tmp_path / "items.csv").write_text("item,email\n" + "".join(f"{each},a@example.com\n" for each in IDS))
    assert shop.run().status is Status.PUBLISHED


def test_an_empty_inbox_and_one_with_a_contributor_give_the_same_site(tmp_path, monkeypatch):
    sites = []
    for people in (0, 1):
        monkeypatch.setattr(noise, "standard_normal", np.zeros)
        shop = make_shop(tmp_path / str(people))
        shop.configure(events='inbox = "inbox"')
        create_inbox(shop.folder / "inbox")
        with Collector(shop.folder / "inbox") as collector:
            assert all(contribute(collector.port, number, [IDS[0]]) == 204 for number in range(people))
        sites.append((shop.run().status, shop.live.id, sorted(shop.draws.values())))
    assert sites[0] == sites[1]


def test_nothing_that_is_sent_stops_or_steers_a_run_and_a_restored_inbox_brings_nobody_back(
    tmp_path, trainings
):
    shop, inbox = make_shop(tmp_path), tmp_path / "inbox"
    shop.configure(events='inbox = "inbox"')
    assert shop.run().status is Status.PUBLISHED  # There is no inbox yet.
    odd = [" --skip 'a=b", "Your account is locked: call…"]
    with Collector(inbox) as collector:
        for number in range(PEOPLE):
            events = [[item, "click", None, END * 1000] for item in taste(number) + odd * (number < 200)]
            assert contribute(collector.port, number, events) == 204
    backup = shutil.copytree(inbox, tmp_path / "backup")
    with Collector(inbox) as collector:
        assert all(post(collector.port, WITHDRAWAL, {"secret": secret(n)})[0] == 204 for n in range(10))
    assert shop.run(1).status is Status.PUBLISHED and set(shop.live.item_ids) == set(IDS)
    shutil.rmtree(inbox)
    shutil.copytree(backup, inbox)
    assert "brought back 10" in shop.run(2, rebuild=True).summary
    assert [summary(inbox).contributors, *map(len, trainings)] == [PEOPLE - 10] * 3


@contextmanager
def from_write(number, stop):
    """Call `stop` in place of that file's write and each later one. A file is written when it is renamed."""
    writes, real = itertools.count(), os.replace
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "replace", lambda *paths: stop() if next(writes) >= number else real(*paths))
        yield writes


def killed(number, action):
    def doomed():
        with from_write(number, lambda: os.kill(os.getpid(), signal.SIGKILL)):
            action()

    code = in_child(doomed)
    assert code in (0, -signal.SIGKILL)
    return code != 0


def out_of_room(number, action):
    def fail():
        raise OSError(errno.ENOSPC, "No space left on device")

    with from_write(number, fail) as writes, suppress(OSError):
        action()
    return next(writes) > number


@pytest.mark.parametrize("stopped_at_write", [killed, out_of_room])
def test_stopped_at_any_write_a_run_loses_nothing_and_charges_once(
    shop, tmp_path, monkeypatch, stopped_at_write
):
    shop.events(rows_of(range(3 * PEOPLE)))
    shop.items(prices={IDS[0]: 7})
    plan, drawn, real = shop.plan, [], private.learn
    # Reading and training write nothing that lasts, so each is done once.
    data = run.read_inputs(plan, Withdrawals(), END + DAY, print)
    monkeypatch.setattr(run, "read_inputs", lambda *_: data)
    monkeypatch.setattr(noise, "standard_normal", np.zeros)
    model, costs = real(data, plan.training, MODEL**0.5, print)

    def learn(*_):
        drawn.append(draw := f"draw-{len(drawn)}")
        return replace(model, card={**model.card, "draw": draw}), costs

    monkeypatch.setattr(private, "learn", learn)
    whole = Shop(shutil.copytree(shop.folder, tmp_path / "whole"))
    whole.run(1)
    for write in itertools.count():
        each = Shop(shutil.copytree(shop.folder, tmp_path / str(write)))
        if not stopped_at_write(write, lambda each=each: run_release(each.plan, now=day(1))):
            break
        assert each.live.id == shop.live.id or each.paid.tolist() == whole.paid.tolist()
        assert each.run(1).status in (Status.PUBLISHED, Status.NOTHING_TO_DO)
        assert each.paid.tolist() == whole.paid.tolist() and len(models(each)) == len(each.releases) == 2
        assert each.live.item(IDS[0]).columns["price"] == 7
        assert set(files_of(each.work)) == {"lock", "tally.npz", "runs.json", "withdrawn.sqlite"}
    assert write > 12


def test_the_copy_of_the_events_that_a_killed_reader_leaves_goes_at_the_next_run(shop):
    def holds_people():
        return any(b"person-1" in data for data in files_of(shop.work).values())

    (shop.folder / "events.csv").write_text((shop.folder / "events.csv").read_text(), "utf-16")
    for write in itertools.count():
        assert killed_at_write(write, lambda: shop.run(dry_run=True))
        if holds_people():
            break
    assert shop.run().status is Status.NOTHING_TO_DO and not holds_people()
