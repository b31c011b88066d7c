/** A column of cells as flat arrays. docs/spec/bundle.md has the layout. */

import { MAX_UNPACKED_BYTES } from "./archive.js";
import { byteText, decodeText, demand, fromByteText, isAscii, isCount, isRecord, type Json } from "./text.js";

export type Cell = string | number | boolean | readonly string[] | null;

/** Bits for the kinds of cell that a column may hold. */
export const NULL = 1;
const BOOLEAN = 2;
export const NUMBER = 4;
export const TEXT = 8;
export const LIST = 16;

const CONSTANTS: readonly Cell[] = [null, false, true]; // every column's first values
const COUNTS = ["|u1", "<u2", "<u4"] as const;
export const SIGNED = ["|i1", "<i2", "<i4"] as const;
const DIVISORS = [1, 10, 100, 1000, 10_000];
const ALIGNMENT = 8;
const ARRAYS = {
  "|u1": Uint8Array,
  "<u2": Uint16Array,
  "<u4": Uint32Array,
  "|i1": Int8Array,
  "<i2": Int16Array,
  "<i4": Int32Array,
  "<f8": Float64Array,
};
type Dtype = keyof typeof ARRAYS;
type Numbers = InstanceType<(typeof ARRAYS)[Dtype]>;

export interface PackedColumn {
  /** The bits of the kinds that its cells have, or 0 if it was checked before, and then it has no `numbers`. */
  readonly kinds: number;
  /** Those among its values. */
  readonly numbers: Float64Array;
  /** Decodes every cell. Rows with one code share one list. */
  cells(): Cell[];
}

/** The values that the cells have, by first appearance, and each cell's place among them. */
export function distinct<T extends Cell>(cells: readonly T[]): [T[], Int32Array] {
  const values: T[] = [];
  const places = new Map<T, number>();
  const lists = new Map<string, number>(); // equal lists are not always one object
  const codes = new Int32Array(cells.length);
  for (let row = 0; row < cells.length; row++) {
    const cell = cells[row];
    let place = places.get(cell);
    if (place === undefined) {
      const key = Array.isArray(cell) && JSON.stringify(cell);
      place = (key ? lists.get(key) : undefined) ?? values.push(cell) - 1;
      if (key) lists.set(key, place);
      places.set(cell, place);
    }
    codes[row] = place;
  }
  return [values, codes];
}

/** Views of `data`, which starts its buffer. Its methods throw for anything unsound. */
export class ColumnReader {
  private unread: number;
  private room = MAX_UNPACKED_BYTES;

  /** With `wasChecked`, no cell is read until it is asked for. */
  constructor(
    private readonly data: Uint8Array,
    private readonly wasChecked = false,
  ) {
    this.unread = data.length;
  }

  /** An array that is left out is empty. */
  array(form: Json, types: readonly Dtype[] = COUNTS): Numbers {
    const [dtype, offset, count] = form ?? [types[0], 0, 0];
    demand(
      types.includes(dtype) && isCount(offset) && isCount(count) && offset % ALIGNMENT === 0,
      "a column has an array of an unknown type, or in the wrong place",
    );
    const array = new ARRAYS[dtype as Dtype](this.data.buffer as ArrayBuffer, offset, count);
    this.unread -= array.byteLength;
    demand(this.unread >= 0, "the columns' arrays overlap");
    return array;
  }

  /** All is checked here, so that decoding cannot fail. */
  column(form: Json, rows: number): PackedColumn {
    demand(isRecord(form), "a column is not described");
    const codes = "codes" in form ? this.array(form.codes) : undefined;
    const stored = this.array(form.numbers, [...SIGNED, "<f8"]);
    const text = this.array(form.text, ["|u1"]) as Uint8Array;
    const lengths = this.array(form.lengths);
    const members = this.array(form.members);
    const sizes = this.array(form.sizes);
    const divisor = form.divisor ?? 1;
    const firstText = CONSTANTS.length + stored.length;
    const firstList = firstText + lengths.length;
    const count = firstList + sizes.length;

    const cells = () => {
      const values = CONSTANTS.concat(new Array(count - CONSTANTS.length));
      for (let n = 0, end = stored.length; n < end; n++) values[CONSTANTS.length + n] = stored[n] / divisor;
      const whole = byteText(text);
      const ascii = isAscii(whole);
      for (let code = firstText, at = 0; code < firstList; code++) {
        const start = at;
        at += lengths[code - firstText];
        values[code] = ascii ? whole.slice(start, at) : fromByteText(whole.slice(start, at));
      }
      for (let code = firstList, at = 0; code < count; code++) {
        const texts: string[] = [];
        for (const end = at + sizes[code - firstList]; at < end; at++)
          texts.push(values[firstText + members[at]] as string);
        values[code] = texts;
      }
      if (!codes) return values.slice(CONSTANTS.length);
      const picked: Cell[] = new Array(rows);
      for (let row = 0; row < rows; row++) picked[row] = values[codes[row]];
      return picked;
    };
    if (this.wasChecked) return { kinds: 0, numbers: new Float64Array(0), cells };

    demand(
      DIVISORS.includes(divisor) && stored.every(Number.isFinite),
      "a column holds a number that is not finite, or has an unknown divisor",
    );
    demand(sum(lengths) === text.length && sum(sizes) === members.length, "a column's lengths do not add up");
    const found = codes?.length ?? count - CONSTANTS.length;
    demand(found === rows, `a column has ${found} cells, and not ${rows}`);

    checkText(text, lengths);
    const listBytes = spelledOut(sizes, members, lengths);
    let kinds = 0;
    let bytes = rows; // that the cells would take with nothing shared
    for (let row = 0; row < rows; row++) {
      const code = codes ? codes[row] : row + CONSTANTS.length;
      if (code < firstText) kinds |= code >= CONSTANTS.length ? NUMBER : code ? BOOLEAN : NULL;
      else {
        kinds |= code < firstList ? TEXT : LIST;
        bytes += code < firstList ? lengths[code - firstText] : listBytes[code - firstList];
      }
    }
    // Reading past an array's end makes a sum NaN.
    demand(!Number.isNaN(bytes + sum(listBytes)), "a column refers to a value that it lacks");
    this.room -= bytes;
    demand(this.room >= 0, `its cells would take more than ${MAX_UNPACKED_BYTES} bytes`);
    return { kinds, numbers: new Float64Array(stored).map((number) => number / divisor), cells };
  }
}

function sum(numbers: ArrayLike<number>): number {
  let total = 0;
  for (let at = 0; at < numbers.length; at++) total += numbers[at];
  return total;
}

function checkText(text: Uint8Array, lengths: Numbers): void {
  if (decodeText(text).length === text.length) return;
  for (let n = 0, at = 0; n < lengths.length; at += lengths[n++]) {
    if ((text[at] & 0xc0) === 0x80) throw new Error("a column's text is cut inside a character");
  }
}

/** The bytes of each list's texts, with one more for each text. */
function spelledOut(sizes: Numbers, members: Numbers, lengths: Numbers): Float64Array {
  const bytes = new Float64Array(sizes.length);
  for (let list = 0, at = 0; list < sizes.length; list++) {
    for (const end = at + sizes[list]; at < end; at++) bytes[list] += lengths[members[at]] + 1;
  }
  return bytes;
}
