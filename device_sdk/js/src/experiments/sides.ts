/** One page made of an experiment's two sides. */

import type { Reranking } from "../format/settings.js";
import { CAPPED_DEPTH, type Multileaver } from "../multileave/adaptive.js";
import { compare, multileave } from "../multileave/multileave.js";
import { makePage, type Page, type Recommendation } from "../page.js";
import { page as modePage } from "../ranking/modes.js";
import { Query } from "../ranking/query.js";
import type { Floats } from "../scorers/interface.js";
import { Random } from "../splitmix.js";
import type { Trial } from "../store/consent.js";
import { newPageId } from "../store/pending.js";
import { digest, type Impression, MAX_PAGE_ITEMS } from "../store/records.js";
import type { Experiment } from "./experiment.js";
import { sideNames } from "./trials.js";

const KEEP_CAPS = ["balanced", "discover"];

const changed = (query: Query, changes: object): Query =>
  Object.assign(Object.create(Query.prototype), query, changes);

/**
 * The candidate's request, with the live one's filters, pins, boosts, fading and generator. `liveRows` has each
 * of the candidate's items' row in the live bundle, or -1.
 */
export function confined(candidate: Query, live: Query, liveRows: Int32Array): Query {
  const moved = (lift?: Floats) => lift && Float32Array.from(liveRows, (row) => lift[row] ?? 0);
  return changed(candidate, {
    blocked: candidate.blocked.map((blocked, row) => blocked | (live.blocked[liveRows[row]] ?? 1)),
    lift: moved(live.lift),
    boosts: moved(Reflect.get(live, "boosts")),
    random: live.random,
  });
}

/**
 * `queries` has a's request, which is on the live bundle, and b's. `own` are the settings that the app asked for,
 * which beat a side's, which beat its bundle's.
 *
 * Throws a RangeError if a side's bundle lacks its mode, or a column that it caps.
 */
export function multileaved(
  { a, b }: Experiment,
  trial: Trial,
  queries: readonly [Query, Query],
  own: Partial<Reranking>,
  multileaver: Multileaver,
  mode: string,
  k: number,
  at: number,
): [Page, Impression] {
  const [live] = queries;
  const sides = [a, b];
  const asked = queries.map((query, n) =>
    changed(query, { reranking: { ...query.model.bundle.reranking, ...sides[n].reranking, ...own } }),
  );
  // Caps that only one side has are what is being tested, so the page need not keep them.
  const [first, second] = asked.map((query) => new Map(Object.entries(query.reranking.caps)));
  const common = [...first].flatMap(([column, most]) =>
    second.has(column) ? [[column, Math.max(most, second.get(column) as number)]] : [],
  );
  const caps = changed(live, { reranking: { caps: Object.fromEntries(common) } }).caps();
  const pages = sides.map((side, n) =>
    modePage(asked[n], side.mode, caps && !KEEP_CAPS.includes(side.mode) ? k * CAPPED_DEPTH : k),
  );
  // An app may give every device the same seed, and then the same side would have the top place on all.
  const random = new Random((BigInt(live.random.below(2 ** 32)) << 32n) | BigInt(trial.salt));
  const aLeads = random.below(2); // caps thin the second list more than the first
  const ordered = <T>(pair: T[]) => (aLeads ? pair : [pair[1], pair[0]]);
  const rankings = ordered(multileaver.rankings(ordered(pages), k, new Map(), caps));
  const shown = multileave(rankings, k, (count) => random.below(count));

  const ranked = ordered(pages)
    .flatMap((page) => [...page.entries()])
    .sort(([x], [y]) => y - x);
  const best = new Map(ranked.map(([, item]) => [item.itemId, item]));
  const items = shown.map((itemId) => best.get(itemId) as Recommendation);
  const personalized = pages.some((page) => page.personalized);
  const pageId = newPageId(at);
  const judged = shown.slice(0, MAX_PAGE_ITEMS);
  const unclicked = { rankers: sideNames(trial.name), clicked: [], seen: null, reserved: [] };
  return [
    makePage(items, { id: pageId, bundleId: live.model.bundle.id, personalized, mode }),
    { pageId, at, items: judged.map(digest), ...compare(rankings, judged), ...unclicked },
  ];
}
