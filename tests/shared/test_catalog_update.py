from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from conformance.old_formats import catalog_json, update_bytes
from sites import catalog_of
from tacitrec import BundleError
from tacitrec_shared.format import archive
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.catalog_update import CatalogUpdate
from tacitrec_shared.format.site import ReleaseEntry, choose

ROW = st.tuples(
    st.sampled_from(["", "a", "é"]),
    st.sampled_from([(), ("x",), ("x", "y")]),
    st.sampled_from([None, 5.0]),
    st.sampled_from([None, 0.0, 2.5]),
)
ROWS = st.dictionaries(st.sampled_from("abcdefgh"), ROW)
PACKED = update_bytes(CatalogUpdate("b1", 3, catalog_of({"n": "jazz"}, price=[2.0]), frozenset({"old"})))


def catalog(rows):
    titles, tags, expires, prices = ([row[n] for row in rows.values()] for n in range(4))
    return Catalog(list(rows), titles, tags, expires, {"price": prices})


@given(ROWS, ROWS)
def test_an_update_replaces_rows_and_appends_the_rest(before, changes):
    packed = update_bytes(CatalogUpdate("b1", 1, catalog(changes), frozenset("a")))
    state = CatalogUpdate.from_bytes(packed, "b1", "update").state(catalog(before))
    assert (state.catalog, state.hidden) == (catalog(before | changes), {"a"})


def test_columns_that_only_one_side_has_are_kept():
    update = CatalogUpdate("b1", 1, catalog_of({"b": "", "c": ""}, size=["S", "M"]), frozenset())
    merged = update.state(catalog_of({"a": "", "b": ""}, price=[1.0, 2.0])).catalog
    assert merged.columns == {"price": [1.0, 2.0, None], "size": [None, "S", "M"]}


def test_an_update_to_another_bundle_is_refused():
    with pytest.raises(BundleError, match="made for the bundle 'b1'"):
        CatalogUpdate.from_bytes(PACKED, "b2", "update")


@given(st.integers(0, len(PACKED) - 1), st.binary(max_size=3))
def test_damage_is_refused_or_changes_nothing(at, junk):
    with suppress(BundleError):
        update = CatalogUpdate.from_bytes(PACKED[:at] + junk + PACKED[at + 1 :], "b1", "update")
        assert update_bytes(update) == PACKED


@pytest.mark.parametrize("withdrawn", [b'"abc"', b"[1]", b"{}"])
def test_withdrawals_must_be_a_list_of_ids(withdrawn):
    members = {"items.json": archive.to_json(catalog_json(Catalog.of_ids([]))), "withdrawn.json": withdrawn}
    with pytest.raises(BundleError, match="not a list of ids"):
        CatalogUpdate.from_bytes(
            archive.pack({"format": 1, "bundle_id": "b", "catalog_version": 1}, members), "b", "update"
        )


def test_a_device_takes_the_newest_release_that_it_reads_and_is_drawn_for():
    rollouts = [(1, 100), (1, 0), (1, 12.5), (4, 100)]
    entries = [
        ReleaseEntry(n, "ab", form, "0.1.0", share, 0, 0) for n, (form, share) in enumerate(rollouts, 1)
    ]
    assert [ReleaseEntry.from_json(entry.to_json() | {"later": 1}) for entry in entries] == entries
    assert [choose(entries, lambda _, at=at: at).number for at in (0, 12.4, 12.5, 99)] == [3, 3, 1, 1]
    assert choose(entries[3:], lambda _: 0) is None
