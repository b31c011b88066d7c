/** A loaded bundle: what apps may read of it. */

import { listAsText } from "./format/catalog.js";
import { type Contents, parseContents } from "./format/contents.js";
import type { Reranking } from "./format/settings.js";
import { asBytes } from "./format/text.js";
import { offeredModes } from "./modes.js";

/** A catalog entry. */
export interface Item {
  readonly itemId: string;
  /** The id, where the catalog has none. */
  readonly title: string;
  readonly tags: readonly string[];
  /** The operator's further columns. A list of values is the text "a|b". */
  readonly columns: Readonly<Record<string, string | number | boolean | null>>;
  readonly expires: Date | null;
  /** The share of contributors who liked it. It is 0 where too few people rated it, as is `quality`. */
  readonly popularity: number;
  /** In standard deviations from a typical item. */
  readonly quality: number;
}

/** A representative account: the average of `size` people, and the items that they like, best first. */
export interface Account {
  readonly name: string;
  readonly size: number;
  readonly itemIds: readonly string[];
}

/** A model and its catalog, the same for everyone. Get one from `Bundle.load` or `Updater.update`. */
export class Bundle {
  readonly id: string;
  /** Those that a `Ranker` can use with it, the default first. */
  readonly modes: readonly string[];
  /** The model card, with the keys that it has in the manifest. */
  readonly card: Readonly<Record<string, unknown>>;
  /** @internal */
  readonly contents: Contents;
  /** @internal */
  readonly withdrawn: ReadonlySet<string>;
  /** @internal */
  readonly rowOf: ReadonlyMap<string, number>;

  /** @internal */
  constructor(id: string, contents: Contents, withdrawn: ReadonlySet<string> = new Set()) {
    this.id = id;
    this.modes = Object.freeze(offeredModes(contents));
    this.card = contents.card;
    this.contents = contents;
    this.withdrawn = withdrawn;
    this.rowOf = contents.catalog.rowOf();
  }

  /**
   * Checks the format and the hashes, or rejects with a BundleError. The caller vouches for the source.
   * Rejects with a TypeError for anything but bytes.
   */
  static async load(bytes: Uint8Array | ArrayBuffer): Promise<Bundle> {
    const packed = asBytes(bytes);
    if (!packed) throw new TypeError("Bundle.load takes the file's bytes, as a Uint8Array or an ArrayBuffer");
    return new Bundle(...parseContents(packed, "the bundle"));
  }

  /** Every id in the catalog. */
  get itemIds(): readonly string[] {
    return Object.freeze(this.contents.catalog.ids);
  }

  /** The operator's defaults for `balanced`. */
  get reranking(): Reranking {
    return this.contents.settings.reranking;
  }

  /** The least gap that the operator set before a liked item may come back. Null is never. */
  get repeatAfterDays(): number | null {
    return this.contents.settings.repeatAfterDays;
  }

  /** The representative accounts, largest first. */
  get accounts(): Account[] {
    const { accounts, catalog } = this.contents;
    return accounts.map(({ name, size, items }) => ({
      name,
      size,
      itemIds: Array.from(items, (row) => catalog.ids[row]),
    }));
  }

  /** The catalog's entry, or null for an id that it does not know. */
  item(itemId: string): Item | null {
    const row = this.rowOf.get(itemId);
    if (row === undefined) return null;
    const { catalog, popularity, quality } = this.contents;
    const expires = catalog.expires[row];
    return {
      itemId,
      title: catalog.titles[row] || itemId,
      tags: [...catalog.tags[row]],
      columns: Object.fromEntries(
        [...catalog.columns].map(([name, cells]) => [name, listAsText(cells[row])]),
      ),
      expires: expires === null ? null : new Date(Math.round(expires * 1000)),
      popularity: popularity[row],
      quality: quality[row],
    };
  }
}
