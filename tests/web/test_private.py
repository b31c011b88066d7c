"""What the web app keeps, and what reaches its server."""

import re
from collections import Counter

from playwright.sync_api import expect

from bundles import NOW, world_bundle, world_bundle_path
from collectors import held
from sites import tiny_bundle
from tacitrec import MODES, Recommender
from web.visitor import served


def test_likes_give_the_same_personal_page_after_a_reload_with_the_server_gone(visit, tmp_path):
    with served(tmp_path, world_bundle_path()) as demo:
        me = visit(demo.url)
        me.skip_welcome()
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
    offered = me.page.locator("dialog .option strong").all_text_contents()
    me.press("Popular What")
    popular = me.titles()
    with Recommender(tmp_path / "python", fallback_bundle=world_bundle(), clock=lambda: NOW) as rec:
        assert rec.import_history(me.exported().read_bytes()) == 3
        assert popular == [item.title for item in rec.recommend(12, mode="popular", again=False)]
        assert offered == [MODES[mode].label for mode in rec.modes if mode not in ("balanced", "accurate")]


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
        assert shown[::-1][-len(fetched) :] == fetched and len(fetched) >= 7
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


def test_what_is_shared_is_told_truly_through_a_failure_a_pause_and_an_undo(visit, tmp_path):
    def would_go():
        me.press("What would go")
        words, body = (me.page.locator(f"dialog {part}").inner_text() for part in (".sheet", "pre"))
        me.press("Close")
        return words, body

    def send():
        me.press("Send now")
        expect(me.page.get_by_text("Sending…")).to_have_count(0)
        return [item.upper() for items in held(demo.inbox).values() for item in items]

    with served(tmp_path, tiny_bundle(epsilon="off")) as demo:
        me = visit(demo.url, service_workers="block")
        me.skip_welcome()
        me.press(f"Like: {me.search('vegan')[0]}")
        me.go("Privacy")
        me.sees("This bundle protects nobody")
        me.sees("its next release leaves them out")
        me.press("Share my reactions", "switch")
        me.press("Join experiments", "switch")
        me.press("Forget")
        me.press("Undo")  # of a like from before the consent
        for title in (shared := me.search("jazz")[:5]):
            me.press(f"Like: {title}")
        me.go("Privacy")
        words, body = would_go()
        assert all(f"Liked {title}" in words for title in shared) and "delete" not in words
        assert not [each for each in demo.heard if each[0] == "POST"]
        assert send() == shared
        me.sees(f"{len(body)} B sent")
        expect(me.fact("Sent so far")).to_have_text(f"{len(body)} B")
        assert [size for method, _, _, size in demo.heard if method == "POST"] == [str(len(body))]

        me.press("Forget")
        me.page.route("**/contribution", lambda route: route.abort(), times=1)
        assert send() == shared
        me.sees("That wasn’t sent")
        expect(me.fact("Reactions shared")).to_have_text("5")
        me.press("Personalization", "switch")
        me.sees("Sharing is paused")
        words, body = would_go()
        assert "A request to delete the reactions that you sent before." in words and "jazz" not in body
        assert send() == []
        me.press("Personalization", "switch")
        assert send() == shared[:4]

        me.press("Erase")
        with me.page.expect_response(re.compile("withdrawal$")):
            me.press("Erase all")
        me.sees("Nothing is stored.")
        assert not held(demo.inbox)


def test_a_second_tab_follows_a_consent_and_a_withdrawal_goes_once_it_can(visit, tmp_path):
    def withdraw_in_vain():
        me.press("Share my reactions", "switch")
        expect(me.page.get_by_role("dialog")).to_contain_text("stays, hidden by noise, and ages out")
        me.press("Withdraw")
        me.sees("Your withdrawal hasn’t arrived")

    with served(tmp_path, tiny_bundle(epsilon=4.0, delta=1e-5)) as demo:
        me = visit(demo.url, service_workers="block")
        me.skip_welcome()
        me.go("Privacy")
        me.sees("Private, with ε = 4")
        other = me.page.context.new_page()
        other.goto(f"{demo.url}/#privacy")
        switch = other.get_by_role("switch", name="Share my reactions")
        expect(switch).not_to_be_checked()
        me.press("Share my reactions", "switch")
        expect(switch).to_be_checked()
        other.close()
        me.go("Feed")
        me.press("Like:")
        me.go("Privacy")
        me.press("Send now")
        me.sees("Done.")

        me.page.clock.pause_at(NOW)  # so that no timer can stand in for the browser's event
        me.page.context.set_offline(True)
        withdraw_in_vain()
        assert held(demo.inbox)
        with me.page.expect_response(re.compile("withdrawal$")):
            me.page.context.set_offline(False)
        assert not held(demo.inbox)

        me.press("Share my reactions", "switch")
        me.page.route("**/withdrawal", lambda route: route.abort(), times=1)  # the server is down
        withdraw_in_vain()
        with me.page.expect_response(re.compile("withdrawal$")):
            me.page.clock.run_for(5000)


def test_over_plain_http_it_verifies_ranks_remembers_and_follows_another_tab(visit, world):
    me = visit(world.phone_url)
    assert me.page.evaluate("[crypto.subtle, navigator.serviceWorker, navigator.locks]") == [None] * 3
    me.skip_welcome()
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
