"""Format 2's catalog, both as a small one is read, into lists, and as a large one is, cell by cell."""

import json
from contextlib import suppress
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bundles import as_bundle, tags_contents
from conformance.old_formats import catalog_json
from tacitrec import Bundle, BundleError, Event, Ranker
from tacitrec_shared.format import archive
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.columns import PackedColumn
from tacitrec_shared.format.contents import parse_contents

TEXT = st.text(max_size=3) | st.sampled_from(["", "\0", "é|𝄞", "x" * 300])
NUMBER = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(2**33), 2**33).map(
    lambda n: n / 100
)
LIST = st.lists(TEXT, max_size=3).map(tuple)
MIXED = st.one_of(st.sampled_from([None, False, True, 0.0, 1.0]), NUMBER, TEXT, LIST)
SHOP = Catalog(
    ["pear", "apple", "é", "nut bar"],
    ["Pear", "", "Éclair", "Nut bar"],
    [("fruit",), ("fruit",), (), ("snack", "sweet")],
    [None, 4e9, 5.0, None],
    {"price": [0.5, 0.45, 3.2, 9.99], "has": [None, ("none",), ("egg", "milk"), ("milk", "nuts")]},
)


def contents_of(catalog, **changes):
    return tags_contents(dict.fromkeys(catalog.ids, ()), catalog=catalog, **changes)


def packed(catalog, large):
    with patch("tacitrec_shared.format.catalog.SMALL", 0 if large else 10**6):
        return contents_of(catalog).to_bytes()


@st.composite
def catalogs(draw):
    ids = draw(st.lists(TEXT, unique=True, max_size=6))

    def column(cells):
        return draw(st.lists(cells, min_size=len(ids), max_size=len(ids)))

    columns = {"mixed": column(MIXED), "2024": column(NUMBER), "": column(TEXT)}
    return Catalog(ids, column(TEXT), column(LIST), column(st.none() | st.floats(0, 4e9)), columns)


@given(catalogs(), st.booleans())
def test_every_cell_comes_back_with_its_type(catalog, large):
    read = parse_contents(packed(catalog, large), "")[1].catalog
    assert read == catalog
    assert isinstance(read.titles, PackedColumn) == (large and bool(catalog))
    for name, cells in catalog.columns.items():
        one_by_one = [read.columns[name][row] for row in range(len(cells))]
        assert one_by_one == cells
        assert list(map(type, one_by_one)) == list(map(type, read.columns[name])) == list(map(type, cells))


def test_a_large_catalog_finds_each_id_by_search_and_then_by_dictionary():
    ids = [f"{prefix}{n}" for n in range(250) for prefix in ("", "é", "𝄞", "\uffee")]
    data = packed(Catalog.of_ids(ids), large=True)
    for asked in (ids[:8], ids[-8:], ids):
        row_of = parse_contents(data, "")[1].catalog.row_of()
        assert [row_of.get(each, -1) for each in ("", "5x", "\U0010ffff", "\ud800", 5)] == [-1] * 5
        assert [ids[row_of.get(each)] for each in asked] == asked


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize(
    "where",
    [
        None,
        {"has": "milk"},
        {"has": {"not": "nuts"}},
        {"has": lambda text: "NUTS" in text.upper()},
        {"price": {"min": 0.5, "max": 9.99}},
        {"tags": "sweet"},
    ],
)
def test_apps_see_the_same_items_and_pages_as_before_packing(large, where):
    old, new = Bundle("", contents_of(SHOP)), Bundle(*parse_contents(packed(SHOP, large), ""))
    assert list(map(new.item, new.item_ids)) == list(map(old.item, SHOP.ids))
    assert new.item("nut bar").columns["has"] == "milk|nuts"
    pages = [Ranker(each).recommend([], where=where, mode="quality") for each in (old, new)]
    listed = [[(item.item_id, item.title, item.tags) for item in page] for page in pages]
    assert listed[0] == listed[1] != []


def test_many_columns_fit():
    catalog = replace(SHOP, columns={f"c{n}": [n + 0.5] * 4 for n in range(300)})
    assert as_bundle(contents_of(catalog)).item("é").columns["c299"] == 299.5


def spoiled(large, change):
    """With its hashes made right again."""
    _, manifest, members = archive.unpack(packed(SHOP, large))
    data = bytearray(members["catalog.bin"])
    change(manifest["catalog"], data)
    return archive.pack(manifest, members | {"catalog.bin": bytes(data)})


def put(column, array, *values):
    def change(described, data):
        dtype, offset, _ = described[column][array] if array else described[column]
        raw = np.array(values, dtype).tobytes()
        data[offset : offset + len(raw)] = raw

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (put("ids", "text", 0xFF), "utf-8"),
        (put("ids", "lengths", 4, 6, 1), "inside a character"),
        (put("ids", "lengths", 5), "do not add up"),
        (put("tags", "codes", 200), "a value that it lacks"),
        (put("tags", "members", 200), "a value that it lacks"),
        (put("tags", "codes", 0), "right type"),
        (put("order", None, 0, 1, 1, 1), "order is wrong"),
        (put("order", None, 99), "order does not fit"),
        (lambda described, _: described.update(items=3), "4 cells"),
        (lambda described, _: described.update(columns=described["columns"] * 50), "overlap"),
    ],
)
def test_an_unsound_catalog_is_refused_on_opening(change, message):
    with pytest.raises(BundleError, match=message):
        parse_contents(spoiled(True, change), "")


@pytest.mark.parametrize("large", [False, True])
def test_a_repeated_id_is_refused(large):
    with pytest.raises(BundleError, match="repeats an id"):
        parse_contents(packed(Catalog.of_ids(["a", "b", "a"]), large), "")


def test_a_small_file_cannot_stand_for_gigabytes_of_text():
    catalog = replace(Catalog.of_ids(list(map(str, range(2000)))), titles=["x" * 10**6] * 2000)
    with pytest.raises(BundleError, match="would take more than"):
        parse_contents(packed(catalog, False), "")


@settings(max_examples=300)
@given(st.booleans(), st.data())
def test_well_hashed_damage_is_refused_or_serves(large, drawn):
    def change(described, data):
        if drawn.draw(st.booleans()):
            data[drawn.draw(st.integers(0, len(data) - 1))] = drawn.draw(st.integers(0, 255))
            return
        holder = drawn.draw(
            st.sampled_from([described, described["ids"], described["tags"], *described["columns"]])
        )
        key = drawn.draw(st.sampled_from(list(holder)))
        if isinstance(holder[key], list) and drawn.draw(st.booleans()):
            holder, key = holder[key], drawn.draw(st.integers(0, len(holder[key]) - 1))
        holder[key] = drawn.draw(st.sampled_from([None, True, -8, 0, 1, 8, 2**70, 0.5, "<f8", "|O", [], {}]))

    bundle = None
    with suppress(BundleError):
        bundle, contents = parse_contents(spoiled(large, change), "")
    if bundle:
        bundle = Bundle(bundle, contents)
        assert [bundle.item(each).item_id for each in bundle.item_ids] == list(contents.catalog.ids)
        for name in ("tags", *contents.catalog.columns):
            page = Ranker(bundle).recommend([Event("pear", "like")], where={name: {"not": None}})
            assert all(item.reason.text for item in page)
        json.dumps(catalog_json(contents.catalog), allow_nan=False)
