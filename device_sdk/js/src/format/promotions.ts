/** The operator's pins and boosts, which travel in a catalog update. */

import { checkLimit } from "./archive.js";
import { demand, isCount, isNumber, isRecord, isText, type Json } from "./text.js";

const MAX_PROMOTIONS = 1000; // each boost costs a device a pass over the catalog
const LAST_SECOND = 253_402_300_799; // of the year 9999

/**
 * A pin, of `item` at `position`, or a boost, by `factor` of the odds of the items that pass `where`.
 *
 * It holds from `start` until just before `end`, in seconds since 1970.
 */
export interface Promotion {
  readonly start: number;
  readonly end: number;
  readonly item?: string;
  readonly position?: number;
  readonly where?: Readonly<Record<string, unknown>>;
  readonly factor?: number;
}

export const isPosition = isCount;
export const isFactor = (value: unknown): value is number =>
  isNumber(value) && value > 1e-300 && value < 1e300;

/** Throws unless each is sound. */
export function parsePromotions(entries: Json[]): Promotion[] {
  checkLimit(entries.length, MAX_PROMOTIONS, "promotions");
  return entries.map(({ start, end, item, position, where, factor }) => {
    demand(
      isNumber(start) && isNumber(end) && start >= 0 && start < end && end <= LAST_SECOND,
      "a promotion's end must come after its start, and both in the years 1970 to 9999",
    );
    const pin = isText(item) && item && isPosition(position) && (where ?? factor ?? null) === null;
    const boost =
      isRecord(where) && Object.keys(where).length && isFactor(factor) && (item ?? position ?? null) === null;
    demand(pin || boost, "a promotion needs either an item and a position, or a where and a factor");
    return pin ? { start, end, item, position } : { start, end, where, factor };
  });
}
