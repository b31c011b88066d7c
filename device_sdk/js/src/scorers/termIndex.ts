/** Matching items by their tags and words (TF-IDF), through an inverted index. */

import type { Floats, Rows } from "./interface.js";
import { dot, range, zeros } from "./vectors.js";
import { cut, MOST_WORDS, termOf, words } from "./words.js";

const MOST_POSTINGS = 2 ** 19; // A match reads no more. Only a catalog of 50,000 items or so has as many.

/** A vector over terms: the numbers of those that it has, each once, and their shares. */
export type Blend = readonly [numbers: Int32Array, shares: Floats | Float64Array];

/**
 * Items as unit vectors over their terms, in which a rarer term weighs more. A term's *postings* are the rows
 * that have it. A first page waits for all this with no JIT, so the loops read only local variables.
 */
export class TermIndex {
  private readonly numberOf = new Map<string, number>();
  /** Where each item's terms start among `numbers`. */
  private readonly starts: Int32Array;
  private readonly numbers: Int32Array;
  /** Where each term's postings start among `postings`. */
  private readonly firsts: Int32Array;
  private readonly postings: Int32Array;
  private readonly rarity: Float64Array;
  /** They bring each item's rarities to length 1. */
  private readonly scales: Floats;
  /** It has a place for every term, and is all zeros between calls. */
  private readonly scratch: Float64Array;

  /**
   * @param tags Each item's.
   * @param texts Where each item's words come from.
   */
  constructor(tags: readonly (readonly string[])[], texts: readonly string[]) {
    const [starts, numbers, holders] = numbered(tags, texts, this.numberOf);
    const [items, size] = [tags.length, holders.length];
    const [firsts, free, rarity] = [new Int32Array(size + 1), new Int32Array(size), new Float64Array(size)];
    const ofCount: number[] = [];
    for (let number = 0; number < size; number++) {
      const count = holders[number];
      free[number] = firsts[number];
      firsts[number + 1] = firsts[number] + count;
      ofCount[count] ??= Math.log(1 + items / count);
      rarity[number] = ofCount[count];
    }
    const [postings, scales] = [new Int32Array(numbers.length), new Float32Array(items)];
    for (let row = 0, cell = 0; row < items; row++) {
      let squares = 1e-9;
      for (const end = starts[row + 1]; cell < end; cell++) {
        const number = numbers[cell];
        const weight = rarity[number];
        postings[free[number]++] = row;
        squares += weight * weight;
      }
      scales[row] = 1 / Math.sqrt(squares);
    }
    [this.starts, this.numbers, this.firsts, this.postings] = [starts, numbers, firsts, postings];
    [this.rarity, this.scales, this.scratch] = [rarity, scales, new Float64Array(size)];
  }

  /** A term's number, or -1 if no item has it. */
  find(term: string): number {
    return this.numberOf.get(term) ?? -1;
  }

  /** A catalog row's unit vector. */
  unit(row: number): Blend {
    const numbers = this.numbers.subarray(this.starts[row], this.starts[row + 1]);
    return this.weighed(numbers, this.scales[row]);
  }

  /** The unit vector of these terms. A term that no item has is left out. */
  vector(terms: readonly string[]): Blend {
    const numbers = new Int32Array([...new Set(terms)].flatMap((term) => this.numberOf.get(term) ?? []));
    const [, rarities] = this.weighed(numbers, 1);
    return this.weighed(numbers, dot(rarities, rarities) ** -0.5);
  }

  private weighed(numbers: Int32Array, scale: number): Blend {
    const { rarity } = this;
    const shares = zeros(numbers.length);
    for (let n = 0, end = numbers.length; n < end; n++) shares[n] = rarity[numbers[n]] * scale;
    return [numbers, shares];
  }

  /** A weighted sum of vectors. */
  sum(units: readonly Blend[], weights: ArrayLike<number>): Blend {
    const { scratch } = this;
    const found = new Set<number>();
    for (let place = 0; place < units.length; place++) {
      const numbers = units[place][0];
      const shares = units[place][1];
      const weight = weights[place];
      for (let n = 0, end = weight ? numbers.length : 0; n < end; n++) {
        found.add(numbers[n]);
        scratch[numbers[n]] += weight * shares[n];
      }
    }
    const numbers = new Int32Array(Array.from(found));
    const shares = new Float64Array(numbers.length);
    for (let n = 0; n < numbers.length; n++) {
      shares[n] = scratch[numbers[n]];
      scratch[numbers[n]] = 0;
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
    const { scratch, rarity, starts, numbers, scales } = this;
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

  /**
   * A vector times every item's. Past `mostPostings`, the terms that weigh least for the length of their
   * postings are left out.
   */
  match(blend: Blend | undefined, mostPostings = MOST_POSTINGS): Floats {
    const { firsts, postings, rarity, scales } = this;
    const products = new Float32Array(scales.length);
    if (!blend) return products;
    const [numbers, shares] = blend;
    const count = (n: number) => firsts[numbers[n] + 1] - firsts[numbers[n]];
    const worth = (n: number) => Math.abs(shares[n] * rarity[numbers[n]]) / count(n);
    let least = 0;
    if (postings.length > mostPostings) {
      let room = mostPostings;
      for (const n of range(numbers.length).sort((a, b) => worth(b) - worth(a))) {
        room -= count(n);
        if (room < 0) least ||= worth(n);
      }
    }
    for (let n = 0; n < numbers.length; n++) {
      if (least && worth(n) <= least) continue;
      const number = numbers[n];
      const weight = shares[n] * rarity[number];
      for (let cell = firsts[number], end = firsts[number + 1]; cell < end; cell++) {
        const row = postings[cell];
        products[row] += weight * scales[row];
      }
    }
    return products;
  }
}

/**
 * Numbers the terms as they are met. It gives each item's, end to end, and how many items have each term.
 * A text is split at spaces, and only a piece that is new is searched for words.
 */
function numbered(
  tags: readonly (readonly string[])[],
  texts: readonly string[],
  numberOf: Map<string, number>,
): [starts: Int32Array, numbers: Int32Array, holders: number[]] {
  const [numbers, holders, lastHolder]: number[][] = [[], [], []];
  const starts = new Int32Array(tags.length + 1);
  const known = new Map<string | readonly string[], number[]>();
  const ofTerm = (term: string | undefined) => {
    let number = term === undefined ? -1 : numberOf.get(term);
    if (number === undefined) {
      number = holders.length;
      numberOf.set(term as string, number);
      holders[number] = 0;
      lastHolder[number] = -1;
    }
    return number;
  };
  const ofWord = (word: string) => ofTerm(termOf(word));
  let cell = 0;
  for (let row = 0, items = tags.length; row < items; row++) {
    const pieces = cut(texts[row]).split(" ");
    for (let place = -1, room = 0, count = pieces.length; place < count && (place < 0 || room); place++) {
      const piece = place < 0 ? tags[row] : pieces[place];
      let own = known.get(piece);
      if (own === undefined) {
        own = typeof piece === "string" ? words(piece).map(ofWord) : piece.map(ofTerm);
        known.set(piece, own);
      }
      const end = place < 0 || own.length < room ? own.length : room;
      room = place < 0 ? MOST_WORDS : room - end;
      for (let n = 0; n < end; n++) {
        const number = own[n];
        if (number < 0 || lastHolder[number] === row) continue;
        lastHolder[number] = row;
        holders[number]++;
        numbers[cell++] = number;
      }
    }
    starts[row + 1] = cell;
  }
  return [starts, new Int32Array(numbers), holders];
}
