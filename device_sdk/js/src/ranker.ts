/** Ranking against a history that the caller holds. */

import { Bundle } from "./bundle.js";
import { type Event, seconds } from "./event.js";
import { checkedReranking, type Reranking } from "./format/settings.js";
import type { Page, Prediction } from "./page.js";
import { checkOptions, entriesOf, type Ids, idList, pageSize } from "./ranking/arguments.js";
import { checkedMute, type Mute } from "./ranking/conditions.js";
import { predictions } from "./ranking/details.js";
import type { Where } from "./ranking/filters.js";
import { reordered } from "./ranking/fusion.js";
import { type Again, HistoryBuilder } from "./ranking/history.js";
import { Model } from "./ranking/model.js";
import { defaultMode, page } from "./ranking/modes.js";
import { withPins } from "./ranking/pinning.js";
import type { Boosts, Pins } from "./ranking/promotions.js";
import { Query } from "./ranking/query.js";
import { QUESTION } from "./ranking/reasons.js";
import { basketIds, similarPage } from "./ranking/similar.js";

export type { Again, Boosts, Ids, Pins, Where };
export type Events = Iterable<Event> | HistoryBuilder;

export interface Timing {
  /** It decides what has expired. By default it is the clock's. */
  now?: Date | null;
}

/** The filters hold in every mode. */
export interface Filtering extends Timing {
  /** The only ids to consider. */
  candidates?: Ids | null;
  /** Ids to leave out. */
  exclude?: Ids;
  /** Maps "tags" or a column to a value, a list of values, `{ not }`, `{ min, max }` or a function of the cell. */
  where?: Where | null;
  /** A list of `where`s without functions. An item that meets any of them is left out. */
  muted?: Iterable<Where>;
  /** It fixes any random choice. */
  seed?: number | bigint | null;
}

/** The filters beat both, and the reason of an item that they favour says "Promoted". */
export interface Promoting {
  /** Maps ids to positions, from 0. */
  pins?: Pins | null;
  /** Pairs of a `where` and a factor on the odds of the items that pass it. */
  boosts?: Boosts | null;
}

export interface RecommendOptions extends Filtering, Promoting {
  /** By default "balanced", or "accounts" for a bundle of imported lists. */
  mode?: string | null;
  /** Settings in place of the bundle's. The caps hold in every mode, and the rest in "balanced" and "discover". */
  reranking?: Partial<Reranking> | null;
  /**
   * For what the user has had and liked: true mixes it in, false leaves it out, and null is the operator's
   * setting. "only" gives nothing else, and makes "accurate" the default mode.
   */
  again?: Again;
  /** False leaves out the operator's pins and boosts. */
  promotions?: boolean;
}

export interface SimilarOptions extends Filtering, Promoting {
  /** Only its caps count here, as in `{ caps: { brand: 2 } }`. By default the bundle's hold. */
  reranking?: Partial<Reranking> | null;
}

export interface RankerOptions {
  /** A language tag. With "de-AT", titles come from the column `title_de_AT`, or else `title_de`. */
  locale?: string | null;
}

export interface RerankOptions extends Timing, Promoting {
  /** From 0 to 1: how far the given order holds, such as a search engine's. */
  keep?: number;
  /** It drops the ids that fail, and the unknown ones too. */
  where?: Where | null;
  /** An item that meets any of these is dropped. Nothing else drops an id. */
  muted?: Iterable<Where>;
}

const FILTERING = ["candidates", "exclude", "where", "muted", "seed", "now"];
const SIMILAR = [...FILTERING, "reranking", "pins", "boosts"];
/** @internal */
export const RECOMMEND_OPTIONS = [...SIMILAR, "mode", "again", "promotions"];

/**
 * Pure and synchronous: it does no I/O and keeps nothing about any user. The constructor and every method throw
 * a TypeError or a RangeError for a bad argument or an unknown option.
 */
export class Ranker {
  /** @internal */
  readonly model: Model;

  constructor(
    readonly bundle: Bundle,
    options: RankerOptions = {},
  ) {
    checkOptions(options, ["locale"]);
    if (!(bundle instanceof Bundle)) throw new TypeError("a Ranker needs a Bundle: await Bundle.load(bytes)");
    this.model = new Model(bundle, options.locale);
  }

  /** A page of `k` items. */
  recommend(history: Events, k = 10, options: RecommendOptions = {}): Page {
    checkOptions(options, RECOMMEND_OPTIONS);
    const { mode, again, pins, boosts, promotions = true } = options;
    const query = this.query(history, options);
    const places = query.promote(pageSize(k), pins, boosts, promotions);
    return withPins(
      page(query, mode ?? defaultMode(this.bundle.modes, again), k - places.size),
      query,
      places,
    );
  }

  /** Items that many know and that set tastes apart. Pass those that the user skipped as `exclude`. */
  ask(history: Events, k = 5, options: Filtering = {}): Page {
    checkOptions(options, FILTERING);
    const builder = this.builder(history);
    const query = this.query(builder, { ...options, reranking: { caps: {} } });
    for (const row of builder.rows) if (row >= 0) query.blocked[row] = 1;
    return query.top(
      this.model.questions.priorities(pageSize(k), query.blocked),
      k,
      "ask",
      () => QUESTION,
      false,
    );
  }

  /**
   * The items most like one item, in audience and in kind, or what goes with a basket of several. Ids that
   * the bundle does not know are passed over. With no other, it is the quality order.
   */
  similar(itemId: string | Ids, k = 10, options: SimilarOptions = {}): Page {
    checkOptions(options, SIMILAR);
    const { exclude = [], pins, boosts } = options;
    const basket = basketIds(itemId);
    const now = options.now ?? new Date();
    seconds(now, "now");
    const history = basket.map((each) => ({ itemId: each, action: "like", time: now }));
    const query = this.query(history, {
      ...options,
      now,
      exclude: [...idList("exclude", exclude), ...basket],
    });
    const places = query.promote(pageSize(k), pins, boosts);
    return withPins(similarPage(query, basket, k - places.size), query, places);
  }

  /** These ids, each once, by relevance. Those that the bundle does not know come last, as given. */
  rerank(history: Events, itemIds: Ids, options: RerankOptions = {}): Page {
    checkOptions(options, ["now", "keep", "where", "muted", "pins", "boosts"]);
    const { now, keep = 0, where, pins, boosts } = options;
    const { rowOf, contents } = this.bundle;
    let ids = [...new Set(idList("itemIds", itemIds))];
    if (where != null && entriesOf(where)?.length !== 0) {
      const passed = this.model.filters.passing(where);
      ids = ids.filter((each) => passed[rowOf.get(each) ?? -1]);
    }
    const muted = this.model.filters.muted(options.muted);
    if (muted) ids = ids.filter((each) => !muted[rowOf.get(each) ?? -1]);
    const query = this.query(history, { now, candidates: pins && ids });
    const places = query.promote(ids.length, pins, boosts);
    const pinned = new Set(Array.from(places.values(), (row) => contents.catalog.ids[row]));
    return withPins(
      reordered(
        query,
        ids.filter((each) => !pinned.has(each)),
        keep,
      ),
      query,
      places,
    );
  }

  /** One prediction for each id, in order. An id that the bundle does not know gets the prior. */
  predict(history: Events, itemIds: Ids, options: Timing = {}): Prediction[] {
    checkOptions(options, ["now"]);
    const ids = idList("itemIds", itemIds);
    return predictions(this.query(history, options).profile, ids, this.model.rows(ids));
  }

  /** The relevance behind "accurate", aligned with `bundle.itemIds`. Nothing is filtered. */
  scores(history: Events, options: Timing = {}): Float32Array {
    checkOptions(options, ["now"]);
    return this.query(history, options).profile.relevance.slice();
  }

  /** @internal */
  query(history: Events, options: RecommendOptions = {}): Query {
    const { now, candidates, exclude, where, muted, seed, reranking, again } = options;
    const builder = this.builder(history);
    const moment = seconds(now ?? new Date(), "now");
    const blocked = this.model.filters.blocked(moment, candidates, exclude, where, muted);
    return new Query(this.model, builder, moment, blocked, seed, this.reranking(reranking), again);
  }

  /** @internal As the function `checkedMute`. It also throws if this catalog cannot honour the mute. */
  checkedMute(where: Where): Mute {
    const mute = checkedMute(where);
    this.model.filters.passing(mute, true);
    return mute;
  }

  private builder(history: Events): HistoryBuilder {
    if (history instanceof HistoryBuilder) return history;
    const builder = new HistoryBuilder(this.bundle);
    builder.extend(history);
    return builder;
  }

  private reranking(overrides?: Partial<Reranking> | null): Reranking {
    const own = this.bundle.reranking;
    if (overrides == null) return own;
    checkOptions(overrides, Object.keys(own));
    const given = Object.entries(overrides).filter(([, value]) => value !== undefined);
    const settings = { ...own, ...Object.fromEntries(given) };
    const caps = entriesOf(settings.caps);
    return checkedReranking({ ...settings, caps: caps ? Object.fromEntries(caps) : settings.caps });
  }
}
