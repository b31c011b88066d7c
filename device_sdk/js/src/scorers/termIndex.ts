/** Matching items by their tags and words (TF-IDF), through an inverted index. */

import type { Floats, Rows } from "./interface.js";
import { dot, range, zeros } from "./vectors.js";
import { cut, isTerm, MARK, MOST_WORDS, words } from "./words.js";

const MOST_POSTINGS = 2 ** 19; // A match reads no more. Only a catalog of 50,000 items or so has as many.
const PLAIN = /^[a-z][a-z0-9]*$/;

/** A vector over terms: the numbers of those that it has, each once, and their shares. */
export type Blend = readonly [numbers: Int32Array, shares: Floats | Float64Array];

/**
 * Items as unit vectors over their terms, in which a rarer term weighs more. A term's *postings* are the rows
 * that have it. A first page waits for all this with no JIT, so the loops read only local variables.
 */
export class TermIndex {
  private readonly ofTag = new Map<string, number>();
  private readonly ofWord = new Map<string, number>();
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
  private years?: Set<number>;

  /**
   * @param tags Each item's.
   * @param texts Where each item's words come from.
   */
  constructor(tags: readonly (readonly string[])[], texts: readonly string[]) {
    const [starts, numbers, holders] = numbered(tags, texts, this.ofTag, this.ofWord);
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
    // A list that is cut must keep the items in which its term has the greatest share.
    for (let number = 0; postings.length > MOST_POSTINGS && number < size; number++) {
      postings.subarray(firsts[number], firsts[number + 1]).sort((a, b) => scales[b] - scales[a] || a - b);
    }
    [this.starts, this.numbers, this.firsts, this.postings] = [starts, numbers, firsts, postings];
    [this.rarity, this.scales, this.scratch] = [rarity, scales, new Float64Array(size)];
  }

  /** A term's number, or -1 if no item has it. */
  find(term: string): number {
    return (term.startsWith(MARK) ? this.ofWord.get(term.slice(1)) : this.ofTag.get(term)) ?? -1;
  }

  /** A catalog row's unit vector. */
  unit(row: number): Blend {
    const numbers = this.numbers.subarray(this.starts[row], this.starts[row + 1]);
    return this.weighed(numbers, this.scales[row]);
  }

  /** `unit` without its years, which say who may want an item, and not what it is like. */
  timeless(row: number): Blend {
    this.years ??= new Set(range(200).map((year) => this.find(`${MARK}${1900 + year}`)));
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

  /** A vector times every item's. Past `mostPostings`, the longest lists are cut to one length. */
  match(blend: Blend | undefined, mostPostings = MOST_POSTINGS): Floats {
    const { firsts, postings, rarity, scales } = this;
    const products = new Float32Array(scales.length);
    if (!blend) return products;
    const [numbers, shares] = blend;
    let longest = mostPostings;
    if (postings.length > mostPostings) {
      const lengths = numbers.map((number) => firsts[number + 1] - firsts[number]).sort();
      longest = 0;
      for (let n = 0, room = mostPostings; n < lengths.length; room -= lengths[n++]) {
        longest = Math.max(longest, Math.floor(room / (lengths.length - n)));
      }
    }
    for (let n = 0; n < numbers.length; n++) {
      const number = numbers[n];
      const weight = shares[n] * rarity[number];
      const end = Math.min(firsts[number + 1], firsts[number] + longest);
      for (let cell = firsts[number]; cell < end; cell++) {
        const row = postings[cell];
        products[row] += weight * scales[row];
      }
    }
    return products;
  }
}

/**
 * Numbers the terms as they are met. It gives each item's, end to end, and how many items have each term.
 * Regular expressions are slow, so a text is split at spaces, and only a new piece is searched for words.
 */
function numbered(
  tags: readonly (readonly string[])[],
  texts: readonly string[],
  ofTag: Map<string, number>,
  ofWord: Map<string, number>,
): [starts: Int32Array, numbers: Int32Array, holders: Int32Array] {
  const starts = new Int32Array(tags.length + 1);
  const ofPiece = new Map<string, number[]>(); // for a piece that is not one plain word
  const met: number[] = []; // with repeats, and with -1 for a word that is no term
  let [size, end] = [0, 0];
  const numberOf = (word: string) => {
    if (!isTerm(word)) return -1;
    if (!ofWord.has(word)) ofWord.set(word, size++);
    return ofWord.get(word) as number;
  };
  for (let row = 0, items = tags.length; row < items; row++) {
    const own = tags[row];
    for (let n = 0, count = own.length; n < count; n++) {
      const number = ofTag.get(own[n]);
      if (number === undefined) ofTag.set(own[n], size);
      met[end++] = number ?? size++;
    }
    const limit = end + MOST_WORDS;
    const pieces = cut(texts[row]).toLowerCase().split(" ");
    for (let n = 0, count = pieces.length; n < count && end < limit; n++) {
      const piece = pieces[n];
      const number = ofWord.get(piece);
      if (number !== undefined) met[end++] = number;
      else if (PLAIN.test(piece)) {
        ofWord.set(piece, size);
        met[end++] = size++;
      } else {
        const found = ofPiece.get(piece) ?? words(piece).map(numberOf);
        ofPiece.set(piece, found);
        for (let place = 0; place < found.length && end < limit; place++) met[end++] = found[place];
      }
    }
    starts[row + 1] = end;
  }
  return [starts, ...distinct(starts, met, size)];
}

/** Keeps each item's terms once, and moves `starts` to suit. It also counts each term's items. */
function distinct(
  starts: Int32Array,
  met: number[],
  size: number,
): [numbers: Int32Array, holders: Int32Array] {
  const [numbers, holders, last] = [new Int32Array(met.length), new Int32Array(size), new Int32Array(size)];
  let kept = 0;
  for (let row = 1, cell = 0, rows = starts.length; row < rows; row++) {
    for (const end = starts[row]; cell < end; cell++) {
      const number = met[cell];
      if (number < 0 || last[number] === row) continue;
      last[number] = row;
      holders[number]++;
      numbers[kept++] = number;
    }
    starts[row] = kept;
  }
  return [numbers.subarray(0, kept), holders];
}
