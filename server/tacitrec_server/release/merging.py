"""Keeping the edits of `tacitrec catalog` when a whole catalog arrives, which may be older than they are.

It is a three-way merge, cell by cell. The common ancestor is the whole catalog that came before.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tacitrec_shared.format.catalog import CELL_FIELDS, Catalog, list_as_text
from tacitrec_shared.format.columns import take
from tacitrec_shared.format.parts import CatalogState


@dataclass(frozen=True)
class Merged:
    """`catalog` starts with the new catalog's rows. In the `overruled` items, an edit beat a changed cell."""

    catalog: Catalog
    hidden: set[str]
    overruled: set[str]


def edited_items(ancestor: Catalog, site: CatalogState) -> Catalog:
    """The rows of the `site` that differ from the `ancestor`, and those that it has added and still shows."""
    rows = ancestor.rows_of(site.catalog.ids)
    old, added = np.flatnonzero(rows >= 0), np.flatnonzero(rows < 0)
    changed = old[ancestor.view(rows[old]).changed_rows(site.catalog.view(old))]
    shown = np.array([item_id not in site.hidden for item_id in take(site.catalog.ids, added)], bool)
    return site.catalog.take(np.append(changed, added[shown]))


def merge_edits(ancestor: Catalog, site: CatalogState, new: Catalog, new_wins: bool, now: float) -> Merged:
    """A new catalog with the site's edits. An item that it has dropped goes, whatever was edited in it.

    Args:
        ancestor: The catalog before the edits.
        site: The catalog with them. What they hid stays hidden, and what they added stays until it expires.
        new: The catalog that replaces `ancestor`.
        new_wins: Whether a cell that both have changed takes its value from `new`.
        now: In seconds since 1970.
    """
    edited = edited_items(ancestor, site)
    in_ancestor, in_new = ancestor.among(edited.ids), new.among(edited.ids)
    ids = [
        item_id
        for item_id, expires in zip(edited.ids, edited.expires, strict=True)
        if item_id in in_new or (item_id not in in_ancestor and (expires is None or expires > now))
    ]
    names, overruled = list({**new.columns, **edited.columns}), set()

    def merged(item_id: str, was: Any, edit: Any, fresh: Any) -> Any:
        if _same(edit, was) or _same(edit, fresh):
            return fresh
        if _same(fresh, was) or _same(fresh, None):
            return edit
        if not new_wins:
            overruled.add(item_id)
        return fresh if new_wins else edit

    sides = (each.select(ids).cell_columns(names) for each in (ancestor, edited, new))
    columns = [list(map(merged, ids, *cells)) for cells in zip(*sides, strict=True)]
    # A column that the file no longer publishes does not come back, unless an edit has written in it.
    further = {
        name: cells
        for name, cells in zip(names, columns[len(CELL_FIELDS) :], strict=True)
        if name in new.columns or any(cell is not None for cell in cells)
    }
    catalog = new.with_rows(Catalog(ids, columns[0], columns[1], columns[2], further)) if ids else new
    return Merged(catalog, catalog.among(ancestor.among(site.hidden)), overruled)


def _same(one: Any, other: Any) -> bool:
    first, second = (None if cell in ("", (), []) else list_as_text(cell) for cell in (one, other))
    return bool(first == second)
