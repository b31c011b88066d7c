/** Matching items by their tags and words (TF-IDF), through an inverted index. */

import { type Indexed, MOST_POSTINGS } from "./indexing.js";
import type { Floats, Rows } from "./interface.js";
import { dot, zeros } from "./vectors.js";
import { MARK } from "./words.js";

/** A vector over terms: the numbers of those that it has, each once, and their shares. */
export type Blend = readonly [numbers: Indexed["numbers"], shares: Floats | Float64Array];

/** Items as unit vectors over their terms, in which a rarer term weighs more. */
export class TermIndex {
  /** These have a place for every term, and are all zeros between calls. */
  private readonly scratch: Float64Array;
  private readonly met: Uint8Array;
  private readonly years: ReadonlySet<number>;

  constructor(private readonly index: Indexed) {
    this.scratch = new Float64Array(index.rarity.length);
    this.met = new Uint8Array(index.rarity.length);
    this.years = new Set(index.years);
  }

  /** A term's number, or -1 if no item has it. */
  find(term: string): number {
    const [ofTag, ofWord] = this.index.names();
    return (term.startsWith(MARK) ? ofWord.get(term.slice(1)) : ofTag.get(term)) ?? -1;
  }

  /** A catalog row's unit vector. */
  unit(row: number): Blend {
    const { starts, numbers, scales } = this.index;
    return this.weighed(numbers.subarray(starts[row], starts[row + 1]), scales[row]);
  }

  /** `unit` without its years, which say who may want an item, and not what it is like. */
  timeless(row: number): Blend {
    const [numbers, shares] = this.unit(row);
    for (let n = 0; n < numbers.length; n++) if (this.years.has(numbers[n])) shares[n] = 0;
    return [numbers, shares];
  }

  /** The unit vector of these terms. A term that no item has is left out. */
  vector(terms: readonly string[]): Blend {
    const numbers = new Int32Array([...new Set(terms)].map((term) => this.find(term)).filter((n) => n >= 0));
    const [, rarities] = this.weighed(numbers, 1);
    return this.weighed(numbers, dot(rarities, rarities) ** -0.5);
  }

  /** The length of a row's vector over the terms that another item has too. */
  sharedLength(row: number): number {
    const { starts, numbers, firsts, rarity, scales } = this.index;
    let squares = 0;
    for (let cell = starts[row], end = starts[row + 1]; cell < end; cell++) {
      const number = numbers[cell];
      if (firsts[number + 1] - firsts[number] > 1) squares += rarity[number] * rarity[number];
    }
    return Math.sqrt(squares) * scales[row];
  }

  private weighed(numbers: Blend[0], scale: number): Blend {
    const { rarity } = this.index;
    const shares = zeros(numbers.length);
    for (let n = 0, end = numbers.length; n < end; n++) shares[n] = rarity[numbers[n]] * scale;
    return [numbers, shares];
  }

  /** A weighted sum of vectors. */
  sum(units: readonly Blend[], weights: ArrayLike<number>): Blend {
    const { scratch, met } = this;
    const found: number[] = [];
    for (let place = 0; place < units.length; place++) {
      const numbers = units[place][0];
      const shares = units[place][1];
      const weight = weights[place];
      for (let n = 0, end = weight ? numbers.length : 0; n < end; n++) {
        const number = numbers[n];
        if (!met[number]) found.push(number);
        met[number] = 1;
        scratch[number] += weight * shares[n];
      }
    }
    const [numbers, shares] = [new Int32Array(found), new Float64Array(found.length)];
    for (let n = 0; n < found.length; n++) {
      shares[n] = scratch[found[n]];
      scratch[found[n]] = met[found[n]] = 0;
    }
    return [numbers, shares];
  }

  /** The direction of `sum`, unless it is nothing. */
  blend(units: readonly Blend[], weights: ArrayLike<number>): Blend | undefined {
    const [numbers, shares] = this.sum(units, weights);
    const length = Math.sqrt(dot(shares, shares));
    return length > 1e-9 ? [numbers, shares.map((share) => share / length)] : undefined;
  }

  /** A vector times the unit vector of each of these catalog rows. */
  products(blend: Blend, rows: Rows): Floats {
    const { scratch } = this;
    const { rarity, starts, numbers, scales } = this.index;
    const own = blend[0];
    const products = zeros(rows.length);
    for (let n = 0; n < own.length; n++) scratch[own[n]] = blend[1][n] * rarity[own[n]];
    for (let n = 0, count = rows.length; n < count; n++) {
      const row = rows[n];
      let total = 0;
      for (let cell = starts[row], end = starts[row + 1]; cell < end; cell++) total += scratch[numbers[cell]];
      products[n] = total * scales[row];
    }
    for (let n = 0; n < own.length; n++) scratch[own[n]] = 0;
    return products;
  }

  /** A vector times every item's. Past `mostPostings`, the longest lists are cut to one length. */
  match(blend: Blend | undefined, mostPostings = MOST_POSTINGS): Floats {
    const { firsts, postings, rarity, scales } = this.index;
    const products = new Float32Array(scales.length);
    if (!blend) return products;
    const [numbers, shares] = blend;
    let longest = mostPostings;
    if (postings.length > mostPostings) {
      const lengths = new Int32Array(numbers).map((number) => firsts[number + 1] - firsts[number]).sort();
      longest = 0;
      for (let n = 0, room = mostPostings; n < lengths.length; room -= lengths[n++]) {
        longest = Math.max(longest, Math.floor(room / (lengths.length - n)));
      }
    }
    for (let n = 0, count = numbers.length; n < count; n++) {
      const number = numbers[n];
      const weight = shares[n] * rarity[number];
      let cell = firsts[number];
      const end = Math.min(firsts[number + 1], cell + longest);
      // A page spends longest here, and with no JIT a turn of the loop costs as much as its work.
      for (const last = end - 3; cell < last; cell += 4) {
        products[postings[cell]] += weight;
        products[postings[cell + 1]] += weight;
        products[postings[cell + 2]] += weight;
        products[postings[cell + 3]] += weight;
      }
      for (; cell < end; cell++) products[postings[cell]] += weight;
    }
    for (let row = 0, end = products.length; row < end; row++) products[row] *= scales[row];
    return products;
  }
}
