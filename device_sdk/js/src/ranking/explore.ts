/**
 * Choosing the places of a `discover` page: likely items, from tastes that the history says nothing of. An
 * answer about an item that is like nothing in the history is one that the model could not have guessed.
 */

import type { Floats, Profile } from "../scorers/interface.js";
import { argmax, best } from "./order.js";

const [OBVIOUS, POOL] = [20, 200]; // The choice is among the items that rank between these places.
const MOST_COMPARED = 50; // Only so many of the history's last entries count as known ground.
const NOVELTY = 8; // An item loses these log-odds for being the twin of a known one.

/** Serves one page. What is on the page counts as known too. */
export class Explorer {
  private readonly pool: number[];
  private readonly likeness: (row: number) => Floats;
  private readonly closest: Floats;
  private counted = 0;

  constructor({ scorer, history }: Profile, utility: Floats) {
    this.pool = best(utility, POOL).slice(OBVIOUS);
    this.likeness = scorer.likeness(this.pool);
    this.closest = new Float32Array(this.pool.length);
    for (const row of history.rows.filter((row) => row >= 0).slice(-MOST_COMPARED)) this.know(row);
    // Nobody has tried a new item yet.
    this.closest = this.closest.map((value, n) => (this.pool[n] >= scorer.contents.trained ? 0 : value));
  }

  private know(row: number): void {
    const [line, closest] = [this.likeness(row), this.closest];
    for (let n = 0; n < line.length; n++) if (line[n] > closest[n]) closest[n] = line[n];
  }

  /** The best row that is not OUT, or -1, given the rows that are `listed` so far. */
  choose(utility: Floats, listed: readonly number[]): number {
    for (const row of listed.slice(this.counted)) this.know(row);
    this.counted = listed.length;
    return this.pool[argmax(this.closest.map((value, n) => utility[this.pool[n]] - NOVELTY * value))] ?? -1;
  }
}
