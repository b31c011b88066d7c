/** What says whether an item will be had again: how often, how lately, and how apt it is to be. */

import { extent, type Shapes, type Tables } from "./head.js";
import { DAY } from "./recency.js";
import { clipped, halved } from "./vectors.js";
import type { VisitEvent, Visits } from "./visits.js";

const FEATURES = 16;
const VISIT_HALF_LIVES = [1, 3, 10];
const RELEVANCE_SCALE = 4;

export function repeatShapes(tables: Tables, rows: number): Shapes {
  const hidden = extent(tables, "repeat_bias", 0);
  return {
    aptitudes: [rows],
    repeat_in: [FEATURES, hidden],
    repeat_bias: [hidden],
    repeat_out: [hidden],
    repeat_skip: [FEATURES + 1],
  };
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
      relevance / RELEVANCE_SCALE,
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
