import json
from collections import Counter
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest

from collectors import answering, relay_to
from devices import Clock, browse, ids, shelf_bundle
from sites import make_site
from tacitrec import Recommender, TransferError
from tacitrec._experiments.trials import lead_of_b
from tacitrec.sharing import Sharing
from tacitrec_server import experiments
from tacitrec_server.data.inbox import bit_counts
from tacitrec_shared.format.experiments import Side


@pytest.fixture
def site(tmp_path):
    return make_site(tmp_path, shelf_bundle())


@pytest.fixture
def relay(site, tmp_path):
    with answering(tmp_path / "inbox", site) as collector, relay_to(collector) as relay:
        yield relay


@pytest.fixture
def device(site, tmp_path):
    with ExitStack() as stack:

        def device(name="data", allow=True, **options):
            clock = Clock()
            rec = stack.enter_context(Recommender(tmp_path / name, site.root, clock=clock, **options))
            sharing = Sharing(rec)
            sharing.allow(experiments=allow)
            rec.update(site.folder)
            return rec, sharing, clock

        yield device


def start(site, a="quality", b="accurate", name="test", **options):
    a, b = (Side(side) if isinstance(side, str) else side for side in (a, b))
    return experiments.start(site.folder, site.keys, name, a, b, days=1, **options)


def start_candidate(site, **options):
    """Its items start ten later on each shelf, so it has some that the live bundle lacks."""
    (path := site.folder.with_name("candidate.bundle")).write_bytes(shelf_bundle(first=10))
    return start(site, "quality", "quality", candidate=path, **options)


def lead(rec):
    rec.history()
    return lead_of_b("test", rec._store.impressions.values())


def is_grill(item_id):
    return item_id.startswith("grill")


def is_experimental(rec, **options):
    page = rec.recommend(**options)
    stored = rec._store.impression(page.id)
    return bool(stored) and stored.rankers == ("experiment:test:a", "experiment:test:b")


def test_only_default_pages_of_those_who_allow_it_are_the_experiments(site, device):
    start(site)
    rec, sharing, clock = device(allow=False)
    assert not is_experimental(rec)
    sharing.allow(experiments=True)
    assert is_experimental(rec)
    assert is_experimental(rec, mode=rec.modes[0])
    assert rec.recommend().mode == rec.modes[0]
    assert not is_experimental(rec, mode="balanced")
    rec.personalize(False)
    assert not is_experimental(rec)
    rec.personalize(True)
    clock.advance(days=1, seconds=1)
    assert not is_experimental(rec)


@pytest.mark.parametrize("better", [0, 1])
def test_the_bit_names_the_side_that_the_user_clicks(site, device, relay, tmp_path, better, monkeypatch):
    monkeypatch.setattr("secrets.SystemRandom.random", lambda _: 0.7 - 0.4 * (1 - better))  # a tie would lose
    start(site, *("accurate", "quality")[:: 1 - 2 * better])
    rec, sharing, clock = device()
    rec.record("grill-59", "like")
    weights = rec.weights().rankers
    browse(rec, is_grill, 5)
    assert sharing.send(relay.url) == []
    clock.advance(days=2)
    assert sharing.preview() == sharing.send(relay.url)
    assert sharing.send(relay.url) == []
    assert bit_counts(tmp_path / "inbox", "test") == (1 - better, better)
    assert rec.weights().rankers == weights


def test_forgetting_undoes_the_credit(site, device):
    start(site)
    rec, _, _ = device()
    rec.record("grill-59", "like")
    browse(rec, is_grill, 3)
    assert lead(rec) > 0
    for event in rec.history():
        rec.forget(event.item_id)
    assert lead(rec) == 0


def test_clicks_on_a_position_favour_neither_side_even_under_a_fixed_seed_and_caps(site, device):
    start(site)
    rec, _, _ = device()
    rec.record("grill-59", "like")
    store, signs = rec._store, Counter()
    consent = store.consent()
    trial = consent.trials["test"]
    for salt in range(300):  # as on so many devices
        object.__setattr__(trial, "salt", salt)
        page = rec.recommend(6, seed=0, reranking={"caps": {"tags": 2}})
        assert max(Counter(item.tags for item in page).values()) == 2
        assert len(page) == 6
        signs[page[0].tags] += 1
        clicked = store.impression(page.id).reacted(page[0].item_id, True, store.now())
        signs[((value := lead_of_b("test", [clicked])) and value > 0) or (value and "a")] += 1
    assert 120 < signs[("grill",)] < 180
    assert abs(signs[True] - signs["a"]) < 45 < signs[True]


def test_two_settings_make_one_page_and_the_apps_own_come_first(site, device):
    start(site, Side("balanced", {"variety": 0.0}), Side("balanced", {"caps": {"tags": 1}}))
    rec, _, _ = device()
    rec.record("grill-59", "like")
    plain = {"variety": 0.0, "caps": {}}
    a, b = (ids(rec.recommend(4, mode="balanced", reranking=each)) for each in (plain, {"caps": {"tags": 1}}))
    assert (
        {item_id for seed in range(40) for item_id in ids(rec.recommend(4, seed=seed))} == {*a, *b} != set(a)
    )
    assert ids(rec.recommend(4, reranking=plain)) == a


def test_a_candidate_keeps_to_the_live_bundles_items_filters_and_pins(site, device):
    start_candidate(site)
    site.catalog(withdraw=["jazz-11"])
    rec, _, _ = device()
    rec.record("jazz-12", "dislike")
    shown = set()
    for seed in range(30):
        page = rec.recommend(
            5, seed=seed, where={"tags": "jazz"}, exclude=iter(["jazz-10"]), pins={"jazz-14": 1}
        )
        assert ids(page).index("jazz-14") == 1
        assert len(set(ids(page))) == 5
        shown.update(ids(page))
    assert shown == {f"jazz-{number:02}" for number in (0, 1, 2, 3, 13, 14, 15, 16, 17)}
    assert all(item.reason.text for item in page)
    assert set(ids(rec.recommend(300))) <= set(rec.bundle.item_ids)


def test_a_candidate_is_fetched_by_consent_alone_and_dropped_when_it_ends(site, device, tmp_path):
    candidate = start_candidate(site).b.bundle_id

    def fetched(name, clicks, allow):
        urls = []
        with Recommender(tmp_path / name, fallback_bundle=tmp_path / "site.bundle") as rec:
            browse(rec, is_grill, clicks)
        device(name, allow, on_request=lambda url, size: urls.append(url))
        return urls

    assert fetched("idle", 0, True) == (urls := fetched("busy", 3, True))
    refusing = fetched("refusing", 3, False)
    assert urls[: len(refusing)] == refusing and candidate in urls[len(refusing)]
    device("busy", allow=False, profile="other")
    assert len(list((tmp_path / "busy").rglob("*.model"))) == 2
    experiments.stop(site.folder, site.keys, "test")
    device("busy")
    assert len(list((tmp_path / "busy").rglob("*.model"))) == 1


def test_a_candidate_that_cannot_be_had_costs_no_update_and_sends_no_bit(site, device):
    candidate = start_candidate(site).b.bundle_id
    next(site.folder.rglob(f"*{candidate}.parts")).write_bytes(b"damaged")
    rec, sharing, clock = device()
    assert len(rec.recommend()) == 10
    assert not is_experimental(rec)
    clock.advance(days=2)
    assert sharing.preview() == []


def test_requests_differ_between_histories_in_the_bit_alone(site, device, relay):
    start(site)
    lives = {
        "never opened": lambda rec: None,
        "never clicked": lambda rec: rec.recommend(),
        "clicked": lambda rec: browse(rec, is_grill, 5),
        "reset": lambda rec: (browse(rec, is_grill, 2), rec.reset()),
        "paused": lambda rec: (browse(rec, is_grill, 2), rec.personalize(False)),
        "ahead": lambda rec: rec.record(
            "jazz-01", time=datetime.fromtimestamp(rec._clock().timestamp() + 1e5, UTC)
        ),
    }
    seen = {}
    for name, live in lives.items():
        rec, sharing, clock = device(name)
        live(rec)
        started, seen[name] = clock.now, []
        for set_clock in (
            lambda: None,
            lambda clock=clock: setattr(clock, "now", datetime(1970, 1, 2, tzinfo=UTC)),
            lambda clock=clock, now=started: (setattr(clock, "now", now), clock.advance(days=2)),
            lambda: None,
        ):
            set_clock()
            relay.wire.clear()
            sharing.send(relay.url)
            seen[name].append([request.replace(b'"bit":1', b'"bit":0') for request in relay.wire])
    first = seen["never opened"]
    assert all(each == first for each in seen.values())
    assert list(map(len, first)) == [0, 0, 1, 0]
    assert first[2][0].endswith(b'\r\n\r\n{"experiment":"test","bit":0}')


def test_a_retry_repeats_the_bit_after_a_restart_a_reset_and_a_change_of_mind(site, device, relay):
    start(site, epsilon=0.1)
    device()
    relay.fault = "request"
    for _ in range(12):
        rec, sharing, clock = device()
        clock.advance(days=2)
        with pytest.raises(TransferError):
            sharing.send(relay.url)
        rec.reset()
        sharing.allow(experiments=False)
        assert sharing.send(relay.url) == []
    assert (len(relay.wire), len(set(relay.wire))) == (12, 1)
    sharing.allow(experiments=True)
    clock.advance(days=7)
    assert sharing.send(relay.url) == []


def test_a_refused_bit_does_not_hold_up_the_history(site, device, relay):
    start(site)
    rec, sharing, clock = device()
    sharing.allow(history=True)
    rec.record("jazz-01")
    clock.advance(days=2)
    relay.fault = "request"
    with pytest.raises(TransferError):
        sharing.send(relay.url)
    assert [sorted(json.loads(body))[0] for body in relay.bodies] == ["bit", "events"]


def test_a_bit_that_comes_after_the_close_is_not_sent_again(site, device, relay):
    start(site)
    _, sharing, clock = device()
    clock.advance(days=2)
    relay.fault = b"HTTP/1.1 410 X\r\n\r\n"
    assert [len(sharing.send(relay.url)) for _ in range(2)] == [1, 0]


def test_an_epsilon_above_the_devices_cap_is_not_joined(site, device):
    start(site, epsilon=4.5)
    rec, sharing, clock = device()
    assert not is_experimental(rec)
    sharing.allow(max_epsilon=5)
    assert is_experimental(rec)
    clock.advance(days=2)
    sharing.allow(max_epsilon=1)
    assert sharing.preview() == []


def test_a_stopped_experiment_is_answered_and_the_next_is_joined(site, device, relay):
    start(site, name="first")
    device()
    experiments.stop(site.folder, site.keys, "first")
    start(site)
    rec, sharing, _ = device()
    assert [json.loads(request.body)["experiment"] for request in sharing.send(relay.url)] == ["first"]
    assert is_experimental(rec)
    assert device("late")[1].preview() == []
