/** A group of contributors, published as an average: a representative account or a row of the panel. */

import { checkLimit } from "./archive.js";
import { demand, isCount, isNumber, isText, type Json } from "./text.js";

const MAX_GROUPS = 1000;
const VALUE_STEPS = 1000;

export interface Group {
  readonly name: string;
  /** The number of people averaged. */
  readonly size: number;
  /** Catalog rows, best first. */
  readonly items: Int32Array;
  /** From 0 to 1: how much the group likes each. */
  readonly values: Float32Array;
}

/** Throws unless `entries` is a list of valid groups. */
export function parseGroups(entries: Json[], catalogSize: number): Group[] {
  checkLimit(entries.length, MAX_GROUPS, "groups");
  return entries.map(({ name, size, items, values }) => {
    demand(isText(name) && Number.isInteger(size), "a group needs a name and a size");
    demand(
      items.length === values.length && new Set(items).size === items.length,
      "a group needs distinct items, and one value for each",
    );
    demand(
      items.every((row: unknown) => isCount(row) && row < catalogSize) &&
        values.every((value: unknown) => isNumber(value) && value >= 0 && value <= VALUE_STEPS),
      "a group lists an item outside the catalog, or a value outside 0 to 1000",
    );
    const shares = new Float32Array(values).map((value) => value / VALUE_STEPS);
    return { name, size, items: new Int32Array(items), values: shares };
  });
}
