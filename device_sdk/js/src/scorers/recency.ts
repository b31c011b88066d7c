/** How an event's weight fades with age. */

import type { Floats, History } from "./interface.js";
import { greatest, halved } from "./vectors.js";

export const DAY = 86_400;
const FLOOR = 0.03; // an old like never stops counting altogether

/** The share of its weight that an event keeps. `age` is in seconds. */
export function fade(age: number, halfLifeDays: number): number {
  return FLOOR + (1 - FLOOR) * halved(age / (halfLifeDays * DAY));
}

/** Each entry's. Ages run from the newest entry, and one dated after `now` counts as happening now. */
export function fadedWeights({ times, weights, now }: History, halfLifeDays: number): Floats {
  const newest = Math.min(greatest(times), now);
  return weights.map((weight, n) =>
    times[n] < newest ? weight * fade(newest - times[n], halfLifeDays) : weight,
  );
}
