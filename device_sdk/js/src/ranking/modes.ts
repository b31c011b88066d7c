/** How each mode makes its page. `../modes.ts` has their names. */

import { MODES } from "../modes.js";
import { type Page, reason } from "../page.js";
import { take } from "../scorers/interface.js";
import { pageSize } from "./arguments.js";
import { Explorer } from "./explore.js";
import type { Again } from "./history.js";
import { plus } from "./order.js";
import type { Query } from "./query.js";
import { EXPLORE } from "./reasons.js";
import { rerank } from "./rerank.js";

const PAGERS: Record<string, (query: Query, k: number) => Page> = {
  balanced: (query, k) => balanced(query, k, false),
  discover: (query, k) => balanced(query, k, true),

  accurate: (query, k) =>
    query.top(query.profile.relevance, k, "accurate", (row) => query.reasons.byHistory(row)),

  accounts: (query, k) => query.accountsPage(query.accountWeights(), k),

  panel(query, k) {
    const { panel, contents } = query.model;
    const weights = panel.weightsFor(query.profile.history, contents);
    const moved = panel.moved(weights);
    const why = reason(moved ? "panel.like_you" : "panel");
    return query.listed(...panel.scores(weights), k, "panel", () => why, moved);
  },

  trending: (query, k) =>
    query.listed(
      ...nonzero(query.model.contents.recent),
      k,
      "trending",
      (row) => query.reasons.byTrend(row),
      false,
    ),

  quality: (query, k) =>
    query.top(query.model.contents.quality, k, "quality", (row) => query.reasons.byQuality(row), false),

  popular: (query, k) =>
    query.listed(
      ...nonzero(query.model.contents.popularity),
      k,
      "popular",
      (row) => query.reasons.byPopularity(row),
      false,
    ),
};

/** Throws a RangeError for a mode that the bundle lacks. */
export function page(query: Query, name: string, k: number): Page {
  const offered = query.model.bundle.modes;
  if (!offered.includes(name)) {
    const why =
      name === "adaptive"
        ? "only a Recommender has the"
        : MODES[name]
          ? "this bundle lacks the"
          : "there is no";
    const hint = name === "panel" ? ", which needs stars and enough raters" : "";
    throw new RangeError(`${why} mode "${name}"${hint}. The bundle has ${offered.join(", ")}`);
  }
  return PAGERS[name](query, pageSize(k));
}

/** The first mode offered. What is due again needs no variety or exploring, so it is ranked plainly. */
export function defaultMode(offered: readonly string[], again?: Again): string {
  return again === "only" && offered.includes("accurate") ? "accurate" : offered[0];
}

function balanced(query: Query, k: number, exploring: boolean): Page {
  const { model, profile, reranking } = query;
  const relevance = reranking.longTail ? profile.calibrated(query.blocked) : profile.relevance;
  const utility = query.boosted(plus(relevance, model.contents.quality, reranking.quality));
  const allowed = query.unblocked(utility);
  const explorer = exploring ? new Explorer(profile, allowed) : undefined;
  const [rows, explored] = rerank(allowed, k, reranking, model.scorer, query.caps(), explorer);
  const explain = (row: number) => (explored.has(row) ? EXPLORE : query.reasons.byHistory(row));
  return query.assemble(rows, take(utility, rows), exploring ? "discover" : "balanced", explain);
}

function nonzero(values: Float32Array): [rows: Int32Array, values: Float32Array] {
  const rows = new Int32Array(values.length);
  let count = 0;
  for (let row = 0; row < values.length; row++) if (values[row]) rows[count++] = row;
  return [rows.subarray(0, count), take(values, rows.subarray(0, count))];
}
