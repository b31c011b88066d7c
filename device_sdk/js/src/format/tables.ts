/** Tables of numbers, stored as `.npy` and quantized where they have a row per item. */

import { strFromU8 } from "fflate";
import { demand, isCount, isNumber, type Json } from "./text.js";

const LARGEST = 1e6; // of any stored number, so that no score can overflow
const BYTES = new Map([
  ["|i1", 1],
  ["<f2", 2],
  ["<f4", 4],
  ["<u2", 2],
  ["<u4", 4],
]);

/** The numbers are `stored` times `scale`, in row-major order. Half precision is widened on reading. */
export class Table {
  constructor(
    readonly stored: Int8Array | Float32Array | Uint16Array | Uint32Array,
    readonly shape: readonly number[],
    readonly scale = 1,
  ) {}

  /** A new array of the numbers, with zeros after them up to `length`. */
  values(length = this.stored.length): Float32Array {
    const { stored } = this;
    const scale = Math.fround(this.scale);
    const values = new Float32Array(length);
    values.set(stored);
    if (scale !== 1) for (let at = 0, end = stored.length; at < end; at++) values[at] *= scale;
    return values;
  }

  /** `data` as the manifest describes it. Throws if they disagree or, unless it `wasChecked`, a number is unsound. */
  static fromNpy(data: Uint8Array, { dtype, shape, scale }: Json, wasChecked = false): Table {
    const bytes = BYTES.get(dtype);
    const isNpy = strFromU8(data.subarray(0, 8), true) === "\x93NUMPY\x01\x00";
    demand(bytes && isNpy && shape.every(isCount), "a table is not a .npy file of a known type");
    const count = (shape as number[]).reduce((product, side) => product * side, 1);
    let body = data.subarray(10 + data[8] + 256 * data[9]);
    demand(body.length === count * bytes, "a table does not have the size that its shape says");
    if (body.byteOffset % bytes) body = body.slice();
    const { buffer, byteOffset } = body;
    if (dtype === "<u2" || dtype === "<u4") {
      // The scorer that reads them checks their range.
      demand(scale === 1, "a table of indices has a scale, which is out of range");
      const Indices = bytes === 2 ? Uint16Array : Uint32Array;
      return new Table(new Indices(buffer as ArrayBuffer, byteOffset, count), shape);
    }
    const stored =
      bytes === 2
        ? widened(new Uint16Array(buffer, byteOffset, count))
        : new (bytes === 1 ? Int8Array : Float32Array)(buffer as ArrayBuffer, byteOffset, count);
    const largest = wasChecked ? 0 : stored instanceof Int8Array ? 128 : largestSize(stored);
    demand(
      isNumber(scale) && scale > 0 && largest * scale <= LARGEST,
      "a table holds a number that is not finite, or is out of range",
    );
    return new Table(stored, shape, scale);
  }
}

/** At least 1, and NaN if any is. */
function largestSize(numbers: Float32Array): number {
  let largest = 1;
  for (let at = 0, end = numbers.length; at < end; at++) largest = Math.max(largest, Math.abs(numbers[at]));
  return largest;
}

// What the last bit of a half's fraction is worth, by its sign and exponent (IEEE 754, binary16).
const UNITS = /* @__PURE__ */ Float64Array.from({ length: 64 }, (_, top) =>
  (top & 31) === 31 ? Number.NaN : ((top & 32 ? -1 : 1) * (1 << Math.max(top & 31, 1))) / (1 << 25),
);

function widened(halves: Uint16Array): Float32Array {
  const singles = new Float32Array(halves.length);
  for (let at = 0, end = halves.length; at < end; at++) {
    const half = halves[at];
    singles[at] = ((half & 0x3ff) | (half & 0x7c00 ? 0x400 : 0)) * UNITS[half >> 10];
  }
  return singles;
}
