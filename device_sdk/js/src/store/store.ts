/** One profile's history: what is added to it, what is erased from it, and when. */

import { type FullEvent, seconds } from "../event.js";
import type { Storage } from "../storage.js";
import { ASIDE, eraseAside } from "./aside.js";
import { Codec, type RandomBytes, Refused } from "./codec.js";
import { CONSENT_VERSION, type Consent, newContribution, withdrawn } from "./consent.js";
import type { Log, State } from "./log.js";
import { byIdentity, type History, merged, tombstone } from "./merge.js";
import { Mirror } from "./mirror.js";
import { MAX_MUTES, type Mute, meaning, type StoredWhere } from "./mutes.js";
import { PendingImpressions } from "./pending.js";
import { profileFolder, profileStorage } from "./profile.js";
import {
  type Edit,
  edited,
  type Ignored,
  type Impression,
  isEvent,
  isImpression,
  lookedAt,
  nextOrder,
  reacted,
  type StoredEvent,
  storedEvent,
  toLine,
  viewedAgain,
  without,
} from "./records.js";
import { bestTime, DAY, DRIFT, HOUR, PROBATION, toDate, UNSET_BEFORE } from "./time.js";

export interface StoreOptions {
  /** Names one of several histories. */
  profile?: string;
  /** 16, 24 or 32 random bytes, which encrypt the history. */
  key?: Uint8Array;
  /** Older events are deleted. */
  retentionDays?: number;
  /** Dates events, and decides what has expired. */
  readonly clock?: () => Date;
  /** Secure random bytes, where there is no `crypto.getRandomValues`. Only `key` and sharing need them. */
  randomBytes?: RandomBytes;
}

/** What may be used now. Each is the same object for as long as it is unchanged, or `events` has only grown. */
export interface View {
  readonly events: readonly StoredEvent[];
  readonly impressions: ReadonlyMap<string, Impression>;
  readonly ignored: ReadonlyMap<string, Ignored>;
}

/** Work that is due: an edit, the earliest time that anything keeps, and changes to the state. */
type Tidying = [edit: Edit | undefined, earliest: number, changes?: Partial<State>];

const unchanged: Edit = (record) => record;
const deleted: Edit = () => undefined;

/** Making one throws for a wrong option. A method that reads or writes rejects with a StoreError. */
export class Store {
  readonly storage: Storage;
  readonly codec: Codec;
  readonly mirror: Mirror;
  readonly pending: PendingImpressions;
  private readonly log: Log;
  private readonly clock: () => Date;
  private readonly retention: number;
  private readonly unwatch: (() => void) | undefined;
  private readonly unsaved = new Set<{ event: StoredEvent }>();
  private tidying: Promise<void> | undefined;

  constructor(storage: Storage, options: StoreOptions) {
    const { profile = "default", retentionDays = Infinity, clock = () => new Date() } = options;
    if (typeof retentionDays !== "number" || !(retentionDays > 0)) {
      throw new RangeError(`retentionDays must be a positive number, not ${retentionDays}`);
    }
    const folder = profileFolder(profile);
    this.retention = retentionDays * DAY;
    this.clock = clock;
    this.reading();
    this.storage = profileStorage(storage, folder);
    this.codec = new Codec(options.key, options.randomBytes);
    const mirror = new Mirror(this.storage, this.codec, !!storage.watch);
    this.mirror = mirror;
    this.log = mirror.log;
    this.pending = new PendingImpressions(this.storage, this.codec, mirror, () => this.now(), this.retention);
    this.unwatch = storage.watch?.((key) => {
      if (!key || (key.startsWith(folder) && !key.startsWith(`${folder}pages/`))) mirror.changed();
    });
  }

  get encrypted(): boolean {
    return this.codec.encrypts && (!this.log.exists || !!this.log.state.encrypted);
  }

  /** The time to rank by. */
  now(): number {
    return bestTime(this.reading(), this.log.newest);
  }

  /** Whatever the storage still holds, nothing may use what has expired. */
  view(): View {
    const { events, impressions } = this.log;
    const { ignored } = this.mirror;
    const edit = this.due()?.[0];
    if (!edit) return { events, impressions, ignored };
    return {
      events: edited(events, edit),
      impressions: new Map(edited(impressions.values(), edit).map((page) => [page.pageId, page])),
      ignored: new Map(edited(ignored.values(), edit).map((each) => [each.itemId, each])),
    };
  }

  /** A new array after every change. */
  get mutes(): readonly Mute[] {
    return this.log.marks.mutes;
  }

  history(): History {
    const { events, impressions, ignored } = this.view();
    return {
      events: [...events],
      pages: [...impressions.values()],
      ignored: [...ignored.values()],
      ...this.log.marks,
    };
  }

  /** The events that `add` is still writing. Each is then stored as the same object, unless it changes. */
  unsavedEvents(): StoredEvent[] {
    const last = this.log.events[this.log.events.length - 1];
    return Array.from(this.unsaved, (each) => each.event).filter((event) => event !== last);
  }

  /** The first `catchUp`. It also expires what lies beside the log, and waits until a new key has encrypted all. */
  async open(): Promise<void> {
    await this.catchUp();
    if (this.mirror.needsRewriting) await this.tidy();
    if (this.retention < Infinity) {
      const earliest = this.reading() - this.retention;
      this.mirror
        .write(async () => {
          await this.pending.clear(earliest);
          await eraseAside(
            this.storage,
            this.codec,
            (record) => (record.at < earliest ? undefined : record),
            earliest,
          );
        })
        .catch(() => {});
    }
  }

  /** As up to date as it gets without waiting for a write. It rejects only with a Refused. */
  async catchUp(): Promise<void> {
    try {
      await this.mirror.catchUp();
    } catch (error) {
      if (error instanceof Refused) throw error;
    }
    this.tidy();
  }

  /** Up to date, also with the calls before this one. */
  async refresh(): Promise<void> {
    await this.mirror.refresh();
    await this.tidy();
  }

  async close(): Promise<void> {
    await this.mirror.refresh().catch(() => {});
    await this.pending.written;
    this.unwatch?.();
  }

  pause(paused: boolean): Promise<void> {
    return this.mirror.write(async () => {
      await (paused ? this.storage.set("paused", Uint8Array.of(1)) : this.storage.delete("paused"));
      this.mirror.paused = paused;
    });
  }

  /** Up to date, also with the calls before this one. */
  async consent(): Promise<Consent> {
    await this.refresh();
    return this.knownConsent();
  }

  /** Gives the result, which is stored by then. `change` runs under the lock, with the memory up to date. */
  changeConsent(change: (consent: Consent) => Consent): Promise<Consent> {
    const { log, mirror } = this;
    return this.write(async () => {
      const consent = change(this.knownConsent());
      if (JSON.stringify(consent) !== JSON.stringify(mirror.consent)) {
        if (!log.exists) await log.append([]); // the head is what refuses a wrong key
        await mirror.writeConsent(consent);
      }
      return consent;
    });
  }

  /** Stores an event, and with it the reaction to the page that it came from. With no time, it is now. */
  add(given: FullEvent, pageId: string | undefined, liked: boolean): Promise<void> {
    const { log, mirror } = this;
    const reading = this.reading();
    const id = this.codec.newId();
    const labelled = (at: number) =>
      storedEvent(given, at, id, nextOrder(log.lastOrder, at), mirror.consent.contribution?.label);
    const entry = { event: labelled(given.time?.getTime() ?? bestTime(reading, log.newest)) };
    this.unsaved.add(entry);
    return this.write(async () => {
      if (mirror.paused) return;
      const event = labelled(given.time?.getTime() ?? this.stamp(given.itemId, reading));
      // Ranking may have read the provisional event, and starts over if it finds another in its place.
      entry.event = event.at === entry.event.at ? Object.assign(entry.event, event) : event;
      const page = pageId ? await this.impression(pageId) : undefined;
      const changed = page && reacted(page, entry.event, liked);
      await log.append(changed && changed !== page ? [entry.event, changed] : [entry.event]);
      if (mirror.ignored.has(given.itemId)) {
        // The event matters more.
        await mirror
          .writeIgnored(edited(mirror.ignored.values(), without(given.itemId)), true)
          .catch(() => {});
      }
    })
      .finally(() => this.unsaved.delete(entry))
      .then(() => this.tidy());
  }

  /** A multileaved page, whether it has had a click or waits for one. */
  async impression(pageId: string): Promise<Impression | undefined> {
    const page = this.log.impressions.get(pageId) ?? (await this.pending.get(pageId));
    return page && page.at >= this.reading() - this.retention ? page : undefined;
  }

  /** The first `count` places of a page were seen. `seen` says which items get one more view for that. */
  shown(pageId: string, count: number, seen: (page?: Impression) => string[]): Promise<void> {
    const { log, mirror } = this;
    return this.write(async () => {
      if (mirror.paused) return;
      const page = await this.impression(pageId);
      const [itemIds, now] = [seen(page), this.now()];
      const changed = page && lookedAt(page, count);
      if (changed && changed !== page) {
        if (log.impressions.has(pageId)) await log.append([changed]);
        else this.pending.put(changed);
      }
      if (!itemIds.length) return;
      // A view from the future was dated by a clock that was ahead, and would never fade.
      const held = new Map([...mirror.ignored].filter(([, each]) => each.at <= now + DRIFT));
      for (const itemId of itemIds) {
        const viewed = viewedAgain(itemId, held.get(itemId), now);
        held.delete(itemId);
        held.set(itemId, viewed);
      }
      if (!log.exists) await log.append([]); // the head is what refuses a wrong key
      await mirror.writeIgnored(held.values(), true);
    });
  }

  /** Muting again renews the id, so that the mute outlasts an unmute that another device made before. */
  async setMuted(where: StoredWhere, muted: boolean): Promise<void> {
    const done = await this.write(async () => {
      const same = this.mutes.filter((mute) => meaning(mute.where) === meaning(where));
      const mutes = this.mutes.filter((mute) => !same.includes(mute));
      const order = nextOrder(mutes[mutes.length - 1]?.order ?? 0, this.now());
      if (muted && mutes.push({ id: this.codec.newId(), order, where }) > MAX_MUTES) return false;
      const erased = new Set([...this.log.marks.erased, ...same.map((mute) => mute.id)]);
      if (muted || same.length) await this.log.writeMarks({ mutes, erased });
      return true;
    });
    if (!done) throw new RangeError(`there are ${MAX_MUTES} mutes already, which is the limit`);
  }

  /**
   * Makes the store the merge of itself and `theirs`, and gives the number of new events. The marks are written
   * last, so that importing again completes a merge that was cut off.
   */
  async merge(theirs: History): Promise<number> {
    const { log, mirror } = this;
    const count = await this.write(async () => {
      const ours = this.history();
      const result = merged(ours, theirs);
      const [before, after] = [byIdentity(ours.events), byIdentity(result.events)];
      const added = [...after].flatMap(([key, event]) => (before.has(key) ? [] : event));
      const changed = [...before].filter(([key, event]) => after.get(key) !== event);
      const events = new Map(changed.map(([key, event]) => [toLine(event), after.get(key)]));
      const pages = new Map(result.pages.map((page) => [page.pageId, page]));
      const edit = ((record) => {
        if (isImpression(record)) return pages.get(record.pageId);
        if (!isEvent(record)) return record;
        return events.has(toLine(record)) || result.erased.has(record.id)
          ? events.get(toLine(record))
          : record;
      }) as Edit;
      const erases = result.erased.size > ours.erased.size;

      if (added.length || !log.exists) await log.append(added);
      if (erases || events.size || ours.pages.some((page) => edit(page) !== page)) {
        await this.edit(edit, -Infinity, erases ? { erasure: Math.random() } : {});
      }
      const newPages = result.pages.filter((page) => !log.impressions.has(page.pageId));
      if (newPages.length) await log.append(newPages);
      await mirror.writeIgnored(result.ignored, !erases);
      if (erases || result.mutes.length > ours.mutes.length) {
        await log.writeMarks({ mutes: result.mutes, erased: result.erased });
      }
      return added.length;
    });
    await this.tidy();
    return count;
  }

  forget(itemId: string): Promise<void> {
    const edit = without(itemId);
    return this.mirror.write(() =>
      this.erase(edit, this.mutes, () => this.edit(edit, -Infinity, { erasure: Math.random() }, itemId)),
    );
  }

  reset(): Promise<void> {
    const { storage, mirror, codec } = this;
    return mirror.write(() =>
      this.erase(deleted, [], async () => {
        // What was shared is withdrawn, and what is recorded from now on goes under a new id.
        const { consent } = mirror;
        const next = consent.contribution && withdrawn(consent, newContribution(codec.randomBytes));
        if (next) await mirror.writeConsent(next).catch(() => {});
        await Promise.all((await storage.keys("events/")).map(storage.delete)); // which makes room in a full storage
        if (next && next !== mirror.consent) await mirror.writeConsent(next);
        await this.edit(deleted, Infinity, { erasure: Math.random(), segments: 0, aheadSince: undefined });
      }),
    );
  }

  setAside(): Promise<string[]> {
    return this.storage.keys(ASIDE).then((keys) => keys.sort());
  }

  /** The clock as it is, with no correction from the history. */
  reading(): number {
    const time = this.clock();
    seconds(time, "the clock's reading");
    return time.getTime();
  }

  private knownConsent(): Consent {
    const { consent } = this.mirror;
    if (consent.version > CONSENT_VERSION)
      throw new Refused("the consent is from a newer SDK: upgrade tacitrec");
    return consent;
  }

  /**
   * Around `work`, stores the tombstones of what `edit` deletes and of all mutes but these. They are written first
   * if there is room. The extra one tells a merge of the erasure even if it took nothing but views.
   */
  private async erase(edit: Edit, mutes: readonly Mute[], work: () => Promise<void>): Promise<void> {
    const { log } = this;
    const gone = [...log.events, ...log.impressions.values()]
      .filter((record) => !edit(record))
      .map(tombstone);
    const unmuted = this.mutes.filter((mute) => !mutes.includes(mute)).map((mute) => mute.id);
    const marks = { mutes, erased: new Set([...log.marks.erased, ...gone, ...unmuted, this.codec.newId()]) };
    const written = await log.writeMarks(marks).then(
      () => true,
      () => false,
    );
    await work();
    if (!written) await log.writeMarks(marks);
  }

  /** Never before the item's earlier events, since the later time speaks for an item. */
  private stamp(itemId: string, reading: number): number {
    const { events, newest } = this.log;
    const time = bestTime(reading, newest);
    if (time >= newest) return time;
    return events.reduce((at, event) => (event.itemId === itemId ? Math.max(at, event.at) : at), time);
  }

  /** A write that adds records. */
  private write<T>(work: () => Promise<T>): Promise<T> {
    return this.mirror.write(async () => {
      if (this.mirror.needsRewriting) await this.edit(unchanged, -Infinity);
      return work();
    });
  }

  /**
   * Records dated after the clock mean that it was ahead, or that it has fallen back. One that fell back is set
   * right within days. If they stay in the future, it was they that were wrong.
   */
  private due(): Tidying | undefined {
    const { retention, log, mirror } = this;
    const now = this.reading();
    const since = log.state.aheadSince;
    const ahead = log.newest - now > DRIFT;
    if (now >= UNSET_BEFORE && ahead && since && now - since >= Math.min(PROBATION, retention)) {
      const backdated: Edit = (record) =>
        record.at > now + DRIFT ? { ...record, at: since, time: toDate(since) } : record;
      return [backdated, now - retention, { aheadSince: undefined }];
    }
    if (retention < Infinity) {
      // What is about to expire goes too, so that a run of old events costs one rewrite.
      const cutoff = now - retention + Math.min(retention / 100, HOUR);
      const soon = this.now() + DRIFT; // a view from the future is not worth a probation
      let expired = log.oldest < now - retention;
      for (const { at } of mirror.ignored.values()) expired ||= at < now - retention || at > soon;
      const recent: Edit = (record) =>
        record.at < cutoff || ("views" in record && record.at > soon) ? undefined : record;
      if (expired) return [recent, cutoff];
    }
    if (mirror.needsRewriting) return [unchanged, -Infinity];
    if (now >= UNSET_BEFORE && (ahead ? !since || since > now : since)) {
      return [undefined, -Infinity, { aheadSince: ahead ? now : undefined }];
    }
  }

  /** Does what is due. A failure shows in `status`, and it is tried again at the next call. */
  private tidy(): Promise<void> | undefined {
    if (!this.due()) return;
    this.tidying ??= this.mirror
      .write(async () => {
        for (let round = 0; round < 3; round++) {
          const [edit, earliest, changes] = this.due() ?? [undefined, 0];
          if (edit) await this.edit(edit, earliest, changes);
          else if (changes) await this.log.append([], changes);
        }
      })
      .catch(() => {})
      .finally(() => {
        this.tidying = undefined;
      });
    return this.tidying;
  }

  /** Passes every record through `edit`, and leaves no trace in any value of what it took out. */
  private async edit(edit: Edit, earliest: number, changes?: Partial<State>, itemId?: string): Promise<void> {
    const { log, mirror, pending } = this;
    const earliestPage = changes?.erasure || this.codec.encrypts !== this.encrypted ? Infinity : earliest;
    await pending.clear(earliestPage); // first, so that a crash leaves nothing that only these hold
    await mirror.writeIgnored(edited(mirror.ignored.values(), edit));
    if (mirror.consentIsPlain) await mirror.writeConsent(mirror.consent);
    await log.rewrite(edit, this.now(), changes);
    await pending.clear(earliestPage); // a page may have been made meanwhile
    await eraseAside(this.storage, this.codec, edit, earliest, itemId);
  }
}
