/** Which rankers take part in a page, and the page that multileaving makes of them. */

import type { Bundle } from "../bundle.js";
import { makePage, type Page, type Recommendation } from "../page.js";
import type { Caps } from "../ranking/caps.js";
import { page as modePage } from "../ranking/modes.js";
import { OUT } from "../ranking/order.js";
import { PROMOTED, type Query } from "../ranking/query.js";
import { due } from "../ranking/rerank.js";
import type { Random } from "../splitmix.js";
import { newPageId } from "../store/pending.js";
import { digest, type Impression, MAX_PAGE_ITEMS } from "../store/records.js";
import { compare, multileave } from "./multileave.js";
import { LEANINGS, type Leaning, towardAccounts } from "./rankers.js";
import {
  ACCOUNT_RATE,
  accountCredits,
  type Impressions,
  RANKER_RATE,
  rankerCredits,
  reweighted,
  type Weights,
} from "./weights.js";

const START = { balanced: 0.6, discover: 0.025, accounts: 0.05 }; // and see LEANINGS
const APP_START = 0.2; // for each ranker that the app adds; the weights are then scaled to sum to 1
const EAGERNESS = 2; // a challenger's chance of a page over its weight, on a new device
const EVIDENCE_SCALE = 10; // clicked pages. Three times as many halve that chance
const ACCOUNT_CHALLENGERS = 3;
export const CAPPED_DEPTH = 10; // pages' worth of items asked of a plain list, from which the others' caps may strike some

/** A ranker on one page. With the name "accounts", it is one account or, without one, their mixture. */
interface Participant {
  readonly name: string;
  readonly account?: number;
}

/** The mixture, then accounts drawn by weight. The lists of those that are not `close` would spoil the page. */
function drawAccounts(weights: Float64Array, close: boolean[], random: Random): Participant[] {
  const chances = Array.from(weights, (weight, n) => (close[n] || !close.includes(true) ? weight : 0));
  const drawn = Array.from({ length: weights.length && ACCOUNT_CHALLENGERS }, () => random.weighted(chances));
  return [undefined, ...new Set(drawn)].map((account) => ({ name: "accounts", account }));
}

/** The two modes that multileave, for one bundle. An app's ranker takes the place of a leaning of its name. */
export class Multileaver {
  private readonly hasModel: boolean;
  private readonly leanings = new Map<string, Leaning>();
  private readonly start: Map<string, number>;
  private readonly names: string[];
  private readonly rankerCredits: ReturnType<typeof rankerCredits>;
  private readonly accountCredits: ReturnType<typeof accountCredits>;

  constructor(
    private readonly bundle: Bundle,
    private readonly apps: readonly string[],
  ) {
    const { modes, contents } = bundle;
    const start = new Map(Object.entries(START).filter(([name]) => modes.includes(name)));
    this.hasModel = modes.includes("balanced");
    if (!this.hasModel) start.set(start.size ? "accounts" : "popular", 1);
    for (const [name, leaning] of Object.entries(LEANINGS)) {
      if (this.hasModel && (!leaning.offered || leaning.offered(contents)) && !apps.includes(name)) {
        this.leanings.set(name, leaning);
        start.set(name, leaning.start);
      }
    }
    for (const name of apps) start.set(name, APP_START);
    this.start = start;
    this.names = [...start.keys()];
    this.rankerCredits = rankerCredits(contents, this.names);
    this.accountCredits = accountCredits(contents);
  }

  weights(query: Query, impressions: Impressions): Weights {
    const [, rankers] = this.rankerWeights(query, impressions);
    const accounts = new Map<string, number>();
    for (const [index, weight] of this.accountWeights(query, impressions).entries()) {
      const { name } = this.bundle.contents.accounts[index];
      accounts.set(name, (accounts.get(name) ?? 0) + weight);
    }
    const close = this.bundle.contents.accounts.filter((_, n) => query.reasons.closeAccounts()[n]);
    return {
      close: close.map(({ name }) => name).sort((a, b) => (accounts.get(b) ?? 0) - (accounts.get(a) ?? 0)),
      rankers: Object.fromEntries(this.names.map((name, n) => [name, rankers[n]])),
      accounts: Object.fromEntries(accounts),
    };
  }

  /** The page, and the record that lets its clicks be credited. `app` gives the ids of an app's ranker. */
  page(
    query: Query,
    impressions: Impressions,
    mode: string,
    k: number,
    app: (name: string) => string[],
    at: number,
  ): [Page, Impression] {
    const adaptive = mode === "adaptive";
    const reranks = adaptive && this.hasModel;
    const capped = Object.keys(query.reranking.caps).length > 0;
    const depth = capped ? k * CAPPED_DEPTH : k;
    const first = this.names[0];
    let participants = adaptive ? this.draw(query, impressions) : [];
    const takesPart = (name: string) => participants.some((each) => each.name === name);
    const needsAccounts = !adaptive || first === "accounts" || takesPart("accounts");
    const accounts = needsAccounts ? this.accountWeights(query, impressions) : new Float64Array();
    if (!adaptive) participants = drawAccounts(accounts, query.reasons.closeAccounts(), query.random);

    const ownPage = ({ name, account }: Participant): Page => {
      if (account !== undefined) return query.accountPage(account, depth);
      if (this.apps.includes(name)) return query.appPage(app(name), name, depth);
      if (name === "accounts" && !reranks) return query.accountsPage(accounts, depth);
      const lean =
        name === "accounts" ? towardAccounts(query, accounts) : this.leanings.get(name)?.lean(query);
      return modePage(query.tilted(lean), lean ? "balanced" : name, k);
    };

    const pages = participants.map(ownPage);
    let reserved: Map<number, string>;
    let rankings: string[][];
    for (;;) {
      const contested = reranks && pages.length > 1 && !this.apps.includes(participants[0].name);
      reserved = contested ? this.longTail(query, pages[0]) : new Map();
      rankings = this.rankings(pages, k, reserved, capped ? query.caps() : undefined);
      if (takesPart(first) || new Set([...reserved.values(), ...rankings.flat()]).size >= k) break;
      participants.push({ name: first }); // an app's lists may run short
      pages.push(ownPage({ name: first }));
    }
    const below = (count: number) => query.random.below(count);
    const drawn = rankings.length > 1 ? multileave(rankings, k - reserved.size, below) : rankings[0];
    const shown = drawn.slice();
    for (const [place, itemId] of reserved) shown.splice(place, 0, itemId);

    const rankers = participants.map((each) => each.name);
    const alone = pages.length === 1 && pages[0].length === shown.length && !capped;
    const items = alone ? pages[0].slice() : this.items(query, rankers, pages, shown, adaptive && accounts);
    const personalized = pages.some((page) => page.personalized) || (adaptive && query.profile.personalized);
    const pageId = newPageId(at);
    const judged = drawn.slice(0, MAX_PAGE_ITEMS);
    const unclicked = { clicked: [], seen: null, reserved: [...reserved.keys()] };
    return [
      makePage(items, { id: pageId, bundleId: this.bundle.id, personalized, mode }),
      { pageId, at, items: judged.map(digest), rankers, ...compare(rankings, judged), ...unclicked },
    ];
  }

  private rankerWeights(query: Query, impressions: Impressions): [evidence: number, weights: number[]] {
    const [evidence, ...earned] = this.rankerCredits(impressions, query.profile.history.now);
    return [evidence, reweighted([...this.start.values()], earned, RANKER_RATE)];
  }

  private accountWeights(query: Query, impressions: Impressions): Float64Array {
    const start = [...query.accountWeights()];
    const earned = start.length ? this.accountCredits(impressions, query.profile.history.now) : [];
    return new Float64Array(reweighted(start, earned, ACCOUNT_RATE));
  }

  /**
   * The heaviest ranker that applies, and each other that does with a chance in proportion to its weight. The
   * chance falls as 1 / √evidence, as the error of the weights does.
   */
  private draw(query: Query, impressions: Impressions): Participant[] {
    const { names, leanings } = this;
    const [evidence, weights] = this.rankerWeights(query, impressions);
    const applies = (n: number) => !leanings.has(names[n]) || leanings.get(names[n])?.applies(query);
    const leader = [...names.keys()].sort((a, b) => weights[b] - weights[a] || a - b).find(applies) as number;
    const eagerness = EAGERNESS / Math.sqrt(1 + evidence / EVIDENCE_SCALE);
    const others = [...names.keys()].filter(
      (n) => query.random.uniform() < eagerness * weights[n] && n !== leader && applies(n),
    );
    return [leader, ...others].map((n) => ({ name: names[n] }));
  }

  private row(itemId: string): number {
    return this.bundle.rowOf.get(itemId) as number;
  }

  /** The items that make up the leader's share of the long tail, by place. A draw could lose them. */
  private longTail(query: Query, page: Page): Map<number, string> {
    const { tailStart } = this.bundle.contents;
    const wanted = tailStart ? due(query.reranking.longTail, page.length) : 0; // else every item is in the tail
    const tail = [...page.map((item) => item.itemId).entries()].filter(([, id]) => this.row(id) >= tailStart);
    return new Map(wanted ? tail.slice(-wanted) : []);
  }

  /**
   * Each page's ids for the places that are not reserved, thinned until together they keep the caps. Any page
   * drawn from them then keeps the caps too. The leader comes first, so its list is thinned least.
   */
  rankings(pages: Page[], k: number, reserved: Map<number, string>, caps?: Caps): string[][] {
    const taken = new Set(reserved.values());
    const room = new Float32Array(caps ? this.bundle.rowOf.size : 0);
    for (const itemId of taken) caps?.count(this.row(itemId), room);
    const admitted = new Set<string>();
    return pages.map((page) => {
      const ranking: string[] = [];
      for (const { itemId } of page) {
        if (ranking.length >= k - taken.size || taken.has(itemId)) continue;
        if (caps && !admitted.has(itemId)) {
          if (room[this.row(itemId)] === OUT) continue;
          admitted.add(itemId);
          caps.count(this.row(itemId), room);
        }
        ranking.push(itemId);
      }
      return ranking;
    });
  }

  /** An item comes with the score and the reason of the ranker that put it highest. */
  private items(
    query: Query,
    names: string[],
    pages: Page[],
    shown: string[],
    accounts: Float64Array | false,
  ) {
    const source = new Map<number, [name: string, item: Recommendation]>();
    for (let rank = Math.max(...pages.map((page) => page.length)); rank--; ) {
      for (let n = pages.length; n--; ) {
        const item = pages[n][rank];
        if (item) source.set(this.row(item.itemId), [names[n], item]);
      }
    }
    const sourceOf = (row: number) => source.get(row) as [string, Recommendation];
    const explain = (row: number) => {
      const [name, { reason: own }] = sourceOf(row);
      if (own.kind === PROMOTED.kind || own.kind === "again") return own;
      if (name === "trending" && this.leanings.has(name) && this.bundle.contents.recent[row] > 0) {
        return query.reasons.byTrend(row);
      }
      const blended =
        name === "accounts" && accounts
          ? query.reasons.byMixture(query.model.accounts, accounts, row)
          : undefined;
      return blended?.template === "account" ? blended : own;
    };
    const rows = shown.map((itemId) => this.row(itemId));
    const scores = rows.map((row) => sourceOf(row)[1].score);
    return query.items(rows, scores, explain);
  }
}
