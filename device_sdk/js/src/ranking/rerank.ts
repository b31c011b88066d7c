/** The reranker behind `balanced` and `discover`: a page is filled slot by slot. */

import type { Reranking } from "../format/settings.js";
import type { Floats, Scorer } from "../scorers/interface.js";
import type { Caps } from "./caps.js";
import type { Explorer } from "./explore.js";
import { argmax, best, OUT } from "./order.js";

export type { Caps };

const SHORTLIST = 32; // the items weighed against each other for variety
const SLOTS = 16; // how many slots one shortlist fills
const EXPLORING = 0.5; // the share of a `discover` page that explores
const VARIETY_SCALE = 2; // the relevance that an item loses for being the twin of a listed one, at variety 1

/** How many of the first `slot` slots a share asks for. */
export function due(share: number, slot: number): number {
  return Math.floor(share * slot + 1e-9);
}

/** The page's rows, and those of them that explore. `utility` is used up. */
export function rerank(
  utility: Floats,
  k: number,
  settings: Reranking,
  scorer: Scorer,
  caps?: Caps,
  explorer?: Explorer,
): [listed: number[], explored: Set<number>] {
  const { tailStart } = scorer.contents;
  const listed: number[] = [];
  const explored = new Set<number>();
  let inTail = 0;
  while (listed.length < k) {
    const shortlist = best(utility, SHORTLIST);
    if (!shortlist.length) break;
    const alone = Float32Array.from(shortlist, (row) => utility[row]);
    const adjusted = alone.slice();
    const likeness = settings.variety ? scorer.likeness(shortlist) : undefined;
    for (let left = Math.min(SLOTS, k - listed.length); left > 0; left--) {
      const slot = listed.length + 1;
      let row = explorer && explored.size < due(EXPLORING, slot) ? explorer.choose(utility, listed) : -1;
      if (row >= 0) explored.add(row);
      else if (inTail < due(settings.longTail, slot)) row = argmax(utility, tailStart);
      if (row < 0) row = shortlist[argmax(adjusted)] ?? -1;
      if (row < 0) break;
      if (listed.push(row) === k) break;
      if (row >= tailStart) inTail++;
      utility[row] = OUT;
      caps?.count(row, utility);
      // Greedy MMR (Carbonell and Goldstein, 1998): an item pays for its greatest likeness to a listed one.
      const line = shortlist.includes(row) ? likeness?.(row) : undefined;
      for (let n = 0; n < shortlist.length; n++) {
        if (utility[shortlist[n]] === OUT) adjusted[n] = OUT;
        else if (line)
          adjusted[n] = Math.min(adjusted[n], alone[n] - VARIETY_SCALE * settings.variety * line[n]);
      }
    }
  }
  return [listed, explored];
}
