"""Changing the catalog between trainings."""

import re
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from tacitrec import Bundle
from tacitrec_server.console.progress import working
from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.errors import InputError, Option
from tacitrec_server.release.editing import editing
from tacitrec_server.release.keys import Passphrase
from tacitrec_server.release.promotions import check_promotions
from tacitrec_server.release.repository import clock
from tacitrec_shared.format.catalog import Catalog, list_as_text
from tacitrec_shared.format.columns import take
from tacitrec_shared.format.parts import CatalogState
from tacitrec_shared.format.promotions import Promotion

_WHOLE = Option("whole")
_TYPED = re.compile(r"[-+.,0-9]+|true|false|yes|no", re.IGNORECASE)


@dataclass(frozen=True)
class CatalogChange:
    """What one call changed for devices outside a rollout. `size` is the bytes that they must fetch."""

    version: int
    added: int
    changed: int
    withdrawn: int
    restored: int
    size: int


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
    return current.with_rows(rows)


def update_catalog(
    site: Path,
    keys: Path,
    items: Catalog | None = None,
    *,
    whole: bool = False,
    hide: Collection[str] = (),
    withdraw: Collection[str] = (),
    restore: Collection[str] = (),
    promotions: Sequence[Promotion] | None = None,
    passphrase: Passphrase = None,
    now: datetime | None = None,
    progress: Progress = quiet,
) -> CatalogChange:
    """Change the items of every release on the site, so that rollouts and rollbacks have the change too.

    Args:
        site: The site's folder.
        keys: The folder of its keys.
        items: New or changed items. A row with neither a title nor tags can only change an item on offer.
        whole: Whether `items` is the whole catalog. The rest is then hidden until it is listed again.
        hide: Ids to hide until they are listed again, such as drafts.
        withdraw: Ids to hide, in later releases too.
        restore: Ids that are no longer withdrawn.
        promotions: Pins and boosts, which replace the earlier ones.
        passphrase: The keys' passphrase, or a function that asks for it.
        now: The current time, by default the clock's.
        progress: A function called with each step and warning, as text.

    Raises:
        InputError: The change looks like a slip, or the site or the keys cannot be used. Devices then see no
            change.
        BundleError: The catalog would pass a limit.
    """
    if whole and not items:
        raise InputError(f"{_WHOLE} needs an items file with at least one item")
    if both := set(withdraw) & set(restore):
        raise InputError(f"{min(both)!r} is both withdrawn and restored")
    items, now = items or Catalog.of_ids([]), clock(now)
    with editing(site, keys, passphrase, progress) as (index, signers), ExitStack() as stack:
        general = index.require_general()
        index.drop_damaged(progress)
        advance = stack.enter_context(working("Updating the catalog", 1 + len(index.distinct)))
        before, held = index.state(general), set(index.whole_parts(general))
        was_hidden = before.catalog.among({*before.hidden, *index.withdrawn})
        unknown = {*withdraw, *restore} - index.withdrawn
        index.withdrawn = (index.withdrawn | set(withdraw)) - set(restore)
        _check_ids(before.catalog, items, whole, unknown)
        _check_columns(before.catalog, items, progress)
        items = _without_strangers(before, items, whole, progress)
        states = {
            each.bundle_id: with_items(index.state(each), before, items, whole) for each in index.distinct
        }
        for key, each in states.items() if hide else ():
            states[key] = replace(each, hidden={*each.hidden, *each.catalog.among(hide)})
        after = states[general.bundle_id]
        if promotions is not None:
            offered = Bundle("", after.applied(index.contents(general)), {*after.hidden, *index.withdrawn})
            check_promotions(promotions, offered, now, progress)
            index.promotions = tuple(promotions)
        for entry in index.distinct:
            advance()
            state = states[entry.bundle_id]
            index.set_state(entry, state)
            unknown -= state.catalog.among(unknown)
        if unknown:
            progress(f"Warning: no release has {some(unknown)}.")
        if still := index.withdrawn.intersection(items.ids) - set(withdraw):
            progress(f"Still withdrawn, until {Option('restore')}: {some(still)}.")
        added = len(after.catalog) - len(before.catalog)
        changed = len(before.catalog.changed_rows(after.catalog))
        if added or changed:
            index.edited = int(now.timestamp())
        index.commit_if_changed(signers, now)
        general, hidden = index.require_general(), before.catalog.among({*after.hidden, *index.withdrawn})
        size = sum(part.length for part in set(index.whole_parts(general)) - held)
        counts = added, changed, len(hidden - was_hidden), len(was_hidden - hidden)
        return CatalogChange(general.catalog_version, *counts, size)


def with_items(state: CatalogState, live: CatalogState, items: Catalog, whole: bool) -> CatalogState:
    """A `state` with the `items`, which may be the `whole` catalog. A new one starts from its `live` row."""
    if not items:
        return state
    catalog, rows = state.catalog, live.catalog.rows_of(items.ids)
    if state is not live and len(lacking := rows[(rows >= 0) & (catalog.rows_of(items.ids) < 0)]):
        catalog = catalog.with_rows(live.catalog.take(lacking))
    catalog = merge(catalog, items, whole)
    return replace(
        state, catalog=catalog, hidden=set(catalog.ids if whole else state.hidden).difference(items.ids)
    )


def _without_strangers(live: CatalogState, items: Catalog, whole: bool, progress: Progress) -> Catalog:
    """A file of ids and prices must not bring back an item that has left the catalog.

    It would come as a bare row, with no expiry and no allergens, and so pass the filters that it should fail.
    """
    bare = np.array([not (title or tags) for title, tags in zip(items.titles, items.tags, strict=True)], bool)
    absent = live.catalog.rows_of(items.ids) < 0
    if not whole:
        absent |= np.fromiter(map(live.hidden.__contains__, items.ids), bool, len(items))
    if not (bare & absent).any() or not (any(live.catalog.titles) or any(live.catalog.tags)):
        return items
    progress(
        f"Warning: passing over {some(take(items.ids, np.flatnonzero(bare & absent)))}, which the catalog "
        "does not offer. To add an item, give its title or its tags."
    )
    return items.take(np.flatnonzero(~(bare & absent)))


def some(ids: Collection[str]) -> str:
    """These `ids`, for a message."""
    return f"the item {min(ids)!r}" if len(ids) == 1 else f"{len(ids):,} items, such as {min(ids)!r}"


def _check_ids(current: Catalog, items: Catalog, whole: bool, named: set[str]) -> None:
    """An update goes to every device at once, so a slip in the ids must not pass for a change."""
    if whole and (current.rows_of(items.ids) < 0).all():
        raise InputError(
            f"{_WHOLE} would hide every item: the file has ids such as {items.ids[0]!r}, and the catalog "
            f"such as {current.ids[0]!r}. To replace them all, leave out {_WHOLE} and withdraw the old ones"
        )
    strangers = (named - current.among(named)).difference(items.ids)
    by_case = {item_id.casefold(): item_id for item_id in current.ids} if strangers else {}
    for item_id in sorted(strangers):
        if twin := by_case.get(item_id.casefold()):
            raise InputError(f"the catalog has no item {item_id!r}. Ids keep their case, and it has {twin!r}")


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
