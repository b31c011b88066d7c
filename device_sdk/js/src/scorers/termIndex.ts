/** Matching by tags and words (TF-IDF), for the items that nothing was learned about. */

import { compareCodePoints } from "../format/text.js";
import type { Floats, Rows } from "./interface.js";
import { dot, range } from "./vectors.js";
import { MARK } from "./words.js";

/** A unit vector over terms: the numbers of those that it has, and their shares. */
export type Unit = readonly [numbers: Int32Array, shares: Float64Array];
/** A vector in full, with a place for every term. */
export type Blend = Float64Array;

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
  private readonly scratch: Blend;

  constructor(
    private readonly items: number,
    termsOf: (row: number) => readonly string[],
    private readonly start: number,
  ) {
    const [numbers, counts, lastHolder]: number[][] = [[], [], []];
    this.starts = new Int32Array(items + 1);
    for (let row = 0; row < items; row++) {
      for (const term of termsOf(row)) {
        let number = this.numberOf.get(term);
        if (number === undefined) {
          number = this.terms.push(term) - 1;
          this.numberOf.set(term, number);
          counts.push(0);
        } else if (lastHolder[number] === row) continue;
        lastHolder[number] = row;
        counts[number]++;
        numbers.push(number);
      }
      this.starts[row + 1] = numbers.length;
    }
    this.numbers = new Int32Array(numbers);
    this.rarity = new Float64Array(counts).map((count) => Math.log(1 + items / count));
    this.shares = new Float64Array(numbers.length);
    this.scratch = new Float64Array(counts.length);
    for (let row = 0; row < items; row++)
      this.weigh(this.numbers, this.shares, this.starts[row], this.starts[row + 1]);
  }

  private weigh(numbers: Int32Array, shares: Float64Array, first: number, end: number): void {
    let squares = 0;
    for (let cell = first; cell < end; cell++) squares += this.rarity[numbers[cell]] ** 2;
    for (let cell = first; cell < end; cell++) shares[cell] = this.rarity[numbers[cell]] / Math.sqrt(squares);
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
    const total = new Float64Array(this.terms.length);
    units.forEach(([numbers, shares], place) => {
      for (let n = 0; n < numbers.length; n++) total[numbers[n]] += weights[place] * shares[n];
    });
    const length = Math.sqrt(dot(total, total));
    if (!(length > 1e-9)) return undefined;
    for (let number = 0; number < total.length; number++) total[number] /= length;
    return total;
  }

  /** Between these tags' vector and the part of a blend that is tags. */
  tagCosine(tags: readonly string[], blend: Blend): number {
    let squares = 0;
    for (let n = 0; n < blend.length; n++)
      if (blend[n] && !this.terms[n].startsWith(MARK)) squares += blend[n] ** 2;
    return product(this.vector(tags), blend) / Math.max(Math.sqrt(squares), 1e-9);
  }

  /** Between a catalog row and each of `others`. */
  cosines(row: number, others: Unit[]): Floats {
    const [[numbers, shares], scratch] = [this.unit(row), this.scratch];
    for (let n = 0; n < numbers.length; n++) scratch[numbers[n]] = shares[n];
    const cosines = new Float32Array(others.length).map((_, n) => product(others[n], scratch));
    for (const number of numbers) scratch[number] = 0;
    return cosines;
  }

  units(rows: Rows): Unit[] {
    return Array.from(rows, (row) => this.unit(row));
  }

  /** Each matched item's unit vector times a blend. */
  match(blend: Blend | undefined): Floats {
    const sums = new Float64Array(this.items - this.start);
    if (blend) {
      this.holders ??= this.transposed();
      const [starts, places, shares] = this.holders;
      for (let number = 0; number < blend.length; number++) {
        const weight = blend[number];
        if (weight === 0) continue;
        for (let cell = starts[number], end = starts[number + 1]; cell < end; cell++) {
          sums[places[cell]] += weight * shares[cell];
        }
      }
    }
    return new Float32Array(sums);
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

function product(unit: Unit, blend: Blend): number {
  const numbers = unit[0];
  let total = 0;
  for (let n = 0; n < numbers.length; n++) total += unit[1][n] * blend[numbers[n]];
  return total;
}
