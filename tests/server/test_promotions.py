"""The operator's pins and boosts, from their file to a device."""

from datetime import UTC, datetime

import pytest

from sites import catalog_of, files_of, make_site, tiny_bundle
from tacitrec import Ranker
from tacitrec_server import release
from tacitrec_server.commands._main import main
from tacitrec_server.web.app import create_app

TIMES = "start = 2020-01-01T00:00:00Z\nend = 2100-01-01T01:00:00+01:00\n"
PIN = f'[[promotion]]\n{TIMES}item = "vegan-7"\nposition = 1\n'
BOOST = f'[[promotion]]\n{TIMES}where = {{ tags = "crime" }}\nfactor = 3\n'
END = datetime(2100, 1, 1, tzinfo=UTC)


@pytest.fixture
def site(tmp_path):
    return make_site(tmp_path, "one")


def sign(site, text):
    path = site.folder.with_name("promotions.toml")
    path.write_text(text)
    return main(["catalog", "--promotions", str(path), "--site", str(site.folder), "--keys", str(site.keys)])


def top(site, **options):
    bundle = site.device(site.folder.with_name("device")).update(site.folder)
    page = Ranker(bundle).recommend([], 3, mode="accurate", **options)
    return [item.item_id + "*" * (item.reason.kind == "promoted") for item in page]


PLAIN, PROMOTED = ["jazz-0", "jazz-1", "jazz-2"], ["crime-0*", "vegan-7*", "crime-1*"]


def test_they_hold_from_their_start_to_their_end_under_the_apps_own_choices(site):
    assert not sign(site, PIN + BOOST)
    assert top(site) == top(site, now=datetime(2020, 1, 1, tzinfo=UTC)) == PROMOTED
    assert top(site, now=datetime(2019, 12, 31, tzinfo=UTC)) == top(site, now=END) == PLAIN
    assert top(site, promotions=False) == top(site, where={"tags": "jazz"}) == PLAIN
    assert top(site, pins={"jazz-9": 1}) == ["crime-0*", "jazz-9*", "vegan-7*"]
    site.catalog(withdraw=["vegan-7"])
    assert top(site) == ["crime-0*", "crime-1*", "crime-2*"]


def test_they_outlast_a_publish_a_rollback_and_a_repair_until_they_are_replaced(site):
    sign(site, PIN + BOOST)
    before = files_of(site.folder)
    sign(site, PIN + BOOST)
    assert files_of(site.folder) == before
    for change in (
        lambda: site.publish("two"),
        site.rollback,
        lambda: release.repair(site.folder, site.keys),
    ):
        change()
        assert top(site) == PROMOTED
    sign(site, "")
    assert top(site) == PLAIN


def test_one_that_a_later_release_cannot_use_is_passed_over(tmp_path):
    site = make_site(tmp_path, tiny_bundle(catalog=catalog_of({"vegan-7": "", "b": ""}, price=[1, 2])))
    assert not sign(site, PIN + BOOST.replace('tags = "crime"', "price = { min = 2 }"))
    site.publish(tiny_bundle(catalog=catalog_of(dict.fromkeys(PLAIN, "jazz"))))
    assert top(site) == PLAIN


def test_the_preview_shows_them_with_the_shelves_and_a_tag_filter(site):
    sign(site, PIN + BOOST)
    client = create_app(site.folder, page=True).test_client()
    html = client.get("/?like=jazz-0&like=jazz-1").text
    assert "VEGAN-7, pinned to place 2" in html and "running" in html and ">Promoted<" in html
    assert "Goes with JAZZ-" in html and "You liked this before" in html
    pages = client.get("/?tag=jazz").text.partition('id="mode-')[2].partition('id="promotions"')[0]
    assert "JAZZ-3" in pages and "VEGAN" not in pages and "CRIME" not in pages
    assert "<i>" not in client.get("/?tag=<i>").text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("item,position", "is not TOML"),
        (PIN.replace("[[promotion]]", "[promotion]"), "[[promotion]]"),
        (PIN.replace("position", "place"), "no field 'place'"),
        (PIN.replace("00:00:00Z", "00:00:00"), "start must be a time with a zone"),
        (PIN.replace("2100", "2019"), "end must come after"),
        (PIN.replace("= 1\n", "= -1\n"), "position must be"),
        (PIN.replace('"vegan-7"', "7"), "in quotes"),
        (PIN.replace("vegan-7", "vegan-77"), "the catalog lacks"),
        (PIN + "factor = 2\n", "either an item"),
        (PIN + BOOST.replace("= 3", "= 0"), "promotion 2: factor must be"),
        (BOOST.replace("tags", "brand"), "no column 'brand'"),
        (BOOST.replace('"crime"', "2020-01-01"), "promotion 1"),
        (PIN * 1001, "the limit is 1,000"),
    ],
    ids=range(13),
)
def test_a_slip_is_named_and_signs_nothing(site, capsys, text, cause):
    before = files_of(site.folder)
    assert sign(site, text) == 1
    assert cause in capsys.readouterr().err and files_of(site.folder) == before


def test_one_that_will_do_nothing_gets_a_warning(site, capsys):
    sign(site, BOOST.replace("crime", "crimes") + PIN.replace("2100", "2021"))
    said = capsys.readouterr().err
    assert "promotion 1 applies to no item" in said and "promotion 2 has already ended" in said
