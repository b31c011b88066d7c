/** Matching by tags and words (TF-IDF), for the items that nothing was learned about. */

import { compareCodePoints } from "../format/text.js";
import type { Floats, Rows } from "./interface.js";
import { dot, range, zeros } from "./vectors.js";
import { MARK, termOf } from "./words.js";

/** A unit vector over terms: the numbers of those that it has, and their shares. */
export type Unit = readonly [numbers: Int32Array, shares: Float64Array];
/** Any vector over terms. A number may be -1, for a term that no item has. */
export type Blend = readonly [numbers: Int32Array, shares: Floats | Float64Array];

/** Items as unit vectors over their terms, where a rarer one weighs more. It matches rows from `start`. */
export class TermIndex {
  /** By number. */
  readonly terms: string[] = [];
  private readonly numberOf = new Map<string, number>();
  private readonly rarity: Float64Array;
  /** Compressed sparse rows: where each item's cells start, and each cell's term and share. */
  private readonly starts: Int32Array;
  private readonly numbers: Int32Array;
  private readonly shares: Float64Array;
  private holders?: [starts: Int32Array, places: Int32Array, shares: Floats];
  private commonest?: number[];
  /** A place for every term. It is all zeros between calls. */
  private readonly scratch: Float64Array;
  private readonly items: number;

  constructor(
    tags: readonly (readonly string[])[],
    wordsOf: (row: number) => readonly string[],
    private readonly start: number,
  ) {
    const items = tags.length;
    [this.starts, this.numbers] = this.read(tags, wordsOf);
    this.rarity = countsOf(this.numbers, this.terms.length).map((count) => Math.log(1 + items / count));
    this.shares = new Float64Array(this.numbers.length);
    this.scratch = new Float64Array(this.terms.length);
    this.items = items;
    for (let row = 0; row < items; row++)
      this.weigh(this.numbers, this.shares, this.starts[row], this.starts[row + 1]);
  }

  /** A first page waits for this, so each word and each shared list of tags is made into numbers only once. */
  private read(
    tags: readonly (readonly string[])[],
    wordsOf: (row: number) => readonly string[],
  ): [starts: Int32Array, numbers: Int32Array] {
    const { terms, numberOf } = this;
    const [numbers, lastHolder]: number[][] = [[], []];
    const starts = new Int32Array(tags.length + 1);
    const ofTags = new Map<readonly string[], number[]>();
    const ofWord = new Map<string, number>();
    const numbered = (term: string | undefined) => {
      if (term === undefined) return -1;
      if (!numberOf.has(term)) {
        numberOf.set(term, terms.push(term) - 1);
        lastHolder.push(-1);
      }
      return numberOf.get(term) as number;
    };
    const hold = (row: number, number: number) => {
      if (number < 0 || lastHolder[number] === row) return;
      lastHolder[number] = row;
      numbers.push(number);
    };
    const readRow = (row: number) => {
      let own = ofTags.get(tags[row]);
      if (!own) {
        own = tags[row].map(numbered);
        ofTags.set(tags[row], own);
      }
      for (let n = 0; n < own.length; n++) hold(row, own[n]);
      const found = wordsOf(row);
      for (let n = 0; n < found.length; n++) {
        let number = ofWord.get(found[n]);
        if (number === undefined) {
          number = numbered(termOf(found[n]));
          ofWord.set(found[n], number);
        }
        hold(row, number);
      }
      starts[row + 1] = numbers.length;
    };
    for (let row = 0; row < tags.length; row++) readRow(row);
    return [starts, new Int32Array(numbers)];
  }

  private weigh(numbers: Int32Array, shares: Float64Array, first: number, end: number): void {
    const { rarity } = this;
    let squares = 0;
    for (let cell = first; cell < end; cell++) squares += rarity[numbers[cell]] * rarity[numbers[cell]];
    const length = Math.sqrt(squares);
    for (let cell = first; cell < end; cell++) shares[cell] = rarity[numbers[cell]] / length;
  }

  /** A catalog row's. */
  unit(row: number): Unit {
    const [first, end] = [this.starts[row], this.starts[row + 1]];
    return [this.numbers.subarray(first, end), this.shares.subarray(first, end)];
  }

  /** The unit vector of these terms. A term that no item has is left out. */
  vector(terms: readonly string[]): Unit {
    const numbers = new Int32Array([...new Set(terms)].flatMap((term) => this.numberOf.get(term) ?? []));
    const shares = new Float64Array(numbers.length);
    this.weigh(numbers, shares, 0, numbers.length);
    return [numbers, shares];
  }

  /** Their shares of the commonest terms. Of equally common ones, those first by code point. */
  table(units: Unit[], mostTerms: number): Floats[] {
    const { rarity, terms } = this;
    this.commonest ??= range(terms.length).sort(
      (a, b) => rarity[a] - rarity[b] || compareCodePoints(terms[a], terms[b]),
    );
    const columns = new Map(this.commonest.slice(0, mostTerms).map((number, column) => [number, column]));
    return units.map(([numbers, shares]) => {
      const line = new Float32Array(columns.size);
      numbers.forEach((number, n) => {
        const column = columns.get(number);
        if (column !== undefined) line[column] = shares[n];
      });
      return line;
    });
  }

  /** The direction of a weighted sum, unless it is nothing. */
  blend(units: Unit[], weights: Float64Array): Blend | undefined {
    const { scratch } = this;
    const found: number[] = [];
    for (let place = 0; place < units.length; place++) {
      const numbers = units[place][0];
      for (let n = 0; n < numbers.length; n++) {
        if (scratch[numbers[n]] === 0) found.push(numbers[n]);
        scratch[numbers[n]] += weights[place] * units[place][1][n];
      }
    }
    const shares = new Float64Array(found.length);
    for (let n = 0; n < found.length; n++) {
      shares[n] = scratch[found[n]]; // 0 if the term was found before
      scratch[found[n]] = 0;
    }
    const length = Math.sqrt(dot(shares, shares));
    return length > 1e-9 ? [new Int32Array(found), shares.map((share) => share / length)] : undefined;
  }

  /** Each term's number, or -1. */
  numbersOf(terms: readonly string[]): Int32Array {
    return new Int32Array(terms.map((term) => this.numberOf.get(term) ?? -1));
  }

  /** Between these tags' vector and the part of a blend that is tags. */
  tagCosine(tags: readonly string[], [numbers, shares]: Blend): number {
    const ofTags = shares.map((share, n) => (this.terms[numbers[n]].startsWith(MARK) ? 0 : share));
    const [along] = this.products([numbers, shares], [this.vector(tags)]);
    return along / Math.max(Math.sqrt(dot(ofTags, ofTags)), 1e-9);
  }

  /** Between a catalog row and each of `others`. */
  cosines(row: number, others: Unit[]): Floats {
    return this.products(this.unit(row), others);
  }

  private products([numbers, shares]: Blend, others: Unit[]): Floats {
    const { scratch } = this;
    for (let n = 0; n < numbers.length; n++) scratch[numbers[n]] += shares[n];
    const products = zeros(others.length);
    for (let n = 0; n < others.length; n++) products[n] = product(others[n], scratch);
    for (let n = 0; n < numbers.length; n++) scratch[numbers[n]] = 0;
    return products;
  }

  units(rows: Rows): Unit[] {
    return Array.from(rows, (row) => this.unit(row));
  }

  /** Each matched item's unit vector times a blend. */
  match(blend: Blend | undefined): Floats {
    const sums = new Float32Array(this.items - this.start);
    if (blend) {
      this.holders ??= this.transposed();
      scatter(sums, blend, ...this.holders);
    }
    return sums;
  }

  /** For each term, the matched items that have it. */
  private transposed(): [Int32Array, Int32Array, Floats] {
    const { numbers, start, items } = this;
    const starts = new Int32Array(this.terms.length + 1);
    for (let cell = this.starts[start]; cell < numbers.length; cell++) starts[numbers[cell] + 1]++;
    for (let number = 1; number < starts.length; number++) starts[number] += starts[number - 1];
    const [next, places] = [starts.slice(), new Int32Array(starts[this.terms.length])];
    const shares = new Float32Array(places.length);
    for (let row = start; row < items; row++) {
      for (let cell = this.starts[row]; cell < this.starts[row + 1]; cell++) {
        const to = next[numbers[cell]]++;
        places[to] = row - start;
        shares[to] = this.shares[cell];
      }
    }
    return [starts, places, shares];
  }
}

function scatter(sums: Floats, blend: Blend, starts: Int32Array, places: Int32Array, shares: Floats): void {
  for (let n = 0; n < blend[0].length; n++) {
    const number = blend[0][n];
    const weight = blend[1][n];
    if (number < 0) continue;
    for (let cell = starts[number], end = starts[number + 1]; cell < end; cell++) {
      sums[places[cell]] += weight * shares[cell];
    }
  }
}

function countsOf(numbers: Int32Array, terms: number): Float64Array {
  const counts = new Float64Array(terms);
  for (let cell = 0; cell < numbers.length; cell++) counts[numbers[cell]]++;
  return counts;
}

function product(unit: Unit, blend: Float64Array): number {
  const numbers = unit[0];
  let total = 0;
  for (let n = 0; n < numbers.length; n++) total += unit[1][n] * blend[numbers[n]];
  return total;
}
