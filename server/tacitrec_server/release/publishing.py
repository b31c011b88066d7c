"""New releases: of a new bundle, or of an old one again."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from tacitrec import Bundle
from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.errors import InputError, Option
from tacitrec_server.release.catalog import some, with_items
from tacitrec_server.release.collapse import described_ids, size_checks
from tacitrec_server.release.editing import editing
from tacitrec_server.release.index import ReleaseIndex
from tacitrec_server.release.keys import Passphrase
from tacitrec_server.release.listing import SiteRelease, releases
from tacitrec_server.release.merging import edited_items
from tacitrec_server.release.repository import clock
from tacitrec_shared.format import archive
from tacitrec_shared.format.archive import FORMAT, LOWEST_SDK
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.columns import take
from tacitrec_shared.format.contents import Contents, parse_contents
from tacitrec_shared.format.parts import CatalogState
from tacitrec_shared.format.site import CANDIDATE, ReleaseEntry

_ROLLOUT = Option("rollout", table="")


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
    """Sign a bundle into the site, as a new release. Its catalog replaces the live one.

    Publishing the newest release's bundle again sets that release's percentage. A bundle that was trained
    with `--forget` retires all the earlier ones.

    Args:
        bundle: The bundle's path.
        site: The site's folder.
        keys: The folder of its keys.
        rollout: The percentage of devices that get it.
        ceiling: From now on, the most ε that anyone may pay in 365 days. It starts at 8. Infinity lifts it.
        strict: Whether to refuse a bundle with under half of the live one's learned items, contributors or
            catalog, which otherwise gets a warning.
        passphrase: The keys' passphrase, or a function that asks for it.
        now: The current time, by default the clock's.
        progress: A function called with each step and warning, as text.

    Raises:
        BundleError: The file is no sound bundle.
        InputError: The site, the keys or the rollout cannot be used, or the ceiling would be passed. The
            site is then as it was.
    """
    check_rollout(rollout)
    now, packed = clock(now), read_bundle(bundle)
    bundle_id, contents = parse_contents(packed, str(bundle))
    Bundle(bundle_id, contents)  # it checks the scorer's tables, as a device will
    with editing(site, keys, passphrase, progress) as (index, signers):
        index.spending = index.spending.with_ceiling(ceiling)
        known = any(entry.bundle_id == bundle_id and entry.number != CANDIDATE for entry in index.entries)
        general = index.general if index.general and not known and index.is_whole(index.general) else None
        collapse = _collapse(index.contents(general), contents) if general else ""
        if collapse and strict:
            raise InputError(
                f"{bundle} is refused, as it has {collapse}. To publish it, leave out {Option('strict')}"
            )
        if general:
            _warn_of_lost_edits(index, general, contents.catalog, progress)
            _warn_of_lost_forgetting(index.contents(general).card, contents.card, progress)
        retires = bool(contents.card.get("forgotten")) and not bundle_ids(packed) & index.bundles
        if retires and rollout < 100:
            raise InputError(
                f"{bundle} retires the earlier releases, so it must go to all: leave out {_ROLLOUT}"
            )
        entry = add_release(index, packed, str(bundle), rollout, now, progress)
        if retires:
            retire_others(index, entry, progress)
        index.commit(signers, now)
        if collapse:
            remedy = "`tacitrec rollback` undoes it" if len(index.entries) > 1 else "publish a better one"
            warn = logging.getLogger(__name__).warning if progress is quiet else progress
            warn(
                f"WARNING: this release looks like a collapse. It has {collapse}. If that is a slip, "
                f"{remedy}. `publish --strict` and `tacitrec release` refuse such a bundle."
            )
        return releases(site)[-1]


def check_rollout(rollout: float) -> None:
    """Raises InputError unless `rollout` is a percentage that a release can have."""
    if not 0.01 <= rollout <= 100:
        raise InputError(f"{_ROLLOUT} must be a percentage from 0.01 to 100, not {rollout:g}")


def add_release(
    index: ReleaseIndex,
    packed: bytes,
    name: str,
    rollout: float,
    now: datetime,
    progress: Progress,
    state: CatalogState | None = None,
) -> ReleaseEntry:
    """Make a bundle the newest release, short of the commit. Raises InputError.

    Args:
        index: The site.
        packed: The bytes of a sound bundle.
        name: What errors call it.
        rollout: The percentage of devices that get it.
        now: The time of signing.
        progress: It hears of the withdrawn items that the bundle has.
        state: What to lay over it. By default nothing, or what the site has if the bundle is there already.
    """
    bundle_id, contents = parse_contents(packed, name)
    ids, rollout = bundle_ids(packed), round(rollout, 2)
    if ids & index.retired:
        raise InputError(f"{name} was retired, because it learned from people who have since withdrawn")
    if not ids & index.bundles:
        index.spending = index.spending.with_bundle(bundle_id, contents, now.timestamp())
    newest = index.entries[-1] if index.entries else None
    again = newest if newest and newest.bundle_id == bundle_id and newest.number != CANDIDATE else None
    earlier = [entry for entry in index.entries if entry is not again]
    general = next((entry for entry in reversed(earlier) if entry.rollout == 100), None)
    if rollout < 100 and (general is None or general.bundle_id == bundle_id):
        raise InputError(f"devices outside the rollout would have no other release: leave out {_ROLLOUT}")
    number, published = (
        (again.number, again.published) if again else (index.next_number, int(now.timestamp()))
    )
    entry = list_bundle(
        index, packed, ReleaseEntry(number, bundle_id, FORMAT, LOWEST_SDK, rollout, 0, published), state
    )
    index.entries = [*(_halt_if_partial(each) for each in index.entries if each.number != number), entry]
    index.bundles |= ids
    index.rolled_back.discard(number)
    if hidden := contents.catalog.among(index.withdrawn):
        progress(f"Still withdrawn, until `tacitrec catalog --restore`: {some(hidden)}.")
    return entry


def list_bundle(
    index: ReleaseIndex, packed: bytes, entry: ReleaseEntry, state: CatalogState | None
) -> ReleaseEntry:
    """Write a bundle's files, or mend those that the site has. Gives the entry, for the caller to list.

    Args:
        index: The site.
        packed: The bundle's bytes.
        entry: Its new release, whose catalog version is filled in.
        state: As for `add_release`.
    """
    index.repository.add(entry.bundle_target, packed)
    index.store_model(entry)
    known = next((each for each in index.distinct if each.bundle_id == entry.bundle_id), None)
    if known and index.is_whole(known):
        state = state or index.state(known)
        entry = replace(entry, catalog_version=known.catalog_version)
    else:
        index.from_source.discard(entry.bundle_id)
    index.entries.insert(0, entry)  # in front, where it does not yet replace the release that devices have
    index.set_state(entry, state or CatalogState(index.contents(entry).catalog))
    return index.entries.pop(0)


def retire_others(index: ReleaseIndex, entry: ReleaseEntry, progress: Progress) -> None:
    """Retire every other bundle, short of the commit.

    Args:
        index: The site.
        entry: The release whose bundle stays.
        progress: It hears if there was any other.
    """
    own = bundle_ids(index.repository.read(entry.bundle_target))
    if others := (index.bundles | index.candidates) - own:
        progress("This bundle leaves people out, so the earlier ones are removed. Purge them from any CDN.")
        index.retired |= others
        index.bundles &= own
        index.entries = [each for each in index.entries if each.bundle_id == entry.bundle_id]
        index.set_state(entry, index.state(entry), purge=True)


def rollback(
    site: Path,
    keys: Path,
    *,
    to: int | None = None,
    passphrase: Passphrase = None,
    now: datetime | None = None,
    progress: Progress = quiet,
) -> SiteRelease:
    """Release an earlier bundle's model again, to everyone, with the items that are on offer now.

    The earlier catalog comes back only if the live one lost most items, or was made from the events.

    Args:
        site: The site's folder.
        keys: The folder of its keys.
        to: That release's number. By default the last that went to everyone and was not rolled back.
        passphrase: The keys' passphrase, or a function that asks for it.
        now: The current time, by default the clock's.
        progress: A function called with each step and warning, as text.

    Raises:
        InputError: There is no such release, its files are damaged, or the site or the keys cannot be used.
    """
    now = clock(now)
    with editing(site, keys, passphrase, progress) as (index, signers):
        general = index.require_general()
        *earlier, newest = (entry for entry in index.entries if entry.number != CANDIDATE)
        if to is None:
            fit = [entry for entry in earlier if entry.rollout == 100 and entry.bundle_id != newest.bundle_id]
        else:
            fit = [entry for entry in earlier if entry.number == to]
        if not fit:
            wanted = "that went to all and was not rolled back" if to is None else to
            held = ", ".join(str(entry.number) for entry in earlier)
            choice = f" {Option('to')} takes {held}." if held else ""
            retired = " Those from before a `train --forget` are retired." if index.retired else ""
            raise InputError(f"{site} has no earlier release {wanted}.{choice}{retired}")
        old = fit[-1]
        index.bundle(old)  # a damaged file must not become the only live one
        index.store_model(old)
        undone = {entry.bundle_id for entry in index.entries if entry.number > old.number} - {old.bundle_id}
        index.rolled_back |= {
            entry.number for entry in index.entries if entry.bundle_id in undone and entry.rollout
        }
        index.entries = [
            replace(entry, rollout=0) if entry.bundle_id in undone else _halt_if_partial(entry)
            for entry in index.entries
        ]
        index.entries.append(
            replace(old, number=index.next_number, rollout=100, published=int(now.timestamp()))
        )
        if general.bundle_id != old.bundle_id and index.is_whole(general):
            _keep_live_items(index, old, general, progress)
        index.commit(signers, now)
        return releases(site)[-1]


def _keep_live_items(index: ReleaseIndex, old: ReleaseEntry, live: ReleaseEntry, progress: Progress) -> None:
    """An item that has left must not return, nor an old price or list of allergens.

    A column that only the live release has stays behind, since publishing it may have been the slip.
    """
    state, names = index.state(old), index.state(old).catalog.columns
    before, items = (
        each.catalog.select([item_id for item_id in each.catalog.ids if item_id not in each.hidden])
        for each in (state, index.state(live))
    )
    model, newer = index.contents(old), index.contents(live)
    *_, size = size_checks(replace(model, catalog=before), replace(model, catalog=items))
    # A list that was made from the events is part of the model, and can name what one person alone had.
    is_learned = not described_ids(newer.catalog)
    is_learned |= "items_from_events" in newer.card.keys() - model.card.keys()
    if size.passed and before.among(items.ids) and not is_learned:
        items = replace(
            items, columns={name: cells for name, cells in items.columns.items() if name in names}
        )
        index.set_state(old, with_items(state, state, items, whole=True))
    else:
        progress(
            f"The earlier catalog is back too, as release {live.number}'s is a slip or came from events."
        )


def read_bundle(path: Path) -> bytes:
    """The bytes at `path`. Raises InputError if they cannot be read, or are too many for a bundle."""
    try:
        if (size := path.stat().st_size) > archive.MAX_BUNDLE_BYTES:
            raise InputError(f"{path} has {size:,} bytes, past the limit of {archive.MAX_BUNDLE_BYTES:,}")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the bundle {path}: {error.strerror}") from error


def bundle_ids(packed: bytes) -> set[str]:
    """The id of the bundle in `packed`, and its id before `audit --record`, which changes no weight."""
    bundle_id, manifest, _ = archive.unpack(packed)
    card = {name: value for name, value in manifest["card"].items() if name != "audit"}
    return {bundle_id, archive.bundle_id(archive.to_json({**manifest, "card": card}))}


def _halt_if_partial(entry: ReleaseEntry) -> ReleaseEntry:
    """One rollout at a time, so that a request tells the host at most one bit about the device."""
    return replace(entry, rollout=0) if entry.rollout < 100 else entry


def _collapse(live: Contents, new: Contents) -> str:
    return "; ".join(check.found for check in size_checks(live, new) if not check.passed)


def _warn_of_lost_forgetting(live: Mapping[str, Any], card: Mapping[str, Any], progress: Progress) -> None:
    """A bundle names nobody, so only the operator can know whether those people are in it."""
    if live.get("forgotten") and not card.get("forgotten"):
        progress(
            "Warning: the last release was made with --forget, and this bundle was not. If its events held "
            "those people, it brings them back: train again with --forget, and publish that."
        )


def _warn_of_lost_edits(
    index: ReleaseIndex, live: ReleaseEntry, catalog: Catalog, progress: Progress
) -> None:
    """The export that a bundle was trained on can be older than the last catalog update."""
    state = index.state(live)
    edited = edited_items(index.source(live), state)
    changed = take(edited.ids, catalog.select(edited.ids).changed_rows(edited))
    lost = {*changed, *(set(edited.ids) - catalog.among(edited.ids))} - state.hidden
    if lost := (lost | catalog.among(state.hidden)) - index.withdrawn:
        progress(
            f"Warning: this bundle undoes earlier catalog updates to {some(lost)}. If its items file is the "
            "older, run `tacitrec catalog` again."
        )
