"""An update laid over a large catalog gives what the same update gives when both are small."""

import tracemalloc
from dataclasses import replace
from unittest.mock import patch

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from bundles import tags_contents
from tacitrec import Bundle, Ranker
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.columns import distinct, take
from tacitrec_shared.format.parts import CatalogState

IDS = ["", "a", "b", "c", "é", "𝄞", "a\0", "x" * 300]
CELL = st.sampled_from([None, True, 1.0, 2.5, "", "ÿ", ("x", "y")])
ROW = st.tuples(st.sampled_from(IDS), st.sampled_from([(), ("x",)]), st.sampled_from([None, 5.0]), CELL, CELL)
SIDE = st.tuples(st.dictionaries(st.sampled_from(IDS), ROW), st.sets(st.sampled_from("pq")))
EMPTY = {"titles": "", "tags": (), "expires": None, "p": None, "q": None}


def catalog(rows, names):
    cells = {name: [row[n] for row in rows.values()] for n, name in enumerate(EMPTY)}
    return Catalog(list(rows), *list(cells.values())[:3], {name: cells[name] for name in sorted(names)})


def columns(of):
    return {"titles": of.titles, "tags": of.tags, "expires": of.expires, **of.columns}


def packed(small):
    with patch("tacitrec_shared.format.catalog.SMALL", 0):
        return Catalog.from_columns(*small.to_columns())


@settings(max_examples=60)
@given(st.lists(SIDE, min_size=2, max_size=3), st.sampled_from([0, 50]))
def test_every_way_of_reading_a_patched_catalog_gives_the_merged_rows(sides, search_cost):
    expected = {}
    for side in sides:
        for row, item_id in enumerate(side[0]):
            cells = {name: column[row] for name, column in columns(catalog(*side)).items()}
            expected[item_id] = expected.get(item_id, EMPTY) | cells
    with patch("tacitrec_shared.format.row_index.SEARCH_COST", search_cost):
        base = merged = packed(catalog(*sides[0]))
        for side in sides[1:]:
            merged = merged.with_rows(packed(catalog(*side)))
        ids = list(expected)
        assert merged.ids == ids
        rows = [ids.index(each) if each in ids else -1 for each in IDS]
        assert merged.rows_of(IDS).tolist() == [merged.row_of().get(each, -1) for each in IDS] == rows
        assert dict(merged.row_of()) == {each: row for row, each in enumerate(ids)}
    for name, column in columns(merged).items():
        wanted = [row[name] for row in expected.values()]
        values, codes = distinct(column)
        assert take(values, codes) == wanted
        assert set(codes.tolist()) == set(range(len(values)))
        assert len(set(map(repr, values))) == len(values)
        by_row = [column[row] for row in range(-len(ids), 0)]
        for found in (list(column), by_row, column[::-1][::-1], take(column, np.arange(len(ids)))):
            assert repr(found) == repr(wanted)
        assert columns(merged.select(IDS))[name] == [expected.get(each, EMPTY)[name] for each in IDS]
    unpacked = merged.take(np.arange(len(ids)))
    assert base.changed_rows(merged).tolist() == base.changed_rows(unpacked).tolist()


def test_a_few_changed_rows_leave_a_large_catalog_packed_and_reach_the_page():
    ids = [f"item {n}" for n in range(20_000)]
    base = packed(replace(Catalog.of_ids(ids), titles=ids))
    contents = tags_contents(dict.fromkeys(ids, ()), catalog=base)
    rows = Catalog(["new", "item 7"], ["New", "Seven"], [("x",), ()], [None, None], {"price": [1.0, 2.0]})
    tracemalloc.start()
    bundle = Bundle("b", CatalogState(base.with_rows(rows)).applied(contents))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 32 * len(ids)  # four bytes a row for each changed column, and no text
    page = Ranker(bundle).recommend([], mode="quality", where={"price": {"min": 1}})
    assert {each.title for each in page} == {"New", "Seven"}
    assert bundle.item("item 8").columns == {"price": None}


def test_the_last_of_an_ids_rows_wins():
    twice = replace(Catalog.of_ids(["n", "m", "n"]), titles=["1", "2", "3"])
    assert Catalog.of_ids(["a"]).with_rows(twice).titles == ["", "3", "2"]
