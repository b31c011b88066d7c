"""A publisher in memory that signs whatever it is told to, and notes what a device should make of it."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from securesystemslib.formats import encode_canonical

from conformance.old_formats import update_bytes
from tacitrec_shared.format import archive
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.catalog_update import CatalogUpdate
from tacitrec_shared.format.contents import Contents
from tacitrec_shared.format.feedback import Feedback
from tacitrec_shared.format.layers import Layer, Order
from tacitrec_shared.format.parts import Part, write_list, write_model
from tacitrec_shared.format.site import IN_PARTS, RELEASES_FIELD, ROLES, ReleaseEntry, stored_name
from tacitrec_shared.format.tables import Table

START = 1_767_225_600  # 2026, in seconds
DAY = 86_400
LIFETIMES = {"root": 3650 * DAY, "targets": 365 * DAY, "snapshot": 7 * DAY, "timestamp": 7 * DAY}
NO_SLOTS = np.zeros(0, np.int32)
TIMESTAMP = "metadata/timestamp.json"
FORMAT_1_CATALOG = {
    "ids": ["a", "b", "c"],
    "titles": ["Soup", "Café", ""],
    "tags": [["hot"], ["hot", "cold"], []],
    "expires": [None, 4e9, None],
    "columns": {"price": [1.5, None, 3.0]},
}


def small_contents(title: str = "Soup") -> Contents:
    """Three items, and nothing learned."""
    catalog = Catalog(
        ["a", "b", "c"], [title, "Café", ""], [("hot",), ("hot", "cold"), ()], [None, 4e9, None]
    )
    tables = {"popularity": Table.half(np.array([0.5, 0.25])), "quality": Table.exact(np.zeros(3))}
    return Contents(replace(catalog, columns={"price": [1.5, None, 3.0]}), Feedback(), 2, "tags", tables)


@cache
def small_bundle(number: int, form: int = archive.FORMAT) -> tuple[str, bytes]:
    """The id and the bytes of a bundle that differs for each number."""
    _, manifest, members = archive.unpack(small_contents(f"Release {number}").to_bytes())
    if form == 1:
        del manifest["catalog"], members["catalog.bin"]
        members["catalog.json"] = archive.to_json(FORMAT_1_CATALOG)
    packed = archive.pack(manifest | {"format": form, "lowest_sdk": f"0.{form}.0"}, members)
    return archive.unpack(packed)[0], packed


def small_update(bundle_id: str, version: int) -> bytes:
    """The catalog update of a release of format 2. It adds `version` items."""
    added = Catalog.of_ids([f"new-{count}" for count in range(version)])
    return update_bytes(CatalogUpdate(bundle_id, version, added, frozenset("a")))


@cache
def _key(name: str) -> Ed25519PrivateKey:
    """Anyone can work these out, so they protect nothing."""
    return Ed25519PrivateKey.from_private_bytes(hashlib.sha256(name.encode()).digest())


def _listing(data: bytes) -> dict[str, Any]:
    return {"length": len(data), "hashes": {"sha256": hashlib.sha256(data).hexdigest()}}


class Publisher:
    """`files` is the site, by path. Keys have names, which serve as their ids.

    It starts with one release, which a device has installed as the first of `steps`.
    """

    def __init__(self) -> None:
        self.now = START
        self.files: dict[str, bytes] = {}
        self.statuses: dict[str, int] = {}
        self.padding: dict[str, int] = {}
        self.keys: dict[str, Sequence[str]] = {role: [role] for role in ROLES}
        self.thresholds = dict.fromkeys(ROLES, 1)
        self.versions = dict.fromkeys(ROLES, START * 1000) | {"root": 0}
        self.entries: list[ReleaseEntry] = []
        self.parts: list[Part] = []  # of the last release
        self.targets: dict[str, Any] = {}
        self.steps: list[dict[str, Any]] = []
        self._expiries: dict[str, int] = {}
        self._installed: dict[str, Any] | None = None
        self.root = self.files[self.write_root()]
        self.publish()
        self.installs(1, requests=8)

    def signed(
        self, role: str, fields: Mapping[str, Any], by: Sequence[str] | None = None, life: int = 0
    ) -> bytes:
        """The role's next version, signed `by` these keys or its own. It lasts `life` seconds, if given."""
        self.versions[role] += 1
        self._expiries[role] = self.now + (life or LIFETIMES[role])
        body = {
            "_type": role,
            "spec_version": "1.0.31",
            "version": self.versions[role],
            "expires": f"{datetime.fromtimestamp(self._expiries[role], UTC):%Y-%m-%dT%H:%M:%SZ}",
            **fields,
        }
        payload = str(encode_canonical(body)).encode()
        names = self.keys[role] if by is None else by
        signatures = [{"keyid": name, "sig": _key(name).sign(payload).hex()} for name in names]
        return archive.to_json({"signatures": signatures, "signed": body})

    def write_root(self, by: Sequence[str] | None = None, life: int = 0, **fields: Any) -> str:
        """Gives its path, as do the other `write_` methods."""
        keys = {
            name: {
                "keytype": "ed25519",
                "scheme": "ed25519",
                "keyval": {"public": _key(name).public_key().public_bytes_raw().hex()},
            }
            for names in self.keys.values()
            for name in names
        }
        roles = {
            role: {"keyids": list(self.keys[role]), "threshold": self.thresholds[role]} for role in ROLES
        }
        return self._write(
            "root", {"consistent_snapshot": True, "keys": keys, "roles": roles, **fields}, by, life
        )

    def write_targets(self, by: Sequence[str] | None = None, life: int = 0, **fields: Any) -> str:
        """With a snapshot and a timestamp that lead to it."""
        entries = [entry.to_json() for entry in self.entries]
        path = self._write("targets", {"targets": self.targets, RELEASES_FIELD: entries, **fields}, by, life)
        self.write_snapshot()
        return path

    def write_snapshot(self, by: Sequence[str] | None = None, life: int = 0, **fields: Any) -> str:
        """With a timestamp that leads to it."""
        path = self._write("snapshot", {"meta": self._meta("targets"), **fields}, by, life)
        self.write_timestamp()
        return path

    def write_timestamp(self, by: Sequence[str] | None = None, life: int = 0, **fields: Any) -> str:
        self.files[TIMESTAMP] = self.signed("timestamp", {"meta": self._meta("snapshot"), **fields}, by, life)
        return TIMESTAMP

    def path(self, role: str) -> str:
        """Of the role's latest version."""
        return TIMESTAMP if role == "timestamp" else f"metadata/{self.versions[role]}.{role}.json"

    def rotate(self, role: str, *names: str, threshold: int = 1) -> None:
        """A new root that gives the role these keys, signed by the old root keys and the new."""
        old = self.keys["root"]
        self.keys[role], self.thresholds[role] = names, threshold
        self.write_root(list(dict.fromkeys([*old, *self.keys["root"]])))

    def add(self, target: str, data: bytes) -> str:
        """Lists a target, and gives its path."""
        self.targets[target] = _listing(data)
        path = f"targets/{stored_name(target, self.targets[target]['hashes']['sha256'])}"
        self.files[path] = data
        return path

    def store(self, kind: str, data: bytes) -> Part:
        """Writes a part's file."""
        part = Part.of(kind, data)
        self.files[f"targets/{part.file}"] = data
        return part

    def list_parts(self, parts: Sequence[Part]) -> None:
        """Signs these as the last release's."""
        self.add(self.entries[-1].parts_target, write_list(parts))
        self.write_targets()

    def publish(self, data: bytes | None = None, form: int = archive.FORMAT, **entry: Any) -> str:
        """The next release, whose model or bundle is `data` if that is given. Gives that file's path."""
        number = len(self.entries) + 1
        bundle_id, packed = small_bundle(number, form)
        usual = ReleaseEntry(number, bundle_id, form, f"0.{form}.0", 100, 0, START)
        self.entries.append(replace(usual, **entry))
        if form < IN_PARTS:
            path = self.add(usual.bundle_target, data or packed)
            self.write_targets()
            return path
        layer = Layer(0, small_contents(f"Release {number}").catalog, {}, NO_SLOTS)
        files = {
            "model": data or write_model(packed),
            "items": layer.to_bytes(),
            "order": Order(NO_SLOTS, 0).to_bytes(),
        }
        self.parts = [self.store(*each) for each in files.items()]
        self.list_parts(self.parts)
        return f"targets/{self.parts[0].file}"

    def amend(self, **entry: Any) -> None:
        """Changes the last release's entry."""
        self.entries[-1] = replace(self.entries[-1], **entry)
        self.write_targets()

    def update_catalog(self, data: bytes | None = None) -> str:
        """The last release's next catalog update. Gives the file's path."""
        last = self.entries[-1]
        version = last.catalog_version + 1
        if last.format < IN_PARTS:
            path = self.add(last.catalog_target, data or small_update(last.bundle_id, version))
        else:
            layer = Layer(
                2 + version, Catalog.of_ids([f"new-{version}"]), {0: (np.array([1]), ["Tea"])}, np.array([0])
            )
            self.parts.insert(-1, self.store("items", data or layer.to_bytes()))
            self.add(last.parts_target, write_list(self.parts))
            path = f"targets/{self.parts[-2].file}"
        self.amend(catalog_version=version)
        return path

    def installs(self, number: int, requests: int | None = None) -> None:
        """A device now updates, and has this release."""
        entry = self.entries[number - 1]
        self._installed = {
            "number": entry.number,
            "bundle_id": entry.bundle_id,
            "catalog_version": entry.catalog_version,
            "items": 3 + entry.catalog_version,
            "expires": min(self._expiries.values()),
        }
        self.fails("", "installed")
        if requests is not None:
            self.steps[-1]["requests"] = requests

    def fails(self, says: str, outcome: str = "refused") -> None:
        """A device now fails to update, with an error that `says` this, and keeps what it had."""
        self.steps.append(
            {
                "now": self.now,
                "site": dict(self.files),
                "statuses": dict(self.statuses),
                "padding": dict(self.padding),
                "outcome": outcome,
                "says": says,
                "release": self._installed,
            }
        )

    def _meta(self, role: str) -> dict[str, Any]:
        return {f"{role}.json": {"version": self.versions[role], **_listing(self.files[self.path(role)])}}

    def _write(self, role: str, fields: Mapping[str, Any], by: Sequence[str] | None, life: int) -> str:
        data = self.signed(role, fields, by, life)
        self.files[self.path(role)] = data
        return self.path(role)
