"""Writing what versions 0.1 and 0.2 did. Devices still hold such files, so a port must read them."""

from typing import Any

from tacitrec_shared.format import archive
from tacitrec_shared.format.catalog import Catalog, list_as_text
from tacitrec_shared.format.catalog_update import CatalogUpdate
from tacitrec_shared.format.columns import ColumnWriter


def update_bytes(update: CatalogUpdate) -> bytes:
    """The file of the `update`, in format 2."""
    writer, withdrawn = ColumnWriter(), sorted(update.withdrawn)
    described, rows = update.items.to_columns()
    manifest = {
        "format": 2,
        "lowest_sdk": "0.2.0",
        "bundle_id": update.bundle_id,
        "catalog_version": update.version,
        "catalog": described,
        "withdrawn": {"items": len(withdrawn), **writer.column(withdrawn)},
        "promotions": [promotion.to_json() for promotion in update.promotions],
    }
    members = {"catalog.bin": rows, "withdrawn.bin": bytes(writer.data)}
    if update.trends:
        manifest["trends"], members["trends.npy"] = update.trends.to_json(), update.trends.counts.to_npy()
    return archive.pack(manifest, members)


def catalog_json(catalog: Catalog) -> dict[str, Any]:
    """The `catalog` in plain lists, as format 1 had it, where a list in a further column is text."""
    return {
        "ids": list(catalog.ids),
        "titles": list(catalog.titles),
        "tags": list(map(list, catalog.tags)),
        "expires": list(catalog.expires),
        "columns": {name: list(map(list_as_text, cells)) for name, cells in catalog.columns.items()},
    }
