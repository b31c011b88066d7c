"""Mending a site that was restored from a backup, has lost files, or is gone altogether."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from tuf.api.exceptions import RepositoryError
from tuf.api.metadata import Metadata, Root, Targets  # type: ignore[attr-defined]

from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.errors import InputError, Option
from tacitrec_server.release.checkpoint import Checkpoint, checkpoint_path, save_checkpoint
from tacitrec_server.release.index import SOURCE, ReleaseIndex, listed_releases
from tacitrec_server.release.keys import Keyring, Passphrase
from tacitrec_server.release.listing import SiteRelease, releases
from tacitrec_server.release.repository import PATIENCE, Repository, clock, lifetime, versions
from tacitrec_server.release.spending import is_unprotected
from tacitrec_shared.durable import make_folder, write_durably
from tacitrec_shared.format.experiments import experiments_of
from tacitrec_shared.format.site import CANDIDATE, IN_PARTS, METADATA, ROLES, ReleaseEntry
from tacitrec_shared.locking import locked


def repair(
    site: Path,
    keys: Path,
    *,
    root: Path | None = None,
    passphrase: Passphrase = None,
    now: datetime | None = None,
    progress: Progress = quiet,
) -> list[SiteRelease]:
    """Make the site one that installed apps accept again, from what is left of it and the keys' checkpoint.

    Rotations, withdrawals, rollbacks and retirements hold.

    Args:
        site: The site's folder.
        keys: The folder of its keys.
        root: An app's `root.json`, for keys that have no checkpoint of a lost site.
        passphrase: The keys' passphrase, or a function that asks for it.
        now: The current time, by default the clock's.
        progress: A function called with each step and warning, as text.

    Raises:
        InputError: There is no root to start from, or a key other than the root's is lacking.
    """
    keyring, now = Keyring(keys, site, passphrase), clock(now)
    checkpoint = _find_checkpoint(site, keys, root)
    roots = checkpoint.roots if checkpoint else {} if versions(site, "root") else _shipped_root(root, keyring)
    make_folder(site / METADATA)
    with locked(site / ".lock", PATIENCE):
        found = None
        with suppress(InputError):  # before the roots go back, as its signatures may be by older keys
            found = ReleaseIndex(Repository(site))
        for version, text in sorted(roots.items()):
            write_durably(site / METADATA / f"{version}.root.json", text.encode())
        repository = Repository(site, roots_only=True)
        write_durably(site / "root.json", versions(site, "root")[repository.root.version].read_bytes())
        signers = {role: keyring.signer(role, repository.root) for role in ROLES[1:]}

        index, listings, life = ReleaseIndex(repository), [], repository.life
        if checkpoint:
            index.load_ledger(checkpoint.ledger)
            listings.append(checkpoint.targets)
            life = lifetime(checkpoint.life)
        if found:
            repository.timestamp, life = found.repository.timestamp, found.repository.life
            listings.append(found.repository.targets)
            if found.ledger and not (
                checkpoint and checkpoint.targets.version > found.repository.targets.version
            ):
                index.load_ledger(found.ledger)
        listings.sort(key=lambda targets: targets.version)
        _list_what_is_whole(index, listings, progress)
        stale = (
            found.withdrawn - index.withdrawn if found else set()
        )  # hidden in the files, and since restored
        is_current = checkpoint and checkpoint.targets.version == listings[-1].version
        if not (is_current or (found and found.ledger)):
            _guess_ledger(index, listings, now, progress)
            stale = index.withdrawn  # so that a restore shows them
        for entry in index.distinct:
            state = index.state(entry)
            index.set_state(entry, replace(state, hidden=state.hidden - stale))
        index.commit(signers, now, life)
        save_checkpoint(ReleaseIndex(Repository(site)), keys)
        return releases(site)


def _find_checkpoint(site: Path, keys: Path, root: Path | None) -> Checkpoint | None:
    if versions(site, "root") and (checkpoint := Checkpoint.read(checkpoint_path(site, keys))):
        return checkpoint
    # The first root may be lost or damaged, so know the checkpoint by any other.
    known = {path.read_bytes() for path in (*versions(site, "root").values(), *([root] if root else []))}
    checkpoints = [checkpoint for path in keys.glob("site-*.json") if (checkpoint := Checkpoint.read(path))]
    fitting = [
        checkpoint
        for checkpoint in checkpoints
        if not known or known & set(map(str.encode, checkpoint.roots.values()))
    ]
    if len(fitting) > 1:
        raise InputError(f"{keys} has signed several sites: name this one's root.json with {Option('root')}")
    return fitting[0] if fitting else None


def _shipped_root(path: Path | None, keyring: Keyring) -> dict[int, str]:
    if path is None:
        raise InputError(
            f"neither the site nor {keyring.folder} holds a root: give {Option('root')} the newest root.json "
            "that you have, from the host or from inside your app"
        )
    try:
        root = Metadata.from_bytes(data := path.read_bytes()).signed
    except RepositoryError:
        root = None
    if not isinstance(root, Root):
        raise InputError(f"{path} is not a site's root.json")
    if not all(keyring.holds(role, root) for role in ROLES[1:]):
        raise InputError(f"{path} does not name the keys in {keyring.folder}: it is older, or another site's")
    return {root.version: data.decode()}


def _list_what_is_whole(index: ReleaseIndex, listings: list[Targets], progress: Progress) -> None:
    """Each release as the newest listing has it, with the newest of its files that the site still holds."""
    repository = index.repository

    def listed(listing: Targets) -> list[ReleaseEntry]:
        return listed_releases(listing.unrecognized_fields)

    def with_whole_files(entry: ReleaseEntry) -> ReleaseEntry | None:
        bare = replace(entry, format=IN_PARTS - 1, catalog_version=0)  # it needs no file but its bundle
        found = [
            (each, other) for each in listings for other in listed(each) if other.bundle_id == entry.bundle_id
        ]
        for listing, other in reversed(found):
            repository.targets.targets.update({name: listing.targets[name] for name in other.targets})
            if index.is_whole(bare):
                index.store_model(bare)
            if index.is_whole(other):
                return replace(other, number=entry.number, rollout=entry.rollout, published=entry.published)
        return bare if index.is_whole(bare) else None

    entries = {entry.number: entry for listing in listings for entry in listed(listing)}
    newest = listed(listings[-1]) if listings else []
    if listings and SOURCE in listings[-1].targets:
        repository.targets.targets[SOURCE] = listings[-1].targets[SOURCE]
    for number, entry in sorted(entries.items()):
        index.last_number = max(index.last_number, number)
        index.count_versions_from(entry.catalog_version)
        whole = None if entry.bundle_id in index.retired else with_whole_files(entry)
        if whole is None:
            if entry in newest and number == CANDIDATE:
                progress(f"The candidate {entry.bundle_id} is lost, so its experiment has ended.")
            elif entry in newest:
                progress(f"Release {number} is lost with its bundle, {entry.bundle_id}. Publish it again.")
            continue
        if whole.catalog_version < entry.catalog_version:
            index.from_source.discard(entry.bundle_id)
            progress(
                f"Release {number} has lost catalog updates. Withdrawals hold; for the rest, run "
                "`tacitrec catalog` or `tacitrec release` again."
            )
        ended = entry not in newest and (entry.rollout < 100 or number in index.rolled_back)
        index.entries.append(replace(whole, rollout=0 if ended else entry.rollout))
    if index.general is None:  # a rollout needs a release beside it
        index.entries = [replace(entry, rollout=0) for entry in index.entries]


def _guess_ledger(index: ReleaseIndex, listings: list[Targets], now: datetime, progress: Progress) -> None:
    """Whatever a release hides counts as withdrawn, which errs toward hiding."""
    index.spending = index.spending.lost(now.timestamp())
    if index.general and is_unprotected(index.contents(index.general)):
        index.spending = replace(index.spending, unprotected="latest")
    for entry in index.entries:
        state = index.signed_state(entry)
        index.withdrawn.update(state.hidden)
        index.promotions = state.promotions or index.promotions
        (index.candidates if entry.number == CANDIDATE else index.bundles).add(entry.bundle_id)
    listed = [each for listing in listings for each in experiments_of(listing.unrecognized_fields)]
    index.experiments = list({each.name: each for each in (*index.experiments, *listed)}.values())
    progress(
        f"Warning: the ledger is lost. {len(index.withdrawn):,} items are known to be hidden, and now "
        "count as withdrawn. Withdraw any others again, and delete your copies of the bundles from before "
        "a `train --forget`."
    )
