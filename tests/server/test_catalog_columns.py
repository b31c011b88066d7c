"""A catalog's columns, from the file to a device's filter: lists, expiry, and what is published."""

from dataclasses import replace
from datetime import UTC

import numpy as np
import pytest

from bundles import as_bundle, tags_contents
from tacitrec import Ranker
from tacitrec_server.data.options import ReadOptions
from tacitrec_server.data.read_catalog import CatalogFromEvents, read_catalog
from tacitrec_server.data.read_events import read_events
from tacitrec_server.errors import InputError
from tacitrec_server.release.card import as_text, sections
from tacitrec_shared.format.catalog import Catalog

NUTTY = ["nuts, milk", "milk;Nuts", '["nuts","milk"]', "['nuts']", "{milk,nuts}", "milk | nuts", "milk\nnuts"]


@pytest.fixture
def read(tmp_path):
    def read(said=None, events=None, options=None, **columns):
        def quoted(row):
            return ",".join('"' + str(cell).replace('"', '""') + '"' for cell in row) + "\n"

        rows = [columns, *zip(*columns.values(), strict=True)]
        (tmp_path / "items").write_text("".join(map(quoted, rows)), encoding="utf-8")
        if events:
            (tmp_path / "events").write_text("".join(map(quoted, [("user", "item"), *events])))
            events = read_events(tmp_path / "events")
        progress = ([] if said is None else said).append
        return read_catalog(tmp_path / "items", ReadOptions(**options or {}), progress, events)

    return read


def published(catalog):
    return as_bundle(tags_contents(dict.fromkeys(catalog.ids, ()), catalog=catalog))


def passing(catalog, **where):
    return {each.item_id for each in Ranker(published(catalog)).recommend([], 50, where=where)}


def of_column(cells):
    return replace(Catalog.of_ids(list(map(str, range(len(cells))))), columns={"x": cells})


def test_a_list_in_a_cell_is_a_list_however_it_is_written(read):
    catalog = read(item=range(9), allergen=["none", "", *NUTTY])
    assert catalog.columns["allergen"][:5] == ["none", None, "nuts, milk", "milk;Nuts", ("nuts", "milk")]
    assert passing(catalog, allergen={"not": ["nuts"]}) == {"0", "1"}
    assert passing(catalog, allergen="nuts") == set("2345678")


def test_not_errs_toward_leaving_out_where_the_bundle_holds_the_list_as_written():
    catalog = of_column(["nutmeg, coconuts", None, *NUTTY, "milk/nuts", "Milk, eggs and nuts."])
    assert passing(catalog, x={"not": "nuts"}) == {"0", "1"}


def test_unknown_allergens_fail_not_and_an_empty_cell_does_when_asked(read):
    catalog = read(item=range(6), allergen=["None", "[]", '["milk"]', "", "Unknown", "?"])
    assert passing(catalog, allergen={"not": "nuts"}) == {"0", "1", "2", "3"}
    assert passing(catalog, allergen={"not": ["nuts", None]}) == {"0", "2"}


def test_a_sale_does_not_show_in_the_stock_until_an_item_is_sold_out(read):
    headers = [
        "stock",
        "Variant Inventory Qty",
        "unitsInStock",
        "QTY",
        "on_hand",
        "Seats left",
        "Stock (Leeds)",
    ]
    for left in (17, 16):
        catalog = read(item="abcd", **dict.fromkeys(headers, (left, 0, -2, "")))
        assert catalog.columns == {header: [1, 0, 0, None] for header in headers}
    assert passing(catalog, stock={"min": 1}) == passing(catalog, stock=lambda count: count > 0) == {"a"}
    assert read(item="abc", stock=["17", "Only 3 left", "0"]).columns["stock"] == ["1", "Only 1+ left", "0"]
    assert read(options={"publish": ["stock"]}, item="a", stock=[17]).columns["stock"] == [17]
    assert read(options={"text": ["stock"]}, item="a", stock=[17]).columns["stock"] == ["17"]


def test_counts_of_what_people_did_are_published_only_if_named(read):
    counts = {
        name: [3] for name in ("Units sold", "total_sales", "viewCount", "Number of ratings", "Revenue")
    }
    counts["last_sold_at"] = ["2025-01-02"]
    others = {name: [12.0] for name in ("Sales price", "StockCode", "Min order quantity", "Pack quantity")}
    others |= {"Sold by": ["Shop 24"], "sold": [True], "Back in stock": ["2025-01-02"], "Stockholm": [5.0]}
    others |= {"Days left": [5.0], "Colours available": [3.0], "Status": ["Private"]}
    others["Availability"] = ["Ships in 3 days"]
    assert read(said := [], item="a", **counts, **others).columns == others and "Units sold" in said[-1]
    assert read(options={"publish": ["Units sold"]}, item="a", **counts).columns == {"Units sold": [3]}


def test_a_name_with_a_comma_matches_whole(read):
    assert passing(read(item="ab", artist=["Earth, Wind & Fire", "Fire"]), artist="Earth, Wind & Fire") == {
        "a"
    }


def test_dates_become_iso_so_that_they_compare_unless_they_are_kept_as_text(read):
    columns = {"item": "ab", "released": ["May 5, 2024", "June 1, 2023"]}
    assert read(**columns).columns["released"] == ["2024-05-05", "2023-06-01"]
    assert passing(read(**columns), released={"min": "2024-01-01"}) == {"a"}
    assert read(options={"text": ["released"]}, **columns).columns["released"] == columns["released"]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Description", ["Red, round", "42"]),
        ("note", ["A warm soup for cold days, with leeks", "Quick, cheap. Serves two", "Plain"]),
        ("title_de", ["Sir, You Are Being Hunted", "1984"]),
        ("author", ["Smith, Jo", "Lee; Kim | Park"]),
        ("image", ["https://example.com/w_3,h_4/a.png", "logo@2x.png"]),
        ("details", ['{"a": 1, "b": 2}', "{6F9619FF-8B86}"]),
    ],
)
def test_text_is_never_changed(read, header, cells):
    assert read(item=range(len(cells)), **{header: cells}).columns == {header: cells}


def test_numpy_numbers_filter_as_plain_ones():
    catalog = of_column([9.99, 10.0, 20.0])
    assert passing(catalog, x={"min": np.int64(10), "max": np.float32(19.5)}) == {"1"}
    assert passing(catalog, x={"max": np.float32(9.99)}) == passing(catalog, x=np.float32(9.99)) == {"0"}
    assert passing(catalog, x={"not": np.array([10, 20])}) == {"0"}


@pytest.mark.parametrize(
    "never",
    ["9999-12-31T23:59:59-05:00", "12/31/9999", "99991231", "253402300799", "253402300799000", "infinity"],
)
def test_the_year_9999_means_never(read, never):
    assert read(item="ab", expires=[never, "2030-01-01"]).expires == [None, 1893456000]


def test_a_bundle_published_with_an_expiry_past_the_calendar_still_serves():
    catalog = replace(Catalog.of_ids(["a", "b", "c"]), expires=[253402318799.0, -1e15, 1e300])
    bundle = published(catalog)
    assert bundle.item("a").expires is bundle.item("c").expires is None
    assert (bundle.item("b").expires.year, bundle.item("b").expires.tzinfo) == (2, UTC)
    assert passing(catalog) == {"a", "c"}


@pytest.mark.parametrize(
    ("header", "cells"),
    [("Customer ID", "56"), ("InvoiceNo", "12"), ("Billing Name", "AB"), ("to", ["Bo <bo@example.com>", ""])],
)
def test_beside_people_no_further_column_is_published_unless_named(read, header, cells):
    columns, said = {"item": "ab", header: cells, "note": ["Ring twice", ""], "price": [1, 2]}, []
    catalog = read(said, **columns)
    assert isinstance(catalog, CatalogFromEvents) and not catalog.columns
    assert said[1].endswith("published: item") and f"{header!r} names people" in said[2]
    catalog = read(options={"publish": ["price"]}, **columns)
    assert "expires, price\n" in as_text(sections("id", published(catalog)._contents))
    with pytest.raises(InputError, match="--publish names 'cost'"):
        read(options={"publish": ["cost"]}, **columns)


def test_a_column_that_holds_the_events_users_is_refused(read):
    with pytest.raises(InputError, match="'added' holds the events' users"):
        read(events=[("ana", "a")], item="ab", added=["ana", "ana"])


def test_customers_names_are_never_the_titles(read):
    columns = {"item": "ab", "Name": ["Ana Lee", "Bo Kim"]}
    assert read(options={"columns": {"user": "Name"}}, **columns).titles == ["", ""]
    with pytest.raises(InputError, match=r"'Name' holds the events' users\. Pass --column title="):
        read(events=[("Ana Lee", "a"), ("Bo Kim", "b")], **columns)


def test_the_id_is_the_column_that_matches_the_events_unless_one_person_would_decide(read):
    columns = {"book_id": [1, 2], "isbn": ["9.78014E+12", ""]}
    assert read(events=[("u", 1), ("v", 2)], **columns).ids == ["1", "2"]
    with pytest.raises(InputError, match="--column id=book_id"):
        read(events=[("u", 1), ("u", 2)], **columns)


def test_drafts_and_archived_products_are_left_out_with_their_variants(read):
    columns = {"Handle": "aabbcde", "Variant SKU": ["a1", "a2", "b1", "b2", "", "a1", "e1"]}
    columns["Title"] = ["Mug", "", "Secret", "", "Idea", "Copy of Mug", "Hidden"]
    columns["Status"] = ["active", "", "Draft", "", "draft", "archived", "active"]
    columns["Published"] = ["TRUE", "", "TRUE", "", "FALSE", "TRUE", "FALSE"]
    for fold in (False, True):
        catalog = read(said := [], options={"fold": fold}, **columns)
        assert (catalog.ids, catalog.titles) == (["a1", "a2"], ["Mug"] * 2) and "5 rows" in "".join(said)
    assert read(handle="aab", sku="xyz", status=["active"] * 3, published=["no", "", "yes"]).ids == ["z"]
    assert len(read(item="ab", published=[0, 1999], status=["ended", "sold"])) == 2
    assert len(read(options={"text": ["status"]}, item="ab", status=["archived", "draft"])) == 2


@pytest.mark.parametrize("ids", [{"Handle": "aabb"}, {"sku": ["a", "", "b", ""]}])
def test_the_further_rows_of_a_draft_are_not_folded_into_an_item(read, ids):
    options = {"fold": True, "columns": {"id": next(iter(ids))}}
    catalog = read(options=options, **ids, tags="wxyz", status=["active", "", "draft", ""])
    assert (catalog.ids, catalog.tags) == (["a"], [("w", "x")])


@pytest.mark.parametrize("published", [[1, -1, 2], ["true", "false", "NULL"], "tft"])
def test_an_odd_cell_does_not_publish_the_drafts(read, published):
    assert read(item="abc", published=published).ids == ["a", "c"]


def test_sizes_times_and_references_are_no_stock(read):
    others = {name: [30.0, 25.0] for name in ("serving_quantity", "available_at", "Inventory number")}
    others["quantity"] = ["500 g", "12 pieces"]
    assert read(item="ab", **others).columns == others
    catalog = read(item="ab", quantity=["500 g", "250 g"], stock=["12 kg", "0 kg"])
    assert catalog.columns == {"quantity": [500, 250], "stock": [1, 0]}


@pytest.mark.parametrize("names", [["Mug", "Cup"], ["Mug", "Mug"]])
def test_orders_are_no_catalog_until_the_operator_has_heard_what_that_publishes(read, names):
    with pytest.raises(InputError, match=r"one person alone bought.* file of your products.* --fold"):
        read(item="aa", Email=["a@example.com", "b@example.com"], **{"Product name": names})


def test_folding_keeps_every_tag_and_allergen(read):
    columns = {"item": "aab", "title": ["Pie", "", "Tea"], "tags": ["x", "y|x", ""], "price": ["", 4, 2]}
    columns["allergen"] = ["milk", "nuts", "none"]
    assert not read(options={"fold": True}, **columns).columns
    catalog = read(options={"fold": True, "publish": ["allergen", "price"]}, **columns)
    assert (catalog.titles, catalog.tags) == (["Pie", "Tea"], [("x", "y"), ()])
    assert catalog.columns == {"allergen": [("milk", "nuts"), "none"], "price": [4, 2]}
