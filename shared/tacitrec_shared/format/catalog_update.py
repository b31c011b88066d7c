"""A change to one bundle's catalog, made without retraining.

It is cumulative: it holds every row that differs from the bundle's, so a device needs only the newest one.
The container is the bundle's, with its hashes and its limits.
"""

import json
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

from tacitrec_shared.errors import BundleError
from tacitrec_shared.format import archive
from tacitrec_shared.format.catalog import MAX_ITEMS, Catalog, list_as_text
from tacitrec_shared.format.columns import ColumnReader, ColumnWriter
from tacitrec_shared.format.contents import Contents
from tacitrec_shared.format.promotions import Promotion, parse_promotions
from tacitrec_shared.format.trends import Trends

MAX_UPDATE_BYTES = 64 * 2**20


@dataclass(frozen=True)
class CatalogUpdate:
    """`items` are whole rows: each replaces the bundle's row of that id, or is appended, in this order.

    `trends` replace the bundle's, and go by the rows of the updated catalog. `format` is the bundle's.
    Format 1 has neither trends nor `promotions`.
    """

    bundle_id: str
    version: int
    items: Catalog
    withdrawn: frozenset[str]
    trends: Trends | None = None
    format: int = archive.FORMAT
    promotions: tuple[Promotion, ...] = ()

    @classmethod
    def between(
        cls, bundle_id: str, version: int, base: Catalog, wanted: Catalog, withdrawn: Set[str]
    ) -> "CatalogUpdate":
        """The smallest update that turns `base` into `wanted`, which starts with the rows of `base`."""
        names = list(wanted.columns)
        before, after = _rows(base, names), _rows(wanted, names)
        changed = [new[0] for old, new in zip(before, after, strict=False) if old != new]
        items = wanted.select([*changed, *wanted.ids[len(base) :]])
        return cls(bundle_id, version, items, frozenset(withdrawn).intersection(wanted.ids))

    def apply(self, base: Catalog) -> Catalog:
        """Every row of `base` keeps its place, withdrawn or not, because the model's tables go by row."""
        if not self.items and self.items.columns.keys() <= base.columns.keys():
            return base
        row_of = {item_id: row for row, item_id in enumerate(base.ids)}
        rows = [row_of.setdefault(item_id, len(row_of)) for item_id in self.items.ids]
        if len(row_of) > MAX_ITEMS:
            raise BundleError(f"the catalog would have {len(row_of):,} items, and the limit is {MAX_ITEMS:,}")

        def merged(old: Sequence[Any], new: Sequence[Any]) -> list[Any]:
            column = [*old, *[None] * (len(row_of) - len(old))]
            for row, value in zip(rows, new, strict=False):
                column[row] = value
            return column

        return Catalog(
            list(row_of),
            merged(base.titles, self.items.titles),
            merged(base.tags, self.items.tags),
            merged(base.expires, self.items.expires),
            {
                name: merged(base.columns.get(name, ()), self.items.columns.get(name, ()))
                for name in {**base.columns, **self.items.columns}
            },
        )

    def applied(self, contents: Contents) -> Contents:
        """The bundle's contents as a device has them. Raises BundleError if the update does not fit."""
        catalog = self.apply(contents.catalog)
        if self.trends and (not contents.trends or len(self.trends.counts.stored) > len(catalog)):
            raise BundleError("the catalog update has trends that do not fit its bundle")
        return replace(
            contents, catalog=catalog, trends=self.trends or contents.trends, promotions=self.promotions
        )

    def changes_as(self, other: "CatalogUpdate") -> bool:
        """Whether the two make the same change."""
        names = list({**self.items.columns, **other.items.columns})
        same_columns = not self.items or self.items.columns.keys() == other.items.columns.keys()
        trends = [each and (each.to_json(), each.counts.to_npy()) for each in (self.trends, other.trends)]
        same_rest = (self.withdrawn, self.promotions, trends[0]) == (
            other.withdrawn,
            other.promotions,
            trends[1],
        )
        return same_rest and same_columns and _rows(self.items, names) == _rows(other.items, names)

    def to_bytes(self) -> bytes:
        manifest: dict[str, Any] = {"format": self.format, "lowest_sdk": archive.lowest_sdk(self.format)}
        manifest |= {"bundle_id": self.bundle_id, "catalog_version": self.version}
        withdrawn = sorted(self.withdrawn)
        if self.format == 1:
            parts = {"items.json": self.items.to_json(), "withdrawn.json": withdrawn}
            return archive.pack(manifest, {name: archive.to_json(part) for name, part in parts.items()})
        writer, members = ColumnWriter(), {}
        manifest["catalog"], members["catalog.bin"] = self.items.to_columns()
        manifest["withdrawn"] = {"items": len(withdrawn), **writer.column(withdrawn)}
        members["withdrawn.bin"] = bytes(writer.data)
        if self.promotions:
            manifest["promotions"] = [promotion.to_json() for promotion in self.promotions]
        if self.trends:
            manifest["trends"], members["trends.npy"] = self.trends.to_json(), self.trends.counts.to_npy()
        return archive.pack(manifest, members)

    @classmethod
    def from_bytes(cls, packed: bytes, bundle_id: str, name: str) -> "CatalogUpdate":
        """Raises BundleError unless `packed` is a whole update to that bundle. Errors call it `name`."""
        try:
            if len(packed) > MAX_UPDATE_BYTES:
                raise BundleError(f"it has {len(packed):,} bytes, past the limit of {MAX_UPDATE_BYTES:,}")
            _, manifest, members = archive.unpack(packed)
            if manifest["bundle_id"] != bundle_id:
                raise BundleError(f"it was made for the bundle {manifest['bundle_id']!r}, not {bundle_id!r}")
            if manifest["format"] == 1:
                withdrawn = json.loads(members["withdrawn.json"])
                items = Catalog.from_json(json.loads(members["items.json"]))
            else:
                form = manifest["withdrawn"]
                withdrawn = list(
                    ColumnReader(members["withdrawn.bin"]).column(form, min(form["items"], MAX_ITEMS))
                )
                items = Catalog.from_columns(manifest["catalog"], members["catalog.bin"])
            if type(withdrawn) is not list or not set(map(type, withdrawn)) <= {str}:
                raise ValueError("its withdrawals are not a list of ids")
            version, trends = int(manifest["catalog_version"]), None
            if "trends" in manifest:
                trends = Trends.parse(manifest["trends"], members["trends.npy"], MAX_ITEMS)
            promotions = parse_promotions(manifest.get("promotions", ()))
            return cls(
                bundle_id, version, items, frozenset(withdrawn), trends, manifest["format"], promotions
            )
        except BundleError as error:
            raise BundleError(f"{name} is refused: {error}") from error
        except archive.DAMAGE as error:
            raise BundleError(f"{name} is damaged or is not a catalog update: {error}") from error


def _rows(catalog: Catalog, names: Sequence[str]) -> list[tuple[Any, ...]]:
    columns = [map(list_as_text, catalog.columns.get(name, [None] * len(catalog))) for name in names]
    tags = map(tuple, catalog.tags)
    return list(zip(catalog.ids, catalog.titles, tags, catalog.expires, *columns, strict=True))
