/**
 * One profile's events and clicked pages, in a storage that is atomic for one key at a time.
 *
 * `head` has a line of state and the latest records, so adding some is one small write. When it is full, its
 * events become the next of `events/0`, `events/1` and so on, and its pages join those in `clicked`. Nothing
 * counts until the head is written. `marks` has the mutes and the tombstones.
 */

import type { Json } from "../format/text.js";
import type { Storage } from "../storage.js";
import { type Damaged, setAside } from "./aside.js";
import { type Codec, isEncrypted, Refused } from "./codec.js";
import { eventOrder, MAX_IMPRESSIONS, type Marks } from "./merge.js";
import {
  checkedId,
  type Edit,
  edited,
  FORGOTTEN,
  fromLine,
  type Impression,
  isEvent,
  isImpression,
  muteFromJson,
  numbered,
  type StoredEvent,
  type StoredRecord,
  toBytes,
} from "./records.js";

const VERSION = 2;
const SEGMENT = 64; // records

export interface State {
  version: number;
  /** Changes with anything but an addition, which tells other readers to start over. */
  epoch: number;
  segments: number;
  /** Changes when the user erases something, which ends the pages that wait for a click. */
  erasure?: number;
  /** Changes with the marks, which tells other readers to read them again. */
  marks?: number;
  /** Whether every value is under the key. */
  encrypted?: boolean;
  /** When, by the clock, records were first found to lie in the future. */
  aheadSince?: number;
}

const NO_MARKS: Marks = { mutes: [], erased: new Set() };
const range = (from: number, to: number) => Array.from({ length: to - from }, (_, x) => from + x);

/** Every write compares the head and the ignored items, so it goes four bytes at a time. */
export function sameBytes(a?: Uint8Array, b?: Uint8Array): boolean {
  if (!a || !b || a.length !== b.length) return a === b;
  const count = a.length >> 2;
  const [x, y] = [a, b].map((bytes) => new Int32Array(new Uint8Array(bytes).buffer, 0, count));
  for (let n = 0; n < count; n++) if (x[n] !== y[n]) return false;
  return a.subarray(4 * count).every((byte, n) => byte === b[4 * count + n]);
}

/** A page that has changed counts as the latest. */
function withPages(pages: Iterable<Impression>, records: readonly StoredRecord[]): Map<string, Impression> {
  const all = new Map<string, Impression>();
  for (const page of [...pages, ...records.filter(isImpression)]) {
    all.delete(page.pageId);
    all.set(page.pageId, page);
  }
  return new Map([...all].slice(-MAX_IMPRESSIONS));
}

/** Call `catchUp` under the lock before any write. A write that fails leaves the memory as it was. */
export class Log {
  /** In their order. The same array for as long as it has only grown. */
  events: StoredEvent[] = [];
  /** A new map after every change. */
  impressions: ReadonlyMap<string, Impression> = new Map();
  marks = NO_MARKS;
  state: State = { version: VERSION, epoch: 0, segments: 0 };
  oldest = Infinity;
  newest = -Infinity;
  /** What could not be read of each value, until `rewrite` sets it aside. */
  damage = new Map<string, Damaged>();
  private tail: StoredRecord[] = [];
  private head: Uint8Array | undefined;

  constructor(
    private readonly storage: Storage,
    private readonly codec: Codec,
  ) {}

  get exists(): boolean {
    return !!this.head;
  }

  get lastOrder(): number {
    return this.events[this.events.length - 1]?.order ?? 0;
  }

  get needsRewriting(): boolean {
    return this.damage.size > 0 || (this.exists && this.codec.encrypts && !this.state.encrypted);
  }

  /** Throws a Refused for a wrong key or a newer layout. */
  async catchUp(): Promise<void> {
    const head = await this.storage.get("head");
    if (head && sameBytes(head, this.head)) return;
    const damage: Log["damage"] = new Map();
    const lines = head && this.codec.decode(head);
    let state = stateOf(lines?.[0]);
    if (state) lines?.shift();
    else {
      const numbers = (await this.storage.keys("events/")).map((key) => Number(key.slice(7)) + 1 || 0);
      state = {
        version: VERSION,
        epoch: Math.random(),
        segments: numbers.reduce((a, b) => Math.max(a, b), 0),
      };
      if (!head && !this.head && !state.segments && !this.state.segments) return;
      if (head || state.segments) damage.set("head", head && !lines ? head : []);
    }
    const tail = parse("head", lines ?? [], fromLine, damage);
    const { epoch, segments, encrypted } = state;
    const grown = epoch === this.state.epoch && segments >= this.state.segments;
    const from = grown ? this.state.segments : 0;
    const keys = range(from, segments).map((number) => `events/${number}`);
    if (!grown || keys.length) keys.push("clicked");
    const sealed = await Promise.all(keys.map((key) => this.read(key, encrypted, damage, fromLine)));
    if (!grown || state.marks !== this.state.marks) this.marks = await this.readMarks(encrypted, damage);
    const records = [...sealed.flat(), ...tail];
    const known = grown ? this.tail.filter(isEvent).length : 0;
    if (grown) for (const [key, part] of damage) this.damage.set(key, part);
    else [this.events, this.oldest, this.newest, this.damage] = [[], Infinity, -Infinity, damage];
    const pages = withPages(keys.length ? [] : this.impressions.values(), records);
    const events = numbered(records.filter(isEvent));
    const inTail = events.slice(events.length - tail.filter(isEvent).length);
    this.hold(head, state, [...inTail, ...tail.filter(isImpression)], events.slice(known), pages);
  }

  /** Adds records, and changes the state, all or nothing. */
  async append(records: readonly StoredRecord[], changes?: Partial<State>): Promise<void> {
    const state = { ...this.state, ...changes };
    if (!this.exists) {
      // First, so that the segments of an import that fails are not taken for a store that lost its head.
      Object.assign(state, { epoch: Math.random(), encrypted: this.codec.encrypts });
      if (records.length >= SEGMENT) await this.writeHead(state, []);
    }
    const pages = records.some(isImpression)
      ? withPages(this.impressions.values(), records)
      : this.impressions;
    let tail = [...this.tail, ...records];
    if (tail.length >= SEGMENT) {
      const events = tail.filter(isEvent);
      do await this.write(`events/${state.segments++}`, events.splice(0, SEGMENT).map(toBytes));
      while (events.length);
      await this.write("clicked", Array.from(this.impressions.values(), toBytes));
      tail = records.filter(isImpression);
    }
    this.hold(await this.writeHead(state, tail), state, tail, records.filter(isEvent), pages);
  }

  async writeMarks(marks: Marks): Promise<void> {
    if (!this.exists) await this.append([]); // the head is what refuses a wrong key
    await this.storeMarks(marks);
    await this.append([], { marks: Math.random() });
    this.marks = marks;
  }

  /**
   * Passes every record through `edit`, in place, so that it needs little room. What is damaged is set aside
   * under the time `now`, and what is plain is encrypted if there is a key. After a crash, do it again.
   */
  async rewrite(edit: Edit, now: number, changes?: Partial<State>): Promise<void> {
    const { storage, codec } = this;
    const state = { ...this.state, ...changes, epoch: Math.random() };
    const encrypting = codec.encrypts && !state.encrypted;
    const tail = edited(this.tail.filter(isEvent), edit);
    // Until `clicked` is rewritten, a page that goes must not uncover its older form there.
    const covers = this.tail
      .filter(isImpression)
      .map((page) => edit(page) ?? { ...page, items: page.items.map(() => FORGOTTEN), clicked: [] });
    await setAside(storage, codec, this.damage.get("head"), now);
    await this.writeHead(state, [...tail, ...covers]);
    const number = (key: string) => Number(key.slice(7));
    let last = 0;
    for (const key of [...(await storage.keys("events/")).sort((a, b) => number(a) - number(b)), "clicked"]) {
      const damage: Log["damage"] = new Map();
      const records = await this.read(key, state.encrypted, damage, fromLine);
      // A segment past the count was left by a crash.
      const events = number(key) < state.segments ? numbered(records.filter(isEvent), last) : [];
      last = events[events.length - 1]?.order ?? last;
      const kept = edited<StoredRecord>(key === "clicked" ? this.impressions.values() : events, edit);
      const same = kept.length === records.length && kept.every((record, x) => record === records[x]);
      await setAside(storage, codec, damage.get(key), now);
      if (!same || damage.size || encrypting) await this.write(key, kept.map(toBytes));
    }
    await setAside(storage, codec, this.damage.get("marks"), now);
    if (encrypting || this.damage.has("marks")) await this.storeMarks(this.marks);
    await this.writeHead({ ...state, epoch: Math.random(), encrypted: codec.encrypts }, tail);
    await this.catchUp();
  }

  private async readMarks(encrypted: boolean | undefined, damage: Log["damage"]): Promise<Marks> {
    const read = (line: string) => (line[0] === "{" ? muteFromJson(JSON.parse(line)) : checkedId(line));
    const marks = await this.read("marks", encrypted, damage, read);
    return {
      mutes: marks.filter((mark) => typeof mark !== "string"),
      erased: new Set(marks.filter((mark) => typeof mark === "string")),
    };
  }

  private storeMarks({ mutes, erased }: Marks): Promise<void> {
    // Sorted, since their order would tell which tombstones belong together.
    return this.write("marks", [...mutes.map((mute) => JSON.stringify(mute)), ...[...erased].sort()]);
  }

  private async read<R>(
    key: string,
    encrypted: boolean | undefined,
    damage: Log["damage"],
    read: (line: string) => R,
  ) {
    const value = await this.storage.get(key);
    if (!value) return [];
    try {
      const lines = encrypted && !isEncrypted(value) ? undefined : this.codec.decode(value);
      if (lines) return parse(key, lines, read, damage);
    } catch (error) {
      if (!encrypted) throw error; // else the head has shown that the key is right
    }
    damage.set(key, value);
    return [];
  }

  private write(key: string, lines: readonly (string | Uint8Array)[]): Promise<void> {
    return lines.length ? this.storage.set(key, this.codec.encode(lines)) : this.storage.delete(key);
  }

  private async writeHead(state: State, tail: readonly StoredRecord[]): Promise<Uint8Array> {
    const head = this.codec.encode([JSON.stringify({ ...state, version: VERSION }), ...tail.map(toBytes)]);
    await this.storage.set("head", head);
    return head;
  }

  private hold(
    head: Uint8Array | undefined,
    state: State,
    tail: StoredRecord[],
    added: StoredEvent[],
    pages: Log["impressions"],
  ): void {
    if (added.every((event, n) => event.order > (n ? added[n - 1].order : this.lastOrder))) {
      for (const event of added) this.events.push(event);
    } else this.events = this.events.concat(added).sort(eventOrder);
    for (const { at } of [...added, ...pages.values()]) {
      this.oldest = Math.min(this.oldest, at);
      this.newest = Math.max(this.newest, at);
    }
    [this.head, this.state, this.tail, this.impressions] = [head, state, tail, pages];
  }
}

function stateOf(line = ""): State | undefined {
  let state: Json;
  try {
    state = JSON.parse(line);
  } catch {}
  if (state?.version > VERSION) throw new Refused("the history is from a newer SDK: upgrade tacitrec");
  const sound = state?.version >= 1 && state.epoch >= 0 && state.segments >>> 0 === state.segments;
  return sound ? state : undefined;
}

/** The records that can be read. The other lines go to `damage`. */
export function parse<R>(
  key: string,
  lines: readonly string[],
  read: (line: string) => R,
  damage?: Log["damage"],
): R[] {
  const records: R[] = [];
  const unreadable: string[] = [];
  for (const line of lines) {
    try {
      records.push(read(line));
    } catch {
      unreadable.push(line);
    }
  }
  if (unreadable.length) damage?.set(key, unreadable);
  return records;
}
