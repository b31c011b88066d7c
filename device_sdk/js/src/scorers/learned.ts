/** What the trained kinds of scorer share: item vectors, predictions, dislikes and citing a like. */

import type { Contents } from "../format/contents.js";
import { extent, type Head, type Input } from "./head.js";
import type { Cause, Floats, Predicted, Rows } from "./interface.js";
import { Matrix } from "./matrix.js";
import { TagProfile, TagScorer } from "./tags.js";
import { dot, greatest, moves, range, sum } from "./vectors.js";

const POOR_LEVEL = 0.3; // a rating under this far up the scale is a poor one
const LEAST_LIFT = 0.3; // the log-odds that a history must add to an item, for a reason to speak of it
const LEAST_LIKENESS = 0.4; // the cosine to a cited item. A like of anything lifts the best known items a little
export const MOST_CAUSES = 200; // the history entries that a reason chooses among, which bounds its cost
export const SUPPOSED_LEVEL = 0.8; // of the like whose influence `discover` weighs: four stars of five

/** The tables' rows are the learned items, then one for any other item, then the terms. */
export function tableLength({ learned, tables, tags }: Contents): number {
  extent(tables, "constants", 0);
  if (!(learned && tables.constants.values()[3] >= 1e-3)) {
    throw new RangeError("the scorer needs learned items and a noise of at least 0.001");
  }
  return learned + 1 + tags.length;
}

/** Liked entries, and how far the user's vector moved by each of them and by the whole history. */
export type Effects = [entries: number[], each: Floats[], whole: Floats];

export abstract class LearnedScorer extends TagScorer {
  abstract readonly network: Head;
  override readonly scored = this.contents.learned;
  private readonly rowOfTerm = new Map(this.contents.tags.map((term, n) => [term, this.scored + 1 + n]));
  private learnedVectors?: Matrix;
  private rowOfNumber?: Int32Array;

  /** The tables' row for each of the term index's numbers, or -1. */
  get rowsOfTerms(): Int32Array {
    this.rowOfNumber ??= new Int32Array(this.termIndex.terms.map((term) => this.rowOfTerm.get(term) ?? -1));
    return this.rowOfNumber;
  }

  /** The tables' rows for an item's terms: a catalog row's, or else those that are remembered. */
  termRows(row: number, remembered: readonly string[] = []): number[] {
    if (!this.rowOfTerm.size) return [];
    if (row < 0) return [...new Set(remembered)].flatMap((term) => this.rowOfTerm.get(term) ?? []);
    const found: number[] = [];
    for (const number of this.termIndex.unit(row)[0]) {
      if (this.rowsOfTerms[number] >= 0) found.push(this.rowsOfTerms[number]);
    }
    return found;
  }

  /** The tables' row for a catalog row. Every unlearned item shares one. */
  tableRow(row: number): number {
    return row >= 0 && row < this.scored ? row : this.scored;
  }

  /** A catalog row's. */
  vector(row: number): Floats {
    return this.network.vector(this.tableRow(row));
  }

  /** Each learned item's vector times this one. */
  products(taste: Floats): Floats {
    this.learnedVectors ??= Matrix.ofRows(this.contents.tables.vectors, 0, this.scored);
    return this.learnedVectors.times(taste);
  }

  /** The learned items' mean bias, and their mean vector. */
  protected means(): [number, Floats] {
    const { network, scored } = this;
    return [
      sum(network.biases.subarray(0, scored)) / scored,
      network.meanVector(new Float32Array(scored).fill(1)),
    ];
  }

  /** By learned vectors, and by terms where either item has none. */
  override likeness(rows: Rows): (place: number) => Floats {
    const vectors = Array.from(rows, (row) => this.vector(row));
    const inverses = vectors.map((vector) => (dot(vector, vector) + 1e-12) ** -0.5);
    const mixed = rows.some((row) => row >= this.scored) && this.termIndex.terms.length > 0;
    const byTerms = mixed ? super.likeness(rows) : undefined;
    return (place) => {
      const line = byTerms?.(place) ?? new Float32Array(rows.length);
      for (let n = 0; n < rows.length; n++) {
        if (mixed && Math.max(rows[n], rows[place]) >= this.scored) continue;
        line[n] = dot(vectors[place], vectors[n]) * inverses[n] * inverses[place];
      }
      return line;
    };
  }

  /** How each item's vector, less the usual like's, moves the scores of the most liked items. */
  override leanings(count: number, watched: number): Floats[] {
    const popularity = this.contents.popularity.slice(0, this.scored).map((share) => share + 1e-6);
    const mostLiked = range(this.scored).sort((a, b) => popularity[b] - popularity[a] || a - b);
    const vectors = (rows: number[]) => rows.map((row) => this.vector(row));
    const usual = this.network.meanVector(popularity);
    return moves(vectors(range(Math.min(count, this.scored))), usual, vectors(mostLiked.slice(0, watched)));
  }
}

export abstract class LearnedProfile<S extends LearnedScorer> extends TagProfile<S> {
  /** The share of each entry that counts against its item's neighbours. */
  protected readonly aversion = this.aversions();
  private ownLearned?: [relevance: Floats, mean: number, span: number];
  private ownInputs?: Input[];
  private effects?: Effects;
  private predictor?: (row: number, relevance: number) => Predicted;

  /** The network's relevance, for the learned items. */
  protected abstract scoreLearned(): Floats;

  protected abstract findEffects(): Effects;

  /** What `Effects` are multiplied by to give an item's lift over the rest of the catalog. */
  protected abstract output(row: number, vector: Floats): Floats;

  protected abstract entryVector(entry: number): Floats;

  /** The learned items' relevance, its mean, and the span from there to their best. */
  protected get learned(): [relevance: Floats, mean: number, span: number] {
    if (!this.ownLearned) {
      const relevance = this.scoreLearned();
      const mean = sum(relevance) / relevance.length;
      this.ownLearned = [relevance, mean, Math.max(greatest(relevance) - mean, 1)];
    }
    return this.ownLearned;
  }

  /** How well each unlearned item's terms match the history's. A root, since most cosines are small. */
  protected match(): Floats {
    const match = this.cosines();
    for (let n = 0; n < match.length; n++) {
      const positive = (match[n] + Math.abs(match[n])) / 2; // a branch here would be guessed wrong half the time
      match[n] += Math.sqrt(positive) - positive;
    }
    return match;
  }

  /**
   * All of a dislike counts. A poor rating mostly shows what the user tries, which the network has learned to
   * read. So it counts only as far as poor ratings are the rule: by the fourth power of their share.
   */
  private aversions(): Floats {
    const { levels, rows, rated } = this.history;
    const limit = Math.min(POOR_LEVEL, this.scorer.contents.feedback.likeLevel);
    const poor = levels.map((level) => +(level < limit));
    const weights = this.faded.map((weight, n) => (rows[n] < 0 ? 0 : weight));
    const share = (dot(poor, weights) / Math.max(sum(weights), 1e-9)) ** 4;
    return poor.map((isPoor, n) => isPoor * (rated[n] ? share : 1));
  }

  /** The entries as rows of the tables. An unlearned item's terms share its weight. */
  protected get inputs(): Input[] {
    if (!this.ownInputs) {
      const [scorer, { rows, levels, remembered }] = [this.scorer, this.history];
      this.ownInputs = [];
      for (let entry = 0; entry < rows.length; entry++) {
        const own = rows[entry];
        const found = own >= 0 && own < scorer.scored ? [own] : scorer.termRows(own, remembered.get(entry));
        const [level, weight, aversion] = [
          levels[entry],
          this.faded[entry] / found.length,
          this.aversion[entry],
        ];
        for (const row of found) this.ownInputs.push({ entry, row, level, weight, aversion });
      }
    }
    return this.ownInputs;
  }

  override predict(rows: Rows): Predicted[] {
    this.predictor ??= this.scorer.network.predictor(this.inputs);
    const [predictor, [learned, mean]] = [this.predictor, this.learned];
    return Array.from(rows, (row) => {
      const relevance = row < 0 ? mean : (row < learned.length ? learned : this.relevance)[row];
      return predictor(this.scorer.tableRow(row), relevance);
    });
  }

  protected override findCause(row: number): Cause | undefined {
    return row < this.scorer.scored ? this.learnedCause(row) : super.findCause(row);
  }

  /** The liked item without which this one would fall furthest, if the two are also alike. */
  protected learnedCause(row: number): Cause | undefined {
    this.effects ??= this.findEffects();
    const [entries, each, whole] = this.effects;
    if (!entries.length) return undefined;
    const vector = this.scorer.vector(row);
    const output = this.output(row, vector);
    let [entry, most] = [-1, 0];
    for (let n = 0; n < entries.length; n++) {
      const gain = dot(output, each[n]);
      if (gain > most && this.history.rows[entries[n]] !== row) [entry, most] = [entries[n], gain];
    }
    if (entry < 0 || dot(output, whole) < LEAST_LIFT) return undefined;
    const cited = this.entryVector(entry);
    if (dot(cited, vector) >= LEAST_LIKENESS * Math.sqrt(dot(cited, cited) * dot(vector, vector))) {
      return { kind: "history", entry };
    }
    return entries.length > 1 ? { kind: "taste" } : undefined;
  }
}
