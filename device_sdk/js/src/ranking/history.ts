/** From events to the `History` that a scorer reads, without reading the earlier ones again. */

import type { Bundle } from "../bundle.js";
import { checkedEvent, type Event, type FullEvent } from "../event.js";
import type { History } from "../scorers/interface.js";
import { DAY } from "../scorers/recency.js";
import { isIterable } from "./arguments.js";

const MOST_READ = 1000; // entries that a scorer reads, so that a long history costs little more than a short one

/** True mixes in what the user has had and liked, false leaves it out, and null is the operator's setting. */
export type Again = boolean | "only" | null;

/** An item of the history. Times are in seconds, and NaN where there is none. */
interface Entry {
  /** -1 outside the catalog. */
  row: number;
  /** The one that speaks, with its level and weight. */
  event: FullEvent;
  level: number;
  weight: number;
  time: number;
  /** When the user last had it: NaN if no event hides it, and minus infinity if none that does has a time. */
  had: number;
}

const later = (a: number, b: number) => (b > a || Number.isNaN(a) ? b : a);

/** One event speaks for each item: the latest, except that a glance never undoes an opinion. */
export class HistoryBuilder {
  private readonly entryOf = new Map<string, number>();
  private readonly entries: Entry[] = [];
  /** Each event's entry, its weight if it is a like, and its time. */
  private readonly log: { entry: number; like: number; time: number }[] = [];

  constructor(
    readonly bundle: Bundle,
    events: Iterable<Event> = [],
  ) {
    this.extend(events);
  }

  /** Each entry's catalog row, or -1. */
  get rows(): number[] {
    return this.entries.map((entry) => entry.row);
  }

  /** Throws a TypeError or a RangeError for a wrong event, and then adds none. */
  extend(events: Iterable<Event>): void {
    if (!isIterable(events)) throw new TypeError("a history is an array of events, such as [{ itemId }]");
    const { feedback, settings } = this.bundle.contents;
    for (const event of Array.from(events, checkedEvent)) {
      const { itemId, action, rating } = event;
      const [level, weight] = rating === null ? feedback.ofAction(action) : feedback.ofRating(rating);
      const time = event.time ? event.time.getTime() / 1000 : NaN;
      const hides =
        rating !== null || (weight > 0 && (settings.hidingActions?.includes(action.toLowerCase()) ?? true));
      const had = hides ? later(-Infinity, time) : NaN;
      const added = { row: this.bundle.rowOf.get(itemId) ?? -1, event, level, weight, time, had };
      const entry = this.entryOf.get(itemId) ?? this.entries.length;
      this.entries[entry] = entry < this.entries.length ? merged(this.entries[entry], added) : added;
      this.entryOf.set(itemId, entry);
      this.log.push({ entry, like: level >= feedback.likeLevel ? weight : 0, time });
    }
  }

  /** A snapshot of the latest entries, and the event that speaks for each. */
  build(now: number): [History, FullEvent[]] {
    const { entries, bundle } = this;
    let read: number[] = [];
    // An item that the bundle can make nothing of must not even make the others look older.
    for (let n = 0; n < entries.length; n++) {
      if (entries[n].row >= 0 || bundle.contents.hasAnyTag(entries[n].event.tags)) read.push(n);
    }
    if (read.length > MOST_READ) {
      const time = (n: number) => (Number.isNaN(entries[n].time) ? Infinity : entries[n].time);
      read = read
        .sort((a, b) => time(a) - time(b) || a - b)
        .slice(-MOST_READ)
        .sort((a, b) => a - b);
    }
    const number = new Int32Array(entries.length).fill(-1);
    const remembered = new Map<number, readonly string[]>();
    const kept = read.map((n, place) => {
      number[n] = place;
      if (entries[n].row < 0) remembered.set(place, entries[n].event.tags);
      return entries[n];
    });
    const log = this.log.filter(({ entry }) => number[entry] >= 0);
    const history = {
      rows: new Int32Array(kept.map((entry) => entry.row)),
      levels: new Float32Array(kept.map((entry) => entry.level)),
      weights: new Float32Array(kept.map((entry) => entry.weight)),
      rated: new Uint8Array(kept.map((entry) => Number(entry.event.rating !== null))),
      times: new Float64Array(kept.map((entry) => entry.time)),
      remembered,
      eventEntries: new Int32Array(log.map((event) => number[event.entry])),
      eventWeights: new Float64Array(log.map((event) => event.like)),
      eventTimes: new Float64Array(log.map((event) => event.time)),
      now,
    };
    return [history, kept.map((entry) => entry.event)];
  }

  /** The catalog rows that a page must leave out. A dislike never comes back. Throws for a wrong `again`. */
  spent(now: number, again: Again = null): number[] {
    if (![null, true, false, "only"].includes(again)) {
      throw new RangeError(`again must be true, false, "only" or null, not ${String(again)}`);
    }
    const { settings, feedback } = this.bundle.contents;
    const gap = settings.repeatAfterDays;
    const repeats = again ?? gap !== null;
    return this.rowsWhere(
      ({ level, had }) =>
        level < feedback.likeLevel ||
        (repeats ? Math.min(had, now) > now - (gap ?? 0) * DAY : !Number.isNaN(had)),
    );
  }

  /** The catalog rows that the user has had, and not only glanced at. Some may be `spent`. */
  had(): number[] {
    const named = this.bundle.contents.settings.hidingActions; // then the operator has said what counts
    return this.rowsWhere(
      ({ had, weight, event }) => !Number.isNaN(had) && (!!named || weight >= 1 || event.rating !== null),
    );
  }

  private rowsWhere(test: (entry: Entry) => boolean): number[] {
    return this.entries.filter((entry) => entry.row >= 0 && test(entry)).map((entry) => entry.row);
  }
}

function merged(held: Entry, added: Entry): Entry {
  const [first, last] = added.time < held.time ? [added, held] : [held, added];
  const glance = last.event.rating === null && last.level > 0 && last.weight <= 1;
  const stronger = first.event.rating !== null || first.level === 0 || first.weight > last.weight;
  const speaking = glance && stronger ? first : last;
  speaking.time = later(held.time, added.time);
  speaking.had = later(held.had, added.had);
  return speaking;
}
