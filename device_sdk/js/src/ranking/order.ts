/** Picking the best rows. A tie always goes to the earlier catalog row. */

export type Scores = Float32Array | Float64Array;

/** The score of an item that may not be shown. */
export const OUT = -Infinity;

/** The positions of the `k` highest scores, best first, leaving out those that are OUT or `blocked`. */
export function best(scores: Scores, k: number, blocked?: Uint8Array): number[] {
  const found: number[] = [];
  if (k <= 0) return found;
  const order = (a: number, b: number) => scores[b] - scores[a] || a - b;
  // The first rows are the most rated, so they soon set a bar that few of the others pass.
  let bar = OUT;
  for (let row = 0, end = scores.length; row < end; row++) {
    if (scores[row] > bar && !blocked?.[row] && found.push(row) >= 2 * k) {
      found.sort(order).length = k;
      bar = scores[found[k - 1]];
    }
  }
  return found.sort(order).slice(0, k);
}

/** The first position, from `start` on, of the highest score, or -1 if all are OUT. */
export function argmax(scores: Scores, start = 0): number {
  let found = -1;
  let highest = OUT;
  for (let row = start, end = scores.length; row < end; row++) {
    if (scores[row] > highest) {
      highest = scores[row];
      found = row;
    }
  }
  return found;
}

/** A new array of `scores` + `factor` × `added`. */
export function plus(scores: Scores, added: Scores, factor = 1): Float32Array {
  const sum = new Float32Array(scores.length);
  for (let row = 0, end = sum.length; row < end; row++) sum[row] = scores[row] + factor * added[row];
  return sum;
}

export function dot(a: Scores, b: Scores): number {
  let sum = 0;
  for (let n = 0; n < a.length; n++) sum += a[n] * b[n];
  return sum;
}

export function clip(value: number, low: number, high: number): number {
  return Math.min(Math.max(value, low), high);
}
