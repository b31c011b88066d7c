"""Reading the catalog update of a release of format 1 or 2, which holds every changed row whole."""

import json
from dataclasses import dataclass

from tacitrec_shared.errors import BundleError
from tacitrec_shared.format import archive
from tacitrec_shared.format.catalog import MAX_ITEMS, Catalog
from tacitrec_shared.format.columns import ColumnReader
from tacitrec_shared.format.contents import Contents
from tacitrec_shared.format.parts import CatalogState
from tacitrec_shared.format.promotions import Promotion, parse_promotions
from tacitrec_shared.format.trends import Trends

MAX_UPDATE_BYTES = 64 * 2**20


@dataclass(frozen=True)
class CatalogUpdate:
    """`items` are whole rows: each replaces the bundle's row of that id, or is appended, in this order.

    `trends` replace the bundle's, and go by the rows of the updated catalog.
    """

    bundle_id: str
    version: int
    items: Catalog
    withdrawn: frozenset[str]
    trends: Trends | None = None
    promotions: tuple[Promotion, ...] = ()

    def state(self, base: Catalog) -> CatalogState:
        """What it makes of the bundle's catalog, `base`. Raises BundleError past the limit on items."""
        catalog = base.with_rows(self.items)
        if len(catalog) > MAX_ITEMS:
            raise BundleError(
                f"the catalog would have {len(catalog):,} items, and the limit is {MAX_ITEMS:,}"
            )
        return CatalogState(catalog, self.withdrawn, self.trends, self.promotions)

    def applied(self, contents: Contents) -> Contents:
        """A bundle's `contents` as a device has them. Raises BundleError if the update does not fit."""
        return self.state(contents.catalog).applied(contents)

    @classmethod
    def from_bytes(cls, packed: bytes, bundle_id: str, name: str) -> "CatalogUpdate":
        """Raises BundleError unless the file is a whole update to that bundle.

        Args:
            packed: The file's bytes.
            bundle_id: The bundle that it must be for.
            name: What errors call it.
        """
        with archive.reading(name, "a catalog update"):
            if len(packed) > MAX_UPDATE_BYTES:
                raise BundleError(f"it has {len(packed):,} bytes, past the limit of {MAX_UPDATE_BYTES:,}")
            _, manifest, members = archive.unpack(packed)
            if manifest["bundle_id"] != bundle_id:
                raise BundleError(f"it was made for the bundle {manifest['bundle_id']!r}, not {bundle_id!r}")
            if manifest["format"] == 1:
                withdrawn = json.loads(members["withdrawn.json"])
                items = Catalog.from_json(json.loads(members["items.json"]))
            else:
                form, reader = manifest["withdrawn"], ColumnReader(members["withdrawn.bin"])
                withdrawn = list(reader.column(form, min(form["items"], MAX_ITEMS)))
                items = Catalog.from_columns(manifest["catalog"], members["catalog.bin"])
            if type(withdrawn) is not list or not set(map(type, withdrawn)) <= {str}:
                raise ValueError("its withdrawals are not a list of ids")
            version, trends = int(manifest["catalog_version"]), None
            if "trends" in manifest:
                trends = Trends.parse(manifest["trends"], members["trends.npy"], MAX_ITEMS)
            promotions = parse_promotions(manifest.get("promotions", ()))
            return cls(bundle_id, version, items, frozenset(withdrawn), trends, promotions)
