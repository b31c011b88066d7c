"""The real window, under Xvfb, against a real server. The steps are in `scenes.py`."""

import json
import shutil
import subprocess
import urllib.request
from dataclasses import replace

from bundles import NOW, world_bundle_path
from sites import FILMS, catalog_of, files_of, films_bundle, make_site, tiny_bundle
from tacitrec import Recommender
from tacitrec_server.commands._main import main
from tacitrec_server.data.inbox import bit_counts, contributions
from tacitrec_server.demo.world import generate
from tacitrec_shared.format.promotions import Promotion

THEN = str(NOW.timestamp())


def arguments(site, server, tmp_path):
    return ["--server", server.url, "--root", site.folder / "root.json", "--data-dir", tmp_path / "data"]


def test_onboard_like_restart_offline_and_erase(play, tmp_path):
    site = make_site(tmp_path, world_bundle_path(), now=NOW)
    with site.serve() as server:
        start = arguments(site, server, tmp_path)
        first = play("first_visit", *start, "--phone", "--note", "Sample [b]recipes[/b]", NOW=THEN)
    assert all(url.startswith((f"{server.url}/metadata/", f"{server.url}/targets/")) for url in first["urls"])

    assert play("offline_visit", *start, NOW=THEN) == first["history"]

    (export,) = (tmp_path / "data" / "exports").iterdir()
    events = json.loads(export.read_text())["events"]
    assert [[event["item_id"], event["action"]] for event in events] == first["history"]
    kept = files_of(tmp_path / "data")
    holding = [
        name
        for name, data in kept.items()
        if b"recipe-" in data and not name.endswith((".bundle", ".model", ".items"))
    ]
    # The feed was shown once more after the erasing, so its items are noted as ignored.
    (ignored,) = (name for name in holding if name.endswith("/ignored"))
    assert set(holding) == {f"exports/{export.name}", ignored}
    with Recommender(tmp_path / "data", fallback_bundle=world_bundle_path()) as rec:
        assert rec.history() == []
    assert not (tmp_path / "home" / ".kivy").exists()


def test_a_refused_update_is_retried_and_titles_stay_text(play, tmp_path):
    markup, cjk, endless = "[b]x[/b] &bl; [size=99]", "千と千尋の神隠し" * 6, "W" * 900
    titles = [markup, cjk, endless, "two\nlines\x00"]
    catalog = replace(catalog_of({f"item-{n}": "[i]tag" for n in range(4)}), titles=titles)
    site = make_site(tmp_path, tiny_bundle(catalog=catalog))
    shutil.copytree(site.folder / "targets", tmp_path / "sound")
    for target in site.folder.glob("targets/*.model"):
        target.write_bytes(target.read_bytes()[::-1])
    with site.serve() as server:
        seen = play("refused_then_odd_titles", *arguments(site, server, tmp_path))
    drawn = seen["drawn"]
    assert " ".join(drawn[markup]) == markup and drawn["two\nlines\x00"] == ["two lines"]
    for title in (cjk, endless):
        assert len(drawn[title]) == 2 and drawn[title][1].endswith("…")
        assert title.startswith("".join(drawn[title])[:-1])
    fonts = subprocess.run(["fc-list"], capture_output=True).stdout if shutil.which("fc-list") else b""
    if b"NotoSansCJK-Regular.ttc" in fonts:
        assert seen["cjk_font"].endswith("NotoSansCJK-Regular.ttc")


def test_an_update_takes_a_withdrawn_item_off_the_feed_and_outlasts_the_site(play, tmp_path):
    site = make_site(tmp_path, tiny_bundle(catalog=catalog_of({"jazz-0": "jazz", "jazz-1": "jazz"})))
    earlier = shutil.copytree(site.folder, tmp_path / "earlier")
    site.catalog(withdraw=["jazz-0"])
    site.folder.rename(tmp_path / "later")
    start = "--server", earlier, "--root", earlier / "root.json", "--phone"
    before, after = play("withdrawal", *start)
    assert sorted(before) == ["JAZZ-0", "JAZZ-1"] and after == ["JAZZ-1"]
    shutil.rmtree(earlier)
    assert play("site_gone", *start) == ["JAZZ-1"]


def test_shelves_follow_the_likes_and_the_tag_and_a_promotion_is_marked(play, tmp_path):
    tags = {f"{tag}-{n}": tag for tag in ("jazz", "crime", "vegan") for n in range(10)}
    site = make_site(tmp_path, tiny_bundle(catalog=catalog_of(tags, allergen=[("nuts", "milk")] * 30)))
    site.catalog(promotions=[Promotion(0, 4e9, "vegan-7", 1)])
    tiles = play("storefront", "--server", site.folder, "--root", site.folder / "root.json", "--phone")
    assert len(set(tiles)) == 8 and all(name.startswith("Open CRIME") for name in tiles)


def test_a_mute_holds_and_another_devices_history_is_imported(play, tmp_path):
    with Recommender(tmp_path / "other", fallback_bundle=world_bundle_path()) as other:
        other.record("recipe-1", "like")
        other.mute({"tags": "tofu"})
        (tmp_path / "other.json").write_text(other.export())
    start = "--fallback", world_bundle_path(), "--data-dir", tmp_path / "data", "--phone"
    seen = play("two_devices", *start, NOW=THEN)
    refused, imported = seen["said"]
    assert refused.startswith("Nothing was imported") and imported.startswith("Imported 1 new event.")
    assert len(seen["mutes"]) == 1 and seen["events"] == 3


def test_search_finds_the_film_that_was_meant(play, tmp_path):
    (tmp_path / "films.bundle").write_bytes(films_bundle())
    assert play("searches", "--fallback", tmp_path / "films.bundle", QUERIES=json.dumps(list(FILMS))) == FILMS


def test_what_is_shared_is_told_truly_and_a_withdrawal_goes_once_it_can(play, tmp_path):
    site = make_site(tmp_path, tiny_bundle(epsilon=4.0, delta=1e-5))
    with (
        site.serve() as server
    ):  # the scene starts and stops a collector of its own, and gives the app its URL
        start = *arguments(site, server, tmp_path), "--collector", server.url, "--phone"
        assert play("sharing", *start) == [True, False]


def test_the_app_that_the_demo_opens_answers_its_experiment_to_its_collector(play, tmp_path, monkeypatch):
    sent = []

    def show_app(start, page_url):
        sent.append(play("experiment", *start))
        with urllib.request.urlopen(page_url) as page:
            assert "From 1 device," in page.read().decode()
        return True

    monkeypatch.setattr("tacitrec_server.commands.demo._show_app", show_app)
    events, _ = generate(users=12, items=120, ring=0).write(tmp_path)
    assert main(["demo", "--data", str(events), "--dir", str(tmp_path / "demo")]) == 0
    (inbox,), (body,) = tmp_path.glob("demo/*/inbox"), sent
    assert bit_counts(inbox, "demo-1") == (1 - body["bit"], body["bit"]) and not list(contributions(inbox))


def test_a_reaction_that_cannot_be_stored_is_not_shown_as_stored(play, tmp_path):
    bundle = tmp_path / "one.bundle"
    bundle.write_bytes(tiny_bundle())
    (message,) = play("unwritable", "--fallback", bundle, "--data-dir", bundle / "data", "--phone")
    assert message.startswith("That wasn’t saved")
