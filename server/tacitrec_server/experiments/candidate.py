"""An experiment's candidate bundle. Anyone can download it, so it is held to the rules of a release."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tacitrec import Bundle
from tacitrec_server.console.text import Progress
from tacitrec_server.errors import InputError
from tacitrec_server.release.index import ReleaseIndex
from tacitrec_server.release.merging import merge_edits
from tacitrec_server.release.publishing import bundle_ids, list_bundle, read_bundle
from tacitrec_shared.format import archive
from tacitrec_shared.format.contents import parse_contents
from tacitrec_shared.format.parts import CatalogState
from tacitrec_shared.format.site import CANDIDATE, ReleaseEntry


def add_candidate(
    index: ReleaseIndex, path: Path, now: int, check: Callable[[Bundle], None], progress: Progress
) -> str:
    """List the bundle for the next commit, with the items that the live release offers. Returns its id.

    `check` may refuse it before any file is written. Raises BundleError if it is no sound bundle, and
    InputError if it is live, retired or another catalog's, is ahead of the live release in `--forget`, or
    would pass the site's ceiling on ε.
    """
    packed = read_bundle(path)
    bundle_id, contents = parse_contents(packed, str(path))
    ids = bundle_ids(packed)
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
        index.spending = index.spending.with_bundle(bundle_id, contents, now)
    if set(contents.catalog.ids).isdisjoint(live.catalog.ids):
        raise InputError(
            f"{path} shares no item with the live release: it has ids such as {contents.catalog.ids[0]!r}, "
            f"and that such as {live.catalog.ids[0]!r}"
        )
    check(Bundle(bundle_id, contents))

    state = None  # an earlier release has had every update already
    if not any(entry.bundle_id == bundle_id for entry in index.entries):
        offered = index.state(general)
        catalog = merge_edits(live.catalog, offered, contents.catalog, False, now).catalog
        state = CatalogState(catalog, set(catalog.ids) - set(offered.catalog.ids) | offered.hidden)
    entry = ReleaseEntry(CANDIDATE, bundle_id, archive.FORMAT, archive.LOWEST_SDK, 0, 0, now)
    entry = list_bundle(index, packed, entry, state)
    index.entries.insert(0, entry)
    index.candidates |= ids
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
