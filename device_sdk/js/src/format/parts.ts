/**
 * A release as the files that a device fetches, each only when it changes. See docs/spec/site.md.
 *
 * The parts are a model, the catalog's layers, their order, and perhaps fresh trends, a fresh card and promotions.
 */

import { BundleError } from "../errors.js";
import { type Archive, checkLimit, MAX_BUNDLE_BYTES, reading } from "./archive.js";
import type { Catalog } from "./catalog.js";
import { ColumnReader } from "./columns.js";
import { type Contents, contentsOf, parseModel } from "./contents.js";
import { type Layer, parseLayer, parseOrder, stacked } from "./layers.js";
import { type Promotion, parsePromotions } from "./promotions.js";
import { Table } from "./tables.js";
import { demand, isCount, isRecord, isText, type Json, parseJson } from "./text.js";
import { SCALES, Trends } from "./trends.js";

export const KINDS = ["model", "items", "order", "trends", "card", "promotions"];
export const MAX_LIST_BYTES = 2 ** 14;
const FILE = /^[0-9a-f]{64}\.[a-z]+$/;
const SEQUENCE = /^model( items){1,64} order( trends)?( card)?( promotions)?$/;

/** A file of a release. Its name starts with its SHA-256, and ends with its kind. */
export interface Part {
  readonly file: string;
  readonly length: number;
}

/** All of a release that changes between trainings. */
export interface CatalogState {
  /** It starts with the bundle's rows. */
  readonly catalog: Catalog;
  readonly hidden: ReadonlySet<string>;
  /** They go by the rows of `catalog`. Without them, or without a `card`, the bundle's own stand. */
  readonly trends?: Trends | null;
  readonly card?: Contents["card"];
  readonly promotions?: readonly Promotion[];
}

export const kindOf = (name: string): string => name.slice(name.lastIndexOf(".") + 1);

/** The parts that a signed list names. Throws a BundleError, which calls the file `name`. */
export function readList(data: Uint8Array, name: string): Part[] {
  return reading(name, "a list of parts", () => {
    const parts = (parseJson(data) as Json[]).map(([file, length]) => ({ file, length }));
    const sound = ({ file, length }: Part) =>
      isText(file) && FILE.test(file) && isCount(length) && length > 0;
    demand(parts.every(sound), "it has a malformed name or length");
    demand(
      SEQUENCE.test(parts.map(({ file }) => kindOf(file)).join(" ")),
      "it lacks a part, or has one too many",
    );
    demand(new Set(parts.map(({ file }) => file)).size === parts.length, "it names one part twice");
    checkLimit(
      parts.reduce((sum, { length }) => sum + length, 0),
      MAX_BUNDLE_BYTES,
      "bytes in its parts",
    );
    return parts;
  });
}

/** A bundle's contents as a device has them. Throws a BundleError if the trends do not fit. */
export function applied(state: CatalogState, { fields }: Contents): Contents {
  const { catalog, trends, card = fields.card, promotions = [] } = state;
  if (trends && (!fields.trends || trends.counts.shape[0] > catalog.length)) {
    throw new BundleError("the catalog update has trends that do not fit its bundle");
  }
  return contentsOf({ ...fields, catalog, trends: trends ?? fields.trends, card, promotions });
}

function parseTrends({ manifest, member }: Archive): Trends {
  const reader = new ColumnReader(member("trends.bin"));
  const [values, codes] = [reader.array(manifest.values, ["<f8"]), reader.array(manifest.codes)];
  const rows = codes.length / SCALES.length;
  demand(isCount(rows), `the trends need ${SCALES.length} counts for each of their items`);
  demand(
    values.every((count) => count >= 0 && count <= 1e9),
    "the trends hold a count that is negative or out of range",
  );
  const counts = new Float32Array(codes.length);
  for (let column = 0, at = 0; column < SCALES.length; column++) {
    for (let cell = column; cell < counts.length; cell += SCALES.length) {
      if (codes[at] >= values.length) throw new Error("the trends refer to a count that they lack");
      counts[cell] = values[codes[at++]];
    }
  }
  return Trends.checked(manifest, new Table(counts, [rows, SCALES.length]), rows);
}

const PARSERS: Record<string, (archive: Archive) => unknown> = {
  items: parseLayer,
  order: parseOrder,
  trends: parseTrends,
  card: ({ manifest }) => {
    demand(isRecord(manifest.card), "its card is malformed");
    return manifest.card;
  },
  promotions: ({ manifest }) => parsePromotions(manifest.promotions),
};

/**
 * The bundle's id, its contents as a device has them, and its hidden ids. Throws a BundleError.
 *
 * `files` are a release's parts in their listed order, each with what errors call it, which ends with its kind.
 */
export function readParts(
  files: readonly (readonly [string, Archive])[],
): [string, Contents, ReadonlySet<string>] {
  const [[modelName, model], ...others] = files;
  const layers: Layer[] = [];
  const single: Json = {};
  for (const [name, archive] of others) {
    const kind = kindOf(name);
    single[kind] = reading(name, "a part of a release", () => PARSERS[kind](archive));
    if (kind === "items") layers.push(single[kind]);
  }
  const [catalog, hidden] = reading("the catalog", "whole", () => {
    const [items, ids] = stacked(layers, single.order);
    return [items.checked(), ids] as const;
  });
  return reading(modelName, "a model", () => {
    const { trends, card, promotions } = single;
    const contents = applied({ catalog, hidden, trends, card, promotions }, parseModel(model, catalog));
    return [`${model.manifest.bundle_id}`, contents, hidden];
  });
}
