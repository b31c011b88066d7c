"""Reading a file of catalog changes in the light of the catalog that it changes."""

from dataclasses import replace
from pathlib import Path

from tacitrec_server.data.layout import folded
from tacitrec_server.data.options import INFER, ReadOptions
from tacitrec_server.data.read_catalog import ITEM_COLUMNS, read_catalog, with_id_column
from tacitrec_server.data.table import Frame
from tacitrec_server.release.index import ReleaseIndex
from tacitrec_server.release.repository import Repository
from tacitrec_server.terminal import Progress, quiet
from tacitrec_shared.format.catalog import Catalog


def read_changes(path: Path, site: Path, options: ReadOptions = INFER, progress: Progress = quiet) -> Catalog:
    """As `read_catalog`, but a few rows say little about a column, so the site's catalog settles it.

    A size of 10 stays text where the other sizes are S and M, the tag "salt, fat" stays one tag, and the
    header "price" is the column "Price (EUR)". Raises InputError.
    """
    index = ReleaseIndex(Repository(site))
    general = index.require_general()
    current = index.update(general).apply(index.contents(general).catalog)
    options = with_id_column(path, options, current.ids)
    items = read_catalog(path, options, progress)
    unnamed = [name for name in current.columns if name not in items.columns]
    known_tags = {tag for tags in set(map(tuple, current.tags)) for tag in tags}
    with Frame(path, ITEM_COLUMNS, options) as sheet:
        ids = sheet.text("item")

        def as_written(name: str) -> list[str]:
            cell_of = dict(zip(ids, sheet.text(name), strict=True))
            return [cell_of[item_id] for item_id in items.ids]

        columns = {}
        for header, column in items.columns.items():
            name = header if header in current.columns else _column_meant(header, unnamed)
            if any(isinstance(cell, str | tuple) for cell in current.columns.get(name, ())):
                pairs = zip(column, as_written(header), strict=True)
                column = [cell if isinstance(cell, str | tuple) else text or None for cell, text in pairs]
            columns[name] = column
        tags = items.tags
        if sheet.has("tags"):
            cells = zip(as_written("tags"), tags, strict=True)
            tags = [(cell,) if cell in known_tags else split for cell, split in cells]
    return replace(items, tags=tags, columns=columns)


def _column_meant(header: str, names: list[str]) -> str:
    """A header that gives a unit must give the column's own: dollars are not euros."""
    same = str.casefold if header.endswith((")", "]")) else folded
    fits = [name for name in names if same(name) == same(header)]
    return fits[0] if len(fits) == 1 else header
