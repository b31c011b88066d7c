/** Small steps of linear algebra, over typed arrays. */

import type { Floats } from "./interface.js";

type Numbers = Float32Array | Float64Array;

const SLAB = 8192;
let slab = new ArrayBuffer(0);
let unused = 0;

/** Zeros. Short arrays are cut from a shared buffer, since making a buffer costs a browser more than filling it. */
export function zeros(length: number): Floats {
  if (length > SLAB / 8) return new Float32Array(length);
  if (length > unused) [slab, unused] = [new ArrayBuffer(4 * SLAB), SLAB];
  unused -= length;
  return new Float32Array(slab, 4 * unused, length);
}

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
  const difference = zeros(first.length);
  for (let n = 0; n < first.length; n++) difference[n] = first[n] - second[n];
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
    const line = zeros(centred.length);
    for (let n = 0; n < line.length; n++) line[n] = dot(change, centred[n]);
    return line;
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
