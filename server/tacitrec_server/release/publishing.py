"""New releases: of a new bundle, or of an old one again."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from tacitrec import Bundle
from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.errors import InputError
from tacitrec_server.release.catalog import some
from tacitrec_server.release.collapse import size_checks
from tacitrec_server.release.editing import editing
from tacitrec_server.release.index import ReleaseIndex
from tacitrec_server.release.keys import Passphrase
from tacitrec_server.release.listing import SiteRelease, releases
from tacitrec_server.release.repository import clock
from tacitrec_shared.format import archive
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.catalog_update import CatalogUpdate
from tacitrec_shared.format.contents import Contents, parse_contents
from tacitrec_shared.format.site import CANDIDATE, ReleaseEntry


def publish(
    bundle: Path,
    site: Path,
    keys: Path,
    *,
    rollout: float = 100,
    ceiling: float | None = None,
    strict: bool = False,
    passphrase: Passphrase = None,
    now: datetime | None = None,
    progress: Progress = quiet,
) -> SiteRelease:
    """Release the bundle to `rollout` percent of devices.

    Publishing the newest release's bundle again sets that release's percentage. A bundle that was trained
    with `--forget` retires all the earlier ones.
    `ceiling` bounds the site's total ε from now on, and infinity lifts it.

    A new bundle with under half of the live one's learned items, contributors or catalog gets a warning,
    which goes to `logging` if there is no `progress`. With `strict` it is refused.

    Raises BundleError if the file is no sound bundle, and InputError if the site, the keys or the rollout
    cannot be used, or the ceiling would be passed. The site is then as it was.
    """
    if not 0.01 <= rollout <= 100:
        raise InputError(f"--rollout must be a percentage from 0.01 to 100, not {rollout:g}")
    now, packed = clock(now), _read_bundle(bundle)
    bundle_id, contents = parse_contents(packed, str(bundle))
    Bundle(bundle_id, contents)  # it checks the scorer's tables, as a device will
    with editing(site, keys, passphrase, progress) as (index, signers):
        index.spending = index.spending.with_ceiling(ceiling)
        known = any(entry.bundle_id == bundle_id and entry.number != CANDIDATE for entry in index.entries)
        general = index.general if index.general and not known and index.is_whole(index.general) else None
        collapse = _collapse(index.contents(general), contents) if general else ""
        if collapse and strict:
            raise InputError(f"{bundle} is refused, as it has {collapse}. To publish it, leave out --strict")
        if general:
            _warn_of_lost_changes(index, contents.catalog, progress)
            _warn_of_lost_forgetting(index, contents.card, progress)
        add_release(index, packed, contents, str(bundle), rollout, now, progress)
        index.commit(signers, now)
        if collapse:
            remedy = "`tacitrec rollback` undoes it" if len(index.entries) > 1 else "publish a better one"
            warn = logging.getLogger(__name__).warning if progress is quiet else progress
            warn(
                f"WARNING: this release looks like a collapse. It has {collapse}. If that is a slip, "
                f"{remedy}. `publish --strict` and `tacitrec release` refuse such a bundle."
            )
        return releases(site)[-1]


def add_release(
    index: ReleaseIndex,
    packed: bytes,
    contents: Contents,
    name: str,
    rollout: float,
    now: datetime,
    progress: Progress,
    may_retire: bool = True,
) -> ReleaseEntry:
    """Make this bundle the newest release, short of the commit. Raises InputError, which calls it `name`.

    Without `may_retire`, one that leaves people out keeps the earlier ones, until `retire_others`.
    """
    bundle_id, manifest, _ = archive.unpack(packed)
    ids, rollout = {bundle_id, _id_before_audit(manifest)}, round(rollout, 2)
    if ids & index.retired:
        raise InputError(f"{name} was retired, because it learned from people who have since withdrawn")
    if not ids & index.bundles:
        index.spending = index.spending.with_bundle(bundle_id, contents)
    retires = may_retire and bool(contents.card.get("forgotten")) and not ids & index.bundles
    again = index.entries.pop() if index.entries and index.entries[-1].bundle_id == bundle_id else None
    if rollout < 100 and retires:
        raise InputError(f"{name} retires the earlier releases, so it must go to all: leave out --rollout")
    if rollout < 100 and (index.general is None or index.general.bundle_id == bundle_id):
        raise InputError("devices outside the rollout would have no other release: leave out --rollout")
    if again:
        entry = replace(again, rollout=rollout)
    else:
        known = next((entry for entry in index.entries if entry.bundle_id == bundle_id), None)
        form, number = (manifest["format"], manifest["lowest_sdk"]), index.next_number
        version = known.catalog_version if known else 0
        entry = ReleaseEntry(number, bundle_id, *form, rollout, version, int(now.timestamp()))
    if retires and index.bundles:
        progress("This bundle leaves people out, so the earlier ones are removed. Purge them from any CDN.")
        index.retired |= index.bundles
        index.entries, index.bundles = [], set()
    index.entries = [*map(_halt_if_partial, index.entries), entry]
    index.bundles |= ids
    index.repository.add(entry.bundle_target, packed)
    index.rolled_back.discard(entry.number)
    if entry.catalog_version:
        index.update(entry)  # a damaged file must not go live
    if not entry.catalog_version:
        index.set_catalog(entry, contents.catalog, contents.catalog, set(), index.catalog_version + 1)
    if hidden := index.withdrawn.intersection(contents.catalog.ids):
        progress(f"Still withdrawn, until `tacitrec catalog --restore`: {some(hidden)}.")
    return index.entries[-1]


def retire_others(index: ReleaseIndex, entry: ReleaseEntry) -> bool:
    """Retire every bundle but this release's, short of the commit. False if there is no other."""
    manifest = archive.unpack(index.repository.read(entry.bundle_target))[1]
    own = {_id_before_audit(manifest), entry.bundle_id}
    others = (index.bundles | index.candidates) - own
    index.retired |= others
    index.bundles &= own
    index.entries = [each for each in index.entries if each.bundle_id == entry.bundle_id]
    return bool(others)


def rollback(
    site: Path,
    keys: Path,
    *,
    to: int | None = None,
    passphrase: Passphrase = None,
    now: datetime | None = None,
    progress: Progress = quiet,
) -> SiteRelease:
    """Release an earlier bundle again, to everyone, with the catalog updates made since.

    By default it is the last one that went to everyone and was not itself rolled back. Raises InputError if
    there is none, if its files are damaged, or if the site or the keys cannot be used.
    """
    now = clock(now)
    with editing(site, keys, passphrase, progress) as (index, signers):
        index.require_general()
        *earlier, newest = (entry for entry in index.entries if entry.number != CANDIDATE)
        if to is None:
            fit = [entry for entry in earlier if entry.rollout == 100 and entry.bundle_id != newest.bundle_id]
        else:
            fit = [entry for entry in earlier if entry.number == to]
        if not fit:
            wanted = "that went to all and was not rolled back" if to is None else to
            held = ", ".join(str(entry.number) for entry in earlier)
            choice = f" --to takes {held}." if held else ""
            retired = " Those from before a `train --forget` are retired." if index.retired else ""
            raise InputError(f"{site} has no earlier release {wanted}.{choice}{retired}")
        old = fit[-1]
        index.bundle(old)  # a damaged file must not become the only live one
        new = replace(old, number=index.next_number, rollout=100, published=int(now.timestamp()))
        undone = {entry.bundle_id for entry in index.entries if entry.number > old.number} - {old.bundle_id}
        index.rolled_back |= {
            entry.number for entry in index.entries if entry.bundle_id in undone and entry.rollout
        }
        index.entries = [
            replace(entry, rollout=0) if entry.bundle_id in undone else _halt_if_partial(entry)
            for entry in index.entries
        ]
        index.entries.append(new)
        index.commit(signers, now)
        return releases(site)[-1]


def _read_bundle(path: Path) -> bytes:
    try:
        if (size := path.stat().st_size) > archive.MAX_BUNDLE_BYTES:
            raise InputError(f"{path} has {size:,} bytes, past the limit of {archive.MAX_BUNDLE_BYTES:,}")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the bundle {path}: {error.strerror}") from error


def _id_before_audit(manifest: Mapping[str, Any]) -> str:
    """`audit --record` changes a bundle's id, but not whom it learned from."""
    card = {name: value for name, value in manifest["card"].items() if name != "audit"}
    return archive.bundle_id(archive.to_json({**manifest, "card": card}))


def _halt_if_partial(entry: ReleaseEntry) -> ReleaseEntry:
    """One rollout at a time, so that a request tells the host at most one bit about the device."""
    return replace(entry, rollout=0) if entry.rollout < 100 else entry


def _collapse(live: Contents, new: Contents) -> str:
    return "; ".join(check.found for check in size_checks(live, new) if not check.passed)


def _warn_of_lost_forgetting(index: ReleaseIndex, card: Mapping[str, Any], progress: Progress) -> None:
    """A bundle names nobody, so only the operator can know whether those people are in it."""
    if index.general and not card.get("forgotten") and index.contents(index.general).card.get("forgotten"):
        progress(
            "Warning: the last release was made with --forget, and this bundle was not. If its events held "
            "those people, it brings them back: train again with --forget, and publish that."
        )


def _warn_of_lost_changes(index: ReleaseIndex, catalog: Catalog, progress: Progress) -> None:
    """The export that a bundle was trained on can be older than the last catalog update."""
    if index.general is None:
        return
    update = index.update(index.general)
    ids = [item_id for item_id in update.items.ids if item_id not in update.withdrawn]
    differing = CatalogUpdate.between("", 0, catalog.select(ids), update.items.select(ids), set()).items.ids
    present = set(catalog.ids)
    lost = {*differing, *(set(ids) - present), *((update.withdrawn - index.withdrawn) & present)}
    if lost:
        progress(
            f"Warning: this bundle undoes earlier catalog updates to {some(lost)}. If its items file is the "
            "older, run `tacitrec catalog` again."
        )
