/** A history as the "sequence" scorer reads it: its latest events, in order and in visits. */

import type { History } from "./interface.js";

const MOST_EVENTS = 1000; // the latest, so that a long history costs little more than a short one
const SAME_VISIT = 0.5; // seconds. An app records a basket's items one after another, and they have no order

/** `behind` counts the visits since the event, and `age` the seconds from it to the last one. */
export interface VisitEvent {
  readonly entry: number;
  readonly weight: number;
  readonly age: number;
  behind: number;
}

export interface Visits {
  /** Oldest first. */
  readonly events: readonly VisitEvent[];
  /** The time from the last event to now, or NaN if no event has a time. */
  readonly gap: number;
}

/**
 * A liked entry has each of its likes, and any other counts once, however often it was looked at.
 * An event with no time joins the last visit, and one dated after `now` happens now.
 */
export function visitsOf(history: History, likeLevel: number): Visits {
  const { levels, eventEntries, eventWeights, eventTimes, now } = history;
  const found: { entry: number; weight: number; time: number; place: number }[] = [];
  let latest = Number.NaN;
  const note = (entry: number, weight: number, time: number) => {
    found.push({ entry, weight, time, place: found.length });
    if (time > latest || Number.isNaN(latest)) latest = time;
  };
  for (let n = 0; n < eventEntries.length; n++) {
    if (levels[eventEntries[n]] >= likeLevel && eventWeights[n] > 0)
      note(eventEntries[n], eventWeights[n], eventTimes[n]);
  }
  for (let entry = 0; entry < levels.length; entry++) {
    if (levels[entry] < likeLevel) note(entry, history.weights[entry], history.times[entry]);
  }
  const last = Math.min(latest, now);
  const ageAt = (time: number) => (time < last ? last - time : 0);
  const events = found
    .sort((a, b) => ageAt(b.time) - ageAt(a.time) || a.place - b.place)
    .slice(-MOST_EVENTS)
    .map(({ entry, weight, time }) => ({ entry, weight, age: ageAt(time), behind: 0 }));
  for (let n = events.length - 2; n >= 0; n--) {
    events[n].behind = events[n + 1].behind + +(events[n].age - events[n + 1].age >= SAME_VISIT);
  }
  return { events, gap: now - last };
}
