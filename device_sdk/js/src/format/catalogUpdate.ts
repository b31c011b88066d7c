/** Reading the catalog update of a release of format 1 or 2, which holds every changed row whole. */

import { BundleError } from "../errors.js";
import { checkLimit, reading, unpack } from "./archive.js";
import { Catalog, type Cell, MAX_ITEMS } from "./catalog.js";
import { ColumnReader } from "./columns.js";
import type { Contents } from "./contents.js";
import { applied } from "./parts.js";
import { type Promotion, parsePromotions } from "./promotions.js";
import { demand, isCount, isTexts, parseJson } from "./text.js";
import { Trends } from "./trends.js";

export const MAX_UPDATE_BYTES = 64 * 2 ** 20;

export class CatalogUpdate {
  private constructor(
    readonly version: number,
    /** Whole rows: each replaces the bundle's row of that id, or is appended, in this order. */
    readonly items: Catalog,
    readonly withdrawn: ReadonlySet<string>,
    /** They replace the bundle's, and go by the rows of the updated catalog. */
    readonly trends: Trends | null,
    readonly promotions: readonly Promotion[],
  ) {}

  /** Throws a BundleError, which calls it `name`, unless `packed` is a whole update to that bundle. */
  static fromBytes(packed: Uint8Array, bundleId: string, name: string, vouched = false): CatalogUpdate {
    return reading(name, "a catalog update", () => {
      checkLimit(packed.length, MAX_UPDATE_BYTES, "bytes");
      const { manifest, member } = unpack(packed, vouched);
      const { format, bundle_id: madeFor, catalog_version: version, withdrawn: form } = manifest;
      if (madeFor !== bundleId)
        throw new BundleError(`it was made for the bundle '${madeFor}', not '${bundleId}'`);
      const withdrawn =
        format === 1
          ? parseJson(member("withdrawn.json"))
          : new ColumnReader(member("withdrawn.bin")).column(form, Math.min(form.items, MAX_ITEMS)).cells();
      demand(isTexts(withdrawn), "its withdrawals are not a list of ids");
      demand(isCount(version), "its version is not a whole number");
      return new CatalogUpdate(
        version,
        format === 1
          ? Catalog.fromJson(parseJson(member("items.json")))
          : Catalog.fromColumns(manifest.catalog, member("catalog.bin")).checked(),
        new Set(withdrawn),
        "trends" in manifest ? Trends.parse(manifest.trends, member("trends.npy"), MAX_ITEMS) : null,
        parsePromotions(manifest.promotions ?? []),
      );
    });
  }

  /** The bundle's contents as a device has them. Throws a BundleError if the update does not fit. */
  applied(contents: Contents): Contents {
    const { withdrawn: hidden, trends, promotions } = this;
    return applied({ catalog: this.apply(contents.catalog), hidden, trends, promotions }, contents);
  }

  /** Every row of `base` keeps its place, withdrawn or not, because the model's tables go by row. */
  private apply(base: Catalog): Catalog {
    const { items } = this;
    const names = [...new Set([...base.columnNames, ...items.columnNames])];
    if (!items.length && names.length === base.columnNames.length) return base;
    const ids = base.ids.slice();
    const rows = items.ids.map((id) => base.rowOf().get(id) ?? ids.push(id) - 1);
    checkLimit(ids.length, MAX_ITEMS, "items after its catalog update");
    const merged = <T extends Cell>(old: readonly T[] = [], changed: readonly T[] = []): T[] => {
      const column = old.concat(new Array(ids.length - old.length).fill(null));
      for (let n = 0; n < changed.length; n++) column[rows[n]] = changed[n];
      return column;
    };
    return new Catalog(ids, names, {
      titles: () => merged(base.titles, items.titles),
      tags: () => merged(base.tags, items.tags),
      expires: () => merged(base.expires, items.expires),
      column: (name) => merged(base.column(name), items.column(name)),
    });
  }
}
