/**
 * Merging two histories, in any order and any number of times. docs/spec/history.md has the rules.
 *
 * Events and mutes are observed-remove sets (Shapiro and others, 2011). Each has a random id, and erasing it
 * leaves that id as a tombstone, which says nothing of what it was.
 */

import type { Mute } from "./mutes.js";
import {
  compareText,
  digest,
  FORGOTTEN,
  type Ignored,
  type Impression,
  isImpression,
  type StoredEvent,
} from "./records.js";

/** The latest pages with a click, from which the weights are derived. */
export const MAX_IMPRESSIONS = 200;

/** The mutes, and the tombstones of what was erased. */
export interface Marks {
  readonly mutes: readonly Mute[];
  readonly erased: ReadonlySet<string>;
}

/** All that an export holds. */
export interface History extends Marks {
  readonly events: readonly StoredEvent[];
  readonly pages: readonly Impression[];
  readonly ignored: readonly Ignored[];
}

/** An event with no id is known by its time alone, since a hash of its item would confirm a guess. */
export function tombstone(record: StoredEvent | Impression): string {
  if (isImpression(record)) return digest(`page ${record.pageId}`);
  return record.id || digest(`time ${Math.floor(record.at)}`);
}

/** An event with no id is the same as one with equal fields, and as many equal ones before it. */
export function byIdentity(events: readonly StoredEvent[]): Map<string, StoredEvent> {
  const copies = new Map<string, number>();
  return new Map(
    events.map((event) => {
      if (event.id) return [event.id, event];
      const fields = JSON.stringify([event.itemId, event.action, event.rating, event.at, event.tags]);
      copies.set(fields, (copies.get(fields) ?? 0) + 1);
      return [fields + copies.get(fields), event];
    }),
  );
}

/** The same on every device. */
export const eventOrder = (a: StoredEvent, b: StoredEvent) =>
  a.order - b.order ||
  compareText(a.id, b.id) ||
  compareText(`${a.itemId}\n${a.action}`, `${b.itemId}\n${b.action}`) ||
  a.at - b.at ||
  (a.rating ?? 0) - (b.rating ?? 0);

export const pageOrder = (a: Impression, b: Impression) => a.at - b.at || compareText(a.pageId, b.pageId);

/** Commutative, associative and idempotent. A record of ours that does not change is the same object. */
export function merged(ours: History, theirs: History): History {
  const erased = new Set([...ours.erased, ...theirs.erased]);
  const events = mergedEvents(ours, theirs);
  const mutes = new Map([...theirs.mutes, ...ours.mutes].map((mute) => [mute.id, mute]));
  // A view names its item and has no id, so it counts only from a side that knows of every erasure.
  const views = [ours, theirs].flatMap((side) => (side.erased.size === erased.size ? side.ignored : []));
  return {
    events,
    pages: mergedPages([...ours.pages, ...theirs.pages], erased),
    ignored: mergedViews(views, events),
    mutes: [...mutes.values()]
      .filter((mute) => !erased.has(mute.id))
      .sort((a, b) => a.order - b.order || compareText(a.id, b.id)),
    erased,
  };
}

function mergedEvents(ours: History, theirs: History): StoredEvent[] {
  const [held, offered] = [byIdentity(ours.events), byIdentity(theirs.events)];
  const events: StoredEvent[] = [];
  for (const [key, event] of new Map([...offered, ...held])) {
    if (ours.erased.size || theirs.erased.size) {
      // A time's tombstone spares the events of that time which its own side still holds.
      const mark = tombstone(event);
      const erases = (side: History, kept: typeof held) =>
        side.erased.has(mark) && (event.id || !kept.has(key));
      if (erases(ours, held) || erases(theirs, offered)) continue;
    }
    const other = offered.get(key) ?? event; // which one device may have dated anew, after a wrong clock
    events.push(
      (other.at - event.at || other.order - event.order) < 0 ? { ...other, label: event.label } : event,
    );
  }
  return events.sort(eventOrder);
}

function mergedPages(pages: Impression[], erased: ReadonlySet<string>): Impression[] {
  const byId = new Map<string, Impression>();
  for (const page of pages) {
    if (erased.size && erased.has(tombstone(page))) continue;
    const held = byId.get(page.pageId);
    byId.set(page.pageId, held ? mergedPage(held, page) : page);
  }
  return [...byId.values()].sort(pageOrder).slice(-MAX_IMPRESSIONS);
}

/** The clicks of the later revision stand, less those on what either side has forgotten. */
function mergedPage(ours: Impression, theirs: Impression): Impression {
  if (`${ours.ranks};${ours.choices}` !== `${theirs.ranks};${theirs.choices}`) return ours;
  const items = ours.items.map((item, x) => (item === theirs.items[x] ? item : FORGOTTEN));
  const revision = Math.max(ours.revision ?? 0, theirs.revision ?? 0);
  const clicks = [ours, theirs].flatMap((page) => ((page.revision ?? 0) === revision ? page.clicked : []));
  const page = {
    ...ours,
    at: Math.min(ours.at, theirs.at),
    items,
    clicked: [...new Set(clicks)].filter((x) => items[x] !== FORGOTTEN).sort((a, b) => a - b),
    seen: (ours.seen ?? -1) < (theirs.seen ?? -1) ? theirs.seen : ours.seen,
    revision: revision || undefined,
  };
  return JSON.stringify(page) === JSON.stringify(ours) ? ours : page;
}

/** Each item's latest view, unless an event has followed it. */
function mergedViews(views: Ignored[], events: readonly StoredEvent[]): Ignored[] {
  views.sort((a, b) => a.at - b.at || a.views - b.views);
  const latest = new Map(views.map((view) => [view.itemId, view]));
  for (const { itemId, at } of events) if ((latest.get(itemId)?.at ?? at) < at) latest.delete(itemId);
  return [...latest.values()];
}
