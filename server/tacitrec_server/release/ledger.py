"""A site's releases, withdrawals and catalog updates. All are signed, and change in one commit."""

import json
from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from securesystemslib.signer import Signer  # type: ignore[attr-defined]

from tacitrec_server.errors import InputError
from tacitrec_server.release.keys import ROLES, Keyring, Passphrase
from tacitrec_server.release.repository import Repository
from tacitrec_shared.format.archive import to_json
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.catalog_update import CatalogUpdate
from tacitrec_shared.format.contents import Contents, parse_contents
from tacitrec_shared.format.site import RELEASES_FIELD, TARGETS, Offer

KEPT_RELEASES = 5
_LEDGER = "ledger.json"  # a target that devices never fetch


class Ledger:
    """`withdrawn` holds the item ids that no release may show.

    `bundles` holds the id of every bundle published since the last retirement, and `retired` the others. An
    audited bundle's id from before its audit is among them too.
    """

    def __init__(self, repository: Repository) -> None:
        self.repository = repository
        self.offers = [
            Offer.from_json(entry) for entry in repository.targets.unrecognized_fields[RELEASES_FIELD]
        ]
        saved = json.loads(repository.read(_LEDGER)) if _LEDGER in repository.targets.targets else {}
        self.withdrawn: set[str] = set(saved.get("withdrawn", ()))
        self.bundles: set[str] = set(saved.get("bundles", ()))
        self.retired: set[str] = set(saved.get("retired", ()))
        self.catalog_version: int = saved.get("catalog_version", 0)

    @property
    def general(self) -> Offer | None:
        """The release that devices outside a rollout get."""
        return next((offer for offer in reversed(self.offers) if offer.rollout == 100), None)

    def require_general(self) -> Offer:
        if self.general is None:
            raise InputError(f"{self.repository.site} has no release yet: run `tacitrec publish` first")
        return self.general

    def contents(self, offer: Offer) -> Contents:
        name = offer.bundle_target
        return parse_contents(self.repository.read(name), str(self.repository.path(name)))[1]

    def update(self, offer: Offer) -> CatalogUpdate:
        """The bundle's catalog update, which is empty if it has none."""
        if not offer.catalog_version:
            return CatalogUpdate(offer.bundle_id, 0, Catalog.of_ids([]), frozenset())
        name = offer.catalog_target
        return CatalogUpdate.from_bytes(
            self.repository.read(name), offer.bundle_id, str(self.repository.path(name))
        )

    def set_catalog(
        self, offer: Offer, base: Catalog, wanted: Catalog, withdrawn: Set[str], version: int
    ) -> bool:
        """Give the offer's bundle the update from `base` to `wanted`. False if it has just that already."""
        old = self.update(offer)
        new = CatalogUpdate.between(offer.bundle_id, version, base, wanted, withdrawn | self.withdrawn)
        if new.withdrawn == old.withdrawn and (new.items == old.items or not (new.items or old.items)):
            return False
        packed = new.to_bytes()
        CatalogUpdate.from_bytes(packed, offer.bundle_id, "the catalog update").apply(
            base
        )  # as a device will
        self.repository.add(offer.catalog_target, packed)
        self.catalog_version = version
        self.offers = [
            replace(other, catalog_version=version) if other.bundle_id == offer.bundle_id else other
            for other in self.offers
        ]
        return True

    def commit(self, signers: Mapping[str, Signer], now: datetime) -> None:
        # The last general release of each format stays, for the apps that can read no later one.
        last = {(offer.format, offer.lowest_sdk): offer for offer in self.offers if offer.rollout == 100}
        recent = self.offers[-KEPT_RELEASES:]
        self.offers = [offer for offer in self.offers if offer in recent or offer in last.values()]
        names = {name for offer in self.offers for name in (offer.bundle_target, offer.catalog_target)}
        targets = self.repository.targets
        targets.targets = {name: file for name, file in targets.targets.items() if name in names}
        targets.unrecognized_fields[RELEASES_FIELD] = [offer.to_json() for offer in self.offers]
        saved = {name: sorted(getattr(self, name)) for name in ("withdrawn", "bundles", "retired")}
        self.repository.add(_LEDGER, to_json({**saved, "catalog_version": self.catalog_version}))
        self.repository.commit(signers, now)
        self.remove_retired()

    def remove_retired(self) -> None:
        """At once, without the grace that other replaced files get."""
        for path in (self.repository.site / TARGETS).glob("*.*.*"):
            if path.name.split(".")[1] in self.retired:
                path.unlink()


@contextmanager
def editing(site: Path, keys: Path, passphrase: Passphrase) -> Iterator[tuple[Ledger, dict[str, Signer]]]:
    """The ledger, locked, and the keys that commit it. A missing key fails before anything is written."""
    keyring = Keyring(keys, site, passphrase)
    with Repository.editing(site) as repository:
        yield Ledger(repository), {role: keyring.signer(role, repository.root) for role in ROLES[1:]}
