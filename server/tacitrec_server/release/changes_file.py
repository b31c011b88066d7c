"""Reading a file of catalog changes in the light of the catalog that it changes."""

from dataclasses import replace
from functools import cache
from itertools import compress
from pathlib import Path

import numpy as np

from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.data.disclosure import draft_rows, without_stock_counts
from tacitrec_server.data.layout import folded
from tacitrec_server.data.options import INFER, ReadOptions
from tacitrec_server.data.read_catalog import open_items, read_items, refuse_oversized
from tacitrec_server.release.index import ReleaseIndex
from tacitrec_server.release.repository import Repository
from tacitrec_shared.arrays import Ints
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.catalog_update import MAX_UPDATE_BYTES
from tacitrec_shared.format.columns import distinct, take
from tacitrec_shared.format.row_index import scan

_TEXT = {str, tuple}


def read_changes(
    path: Path, site: Path, options: ReadOptions = INFER, progress: Progress = quiet
) -> tuple[Catalog, set[str]]:
    """As `read_catalog`, but a few rows say little about a column, so the site's catalog settles it.

    A size of 10 stays text where the other sizes are S and M, the tag "salt, fat" stays one tag, and the
    header "price" is the column "Price (EUR)". It also gives the ids of the drafts. Raises InputError.
    """
    index = ReleaseIndex(Repository(site))
    general = index.require_general()
    current = index.state(general).catalog
    refuse_oversized(path, options, MAX_UPDATE_BYTES, current)
    known_tags = {tag for tags in distinct(current.tags)[0] for tag in tags}
    with open_items(path, options, current) as sheet:
        is_draft = draft_rows(sheet, options.text)
        drafts = set(compress(sheet.text("item"), is_draft)) if is_draft.any() else set()
        if drafts and is_draft.all():
            return Catalog.of_ids([]), drafts
        items = read_items(sheet, options, progress)
        unnamed = [name for name in current.columns if name not in items.columns]

        @cache
        def last_rows() -> Ints:
            return np.arange(len(items)) if len(items) == len(sheet) else scan(sheet.text("item"), items.ids)

        def as_written(name: str) -> list[str]:
            return take(sheet.text(name), last_rows())

        columns = {}
        for header, column in items.columns.items():
            name = header if header in current.columns else _column_meant(header, unnamed)
            if _TEXT & set(map(type, current.columns.get(name, ()))) and set(map(type, column)) - _TEXT:
                pairs = zip(column, as_written(header), strict=True)
                column = [cell if isinstance(cell, str | tuple) else text or None for cell, text in pairs]
            columns[name] = without_stock_counts(sheet, header, column, options)
        tags = items.tags
        if sheet.has("tags"):
            cells = zip(as_written("tags"), tags, strict=True)
            tags = [(cell,) if cell in known_tags else split for cell, split in cells]
    return replace(items, tags=tags, columns=columns), drafts.difference(items.ids)


def _column_meant(header: str, names: list[str]) -> str:
    """A header that gives a unit must give the column's own: dollars are not euros."""
    same = str.casefold if header.endswith((")", "]")) else folded
    fits = [name for name in names if same(name) == same(header)]
    return fits[0] if len(fits) == 1 else header
