/** Reordering a list that the app gives, such as a search engine's. */

import type { Page } from "../page.js";
import { checkShare } from "./arguments.js";
import { best } from "./order.js";
import type { Query } from "./query.js";

const RANK_OFFSET = 5;

/**
 * By relevance, with unknown ids last. Above 0, `keep` fuses that order with the given one:
 *
 *     score = keep / (5 + given rank) + (1 − keep) / (5 + rank by relevance),   ranks from 1
 *
 * which is a weighted reciprocal rank fusion (Cormack, Clarke and Büttcher, 2009).
 */
export function reordered(query: Query, itemIds: readonly string[], keep: number): Page {
  checkShare("keep", keep);
  const rows = query.model.rows(itemIds);
  const relevance = query.boosted(query.profile.relevance);
  let least = 0;
  for (let row = 0; row < relevance.length; row++) least = Math.min(least, relevance[row]);
  const scores = Float64Array.from(rows, (row) => (row >= 0 ? relevance[row] : least - 1));
  let order = best(scores, rows.length);
  if (keep) {
    const worth = (place: number) => 1 / (RANK_OFFSET + 1 + place);
    for (const [rank, given] of order.entries())
      scores[given] = keep * worth(given) + (1 - keep) * worth(rank);
    order = best(scores, rows.length);
  }
  const sorted = <T>(values: ArrayLike<T>) => order.map((given) => values[given]);
  const explain = (row: number) => query.reasons.byHistory(row);
  return query.assemble(sorted(rows), sorted(scores), "rerank", explain, undefined, sorted(itemIds));
}
