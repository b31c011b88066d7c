/**
 * The order in which `ask` puts its questions, the same for every user of a bundle. A good question is one
 * that many can answer, and that is unlike those before it.
 */

import type { Floats, Scorer } from "../scorers/interface.js";
import { range } from "../scorers/vectors.js";
import { argmax, OUT } from "./order.js";

const POOL = 300; // The run is chosen among so many of the most rated items.
const RUN = 100;
const SPREAD = 4; // The twin of an earlier question must be e to this power times as popular to be asked.

/** The run is chosen greedily, and the rest follow by popularity. */
export class Questions {
  private readonly priority: Floats;
  private readonly worth: Float64Array;
  private readonly likeness: (row: number) => Floats;
  private readonly run: number[] = [];

  constructor(scorer: Scorer) {
    this.priority = scorer.contents.popularity.slice();
    this.worth = Float64Array.from(this.priority.subarray(0, POOL), (share) => Math.log(share + 1e-6));
    this.likeness = scorer.likeness(range(this.worth.length));
  }

  /** Every item's priority, good for the best `k` that are not blocked. The run goes only as far as they need. */
  priorities(k: number, blocked: Uint8Array): Floats {
    const { run, worth } = this;
    let open = run.filter((row) => !blocked[row]).length;
    while (open < k && run.length < Math.min(RUN, worth.length)) {
      const row = argmax(worth);
      const line = this.likeness(row);
      for (let other = 0; other < worth.length; other++)
        worth[other] -= SPREAD * Math.max(line[other], 0) ** 2;
      worth[row] = OUT;
      this.priority[row] = 1 + RUN - run.length;
      run.push(row);
      if (!blocked[row]) open++;
    }
    return this.priority;
  }
}
