"""Carrying what `catalog` changed over to a new bundle, whose items file may be older than those changes.

It is a three-way merge, cell by cell, with the live bundle's own catalog as the common ancestor.
"""

from dataclasses import dataclass
from typing import Any

from tacitrec_shared.format.catalog import Catalog, list_as_text
from tacitrec_shared.format.catalog_update import CatalogUpdate


@dataclass(frozen=True)
class Carried:
    """`wanted` starts with the new bundle's rows. In the `disputed` items, a cell of the file lost."""

    wanted: Catalog
    disputed: set[str]


def carry(base: Catalog, update: CatalogUpdate, new: Catalog, file_is_newer: bool, now: float) -> Carried:
    """`new`, with each cell that `update` changed in `base`.

    Where `new` has changed the same cell, it wins only if `file_is_newer`. An item that `update` added stays
    until it expires. One that `new` dropped goes.
    """
    in_base, in_new = set(base.ids), set(new.ids)
    ids = [
        item_id
        for item_id, expires in zip(update.items.ids, update.items.expires, strict=True)
        if item_id in in_new or (item_id not in in_base and (expires is None or expires > now))
    ]
    sides = [each.select(ids) for each in (base, update.items, new)]
    disputed: set[str] = set()

    def merged(columns: list[Any]) -> list[Any]:
        cells = []
        for item_id, was, ours, theirs in zip(ids, *columns, strict=True):
            if _same(ours, was) or _same(ours, theirs):
                cells.append(theirs)
            elif _same(theirs, was) or _same(theirs, None):
                cells.append(ours)
            else:
                cells.append(theirs if file_is_newer else ours)
                disputed.update(() if file_is_newer else [item_id])
        return cells

    titles, tags, expires = (
        merged([getattr(side, name) for side in sides]) for name in ("titles", "tags", "expires")
    )
    columns = {
        name: merged([side.columns.get(name, [None] * len(ids)) for side in sides])
        for name in {**new.columns, **update.items.columns}
    }
    # A column that the file no longer publishes does not come back, unless `catalog` has written in it.
    columns = {
        name: cells
        for name, cells in columns.items()
        if name in new.columns or any(cell is not None for cell in cells)
    }
    rows = CatalogUpdate("", 0, Catalog(ids, titles, tags, expires, columns), frozenset())
    return Carried(rows.apply(new), disputed)


def _same(one: Any, other: Any) -> bool:
    first, second = (None if cell in ("", (), []) else list_as_text(cell) for cell in (one, other))
    return bool(first == second)
