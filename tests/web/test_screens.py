"""Using the web app: by keyboard, with odd catalogs, and across tabs and releases."""

import socket
from dataclasses import replace

from playwright.sync_api import expect

from bundles import NOW
from sites import FILMS, catalog_of, films_bundle, tiny_bundle
from web.visitor import served

MARKUP = "<img src=x onerror=\"document.title='ran'\"><b>"


def test_the_keyboard_alone_is_enough_and_the_focus_is_never_lost(visit, world):
    me = visit(world.phone_url, width=1366)

    def key(name):
        me.page.keyboard.press(name)
        me.idle()

    def use(name, direction="Tab"):
        for _ in range(40):
            if me.focused().startswith(name):
                return key("Enter")
            me.page.keyboard.press(direction)
        raise AssertionError(f"no key reaches {name}")

    me.sees("1 of 5")
    use("Like")
    assert me.focused() == "Like" and "2 of 5" in me.page.locator("[aria-live]").text_content()
    for _ in range(3):  # a key that is held answers one question
        me.page.keyboard.down("Enter")
        me.idle()
    me.page.keyboard.up("Enter")
    me.sees("3 of 5")
    for _ in range(3):
        key("Enter")
    assert me.focused() == "Your feed"
    expect(me.page.get_by_role("complementary", name="Your taste")).to_contain_text("From your likes")
    expect(me.page.get_by_role("navigation").locator("[aria-current=page]")).to_have_text("Feed")

    use("How to rank")
    assert me.focused().startswith("For you")
    key("Escape")
    assert me.focused() == "How to rank: For you"
    first = me.titles()[0]
    use("Like:")
    assert me.focused() == f"Like: {first}" and me.titles()[0] == first
    expect(me.page.get_by_role("button", name=f"Like: {first}")).to_have_attribute("aria-pressed", "true")
    expect(me.page.get_by_role("status")).to_contain_text(f"Liked {first}")

    key("Enter")  # takes the like back
    assert me.focused() == "Undo"
    key("Enter")
    assert me.focused() == f"Like: {first}"
    expect(me.page.get_by_role("button", name=f"Like: {first}")).to_have_attribute("aria-pressed", "true")

    before = me.titles()
    use(before[1])
    assert me.focused() == before[1] and me.page.get_by_role("heading", level=1).text_content() == before[1]
    use("Back", "Shift+Tab")
    me.sees("Your feed")
    assert me.focused() == before[1] and me.titles() == before

    use("Privacy", "Shift+Tab")
    use("Forget")
    me.sees("6 events")
    assert me.focused() == "Undo"
    key("Enter")
    me.sees("7 events")
    assert me.focused().startswith("Your history")
    use("Personalization", "Shift+Tab")
    assert me.focused() == "Personalization"
    expect(me.page.get_by_role("switch", name="Personalization")).not_to_be_checked()


def test_a_double_tap_counts_once_and_undo_puts_back_the_whole_row(visit, world):
    me = visit(world.phone_url)
    me.sees("1 of 5")
    me.press("Like", double=True)
    me.sees("2 of 5")
    me.press("Skip")
    me.press(title := me.titles()[0])
    me.sees("chance that you like it")
    me.press("Not for me", double=True)
    me.sees("You said that this is not for you.")
    expect(me.page.get_by_text("chance that you like it")).to_have_count(0)

    me.go("Privacy")
    rows = me.rows()
    assert rows[0] == (title, "Opened and disliked") and [done for _, done in rows[1:]] == ["Liked"]
    me.press("Personalization", "switch")  # while it is off, nothing can be recorded
    me.press("Forget", double=True)
    assert me.rows() == rows[1:]
    me.press("Undo")
    assert me.rows() == rows


def test_a_mute_holds_on_every_screen_and_goes_with_the_history_to_another_browser(visit, world, tmp_path):
    me, other = visit(world.phone_url), visit(world.phone_url)
    me.skip_welcome()
    me.press(f"Like: {me.search('indian')[0]}")
    me.press(me.titles()[1])
    assert any("Indian" in card for card in me.cards())
    me.press("Mute a tag")
    me.press("Mute Indian")
    assert me.cards() and not any("Indian" in card for card in me.cards())
    assert me.search("indian") == []
    me.sees("What you muted is left out.")
    me.go("Feed")
    assert me.cards() and not any("Indian" in card for card in me.cards())

    def choose(path):
        with other.page.expect_file_chooser() as chooser:
            other.press("Import")
        chooser.value.set_files(path)

    other.skip_welcome()
    other.go("Privacy")
    (tmp_path / "list.json").write_text("[]")
    choose(tmp_path / "list.json")
    other.sees("Nothing was imported: this is not an exported")
    choose(me.exported())
    other.sees("Imported 2 new events.")
    assert other.rows() == me.rows() and other.search("indian") == []
    other.go("Your taste")
    other.press("Unmute Indian")
    assert other.search("indian")


def test_search_finds_the_film_that_was_meant(visit, tmp_path):
    with served(tmp_path, films_bundle()) as demo:
        me = visit(demo.phone_url)
        me.skip_welcome()
        assert {query: me.search(query)[0] for query in FILMS} == FILMS
        me.go("Privacy")
        me.sees("Learned from nobody")


def test_titles_stay_text_and_fit_a_small_phone(visit, tmp_path):
    ids = [MARKUP, "__proto__", "c", "d", "e", "f"]
    titles = [MARKUP, "WALL·E", "W" * 300, "Crème Brûlée", "寿司 مرحبا", "Recalled"]
    catalog = catalog_of(dict.fromkeys(ids, ""), **{MARKUP: [MARKUP] * 6})
    tags = [(MARKUP, "t" * 200)] * 3 + [("constructor",), (), ()]
    with served(tmp_path, tiny_bundle(catalog=replace(catalog, titles=titles, tags=tags))) as demo:
        me = visit(demo.phone_url, width=320)

        def fits():
            assert me.page.locator("body img, main b:not(li b)").count() == 0
            assert me.page.evaluate("document.documentElement.scrollWidth") <= 320

        me.skip_welcome()
        assert sorted(me.titles()) == sorted(titles)
        me.press(f"Like: {MARKUP}")
        me.sees("That’s everything")
        fits()
        me.press(MARKUP)
        fits()
        me.press("Show only Ttt")
        fits()
        for tab in "Shelves", "Your taste", "Privacy":
            me.go(tab)
            assert MARKUP in me.page.locator("main").text_content()
            fits()
        found = [me.search(query) for query in ("walle", "BRULEE creme", "寿司", "constructor", "recalled")]
        assert found == [[titles[n]] for n in (1, 3, 4, 3, 5)]

        demo.site.catalog(withdraw=["f"], now=NOW)
        me.go("Privacy")
        me.press("Check for updates")
        me.sees("The update is installed.")
        assert me.search("recalled") == []


def test_it_can_be_installed_and_gives_way_to_other_data_on_its_port(visit, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with served(tmp_path / "first", "one", port) as demo:
        me = visit(demo.url)
        me.skip_welcome()
        me.press("Like:")
        me.offline_copy_is_kept()
        tools = me.page.context.new_cdp_session(me.page)
        errors = tools.send("Page.getInstallabilityErrors")["installabilityErrors"]
        assert {error["errorId"] for error in errors} <= {"in-incognito"}
        manifest = tools.send("Page.getAppManifest")
        assert manifest["errors"] == [] and len(manifest["manifest"]["icons"]) == 3
    with served(tmp_path / "second", tiny_bundle(catalog=catalog_of({"only": "jazz"})), port):
        me.page.reload()
        me.sees("1 of 5")
        me.sees("ONLY")
