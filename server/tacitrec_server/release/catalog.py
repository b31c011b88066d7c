"""Changing the catalog between trainings."""

import re
import secrets
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tacitrec import Bundle
from tacitrec_server.console.progress import working
from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.errors import InputError
from tacitrec_server.privacy.guarantee import DELTA, Guarantee
from tacitrec_server.release.editing import editing
from tacitrec_server.release.index import ReleaseIndex
from tacitrec_server.release.keys import Passphrase
from tacitrec_server.release.promotions import check_promotions
from tacitrec_server.release.repository import clock
from tacitrec_shared.format.catalog import Catalog, list_as_text
from tacitrec_shared.format.catalog_update import CatalogUpdate, changed_rows
from tacitrec_shared.format.columns import take
from tacitrec_shared.format.contents import Contents
from tacitrec_shared.format.promotions import Promotion
from tacitrec_shared.format.trends import Trends

if TYPE_CHECKING:
    from tacitrec_server.data.events import Events

_TYPED = re.compile(r"[-+.,0-9]+|true|false|yes|no", re.IGNORECASE)


@dataclass(frozen=True)
class CatalogChange:
    """What one call changed for devices outside a rollout. `size` is the update's, in bytes.

    `trends_as_of` is the time that the call brought the trends up to, or None if it left them alone.
    """

    version: int
    added: int
    changed: int
    withdrawn: int
    restored: int
    size: int
    trends_as_of: datetime | None = None


def merge(current: Catalog, items: Catalog, whole: bool) -> Catalog:
    """`current` with `items` laid over it. An empty cell keeps the old value, unless the file is `whole`."""
    old = current.select(items.ids)

    def overlay(before: Sequence[Any], after: Sequence[Any], clears: bool) -> list[Any]:
        pairs = zip(before, after, strict=True)
        return [new if new or clears or new == 0 else kept for kept, new in pairs]

    # A title, tags or expiry that no row has is a column that the file leaves out.
    empty = [None] * len(items)
    rows = Catalog(
        items.ids,
        overlay(old.titles, items.titles, whole and any(items.titles)),
        overlay(old.tags, items.tags, whole and any(items.tags)),
        overlay(old.expires, items.expires, whole and any(items.expires)),
        {
            name: overlay(old.columns.get(name, empty), column, whole)
            for name, column in items.columns.items()
        },
    )
    return _with_rows(current, rows)


def _with_rows(catalog: Catalog, rows: Catalog) -> Catalog:
    return CatalogUpdate("", 0, rows, frozenset()).apply(catalog)


def update_catalog(
    site: Path,
    keys: Path,
    items: Catalog | None = None,
    *,
    whole: bool = False,
    withdraw: Collection[str] = (),
    restore: Collection[str] = (),
    promotions: Sequence[Promotion] | None = None,
    events: "Events | None" = None,
    forget: Collection[str] | None = None,
    ring_defence: bool = True,
    epsilon: float | None = None,
    passphrase: Passphrase = None,
    now: datetime | None = None,
    progress: Progress = quiet,
) -> CatalogChange:
    """Add or change `items` in every release on the site, so that rollouts and rollbacks have them too.

    With `whole`, items that are not among them are hidden until they are listed again. What is in `withdraw`
    is hidden, in later releases too, until it is in `restore`. `promotions` replace the earlier ones, and
    also hold in later releases.

    `events` are recent ones, which refresh what is trending, without the users in `forget`. If they hold too
    little that is new, `progress` hears why, and the trends stay as they are. A private bundle's
    refresh needs `epsilon`, which adds to the site's total.

    Raises InputError if the change looks like a slip, if `events` have no times or no release has trends, or
    if the site or the keys cannot be used, or its ceiling on ε would be passed. Raises BundleError if the
    catalog would pass a limit, and ValueError for an `epsilon` out of range. Devices then see no change.
    """
    if whole and not items:
        raise InputError("--whole needs an items file with at least one item")
    if both := set(withdraw) & set(restore):
        raise InputError(f"{min(both)!r} is both withdrawn and restored")
    if forget is not None and events is None:
        raise InputError(
            "--forget applies to --events. To take people out of the model, use `train --forget`"
        )
    if epsilon is not None and events is None:
        raise InputError("--epsilon applies to --events. A change of items spends no budget")
    items = items or Catalog.of_ids([])
    with editing(site, keys, passphrase, progress) as (index, signers), ExitStack() as stack:
        general = index.require_general()
        lost = [entry for entry in index.entries if entry not in index.in_use and not index.is_whole(entry)]
        for entry in lost:  # it cannot take the update, so no rollback may reach it
            progress(
                f"Warning: release {entry.number} has a missing or damaged file, and is no longer listed."
            )
            index.entries.remove(entry)
        withdrawn_before = index.withdrawn
        index.withdrawn = (withdrawn_before | set(withdraw)) - set(restore)
        version, unknown = index.catalog_version + 1, {*withdraw, *restore} - withdrawn_before
        dirty = index.withdrawn != withdrawn_before or bool(lost)
        entries = {entry.bundle_id: entry for entry in index.entries}
        advance = stack.enter_context(working("Updating the catalog", 1 + len(entries)))
        bases = {bundle_id: index.contents(entry) for bundle_id, entry in entries.items()}
        updates = {bundle_id: index.update(entry) for bundle_id, entry in entries.items()}
        catalogs = {
            bundle_id: update.apply(bases[bundle_id].catalog) for bundle_id, update in updates.items()
        }
        _check_ids(catalogs[general.bundle_id], items, whole, unknown, progress)
        _check_columns(catalogs[general.bundle_id], items, progress)
        merged = _merged([entry.bundle_id for entry in index.entries], catalogs, items, whole)
        if promotions is not None:
            offered = replace(bases[general.bundle_id], catalog=merged[general.bundle_id])
            check_promotions(promotions, Bundle("", offered, index.withdrawn), clock(now), progress)
            dirty |= index.promotions != tuple(promotions)
            index.promotions = tuple(promotions)
        trends = {}
        if events is not None:
            held = {
                bundle_id: replace(
                    base, catalog=merged[bundle_id], trends=updates[bundle_id].trends or base.trends
                )
                for bundle_id, base in bases.items()
            }
            trends = _refresh(index, held, events, forget, ring_defence, epsilon, clock(now), progress)
            dirty |= epsilon is not None
        for bundle_id, entry in entries.items():
            advance()
            current, old, wanted = catalogs[bundle_id], updates[bundle_id], merged[bundle_id]
            hidden = set(wanted.ids if whole else old.withdrawn).difference(items.ids, restore)
            if bundle_id == general.bundle_id:
                unseen = hidden | index.withdrawn
                gone, back = current.among(unseen - old.withdrawn), wanted.among(old.withdrawn - unseen)
                counts = len(wanted) - len(current), len(changed_rows(current, wanted)), len(gone), len(back)
            rows = None if wanted is current else wanted
            dirty |= index.set_catalog(
                entry, bases[bundle_id].catalog, rows, hidden, version, trends.get(bundle_id)
            )
            unknown -= wanted.among(unknown)
        if unknown:
            progress(f"Warning: no release has {some(unknown)}.")
        if still := index.withdrawn.intersection(items.ids) - set(withdraw):
            progress(f"Still withdrawn, until --restore: {some(still)}.")
        if dirty:
            index.commit(signers, clock(now))
        general = index.require_general()
        size = index.repository.path(general.catalog_target).stat().st_size if general.catalog_version else 0
        as_of = max((datetime.fromtimestamp(each.as_of, UTC) for each in trends.values()), default=None)
        return CatalogChange(general.catalog_version, *counts, size, as_of)


def _refresh(
    index: ReleaseIndex,
    held: Mapping[str, Contents],
    events: "Events",
    forget: Collection[str] | None,
    ring_defence: bool,
    epsilon: float | None,
    now: datetime,
    progress: Progress,
) -> dict[str, Trends]:
    """New trends by bundle id, entered in the site's spending. A private bundle gets no other counts."""
    from tacitrec_server.release.private_trending import refresh_privately  # scipy is slow to import
    from tacitrec_server.release.trending import refresh

    live = {entry.bundle_id: held[entry.bundle_id] for entry in index.in_use}
    private = {key: stated for key, each in held.items() if (stated := Guarantee.of_card(each.card))}
    if epsilon is None and private.keys() & live.keys():
        raise InputError(
            "the live bundle is differentially private, so a refresh of its trends spends budget too. "
            "Say how much with --epsilon"
        )
    delta = min((each.delta for each in private.values()), default=DELTA)
    guarantee = None if epsilon is None else Guarantee(epsilon, delta)
    index.spending = index.spending.with_draw(secrets.token_hex(16), guarantee)
    if guarantee:
        return refresh_privately(live, events, forget, guarantee, now.timestamp(), progress)
    others = {key: each for key, each in held.items() if key not in private}
    return refresh(others, live.keys(), events, forget, ring_defence, now.timestamp(), progress)


def _merged(
    listed: Sequence[str], catalogs: Mapping[str, Catalog], items: Catalog, whole: bool
) -> dict[str, Catalog]:
    """Each bundle's catalog with the items. `listed` has the bundle id of each release, oldest first."""
    if len(catalogs) > 1:
        # A file of ids and prices must not add a nameless item to a release that came before that item.
        known = _known_rows([catalogs[bundle_id] for bundle_id in listed], items.ids)
        catalogs = {bundle_id: _borrowing(each, known) for bundle_id, each in catalogs.items()}
    return {bundle_id: merge(each, items, whole) for bundle_id, each in catalogs.items()}


def _borrowing(current: Catalog, known: Catalog) -> Catalog:
    """`current` with the rows of `known` that it lacks."""
    lacking = np.flatnonzero(current.rows_of(known.ids) < 0)
    return _with_rows(current, known.take(lacking)) if len(lacking) else current


def some(ids: Collection[str]) -> str:
    """Items, for a message."""
    return f"the item {min(ids)!r}" if len(ids) == 1 else f"{len(ids):,} items, such as {min(ids)!r}"


def _known_rows(catalogs: Sequence[Catalog], ids: Sequence[str]) -> Catalog:
    """For each id that any of the catalogs has, its row in the last of those."""
    known = Catalog.of_ids([])
    for catalog in catalogs:
        rows = catalog.rows_of(ids)
        known = _with_rows(known, catalog.take(rows[rows >= 0]))
    return known


def _check_ids(current: Catalog, items: Catalog, whole: bool, named: set[str], progress: Progress) -> None:
    """An update goes to every device at once, so a slip in the ids must not pass for a change."""
    new = current.rows_of(items.ids) < 0
    if whole and new.all():
        raise InputError(
            f"--whole would hide every item: the file has ids such as {items.ids[0]!r}, and the catalog such "
            f"as {current.ids[0]!r}. To replace them all, leave out --whole and withdraw the old ones"
        )
    strangers = (named - current.among(named)).difference(items.ids)
    by_case = {item_id.casefold(): item_id for item_id in current.ids} if strangers else {}
    for item_id in sorted(strangers):
        if twin := by_case.get(item_id.casefold()):
            raise InputError(f"the catalog has no item {item_id!r}. Ids keep their case, and it has {twin!r}")
    nameless = set(take(items.ids, np.flatnonzero(new & ~np.fromiter(map(bool, items.titles), bool))))
    if nameless and any(current.titles):
        progress(f"Warning: adding {some(nameless)}, with no title. If that is a slip, --withdraw it.")


def _check_columns(current: Catalog, items: Catalog, progress: Progress) -> None:
    """Apps filter on these columns, and a value of another kind would slip past a filter unseen."""

    def kind(cell_type: type) -> str:
        if issubclass(cell_type, bool):
            return "true or false"
        return "text" if issubclass(cell_type, str | tuple) else "numbers"

    def kinds_of(cells: Sequence[Any]) -> set[str]:
        return set(map(kind, set(map(type, cells)) - {type(None)}))

    for name, column in items.columns.items():
        if name not in current.columns:
            progress(f"The column {name!r} is new to the catalog.")
        kinds = kinds_of(current.columns.get(name, ()))
        if kinds and not kinds_of(column) <= kinds:
            cells = zip(items.ids, column, strict=True)
            odd = [(item_id, cell) for item_id, cell in cells if not kinds_of([cell]) <= kinds]
            # One word among numbers makes the whole column text, so name the word.
            item_id, cell = next((pair for pair in odd if not _TYPED.fullmatch(str(pair[1]))), odd[0])
            raise InputError(
                f"item {item_id!r} has {list_as_text(cell)!r} under {name!r}, a column of {min(kinds)}"
            )
