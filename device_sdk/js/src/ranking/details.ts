/** A page's predictions and reasons, worked out when an app first reads them. */

import { type Prediction, type Reason, type Recommendation, reason } from "../page.js";
import type { Profile } from "../scorers/interface.js";
import { clip } from "./order.js";

/** From a catalog row. */
export type Explain = (row: number) => Reason;

/** A row is -1 for an id that the bundle does not know, which gets the prior. */
export function predictions(profile: Profile, itemIds: readonly string[], rows: number[]): Prediction[] {
  const { kind, low, high } = profile.scorer.contents.feedback;
  const stars = kind === "stars";
  return (rows.length ? profile.predict(rows) : []).map(([logOdds, level, logSd], place) => {
    const p = 1 / (1 + Math.exp(-clip(logOdds, -12, 12))); // bounded, so that the entropy stays finite
    return {
      itemId: itemIds[place],
      probability: p,
      uncertainty: -p * Math.log2(p) - (1 - p) * Math.log2(1 - p),
      rating: stars ? low + (high - low) * clip(level, 0, 1) : null,
      ratingSd: stars ? (high - low) * Math.exp(clip(logSd, -5, 0)) : null,
    };
  });
}

/** The getters are each item's own, so that spreading it, `JSON.stringify` and `postMessage` keep them. */
export function recommendations(
  profile: Profile,
  itemIds: readonly string[],
  rows: number[],
  scores: ArrayLike<number>,
  explain: Explain,
  title: (row: number) => string,
): Recommendation[] {
  const { tags } = profile.scorer.contents.catalog;
  let predicted: Prediction[] | undefined;
  return rows.map((row, place) => {
    let why: Reason | undefined;
    return {
      itemId: itemIds[place],
      title: row >= 0 ? title(row) : itemIds[place],
      tags: row >= 0 ? [...tags[row]] : [],
      score: scores[place],
      get uncertainty() {
        predicted ??= predictions(profile, itemIds, rows);
        return predicted[place].uncertainty;
      },
      get reason() {
        why ??= row >= 0 ? explain(row) : reason("unknown");
        return why;
      },
    };
  });
}
