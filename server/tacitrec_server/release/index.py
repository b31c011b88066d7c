"""A site's releases, withdrawals and catalog updates. All are signed, and change in one commit."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

import numpy as np
from securesystemslib.signer import Signer  # type: ignore[attr-defined]

from tacitrec import Bundle
from tacitrec_server.console.text import Progress
from tacitrec_server.errors import InputError
from tacitrec_server.release.ledger import Ledger
from tacitrec_server.release.part_store import PartStore
from tacitrec_server.release.repository import TARGETS_LIFE, Repository
from tacitrec_shared.format.archive import FORMAT, LOWEST_SDK
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.catalog_update import CatalogUpdate
from tacitrec_shared.format.contents import Contents, parse_contents
from tacitrec_shared.format.experiments import EXPERIMENTS_FIELD, experiments_of
from tacitrec_shared.format.layers import Layer
from tacitrec_shared.format.parts import CatalogState, Part, read_list, read_part, write_list, write_model
from tacitrec_shared.format.site import (
    CANDIDATE,
    IN_PARTS,
    RELEASES_FIELD,
    ROLES,
    TARGETS,
    ReleaseEntry,
    entries_of,
)

KEPT_RELEASES = 5
# Two targets that devices never fetch.
LEDGER = "ledger.json"
SOURCE = "source.items"  # the last whole catalog that `publish_contents` was given
_CLOCK_SLACK = 3600  # seconds, which cover a wait for another command


def listed_releases(fields: Mapping[str, Any]) -> list[ReleaseEntry]:
    """From the targets metadata's `fields`. Version 0.2 put a format 1 copy before each, with its number."""
    return list({entry.number: entry for entry in entries_of(fields)}.values())


class ReleaseIndex(Ledger):
    """A method that reads a file raises InputError if it is lost.

    Attributes:
        entries: The releases, oldest first. A running experiment's candidate comes first, with the number
            CANDIDATE and a rollout of 0, so that whatever changes every release reaches it too.
    """

    def __init__(self, repository: Repository) -> None:
        self.repository, self.parts = repository, PartStore(repository)
        self.entries = listed_releases(repository.targets.unrecognized_fields)
        self._contents: dict[str, Contents] = {}
        self._states: dict[str, CatalogState] = {}
        self.load_ledger("{}")
        self.experiments = experiments_of(repository.targets.unrecognized_fields)
        if LEDGER in repository.targets.targets:
            self.ledger = None
            with suppress(InputError):
                self.load_ledger(repository.read(LEDGER).decode())

    def load_ledger(self, text: str) -> None:
        """Take the ledger's attributes from the `text` of its file."""
        self._load(text, self.entries, (self.repository.targets.expires - TARGETS_LIFE).timestamp())
        self._withdrawn_before, self._retired_before = frozenset(self.withdrawn), frozenset(self.retired)
        self._version_before, self._before = self.catalog_version, self._snapshot()

    def count_versions_from(self, version: int) -> None:
        """Make the next catalog version greater than this `version`."""
        self.catalog_version = self._version_before = max(self.catalog_version, version)

    @property
    def next_number(self) -> int:
        return max([self.last_number, *(entry.number for entry in self.entries)]) + 1

    @property
    def distinct(self) -> list[ReleaseEntry]:
        """The newest release of each bundle. The releases of one bundle share their files."""
        return list({entry.bundle_id: entry for entry in self.entries}.values())

    @property
    def in_use(self) -> list[ReleaseEntry]:
        """What some device is given: a candidate, a rollout, and the last general release."""
        return [entry for entry in self.entries if entry.number == CANDIDATE] + [
            entry
            for place, entry in enumerate(self.entries, 1)
            if entry.rollout and not any(later.rollout == 100 for later in self.entries[place:])
        ]

    def is_whole(self, entry: ReleaseEntry) -> bool:
        """Whether the files of the release `entry` are there and match their signed hashes."""
        repository = self.repository
        return all(
            name in repository.targets.targets and repository.is_whole(repository.part(name))
            for name in entry.targets
        ) and (entry.format < IN_PARTS or bool(self.whole_parts(entry)))

    def whole_parts(self, entry: ReleaseEntry) -> list[Part]:
        """The parts of the release `entry`. There are none if one is lost, or if it is of an older format."""
        with suppress(InputError, KeyError):
            if all(map(self.repository.is_whole, listed := self.parts.listed(entry))):
                return listed
        return []

    def drop_damaged(self, progress: Progress) -> None:
        """Stop listing the replaced releases that cannot be changed any more, and tell `progress`."""
        for entry in [each for each in self.entries if each not in self.in_use and not self.is_whole(each)]:
            progress(
                f"Warning: release {entry.number} has a missing or damaged file, and is no longer listed."
            )
            self.entries.remove(entry)

    def problems(self) -> list[str]:
        """What needs the operator, each with its remedy."""
        found = [
            f"a file of release {entry.number} is missing or damaged, so devices may fail to install it. "
            "Copy it from a backup, publish that bundle again, or run `tacitrec repair`"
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
        """The bundle of the release `entry`, as it was published."""
        if entry.bundle_id not in self._contents:
            packed = self.repository.read(entry.bundle_target)
            path = self.repository.path(entry.bundle_target)
            self._contents[entry.bundle_id] = parse_contents(packed, str(path))[1]
        return self._contents[entry.bundle_id]

    def signed_state(self, entry: ReleaseEntry) -> CatalogState:
        """What devices lay over the bundle of the release `entry`."""
        if entry.format >= IN_PARTS:
            return self.parts.state(entry)
        base, name = self.contents(entry).catalog, entry.catalog_target
        if not entry.catalog_version:
            return CatalogState(base)
        return CatalogUpdate.from_bytes(self.repository.read(name), entry.bundle_id, name).state(base)

    def state(self, entry: ReleaseEntry) -> CatalogState:
        """As `signed_state` of the `entry`, but it hides only what its own catalog does, withdrawn or not."""
        if entry.bundle_id not in self._states:
            state = self.signed_state(entry)
            hidden = {*(state.hidden - self._withdrawn_before), *self._hidden_twice.get(entry.bundle_id, ())}
            self._states[entry.bundle_id] = replace(state, hidden=state.catalog.among(hidden))
        return self._states[entry.bundle_id]

    def bundle(self, entry: ReleaseEntry) -> Bundle:
        """The release `entry`, as a device has it."""
        state = self.signed_state(entry)
        return Bundle(entry.bundle_id, state.applied(self.contents(entry)), state.hidden)

    def set_state(self, entry: ReleaseEntry, state: CatalogState, *, purge: bool = False) -> None:
        """Give a bundle's releases a state, with the site's withdrawals and promotions.

        Args:
            entry: One of the releases. It comes in parts from now on, whatever its format was.
            state: As `state` gives it. BundleError is raised if it passes a limit.
            purge: Whether its files must hold no trace of an item that `state` lacks.
        """
        hidden = state.catalog.among({*state.hidden, *self.withdrawn})
        own = self.whole_parts(entry)
        others = (self.whole_parts(each) for each in reversed(self.in_use))
        signed = replace(state, hidden=hidden, promotions=self.promotions)
        model = own[0] if own else self.store_model(entry)
        listed = [model, *self.parts.write(signed, own or next(filter(None, others), []), purge)]
        read_list(packed := write_list(listed), "the release")  # as a device will
        self.repository.add(entry.parts_target, packed)
        self._states[entry.bundle_id] = state
        self._hidden_twice[entry.bundle_id] = sorted(self.withdrawn & state.hidden)
        changes: dict[str, Any] = {"format": FORMAT, "lowest_sdk": LOWEST_SDK}
        if own:
            is_update = listed != own
        else:  # the version stays 0 for as long as the parts say just what the bundle does
            is_update = bool(hidden or self.promotions) or state.catalog is not self.contents(entry).catalog
        if is_update:
            self.catalog_version = changes["catalog_version"] = self._version_before + 1
        self.entries = [
            replace(each, **changes) if each.bundle_id == entry.bundle_id else each for each in self.entries
        ]

    def store_model(self, entry: ReleaseEntry) -> Part:
        """Write the model part of the release `entry`, from its bundle."""
        return self.repository.store("model", write_model(self.repository.read(entry.bundle_target)))

    def source(self, entry: ReleaseEntry) -> Catalog:
        """The last whole catalog that the release `entry` was given. What differs from it is an edit."""
        if entry.bundle_id not in self.from_source:
            return self.contents(entry).catalog
        with suppress(InputError, KeyError):
            layer: Layer = read_part(self.repository.read(SOURCE), SOURCE)
            return layer.added
        return self.state(entry).catalog  # the file is lost, so no edit is known

    def set_source(self, catalog: Catalog) -> None:
        """Note that every release has been given this whole `catalog`."""
        self.repository.add(SOURCE, Layer(0, catalog, {}, np.zeros(0, np.int32)).to_bytes())
        self.from_source = {entry.bundle_id for entry in self.entries}

    def has_future_times(self, now: datetime) -> bool:
        """Whether something is dated after `now`, as a run with a wrong clock leaves it."""
        latest = max([self.edited, *(entry.published for entry in self.entries)])
        return latest > now.timestamp() + _CLOCK_SLACK

    def commit_if_changed(self, signers: Mapping[str, Signer], now: datetime) -> None:
        """As `commit`, with the same `signers` and `now`, unless there is nothing new to sign."""
        if self._snapshot() != self._before or self.has_future_times(now):
            self.commit(signers, now)

    def commit(self, signers: Mapping[str, Signer], now: datetime, life: timedelta | None = None) -> None:
        """Sign the releases and the ledger.

        Args:
            signers: The keys of the targets, the snapshot and the timestamp, by role.
            now: The time of signing. Any later time came from a wrong clock, and is set back to it.
            life: How long the timestamp lasts, or None for as long as the last one.
        """
        seconds = int(now.timestamp())
        self._settle_experiments(seconds)
        kept = [*self.entries[-KEPT_RELEASES:], *self.in_use]
        self.entries = [
            replace(entry, published=min(entry.published, seconds)) for entry in self.entries if entry in kept
        ]
        self.edited = min(self.edited, seconds)
        self.from_source &= {entry.bundle_id for entry in self.entries}
        names = {name for entry in self.entries for name in entry.targets}
        names |= {SOURCE} if self.from_source else set()
        targets = self.repository.targets
        targets.targets = {name: file for name, file in targets.targets.items() if name in names}
        targets.unrecognized_fields[RELEASES_FIELD] = [entry.to_json() for entry in self.entries]
        self.ledger = self._text(self.entries)
        self.repository.add(LEDGER, self.ledger.encode())
        self.repository.commit(signers, now, life)
        self.remove_retired()

    def _snapshot(self) -> tuple[Any, ...]:
        return list(self.entries), dict(self.repository.targets.targets), self._text(self.entries)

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
        files = (self.repository.site / TARGETS).glob("*.*.*")
        retired = [path for path in files if path.name.split(".")[1] in self.retired]
        for path in retired:
            path.unlink()
        if retired:
            self.repository.remove_unnamed()
