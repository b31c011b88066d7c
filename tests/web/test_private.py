"""What the web app keeps, and what reaches its server."""

import json
import re
from collections import Counter

from playwright.sync_api import expect

from bundles import world_bundle, world_bundle_path
from tacitrec import Recommender
from tacitrec_server.data.inbox import contributions
from web.visitor import served


def exported(visitor):
    visitor.go("Privacy")
    with visitor.page.expect_download() as download:
        visitor.press("Export")
    return download.value.path().read_text("utf-8")


def test_likes_give_the_same_personal_page_after_a_reload_with_the_server_gone(visit, tmp_path):
    with served(tmp_path, world_bundle_path()) as demo:
        me = visit(demo.url)
        me.skip_welcome()
        now = me.stop_the_clock()
        everyones = me.titles()
        for title in (liked := me.search("indian")[:3]):
            me.press(f"Like: {title}")
        me.offline_copy_is_kept()
        me.go("Feed")
        mine = me.cards()
        assert me.titles() != everyones and sum("Indian" in card for card in mine) >= 4
        assert any(f"Because you liked {title}" in card for title in liked for card in mine)
    me.page.context.set_offline(True)
    me.page.reload()
    me.sees("Can’t reach the server")
    assert me.cards() == mine

    me.press("How to rank")
    me.press("Best match What")
    best = me.titles()
    with Recommender(tmp_path / "python", fallback_bundle=world_bundle(), clock=lambda: now) as rec:
        assert rec.import_history(exported(me)) == 3
        assert best == [item.title for item in rec.recommend(12, mode="accurate", again=False)]


def test_the_server_hears_the_same_from_people_who_do_different_things(visit, world):
    def heard_from(use):
        world.heard.clear()
        someone = visit(world.url)
        urls = []
        someone.page.context.on("request", lambda request: urls.append(request.url))
        someone.skip_welcome()
        someone.offline_copy_is_kept()
        use(someone)
        remembered = someone.page.url, someone.page.title()  # by the browser's own history
        someone.go("Privacy")
        someone.press("Check for updates")
        someone.sees("You’re up to date.")
        assert all(url.startswith(f"{world.url}/") for url in urls)
        listed = someone.page.get_by_role("list", name="requests").locator("[title]")
        fetched = [target for _, target, *_ in world.heard if re.match("/metadata|/targets", target)]
        shown = [url.removeprefix(world.url) for url in listed.evaluate_all("all => all.map(e => e.title)")]
        assert shown[::-1][-len(fetched) :] == fetched and len(fetched) == 7
        someone.page.context.close()
        # When a browser fetches an icon or looks for a new worker is its own affair.
        own = [
            each
            for each in world.heard
            if re.fullmatch(r"/(icon[-\d]*\.\w+|worker\.js|manifest\.json)", each[1])
        ]
        assert not any(re.search("COOKIE|REFERER", str(each)) for each in own)
        return Counter(str(each) for each in world.heard if each not in own), remembered

    def busy(me):
        me.go("Feed")
        me.press("Like:")
        me.page.locator(".card").nth(9).get_by_role("button", name="Not for me").click()
        me.go("Shelves")
        me.go("Your taste")
        me.press(me.search("curry")[0])
        me.sees("More like this")
        me.press("Like:")

    idle, active = heard_from(lambda me: me.go("Search")), heard_from(busy)
    assert active == idle
    assert {(method, body) for method, _, _, body in world.heard} == {("GET", None)}


def test_only_what_follows_consent_is_sent_and_erasing_withdraws_it(visit, world):
    me = visit(world.url, service_workers="block")
    me.skip_welcome()
    me.press("Like:")
    me.go("Privacy")
    me.press("Share my reactions", "switch")
    me.press("Join experiments", "switch")
    me.go("Feed")
    shared = me.titles()[0]
    world.heard.clear()
    me.press("Like:")
    me.go("Privacy")
    me.press("What would go")
    body = me.page.locator("dialog pre").text_content()
    assert [world_bundle().item(event[0]).title for event in json.loads(body)["events"]] == [shared]
    me.press("Close")
    assert not [each for each in world.heard if each[0] == "POST"]

    me.press("Send now")
    me.sees(f"{len(body)} B sent")
    expect(me.fact("Reactions shared")).to_have_text("1")
    expect(me.fact("Sent so far")).to_have_text(f"{len(body)} B")
    assert [size for method, _, _, size in world.heard if method == "POST"] == [str(len(body))]
    assert [len(events) for _, events in contributions(world.inbox)] == [1]

    me.press("Erase")
    with me.page.expect_response(re.compile("withdrawal$")):
        me.press("Erase all")
    me.sees("Nothing is stored.")
    assert not list(contributions(world.inbox))


def test_over_plain_http_it_verifies_ranks_remembers_and_follows_another_tab(visit, world):
    me = visit(world.phone_url)
    assert me.page.evaluate("[crypto.subtle, navigator.serviceWorker, navigator.locks]") == [None] * 3
    me.skip_welcome()
    me.stop_the_clock()
    me.press(f"Like: {me.search('indian')[0]}")
    me.go("Feed")
    mine = me.cards()
    me.page.reload()
    me.sees("Because you liked")
    assert me.cards() == mine
    me.page.keyboard.press("End")
    expect(me.page.locator(".card")).to_have_count(24)
    assert len(set(me.titles())) == 24
    me.search("indian")
    me.go("Privacy")
    me.sees("Signature verified")
    me.sees("nowhere safe to send to")
    expect(me.fact("Opens offline")).to_have_text("No, that needs https")

    other = me.page.context.new_page()
    other.goto(f"{world.phone_url}/#privacy")
    other.get_by_role("button", name="Erase").click()
    other.get_by_role("button", name="Erase all").click()
    expect(other.get_by_text("Your history is erased.")).to_be_visible()
    me.page.evaluate("dispatchEvent(new Event('focus'))")
    me.sees("Nothing is stored.")
    me.go("Search")
    expect(me.page.get_by_role("searchbox")).to_have_value("")


def test_a_browser_that_denies_storage_still_gives_pages_and_says_so(visit, world):
    deny = """
        const refuse = () => { throw new DOMException("denied", "SecurityError") };
        IDBFactory.prototype.open = IDBFactory.prototype.deleteDatabase = refuse;
        Object.defineProperty(window, "localStorage", { get: refuse });
    """
    me = visit(world.url, script=deny, service_workers="block")
    me.sees("1 of 5")
    me.page.route("**/timestamp.json", lambda route: route.abort(), times=1)
    me.page.reload()  # and the bundle went with the page
    me.sees("The app needs one download to start.")
    me.press("Try again")
    me.skip_welcome()
    assert len(me.titles()) == 12
    me.press("Like:")
    me.sees("That wasn’t saved")
    me.go("Privacy")
    me.sees("This browser isn’t storing your history")
    me.sees("timestamp.json")
