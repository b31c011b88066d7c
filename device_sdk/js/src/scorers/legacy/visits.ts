/** A history as the "sequence" scorer reads it: its latest events, in order and in visits. */

import type { History } from "../interface.js";
import { DAY } from "../recency.js";
import { clipped, halved } from "../vectors.js";
import { SAME_VISIT } from "../views.js";

const VISIT_HALF_LIVES = [1, 3, 10];
const MOST_EVENTS = 1000; // the latest, so that a long history costs little more than a short one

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

/** An entry's own: its relevance as a new item, the log-odds that anyone has it again, and its later trends. */
type Features = (
  entry: number,
  relevance: number,
  aptitude: number,
  current: number,
  slow: number,
) => number[];

/**
 * Gives the features of an entry that has an event, each scaled to about ±1. Times are in days, and
 * ln(t + 0.01) has no pole.
 */
export function repeatFeatures({ events, gap: seconds }: Visits): Features {
  const had: { first: VisitEvent; last: VisitEvent; count: number; faded: number[] }[] = [];
  for (const event of events) {
    had[event.entry] ??= { first: event, last: event, count: 0, faded: [0, 0, 0] };
    const [own, weight] = [had[event.entry], Math.min(event.weight, 1)];
    own.last = event;
    own.count += weight;
    for (let n = 0; n < 3; n++) own.faded[n] += weight * halved(event.behind / VISIT_HALF_LIVES[n]);
  }
  let [repeated, all] = [0, 5];
  had.forEach(({ count }) => {
    repeated += Math.max(count - 1, 0);
    all += count;
  });
  const [visits, gap] = [events[0].behind + 1, (seconds || 0) / DAY];
  return (entry, relevance, aptitude, current, slow) => {
    const { first, last, count, faded } = had[entry];
    const elapsed = Math.log(last.age / DAY + gap + 0.01);
    const period = Math.log((first.age - last.age) / DAY / Math.max(count - 1, 1) + 0.01);
    const again = +(first.behind > last.behind);
    return [
      relevance / 4,
      aptitude,
      current / 2,
      current - slow,
      Math.log1p(count),
      ...faded.map((total) => Math.log(total + 0.05) / 2),
      Math.log1p(last.behind) / 2,
      elapsed / 3,
      again,
      (again * clipped(elapsed - period, -3, 3)) / 2, // how overdue it is
      Math.log(visits) / 2,
      Math.log1p(events.length / visits) / 2,
      (2 * repeated) / all,
      Math.log(gap + 0.01) / 3,
    ];
  };
}
