/** What the store keeps, as JSON values. The storage and the export share these forms. */

import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex } from "@noble/hashes/utils.js";
import { checkedEvent, type FullEvent } from "../event.js";
import { encodeText, type Json } from "../format/text.js";
import { bestRanks, type Comparison, UNLISTED } from "../multileave/multileave.js";
import { DAY, fromIso, toDate, toIso } from "./time.js";

/** Credit is quadratic in a page's length, so only this much of a page is judged. */
export const MAX_PAGE_ITEMS = 500;
/** In place of an item's digest on a page. */
export const FORGOTTEN = "";
export const IGNORED_HALF_LIFE = 2 * DAY;
const MOST_VIEWS = 100;

export interface StoredEvent extends FullEvent {
  readonly at: number;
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
export const byTime = (a: StoredRecord, b: StoredRecord) => a.at - b.at;
export const storedEvent = (event: FullEvent, at: number, label?: string): StoredEvent => ({
  ...event,
  time: toDate(at),
  at,
  label,
});

export function edited<R extends StoredRecord>(records: Iterable<R>, edit: Edit): R[] {
  return Array.from(records, (record) => edit(record)).filter((record) => record !== undefined);
}

/** The latest reaction to an item stands. The page expires no later than the event does. */
export function reacted(page: Impression, event: StoredEvent, liked: boolean): Impression {
  const position = page.items.indexOf(digest(event.itemId));
  if (position < 0 || page.clicked.includes(position) === liked) return page;
  const clicked = liked ? [...page.clicked, position] : page.clicked.filter((other) => other !== position);
  return { ...page, clicked: clicked.sort((a, b) => a - b), at: Math.min(page.at, event.at) };
}

/** `count` is of the page's places, the reserved ones too. */
export function lookedAt(page: Impression, count: number): Impression {
  const drawn = count - page.reserved.filter((place) => place < count).length;
  const seen = Math.max(page.seen ?? 0, Math.min(drawn, page.items.length));
  return seen === page.seen ? page : { ...page, seen };
}

export function without(itemId: string): Edit {
  const item = digest(itemId);
  return (record) => {
    if (!isImpression(record)) return record.itemId === itemId ? undefined : record;
    if (!record.items.includes(item)) return record;
    return {
      ...record,
      items: record.items.map((other) => (other === item ? FORGOTTEN : other)),
      clicked: record.clicked.filter((position) => record.items[position] !== item),
    };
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
    const { itemId, action, rating, tags } = record;
    return JSON.stringify({ item_id: itemId, action, rating, time, tags, label });
  }
  const { pageId, items, rankers, choices, clicked, seen } = record;
  const ranks = record.ranks.map((row) => row.map((rank) => (rank === UNLISTED ? null : rank)));
  const reserved = record.reserved.length ? record.reserved : undefined;
  return JSON.stringify({ page_id: pageId, time, items, rankers, ranks, choices, clicked, seen, reserved });
}

export function eventFromJson({ item_id: itemId, action = null, rating, time, tags }: Json): StoredEvent {
  return storedEvent(checkedEvent({ itemId, action, rating, tags }), fromIso(time));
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
  const { page_id: pageId, items, rankers, choices, clicked, seen, reserved = [] } = data;
  const ranks: number[][] = data.ranks.map((row: Json[]) => row.map((rank) => rank ?? UNLISTED));
  const count = items.length;
  if (
    ![items, rankers, choices, clicked, reserved].every(Array.isArray) ||
    count > MAX_PAGE_ITEMS ||
    ![pageId, ...items, ...rankers].every((text) => typeof text === "string") ||
    ![choices, clicked, reserved, [seen ?? 0], ...ranks].flat().every((n) => Number.isInteger(n) && n >= 0) ||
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
  return { pageId, at, items, rankers, ranks, choices, clicked: clicks, seen: seen ?? null, reserved };
}

export const toLine = (record: StoredRecord) => toJson(record, "label" in record ? record.label : undefined);

/** Throws unless `toLine` could have written it. */
export function fromLine(line: string): StoredRecord {
  const data = JSON.parse(line);
  if ("page_id" in data) return impressionFromJson(data);
  return "views" in data ? ignoredFromJson(data) : { ...eventFromJson(data), label: data.label };
}
