/**
 * Multileaved pages that wait for a click. They are written after the page is given, with no sync and no lock.
 * A closed tab or a full disk may lose one, which costs that page's credit and nothing else.
 */

import type { Storage } from "../storage.js";
import type { Codec } from "./codec.js";
import type { Mirror } from "./mirror.js";
import { type Impression, impressionFromJson, toJson } from "./records.js";
import { DRIFT } from "./time.js";

export const MAX_PENDING = 100;

const hex = (value: number, digits: number) => Math.floor(value).toString(16).padStart(digits, "0");
const keyAt = (at: number) => `pages/${hex(Math.max(at, 0) * 1000, 14)}`;

/** Ids sort by time, so that the oldest are known by their keys. */
export const newPageId = (at: number) => keyAt(at).slice(6) + hex(Math.random() * 2 ** 32, 8);

/** Sets a key as the map's latest, and drops the earliest past `MAX_PENDING`. */
export function keepLatest<T>(map: Map<string, T>, key: string, value: T): void {
  map.set(key, value);
  if (map.size > MAX_PENDING) map.delete(map.keys().next().value as string);
}

/** A page from before the latest erasure is void, since the history shaped it. */
type Held = [page: Impression, erasure: number | undefined];

export class PendingImpressions {
  /** Settles once nothing is left to write. */
  written: Promise<void> | undefined;
  private readonly held = new Map<string, Held>();
  private readonly unwritten = new Map<string, Held>();
  private room = 0;

  constructor(
    private readonly storage: Storage,
    private readonly codec: Codec,
    private readonly mirror: Mirror,
    private readonly now: () => number,
    private readonly retention: number,
  ) {}

  put(page: Impression): void {
    const held: Held = [page, this.mirror.log.state.erasure];
    keepLatest(this.held, page.pageId, held);
    keepLatest(this.unwritten, page.pageId, held);
    this.written ??= this.write();
  }

  async get(pageId: string): Promise<Impression | undefined> {
    let held = this.held.get(pageId);
    if (!held && /^[0-9a-f]{22}$/.test(pageId)) {
      try {
        const [erasure, line] =
          this.codec.decode((await this.storage.get(`pages/${pageId}`)) as Uint8Array) ?? [];
        held = [impressionFromJson(JSON.parse(line)), Number(erasure) || undefined];
      } catch {} // missing or damaged
    }
    return held && held[1] === this.mirror.log.state.erasure ? held[0] : undefined;
  }

  /** Removes all, or those that are not from between `earliest` and now. */
  async clear(earliest = Infinity): Promise<void> {
    const [first, last] = [earliest, this.now() + DRIFT];
    for (const map of [this.held, this.unwritten]) {
      for (const [pageId, [{ at }]] of map) if (at < first || at > last) map.delete(pageId);
    }
    await this.written;
    const keys = await this.storage.keys("pages/");
    await this.remove(keys.filter((key) => first > last || key < keyAt(first) || key > keyAt(last)));
  }

  private async write(): Promise<void> {
    const { storage, mirror } = this;
    await undefined; // the caller gets its page first
    for (const [pageId, [page, erasure]] of this.unwritten) {
      this.unwritten.delete(pageId);
      const key = `pages/${pageId}`;
      try {
        await storage.set(key, this.codec.encode([`${erasure}`, toJson(page)]), true);
        await mirror.catchUp();
        if (erasure !== mirror.log.state.erasure) await storage.delete(key);
        if (--this.room < 0) await this.prune(key);
      } catch (error) {
        mirror.writeError = error as Error;
      }
    }
    this.written = undefined;
  }

  /** Pages from the future go first: a clock that was ahead made them, so they are the oldest. */
  private async prune(spared: string): Promise<void> {
    const soon = keyAt(this.now() + DRIFT);
    const expired = keyAt(this.now() - this.retention);
    const keys = (await this.storage.keys("pages/")).filter((key) => key !== spared).sort();
    const ordered = [...keys.filter((key) => key >= soon), ...keys.filter((key) => key < soon)];
    await this.remove([...ordered.slice(0, 1 - MAX_PENDING), ...keys.filter((key) => key < expired)]);
    this.room = MAX_PENDING / 10;
  }

  private remove(keys: string[]): Promise<unknown> {
    return Promise.all(keys.map((key) => this.storage.delete(key)));
  }
}
