/** The four *views* in which the "channels" scorer reads a history. They fade at different rates. */

import type { Feedback } from "../format/feedback.js";
import type { Floats, History } from "./interface.js";

// In each view, a visit counts for this much beside the next one. The last view fades by days instead.
const FADES = [0.1, 0.6, 0.93, 1];
export const VIEWS = 4;
const [TRIED, DISLIKED] = [0.5, -0.5]; // Beside a like's 1, these are the pulls of a middling rating and of a dislike.
const LENGTH_POWER = 0.85; // A view is divided by its total weight to this power.
/** Events that are fewer seconds apart are one basket, and have no order. */
export const SAME_VISIT = 0.5;

/** How many visits came after each of these times. Events with no time are one visit, the earliest. */
function laterVisits({ eventTimes }: History, times: Float64Array): number[] {
  const visits: number[] = [];
  for (let n = 0; n < eventTimes.length; n++) if (eventTimes[n] > -Infinity) visits.push(eventTimes[n]);
  const rising = new Float64Array(visits)
    .sort()
    .filter((time, n, all) => !n || time - all[n - 1] >= SAME_VISIT);
  const later: number[] = [];
  for (let n = 0; n < times.length; n++) {
    const time = times[n];
    let low = 0;
    for (let high = rising.length; low < high; ) {
      const middle = (low + high) >> 1;
      if (rising[middle] <= time) low = middle + 1;
      else high = middle;
    }
    later.push(rising.length - low);
  }
  return later;
}

/** Each entry's weight in each view. A dislike's is negative. `faded` has the weights as faded by days. */
export function viewsOf(history: History, faded: Floats, { likeLevel }: Feedback): Floats[] {
  const { levels, rated, weights } = history;
  const later = laterVisits(history, history.times);
  return FADES.map((fade) => {
    const view = new Float32Array(levels.length);
    let total = 0;
    for (let n = 0; n < view.length; n++) {
      const pull = levels[n] >= likeLevel ? 1 : Math.min(DISLIKED + 3 * levels[n] * rated[n], TRIED);
      view[n] = pull * (fade < 1 ? fade ** later[n] * weights[n] : faded[n]);
      total += Math.abs(view[n]);
    }
    const length = Math.max(total, 1) ** LENGTH_POWER;
    for (let n = 0; n < view.length; n++) view[n] /= length;
    return view;
  });
}

/** Each entry's faded count of likes in each view. Here the last view does not fade at all. */
export function repeatCounts(history: History): Float64Array[] {
  const { eventEntries, eventWeights } = history;
  const later = laterVisits(history, history.eventTimes);
  return FADES.map((fade) => {
    const counts = new Float64Array(history.rows.length);
    for (let n = 0; n < later.length; n++) counts[eventEntries[n]] += fade ** later[n] * eventWeights[n];
    return counts;
  });
}
