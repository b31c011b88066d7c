"""What the robot does in each process: `python scenes.py SCENE ARGUMENT...`, which prints the result."""

import json
import os
import runpy
import sys
from pathlib import Path

from robot import visit

from tacitrec_demo import launch, wording

HISTORY = "Share my reactions"


def titles(robot):
    return [card.pick.title for card in robot.cards()]


def history(robot):
    return [[event.item_id, event.action] for event in robot.rec.history()]


def check_targets(robot):
    for target in robot.targets():
        assert min(target.size) >= 48, f"{target.name} is {target.size} on {robot.app.screen_name}"
        left, right = (target.to_window(x, 0)[0] for x in (target.x, target.right))
        assert left >= 0 and right <= robot.window.width, f"{target.name} is off the side"


def first_visit(robot):
    robot.updated()
    assert robot.sees("1 of 5")
    check_targets(robot)
    robot.tap("Like", double=True)
    assert robot.sees("2 of 5")
    for answer in ("I don’t know it", "Not for me", "I don’t know it", "I don’t know it"):
        robot.tap(answer)
    assert [action for _, action in history(robot)] == ["like", "dislike"]
    assert robot.sees("For you") and robot.sees("Sample [b]recipes[/b]") and not robot.sees("%")

    # Something unlike the first answer, so that the feed has to move.
    tastes = {robot.rec.bundle.item(item_id).tags[0] for item_id, _ in history(robot)}
    robot.tap("Search")
    field = robot.app.screen.field
    assert 2 * field.padding[1] + field.line_height == field.height, "the hint is in the middle of its box"
    robot.type(cuisine := min({"Thai", "Mexican", "French"} - tastes))
    check_targets(robot)
    for card in robot.cards()[:2]:
        assert cuisine in card.pick.tags
        robot.tap("Like", card)
    robot.tap("Feed")
    assert cuisine in {pick.tags[0] for pick in robot.app.feed.picks[:6]}

    before, picture = robot.cards(), robot.pixels()
    robot.tap("Like", before[1])
    after = robot.cards()
    assert after[:2] == before[:2] and after[2].pick.page.id != before[2].pick.page.id
    assert history(robot)[-1] == [before[1].pick.item_id, "like"]
    assert (robot.pixels() != picture).any()
    (page,) = json.loads(robot.rec.export())["pages"]
    assert page["clicked"] == [1] and 2 <= page["seen"] <= 5

    robot.drag((180, 200), (180, 500))
    assert robot.app.screen.list.offset >= 300 and len(history(robot)) == 5, "a drag is not a tap"
    for _ in range(4):
        robot.wheel(30)
    listed = [pick.item_id for pick in robot.app.feed.picks]
    assert len(set(listed)) == len(listed) > 36 and len(robot.cards()) <= 6

    place, card = robot.app.screen.list.offset, robot.cards()[2]
    picks = robot.app.feed.picks[:]
    (prediction,) = robot.rec.predict([card.pick.item_id])
    robot.click(card)
    assert robot.sees(wording.chance(prediction.probability))
    assert robot.sees("More like this") and card.pick.title not in titles(robot) and titles(robot)
    assert history(robot)[-1] == [card.pick.item_id, "click"]
    check_targets(robot)
    robot.escape()
    assert card in robot.cards() and robot.app.screen.list.offset == place
    assert robot.app.feed.picks == picks

    robot.tap("For you")
    check_targets(robot)
    assert robot.sees("Discover") and not robot.sees("Balanced") and not robot.sees("Best match")
    robot.tap("Popular")
    assert titles(robot)[0] == robot.rec.recommend(1, mode="popular")[0].title

    robot.tap("Filter")
    check_targets(robot)
    robot.tap(cuisine)
    assert robot.cards() and all(cuisine in card.pick.tags for card in robot.cards())
    check_targets(robot)

    robot.tap("Your taste")
    check_targets(robot)
    (lead,) = (words for words in robot.words() if words.startswith("You lean to"))
    assert cuisine in lead and robot.sees(" of 4")
    robot.tap("Like")
    assert robot.sees(" of 5") and not robot.sees(" of 4")
    robot.tap("Show")
    assert robot.sees(max(groups := robot.rec.weights().accounts, key=groups.get))

    robot.tap("Privacy")
    check_targets(robot)
    assert robot.sees("Signature verified") and robot.sees("7 events")
    return {
        "history": history(robot),
        "urls": [request.url for request in robot.app.device.request_log.requests],
    }


def offline_visit(robot):
    robot.updated()
    stored = history(robot)
    assert robot.sees("Can’t reach the server") and robot.sees("You lean to")
    assert robot.app.feed.picks[0].page.mode == "popular" and len(robot.cards()) >= 6
    check_targets(robot)

    robot.tap("Privacy")
    check_targets(robot)
    assert robot.sees(f"{len(robot.app.device.request_log.requests)} requests") and robot.sees(
        "Signature verified"
    )
    assert robot.sees("Failed") and "0 B" not in robot.words()
    robot.tap("Export")
    robot.tap("Done")
    robot.tap("Forget", double=True)
    assert history(robot) == stored[:-1]
    assert robot.app._toast.top <= robot.app.screen.y, "a toast covers nothing"
    robot.tap("Undo")
    assert history(robot) == stored
    robot.tap("Forget")

    robot.tap("Personalization")
    robot.tap("Feed")
    robot.tap("Popular")
    robot.tap("For you")
    robot.tap("Like", robot.cards()[0])
    assert robot.sees("Personalization is off") and history(robot) == stored[:-1]
    assert not robot.app.feed.picks[0].page.personalized
    robot.tap("Turn on")
    assert robot.app.feed.picks[0].page.personalized

    robot.tap("Privacy")
    robot.tap("Erase")
    robot.tap("Keep it")
    assert history(robot)
    robot.tap("Erase")
    robot.tap("Erase all")
    assert history(robot) == [] and robot.sees("Nothing is stored")
    assert "recipe-" not in robot.rec.export()
    robot.resize(launch.PHONE)
    robot.tap("Your taste")
    assert robot.sees("Nothing to tell yet") and not robot.sees("%")
    robot.tap("Feed")
    assert robot.cards() and not robot.sees("Because you")
    return stored


def refused_then_odd_titles(robot):
    """The site's bundle is damaged, and a sound copy lies beside the site."""
    from tacitrec_demo.ui.text import Text, font_for

    robot.updated()
    assert robot.sees("An update was refused") and robot.sees("needs one download")
    parent = robot.app.device.data_dir.parent
    for sound in (parent / "sound").glob("*.model"):
        sound.replace(parent / "site" / "targets" / sound.name)
    robot.tap("Try again")
    robot.updated()
    robot.tap("Skip")
    drawn = {
        text.text: [label.text for label in text._labels]
        for card in robot.cards()
        for text in robot._all(Text, card)
        if text.text == card.pick.title
    }
    for card in robot.cards():
        assert all(part.y >= 0 and part.right <= card.width for part in card.children), card.pick.title
    assert robot.sees("That’s everything")

    robot.tap("Search")
    robot.type("千と")
    assert len(robot.cards()) == 1
    robot.type("[b]")
    assert robot.sees("Nothing matches “千と[b]”")
    robot.tap("Clear")
    robot.until(lambda: len(robot.cards()) == len(drawn))
    for card in robot.cards():
        robot.tap("Dislike", card)
    robot.tap("Your taste")
    assert robot.sees("No likes yet")
    robot.tap("Feed")
    assert robot.sees("Nothing left to show")
    return {"drawn": drawn, "cjk_font": font_for("千と千尋")}


def withdrawal(robot):
    """The site is a folder, and "later" beside it is the same site after it has withdrawn jazz-0."""
    robot.updated()
    robot.tap("Skip")
    before = titles(robot)
    site = Path(robot.app.device.server)
    site.rename(site.with_name("spent"))
    site.with_name("later").rename(site)
    robot.tap("Privacy")
    robot.tap("Check for updates")
    robot.updated()
    assert robot.sees("catalog update 1")
    robot.tap("Feed")
    return [before, titles(robot)]


def storefront(robot):
    """The operator has pinned vegan-7, and every item's allergens are a list."""
    robot.updated()
    robot.tap("Skip")
    pinned = robot.cards()[1]
    assert pinned.pick.item_id == "vegan-7" and robot.words().count("Promoted") == 2
    robot.tap("Shelves")
    assert robot.sees("Popular") and robot.sees("Like something") and not robot.sees("again")
    robot.tap("Open JAZZ-0")
    assert robot.sees("nuts, milk")
    robot.tap("Like")
    robot.escape()
    assert robot.sees("Have it again") and robot.sees("Because you liked JAZZ-0")
    check_targets(robot)
    robot.tap("Filter")
    robot.tap("Crime")
    assert robot.app.screen_name == "shelves"
    return [target.name for target in robot.targets(robot.app.screen.list)]


def two_devices(robot):
    """The file "other.json", beside the app's data, is an export with one like and a mute of tofu."""
    from kivy.core.clipboard import Clipboard

    robot.tap("Skip")
    robot.click(card := robot.cards()[0])
    assert robot.sees("chance that you like it")
    robot.tap("Not for me", double=True)
    assert robot.sees("not for you") and not robot.sees("chance that you like it")
    cuisine = card.pick.tags[0]
    assert any(cuisine in pick.tags for pick in robot.app.screen.list._picks)
    robot.tap("Mute a tag")
    check_targets(robot)
    robot.tap(cuisine)
    for tab in None, "Feed", "Search":
        if tab:
            robot.tap(tab)
        picks = robot.app.screen.list._picks
        assert picks and not any(cuisine in pick.tags for pick in picks)

    robot.tap("Privacy")
    assert robot.sees("Opened and disliked") and [each.name for each in robot.targets()].count("Forget") == 1
    stored = history(robot)
    robot.tap("Personalization")  # while it is off, nothing can be recorded
    robot.tap("Forget")
    assert history(robot) == []
    robot.key(ord("z"), "ctrl")
    assert history(robot) == stored
    robot.tap("Personalization")

    robot.app.show_toast = (said := []).append  # a toast goes by the clock
    robot.tap("Import")
    Clipboard.copy("[]")
    robot.tap("Paste text")
    robot.tap("Import")
    robot.window.dispatch("on_drop_file", bytes(robot.app.device.data_dir.with_name("other.json")), 0, 0)
    robot.settle()
    robot.tap("Your taste")
    check_targets(robot)
    assert robot.sees("Tofu")
    robot.tap("Unmute")
    return {"said": said, "mutes": robot.rec.mutes(), "events": len(history(robot))}


def searches(robot):
    robot.tap("Skip")
    robot.tap("Search")
    first = {}
    for query in json.loads(os.environ["QUERIES"]):
        robot.type(query)
        first[query] = titles(robot)[0]
        robot.tap("Clear")
    robot.tap("Privacy")
    assert robot.sees("Learned from nobody")
    return first


def sharing(robot):
    """The inbox is "inbox", beside the app's data, and the bundle has ε = 4."""
    from tacitrec import Recommender
    from tacitrec.sharing import Sharing
    from tacitrec_server.data.inbox import contributions
    from tacitrec_server.web.collect.app import Collector

    folder, outbox = robot.app.device.data_dir.with_name("inbox"), robot.app.device.outbox

    def inbox():
        robot.until(lambda: not robot.app.sending)
        return [event[0].upper() for _, events in contributions(folder) for event in events]

    def send():
        robot.tap("Send now")
        return inbox()

    def switches():
        return [each.on for each in robot.targets() if each.name in (HISTORY, "Join experiments")]

    def like(count):
        robot.tap("Feed")
        liked = robot.app.feed.picks[:count]
        for pick in liked:
            robot.app.react(pick, "like")
        robot.tap("Privacy")
        return [pick.title for pick in liked]

    def would_go():
        robot.tap("What would go")
        check_targets(robot)
        words = " ".join(robot.words())
        robot.tap("Done")
        return words, "".join(request.body.decode() for request in outbox.waiting())

    robot.updated()
    robot.tap("Like")
    robot.tap("Skip")
    robot.tap("Privacy")
    assert switches() == [False, False] and robot.sees("None carried") and robot.sees("Private, with ε = 4")
    with Recommender(robot.app.device.data_dir) as other_window:
        Sharing(other_window).allow(history=True)
    robot.window._focus = False
    robot.window._focus = True
    robot.settle()
    assert switches() == [True, False]
    robot.tap("Forget")
    robot.tap("Undo")  # of a like from before the consent

    with Collector(folder) as collector:
        outbox.collector, shared = collector.url, like(5)
        words, exact = would_go()
        assert all(f"Liked {title}" in words for title in shared) and exact in words and not inbox()
        assert send() == shared and robot.sees(f"{len(exact)} B sent") and not robot.sees("None carried")
    robot.tap("Forget")
    assert send() == shared and robot.sees("That wasn’t sent")
    assert robot.words()[robot.words().index("Reactions shared") + 1] == "5"

    with Collector(folder, port=collector.port):
        robot.tap("Personalization")
        words, exact = would_go()
        assert "Sharing is paused" in words and "delete the reactions that you sent before" in words
        assert send() == []
        robot.tap("Personalization")
        assert send() == shared[:4]
    robot.tap(HISTORY)
    robot.tap("Keep sharing")
    robot.tap(HISTORY)
    assert robot.sees("hidden by noise, and ages out. Your history stays")
    robot.tap("Withdraw")
    assert inbox() and robot.sees("Your withdrawal hasn’t arrived") and switches() == [False, False]

    with Collector(folder, port=collector.port):
        robot.until(lambda: not inbox())
        assert len(history(robot)) == 5
        robot.tap(HISTORY)
        assert like(1) == send()
        robot.tap("Erase")
        robot.tap("Erase all")
        assert not inbox()
    return switches()


def experiment(robot):
    """The folder of a running `tacitrec demo` holds the app's data."""
    from tacitrec_server import experiments

    demo = robot.app.device.data_dir.parent
    robot.updated()
    robot.tap("Skip")
    robot.tap("Privacy")
    robot.tap("Join experiments")
    robot.tap("Feed")
    robot.tap("Like", robot.cards()[0])
    (page,) = json.loads(robot.rec.export())["pages"]
    assert page["rankers"] == ["experiment:demo-1:a", "experiment:demo-1:b"]
    robot.tap("Privacy")
    assert not robot.sees("Send now")
    experiments.stop(demo / "site", demo / "keys", "demo-1")
    robot.tap("Check for updates")
    robot.updated()
    robot.tap("What would go")
    assert robot.sees("Your answer to an experiment")
    (exact,) = (words for words in robot.words() if words.startswith('{"'))
    robot.tap("Done")
    robot.tap("Send now")
    robot.until(lambda: not robot.app.sending)
    assert robot.sees(f"{len(exact)} B sent")
    return json.loads(exact)


def site_gone(robot):
    robot.updated()
    assert robot.sees("Can’t reach the server")
    return titles(robot)


def unwritable(robot):
    robot.tap("Skip")
    before = robot.cards()
    robot.app.show_toast = (said := []).append  # a toast goes by the clock
    robot.tap("Like")
    assert robot.cards() == before and not robot.app.opinions
    robot.tap("Privacy")
    assert robot.sees("Your history can’t be read") and robot.sees("Shipped with the app")
    return said


def staged(robot):
    robot.updated()
    robot.tap("Like")
    robot.tap("Skip")
    for tab in ("Search", "Your taste", "Privacy", "Feed"):
        robot.tap(tab)
    assert robot.cards() and robot.app.feed.picks[0].page.personalized
    return {
        "source": robot.rec.status().source,
        "sdk": sys.modules["tacitrec"].__file__,
        "note": robot.app.note,
    }


if __name__ == "__main__":
    scene = globals()[sys.argv.pop(1)]
    if "NOW" in os.environ:
        import time_machine

        time_machine.travel(float(os.environ["NOW"])).start()  # it goes on from there, as Kivy's timers need
    if scene is staged:
        print(json.dumps(visit(scene, lambda: runpy.run_path(str(Path(sys.argv[1], "main.py"))))))
    else:
        from tacitrec_demo.__main__ import main

        print(json.dumps(visit(scene, main)))
