"""A site's releases, withdrawals and catalog updates. All are signed, and change in one commit."""

import json
from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from securesystemslib.signer import Signer  # type: ignore[attr-defined]

from tacitrec import Bundle
from tacitrec_server.errors import InputError
from tacitrec_server.release.keys import Keyring, Passphrase
from tacitrec_server.release.repository import Repository
from tacitrec_shared.format.archive import to_json
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.catalog_update import CatalogUpdate
from tacitrec_shared.format.contents import Contents, parse_contents
from tacitrec_shared.format.site import RELEASES_FIELD, ROLES, TARGETS, ReleaseEntry, entries_of

KEPT_RELEASES = 5
_STATE = "ledger.json"  # a target that devices never fetch


class ReleaseIndex:
    """`withdrawn` holds the item ids that no release may show.

    `bundles` holds the id of every bundle published since the last retirement, and `retired` the others. An
    audited bundle's id from before its audit is among them too.

    A method that reads a file raises InputError if it does not match its signed hash.
    """

    def __init__(self, repository: Repository) -> None:
        self.repository = repository
        self.entries = entries_of(repository.targets.unrecognized_fields)
        saved = json.loads(repository.read(_STATE)) if _STATE in repository.targets.targets else {}
        self.withdrawn: set[str] = set(saved.get("withdrawn", ()))
        self.bundles: set[str] = set(saved.get("bundles", ()))
        self.retired: set[str] = set(saved.get("retired", ()))
        self.catalog_version: int = saved.get("catalog_version", 0)

    @property
    def general(self) -> ReleaseEntry | None:
        """The release that devices outside a rollout get."""
        return next((entry for entry in reversed(self.entries) if entry.rollout == 100), None)

    def require_general(self) -> ReleaseEntry:
        if self.general is None:
            raise InputError(f"{self.repository.site} has no release yet: run `tacitrec publish` first")
        return self.general

    def contents(self, entry: ReleaseEntry) -> Contents:
        name = entry.bundle_target
        return parse_contents(self.repository.read(name), str(self.repository.path(name)))[1]

    def update(self, entry: ReleaseEntry) -> CatalogUpdate:
        """The bundle's catalog update, which is empty if it has none."""
        if not entry.catalog_version:
            return CatalogUpdate(entry.bundle_id, 0, Catalog.of_ids([]), frozenset())
        packed, path = self.repository.read(entry.catalog_target), self.repository.path(entry.catalog_target)
        return CatalogUpdate.from_bytes(packed, entry.bundle_id, str(path))

    def bundle(self, entry: ReleaseEntry) -> Bundle:
        """With its catalog update, as a device has it."""
        contents, update = self.contents(entry), self.update(entry)
        contents = replace(contents, catalog=update.apply(contents.catalog))
        return Bundle(entry.bundle_id, contents, update.withdrawn)

    def set_catalog(
        self, entry: ReleaseEntry, base: Catalog, wanted: Catalog, withdrawn: Set[str], version: int
    ) -> bool:
        """Give the entry's bundle the update from `base` to `wanted`. False if it has just that already."""
        old = self.update(entry)
        new = CatalogUpdate.between(entry.bundle_id, version, base, wanted, withdrawn | self.withdrawn)
        if new.withdrawn == old.withdrawn and (new.items == old.items or not (new.items or old.items)):
            return False
        packed = new.to_bytes()
        CatalogUpdate.from_bytes(packed, entry.bundle_id, "the update").apply(base)  # as a device will
        self.repository.add(entry.catalog_target, packed)
        self.catalog_version = version
        self.entries = [
            replace(other, catalog_version=version) if other.bundle_id == entry.bundle_id else other
            for other in self.entries
        ]
        return True

    def commit(self, signers: Mapping[str, Signer], now: datetime) -> None:
        # The last general release of each format stays, for the apps that can read no later one.
        last = {(entry.format, entry.lowest_sdk): entry for entry in self.entries if entry.rollout == 100}
        recent = self.entries[-KEPT_RELEASES:]
        self.entries = [entry for entry in self.entries if entry in recent or entry in last.values()]
        names = {name for entry in self.entries for name in (entry.bundle_target, entry.catalog_target)}
        targets = self.repository.targets
        targets.targets = {name: file for name, file in targets.targets.items() if name in names}
        targets.unrecognized_fields[RELEASES_FIELD] = [entry.to_json() for entry in self.entries]
        saved = {name: sorted(getattr(self, name)) for name in ("withdrawn", "bundles", "retired")}
        self.repository.add(_STATE, to_json({**saved, "catalog_version": self.catalog_version}))
        self.repository.commit(signers, now)
        self.remove_retired()

    def remove_retired(self) -> None:
        """At once, without the grace that other replaced files get."""
        for path in (self.repository.site / TARGETS).glob("*.*.*"):
            if path.name.split(".")[1] in self.retired:
                path.unlink()


@contextmanager
def editing(
    site: Path, keys: Path, passphrase: Passphrase
) -> Iterator[tuple[ReleaseIndex, dict[str, Signer]]]:
    """The index, locked, and the keys that commit it. A missing key fails before anything is written."""
    keyring = Keyring(keys, site, passphrase)
    with Repository.editing(site) as repository:
        yield ReleaseIndex(repository), {role: keyring.signer(role, repository.root) for role in ROLES[1:]}
