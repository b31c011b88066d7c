"""A change to one bundle's catalog, made without retraining.

It is cumulative: it holds every row that differs from the bundle's, so a device needs only the newest one.
The container is the bundle's, with its hashes and its limits.
"""

import json
import operator
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tacitrec_shared.arrays import Ints, Mask
from tacitrec_shared.errors import BundleError
from tacitrec_shared.format import archive
from tacitrec_shared.format.catalog import MAX_ITEMS, Catalog, list_as_text
from tacitrec_shared.format.columns import ColumnReader, ColumnWriter
from tacitrec_shared.format.contents import Contents
from tacitrec_shared.format.patched import Patch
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
        items = wanted.take(np.append(changed_rows(base, wanted), np.arange(len(base), len(wanted))))
        return cls(bundle_id, version, items, frozenset(wanted.among(withdrawn)))

    def apply(self, base: Catalog) -> Catalog:
        """Every row of `base` keeps its place, withdrawn or not, because the model's tables go by row."""
        if not self.items and self.items.columns.keys() <= base.columns.keys():
            return base
        catalog = base.with_rows(self.items)
        if len(catalog) > MAX_ITEMS:
            raise BundleError(
                f"the catalog would have {len(catalog):,} items, and the limit is {MAX_ITEMS:,}"
            )
        return catalog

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
        if not (same_rest and same_columns and len(self.items) == len(other.items)):
            return False
        return self.items is other.items or not _differing(self.items, other.items, names).any()

    def to_bytes(self) -> bytes:
        """The update's file, always in the newest format."""
        manifest: dict[str, Any] = {"bundle_id": self.bundle_id, "catalog_version": self.version}
        withdrawn = sorted(self.withdrawn)
        members: dict[str, bytes] = {}
        manifest["catalog"], members["catalog.bin"] = self.items.to_columns()
        writer = ColumnWriter()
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


def changed_rows(base: Catalog, wanted: Catalog) -> Ints:
    """The rows of `base` that differ in `wanted`. Of a view of `base`, only the patches are read."""
    touched, under = np.zeros(len(wanted), bool), wanted
    while under is not base and isinstance(under.index, Patch):
        touched[under.index.rows], under = True, under.index.base
    rows = np.flatnonzero(touched[: len(base)]) if under is base else np.arange(min(len(base), len(wanted)))
    before, after = base.take(rows), wanted.take(rows)
    return rows[_differing(before, after, list(wanted.columns))]


def _differing(one: Catalog, other: Catalog, names: Sequence[str]) -> Mask:
    """Which rows of two catalogs of one length differ. In the columns `names`, a list equals its text."""

    def cells(catalog: Catalog) -> Iterator[list[Any]]:
        yield from map(list, (catalog.ids, catalog.titles, map(tuple, catalog.tags), catalog.expires))
        yield from (list(catalog.columns.get(name, [None] * len(catalog))) for name in names)

    differs = np.zeros(len(one), bool)
    for name, ours, theirs in zip([*[None] * 4, *names], cells(one), cells(other), strict=True):
        if ours != theirs:
            rows = np.flatnonzero(np.fromiter(map(operator.ne, ours, theirs), bool) & ~differs).tolist()
            differs[rows] = name is None or [list_as_text(ours[n]) != list_as_text(theirs[n]) for n in rows]
    return differs
