/** A private store, an `Updater` and a `Ranker`, put together. */

import type { Bundle } from "./bundle.js";
import { Engine, type Events } from "./engine.js";
import { checkedEvent, type FullEvent, seconds } from "./event.js";
import { Participant } from "./experiments/participant.js";
import { MODES } from "./modes.js";
import { FADING_MODES, fadingTilt, OpenPages } from "./multileave/fading.js";
import type { Weights } from "./multileave/weights.js";
import type { Page, Prediction } from "./page.js";
import {
  type Again,
  type Filtering,
  type Ids,
  type Ranker,
  type RankerOptions,
  RECOMMEND_OPTIONS,
  type RecommendOptions,
  type RerankOptions,
  type SimilarOptions,
  type Timing,
  type Where,
} from "./ranker.js";
import { checkOptions, idList, isWhole, pageSize } from "./ranking/arguments.js";
import type { HistoryBuilder } from "./ranking/history.js";
import { defaultMode, page as modePage } from "./ranking/modes.js";
import { splitPageId, withPins } from "./ranking/pinning.js";
import { type FallbackBundle, Serving } from "./serving.js";
import type { Status } from "./status.js";
import type { Storage } from "./storage.js";
import { type ExportOptions, encrypted, readExport, writeExport } from "./store/export.js";
import type { History } from "./store/merge.js";
import { distinct, type StoredWhere, storedWhere } from "./store/mutes.js";
import { Store, type StoreOptions, type View } from "./store/store.js";
import { toDate } from "./store/time.js";
import { type TrustedRoot, Updater, type UpdaterOptions } from "./updater.js";

export type { FallbackBundle, Status, Weights };

/** Gives ids, best first. It must not change the history. */
export type AppRanker = (bundle: Bundle, history: readonly FullEvent[]) => Ids;

export interface RecommenderOptions extends StoreOptions, RankerOptions, Omit<UpdaterOptions, "clock"> {
  /** Holds the history and the releases. Tabs and processes may share it. */
  storage: Storage;
  /** The site's `root.json`, shipped inside the app. Without it, only `update` is refused. */
  trustedRoot?: TrustedRoot | null;
  /** It ships inside the app, and serves until the first update. */
  fallbackBundle?: FallbackBundle | null;
  /** The app's own rankers, by name. They join the "adaptive" mode, and each is a mode too. */
  rankers?: Readonly<Record<string, AppRanker>>;
}

export interface RecordOptions {
  rating?: number | null;
  /** Without one, the event follows the item's earlier ones, whatever the clock has done since. */
  time?: Date | null;
  /** The page that showed the item, or its id, which lets the event teach the multileaver. */
  page?: Page | string | null;
}

const OPTIONS =
  "storage trustedRoot fallbackBundle profile key retentionDays rankers locale clock randomBytes timeout fetch onRequest";
// An app's ranker takes the place of any other mode of its name, so that a new mode breaks no app.
const RESERVED_NAMES = /^(adaptive|balanced|accurate|discover|accounts|panel|quality|popular|)$/;
const NOTHING: View = { events: [], impressions: new Map(), ignored: new Map() };

/**
 * Recommendations from a history that stays on the device. Get one from `Recommender.open`.
 *
 * Every method rejects with a TypeError or a RangeError for a bad argument, or after `close`. Those that rank
 * reject with a BundleError while there is no bundle, and give pages whether or not the storage works.
 */
export class Recommender {
  /** @internal */
  readonly store: Store;
  /** @internal */
  readonly participant: Participant;
  /** @internal The platform's `fetch` for `Sharing`, where the global one is not safe. */
  post: unknown;
  private readonly updater: Updater;
  private readonly serving: Serving;
  private readonly openPages: OpenPages;
  private readonly appRankers: ReadonlyMap<string, AppRanker>;
  private readonly locale: RankerOptions["locale"];
  private engine: Engine | undefined;
  private erasing: Promise<unknown> | undefined;
  private closed = false;

  private constructor(options: RecommenderOptions) {
    checkOptions(options, OPTIONS.split(" "));
    const { storage, trustedRoot = null, fallbackBundle, rankers = {}, timeout, fetch, onRequest } = options;
    if (typeof storage?.lock !== "function") {
      throw new TypeError("storage is needed: indexedDbStorage(), fileStorage(folder) or memoryStorage()");
    }
    this.appRankers = new Map(Object.entries(rankers));
    for (const [name, ranker] of this.appRankers) {
      if (RESERVED_NAMES.test(name) || typeof ranker !== "function") {
        throw new TypeError(`a ranker is a function, under a name that no mode has: "${name}" is not`);
      }
    }
    this.locale = options.locale;
    this.updater = new Updater(storage, trustedRoot, { timeout, fetch, onRequest, clock: options.clock });
    this.serving = new Serving(storage, this.updater, fallbackBundle);
    this.store = new Store(storage, options);
    this.openPages = new OpenPages(this.store);
    this.participant = new Participant(this.store, this.updater.listed);
  }

  /**
   * Reads the history and the bundle, and uses no network. Rejects with a StoreError for a wrong `key`, and with
   * a BundleError if the bytes of `fallbackBundle` are needed and are no bundle.
   *
   * @param options The storage, and whatever else differs from the defaults.
   */
  static async open(options: RecommenderOptions): Promise<Recommender> {
    const recommender = new Recommender(options);
    const { serving, store } = recommender;
    try {
      await Promise.all([serving.refresh(), store.open()]);
      if (options.fallbackBundle && typeof options.fallbackBundle !== "function") serving.needed();
      serving.bundle?.titles(options.locale); // which refuses a malformed one
    } catch (error) {
      await recommender.close();
      throw error;
    }
    return recommender;
  }

  /** Waits for the writes that are under way, and lets go of the storage. */
  async close(): Promise<void> {
    this.closed = true;
    this.serving.close?.();
    await this.store.close();
  }

  /**
   * Installs what the site at this URL offers. Pages keep coming meanwhile. No other method uses the network.
   * Rejects with a TransferError if the site cannot be reached, or a BundleError if what it offers is refused,
   * and then has changed nothing.
   *
   * @param source The site's URL.
   */
  async update(source: string): Promise<Bundle> {
    this.checkOpen();
    await this.store.catchUp();
    const bundle = await this.serving.update(source, (experiment) => this.participant.wants(experiment));
    await this.participant.join(bundle).catch(() => {}); // the release is installed, and the next update tries again
    return bundle;
  }

  /** The bundle that served the latest call. Throws a BundleError if there is none yet. */
  get bundle(): Bundle {
    return this.serving.needed();
  }

  /** What `recommend` takes as its mode. The first is the default. */
  get modes(): string[] {
    const { modes } = this.bundle;
    const onlyAccounts = modes[0] === "accounts" && !this.appRankers.size;
    return [
      ...new Set([onlyAccounts ? "accounts" : "adaptive", "adaptive", ...modes, ...this.appRankers.keys()]),
    ];
  }

  /** Which bundle serves, and the state of the store. */
  async status(): Promise<Status> {
    this.checkOpen();
    const { store, serving, updater } = this;
    await Promise.all([serving.refresh(), store.refresh().catch(() => {})]);
    const setAside = await store.setAside().catch(() => []);
    const release = serving.downloaded ? await updater.release() : null;
    return {
      bundleId: serving.bundle?.id ?? null,
      source: release ? "download" : serving.bundle ? "fallback" : null,
      release,
      stale: !!release && release.expires.getTime() <= store.now(),
      events: store.view().events.length,
      personalizing: !store.mirror.paused,
      encrypted: store.encrypted,
      setAside,
      storeError: (store.mirror.readError ?? store.mirror.writeError)?.message ?? updater.storeError ?? null,
    };
  }

  /**
   * A page for the stored history. Show one of "adaptive" or "accounts" in its own order.
   *
   * @param k The page's length.
   * @param options The mode, which is one of `modes` and by default the first, the filters and the promotions.
   */
  async recommend(k = 10, options: RecommendOptions = {}): Promise<Page> {
    checkOptions(options, RECOMMEND_OPTIONS);
    await this.catchUp();
    const running = await this.participant.running();
    const { store, bundle, appRankers, modes, participant } = this;
    const [engine, events, view] = this.ready();
    const { paused } = store.mirror;
    const { again, pins, boosts, promotions = true } = options;
    const mode = options.mode ?? defaultMode(modes, again);
    if (!modes.includes(mode) && !MODES[mode]) {
      throw new RangeError(`there is no mode "${mode}". The modes are ${modes.join(", ")}`);
    }
    const timed = this.filtered(options);
    let query = engine.ranker.query(engine.history(events), timed);
    const places = query.promote(pageSize(k), pins, boosts, promotions);
    const length = k - places.size;
    if (FADING_MODES.includes(mode)) {
      query = query.tilted(fadingTilt(bundle, view.ignored.values(), query.profile.history.now));
    }
    const app = (name: string) =>
      idList(`the result of the ranker "${name}"`, appRankers.get(name)?.(bundle, events.flat()) as Ids);

    let page: Page;
    if (appRankers.has(mode)) page = query.appPage(app(mode), mode, length);
    else if (!paused && (mode === "adaptive" || (mode === "accounts" && bundle.modes.includes(mode)))) {
      const [mixed, impression] =
        (running &&
          mode === modes[0] &&
          participant.page(running, engine, events, query, mode, length, timed)) ||
        engine.multileaver.page(
          query,
          participant.ordinaryPages(view.impressions),
          mode,
          length,
          app,
          store.now(),
        );
      if (mixed.length > 1) store.pending.put(impression);
      page = mixed;
    } else page = modePage(query, mode === "adaptive" ? bundle.modes[0] : mode, length);
    page = withPins(page, query, places);
    if (!paused) this.openPages.opened(page);
    return page;
  }

  /**
   * Items to ask a new user about.
   *
   * @param k The number of questions.
   * @param options The filters. Pass the items that the user skipped as `exclude`.
   */
  ask(k = 5, options: Filtering = {}): Promise<Page> {
    return this.ranking((ranker, history) => ranker.ask(history, k, this.filtered(options)));
  }

  /**
   * Items like one item, or what goes with a basket, less what the history hides and the user has muted.
   *
   * @param itemId An id, or a basket of several.
   * @param k The page's length.
   * @param options The filters, caps and promotions. `again` is as in `recommend`.
   */
  similar(itemId: string | Ids, k = 10, options: SimilarOptions & { again?: Again } = {}): Promise<Page> {
    return this.ranking((ranker, history) => {
      const { again, ...rest } = this.filtered(options);
      const idsOf = (rows: number[]) => rows.map((row) => ranker.bundle.contents.catalog.ids[row]);
      const spent = idsOf(history.spent(seconds(rest.now, "now"), again));
      rest.exclude = [...idList("exclude", rest.exclude ?? []), ...spent];
      if (again === "only") {
        const had = new Set(idsOf(history.had()));
        rest.candidates = idList("candidates", rest.candidates ?? had).filter((each) => had.has(each));
      }
      return ranker.similar(itemId, k, rest);
    });
  }

  /**
   * These ids, each once, by relevance. Only `where` and the mutes drop one.
   *
   * @param itemIds The ids, such as a search's results. Those that the bundle does not know come last.
   * @param options How far the given order holds, the conditions and the promotions.
   */
  rerank(itemIds: Ids, options: RerankOptions = {}): Promise<Page> {
    return this.ranking((ranker, history) => ranker.rerank(history, itemIds, this.filtered(options)));
  }

  /**
   * How the user would like each item, muted or not.
   *
   * @param itemIds The items. One that the bundle does not know gets the prior.
   * @param options The time, by default the clock's.
   */
  predict(itemIds: Ids, options: Timing = {}): Promise<Prediction[]> {
    return this.ranking((ranker, history) => ranker.predict(history, itemIds, this.timed(options)));
  }

  /**
   * The relevance behind "accurate", aligned with `bundle.itemIds`. Nothing is filtered.
   *
   * @param options The time, by default the clock's.
   */
  scores(options: Timing = {}): Promise<Float32Array> {
    return this.ranking((ranker, history) => ranker.scores(history, this.timed(options)));
  }

  /** The weights that the next multileaved page starts from. */
  async weights(): Promise<Weights> {
    await this.catchUp();
    const [engine, events, { impressions }] = this.ready();
    const query = engine.ranker.query(engine.history(events), this.timed({}));
    return engine.multileaver.weights(query, this.participant.ordinaryPages(impressions));
  }

  /**
   * Stores an event. It is safe once this resolves, and a StoreError means that it may not be stored. A page
   * that is asked for meanwhile already counts it.
   *
   * @param itemId The item, which the bundle need not know.
   * @param action "view", "click", "like", "purchase", "dislike" or one that the operator added.
   * @param options The rating, the time, and the page that showed the item.
   */
  async record(itemId: string, action = "click", options: RecordOptions = {}): Promise<void> {
    this.checkOpen();
    checkOptions(options, ["rating", "time", "page"]);
    const { rating, time, page } = options;
    const { bundle } = this.serving;
    const tags = bundle?.contents.catalog.tags[bundle.rowOf.get(itemId) ?? -1];
    const event = checkedEvent({ itemId, action, rating, time, tags });
    const pageId = page == null ? undefined : splitPageId(page)[0];
    if (Array.isArray(page) && !page.some((item) => item.itemId === itemId)) {
      throw new RangeError("the item is not on the page that was given with it");
    }
    this.openPages.settled(itemId);
    await this.store.add(event, pageId, !!bundle && isLiked(event, bundle));
  }

  /**
   * The user has seen the first `upto` items of a page from `recommend`, or all. Those that get no event fade
   * from later pages, and return in time. An unseen item loses to no click.
   *
   * @param page The page, or its id.
   * @param upto How many of its items were seen.
   */
  async shown(page: Page | string, upto?: number): Promise<void> {
    this.checkOpen();
    splitPageId(page);
    if (upto != null && !isWhole(upto)) throw new RangeError(`upto must be a number of items, not ${upto}`);
    const pageId = typeof page === "string" ? page : page.id;
    // A hint is not worth an error while scrolling.
    await this.openPages.shown(pageId, upto, this.serving.bundle).catch(() => {});
  }

  /** Every stored event, in the order of recording. Rejects with a StoreError. */
  async history(): Promise<FullEvent[]> {
    return (await this.stored()).events.map(checkedEvent);
  }

  /**
   * Removes the item's events from every stored value, with what they taught. Rejects with a StoreError.
   *
   * @param itemId The item. No import brings its erased events back.
   */
  async forget(itemId: string): Promise<void> {
    checkedEvent({ itemId });
    await this.erase(() => this.store.forget(itemId));
    this.openPages.settled(itemId);
  }

  /** Erases this profile's history, mutes and weights for good. Its switches stay. Rejects with a StoreError. */
  async reset(): Promise<void> {
    await this.erase(() => this.store.reset());
    this.openPages.settled();
  }

  /**
   * Stores whether the history is used. Rejects with a StoreError.
   *
   * @param on While false, pages are those of an empty history and nothing is recorded. Mutes still hold.
   */
  async personalize(on: boolean): Promise<void> {
    if (typeof on !== "boolean") throw new TypeError("personalize takes true or false");
    await this.erase(() => this.store.pause(!on));
  }

  /**
   * Leaves the items that match out of every page, until `unmute`. Rejects with a StoreError.
   *
   * @param where Conditions as in `recommend`, such as `{ tags: "horror" }`, but no function. If there is a bundle,
   * it must have their columns.
   */
  async mute(where: Where): Promise<void> {
    const stored = storedWhere(where);
    if (this.serving.bundle) this.ready()[0].ranker.checkedMute(stored);
    await this.erase(() => this.store.setMuted(stored, true));
  }

  /**
   * Takes a mute back, if there is one. Rejects with a StoreError.
   *
   * @param where What was given to `mute`, or an entry of `mutes()`.
   */
  async unmute(where: Where): Promise<void> {
    const stored = storedWhere(where);
    await this.erase(() => this.store.setMuted(stored, false));
  }

  /** The `where` of each mute, oldest first. Rejects with a StoreError. */
  async mutes(): Promise<StoredWhere[]> {
    return distinct((await this.stored()).mutes).map(storedWhere);
  }

  /**
   * The history and the mutes as JSON text, which any SDK can import. Rejects with a StoreError.
   *
   * @param options A passphrase or a key, which encrypts the export. With neither, it is not encrypted.
   */
  async export(options: ExportOptions = {}): Promise<string> {
    return encrypted(writeExport(await this.stored()), options, this.store.codec.randomBytes);
  }

  /**
   * Merges an export into this profile, and gives the number of new events. What either side has erased stays
   * erased. Rejects with a StoreError, or with a RangeError that names the first wrong record and adds nothing.
   *
   * @param exported What `export` returned, on this device or another.
   * @param options What encrypted it. With a passphrase or a key, an export that is not encrypted is refused.
   */
  async importHistory(exported: string | Uint8Array, options: ExportOptions = {}): Promise<number> {
    this.checkOpen();
    const history = await readExport(exported, options);
    return this.erase(() => this.store.merge(history));
  }

  /** @internal Takes up the experiments that the site listed at the last update. Rejects with a StoreError. */
  async join(): Promise<void> {
    await this.serving.refresh();
    await this.participant.join(this.serving.bundle);
  }

  /** @internal */
  checkOpen(): void {
    if (this.closed) throw new TypeError("this Recommender is closed");
  }

  /** The only writes that a page waits for, since it must not show what the user has just taken back. */
  private erase<T>(write: () => Promise<T>): Promise<T> {
    this.checkOpen();
    const written = write();
    this.erasing = written.catch(() => {});
    return written;
  }

  private async stored(): Promise<History> {
    this.checkOpen();
    await this.store.refresh();
    return this.store.history();
  }

  private timed<T extends Timing>(options: T): T & { now: Date } {
    checkOptions(options, Object.keys(options ?? {}));
    return { ...options, now: options.now ?? toDate(this.store.now()) };
  }

  private filtered<T extends Timing & Pick<Filtering, "muted">>(options: T): T & { now: Date } {
    const timed = this.timed(options);
    return { ...timed, muted: [...this.store.mutes.map((mute) => mute.where), ...(timed.muted ?? [])] };
  }

  /** With what any tab or process has installed or recorded. */
  private async catchUp(): Promise<void> {
    this.checkOpen();
    await this.erasing;
    await Promise.all([this.serving.refresh(), this.store.catchUp()]);
  }

  private async ranking<T>(rank: (ranker: Ranker, history: HistoryBuilder) => T): Promise<T> {
    await this.catchUp();
    const [engine, events] = this.ready();
    return rank(engine.ranker, engine.history(events));
  }

  private ready(): [Engine, Events, View] {
    const { bundle, store } = this;
    if (this.engine?.bundle !== bundle)
      this.engine = new Engine(bundle, [...this.appRankers.keys()], this.locale);
    const view = store.mirror.paused ? NOTHING : store.view();
    return [this.engine, [view.events, view === NOTHING ? [] : store.unsavedEvents()], view];
  }
}

function isLiked({ action, rating }: FullEvent, { contents: { feedback } }: Bundle): boolean {
  const [level, weight] = rating === null ? feedback.ofAction(action) : feedback.ofRating(rating);
  return weight > 0 && level >= feedback.likeLevel;
}
