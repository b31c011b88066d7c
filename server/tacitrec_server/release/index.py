"""A site's releases, withdrawals and catalog updates. All are signed, and change in one commit."""

import json
from collections.abc import Mapping, Set
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

from securesystemslib.signer import Signer  # type: ignore[attr-defined]

from tacitrec import Bundle
from tacitrec_server.errors import InputError
from tacitrec_server.release.repository import Repository
from tacitrec_server.release.spending import NOT_PRIVATE, Spending
from tacitrec_shared.format.archive import to_json
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.catalog_update import CatalogUpdate
from tacitrec_shared.format.contents import Contents, parse_contents
from tacitrec_shared.format.experiments import EXPERIMENTS_FIELD, Experiment, experiments_of
from tacitrec_shared.format.promotions import parse_promotions
from tacitrec_shared.format.site import CANDIDATE, RELEASES_FIELD, ROLES, TARGETS, ReleaseEntry, entries_of
from tacitrec_shared.format.trends import Trends

KEPT_RELEASES = 5
LEDGER = "ledger.json"  # a target that devices never fetch


def one_each(listed: list[ReleaseEntry]) -> list[ReleaseEntry]:
    """The releases of a signed list. Version 0.2 put a format 1 copy before each, with its number."""
    return list({entry.number: entry for entry in listed}.values())


class ReleaseIndex:
    """`entries` has one entry for each release. The rest is the operator's ledger.

    `withdrawn` holds the item ids that no release may show, and `rolled_back` the numbers of the releases
    that a rollback undid. `bundles` holds the id of every bundle published since the last retirement, and
    `retired` the others. An audited bundle's id from before its audit is among them too.
    `promotions` go to every release.
    `spending` is the privacy budget that all releases so far have used.
    `experiments` holds every one that the site has started. A running one's candidate bundle is the first of
    `entries`, with the number CANDIDATE and a rollout of 0, so whatever changes every release reaches it too.
    `candidates` holds the id of each since the last retirement.

    `ledger` is the file's text. If the file is lost it is None and those fields are empty, since reading and
    re-signing a site can do without them. A method that reads another file raises InputError if that is lost.
    """

    def __init__(self, repository: Repository) -> None:
        self.repository = repository
        listed = entries_of(repository.targets.unrecognized_fields)
        self.entries = one_each(listed)
        self._updates: dict[Path, CatalogUpdate] = {}  # a file is named by its hash
        self.ledger: str | None
        self.load_ledger("{}")
        self.experiments: list[Experiment] = experiments_of(repository.targets.unrecognized_fields)
        if LEDGER in repository.targets.targets:
            self.ledger = None
            with suppress(InputError):
                self.load_ledger(repository.read(LEDGER).decode())

    def load_ledger(self, text: str) -> None:
        saved, self.ledger = json.loads(text), text
        self.withdrawn: set[str] = set(saved.get("withdrawn", ()))
        self.promotions = parse_promotions(saved.get("promotions", ()))
        self.experiments = [Experiment.from_json(each) for each in saved.get("experiments", ())]
        self.bundles: set[str] = set(saved.get("bundles", ()))
        self.retired: set[str] = set(saved.get("retired", ()))
        self.candidates: set[str] = set(saved.get("candidates", ()))
        self._retired_before = frozenset(self.retired)
        self.rolled_back: set[int] = set(saved.get("rolled_back", ()))
        self.catalog_version: int = saved.get("catalog_version", 0)
        self.last_number: int = max([saved.get("last_number", 0), *(entry.number for entry in self.entries)])
        self.spending = Spending(void=NOT_PRIVATE if saved.get("last_number") or self.entries else "")
        if "spending" in saved:  # a ledger from before private training has none
            self.spending = Spending.from_json(saved["spending"])

    @property
    def next_number(self) -> int:
        return max([self.last_number, *(entry.number for entry in self.entries)]) + 1

    @property
    def in_use(self) -> list[ReleaseEntry]:
        """What some device is given: a candidate, a rollout, and the last general release."""
        return [entry for entry in self.entries if entry.number == CANDIDATE] + [
            entry
            for place, entry in enumerate(self.entries, 1)
            if entry.rollout and not any(later.rollout == 100 for later in self.entries[place:])
        ]

    def is_whole(self, entry: ReleaseEntry) -> bool:
        """Whether its files are there and match their signed hashes."""
        catalog_is_whole = not entry.catalog_version or self.repository.is_whole(entry.catalog_target)
        return catalog_is_whole and self.repository.is_whole(entry.bundle_target)

    def problems(self) -> list[str]:
        """What needs the operator, each with its remedy."""
        found = [
            f"devices cannot install release {entry.number}, as a file of it is missing or damaged. Copy it "
            "from a backup, publish that bundle again, or run `tacitrec repair`"
            for entry in self.in_use
            if entry.number != CANDIDATE and not self.is_whole(entry)
        ]
        if not all(self.is_whole(entry) for entry in self.entries if entry.number == CANDIDATE):
            found.append(
                "a file of the experiment's candidate is missing or damaged. Copy it from a backup, or run "
                "`tacitrec experiment stop`"
            )
        if self.ledger is None:
            found.append(f"{self.repository.path(LEDGER)} is missing or damaged. Run `tacitrec repair`")
        if roles := [role for role in ROLES if len(self.repository.root.roles[role].keyids) > 1]:
            flags = " ".join(f"--role {role}" for role in roles)
            found.append(
                f"a rotation did not end, so old keys are still trusted. Run `tacitrec keys rotate {flags}`"
            )
        return found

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
            return CatalogUpdate(entry.bundle_id, 0, Catalog.of_ids([]), frozenset(), None, entry.format)
        if (path := self.repository.path(entry.catalog_target)) not in self._updates:
            packed = self.repository.read(entry.catalog_target)
            self._updates[path] = CatalogUpdate.from_bytes(packed, entry.bundle_id, str(path))
        return self._updates[path]

    def bundle(self, entry: ReleaseEntry) -> Bundle:
        """With its catalog update, as a device has it."""
        update = self.update(entry)
        return Bundle(entry.bundle_id, update.applied(self.contents(entry)), update.withdrawn)

    def set_catalog(
        self,
        entry: ReleaseEntry,
        base: Catalog,
        wanted: Catalog | None,
        withdrawn: Set[str],
        version: int,
        trends: Trends | None = None,
    ) -> bool:
        """Give the entry's bundle the update from `base` to `wanted`. False if it has just that already.

        Without `wanted` it keeps the rows of its last update, and without `trends` the trends.
        Raises BundleError if it passes a limit.
        """
        old, hidden = self.update(entry), withdrawn | self.withdrawn
        if wanted is None:
            new = replace(old, version=version, withdrawn=frozenset(old.apply(base).among(hidden)))
        else:
            new = CatalogUpdate.between(entry.bundle_id, version, base, wanted, hidden)
        new = replace(new, trends=trends or old.trends, promotions=self.promotions)
        if new.changes_as(old):
            return False
        packed = new.to_bytes()
        CatalogUpdate.from_bytes(packed, entry.bundle_id, "the update")  # as a device will
        self.repository.add(entry.catalog_target, packed)
        self.catalog_version = version
        self.entries = [
            replace(other, catalog_version=version) if other.bundle_id == entry.bundle_id else other
            for other in self.entries
        ]
        return True

    def commit(self, signers: Mapping[str, Signer], now: datetime, life: timedelta | None = None) -> None:
        self._settle_experiments(int(now.timestamp()))
        kept = [*self.entries[-KEPT_RELEASES:], *self.in_use]
        self.entries = listed = [entry for entry in self.entries if entry in kept]
        names = {name for entry in listed for name in (entry.bundle_target, entry.catalog_target)}
        targets = self.repository.targets
        targets.targets = {name: file for name, file in targets.targets.items() if name in names}
        targets.unrecognized_fields[RELEASES_FIELD] = [entry.to_json() for entry in listed]
        sets = {
            name: sorted(getattr(self, name)) for name in ("withdrawn", "bundles", "retired", "rolled_back")
        }
        counts = {"catalog_version": self.catalog_version, "last_number": self.next_number - 1}
        promotions = {"promotions": [each.to_json() for each in self.promotions]} if self.promotions else {}
        started = [each.to_json() for each in self.experiments]
        experiments = {"experiments": started, "candidates": sorted(self.candidates)} if started else {}
        spending = {"spending": self.spending.to_json()}
        self.ledger = to_json(sets | counts | promotions | experiments | spending).decode()
        self.repository.add(LEDGER, self.ledger.encode())
        self.repository.commit(signers, now, life)
        self.remove_retired()

    def _settle_experiments(self, now: int) -> None:
        """End one whose candidate is lost, retired or live, drop an ended one's candidate, and list them."""
        if self.retired != self._retired_before:  # they too may have learned from those who withdrew
            self.retired |= self.candidates - self.bundles
            self.candidates = set()
        needed = []
        for place, experiment in enumerate(self.experiments):
            if experiment.b.bundle_id is None or experiment.end <= now:
                continue
            candidate = experiment.candidate(self.entries)
            live = {entry.bundle_id for entry in self.in_use if entry.number != CANDIDATE}
            if candidate and self.general and candidate.bundle_id not in live:
                needed.append(candidate)
            else:
                self.experiments[place] = experiment.ended(now)
        self.entries = [*needed, *(entry for entry in self.entries if entry.number != CANDIDATE)]
        fields = self.repository.targets.unrecognized_fields
        fields.pop(EXPERIMENTS_FIELD, None)
        if listed := [each.to_json() for each in self.experiments if now < each.until]:
            fields[EXPERIMENTS_FIELD] = listed

    def remove_retired(self) -> None:
        """At once, without the grace that other replaced files get."""
        for path in (self.repository.site / TARGETS).glob("*.*.*"):
            if path.name.split(".")[1] in self.retired:
                path.unlink()
