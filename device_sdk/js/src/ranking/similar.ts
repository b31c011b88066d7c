/** What goes with an item, or with a basket of them. */

import { type Page, reason } from "../page.js";
import { type Ids, idList } from "./arguments.js";
import { HistoryBuilder } from "./history.js";
import { page } from "./modes.js";
import { argmax, best } from "./order.js";
import type { Query } from "./query.js";

const MOST_READ = 30; // a basket's last items, since each costs a pass of the scorer
const SHORTLIST = 100; // the best items, whose likeness to the basket is worked out
// Sets are bought whole, and staples go in any basket, both more than the scorer allows for.
const LIKENESS_WEIGHT = 2;
const POPULARITY_WEIGHT = 0.5;

/** One id or several, each once. Throws a TypeError. */
export function basketIds(given: string | Ids): string[] {
  return [...new Set(typeof given === "string" ? [given] : idList("itemId, if not one id,", given))];
}

/**
 * The query's history is the basket. One item asks what is like it, so popularity is discounted. Several ask
 * what will be added to them.
 */
export function similarPage(query: Query, basket: readonly string[], k: number): Page {
  const { model, profile } = query;
  const { ids } = model.contents.catalog;
  const known = model
    .rows(basket)
    .filter((row) => row >= 0)
    .slice(-MOST_READ);
  if (!known.length || !profile.personalized) {
    return page(query, known.length && model.bundle.modes.includes("accounts") ? "accounts" : "quality", k);
  }
  const citing = (template: string, row: number) => reason(template, ids[row], { title: model.title(row) });
  if (known.length === 1) {
    const scores = profile.similarity();
    // An item that only fills the page is not called similar.
    const alike = (row: number) => scores[row] > 0 || model.scorer.likeness(known)(row)[0] > 0;
    const explain = (row: number) =>
      alike(row) ? citing("similar", known[0]) : query.reasons.byPopularity(row);
    return query.top(scores, k, "similar", explain, false);
  }
  const [scores, chances] = completions(query, known);
  const source = (row: number) => known[argmax(Float64Array.from(chances, (line) => line[row]))];
  return query.top(scores, k, "similar", (row) => citing("similar.basket", source(row)), false);
}

/**
 * Each item's score, and what each of the basket's items adds to it.
 *
 *     score(i) = ln Σ_b P(i | b) × exp(2 × max(likeness(i, b), 0))  +  ln(popularity(i) + its mean) / 2
 *
 * P(i | b) is the softmax of the relevance for the history of b alone.
 */
function completions(query: Query, basket: number[]): [scores: Float32Array, chances: Float64Array[]] {
  const { bundle, scorer, contents } = query.model;
  const { popularity, catalog } = contents;
  const { now } = query.profile.history;
  const count = popularity.length;
  const time = new Date(Math.round(now * 1000));
  let least = Infinity;
  const chances = basket.map((row) => {
    const [history] = new HistoryBuilder(bundle, [{ itemId: catalog.ids[row], action: "like", time }]).build(
      now,
    );
    const line = new Float64Array(scorer.profile(history).relevance);
    for (let item = 0; item < count; item++) least = Math.min(least, line[item]);
    return line;
  });
  for (const line of chances) {
    for (const row of basket) line[row] = least;
    const most = line[argmax(line)];
    let total = 0;
    for (let row = 0; row < count; row++) {
      line[row] = Math.exp(Math.max(line[row] - most, -100));
      total += line[row];
    }
    for (let row = 0; row < count; row++) line[row] /= total;
  }
  let mean = 0;
  for (let row = 0; row < count; row++) mean += popularity[row] / count;
  const scores = new Float32Array(count);
  const score = (row: number) => {
    let total = 0;
    for (let place = 0; place < chances.length; place++) total += chances[place][row];
    scores[row] = Math.log(total) + POPULARITY_WEIGHT * Math.log(popularity[row] + Math.max(mean, 1e-9));
  };
  for (let row = 0; row < count; row++) score(row);
  const shortlist = best(query.boosted(scores), SHORTLIST, query.blocked);
  const likeness = scorer.likeness(shortlist);
  for (const [place, line] of chances.entries()) {
    const alike = likeness(basket[place]);
    for (const [n, row] of shortlist.entries())
      line[row] *= Math.exp(LIKENESS_WEIGHT * Math.max(alike[n], 0));
  }
  shortlist.forEach(score);
  return [scores, chances];
}
