/** How the app uses the SDK. There is no drawing here: this and `feed.ts` are the files to copy. */

import type { Event, Page, Status, StoredWhere } from "tacitrec";
import { Recommender, TacitrecError, TransferError } from "tacitrec";
import { indexedDbStorage } from "tacitrec/browser";
import type { Config } from "./config.js";
import { RequestLog } from "./requestLog.js";

export const PAGE_SIZE = 12; // fills the rows of one to four columns

export type Opinion = "like" | "dislike";

/** What a card shows, and where it came from. */
export interface Pick {
  readonly itemId: string;
  readonly title: string;
  readonly tags: readonly string[];
  readonly reason?: string;
  readonly page?: Page;
  readonly position?: number;
  readonly promoted?: boolean;
  /** A reaction has just brought it into the feed. */
  readonly fresh?: boolean;
}

/** In the page's own order: sorting or thinning a multileaved page would skew what it teaches. */
export function picksOf(page: Page): Pick[] {
  return page.map(({ itemId, title, tags, reason }, position) => {
    return { itemId, title, tags, page, position, reason: reason.text, promoted: reason.kind === "promoted" };
  });
}

/** One `Recommender` for the life of the tab. Screens call `rec` directly where one call does the job. */
export class Device {
  /** These four are as of the latest `read`. */
  status!: Status;
  events: readonly Event[] = [];
  mutes: readonly StoredWhere[] = [];
  /** The latest like or dislike of each item, oldest first. None counts while personalization is off. */
  opinions: ReadonlyMap<string, Opinion> = new Map();
  /** Why the latest update failed. */
  failure: Error | null = null;

  private constructor(
    readonly rec: Recommender,
    readonly requestLog: RequestLog,
    readonly config: Config,
  ) {}

  static async open(config: Config): Promise<Device> {
    const requestLog = new RequestLog();
    requestLog.addOwnFiles();
    const rec = await Recommender.open({
      storage: indexedDbStorage(config.name),
      trustedRoot: config.root,
      timeout: 15,
      onRequest: (url, size) => requestLog.add(url, size),
    });
    const device = new Device(rec, requestLog, config);
    await device.read();
    return device;
  }

  /** A store that cannot be read still gives pages, and `status` says what is wrong. */
  async read(): Promise<void> {
    this.events = await this.rec.history().catch(() => []);
    this.mutes = await this.rec.mutes().catch(() => []);
    this.status = await this.rec.status();
    const opinions = new Map<string, Opinion>();
    for (const { itemId, action } of this.status.personalizing ? this.events : []) {
      if (action !== "like" && action !== "dislike") continue;
      opinions.delete(itemId);
      opinions.set(itemId, action);
    }
    this.opinions = opinions;
  }

  /** Whether another tab has changed what `read` would find. */
  async outdated(): Promise<boolean> {
    const { rec } = this;
    const gist = (events: readonly Event[], mutes: unknown, { personalizing, bundleId, release }: Status) =>
      JSON.stringify([events.length, events.at(-1), mutes, personalizing, bundleId, release?.catalogVersion]);
    const now = gist(
      await rec.history().catch(() => []),
      await rec.mutes().catch(() => []),
      await rec.status(),
    );
    return now !== gist(this.events, this.mutes, this.status);
  }

  /** Never call it in answer to a reaction, whose time the host would learn. */
  async update(): Promise<void> {
    try {
      await this.rec.update(new URL(this.config.site, location.href).href);
      this.failure = null;
    } catch (error) {
      if (!(error instanceof TacitrecError)) throw error;
      if (error instanceof TransferError) this.requestLog.markFailed();
      this.failure = error; // whatever was installed goes on serving
    }
  }

  /** One at a time, so that each answer shapes the next question. */
  async question(skipped: readonly string[]): Promise<Pick | undefined> {
    return picksOf(await this.rec.ask(1, { exclude: skipped }))[0];
  }

  /** `page` tells the multileaver which rankers earned the reaction. Rejects with a StoreError. */
  react(pick: Pick, action: Opinion | "click"): Promise<void> {
    return this.rec.record(pick.itemId, action, { page: pick.page });
  }

  /**
   * Gives what puts the item's events back, from a copy in memory. Both reject with a StoreError.
   *
   * The copy is imported under new ids, since the old ones stay erased. Recording it again would share a reaction
   * from before the consent, and would store nothing while personalization is off.
   */
  async forget(itemId: string): Promise<() => Promise<unknown>> {
    const { format, version, events: all } = JSON.parse(await this.rec.export());
    const newId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(16).padStart(16, "0");
    const events = (all as { item_id: string; order?: number }[])
      .filter((event) => event.item_id === itemId)
      .map((event) => ({ ...event, id: newId(), order: event.order ?? 0 }));
    await this.rec.forget(itemId);
    return () => this.rec.importHistory(JSON.stringify({ format, version, events }));
  }
}
