"""The `damaged` part of a case file: small files that a reader must refuse, and a few that it must not."""

import base64
import hashlib
import io
import json
import struct
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from conformance.made_up import made_up
from conformance.sites_publisher import FORMAT_1_CATALOG, small_bundle, small_contents, small_update
from tacitrec._update.installed import assemble
from tacitrec_shared.errors import BundleError
from tacitrec_shared.format import archive
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.tables import Table

Case = tuple[str, bytes, str | None]  # a name, a file, and words of the error, or None for a sound file
_CENTRAL = b"PK\x01\x02"  # starts an entry of a zip's directory


def cases(bundle: Path, seed: int) -> list[dict[str, Any]]:
    """They are the same for any bundle and seed."""
    base = _text(small_bundle(1)[1])
    bundles = [*_containers(), *_manifests(), *_tables(), *_channels(), *_catalogs()]
    return [
        *(
            {"name": name, "bundle": _text(data), "update": None, "says": says}
            for name, data, says in bundles
        ),
        *(
            {"name": name, "bundle": base, "update": _text(data), "says": says}
            for name, data, says in _updates()
        ),
    ]


def differences(bundle: Path, cases: list[Mapping[str, Any]]) -> Iterator[str]:
    for case in cases:
        try:
            assemble(
                {
                    part: base64.b64decode(case[part])
                    for part in ("bundle", "update")
                    if case[part] is not None
                }
            )
        except BundleError as error:
            if case["says"] is None or case["says"] not in str(error):
                yield f"{case['name']}: {error}"
        else:
            if case["says"] is not None:
                yield f"{case['name']}: it was accepted"


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _edited(packed: bytes, changes: Mapping[str, Any], members: Mapping[str, bytes] | None = None) -> bytes:
    """With these values in the manifest, by dotted path, and these members. The hashes are right."""
    _, manifest, old = archive.unpack(packed)
    for path, value in changes.items():
        *parents, last = path.split(".")
        place = manifest
        for parent in parents:
            place = place[parent]
        place[last] = value
    return archive.pack(manifest, {**old, **(members or {})})


def _zipped(members: Mapping[str, bytes], method: int = zipfile.ZIP_STORED) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as zipped:
        for name, data in members.items():
            zipped.writestr(zipfile.ZipInfo(name), data, method)
    return packed.getvalue()


def _claiming(packed: bytes, size: int) -> bytes:
    """The zip's directory gives this as its last member's size."""
    at = packed.rindex(_CENTRAL) + 24
    return packed[:at] + struct.pack("<I", size) + packed[at + 4 :]


def _containers() -> Iterator[Case]:
    good = small_bundle(1)[1]
    _, manifest, members = archive.unpack(good)
    whole = {archive.MANIFEST: archive.to_json(manifest), **members}
    stored = _zipped(whole)
    yield "stored members", stored, None
    yield "a comment on the zip", good[:-2] + b"\x02\x00hi", None
    yield "a member of a later version", _edited(good, {"later": 1}, {"later.bin": b""}), None
    yield "an empty file", b"", "damaged"
    yield "half a file", good[: len(good) // 2], "damaged"
    yield "no manifest", _zipped(members), "damaged"
    yield "a flipped bit in the manifest", stored.replace(b"90.0", b"80.0"), "damaged"
    yield "a manifest that is a list", _zipped(whole | {archive.MANIFEST: b"[]"}), "damaged"
    yield "a changed member", _zipped(whole | {"tags.json": b'["x"]'}), "does not match its hash"
    yield (
        "a member that is not listed",
        _zipped(whole | {"more.bin": b""}),
        "not those that its manifest lists",
    )
    yield "a path for a name", _edited(good, {}, {"../a.bin": b""}), "forbidden name"
    twice = _zipped(whole | {"tagz.json": b"[]"}).replace(b"tagz.json", b"tags.json")
    yield "one name twice", twice, "two members of one name"
    yield "bzip2", _zipped(whole, zipfile.ZIP_BZIP2), "other than deflate"
    yield "too many members", _zipped({f"{number}": b"" for number in range(257)}), "257 members"
    yield "a zip bomb", _claiming(good, 2**29), "past the limit"
    zeros = manifest | {"sha256": manifest["sha256"] | {"zeros.bin": hashlib.sha256(bytes(8)).hexdigest()}}
    bomb = _zipped(
        whole | {archive.MANIFEST: json.dumps(zeros).encode(), "zeros.bin": bytes(2**20)},
        zipfile.ZIP_DEFLATED,
    )
    yield "a zip bomb that claims to be small", _claiming(bomb, 8), "damaged"


def _manifests() -> Iterator[Case]:
    good = small_bundle(1)[1]
    for path, value, says in [
        ("format", 4, "newer"),
        ("lowest_sdk", "0.10.0", "newer"),
        ("scorer", "later", "newer"),
        ("scorer", "constructor", "newer"),
        ("format", "2", "is not one"),
        ("scorer", "channels", "damaged"),
        ("scorer", "metacf", "damaged"),
        ("scorer", "sequence", "damaged"),
        ("learned", 4, "learned items"),
        ("learned", 1, "has the shape"),
        ("feedback.like", 9, "off the scale"),
        ("feedback.kind", "moods", "kind of feedback"),
        ("feedback.actions", {"view": 1e20}, "finite"),
        ("settings.half_life_days", 0, "half_life_days"),
        ("settings.reranking.variety", 2, "from 0 to 1"),
        ("settings.reranking.caps", {"toString": 1}, "the catalog lacks"),
        ("tables.quality.dtype", "<f8", "known type"),
        ("tables.quality.shape", [4], "damaged"),
        ("tables.quality.shape", [3, 1], "has the shape"),
        ("tables.quality.scale", 0, "out of range"),
        ("catalog.items", 4, "cells"),
        ("catalog.items", 5_000_001, "limit"),
        ("catalog.ids.text", ["|u1", 1, 3], "wrong place"),
        ("catalog.ids.text", ["|u1", 2**20, 3], "damaged"),
        ("catalog.ids.text", ["|u1", 8, 2], "do not add up"),
        ("catalog.expires.divisor", 3, "divisor"),
        ("catalog.order", ["|i1", 0, 3], "order"),
    ]:
        yield f"{path} is {json.dumps(value)}", _edited(good, {path: value}), says
    for items, values in ([3], [500]), ([0, 0], [2, 1]), ([0], [1001]), ([0], []):
        group = archive.to_json([{"name": "", "size": 9, "items": items, "values": values}])
        yield f"a group of {items} with {values}", _edited(good, {}, {"accounts.json": group}), "a group"


def _tables() -> Iterator[Case]:
    contents = small_contents()
    for name, kind, value in [
        ("half", Table.half, np.inf),
        ("single", Table.exact, np.nan),
        ("single", Table.exact, 2e6),
    ]:
        tables = {**contents.tables, "quality": kind(np.array([0, value, 0]))}
        yield f"{value} in {name} precision", replace(contents, tables=tables).to_bytes(), "not finite"
    for top in 2**16 - 1, 2**32 - 1:
        indexed = replace(contents, tables={**contents.tables, "rows": Table.indices(np.array([0, top]))})
        yield f"indices up to {top}", indexed.to_bytes(), None
    yield "indices with a scale", _edited(indexed.to_bytes(), {"tables.rows.scale": 2}), "out of range"
    npy = Table.exact(np.ones(3)).to_npy()
    unaligned = npy[:8] + bytes([npy[8] + 1, 0]) + npy[10:-13] + b" " + npy[-13:]
    yield "a table at an odd offset", _edited(small_bundle(1)[1], {}, {"quality.npy": unaligned}), None


def _channels() -> Iterator[Case]:
    contents = made_up(items=8, learned=6, placed=4, rank=2, links=2)
    tables, indices, exact = contents.tables, Table.indices, Table.exact
    starts, rows = tables["link_starts"].stored, tables["link_rows"].stored

    def changed(**changes: Table) -> bytes:
        return replace(contents, tables={**tables, **changes}).to_bytes()

    def placing(*shape: int) -> bytes:
        return changed(vectors=exact(np.ones(shape)), contexts=exact(np.ones(shape)))

    unlinked = changed(
        link_starts=indices(starts[:1]), link_rows=indices(rows[:0]), link_values=exact(rows[:0])
    )
    yield "channels: sound tables", changed(), None
    yield "channels: no links", unlinked, None
    yield "channels: no vectors", placing(0, 2), None
    yield "channels: a vector for an item that is not learned", placing(7, 2), "damaged"
    yield "channels: vectors with one axis", placing(4), "damaged"
    yield "channels: vectors with three axes", placing(4, 2, 1), "damaged"
    for name, table in tables.items():
        if name not in ("popularity", "quality"):
            others = {each: tables[each] for each in tables if each != name}
            yield f"channels: no {name}", replace(contents, tables=others).to_bytes(), "damaged"
            yield f"channels: too few {name}", changed(**{name: Table(table.stored[:-1])}), "damaged"
    for name, table, what in [
        ("link_starts", indices(starts[::-1]), "links that start in falling order"),
        (
            "link_starts",
            indices(np.pad(starts, (0, 8 - len(starts)), "edge")),
            "links from an unlearned item",
        ),
        ("link_starts", indices(starts[:0]), "no start of the links"),
        ("link_starts", exact(starts), "starts that are not indices"),
        ("link_rows", exact(rows), "rows that are not indices"),
        ("link_rows", indices(np.full(len(rows), 6)), "a link to an unlearned item"),
        ("constants", exact(np.array([0, 1, 1, 1, 1, 1])), "a floor of 0"),
    ]:
        yield f"channels: {what}", changed(**{name: table}), "damaged"


def _catalogs() -> Iterator[Case]:
    good = small_bundle(1)[1]
    _, manifest, members = archive.unpack(good)
    described = manifest["catalog"]

    def overwritten(array: list[Any], data: bytes) -> bytes:
        columns, at = members["catalog.bin"], array[1]
        return _edited(good, {}, {"catalog.bin": columns[:at] + data + columns[at + len(data) :]})

    yield "a repeated id", overwritten(described["ids"]["text"], b"aba"), "repeats an id"
    yield "a character split between ids", overwritten(described["ids"]["text"], "éc".encode()), "cut inside"
    for text in b"\xff", b"\xc0\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80":
        yield f"the bytes {text.hex()} in a title", overwritten(described["titles"]["text"], text), "damaged"
    yield "a code past the values", overwritten(described["tags"]["codes"], b"\x63"), "value that it lacks"
    yield "a member past the texts", overwritten(described["tags"]["members"], b"\x63"), "value that it lacks"
    yield "null for tags", overwritten(described["tags"]["codes"], b"\x00"), "right type"
    late = overwritten(described["expires"]["numbers"], struct.pack("<d", 1e12))
    yield "an expiry past the year 9999", late, "not a time"
    old, catalog = small_bundle(1, 1)[1], FORMAT_1_CATALOG
    for name, column, says in [
        ("ids", ["a", "b", "a"], "repeats an id"),
        ("ids", ["a", "b", 3], "right type"),
        ("titles", [""], "right type"),
        ("tags", [[], [], [1]], "the catalog"),
        ("columns", {"price": [1, 2, {}]}, "right type"),
        ("expires", [1e12, -1e12, None], None),
    ]:
        changed = {"catalog.json": archive.to_json(catalog | {name: column})}
        yield f"format 1: {name} is {json.dumps(column)}", _edited(old, {}, changed), says


def _updates() -> Iterator[Case]:
    good = small_update(small_bundle(1)[0], 1)
    counts = Table.half(np.ones((3, 3)))
    trends = {"trends": {"as_of": 0, "half_life": 60, **counts.form()}}
    yield "a sound update", good, None
    yield "half an update", good[: len(good) // 2], "damaged"
    yield "another bundle's update", _edited(good, {"bundle_id": "0123"}), "made for the bundle"
    yield "an update of a newer format", _edited(good, {"format": 4}), "newer"
    yield (
        "trends for a bundle with none",
        _edited(good, trends, {"trends.npy": counts.to_npy()}),
        "do not fit",
    )
    described, columns = Catalog.of_ids(["x", "x"]).to_columns()
    yield (
        "an update with one id twice",
        _edited(good, {"catalog": described}, {"catalog.bin": columns}),
        "repeats an id",
    )
    pin = {"start": 0, "end": 1, "item": "a", "position": 0}
    for change in {"end": 0}, {"position": -1}, {"factor": 2}:
        yield f"a pin with {json.dumps(change)}", _edited(good, {"promotions": [pin | change]}), "damaged"
