/** From a catalog's tags and words to the arrays of its inverted index. The loops read only local variables. */

import type { Catalog } from "../format/catalog.js";
import type { Floats } from "./interface.js";
import { range } from "./vectors.js";
import { cut, isTerm, MOST_WORDS, words } from "./words.js";

export const MOST_POSTINGS = 2 ** 19; // A match reads no more. Only a catalog of 50,000 items or so has as many.
const PLAIN = /^[a-z][a-z0-9]*$/;

/** Terms have numbers. A term's *postings* are the rows that have it. update/indexed.ts stores all this. */
export interface Indexed {
  /** Where each item's terms start among `numbers`. */
  readonly starts: Int32Array;
  readonly numbers: Int32Array | Uint16Array;
  /** Where each term's postings start among `postings`. */
  readonly firsts: Int32Array;
  readonly postings: Int32Array | Uint16Array;
  readonly rarity: Float64Array;
  /** They bring each item's rarities to length 1. */
  readonly scales: Floats;
  /** The numbers of the words from 1900 to 2099. */
  readonly years: Int32Array;
  /** The number of each tag, and of each word. */
  names(): readonly [ofTag: ReadonlyMap<string, number>, ofWord: ReadonlyMap<string, number>];
}

/** The catalogs that have been indexed, or whose index was read from the storage. */
export const INDEXES = /* @__PURE__ */ new WeakMap<Catalog, Indexed>();

/** It is made once for each catalog. An item's words are those of its title and its description. */
export function indexOf(catalog: Catalog): Indexed {
  let index = INDEXES.get(catalog);
  if (!index) {
    const named = catalog.columnNames.find((name) => name.toLowerCase() === "description");
    const { tags, titles } = catalog;
    const descriptions = named ? catalog.column(named) : undefined;
    const texts = descriptions?.map(
      (cell, row) => titles[row] + (typeof cell === "string" ? ` ${cell}` : ""),
    );
    index = indexed(tags, texts ?? titles);
    INDEXES.set(catalog, index);
  }
  return index;
}

/** Of each item's tags, and of the words of its text if it has one. */
export function indexed(tags: readonly (readonly string[])[], texts: readonly string[] = []): Indexed {
  const [ofTag, ofWord] = [new Map<string, number>(), new Map<string, number>()];
  const [starts, numbers, holders] = numbered(tags, texts, ofTag, ofWord);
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
  const years = new Int32Array(range(200).flatMap((year) => ofWord.get(`${1900 + year}`) ?? []));
  return { starts, numbers, firsts, postings, rarity, scales, years, names: () => [ofTag, ofWord] };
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
    const pieces = texts[row] ? cut(texts[row]).toLowerCase().split(" ") : [];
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
