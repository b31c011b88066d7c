"""The operator's page: driven in a real browser, then its edges through Flask's client."""

import html
import os
import random
import re
import tempfile
import time
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from bundles import world_bundle, world_bundle_path
from collectors import contribute, post, secret
from devices import shelf_bundle
from sites import catalog_of, files_of, make_site, tiny_bundle
from tacitrec import Event, Ranker, Recommender
from tacitrec_server import release
from tacitrec_server.commands._main import main
from tacitrec_server.release.runs import Budget, Run, record_run
from tacitrec_server.web import app as web
from tacitrec_server.web.app import Server, create_app
from tacitrec_server.web.collect.app import Collector
from tacitrec_shared.format.contents import parse_contents, read_contents
from tacitrec_shared.format.promotions import Promotion
from tacitrec_shared.format.sharing import WITHDRAWAL
from tacitrec_shared.format.tables import Table

CHROMIUM = Path("/usr/bin/chromium")
SCRIPT = "<script>document.title = 'ran'</script>"
FLEET = 120
ODD_ID = 'a&like=b#"><i>寿司'


def client_of(site):
    return create_app(site.folder, page=True).test_client()


def text_of(response, part="main"):
    """The words of the element with this id or tag."""
    markup = re.search(rf'<(?=\w+[^>]* id="{part}"|{part}>)(\w+).*?</\1>', response.text, re.DOTALL)[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


@pytest.fixture
def browser():
    if not CHROMIUM.exists():
        pytest.skip(f"needs Chromium at {CHROMIUM}")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM) as browser:
        yield browser


def test_an_operator_reads_the_site_and_previews_pages_in_a_browser(browser, tmp_path):
    world = read_contents(world_bundle_path())[1]
    ids, titles, tags = list(world.catalog.ids), list(world.catalog.titles), list(world.catalog.tags)
    ids[0], titles[0], tags[0] = ODD_ID, SCRIPT, (SCRIPT, *tags[0])
    marked = replace(
        world,
        catalog=replace(world.catalog, ids=ids, titles=titles, tags=tags),
        card={**world.card, SCRIPT: SCRIPT},
        accounts=[replace(account, name=f"{SCRIPT} {account.name}") for account in world.accounts],
    )
    site = make_site(tmp_path, marked.to_bytes())
    site.publish("tiny", rollout=5)
    bundle = release.current_bundle(site.folder)
    page, requests, complaints = browser.new_page(), [], []
    page.on("request", lambda request: requests.append((request.method, request.url)))
    page.on("console", lambda message: complaints.append(message.text))

    def texts(selector):
        return page.locator(selector).all_text_contents()

    now = datetime.now(UTC)

    def expected(mode, *history):
        return [item.title for item in Ranker(bundle).recommend(history, 8, mode=mode, seed=0, now=now)]

    with Server(create_app(site.folder, page=True)) as server:
        page.goto(server.url)
        assert texts("#releases .pill") == ["live, 5%", "live, 95%"]
        assert f"{release.expiry(site.folder)['timestamp']:%Y-%m-%d %H:%M}" in texts("#releases td")
        assert {f"{world_bundle().card['noised_contributors']:,}", SCRIPT} <= set(texts("#card dd"))
        assert sorted(texts("#accounts h3")) == sorted(account.name for account in bundle.accounts)
        assert (
            page.locator("#mode-popular ol").is_visible()
            and "how well an item is rated" in texts("#quality p")[0]
        )
        assert len(texts("#above bdi")) == len(texts("#below bdi")) == 8
        assert page.evaluate("getComputedStyle(document.querySelector('.grid')).display") == "grid"

        page.get_by_role("searchbox").fill(SCRIPT)
        with page.expect_navigation():
            page.get_by_role("button", name="Search").click()
        assert texts(".found bdi") == [SCRIPT] == [page.get_by_role("searchbox").input_value()]
        with page.expect_navigation():
            page.get_by_role("link", name=f"Like {SCRIPT}", exact=True).click()
        liked = Event(ODD_ID, "like", time=now)
        assert texts(".chip bdi") == [SCRIPT]
        assert f"Similar to {SCRIPT}" in texts("#shelf-basket small")
        for mode in ("adaptive", *bundle.modes):
            assert len(texts(f"#mode-{mode} bdi")) == 8
        assert texts("#mode-balanced bdi") == expected("balanced", liked) != expected("balanced")

        page.get_by_role("searchbox").fill(titles[1].upper())
        with page.expect_navigation():
            page.keyboard.press("Enter")
        with page.expect_navigation():
            page.get_by_role("link", name=f"Dislike {titles[1]}", exact=True).click()
        assert texts("#mode-accurate bdi") == expected("accurate", liked, Event(ids[1], "dislike", time=now))
        assert (page.locator("script, i").count(), page.title()) == (0, "tacitrec: the operator's page")
        page.set_viewport_size({"width": 360, "height": 740})
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.evaluate("document.documentElement.scrollHeight") < 5000
        cut_off = "all => all.filter(each => each.scrollWidth > each.clientWidth).length"
        assert page.locator("nav, .panel, .ranked small").evaluate_all(cut_off) == 0
        page.goto(f"{server.url}/?{urlencode([('like', ODD_ID), ('dislike', ids[1])])}")
        menu = [link.bounding_box() for link in page.locator("nav a").all()]
        assert all(b["y"] > a["y"] or b["x"] - a["x"] - a["width"] >= 16 for a, b in pairwise(menu))
        with page.expect_navigation():
            page.locator(".found li").first.get_by_text("Like", exact=True).click()
        results = page.locator("#mode-adaptive li").nth(3).bounding_box()
        assert 0 < results["y"] < 740 - results["height"]
        with page.expect_navigation():
            page.locator(".chip").nth(1).click()
        page.get_by_role("link", name="Accounts").click()
        assert 0 < page.locator("#accounts h2").bounding_box()["y"] < 740
        assert not page.locator("#mode-popular ol").is_visible()
        page.locator("#mode-popular summary").click()
        assert page.locator("#mode-popular ol").is_visible()

        with page.expect_navigation():
            page.get_by_role("link", name=f"Remove {SCRIPT}").click()
        assert texts(".chip bdi") == [titles[1]]
        with page.expect_navigation():
            page.get_by_role("link", name="Release 2").click()
        assert page.inner_text("h1") == "Release 2 live, 5%"
    assert all(method == "GET" and url.startswith(server.url + "/") for method, url in requests)
    assert complaints == []


def test_it_is_off_unless_asked_for_and_no_route_accepts_anything(tmp_path):
    site = make_site(tmp_path, "one")
    off = create_app(site.folder).test_client()
    assert [off.get(path).status_code for path in ("/", "/static/page.css", "/root.json")] == [404, 404, 200]
    app = create_app(site.folder, page=True)
    assert {frozenset(rule.methods) for rule in app.url_map.iter_rules()} == {frozenset({"GET", "HEAD"})}
    assert app.test_client().post("/", data={"like": "jazz-1"}).status_code == 405
    assert "default-src 'none'" in app.test_client().get("/").headers["Content-Security-Policy"]


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ("", 200),
        ("--host localhost", 200),
        ("--host ::1", 200),
        ("--no-page", 404),
        ("--host 0.0.0.0", 404),
        ("--host ::", 404),
        ("--host recs.example", 404),
        ("--host 0.0.0.0 --page", 200),
    ],
)
def test_serve_shows_it_on_loopback_or_when_asked(tmp_path, monkeypatch, options, status):
    statuses, proxied = [], [{"X-Forwarded-For": "192.0.2.7"}, {"Host": "recs.example"}]

    class Unbound:
        url = ""

        def __init__(self, app, host, port):
            self.run = lambda: statuses.extend(
                app.test_client().get("/", headers=each).status_code for each in ({}, *proxied)
            )

    monkeypatch.setattr(web, "Server", Unbound)
    assert main(["serve", "--site", str(make_site(tmp_path).folder), "--port", "0", *options.split()]) == 0
    assert statuses == [status, *[200 if "--page" in options else 404] * 2]


def page_after(site, *runs, inbox=None, **request):
    """Each run is an outcome, or the fields of one that published just now."""
    work = site.folder.with_name("work")
    work.mkdir(exist_ok=True)
    for run in runs:
        fields = {"outcome": run} if isinstance(run, str) else run
        record_run(work, replace(Run(datetime.now(UTC), "published", "What happened."), **fields))
    return create_app(site.folder, True, inbox, work).test_client().get("/", **request)


def tones(response):
    """The colours of the live release's pills."""
    return set(re.findall(r'class="pill (\w*)">live', response.text))


@pytest.fixture
def private_site(tmp_path):
    contents = parse_contents(tiny_bundle(epsilon=4, delta=1e-5), "")[1]
    tables = contents.tables | {"popularity": Table.exact(np.ones(5))}
    return make_site(tmp_path, replace(contents, learned=5, tables=tables).to_bytes())


def test_it_opens_with_the_last_run_and_what_to_do_and_is_green_only_after_a_good_one(private_site):
    assert tones(page_after(private_site)) == {""}
    response = page_after(private_site, "published")
    assert text_of(response).startswith("The last run published a release")
    assert "nothing for you to do" in text_of(response, "outcome") and tones(response) == {"good"}
    for run, told in (
        ({"outcome": "refused", "action": f"Set `ceiling`. {SCRIPT}"}, f"What to do Set ceiling . {SCRIPT}"),
        ("failed", "What to do Read that run's log"),
        ("degraded", "a worse release"),
        ({"withdrawal_pending": True}, "What to do A withdrawal is pending"),
        ({"time": datetime.now(UTC) - timedelta(days=3)}, "No run has ended for 3 days"),
    ):
        response = page_after(private_site, run)
        assert told in text_of(response, "outcome") and "nothing for you" not in response.text
        assert tones(response) == {"bad"} and "<script" not in response.text
    private_site.folder.with_name("work").joinpath("runs.json").write_text("[{")
    assert "record of runs" in text_of(page_after(private_site), "release")


def test_a_withdrawal_since_the_last_run_is_pending_without_a_guarantee(tmp_path):
    site, inbox = make_site(tmp_path, shelf_bundle()), tmp_path / "inbox"
    with Collector(inbox) as collector:
        contribute(collector.port, 1, "a")
        assert "pending" not in page_after(site, {"removals": 0}, inbox=inbox).text
        post(collector.port, WITHDRAWAL, {"secret": secret(1)})
    assert "A withdrawal is pending" in page_after(site, inbox=inbox).text


def test_the_budget_comes_next_and_says_what_is_left(private_site):
    response = page_after(private_site, {"budget": Budget(8, 4.001, 0.699)}, "failed")
    assert re.findall(r'<section id="(\w+)"', response.text)[:3] == ["outcome", "budget", "release"]
    assert re.match(r"69% of the privacy budget is left .* ε = 8 .* ε = 4.01,", text_of(response, "budget"))
    spent = Budget(8, 8, 0, exhausted=True, more_at=datetime(2031, 5, 1, tzinfo=UTC))
    response = page_after(private_site, {"outcome": "unchanged", "budget": spent})
    assert re.match(r"The privacy budget is spent .* until 2031-05-01", text_of(response, "budget"))
    assert "--" not in text_of(response, "outcome") + text_of(response, "budget")


def test_it_says_what_a_bundle_lacks_and_claims_no_method_that_the_card_does_not(private_site, tmp_path):
    response = page_after(private_site, "published")
    assert not re.search("protects nobody|no learned model", response.text)
    assert not re.search("(?i)reliable|average", text_of(response).partition("Model card")[0])
    off = page_after(make_site(tmp_path, shelf_bundle(), name="off"))
    assert re.match("This release protects nobody .* --epsilon off", text_of(off, "budget"))
    bare = page_after(make_site(tmp_path, tiny_bundle(from_catalog_alone=True), name="bare"))
    assert "has no learned model" in text_of(bare, "release") and tones(bare) == {"bad"}
    assert not re.search("protects nobody|too little|at least 50", bare.text)


def test_the_runs_are_shown_to_this_machine_alone(private_site):
    assert "What happened." in page_after(private_site, "published").text
    for request in (
        {"headers": {"X-Forwarded-For": "192.0.2.7"}},
        {"headers": {"Host": "recs.example"}},
        {"environ_overrides": {"REMOTE_ADDR": "192.0.2.7"}},
        {"environ_overrides": {"SERVER_PROTOCOL": "HTTP/1.0"}},
    ):
        response = page_after(private_site, **request)
        assert response.status_code == 200 and "What happened." not in response.text


def test_a_promotion_is_in_words_and_runs_only_if_devices_show_it(tmp_path):
    ids = {f"item-{n}": "jazz" for n in range(14)}
    site = make_site(tmp_path, tiny_bundle(catalog=catalog_of(ids | {"old": "sale"}, price=[*range(15)])))
    pins = [Promotion(0, 4e9, item, place) for item, place in (("item-13", 9), ("item-1", 0), ("old", 1))]
    wheres = {"tags": ["jazz", "soul"], "price": {"min": 3, "max": 9}}, {"tags": "sale"}
    site.catalog(promotions=[*pins, *(Promotion(0, 4e9, where=where, factor=2) for where in wheres)])
    site.catalog(withdraw=["item-1"])
    site.publish(tiny_bundle("two", catalog_of(ids, price=[*range(14)])))
    response = client_of(site).get("/")
    for told in (
        "ITEM-13, pinned to place 10 running",
        "ITEM-1, pinned to place 1 no effect: the item is withdrawn",
        "pinned to place 2 no effect",
        "tags include “jazz” or “soul”",
        "price is at least 3 and is at most 9",
        "get 2 times their odds running",
        "“sale” get 2 times their odds no effect",
    ):
        assert told in text_of(response, "promotions")
    assert re.findall(r"ITEM-\d+", text_of(response, "mode-adaptive")).index("ITEM-13") == 9


def test_it_follows_the_site_with_no_restart(tmp_path):
    site = make_site(tmp_path)
    client = client_of(site)
    assert text_of(client.get("/"), "h1") == "No release yet"
    site.publish("one")
    assert "JAZZ-0" in text_of(client.get("/"))
    site.catalog(catalog_of({"fresh": "jazz"}), withdraw=["jazz-0"])
    assert "JAZZ-0" not in text_of(client.get("/"), "preview")
    assert "FRESH" in text_of(client.get("/?like=jazz-1&q=fresh"))
    site.publish(tiny_bundle("two", forgotten=1))
    assert text_of(client.get("/"), "h1") == "Release 2 live, 100%"
    assert client.get("/?release=1").status_code == 410


def test_its_item_counts_and_shares_are_what_a_fleet_of_devices_gets(tmp_path, monkeypatch):
    def catalog(size):
        ids = {f"item-{n}": "jazz" for n in range(size)}
        return replace(catalog_of(ids), expires=[1.0] * 4 + [4e9] + [None] * (size - 5))

    site = make_site(tmp_path, tiny_bundle("one", catalog(30)), "faulty")
    site.rollback()
    site.catalog(withdraw=[f"item-{n}" for n in (3, *range(15, 30))])
    site.publish(tiny_bundle("two", catalog(50)), rollout=25)

    monkeypatch.setattr(os, "urandom", random.Random(0).randbytes)  # each device's place in a rollout
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    fleet, offered = Counter(), {}
    for number in range(FLEET):
        with Recommender(tmp_path / f"device-{number}", site.root) as device:
            device.update(site.folder)
            fleet[got := device.status().release.number] += 1
            if got not in offered:
                offered[got] = len(device.recommend(100))
    monkeypatch.undo()

    client = client_of(site)
    assert fleet.keys() == {3, 4} and offered[3] == 11
    for number, devices in fleet.items():
        response = client.get(f"/?release={number}")
        assert text_of(response, "offered").startswith(f"Items on offer {offered[number]} ")
        (share,) = {
            *re.findall(r"(\d+)%", text_of(response, f"release-{number}") + text_of(response, "share"))
        }
        assert abs(int(share) / 100 - devices / FLEET) < 0.1  # 2.5 standard errors
    response = client.get("/")
    assert text_of(response, "offered") == "Items on offer 11 16 withdrawn, 3 expired"
    assert "ITEM-15" in text_of(response, "withdrawn") and "ITEM-0" in text_of(response, "expired")
    assert "rolled back" in text_of(response, "release-2")
    assert "The bundle of release 1 again" in text_of(response, "release-3")


def test_search_finds_an_id_or_loose_words_and_says_what_it_left_out(tmp_path):
    titles = {f"{n}": f"Tray 1{n}" for n in range(12, 0, -1)} | {
        "a": "Crêpes",
        "b": "WALL·E",
        "c": "Łódź map",
    }
    catalog = replace(catalog_of(dict.fromkeys(titles, "")), titles=list(titles.values()))
    site = make_site(tmp_path, tiny_bundle(catalog=catalog))
    site.catalog(withdraw=["c"])
    client = client_of(site)

    def search(text):
        return client.get("/", query_string={"q": text})

    for text, title in {"crepes": "Crêpes", "walle": "WALL·E", "wall e": "WALL·E", " 1": "Tray 11"}.items():
        assert re.search(r'class="found">.*?<bdi>(.*?)<', search(text).text, re.DOTALL)[1] == title
    assert text_of(search("tray"), "more").startswith("The first 8 of 12.")
    assert 'id="more"' not in search("crepes").text and "No other item matches" in search("?!").text
    assert text_of(search("lodz"), "unavailable").startswith("Withdrawn or expired: Łódź map")


def test_the_lists_hold_the_items_whose_quality_and_popularity_differ_most(tmp_path):
    contents = parse_contents(tiny_bundle(catalog=catalog_of(dict.fromkeys([*"abcde", "unrated"], ""))), "")[
        1
    ]
    tables = {
        "popularity": Table.exact(np.array([0.5, 0.4, 0.3, 0.2, 0.1])),
        "quality": Table.exact(np.array([-2, -1, 0, 1, 2, 0])),
    }
    site = make_site(tmp_path, replace(contents, learned=5, tables=tables).to_bytes())
    response = client_of(site).get("/")
    assert "raters" not in text_of(response, "quality"), "this bundle learned from clicks"
    assert text_of(response, "above").endswith("Popularity E 90 10 D 70 30")
    assert text_of(response, "below").endswith("Popularity A 10 90 B 30 70")


def test_a_bundle_of_imported_lists_shows_the_modes_that_it_has_and_no_expired_item(tmp_path):
    site = make_site(tmp_path, shelf_bundle(scorer="none", expiring={"jazz-00": -1}))
    response = client_of(site).get("/?like=jazz-05&like=unheard-of")
    assert re.findall(r'id="mode-(\w+)"', response.text) == ["accounts", "adaptive", "quality", "popular"]
    assert "JAZZ01" in text_of(response, "accounts")
    assert "JAZZ00" not in text_of(response, "preview") + text_of(response, "accounts")
    assert "unheard-of" not in response.text


def test_an_item_goes_when_it_expires_with_the_server_running(tmp_path, monkeypatch):
    site = make_site(tmp_path, shelf_bundle(expiring={"jazz-00": 1}))
    client = client_of(site)
    assert "JAZZ00" in text_of(client.get("/"), "accounts")
    later = time.time() + 2 * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    assert "JAZZ00" not in text_of(client.get("/"), "accounts")
    assert text_of(client.get("/"), "offered").endswith("0 withdrawn, 1 expired")


@pytest.mark.parametrize(("age", "warning"), [(6.5, "expire in 12 hours"), (8, "have expired"), (1, None)])
def test_it_warns_before_and_after_the_signatures_expire(tmp_path, age, warning):
    site = make_site(tmp_path, "one", now=datetime.now(UTC) - timedelta(days=age))
    text = text_of(client_of(site).get("/"))
    assert warning in text if warning else "resign" not in text
    tile = {6.5: "12 hours left", 8: "expired", 1: "6 days left"}[age]
    assert text_of(client_of(site).get("/"), "signatures") == f"Signatures {tile}"


def test_a_preview_leaves_nothing_behind_and_has_limits(tmp_path, monkeypatch):
    site = make_site(tmp_path, "one")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    client, before = client_of(site), files_of(tmp_path)
    picks = [f"{tag}-{number}" for tag in ("jazz", "crime") for number in range(10)]
    assert "Remove one to add another" in client.get("/", query_string={"like": picks[:12]}).text
    assert files_of(tmp_path) == before
    for query in ({"like": picks[:13]}, {"q": "x" * 201}):
        assert "takes up to 12 items" in client.get("/", query_string=query).text


@pytest.mark.parametrize(
    "spoil", [Path.unlink, lambda path: path.write_bytes(b"rot")], ids=["gone", "damaged"]
)
def test_a_release_that_breaks_while_it_is_served_is_shown_as_broken(tmp_path, spoil):
    site = make_site(tmp_path, "one")
    client = client_of(site)
    assert "damaged" not in client.get("/").text
    spoil(release.releases(site.folder)[0].bundle_path)
    response = client.get("/")
    assert "A file of release 1 is missing or damaged" in text_of(response) and "damaged" in text_of(
        response, "h1"
    )
    assert "Items on offer" not in response.text and str(tmp_path) not in response.text


def test_a_broken_site_is_explained_to_the_operator_alone(tmp_path, capsys):
    site = make_site(tmp_path, "one")
    client = client_of(site)
    (site.folder / "metadata" / "timestamp.json").write_bytes(b"rot")
    response = client.get("/")
    assert (response.status_code, str(tmp_path) in response.text) == (500, False)
    assert "could not be read" in response.text and str(site.folder) in capsys.readouterr().err
