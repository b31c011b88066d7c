/** How many people have had each item lately. It travels in a bundle, and afresh as a part of a release. */

import { Table } from "./tables.js";
import { demand, isNumber, type Json } from "./text.js";

export const SCALES = [0.25, 1, 6] as const; // of `halfLife`, for each column of the counts
export const CURRENT = 1; // the column that says what is trending
// In half-lives. Counts from further than this after `now` describe the future, so the clock is wrong or a
// log is being replayed. Counts from further than this before it are no longer news.
export const FRESH = 4;

/**
 * `counts`, `(rows, 3)`, is for the catalog's first rows, and is 0 for any later one.
 *
 * Each person who had the item counts once, by 2^(−age / (scale × `halfLife`)), where the age is that of
 * their latest event at the time `asOf`. Both are in seconds.
 */
export class Trends {
  constructor(
    readonly asOf: number,
    readonly halfLife: number,
    readonly counts: Table,
  ) {}

  /** The counts, `(items, 3)`. */
  padded(items: number): Float32Array {
    return this.counts.values(items * SCALES.length);
  }

  /** The counts' age in half-lives, or null if they may not be used yet. */
  lag(now: number): number | null {
    const lag = (now - this.asOf) / this.halfLife;
    return lag >= -FRESH ? Math.max(lag, 0) : null;
  }

  /** Throws unless they are sound, for a catalog of this size. */
  static parse(described: Json, npy: Uint8Array, items: number): Trends {
    return Trends.checked(described, Table.fromNpy(npy, described), items);
  }

  /** As `parse`, for counts that are already read. */
  static checked(described: Json, counts: Table, items: number): Trends {
    const { as_of: asOf, half_life: halfLife } = described;
    demand(
      isNumber(asOf) && isNumber(halfLife) && halfLife >= 1 && halfLife < 1e12,
      "the trends need a time, and a half-life of at least a second",
    );
    const { shape, stored } = counts;
    demand(
      shape.length === 2 && shape[0] <= items && shape[1] === SCALES.length && !stored.some((n) => n < 0),
      `the trends need ${SCALES.length} counts, none negative, for each of their items`,
    );
    return new Trends(asOf, halfLife, counts);
  }
}
