/** What the store keeps, as JSON values. The storage and the export share these forms. */

import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex } from "@noble/hashes/utils.js";
import { strToU8 } from "fflate";
import { checkedEvent, type FullEvent } from "../event.js";
import { encodeText, type Json } from "../format/text.js";
import { bestRanks, type Comparison, UNLISTED } from "../multileave/multileave.js";
import { type Mute, storedWhere } from "./mutes.js";
import { DAY, fromIso, toDate, toIso } from "./time.js";

/** Credit is quadratic in a page's length, so only this much of a page is judged. */
export const MAX_PAGE_ITEMS = 500;
/** In place of an item's digest on a page. */
export const FORGOTTEN = "";
export const IGNORED_HALF_LIFE = 2 * DAY;
const MOST_VIEWS = 100;
const MAX_ORDER = 2 ** 50; // past the year 9999, with room to count on exactly

export interface StoredEvent extends FullEvent {
  readonly at: number;
  /** Random, or empty if the event came from an export or a store that had none. */
  readonly id: string;
  /** It is 0 until the event is `numbered`. */
  readonly order: number;
  /** Of the contribution that the user had allowed when it was recorded. No export holds it. */
  readonly label?: string;
}

/**
 * A multileaved page and what the user did with it. `rankers` names the rows of the comparison.
 *
 * `items` holds digests and `clicked` positions, in rising order. `seen` is how many items the user looked at,
 * if known. Both leave out the page's `reserved` places, which were not drawn and so earn nobody any credit.
 */
export interface Impression extends Comparison {
  readonly pageId: string;
  readonly at: number;
  readonly items: readonly string[];
  readonly rankers: readonly string[];
  readonly clicked: readonly number[];
  readonly seen: number | null;
  readonly reserved: readonly number[];
  /** Counts the changes to `clicked`, so that a merge can tell the later of two copies. */
  readonly revision?: number;
}

/** An item that was shown and drew no reaction. `views` is how often, as they had faded by then. */
export interface Ignored {
  readonly itemId: string;
  readonly at: number;
  readonly views: number;
}

export type StoredRecord = StoredEvent | Impression | Ignored;
/** What a record becomes. Nothing deletes it, and the same object leaves it be. */
export type Edit = <R extends StoredRecord>(record: R) => R | undefined;

export const digestOf = (bytes: Uint8Array) => bytesToHex(sha256(bytes).subarray(0, 8));
/** Stands for an item on a stored page, so that a page's size does not depend on its ids. Not a secret. */
export const digest = (itemId: string) => digestOf(encodeText(itemId));

export const isImpression = (record: StoredRecord): record is Impression => "pageId" in record;
export const isEvent = (record: StoredRecord): record is StoredEvent => "action" in record;
export const compareText = (a: string, b: string) => (a < b ? -1 : a > b ? 1 : 0);
export const storedEvent = (
  event: FullEvent,
  at: number,
  id = "",
  order = 0,
  label?: string,
): StoredEvent => ({
  ...event,
  time: toDate(at),
  at,
  id,
  order,
  label,
});

/** A hybrid logical clock. It keeps one device's order of recording, and interleaves two by time. */
export const nextOrder = (last: number, at: number) =>
  Math.min(Math.max(last + 1, Math.floor(at)), MAX_ORDER - 1);

/** Each event that has no order comes after the one before it. */
export function numbered(events: readonly StoredEvent[], last = 0): StoredEvent[] {
  let order = last;
  return events.map((event) => {
    order = event.order || nextOrder(order, event.at);
    return event.order ? event : { ...event, order };
  });
}

export function edited<R extends StoredRecord>(records: Iterable<R>, edit: Edit): R[] {
  return Array.from(records, (record) => edit(record)).filter((record) => record !== undefined);
}

/** The latest reaction to an item stands. The page expires no later than the event does. */
export function reacted(page: Impression, event: StoredEvent, liked: boolean): Impression {
  const position = page.items.indexOf(digest(event.itemId));
  if (position < 0 || page.clicked.includes(position) === liked) return page;
  const clicked = liked ? [...page.clicked, position] : page.clicked.filter((other) => other !== position);
  const revision = (page.revision ?? 0) + 1;
  return { ...page, clicked: clicked.sort((a, b) => a - b), at: Math.min(page.at, event.at), revision };
}

/** `count` is of the page's places, the reserved ones too. */
export function lookedAt(page: Impression, count: number): Impression {
  const drawn = count - page.reserved.filter((place) => place < count).length;
  const seen = Math.max(page.seen ?? 0, Math.min(drawn, page.items.length));
  return seen === page.seen ? page : { ...page, seen };
}

/** Takes the item out, and with it each page that is left with no click. */
export function without(itemId: string): Edit {
  const item = digest(itemId);
  return (record) => {
    if (!isImpression(record)) return record.itemId === itemId ? undefined : record;
    const clicked = record.clicked.filter((position) => record.items[position] !== item);
    if (!clicked.length) return undefined;
    if (!record.items.includes(item)) return record;
    return { ...record, items: record.items.map((other) => (other === item ? FORGOTTEN : other)), clicked };
  };
}

export function viewedAgain(itemId: string, before: Ignored | undefined, at: number): Ignored {
  const kept = before ? before.views * 2 ** -Math.max((at - before.at) / IGNORED_HALF_LIFE, 0) : 0;
  return { itemId, at, views: Math.min(Number((1 + kept).toFixed(3)), MOST_VIEWS) };
}

/** As an export holds it. Only the storage's own form has a `label`. */
export function toJson(record: StoredRecord, label?: string): string {
  const time = toIso(record.at);
  if ("views" in record) return JSON.stringify({ item_id: record.itemId, time, views: record.views });
  if (!isImpression(record)) {
    const { itemId, action, rating, tags, id, order } = record;
    return JSON.stringify({ item_id: itemId, action, rating, time, tags, id: id || undefined, order, label });
  }
  const { pageId, items, rankers, choices, clicked, seen, revision } = record;
  const ranks = record.ranks.map((row) => row.map((rank) => (rank === UNLISTED ? null : rank)));
  const reserved = record.reserved.length ? record.reserved : undefined;
  return JSON.stringify({
    page_id: pageId,
    time,
    items,
    rankers,
    ranks,
    choices,
    clicked,
    seen,
    reserved,
    revision,
  });
}

export function checkedId(id: Json): string {
  if (typeof id !== "string" || !/^[0-9a-f]{16}$/.test(id))
    throw new RangeError("an id must be 16 hex digits");
  return id;
}

function checkedOrder(order: Json): number {
  if (!Number.isInteger(order) || order < 0 || order >= MAX_ORDER) {
    throw new RangeError("its order must be a whole number, of milliseconds since 1970");
  }
  return order;
}

export function eventFromJson(data: Json, label?: string): StoredEvent {
  const { item_id: itemId, action = null, rating, time, tags, id, order } = data;
  const [event, at] = [checkedEvent({ itemId, action, rating, tags }), fromIso(time)];
  // With no order, an `id` is the app's own, from a history that it kept before.
  if (order === undefined) return storedEvent(event, at, "", 0, label);
  return storedEvent(event, at, id === undefined ? "" : checkedId(id), checkedOrder(order), label);
}

export function muteFromJson({ id, order, where }: Json): Mute {
  return { id: checkedId(id), order: checkedOrder(order), where: storedWhere(where) };
}

export function ignoredFromJson({ item_id: itemId, time, views }: Json): Ignored {
  checkedEvent({ itemId });
  if (typeof views !== "number" || views <= 0 || views > MOST_VIEWS) {
    throw new RangeError(`its views must be a number above 0 and at most ${MOST_VIEWS}`);
  }
  return { itemId, at: fromIso(time), views };
}

/** Throws unless `multileave` could have made this page. */
export function impressionFromJson(data: Json): Impression {
  const { page_id: pageId, items, rankers, choices, clicked, seen, reserved = [], revision = 0 } = data;
  const ranks: number[][] = data.ranks.map((row: Json[]) => row.map((rank) => rank ?? UNLISTED));
  const count = items.length;
  if (
    ![items, rankers, choices, clicked, reserved].every(Array.isArray) ||
    count > MAX_PAGE_ITEMS ||
    ![pageId, ...items, ...rankers].every((text) => typeof text === "string") ||
    ![choices, clicked, reserved, [seen ?? 0, revision], ...ranks]
      .flat()
      .every((n) => Number.isInteger(n) && n >= 0) ||
    ranks.length !== rankers.length ||
    [choices, ...ranks].some((row) => row.length !== count) ||
    clicked.some((position: number) => position >= count) ||
    seen > count ||
    new Set(reserved).size !== reserved.length
  ) {
    throw new RangeError("its fields do not fit together");
  }
  const best = bestRanks(ranks);
  if (best.length !== count || best.some((rank, x) => Math.min(...choices.slice(rank, x)) < 2)) {
    throw new RangeError("its items could not have been drawn in this order");
  }
  const clicks = [...new Set<number>(clicked)].sort((a, b) => a - b);
  const at = fromIso(data.time);
  const reactions = { clicked: clicks, seen: seen ?? null, revision: revision || undefined };
  return { pageId, at, items, rankers, ranks, choices, reserved, ...reactions };
}

export const toLine = (record: StoredRecord) => toJson(record, "label" in record ? record.label : undefined);

const encodedLines = new WeakMap<StoredRecord, Uint8Array>();

/** `toLine` in UTF-8. A value is written whole at each click, and most of its records are as they were. */
export function toBytes(record: StoredRecord): Uint8Array {
  let bytes = encodedLines.get(record);
  if (!bytes) {
    bytes = strToU8(toLine(record));
    encodedLines.set(record, bytes);
  }
  return bytes;
}

/** Throws unless `toLine` could have written it. */
export function fromLine(line: string): StoredRecord {
  const data = JSON.parse(line);
  if ("page_id" in data) return impressionFromJson(data);
  return "views" in data ? ignoredFromJson(data) : eventFromJson(data, data.label);
}
