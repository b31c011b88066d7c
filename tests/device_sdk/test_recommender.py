"""The Recommender's contract: recording, ranking, updating, and the user's say over the history."""

import json
import logging
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

from devices import Clock, browse, everything_in, ids, shelf_bundle, traces
from sites import make_site
from tacitrec import Bundle, BundleError, Event, Ranker, Recommender, StoreError, TransferError


@pytest.fixture
def shipped(tmp_path):
    path = tmp_path / "shipped.bundle"
    path.write_bytes(shelf_bundle())
    return path


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def start(data, shipped):
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            Recommender(**{"data_dir": data, "fallback_bundle": shipped, **options})
        )


def share(page, shelf):
    return sum(item_id.startswith(shelf) for item_id in ids(page)) / len(page)


def like(rec, *item_ids):
    for item_id in item_ids:
        rec.record(item_id, "like")


def test_three_likes_change_the_page_at_once_and_after_a_restart(start):
    rec = start()
    before = rec.recommend(seed=1)
    like(rec, "jazz-10", "jazz-11", "jazz-12")
    after = rec.recommend(seed=1)
    assert (before.personalized, after.personalized, after.mode) == (False, True, "adaptive")
    assert share(after, "jazz") > 0.6 > share(before, "jazz")
    rec.close()
    assert start().recommend(seed=1) == after


def test_the_ranking_methods_are_the_rankers_on_the_stored_history(start, shipped):
    rec, ranker = start(), Ranker(Bundle.load(shipped))
    for item_id, action in [
        ("jazz-01", "like"),
        ("crime-02", "dislike"),
        ("jazz-01", "view"),
        ("gone", "like"),
    ]:
        rec.record(item_id, action)
        history, some = rec.history(), ["crime-09", "unknown", "jazz-09"]
        for mode in set(rec.modes) - {"adaptive", "accounts"}:
            assert rec.recommend(5, mode=mode, seed=0) == ranker.recommend(history, 5, mode=mode, seed=0)
        assert rec.ask(seed=0) == ranker.ask(history, seed=0)
        assert rec.rerank(some) == ranker.rerank(history, some)
        assert rec.predict(some) == ranker.predict(history, some)
        assert (rec.scores() == ranker.scores(history)).all()
    assert rec.similar("jazz-05") == ranker.similar("jazz-05", exclude=["jazz-01", "crime-02"])


def test_filters_and_the_history_hold_in_every_mode(start):
    rec = start(rankers={"mine": lambda bundle, history: bundle.item_ids})
    like(rec, "vegan-00", "jazz-00")
    allowed = {"vegan-02", "vegan-03", "crime-00"}
    for mode in rec.modes:
        for seed in range(5):
            candidates = iter([*allowed, "vegan-00", "vegan-01", "grill-00"])
            options = {"exclude": iter(["vegan-01"]), "where": {"tags": {"not": "grill"}}, "seed": seed}
            assert sorted(ids(rec.recommend(mode=mode, candidates=candidates, **options))) == sorted(allowed)
        assert len(rec.recommend(0, mode=mode)) == len(rec.recommend(mode=mode, candidates=[])) == 0


def test_an_event_is_stored_with_its_time_and_tags(start):
    rec = start(clock=(clock := Clock()))
    rec.record("jazz-01", rating=2)
    rec.record("gone", "purchase", time=(then := datetime(2001, 2, 3, tzinfo=UTC)))
    assert rec.history() == [
        Event("jazz-01", rating=2, time=clock.now, tags=("jazz",)),
        Event("gone", "purchase", time=then),
    ]
    rec.history().clear()
    assert rec.status().events == 2


def test_with_no_bundle_recording_works_and_ranking_says_why_not(start):
    rec = start(fallback_bundle=None)
    like(rec, "jazz-01")
    with pytest.raises(BundleError, match="no sound bundle yet"):
        rec.recommend()
    with pytest.raises(ValueError, match="trusted_root"):
        rec.update("site")
    status = rec.status()
    assert (status.bundle_id, status.source, status.events) == (None, None, 1)
    assert start().recommend().personalized


def test_a_history_that_the_bundle_does_not_know_gives_a_full_plain_page(start):
    rec = start()
    like(rec, "gone-1", "gone-2")
    for mode in rec.modes:
        page = rec.recommend(mode=mode)
        assert (len(page), page.personalized) == (10, False)


def test_an_event_from_the_future_leaves_every_number_finite(start):
    rec = start()
    page = rec.recommend(seed=0)
    rec.record(page[3].item_id, page=page, time=datetime(2099, 1, 1, tzinfo=UTC))
    rec.record("jazz-30", time=datetime.min.replace(tzinfo=UTC))
    assert all(abs(item.score) < 1e6 for item in rec.recommend())
    assert sum(rec.weights().accounts.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda rec: rec.record(17),
        lambda rec: rec.record("a", rating=float("nan")),
        lambda rec: rec.record("a", time=datetime(2020, 1, 1)),  # noqa: DTZ001
        lambda rec: rec.record("a", page=3),
        lambda rec: rec.record("not-shown", page=rec.recommend()),
        lambda rec: rec.shown(rec.recommend(), -1),
        lambda rec: rec.recommend(-1),
        lambda rec: rec.recommend(mode="best"),
        lambda rec: rec.recommend(mode=["adaptive"]),
        lambda rec: rec.recommend(now="today"),
        lambda rec: rec.forget(17),
        lambda rec: rec.personalize("no"),
        lambda rec: (rec.close(), rec.recommend()),
    ],
)
def test_misuse_raises_value_error_and_stores_nothing(start, misuse):
    with pytest.raises(ValueError):
        misuse(start())
    assert start().history() == []


@pytest.mark.parametrize(
    "options",
    [{"profile": ""}, {"retention": 30}, {"retention": timedelta(0)}, {"backend": "gpu"}, {"timeout": 0}]
    + [{"rankers": rankers} for rankers in ({"balanced": list}, {"mine": ["a"]})],
)
def test_a_bad_option_is_refused_at_once(start, options):
    with pytest.raises(ValueError):
        start(**options)


def test_an_update_replaces_the_fallback_for_everyone_in_the_folder(start, tmp_path):
    site, requests = make_site(tmp_path, shelf_bundle(first=1)), []
    rec, other = start(trusted_root=site.root, on_request=lambda url, size: requests.append(url)), start()
    like(rec, "jazz-10")
    assert other.recommend().bundle_id == rec.status().bundle_id
    assert (rec.status().source, rec.status().release, requests) == ("fallback", None, [])
    with site.serve() as server:
        bundle = rec.update(server.url)
    status = other.status()
    assert (status.source, status.bundle_id, status.release.number) == ("download", bundle.id, 1)
    assert requests
    page = other.recommend(mode="accurate")  # the catalog lost its first rows, and the like means the same
    assert (page.bundle_id, share(page, "jazz"), "jazz-10" in ids(page)) == (bundle.id, 1, False)
    with pytest.raises(TransferError):
        rec.update(tmp_path / "no-site")
    assert rec.status() == status


def test_remembered_tags_keep_pages_personal_when_the_catalog_is_replaced(start, tmp_path):
    site = make_site(tmp_path, shelf_bundle(first=54))
    rec = start(trusted_root=site.root)
    like(rec, "vegan-01", "vegan-02")
    rec.update(site.folder)
    page = rec.recommend(seed=0)
    assert page.personalized
    assert share(page, "vegan") > 0.6


def test_after_100_days_offline_pages_come_without_what_has_expired(start, tmp_path):
    site, clock = make_site(tmp_path, shelf_bundle(expiring={"jazz-00": 50})), Clock()
    rec = start(trusted_root=site.root, clock=clock)
    rec.update(site.folder)
    assert "jazz-00" in ids(rec.recommend(500))
    assert not rec.status().stale
    clock.advance(days=100)
    assert rec.status().stale
    assert all("jazz-00" not in ids(rec.recommend(500, mode=mode)) for mode in rec.modes)
    assert len(rec.recommend()) == 10


def test_a_withdrawn_item_is_gone_from_every_page(start, tmp_path):
    site = make_site(tmp_path, shelf_bundle())
    rec = start(trusted_root=site.root, rankers={"mine": lambda bundle, history: bundle.item_ids})
    like(rec, "jazz-10")

    def listings():
        pages = [rec.similar("jazz-05", 500), rec.ask(240), *(rec.recommend(500, mode=m) for m in rec.modes)]
        return {"jazz-00" in ids(page) for page in pages}

    assert listings() == {True}
    site.catalog(withdraw=["jazz-00"])
    rec.update(site.folder)
    assert listings() == {False}


def test_a_purchase_comes_back_where_the_operator_allows_repeats(start, shipped):
    shipped.write_bytes(shelf_bundle(repeat_after_days=6))
    rec = start(clock=(clock := Clock()))
    rec.record("vegan-00", "purchase")
    assert "vegan-00" not in ids(rec.recommend(seed=0))
    clock.advance(days=7)
    assert "vegan-00" in ids(rec.recommend(seed=0))


def test_the_fallback_serves_while_the_download_is_damaged(start, data, shipped, tmp_path):
    site = make_site(tmp_path, shelf_bundle(first=1))
    bundle = start(trusted_root=site.root).update(site.folder)
    (installed,) = data.rglob("*.model")
    installed.write_bytes(b"rot")
    rec = start(trusted_root=site.root)
    assert (rec.recommend().bundle_id, rec.status().source) == (Bundle.load(shipped).id, "fallback")
    rec.update(site.folder)
    assert rec.recommend().bundle_id == bundle.id


def test_forgetting_takes_the_reason_and_every_byte(start, data):
    rec, other = start(), start()
    page = rec.recommend(seed=0)
    secret = page[2].item_id
    rec.record(secret, "like", page=page)
    assert other.recommend(mode="accurate")[0].reason.item_id == secret
    assert traces(secret, data) == [True, True]
    rec.forget(secret)
    assert traces(secret, data) == [False, False]
    assert other.recommend(seed=0) == page
    assert all(item.reason.item_id is None for item in other.recommend(mode="accurate"))


def test_reset_erases_one_profile(start, data):
    ana, ben = start(profile="ana"), start(profile="ben")
    fresh = ana.recommend(seed=0), ana.weights()
    browse(ana, lambda item_id: "vegan" in item_id, 3)
    like(ben, "grill-01")
    assert (
        share(ana.recommend(mode="accurate"), "vegan") == share(ben.recommend(mode="accurate"), "grill") == 1
    )
    ana.reset()
    assert not any(word in everything_in(data) for word in (b"vegan", b"page_id"))
    assert (ana.recommend(seed=0), ana.weights()) == fresh
    assert (ana.history(), len(ben.history())) == ([], 1)


def test_switched_off_it_ranks_as_for_nobody_and_learns_nothing(start, data, shipped):
    seen_by_app = []
    rec = start(rankers={"mine": lambda bundle, history: seen_by_app.append(history) or []})
    fresh = rec.weights()
    browse(rec, lambda item_id: "vegan" in item_id, 3)
    personal, history = rec.recommend(seed=0), rec.history()
    start().personalize(False)
    before = everything_in(data)
    page = rec.recommend(seed=0)
    rec.record(page[3].item_id, "like", page=page)
    rec.shown(page)
    rec.recommend(mode="mine")
    assert page == Ranker(Bundle.load(shipped)).recommend([], seed=0)
    assert not any(rec.recommend(mode=mode).personalized for mode in rec.modes)
    assert (rec.weights(), seen_by_app[-1], rec.status().personalizing) == (fresh, (), False)
    assert (everything_in(data), rec.history()) == (before, history)
    rec.personalize(True)
    assert ids(rec.recommend(seed=0)) == ids(personal)


@pytest.mark.parametrize("restart", [False, True])
def test_events_and_what_they_taught_expire(start, data, restart):
    options = {"retention": timedelta(days=30), "clock": (clock := Clock())}
    rec = start(**options)
    browse(rec, lambda item_id: "vegan" in item_id, 2)
    clock.advance(days=20)
    like(rec, "jazz-40")
    assert len(rec.history()) > 1
    clock.advance(days=11)
    rec = start(**options) if restart else rec
    assert [event.item_id for event in rec.history()] == ["jazz-40"]
    assert not any(word in everything_in(data) for word in (b"vegan", b"page_id"))
    assert rec.weights().rankers == start(profile="new").weights().rankers
    rec.record("crime-01", time=clock.now - timedelta(days=40))
    assert b"crime" not in everything_in(data)


def test_an_export_carries_history_and_weights_to_another_device(start, tmp_path):
    old = start(key=os.urandom(32), clock=(clock := Clock()))
    browse(old, lambda item_id: "vegan" in item_id, 3)
    old.record("寿司", rating=4.5)
    old.record("寿司", rating=4.5)
    exported, new = old.export(), start(data_dir=tmp_path / "new", clock=clock)
    assert json.loads(exported)["events"][-1]["item_id"] == "寿司"
    assert new.import_history(exported) == len(old.history())
    assert new.import_history(exported.encode()) == 0
    assert (new.history(), new.weights()) == (old.history(), old.weights())
    assert new.recommend(seed=5) == old.recommend(seed=5)
    assert (old.status().encrypted, new.status().encrypted) == (True, False)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda export: export.update(format="other"), "not an exported tacitrec history"),
        (lambda export: export.update(version=3), "newer version 3"),
        (lambda export: export["events"][0].update(id="jazz"), "event 1 .* 16 hex digits"),
        (lambda export: export["events"][0].update(order=1.5), "event 1 .* whole number"),
        (lambda export: export.update(erased=[7]), "tombstone 1"),
        (lambda export: export.update(mutes=[{"id": "0" * 16, "order": 1, "where": {}}]), "mute 1"),
        (lambda export: export["events"][1].pop("item_id"), "event 2 .* no 'item_id'"),
        (lambda export: export["events"][1].update(time="2020-01-01"), "event 2 .* time zone"),
        (lambda export: export["events"][0].update(rating="five"), "event 1 .* finite number"),
        (lambda export: export["pages"][0].update(clicked=[99]), "page 1"),
        (lambda export: export["pages"][0].update(rankers=[]), "page 1"),
        (lambda export: export["pages"][0].update(choices=[1] * 10), "page 1 .* drawn in this order"),
    ],
)
def test_a_bad_export_is_refused_whole_and_names_the_record(start, spoil, message):
    source, rec = start(profile="source"), start()
    browse(source, lambda item_id: "vegan" in item_id, 2, mode="accounts")
    spoil(export := json.loads(source.export()))
    with pytest.raises(ValueError, match=message):
        rec.import_history(json.dumps(export))
    assert rec.history() == []


@pytest.mark.parametrize("text", ["", "[]", "[" * 100_000, b"\xff", None], ids=range(5))
def test_what_is_no_export_at_all_is_refused(start, text):
    with pytest.raises(ValueError, match="export"):
        start().import_history(text)


def test_a_damaged_store_is_reported_and_life_goes_on(start, data):
    with start() as rec:
        like(rec, "jazz-01")
    (path,) = data.rglob("history.sqlite")
    path.write_bytes(b"rot" * 2000)
    rec = start()
    like(rec, "vegan-01")
    assert share(rec.recommend(mode="accurate"), "vegan") == 1
    assert [aside.read_bytes() for aside in start().status().set_aside] == [b"rot" * 2000]


def test_a_folder_that_cannot_be_made_stops_recording_and_not_pages(start, shipped):
    rec = start(data_dir=shipped / "inside-a-file")
    assert len(rec.recommend()) == 10
    assert "inside-a-file" in rec.status().store_error
    with pytest.raises(StoreError, match="cannot write"):
        like(rec, "jazz-01")


def test_threads_and_processes_share_a_folder(start, data, shipped):
    script = """if True:
        import sys, tacitrec
        with tacitrec.Recommender(sys.argv[1], fallback_bundle=sys.argv[2]) as rec:
            for number in range(12):
                rec.record(f"{sys.argv[3]}-{number}")
                rec.record("passing")
                rec.recommend()
                rec.forget("passing")
    """
    recs = [start(), start()]

    def work(name):
        if name.startswith("process"):
            subprocess.run([sys.executable, "-c", script, data, shipped, name], check=True)
            return
        rec = recs[name.endswith("3")]
        for number in range(12):
            page = rec.recommend()
            rec.record(page[1].item_id, page=page)
            rec.record(f"{name}-{number}")

    names = ["process1", "process2", "thread1", "thread2", "thread3"]
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(work, names))
    stored = [event.item_id for event in recs[0].history()]
    for name in names:
        assert [item_id for item_id in stored if name in item_id] == [f"{name}-{n}" for n in range(12)]
    assert len(stored) == 12 * 8
    assert recs[0].export() == recs[1].export() == start().export()
    assert recs[0].status().set_aside == ()


def test_no_item_id_reaches_a_log_or_an_error(start, data, tmp_path, caplog, capfd):
    site = make_site(tmp_path, shelf_bundle())
    caplog.set_level(logging.DEBUG)
    rec, errors = start(trusted_root=site.root), []
    rec.update(site.folder)
    browse(rec, lambda item_id: "vegan" in item_id, 2)
    rec.update(site.folder)
    rec.forget("vegan-00")
    for misuse in ({"rating": "x"}, {"page": rec.recommend(0)}):
        with pytest.raises(ValueError) as raised:
            rec.record("vegan-01", **misuse)
        errors.append(str(raised.value))
    (path,) = data.rglob("history.sqlite")
    path.write_bytes(path.read_bytes().replace(b'"action"', b"'action'"))
    status = start().status()
    assert status.set_aside
    assert caplog.records  # python-tuf logs its updates, so the log was being read
    assert "vegan" not in repr([caplog.text, capfd.readouterr(), errors, status, rec])


def test_slips_in_the_arguments_are_named(start, tmp_path):
    with pytest.raises(BundleError, match=r"no fallback bundle at .*typo"):
        start(fallback_bundle=tmp_path / "typo.bundle")
    rec = start(rankers={"editors": lambda *_: []}, trusted_root=make_site(tmp_path).root)
    with pytest.raises(ValueError, match=r"no mode 'acurate'\. The modes are adaptive, .*editors"):
        rec.recommend(mode="acurate")
    with pytest.raises(TransferError, match="starts with http"):
        rec.update("127.0.0.1:8000")
