/**
 * The order in which `ask` puts its questions, the same for every user of a bundle. A good question is one
 * that many can answer and that sets tastes apart, and a good run of questions leans toward no taste.
 */

import type { Floats, Scorer } from "../scorers/interface.js";
import { argmax, dot, OUT } from "./order.js";

const POOL = 1000; // the most rated items, among which the run is chosen
const RUN = 300; // more questions than anyone answers
const WATCHED = 48; // an item's leaning is how it moves the scores of this many popular items, or so many tags
const BALANCE = 0.5; // how hard a question is pushed to lean the other way from those before it

/** The run is herded (Welling, 2009), and the rest follow by popularity. */
export class Questions {
  private readonly priority: Floats;
  private readonly leanings: Floats[];
  private readonly chance: Floats;
  private readonly worth: Floats;
  private readonly pull: number;
  private readonly run: number[] = [];

  constructor(scorer: Scorer) {
    this.priority = scorer.contents.popularity.slice();
    this.leanings = scorer.leanings(POOL, WATCHED);
    const known = this.priority.slice(0, this.leanings.length).map((share) => share + 1e-6);
    const most = Math.max(1e-6, ...known);
    const spread = Float32Array.from(this.leanings, (line) => dot(line, line) + 1e-9);
    this.chance = known.map((share) => share / most);
    this.worth = this.chance.map((chance, row) => Math.log(chance * Math.sqrt(spread[row])));
    this.pull = (BALANCE * this.chance.reduce((a, b) => a + b, 0)) / Math.max(dot(this.chance, spread), 1e-9);
  }

  /** Every item's priority, good for the best `k` that are not blocked. The run goes only as far as they need. */
  priorities(k: number, blocked: Uint8Array): Floats {
    const { run, worth, leanings } = this;
    let open = run.filter((row) => !blocked[row]).length;
    while (open < k && run.length < Math.min(RUN, worth.length)) {
      const row = argmax(worth);
      const push = this.pull * this.chance[row];
      for (let other = 0; other < worth.length; other++)
        worth[other] -= push * dot(leanings[other], leanings[row]);
      worth[row] = OUT;
      this.priority[row] = 1 + RUN - run.length;
      run.push(row);
      if (!blocked[row]) open++;
    }
    return this.priority;
  }
}
