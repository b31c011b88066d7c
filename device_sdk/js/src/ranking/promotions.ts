/** Pins and boosts, the app's and the operator's, as rows of one catalog. */

import type { Bundle } from "../bundle.js";
import { isFactor, type Promotion } from "../format/promotions.js";
import type { Floats } from "../scorers/interface.js";
import { entriesOf, isIterable, isWhole, type Mapping } from "./arguments.js";
import type { Filters, Where } from "./filters.js";
import { clip } from "./order.js";

/** Maps ids to positions, from 0. */
export type Pins = Mapping<number>;
/** Pairs of a `where` and a factor on the odds of the items that pass it. */
export type Boosts = Iterable<readonly [where: Where, factor: number]>;

const MOST_LIFT = 50; // log-odds. It outweighs any relevance, and a score times its exponential is still finite

/** One bundle's. `now` decides which of the operator's hold, and at NaN none does. */
export class Promotions {
  private readonly boosted = new Map<Promotion, Int32Array | null>();

  constructor(
    private readonly bundle: Bundle,
    private readonly filters: Filters,
  ) {}

  /** What boosts add to each item's log-odds, if any apply. Throws a TypeError or a RangeError. */
  lift(boosts: Boosts | null | undefined, now: number): Floats | undefined {
    const lifts: [Int32Array, number][] = [];
    for (const each of this.holding(now)) {
      const rows = each.where && this.signedRows(each);
      if (rows) lifts.push([rows, each.factor ?? 1]);
    }
    for (const pair of isIterable(boosts) ? boosts : boosts == null ? [] : [null]) {
      if (!Array.isArray(pair) || pair.length !== 2 || !entriesOf(pair[0])) {
        throw new TypeError('boosts must be pairs of a where and a factor, such as [[{ tags: "sale" }, 2]]');
      }
      if (!isFactor(pair[1])) {
        throw new RangeError(`a factor in boosts must be a finite number above 0, not ${String(pair[1])}`);
      }
      lifts.push([this.rows(pair[0]), pair[1]]);
    }
    if (!lifts.length) return undefined;
    const lift = new Float32Array(this.bundle.rowOf.size);
    for (const [rows, factor] of lifts) {
      const added = Math.fround(Math.log(factor)); // so that a factor and its inverse cancel exactly
      for (let n = 0; n < rows.length; n++) lift[rows[n]] += added;
    }
    for (let row = 0; row < lift.length; row++) lift[row] = clip(lift[row], -MOST_LIFT, MOST_LIFT);
    return lift;
  }

  /**
   * The row at each pinned position under `k`. The app's come first, and one of the operator's whose place is
   * taken gets the next that is free. Throws a TypeError or a RangeError.
   */
  places(pins: Pins | null | undefined, now: number, blocked: Uint8Array, k: number): Map<number, number> {
    const signed = this.holding(now).map(({ item = "", position = k }) => [item, position] as const);
    const places = new Map<number, number>();
    const placed = new Set<number>();
    for (let [itemId, position] of [...checkedPins(pins ?? {}), ...signed]) {
      const row = this.bundle.rowOf.get(itemId);
      if (row === undefined || blocked[row] || placed.has(row)) continue;
      while (places.has(position)) position++;
      if (position >= k) continue;
      places.set(position, row);
      placed.add(row);
    }
    return places;
  }

  private holding(now: number): Promotion[] {
    return this.bundle.contents.promotions.filter(({ start, end }) => start <= now && now < end);
  }

  private rows(where: Where): Int32Array {
    const passed = this.filters.passing(where);
    const rows = new Int32Array(passed.length);
    let count = 0;
    for (let row = 0; row < passed.length; row++) if (passed[row]) rows[count++] = row;
    return rows.slice(0, count);
  }

  private signedRows(promotion: Promotion): Int32Array | null | undefined {
    if (!this.boosted.has(promotion)) {
      try {
        this.boosted.set(promotion, this.rows(promotion.where as Where));
      } catch {
        this.boosted.set(promotion, null); // it was written for a release with other columns
      }
    }
    return this.boosted.get(promotion);
  }
}

function checkedPins(pins: Pins): [string, number][] {
  const pairs = entriesOf(pins);
  if (!pairs?.every(([itemId, position]) => typeof itemId === "string" && isWhole(position))) {
    throw new TypeError('pins must map ids to positions from 0, such as { "sku-1": 0 }');
  }
  if (new Set(pairs.map((pair) => pair[1])).size < pairs.length) {
    throw new RangeError("pins puts two items at the same position");
  }
  return pairs;
}
