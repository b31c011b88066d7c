/** The operator's choices that travel in the bundle. */

import { demand, isCount, isNumber, isRecord, isTexts, type Json } from "./text.js";

/** How `balanced` trades relevance for other goods. 0 turns a setting off, and 1 is strong. */
export interface Reranking {
  /** Favours items that reliable raters rate well. */
  readonly quality: number;
  /** The least share of a page from outside the most rated quarter. */
  readonly longTail: number;
  /** Favours items unlike the ones already on the page. */
  readonly variety: number;
  /** How many items of a page may share a value, by "tags" or a column, as in `{ tags: 4, brand: 2 }`. */
  readonly caps: Readonly<Record<string, number>>;
}

export interface Settings {
  readonly reranking: Reranking;
  /** Lets an item from the history come back after that long. Null means never. */
  readonly repeatAfterDays: number | null;
  /** An event counts half as much for every this many days that it is older than the newest one. */
  readonly halfLifeDays: number;
  /** These take their item off later pages, as ratings and dislikes do. Null is every action with a weight. */
  readonly hidingActions: readonly string[] | null;
}

/** Fills in the defaults. Throws a RangeError for a number out of range, and a TypeError for wrong `caps`. */
export function checkedReranking(given: Partial<Reranking> = {}): Reranking {
  const { quality = 0.1, longTail = 0.1, variety = 0.1, caps = {} } = given;
  for (const [name, value] of Object.entries({ quality, longTail, variety })) {
    if (!(isNumber(value) && value >= 0 && value <= 1)) {
      throw new RangeError(`${name} must be a number from 0 to 1, not ${value}`);
    }
  }
  if (!isRecord(caps)) throw new TypeError(`caps must map 'tags' or a column to a number, not be ${caps}`);
  for (const [name, cap] of Object.entries(caps)) {
    if (!(isCount(cap) && cap >= 1)) {
      throw new RangeError(`the cap on '${name}' must be a whole number of at least 1, not ${cap}`);
    }
  }
  return Object.freeze({
    quality,
    longTail,
    variety,
    caps: Object.freeze(Object.fromEntries(Object.entries(caps))),
  });
}

/** From a manifest's `settings`. Throws unless they are sound. */
export function parseSettings(data: Json): Settings {
  const { reranking, repeat_after_days: repeat = null, half_life_days: halfLife = 90 } = data;
  const hiding = data.hiding_actions ?? null;
  demand(
    repeat === null || (isNumber(repeat) && repeat >= 0 && repeat < 1e6),
    "repeat_after_days must be a number of days",
  );
  demand(
    isNumber(halfLife) && halfLife > 0 && halfLife < 1e9,
    "half_life_days must be a positive number of days",
  );
  demand(hiding === null || isTexts(hiding), "hiding_actions must be a list of names");
  return {
    reranking: checkedReranking({ ...reranking, longTail: reranking.long_tail }),
    repeatAfterDays: repeat,
    halfLifeDays: halfLife,
    hidingActions: hiding?.map((name: string) => name.toLowerCase()) ?? null,
  };
}
