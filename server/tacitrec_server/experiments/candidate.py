"""An experiment's candidate bundle. Anyone can download it, so it is held to the rules of a release."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tacitrec import Bundle
from tacitrec_server.console.text import Progress
from tacitrec_server.errors import InputError
from tacitrec_server.release.index import ReleaseIndex
from tacitrec_server.release.publishing import _id_before_audit, _read_bundle
from tacitrec_shared.format import archive
from tacitrec_shared.format.contents import parse_contents
from tacitrec_shared.format.site import CANDIDATE, ReleaseEntry


def add_candidate(
    index: ReleaseIndex, path: Path, now: int, check: Callable[[Bundle], None], progress: Progress
) -> str:
    """List the bundle for the next commit, with the live release's catalog update. Returns its id.

    `check` may refuse it before any file is written. Raises BundleError if it is no sound bundle, and
    InputError if it is live, retired or another catalog's, is ahead of the live release in `--forget`, or
    would pass the site's ceiling on ε.
    """
    packed = _read_bundle(path)
    bundle_id, contents = parse_contents(packed, str(path))
    manifest = archive.unpack(packed)[1]
    ids = {bundle_id, _id_before_audit(manifest)}
    if ids & index.retired:
        raise InputError(f"{path} was retired, because it learned from people who have since withdrawn")
    index.entries = [entry for entry in index.entries if entry.number != CANDIDATE]  # an ended experiment's
    if any(entry.bundle_id == bundle_id for entry in index.in_use):
        raise InputError(f"{path} is live already, so devices would compare it with itself")
    general = index.require_general()
    live = index.contents(general)
    if not ids & index.bundles:
        _check_forgetting(path, contents.card, live.card, progress)
    if not ids & (index.bundles | index.candidates):
        index.spending = index.spending.with_bundle(bundle_id, contents)
    if set(contents.catalog.ids).isdisjoint(live.catalog.ids):
        raise InputError(
            f"{path} shares no item with the live release: it has ids such as {contents.catalog.ids[0]!r}, "
            f"and that such as {live.catalog.ids[0]!r}"
        )
    update = index.update(general)
    wanted = update.apply(contents.catalog)
    check(Bundle(bundle_id, contents))

    known = next((entry for entry in index.entries if entry.bundle_id == bundle_id), None)
    form, version = (manifest["format"], manifest["lowest_sdk"]), known.catalog_version if known else 0
    entry = ReleaseEntry(CANDIDATE, bundle_id, *form, 0, version, now)
    index.entries.insert(0, entry)
    index.candidates |= ids
    index.repository.add(entry.bundle_target, packed)
    if known:  # an earlier release, which has had every update
        index.update(entry)  # a damaged file must not go out
    else:
        index.set_catalog(entry, contents.catalog, wanted, update.withdrawn, index.catalog_version + 1)
    return bundle_id


def _check_forgetting(
    path: Path, card: Mapping[str, Any], live: Mapping[str, Any], progress: Progress
) -> None:
    """A card counts the people left out, or for a private bundle only says that there were some."""
    ours, theirs = card.get("forgotten", 0), live.get("forgotten", 0)
    if ours > theirs and theirs is not True:
        raise InputError(
            f"{path} leaves out people whom the live release learned from, and that must not wait for an "
            "experiment. Publish a bundle trained with the same --forget first"
        )
    if theirs and not ours:
        progress(
            "Warning: the live release was made with --forget, and this candidate was not. If its events "
            "held those people, it brings them back: publish a bundle made with --forget, which retires it."
        )
    elif ours:
        progress(
            "A candidate retires no release. If it leaves out anyone whom the live release learned from, "
            "publish a bundle without them now."
        )
