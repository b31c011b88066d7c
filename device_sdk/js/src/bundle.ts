/** A loaded bundle: what apps may read of it. */

import { listAsText } from "./format/catalog.js";
import { type Contents, parseContents } from "./format/contents.js";
import type { Reranking } from "./format/settings.js";
import { asBytes } from "./format/text.js";
import { offeredModes } from "./modes.js";
import { checkScorer } from "./scorers/kinds.js";

const LOCALE = /^([a-z]{2,3}(?:_[a-z0-9]{1,8})*)(?:[.@].*)?$/; // BCP 47, or POSIX's de_AT.UTF-8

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
    checkScorer(contents);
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

  /**
   * The catalog's entry, or null for an id that it does not know.
   *
   * @param itemId The item's id.
   * @param locale The language of its `title`, as for a `Ranker`.
   */
  item(itemId: string, locale?: string | null): Item | null {
    const title = this.titles(locale);
    const row = this.rowOf.get(itemId);
    if (row === undefined) return null;
    const { catalog, popularity, quality } = this.contents;
    const expires = catalog.expires[row];
    return {
      itemId,
      title: title(row),
      tags: [...catalog.tags[row]],
      columns: Object.fromEntries(
        [...catalog.columns].map(([name, cells]) => [name, listAsText(cells[row])]),
      ),
      expires: expires === null ? null : new Date(Math.round(expires * 1000)),
      popularity: popularity[row],
      quality: quality[row],
    };
  }

  /** @internal What gives a row's title in this locale. Throws a RangeError for a malformed locale. */
  titles(locale?: string | null): (row: number) => string {
    const { catalog } = this.contents;
    const names = locale == null ? [] : titleColumns(catalog.columnNames, locale);
    return (row) => {
      for (const name of names) {
        const cell = catalog.column(name)?.[row];
        if (typeof cell === "string" && cell) return cell;
        if (Array.isArray(cell) && cell.length) return cell.join(", ");
      }
      return catalog.titles[row] || catalog.ids[row];
    };
  }
}

/** For de-AT: `title_de_AT`, then `title_de` (the lookup of RFC 4647), then any other `title_de_...`. */
function titleColumns(names: readonly string[], locale: string): string[] {
  const subtags = LOCALE.exec(
    typeof locale === "string" ? locale.toLowerCase().replace(/-/g, "_") : "",
  )?.[1].split("_");
  if (!subtags)
    throw new RangeError(`locale must be a language tag such as "de" or "pt-BR", not ${String(locale)}`);
  const named = new Map(names.map((name) => [name.toLowerCase().replace(/[- ]/g, "_"), name]));
  const wanted = subtags.map((_, n) => ["title", ...subtags.slice(0, subtags.length - n)].join("_"));
  const others = [...named.keys()].filter((name) => name.startsWith(`title_${subtags[0]}_`)).sort();
  return [...new Set([...wanted, ...others])].flatMap((name) => named.get(name) ?? []);
}
