/** What a bundle holds, and its way from bytes. docs/spec/bundle.md is the specification. */

import { type Archive, checkLimit, MAX_BUNDLE_BYTES, reading, unpack } from "./archive.js";
import { Catalog } from "./catalog.js";
import { Feedback } from "./feedback.js";
import { type Group, parseGroups } from "./groups.js";
import type { Promotion } from "./promotions.js";
import { parseSettings, type Settings } from "./settings.js";
import { Table } from "./tables.js";
import { demand, isCount, isRecord, isTexts, once, parseJson } from "./text.js";
import { CURRENT, SCALES, Trends } from "./trends.js";

/** What is read from a bundle. All else in `Contents` follows from these. */
export interface Fields {
  readonly catalog: Catalog;
  readonly feedback: Feedback;
  /** The catalog's first this many rows are the items with enough raters, most rated first. */
  readonly learned: number;
  readonly scorer: string;
  /** By their names in the bundle. `popularity` and `quality` are always there, as are the scorer's. */
  readonly tables: Readonly<Record<string, Table>>;
  readonly settings: Settings;
  readonly accounts: readonly Group[];
  readonly panel: readonly Group[];
  readonly card: Readonly<Record<string, unknown>>;
  /** The names of the scorer's tables' last rows. */
  readonly tags: readonly string[];
  /** Null where the log had no times. */
  readonly trends: Trends | null;
  readonly format: number;
  /** They come only with a release. */
  readonly promotions: readonly Promotion[];
}

/** Each array is `(items,)`, is worked out when first read, and is not to be written to. */
export interface Contents extends Fields {
  readonly fields: Fields;
  /** The number of items at training. Later rows came with a catalog update. */
  readonly trained: number;
  /** The first row of the long tail, which is what lies outside the most rated quarter. */
  readonly tailStart: number;
  /** The share of contributors who liked each. It is 0 past the end of its table, as is `quality`. */
  readonly popularity: Float32Array;
  /** In standard deviations from a typical item. */
  readonly quality: Float32Array;
  /** How many people have had each item lately. */
  readonly recent: Float32Array;
  /** Each item's recent count over the one that its popularity would give it. */
  readonly rise: Float32Array;
  /** Whether the catalog or the scorer knows one of these. */
  hasAnyTag(tags: readonly string[]): boolean;
}

export function contentsOf(fields: Fields): Contents {
  const { catalog, tables, trends } = fields;
  const trained = tables.quality.stored.length;
  const popularity = once(() => tables.popularity.values(catalog.length));
  const quality = once(() => tables.quality.values(catalog.length));
  const recent = once(() => {
    const current = new Float32Array(catalog.length);
    const { stored, scale } = trends?.counts ?? new Table(new Int8Array(), []);
    const [step, unit] = [SCALES.length, Math.fround(scale)];
    for (let row = 0, at = CURRENT, end = stored.length; at < end; at += step)
      current[row++] = stored[at] * unit;
    return current;
  });
  const rise = once(() => {
    const [shares, counts] = [popularity(), recent().slice()];
    let [people, total] = [0, 0];
    for (let row = 0, end = counts.length; row < end; row++) {
      people += counts[row];
      total += shares[row];
    }
    people /= Math.max(total, 1e-9);
    // Two people are added to each, so that a handful make no rise.
    for (let row = 0, end = counts.length; row < end; row++)
      counts[row] = (counts[row] + 2) / (shares[row] * people + 2);
    return counts;
  });
  const allTags = once(() => {
    const all = new Set(fields.tags);
    for (const tags of new Set(catalog.tags)) for (const tag of tags) all.add(tag);
    return all;
  });
  // A spread beside the getters would be compiled, for React Native, to code that calls them.
  const derived = {
    fields,
    trained,
    tailStart: Math.min(trained >> 2, fields.learned >> 1),
    get popularity() {
      return popularity();
    },
    get quality() {
      return quality();
    },
    get recent() {
      return recent();
    },
    get rise() {
      return rise();
    },
    hasAnyTag: (tags: readonly string[]) => tags.some((tag) => allTags().has(tag)),
  };
  return Object.assign(derived, fields);
}

/**
 * A bundle's id and contents. Whatever is wrong with it throws a BundleError, which calls it `name`.
 *
 * Making a `Bundle` of the result checks the scorer's own tables.
 */
export function parseContents(packed: Uint8Array, name: string, vouched = false): [string, Contents] {
  return reading(name, "a bundle", () => {
    checkLimit(packed.length, MAX_BUNDLE_BYTES, "bytes");
    const archive = unpack(packed, vouched);
    const { manifest, member } = archive;
    const catalog =
      manifest.format === 1
        ? Catalog.fromJson(parseJson(member("catalog.json")))
        : Catalog.fromColumns(manifest.catalog, member("catalog.bin")).checked();
    const contents = parseModel(archive, catalog);
    checkShape(contents.fields, "quality", catalog.length);
    return [archive.id, contents];
  });
}

/**
 * From a bundle, or a release's model part. Throws unless it is sound and fits the catalog, which starts with
 * the rows that it was trained with. `model.onnx` is never run here, so it is not read.
 */
export function parseModel({ manifest, member, wasChecked }: Archive, catalog: Catalog): Contents {
  const { format, learned, scorer, card } = manifest;
  const json = (name: string) => parseJson(member(name));
  const tables: Record<string, Table> = Object.create(null);
  for (const [name, form] of Object.entries(manifest.tables)) {
    tables[name] = Table.fromNpy(member(`${name}.npy`), form, wasChecked);
  }
  demand(tables.popularity && tables.quality, "it lacks the table popularity or quality");
  const timed = format > 1 && "trends" in manifest;
  const fields: Fields = {
    catalog,
    feedback: new Feedback(manifest.feedback ?? null),
    learned,
    scorer,
    tables,
    settings: parseSettings(manifest.settings),
    accounts: parseGroups(json("accounts.json"), catalog.length),
    panel: parseGroups(json("panel.json"), catalog.length),
    card,
    tags: json("tags.json"),
    trends: timed ? Trends.parse(manifest.trends, member("trends.npy"), catalog.length) : null,
    format,
    promotions: [],
  };
  demand(
    isCount(learned) && learned <= catalog.length,
    "the count of learned items does not fit the catalog",
  );
  demand(isRecord(card) && isTexts(fields.tags), "its card or its list of tags is malformed");
  for (const name of Object.keys(fields.settings.reranking.caps)) {
    demand(
      name === "tags" || catalog.columnNames.includes(name),
      `it caps '${name}', which the catalog lacks`,
    );
  }
  checkShape(fields, "popularity", learned);
  checkShape(fields, "quality", Math.min(Math.max(tables.quality.stored.length, learned), catalog.length));
  return contentsOf(fields);
}

function checkShape({ tables }: Fields, name: string, rows: number): void {
  const { shape } = tables[name];
  demand(`${shape}` === `${rows}`, `the table ${name} has the shape (${shape}), and not (${rows})`);
}
