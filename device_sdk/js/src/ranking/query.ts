/** One request: a history, its filters and a seed, and the ways of turning scores into a page. */

import type { Reranking } from "../format/settings.js";
import { FRESH } from "../format/trends.js";
import { makePage, type Page, Reason, type Recommendation, reason } from "../page.js";
import { type Floats, type Profile, take } from "../scorers/interface.js";
import { Random } from "../splitmix.js";
import { entriesOf } from "./arguments.js";
import { Caps } from "./caps.js";
import { type Explain, recommendations } from "./details.js";
import type { Again, HistoryBuilder } from "./history.js";
import type { Model } from "./model.js";
import { best, OUT, plus } from "./order.js";
import type { Boosts, Pins } from "./promotions.js";
import { Reasons } from "./reasons.js";

export { pageSize } from "./arguments.js";

export const PROMOTED = reason("promoted");

/**
 * `blocked` has a 1 for each item that may not be shown. What the history rules out is added to it. A page is
 * personalized if the profile is, unless its maker says otherwise.
 */
export class Query {
  readonly profile: Profile;
  readonly reasons: Reasons;
  readonly random: Random;
  lift?: Floats;
  /** The part of `lift` that a reason must own up to. */
  private boosts?: Floats;

  constructor(
    readonly model: Model,
    private readonly builder: HistoryBuilder,
    now: number,
    readonly blocked: Uint8Array,
    seed: number | bigint | null | undefined,
    readonly reranking: Reranking,
    private readonly again?: Again,
  ) {
    for (const row of builder.spent(now, again)) blocked[row] = 1;
    if (again === "only") {
      const rows = this.againRows;
      blocked.fill(1);
      for (const row of rows) blocked[row] = 0;
    }
    const [history, events] = builder.build(now);
    this.profile = model.scorer.profile(history);
    this.reasons = new Reasons(this.profile, events, model);
    this.random = new Random(seed);
  }

  /**
   * Call it before ranking a page of `k`. With `signed`, the operator's promotions hold too. The boosts then
   * count in every score. It returns the row at each pinned position, for `withPins`, and keeps those rows from
   * the rankers. Throws a TypeError or a RangeError.
   */
  promote(k: number, pins?: Pins | null, boosts?: Boosts | null, signed = false): Map<number, number> {
    if (typeof signed !== "boolean") throw new TypeError("promotions must be true or false");
    const now = signed ? this.profile.history.now : NaN;
    this.lift = this.boosts = this.model.promotions.lift(boosts, now);
    const places = this.model.promotions.places(pins, now, this.blocked, k);
    for (const row of places.values()) this.blocked[row] = 1;
    return places;
  }

  /** The same request with `tilt` added to each item's log-odds, as a boost is but unannounced. */
  tilted(tilt?: Floats | null): Query {
    return tilt ? Object.assign(Object.create(Query.prototype), this, { lift: this.boosted(tilt) }) : this;
  }

  /** Every item's log-odds with the boosts. Not to be written to. */
  boosted(scores: Floats): Floats {
    return this.lift ? plus(scores, this.lift) : scores;
  }

  /** What the user has had before and may be shown again, in the catalog's order. */
  get againRows(): number[] {
    return this.builder
      .had()
      .filter((row) => !this.blocked[row])
      .sort((a, b) => a - b);
  }

  /** A copy of every item's score, in which what is blocked is OUT. */
  unblocked(scores: Floats): Floats {
    const { blocked } = this;
    const allowed = scores.slice();
    for (let row = blocked.indexOf(1); row >= 0; row = blocked.indexOf(1, row + 1)) allowed[row] = OUT;
    return allowed;
  }

  caps(): Caps | undefined {
    const { caps } = this.reranking;
    return entriesOf(caps)?.length ? new Caps(caps, (name) => this.model.filters.column(name)) : undefined;
  }

  /** The page of the highest of every item's `scores`. */
  top(scores: Floats, k: number, mode: string, explain: Explain, personalized?: boolean): Page {
    const boosted = this.boosted(scores);
    const rows = this.caps()?.best(boosted, k, this.blocked) ?? best(boosted, k, this.blocked);
    return this.assemble(rows, take(boosted, rows), mode, explain, personalized);
  }

  /** The page of a mode that has an opinion on `rows` alone. The rest follow in quality order. */
  listed(
    rows: Int32Array,
    scores: Floats,
    k: number,
    mode: string,
    explain: Explain,
    personalized: boolean,
  ): Page {
    const caps = this.caps();
    const [listed, values] = this.bestShares(rows, scores, k, caps);
    const known = new Set(listed);
    if (listed.length < k) {
      const quality = this.boosted(this.model.contents.quality).slice();
      for (const row of listed) quality[row] = OUT;
      const short = k - listed.length;
      for (const row of caps?.best(quality, short, this.blocked) ?? best(quality, short, this.blocked)) {
        listed.push(row);
        values.push(0);
      }
    }
    const either = (row: number) => (known.has(row) ? explain(row) : this.reasons.byQuality(row));
    return this.assemble(listed, values, mode, either, personalized);
  }

  /** These scores are shares and counts, not their logarithms, so a boost multiplies them. */
  private bestShares(
    rows: Int32Array,
    scores: Floats,
    k: number,
    caps = this.caps(),
  ): [rows: number[], scores: number[]] {
    const { lift } = this;
    const boosted = scores.slice();
    if (lift) for (let n = 0; n < rows.length; n++) boosted[n] *= Math.exp(lift[rows[n]]);
    const blocked = take(this.blocked, rows);
    const chosen = caps?.best(boosted, k, blocked, rows) ?? best(boosted, k, blocked);
    return [chosen.map((n) => rows[n]), chosen.map((n) => boosted[n])];
  }

  /** The accounts' shares of the history, which sum to 1. */
  accountWeights(): Float64Array {
    const { model } = this;
    if (!model.contents.accounts.length) return new Float64Array();
    return model.accounts.weightsFor(this.profile.history, model.contents);
  }

  accountsPage(weights: Float64Array, k: number): Page {
    const { accounts } = this.model;
    const explain = (row: number) => this.reasons.byMixture(accounts, weights, row);
    return this.listed(
      ...this.lately(...accounts.scores(weights)),
      k,
      "accounts",
      explain,
      accounts.moved(weights),
    );
  }

  accountPage(index: number, k: number): Page {
    const account = this.model.contents.accounts[index];
    return this.listed(
      ...this.lately(account.items, account.values),
      k,
      "accounts",
      () => this.reasons.byAccount(account),
      false,
    );
  }

  /** The lists count all of the log, so each item is scaled by its rise, less as the trends grow old. */
  lately(rows: Int32Array, values: Floats): [rows: Int32Array, values: Floats] {
    const lag = this.model.contents.trends?.lag(this.profile.history.now);
    if (lag == null || this.model.contents.scorer === "none") return [rows, values]; // imported lists keep their order
    const { rise } = this.model.contents;
    const scaled = values.slice();
    for (let n = 0; n < rows.length; n++) scaled[n] *= rise[rows[n]] ** (1 / (1 + lag / FRESH));
    return [rows, scaled];
  }

  /** An app's own ranking, less what the bundle does not know and what the filters block. */
  appPage(itemIds: Iterable<string>, name: string, k: number): Page {
    const rows = Int32Array.from(
      this.model.rows([...new Set(itemIds)]).filter((row) => row >= 0 && !this.blocked[row]),
    );
    const scores = Float32Array.from(rows, (_, place) => 1 / (place + 1));
    const why = reason("app", null, { account: name });
    return this.assemble(...this.bestShares(rows, scores, k), name, () => why, false);
  }

  /** With `itemIds`, a row may be -1, for an id that the bundle does not know. */
  assemble(
    rows: number[],
    scores: ArrayLike<number>,
    mode: string,
    explain: Explain,
    personalized = this.profile.personalized,
    itemIds?: readonly string[],
  ): Page {
    const disclosed = (row: number) => {
      const own = this.again === "only" ? this.reasons.byHistory(row) : explain(row);
      if (!this.boosts || this.boosts[row] <= 0) return own;
      return new Reason(
        PROMOTED.kind,
        `${PROMOTED}. ${own}`,
        own.itemId,
        own.account,
        own.template,
        own.parts,
      );
    };
    return makePage(this.items(rows, scores, disclosed, itemIds), {
      bundleId: this.model.bundle.id,
      personalized,
      mode,
    });
  }

  items(
    rows: number[],
    scores: ArrayLike<number>,
    explain: Explain,
    itemIds?: readonly string[],
  ): Recommendation[] {
    const { ids } = this.model.contents.catalog;
    return recommendations(
      this.profile,
      itemIds ?? rows.map((row) => ids[row]),
      rows,
      scores,
      explain,
      this.model.title,
    );
  }
}
