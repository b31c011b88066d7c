/**
 * The installed catalog's term index, as a stored value.
 *
 * With no JIT, reading the words of 20,000 titles takes a third of a second. So an update does it, and each
 * launch reads the result. The value follows from the release alone, and a launch that lacks it works it out.
 */

import type { Catalog } from "../format/catalog.js";
import { once, parseJson, toJson } from "../format/text.js";
import { INDEXES, indexOf } from "../scorers/indexing.js";
import { fromStored, toStored } from "./unpacked.js";

const VERSION = 1; // Raise it with any change to the terms or to their index.

const nameFor = (files: readonly string[]) => `${[VERSION, ...files]}`;

/** The value to store for the catalog that these installed files make. */
export function storedIndex(files: readonly string[], catalog: Catalog): Uint8Array {
  const { names, ...arrays } = indexOf(catalog);
  const narrow = Math.max(catalog.length, arrays.rarity.length) <= 2 ** 16;
  if (narrow)
    for (const name of ["numbers", "postings"] as const) arrays[name] = new Uint16Array(arrays[name]);
  const members: Record<string, Uint8Array> = { names: toJson(names().map((each) => [...each])) };
  for (const [name, { buffer, byteOffset, byteLength }] of Object.entries(arrays)) {
    members[name] = new Uint8Array(buffer, byteOffset, byteLength);
  }
  const archive = { id: "", manifest: { narrow }, member: (name: string) => members[name] };
  return toStored(nameFor(files), archive, Object.keys(members));
}

/** Gives the catalog its index and says so, unless `stored` is missing, damaged or of other files. */
export function restoreIndex(files: readonly string[], catalog: Catalog, stored?: Uint8Array): boolean {
  try {
    const { manifest, member } = fromStored(nameFor(files), stored ?? new Uint8Array());
    const buffer = (name: string) => member(name).buffer as ArrayBuffer;
    const Numbers = manifest.narrow ? Uint16Array : Int32Array;
    INDEXES.set(catalog, {
      starts: new Int32Array(buffer("starts")),
      numbers: new Numbers(buffer("numbers")),
      firsts: new Int32Array(buffer("firsts")),
      postings: new Numbers(buffer("postings")),
      rarity: new Float64Array(buffer("rarity")),
      scales: new Float32Array(buffer("scales")),
      years: new Int32Array(buffer("years")),
      names: once(() => parseJson(member("names")).map((pairs: [string, number][]) => new Map(pairs))),
    });
    return true;
  } catch {
    return false;
  }
}
