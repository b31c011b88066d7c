/** Small steps of linear algebra, over typed arrays. */

import type { Floats } from "./interface.js";

type Numbers = Float32Array | Float64Array;

export function dot(first: Numbers, second: Numbers): number {
  let total = 0;
  for (let n = 0; n < first.length; n++) total += first[n] * second[n];
  return total;
}

export function sum(values: Numbers): number {
  let total = 0;
  for (let n = 0; n < values.length; n++) total += values[n];
  return total;
}

export function greatest(values: Numbers): number {
  let most = -Infinity;
  for (let n = 0; n < values.length; n++) if (values[n] > most) most = values[n];
  return most;
}

/** Adds `factor` times `values` to `total`, from its place `start` on. */
export function add(total: Numbers, values: Numbers, factor: number, start = 0): void {
  if (factor) for (let n = 0; n < values.length; n++) total[start + n] += factor * values[n];
}

export function minus(first: Floats, second: Floats): Floats {
  const difference = first.slice();
  for (let n = 0; n < first.length; n++) difference[n] -= second[n];
  return difference;
}

/** The mean of some vectors, by their weights if they have any. */
export function meanOf(vectors: Floats[], weights?: ArrayLike<number>): Floats {
  const mean = new Float32Array(vectors[0]?.length ?? 0);
  let total = 0;
  for (let n = 0; n < vectors.length; n++) total += weights ? weights[n] : 1;
  for (let n = 0; n < vectors.length; n++) add(mean, vectors[n], (weights ? weights[n] : 1) / total);
  return mean;
}

/** How each of `users`, less `usual`, moves the scores of `outputs` about their mean. */
export function moves(users: Floats[], usual: Floats, outputs: Floats[]): Floats[] {
  const mean = meanOf(outputs);
  const centred = outputs.map((output) => minus(output, mean));
  return users.map((user) => {
    const change = minus(user, usual);
    return new Float32Array(centred.length).map((_, n) => dot(change, centred[n]));
  });
}

export function range(count: number): number[] {
  const numbers: number[] = [];
  for (let n = 0; n < count; n++) numbers.push(n);
  return numbers;
}

/** The `most` places with the greatest values, least first. Of equal values, the later places. */
export function heaviest(places: number[], values: Numbers, most: number): number[] {
  return places.sort((a, b) => values[a] - values[b] || a - b).slice(-most);
}

export const clipped = (value: number, low: number, high: number): number =>
  Math.min(Math.max(value, low), high);

/** What is left after this many half-lives. */
export const halved = (times: number): number => Math.exp(-Math.LN2 * times);
