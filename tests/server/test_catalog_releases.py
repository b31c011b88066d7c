"""Catalog updates, from the operator's file to the device's page."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from sites import TAGS, catalog_of, files_of, make_site, tiny_bundle
from tacitrec import Event, Ranker, Recommender, Updater
from tacitrec_server import release
from tacitrec_server.commands._main import main
from tacitrec_shared.format.catalog import Catalog

SHOP = catalog_of(
    {"tea": "drink", "cake": "sweet", "pie": "sweet"},
    price=[2.0, 4.0, 5.0],
    size=["S", "M", "10"],
    nuts=[False, True, False],
)


@pytest.fixture
def site(tmp_path):
    return make_site(tmp_path, "one")


@pytest.fixture
def shop(tmp_path):
    return make_site(
        tmp_path, tiny_bundle("shop", replace(SHOP, tags=[("drink",), ("salt, fat",), ("sweet",)]))
    )


@pytest.fixture
def change(tmp_path, capsys):
    """Run `tacitrec catalog` on a file with this text. Gives the exit code and all that it printed."""

    def command(text, *flags):
        (tmp_path / "items.csv").write_text(text or "")
        places = ["--site", str(tmp_path / "site"), "--keys", str(tmp_path / "site-keys")]
        code = main(["catalog", *[str(tmp_path / "items.csv")] * bool(text), *map(str, flags), *places])
        return code, "".join(capsys.readouterr())

    return command


def ids(page):
    return [item.item_id for item in page]


def shown(site, tmp_path, now=None):
    """Every item that a device can be shown after an update and a restart."""
    site.device(tmp_path / "data").update(site.folder)
    return set(ids(Ranker(Updater(tmp_path / "data", None).current()).recommend([], 1000, now=now)))


def test_each_entry_of_a_changed_cell_can_be_asked_for(shop, change, tmp_path):
    assert change('id,size\ntea,"S, XL"\n')[0] == 0
    ranker = Ranker(shop.device(tmp_path / "data").update(shop.folder))
    assert ids(ranker.recommend([], 5, where={"size": "XL"})) == ["tea"]


def test_a_file_changes_only_the_cells_that_it_has(shop, change, tmp_path):
    code, output = change('id,Price,size,tags\ntea,2.5,,\nbun,1,1.50,"salt, fat"\npie,,12,\n')
    assert code == 0 and "1 added, 2 changed, 0 withdrawn" in output
    bundle = shop.device(tmp_path / "data").update(shop.folder)
    assert bundle.item_ids == ("tea", "cake", "pie", "bun")
    tea, bun = bundle.item("tea"), bundle.item("bun")
    assert (tea.title, tea.tags, tea.columns) == (
        "TEA",
        ("drink",),
        {"price": 2.5, "size": "S", "nuts": False},
    )
    assert (bun.tags, bun.columns) == (("salt, fat",), {"price": 1, "size": "1.50", "nuts": None})
    assert release.current_bundle(shop.folder).item("bun") == bun


def test_a_value_of_the_wrong_kind_is_refused(shop, change):
    before = files_of(shop.folder)
    code, output = change("id,nuts\ntea,no\npie,traces\n")
    assert code == 1 and "'traces'" in output and "'nuts'" in output
    assert files_of(shop.folder) == before


def test_the_same_file_again_publishes_nothing(shop, change):
    change("id,title\nbun,Bun\n", "--withdraw", "tea")
    before = files_of(shop.folder)
    assert (
        "version 1: 0 added, 0 changed, 0 withdrawn" in change("id,title\nbun,Bun\n", "--withdraw", "tea")[1]
    )
    assert files_of(shop.folder) == before


def test_a_whole_catalog_hides_what_it_leaves_out_until_it_lists_it_again(shop, change, tmp_path):
    change("id,price\ntea,\ncake,3\n", "--whole", "--withdraw", "cake")
    assert shown(shop, tmp_path) == {"tea"}
    tea = release.current_bundle(shop.folder).item("tea")
    assert (tea.title, tea.tags, tea.columns["price"], tea.columns["size"]) == ("TEA", ("drink",), None, "S")
    assert "Still withdrawn" in change("id,price\ntea,1\ncake,3\npie,5\n", "--whole")[1]
    assert shown(shop, tmp_path) == {"tea", "pie"}


def test_lists_of_ids_withdraw_and_restore(shop, change, tmp_path):
    (tmp_path / "ids.txt").write_text("tea\ncake\ntypo\n")
    assert "no release has the item 'typo'" in change(None, "--withdraw-file", tmp_path / "ids.txt")[1]
    assert shown(shop, tmp_path) == {"pie"}
    assert "2 restored" in change(None, "--restore-file", tmp_path / "ids.txt")[1]
    assert shown(shop, tmp_path) == {"tea", "cake", "pie"}


def test_a_device_that_missed_updates_needs_only_the_last(site, tmp_path):
    before, fetched = shown(site, tmp_path), []
    for n in range(3):
        site.catalog(catalog_of({f"new-{n}": "jazz"}), withdraw=[f"jazz-{n}"])
    device = site.device(tmp_path / "data", on_request=lambda url, _: fetched.append(url))
    assert device.update(site.folder).item_ids[30:] == ("new-0", "new-1", "new-2")
    assert [url.rsplit(".")[-1] for url in fetched if "/targets/" in url] == ["parts", "items"]
    assert shown(site, tmp_path) ^ before == {f"{name}-{n}" for name in ("new", "jazz") for n in range(3)}


def test_an_article_five_minutes_old_reaches_people_who_like_its_tags(site, tmp_path):
    site.catalog(catalog_of({"fresh": "jazz"}))
    ranker = Ranker(site.device(tmp_path / "data").update(site.folder))
    for tag in TAGS:
        page = ranker.recommend([Event(f"{tag}-{n}", "like") for n in range(3)], 8, mode="accurate")
        assert ("fresh" in ids(page)) == (tag == "jazz")


@pytest.mark.parametrize("how", ["catalog", "publish"])
def test_pages_stay_personal_when_nine_tenths_of_the_catalog_is_replaced(site, tmp_path, how):
    overnight = catalog_of({f"{tag}-{n}": tag for tag in TAGS for n in range(9, 19)})
    with Recommender(tmp_path / "data", trusted_root=site.root) as recommender:
        recommender.update(site.folder)
        for n in range(3):
            recommender.record(f"vegan-{n}", "like")
        if how == "catalog":
            assert site.catalog(overnight, whole=True).withdrawn == 27
        else:
            site.publish(tiny_bundle("two", overnight))
        recommender.update(site.folder)
        page = recommender.recommend(5, mode="accurate")
    assert page.personalized and len(page) == 5 and set(ids(page)) <= set(overnight.ids[20:])


def test_a_withdrawn_item_is_gone_from_every_way_of_ranking(site, tmp_path):
    def offered():
        bundle = site.device(tmp_path / "data").update(site.folder)
        ranker = Ranker(bundle)
        histories = [], [Event("jazz-1", "like")], [Event("unknown", "like")]
        pages = [ranker.recommend(history, 99, mode=mode) for history in histories for mode in bundle.modes]
        pages += [
            ranker.similar("jazz-1", 99),
            ranker.ask([], 99),
            ranker.recommend([], candidates=["jazz-0"]),
        ]
        return {"jazz-0" in ids(page) for page in pages}

    assert offered() == {True}
    site.catalog(withdraw=["jazz-0"])
    assert offered() == {False}


def test_an_item_expires_on_the_device_with_no_further_update(site, tmp_path):
    now = datetime.now(UTC)
    site.catalog(replace(catalog_of({"jazz-0": ""}), expires=[(now + timedelta(1)).timestamp()]))
    assert shown(site, tmp_path, now) - shown(site, tmp_path, now + timedelta(2)) == {"jazz-0"}


def test_a_withdrawal_outlasts_rollouts_rollbacks_and_new_bundles(site, tmp_path):
    site.publish("two")
    site.publish("three", rollout=0.01)
    (tmp_path / "data/releases").mkdir(parents=True)
    (tmp_path / "data/releases/rollout.seed").write_text("outside the rollout")
    site.catalog(withdraw=["jazz-0"])
    for step, label in (
        (lambda: None, "two"),
        (lambda: site.publish("three"), "three"),
        (lambda: site.rollback(to=1), "one"),
        (lambda: site.publish("four"), "four"),
    ):
        step()
        assert "jazz-0" not in shown(site, tmp_path)
        assert Updater(tmp_path / "data", None).current().card["label"] == label
    site.catalog(restore=["jazz-0"])
    assert "jazz-0" in shown(site, tmp_path)


def test_after_a_rollback_a_repriced_new_item_still_has_its_other_cells(shop, change):
    shop.publish(tiny_bundle("two", catalog_of({"bun": "sweet"}, price=[1.0], nuts=[True])))
    change("id,price\nbun,2\n")
    shop.rollback()
    bun = release.current_bundle(shop.folder).item("bun")
    assert (bun.title, bun.tags, bun.columns) == ("BUN", ("sweet",), {"price": 2, "size": None, "nuts": True})


def test_a_rollback_keeps_the_newer_catalog_and_none_of_its_new_columns(shop, tmp_path):
    cells = {"price": [2.0, 5.0, 1.0], "nuts": [False, True, False], "cost": [1.0] * 3}
    shop.publish(tiny_bundle("two", catalog_of({"tea": "drink", "pie": "sweet", "bun": "sweet"}, **cells)))
    for to, label in ((1, "shop"), (2, "two"), (1, "shop")):
        shop.rollback(to=to)
        live = release.current_bundle(shop.folder)
        assert (live.card["label"], shown(shop, tmp_path)) == (label, {"tea", "pie", "bun"})
        assert live.item("pie").columns["nuts"] and ("cost" in live.item("pie").columns) == (label == "two")


@pytest.mark.parametrize(
    ("ids", "rollout"), [(["jazz-0"], 100), ([f"other-{n}" for n in range(30)], 100), (["jazz-0"], 5)]
)
def test_a_rollback_undoes_a_cut_catalog_another_shops_and_a_rollouts(site, tmp_path, ids, rollout):
    before = shown(site, tmp_path)
    site.publish(tiny_bundle("slip", catalog_of(dict.fromkeys(ids, "jazz"))), rollout=rollout)
    site.rollback()
    assert shown(site, tmp_path) == before


@pytest.mark.parametrize("card", [{}, {"epsilon": 4, "delta": 1e-5, "items_from_events": True}])
def test_a_rollback_to_a_private_list_of_items_keeps_none_that_one_person_had(tmp_path, card):
    site = make_site(tmp_path, tiny_bundle("private", Catalog.of_ids("ab"), epsilon=4, delta=1e-5))
    site.publish(tiny_bundle("slip", Catalog.of_ids("abz"), **card))
    site.rollback()
    assert list(release.current_bundle(site.folder).item_ids) == ["a", "b"]


def test_a_rollback_with_no_items_file_brings_back_the_items_that_the_later_model_lost(tmp_path):
    site = make_site(tmp_path, tiny_bundle("good", Catalog.of_ids("abcde"), epsilon=4, delta=1e-5))
    site.publish(tiny_bundle("worse", Catalog.of_ids("abc"), epsilon=4, delta=1e-5))
    site.rollback()
    assert shown(site, tmp_path) == set("abcde")


def test_an_update_hides_an_item_that_has_become_a_draft_until_it_is_active(shop, change, tmp_path):
    assert change("id,title,status\npie,Pie,draft\nbun,Bun,draft\n")[0] == 0
    assert shown(shop, tmp_path) == {"tea", "cake"} and not release.current_bundle(shop.folder).item("bun")
    change("id,title,status\ntea,Tea,archived\npie,Pie,active\n")
    assert shown(shop, tmp_path) == {"cake", "pie"}


def test_a_stock_count_that_an_update_gives_is_not_published(shop, change):
    change("id,stock\ntea,plenty\n")
    change("id,stock\npie,17\n")
    assert release.current_bundle(shop.folder).item("pie").columns["stock"] == "1"


def test_publishing_warns_when_the_bundle_undoes_a_catalog_update(shop, change):
    change("id,nuts\npie,yes\n")
    said = []
    shop.publish(tiny_bundle("stale", SHOP), progress=said.append)
    assert len(said) == 1 and "'pie'" in said[0]
    change("id,nuts\npie,yes\n")
    fresh = replace(SHOP, columns={**SHOP.columns, "nuts": [False, True, True]})
    shop.publish(tiny_bundle("fresh", fresh), progress=said.append)
    assert len(said) == 1


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("id,price\nsku-1,2\nsku-2,3\n", ["--whole"], "would hide every item"),
        (None, ["--withdraw", "TEA"], "it has 'tea'"),
    ],
)
def test_a_slip_in_the_ids_publishes_nothing(shop, change, text, flags, message):
    before = files_of(shop.folder)
    code, output = change(text, *flags)
    assert code == 1 and message in output
    assert files_of(shop.folder) == before


@pytest.mark.parametrize("gone_by", ["a whole file", "a new bundle"])
def test_an_item_that_left_the_items_file_does_not_come_back_by_any_other_path(
    shop, change, tmp_path, gone_by
):
    change(None, "--withdraw", "cake")
    if gone_by == "a whole file":
        change("id,price\ntea,2\npie,5\n", "--whole")
    else:
        shop.publish(tiny_bundle("two", SHOP.select(["tea", "pie"])))
    change(None, "--restore", "cake")
    assert shown(shop, tmp_path) == {"tea", "pie"}
    assert "passing over the item 'cake'" in change("id,price\ncake,3\ntea,3\n")[1]
    assert shown(shop, tmp_path) == {"tea", "pie"}
    assert release.current_bundle(shop.folder).item("tea").columns["price"] == 3
    change("id,title,nuts\ncake,Cake,yes\n")
    assert shown(shop, tmp_path) == {"tea", "pie", "cake"}


def test_a_header_may_leave_out_the_columns_unit_but_not_change_it(tmp_path, change):
    site = make_site(tmp_path, tiny_bundle("shop", catalog_of({"tea": "drink"}, **{"Price (EUR)": [2.0]})))
    change("id,price\ntea,3\n")
    change("id,Price (USD)\ntea,4\n")
    assert release.current_bundle(site.folder).item("tea").columns == {"Price (EUR)": 3, "Price (USD)": 4}
