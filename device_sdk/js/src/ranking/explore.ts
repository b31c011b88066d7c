/**
 * Choosing the places of a `discover` page that would teach the model most. An item is worth showing by the
 * chance of an answer, times how far that answer would move the scores at the top of the page.
 */

import type { Floats, Profile } from "../scorers/interface.js";
import { add } from "../scorers/vectors.js";
import { argmax, best, clip, dot, OUT } from "./order.js";

const POOL = 200; // the most relevant items, among which the choice is made
const WATCHED = 48; // the most relevant of those, whose scores the answers are judged by
const OVERLAP = 0.7; // how much of an answer's influence is taken as known, once its item is on the page

const size = (line: Floats) => Math.sqrt(dot(line, line));

/** Serves one page. Each choice lowers the worth of the items that would say the same. */
export class Explorer {
  private readonly pool: number[];
  private readonly chance: Floats;
  private readonly least: number[];
  private readonly influence: Floats[];
  private counted = 0;

  constructor(profile: Profile, utility: Floats) {
    this.pool = best(utility, POOL);
    this.chance = Float32Array.from(this.pool, (row) => 1 / (1 + Math.exp(-clip(utility[row], -30, 30))));
    this.influence = this.pool.length ? profile.influence(this.pool, this.chance, WATCHED) : [];
    // Nobody's opinion of a new item is known yet, so it is as open a question as any.
    const most = Math.max(0, ...this.influence.map(size));
    this.least = this.pool.map((row) => (row >= profile.scorer.contents.trained ? most : 0));
  }

  /** The best row that is not OUT, or -1, supposing that those in `listed` get their answers. */
  choose(utility: Floats, listed: readonly number[]): number {
    for (const row of listed.slice(this.counted)) {
      const known = this.influence[this.pool.indexOf(row)]?.slice();
      if (!known) continue;
      const share = OVERLAP / (dot(known, known) + 1e-12);
      for (const line of this.influence) add(line, known, -share * dot(line, known));
    }
    this.counted = listed.length;
    const worth = this.chance.map((chance, place) =>
      utility[this.pool[place]] === OUT
        ? OUT
        : chance * Math.max(size(this.influence[place]), this.least[place]),
    );
    return this.pool[argmax(worth)] ?? -1;
  }
}
