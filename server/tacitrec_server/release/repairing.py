"""Mending a site that was restored from a backup, has lost files, or is gone altogether."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from tuf.api.exceptions import RepositoryError
from tuf.api.metadata import Metadata, Root, Targets  # type: ignore[attr-defined]

from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.errors import InputError
from tacitrec_server.release.index import ReleaseIndex, one_each
from tacitrec_server.release.keys import Keyring, Passphrase
from tacitrec_server.release.listing import SiteRelease, releases
from tacitrec_server.release.memo import Memo, memo_path, remember
from tacitrec_server.release.repository import PATIENCE, Repository, clock, lifetime, versions
from tacitrec_server.release.spending import LEDGER_LOST
from tacitrec_shared.durable import make_folder, write_durably
from tacitrec_shared.format.experiments import experiments_of
from tacitrec_shared.format.site import CANDIDATE, METADATA, ROLES, ReleaseEntry, entries_of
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
    """Make the site one that installed apps accept again, from what is left of it and the keys' memo.

    Rotations, withdrawals, rollbacks and retirements hold. `progress` hears of each release and catalog
    update whose file is lost. `root` is an app's `root.json`, for keys that have no memo of a lost site.

    Raises InputError if there is no root to start from, or if a key other than the root's is lacking.
    """
    keyring, now = Keyring(keys, site, passphrase), clock(now)
    memo = _find_memo(site, keys, root)
    roots = memo.roots if memo else {} if versions(site, "root") else _shipped_root(root, keyring)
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
        if memo:
            index.load_ledger(memo.ledger)
            listings.append(memo.targets)
            life = lifetime(memo.life)
        if found:
            repository.timestamp, life = found.repository.timestamp, found.repository.life
            listings.append(found.repository.targets)
            if found.ledger and not (memo and memo.targets.version > found.repository.targets.version):
                index.load_ledger(found.ledger)
        listings.sort(key=lambda targets: targets.version)
        _list_what_is_whole(index, listings, progress)
        if not (found and found.ledger) and not (memo and memo.targets.version == listings[-1].version):
            _guess_ledger(index, listings, progress)
        restored = found.withdrawn - index.withdrawn if found else set()
        version = index.catalog_version + 1
        for entry in {entry.bundle_id: entry for entry in index.entries}.values():
            contents, update = index.contents(entry), index.update(entry)
            base = contents.catalog
            index.set_catalog(entry, base, update.apply(base), update.withdrawn - restored, version)
        index.commit(signers, now, life)
        remember(ReleaseIndex(Repository(site)), keys)
        return releases(site)


def _find_memo(site: Path, keys: Path, root: Path | None) -> Memo | None:
    if versions(site, "root") and (memo := Memo.read(memo_path(site, keys))):
        return memo
    # The first root may be lost or damaged, so know the memo by any other.
    known = {path.read_bytes() for path in (*versions(site, "root").values(), *([root] if root else []))}
    memos = [memo for path in keys.glob("site-*.json") if (memo := Memo.read(path))]
    fitting = [memo for memo in memos if not known or known & set(map(str.encode, memo.roots.values()))]
    if len(fitting) > 1:
        raise InputError(f"{keys} has signed several sites: name this one's root.json with --root")
    return fitting[0] if fitting else None


def _shipped_root(path: Path | None, keyring: Keyring) -> dict[int, str]:
    if path is None:
        raise InputError(
            f"neither the site nor {keyring.folder} holds a root: give --root the newest root.json that you "
            "have, from the host or from inside your app"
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

    def find(name: str) -> Targets | None:
        for listing in reversed(listings):
            if name in listing.targets:
                repository.targets.targets[name] = listing.targets[name]
                if repository.is_whole(name):
                    return listing
        return None

    def listed(listing: Targets) -> list[ReleaseEntry]:
        return one_each(entries_of(listing.unrecognized_fields))

    entries = {entry.number: entry for listing in listings for entry in listed(listing)}
    newest = listed(listings[-1]) if listings else []
    for number, entry in sorted(entries.items()):
        index.last_number = max(index.last_number, number)
        index.catalog_version = max(index.catalog_version, entry.catalog_version)
        if entry.bundle_id in index.retired or not find(entry.bundle_target):
            if entry in newest and number == CANDIDATE:
                progress(f"The candidate {entry.bundle_id} is lost, so its experiment has ended.")
            elif entry in newest:
                progress(f"Release {number} is lost with its bundle, {entry.bundle_id}. Publish it again.")
            continue
        source = find(entry.catalog_target)
        version = (
            max(e.catalog_version for e in listed(source) if e.bundle_id == entry.bundle_id) if source else 0
        )
        if version < entry.catalog_version:
            progress(
                f"Release {number} has lost catalog updates. Withdrawals hold; for the rest, run "
                "`tacitrec catalog` again."
            )
        ended = entry not in newest and (entry.rollout < 100 or number in index.rolled_back)
        index.entries.append(replace(entry, catalog_version=version, rollout=0 if ended else entry.rollout))
    if index.general is None:  # a rollout needs a release beside it
        index.entries = [replace(entry, rollout=0) for entry in index.entries]


def _guess_ledger(index: ReleaseIndex, listings: list[Targets], progress: Progress) -> None:
    """Whatever a release hides counts as withdrawn, which errs toward hiding."""
    index.spending = replace(index.spending, void=LEDGER_LOST)
    for entry in index.entries:
        index.withdrawn |= index.update(entry).withdrawn
        index.promotions = index.update(entry).promotions or index.promotions
        (index.candidates if entry.number == CANDIDATE else index.bundles).add(entry.bundle_id)
    listed = [each for listing in listings for each in experiments_of(listing.unrecognized_fields)]
    index.experiments = list({each.name: each for each in (*index.experiments, *listed)}.values())
    progress(
        f"Warning: the ledger is lost. {len(index.withdrawn):,} items are known to be hidden, and now "
        "count as withdrawn. Withdraw any others again, and delete your copies of the bundles from before "
        "a `train --forget`."
    )
