"""A catalog's columns, from the file to a device's filter: lists, expiry, and what is published."""

from dataclasses import replace
from datetime import UTC

import numpy as np
import pytest

from bundles import as_bundle, tags_contents
from tacitrec import Ranker
from tacitrec_server.data.options import ReadOptions
from tacitrec_server.data.read_catalog import read_catalog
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
    assert catalog.columns["allergen"][:3] == [("none",), None, ("nuts", "milk")]
    assert catalog.to_json()["columns"]["allergen"][:3] == ["none", None, "nuts|milk"]
    assert passing(catalog, allergen={"not": ["nuts"]}) == {"0", "1"}
    assert passing(catalog, allergen="nuts") == set("2345678")


def test_not_errs_toward_leaving_out_where_the_bundle_holds_the_list_as_written():
    catalog = of_column(["nutmeg, coconuts", None, *NUTTY, "milk/nuts", "Milk, eggs and nuts."])
    assert passing(catalog, x={"not": "nuts"}) == {"0", "1"}


def test_a_name_that_was_read_as_a_list_still_matches_whole_or_can_be_kept(read):
    columns = {"item": "ab", "artist": ["Earth, Wind & Fire", "Fire"]}
    assert passing(read(**columns), artist="Earth, Wind & Fire") == {"a"}
    assert read(options={"text": ["artist"]}, **columns).columns["artist"] == columns["artist"]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Description", ["Red, round", "42"]),
        ("note", ["A warm soup for cold days, with leeks", "Quick, cheap. Serves two", "Plain"]),
        ("released", ["May 5, 2024", "June 1, 2023"]),
        ("image", ["https://example.com/w_3,h_4/a.png", "logo@2x.png"]),
        ("details", ['{"a": 1, "b": 2}', "{6F9619FF-8B86}"]),
    ],
)
def test_prose_stays_text(read, header, cells):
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


def test_columns_of_people_are_left_out_unless_named(read):
    count, said = 20, []
    events = [*((n + 100, n) for n in range(count)), ("ana", 0), *((n, 0) for n in range(1, 10))]
    columns = {
        "item": range(count),
        "Customer ID": range(500, 500 + count),
        "InvoiceNo": range(count),
        "contact": ["Bo <bo@example.com>", *[""] * (count - 1)],
        "added": ["ana"] * count,
        "ref": [f"{n + 100}.0" for n in range(count)],
        "price": [n % 9 + 1 for n in range(count)],  # which are users' ids too
    }
    catalog = read(said, events, **columns)
    assert list(catalog.columns) == ["price"]
    assert "published: item, price" in said[1] and "'Customer ID'" in said[2]
    assert "expires, price\n" in as_text(sections("id", published(catalog)._contents))
    assert list(read(options={"publish": ["contact"]}, **columns).columns) == ["contact"]
    with pytest.raises(InputError, match="--publish names 'cost'"):
        read(options={"publish": ["cost"]}, **columns)


def test_the_id_is_the_column_that_matches_the_events(read):
    columns = {"book_id": [1, 2], "isbn": ["9.78014E+12", ""]}
    assert read(events=[("u", 1), ("u", 2)], **columns).ids == ["1", "2"]


def test_folding_keeps_every_tag_and_allergen(read):
    columns = {"item": "aab", "title": ["Pie", "", "Tea"], "tags": ["x", "y|x", ""], "price": ["", 4, 2]}
    catalog = read(options={"fold": True}, allergen=["milk", "nuts", "none"], **columns)
    assert (catalog.titles, catalog.tags) == (["Pie", "Tea"], [("x", "y"), ()])
    assert catalog.columns == {"allergen": [("milk", "nuts"), "none"], "price": [4, 2]}
