"""Bringing a site up to date with whole contents, so that devices fetch only what has changed."""

from collections.abc import Set
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from tacitrec import Bundle
from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.privacy.guarantee import Guarantee
from tacitrec_server.release.catalog import some
from tacitrec_server.release.editing import editing
from tacitrec_server.release.index import ReleaseIndex
from tacitrec_server.release.keys import Passphrase
from tacitrec_server.release.listing import SiteRelease, releases
from tacitrec_server.release.merging import Merged, merge_edits
from tacitrec_server.release.publishing import add_release, check_rollout, retire_others
from tacitrec_server.release.repository import clock
from tacitrec_shared.format.archive import to_json
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.columns import take
from tacitrec_shared.format.contents import Contents, parse_contents
from tacitrec_shared.format.parts import CatalogState
from tacitrec_shared.format.site import CANDIDATE, ReleaseEntry
from tacitrec_shared.format.tables import Table
from tacitrec_shared.format.trends import Trends


@dataclass(frozen=True)
class Publication:
    """What `publish_contents` did.

    `release` is the one that holds the model, and `is_new` says that this call made it. `download` is the
    bytes that a device which was up to date must fetch to have that release, besides the metadata.
    """

    release: SiteRelease
    is_new: bool
    download: int


def publish_contents(
    contents: Contents,
    site: Path,
    keys: Path,
    *,
    hidden: Set[str] = frozenset(),
    items_time: float | None = None,
    rollout: float = 100,
    retire: bool = False,
    passphrase: Passphrase = None,
    now: datetime | None = None,
    progress: Progress = quiet,
) -> Publication:
    """Make the site offer these contents, in one commit, or in none if it offers them already.

    Only a new model makes a new release. One that is live stays so, and one that was rolled back stays rolled
    back. The catalog and the trends go to every release, with the edits that `update_catalog` has made.

    Args:
        contents: The model, the whole catalog, and the trends.
        site: The site's folder.
        keys: The folder of its keys.
        hidden: Ids that have a row only because the model needs it, and that no page may show.
        items_time: When the catalog was exported, in seconds since 1970. Where both it and a later edit have
            changed a cell, the edit stands. By default the catalog is newer than any edit.
        rollout: The percentage of devices that get a new model. It also widens that model's rollout.
        retire: Whether to delete every other model from the site, once this one goes to all.
        passphrase: The keys' passphrase, or a function that asks for it.
        now: The current time, by default the clock's.
        progress: A function called with each step and warning, as text.

    Raises:
        BundleError: A device would refuse the contents.
        InputError: The site, the keys or the rollout cannot be used. Devices then see no change.
    """
    now = clock(now)
    with editing(site, keys, passphrase, progress) as (index, signers):
        held = {part for entry in index.in_use for part in index.whole_parts(entry)}
        next_number = index.next_number
        options: dict[str, Any] = {"hidden": hidden, "items_time": items_time, "rollout": rollout}
        entry = stage_contents(index, contents, now, **options, retire=retire, progress=progress)
        index.commit_if_changed(signers, now)
        download = sum(part.length for part in set(index.whole_parts(entry)) - held)
        release = next(each for each in releases(site) if each.number == entry.number)
        return Publication(release, entry.number == next_number, download)


def stage_contents(
    index: ReleaseIndex,
    contents: Contents,
    now: datetime,
    *,
    hidden: Set[str] = frozenset(),
    items_time: float | None = None,
    rollout: float = 100,
    retire: bool = False,
    progress: Progress = quiet,
) -> ReleaseEntry:
    """`publish_contents`, with its arguments, short of committing the `index`. Gives the model's release."""
    check_rollout(rollout)
    index.drop_damaged(progress)
    source = contents.catalog
    if hidden:
        source = source.view(np.setdiff1d(np.arange(len(source)), source.rows_of(list(hidden))))
    merged = _with_edits(index, source, items_time, now, progress)
    own = _release_of(index, contents)
    if own is None:
        packed = contents.to_bytes()
        Bundle(*parse_contents(packed, "the new bundle"))  # as a device will
        state = _refreshed(contents, CatalogState(contents.catalog), merged, contents, is_own=True)
        own = add_release(index, packed, "the new bundle", rollout, now, progress, state)
    elif 0 < own.rollout < rollout:
        index.entries[index.entries.index(own)] = replace(own, rollout=round(rollout, 2))
    if retire and index.general and index.general.bundle_id == own.bundle_id:
        retire_others(index, index.general, progress)
    for entry in index.distinct:
        if index.is_whole(entry):
            is_own = entry.bundle_id == own.bundle_id
            index.set_state(
                entry, _refreshed(index.contents(entry), index.state(entry), merged, contents, is_own)
            )
    index.set_source(source)
    return next(entry for entry in index.entries if entry.number == own.number)


def _with_edits(
    index: ReleaseIndex, catalog: Catalog, items_time: float | None, now: datetime, progress: Progress
) -> Merged:
    if not (general := index.general) or not index.is_whole(general):
        return Merged(catalog, set(), set())
    is_newer = items_time is None or items_time > index.edited
    merged = merge_edits(index.source(general), index.state(general), catalog, is_newer, now.timestamp())
    if merged.overruled:
        progress(
            "The items file is older than the last `tacitrec catalog`, whose values stay for "
            + some(merged.overruled)
        )
    return merged


def _release_of(index: ReleaseIndex, contents: Contents) -> ReleaseEntry | None:
    """The release with this model that is in use, or else one that was rolled back."""
    undone = [entry for entry in index.entries if entry.number in index.rolled_back]
    model = _model(contents)
    for entry in (*index.in_use, *undone):
        if entry.number != CANDIDATE and index.is_whole(entry) and _model(index.contents(entry)) == model:
            return entry
    return None


def _model(contents: Contents) -> tuple[Any, ...]:
    """What a release cannot change once it is out. It names items by id, as unlearned rows may move."""
    ids, learned = contents.catalog.ids, contents.learned
    tables = {
        name: (each.scale, each.to_npy()) for name, each in contents.tables.items() if name != "quality"
    }
    groups = [
        [{**group.to_json(), "items": take(ids, group.items)} for group in each]
        for each in (contents.accounts, contents.panel)
    ]
    described = (
        contents.scorer,
        contents.feedback,
        contents.settings,
        list(contents.tags),
        bool(contents.trends),
    )
    return described, list(ids[:learned]), contents.quality[:learned].tobytes(), tables, groups, contents.onnx


def _refreshed(
    published: Contents, state: CatalogState, merged: Merged, given: Contents, is_own: bool
) -> CatalogState:
    """The state of the bundle `published`, with the catalog `merged` and the trends of `given`."""
    old, items = state.catalog, merged.catalog
    # The model's tables go by row, so an item that it was trained with can only be hidden.
    listed = items.rows_of(old.ids) >= 0
    kept = old.view(np.flatnonzero(listed | (np.arange(len(old)) < published.trained)))
    names = list(
        {**items.columns, **{name: 0 for name in published.settings.reranking.caps if name != "tags"}}
    )
    catalog = kept.with_columns(kept.cell_columns(names), names).with_rows(items)
    hidden = {*merged.hidden, *take(old.ids, np.flatnonzero(~listed[: published.trained]))}

    trends = state.trends and trends_by_rows(state.trends, old, catalog)
    # A release whose card states a guarantee must not be given counts that have none.
    may_share = is_own or Guarantee.of_card(given.card) or not Guarantee.of_card(published.card)
    if given.trends and published.trends and may_share:
        trends = trends_by_rows(given.trends, given.catalog, catalog)
        original = trends_by_rows(published.trends, published.catalog, catalog)
        is_original = (
            trends.to_json() == original.to_json() and trends.counts.to_npy() == original.counts.to_npy()
        )
        trends = None if is_original else _rounded(trends)
    card = state.card
    if is_own:
        card = None if to_json(given.card) == to_json(published.card) else given.card
    return CatalogState(catalog, hidden, trends, card=card)


def trends_by_rows(trends: Trends, old: Catalog, new: Catalog) -> Trends:
    """Trends that go by the rows of `old`, for the rows of `new`."""
    values = trends.counts.values()
    counted = np.flatnonzero(values.any(axis=1))
    rows = new.rows_of(take(old.ids, counted))
    counts = np.zeros((rows.max(initial=-1) + 1, values.shape[1]), np.float32)
    counts[rows[rows >= 0]] = values[counted[rows >= 0]]
    return replace(trends, counts=Table.exact(counts))


def _rounded(trends: Trends) -> Trends:
    """A count c moves by at most about √c / 2, half of its standard error, and then packs into a few bits."""
    return replace(trends, counts=Table.exact((np.rint(2 * np.sqrt(trends.counts.values())) / 2) ** 2))
