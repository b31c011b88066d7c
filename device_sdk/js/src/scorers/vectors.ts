/**
 * Small steps of linear algebra, over typed arrays.
 *
 * With no JIT, reading a typed array's `length` is a call. So a long loop, here or elsewhere, reads it once.
 */

import type { Floats } from "./interface.js";

type Numbers = Float32Array | Float64Array;
type Given = ArrayLike<number>;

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

export function dot(first: Given, second: Given): number {
  let total = 0;
  for (let n = 0, end = first.length; n < end; n++) total += first[n] * second[n];
  return total;
}

export function sum(values: Numbers): number {
  let total = 0;
  for (let n = 0, end = values.length; n < end; n++) total += values[n];
  return total;
}

export function greatest(values: Numbers): number {
  let most = -Infinity;
  for (let n = 0, end = values.length; n < end; n++) if (values[n] > most) most = values[n];
  return most;
}

/** Adds `factor` times `values` to `total`, from its place `start` on. */
export function add(total: Numbers, values: Given, factor: number, start = 0): void {
  if (factor) for (let n = 0, end = values.length; n < end; n++) total[start + n] += factor * values[n];
}

/** A vector times a matrix that has a row for each of its numbers. */
export function times(
  vector: ArrayLike<number>,
  matrix: Floats,
  width = matrix.length / vector.length,
): Floats {
  const product = new Float32Array(width);
  for (let n = 0; n < vector.length; n++)
    add(product, matrix.subarray(n * width, (n + 1) * width), vector[n]);
  return product;
}

/** Each row of a matrix times a vector. */
export function products(matrix: Floats, vector: Numbers): Floats {
  return addProducts(new Float32Array(matrix.length / vector.length), matrix, vector);
}

/**
 * Adds each row of a matrix times a vector to `totals`, and returns them.
 *
 * It takes eight columns at a time, which with no JIT is nearly three times as quick. The last eight may overlap
 * those before, and then have zeros for the numbers that are done.
 */
export function addProducts(totals: Floats, matrix: Given, vector: Numbers): Floats {
  const width = vector.length;
  const rows = matrix.length / width;
  for (let done = 0; width >= 8 && done < width; done += 8) {
    const first = Math.min(done, width - 8);
    const factors: number[] = [];
    for (let n = first; n < first + 8; n++) factors.push(n < done ? 0 : vector[n]);
    const [a, b, c, d, e, f, g, h] = factors;
    for (let row = 0, at = first; row < rows; row++, at += width) {
      const front = a * matrix[at] + b * matrix[at + 1] + c * matrix[at + 2] + d * matrix[at + 3];
      totals[row] +=
        front + e * matrix[at + 4] + f * matrix[at + 5] + g * matrix[at + 6] + h * matrix[at + 7];
    }
  }
  for (let row = 0, at = 0; width < 8 && row < rows; row++) {
    let total = 0;
    for (let n = 0; n < width; n++) total += matrix[at++] * vector[n];
    totals[row] += total;
  }
  return totals;
}

export function range(count: number): number[] {
  const numbers: number[] = [];
  for (let n = 0; n < count; n++) numbers.push(n);
  return numbers;
}

export const clipped = (value: number, low: number, high: number): number =>
  Math.min(Math.max(value, low), high);

/** What is left after this many half-lives. */
export const halved = (times: number): number => Math.exp(-Math.LN2 * times);
