/**
 * What the two networks share: item vectors, dislikes, reasons, and the head that predicts ratings. No trainer
 * writes these scorers any more. They stay so that stored bundles rank.
 */

import type { Contents } from "../../format/contents.js";
import { solver } from "../cholesky.js";
import type { Cause, Floats, Predicted, Rows } from "../interface.js";
import { extent, type Shapes } from "../shapes.js";
import { TagProfile, TagScorer } from "../tags.js";
import { add, clipped, dot, greatest, range, sum, times } from "../vectors.js";

const [MAX_FACTORS, MAX_WIDTH] = [128, 1024]; // These keep a hostile bundle from making a page slow.
const HEAD_FEATURES = 12;
const POOR_LEVEL = 0.3; // A rating under this far up the scale is a poor one.
const LEAST_LIFT = 0.3; // A reason speaks of the history only if that adds these log-odds to the item.
const LEAST_LIKENESS = 0.4; // It cites a like only if the two have this cosine.

/** The tables' rows are the learned items, then one for any other item, then the terms. */
export abstract class LearnedScorer extends TagScorer {
  readonly learned = this.contents.learned;
  readonly tables = Object.fromEntries(
    Object.entries(this.contents.tables).map(([name, table]) => [name, table.values()]),
  );
  readonly width = this.contents.tables.vectors.shape[1];
  private ownRowOfTerm?: Map<number, number>;

  static shapes(contents: Contents): Shapes {
    const [rows, hidden] = [contents.learned + 1 + contents.tags.length, extent(contents, "head_in", 1)];
    if (!(contents.learned && contents.tables.constants?.values()[3] >= 1e-3)) {
      throw new RangeError("the scorer needs learned items and a noise of at least 0.001");
    }
    return {
      vectors: [rows, extent(contents, "vectors", 1, 1, MAX_WIDTH)],
      biases: [rows],
      traits: [rows, extent(contents, "traits", 1, 1, MAX_FACTORS)],
      facts: [rows, 3],
      constants: [4],
      head_in: [HEAD_FEATURES, hidden],
      head_bias: [hidden],
      head_out: [hidden, 3],
      head_skip: [HEAD_FEATURES + 1, 3],
    };
  }

  /** The tables' row for each of the term index's numbers that has one. */
  get rowOfTerm(): Map<number, number> {
    this.ownRowOfTerm ??= new Map(
      this.contents.tags.map((term, n) => [this.termIndex.find(term), this.learned + 1 + n]),
    );
    this.ownRowOfTerm.delete(-1);
    return this.ownRowOfTerm;
  }

  tableRow(row: number): number {
    return row >= 0 && row < this.learned ? row : this.learned;
  }

  /** A row of a table. */
  line(name: string, row: number): Floats {
    const width = this.contents.tables[name].shape[1];
    return this.tables[name].subarray(row * width, (row + 1) * width);
  }

  /** The small network whose four tables start with `name`. */
  layers(name: string, features: number[]): Floats {
    const [first, bias, last, skip] = ["in", "bias", "out", "skip"].map(
      (each) => this.tables[`${name}_${each}`],
    );
    const outputs = times([...features, 1], skip);
    const hidden = times(features, first).map((value, n) => Math.tanh(value + bias[n]));
    add(outputs, times(hidden, last, outputs.length), 1);
    return outputs;
  }

  /** By learned vectors, and by terms where either item has none. */
  override likeness(others: Rows): (row: number) => Floats {
    const unit = (row: number) => {
      const vector = this.line("vectors", this.tableRow(row));
      const scale = (dot(vector, vector) + 1e-12) ** -0.5;
      return vector.map((value) => value * scale);
    };
    const [theirs, last] = [Array.from(others, unit), Math.max(...others)];
    return (row) => {
      const line =
        Math.max(row, last) < this.learned ? new Float32Array(others.length) : super.likeness(others)(row);
      const ours = unit(row);
      return line.map((byTerms, n) =>
        Math.max(row, others[n]) < this.learned ? dot(ours, theirs[n]) : byTerms,
      );
    };
  }
}

export abstract class LearnedProfile<S extends LearnedScorer> extends TagProfile<S> {
  protected readonly opinions = this.history.levels.map(
    (level) => (level - this.scorer.tables.constants[0]) * this.scorer.tables.constants[1],
  );
  protected readonly aversion = this.aversions();
  /** The history as rows of the tables. An unlearned item is read as its terms, which share its weight. */
  protected readonly inputs = Array.from(this.history.rows).flatMap((own, entry) => {
    const rows = own >= 0 && own < this.scorer.learned ? [own] : this.termRows(entry);
    return rows.map((row) => ({ entry, row, weight: this.faded[entry] / rows.length }));
  });
  /** The network's relevance, for the learned items. */
  protected abstract readonly learned: Floats;

  private termRows(entry: number): number[] {
    const { scorer, history } = this;
    if (history.rows[entry] >= 0) {
      return Array.from(scorer.termIndex.unit(history.rows[entry])[0]).flatMap(
        (number) => scorer.rowOfTerm.get(number) ?? [],
      );
    }
    const places = [...new Set(history.remembered.get(entry))].map((tag) =>
      scorer.contents.tags.indexOf(tag),
    );
    return places.flatMap((place) => (place < 0 ? [] : scorer.learned + 1 + place));
  }

  /** The learned items' mean relevance, and the span from there to their best. */
  protected meanAndSpan(): [mean: number, span: number] {
    const mean = sum(this.learned) / this.learned.length;
    return [mean, Math.max(greatest(this.learned) - mean, 1)];
  }

  protected get matchesTerms(): boolean {
    return this.scorer.learned < this.scorer.items && !!this.termVector;
  }

  /** Each item's cosine with the history's terms, or its root if it is positive. */
  protected match(): Floats {
    return this.cosines().map((cosine) => (cosine > 0 ? Math.sqrt(cosine) : cosine));
  }

  /**
   * The share of each entry that counts against its item's neighbours. All of a dislike does. A poor rating
   * counts by the fourth power of the poor ratings' share.
   */
  private aversions(): Floats {
    const { levels, rows, rated } = this.history;
    const limit = Math.min(POOR_LEVEL, this.scorer.contents.feedback.likeLevel);
    const poor = levels.map((level) => +(level < limit));
    const weights = this.faded.map((weight, n) => (rows[n] < 0 ? 0 : weight));
    const share = (dot(poor, weights) / Math.max(sum(weights), 1e-9)) ** 4;
    return poor.map((isPoor, n) => isPoor * (rated[n] ? share : 1));
  }

  /** A Gaussian factor model's posterior (Mnih and Salakhutdinov, 2007), calibrated by the head. */
  override predict(rows: Rows): Predicted[] {
    const { scorer, inputs } = this;
    const [noise, size] = [scorer.tables.constants[3], scorer.contents.tables.traits.shape[1]];
    const [precision, evidence] = [new Float64Array(size * size), new Float64Array(size)];
    const read = inputs.map(({ entry, row, weight }) => {
      const [traits, opinion] = [scorer.line("traits", row), this.opinions[entry]];
      const surprise = opinion - scorer.line("facts", row)[0];
      add(evidence, traits, (weight * surprise) / noise);
      for (let n = 0; n < size; n++) add(precision, traits, (traits[n] * weight) / noise, n * size);
      return { traits, weight, opinion, surprise };
    });
    const total = (of: (each: (typeof read)[number]) => number) =>
      read.reduce((before, each) => before + each.weight * of(each), 0);
    const [solve, count, [mean]] = [solver(precision, size), total(() => 1), this.meanAndSpan()];
    const taste = solve(evidence);
    const ofHistory = [
      Math.log1p(count) / 2 - 1.5,
      total((each) => each.opinion) / (count + 2),
      total((each) => each.surprise) / (count + 2),
      Math.log(
        (total((each) => (each.surprise - dot(each.traits, taste)) ** 2) + 5 * noise) / (count + 5) / noise,
      ),
      Math.sqrt((total((each) => each.opinion ** 2) + 1) / (count + 2)),
      total((each) => Math.sign(each.opinion)) / (count + 2),
    ];
    return Array.from(rows, (row) => {
      const [traits, facts] = ["traits", "facts"].map((name) => scorer.line(name, scorer.tableRow(row)));
      const relevance = row < 0 ? mean : (this.learned[row] ?? this.relevance[row]);
      const doubt = Math.sqrt(Math.max(dot(traits, solve(traits)), 0) + 1e-4);
      const ofItem = [facts[0] + dot(traits, taste), doubt, ...facts, clipped(relevance / 4 + 1, -3, 3)];
      return Array.from(scorer.layers("head", ofItem.concat(ofHistory))) as Predicted;
    });
  }

  /** A learned item that the history lifts cites the like that is most like it. */
  protected override findCause(row: number): Cause | undefined {
    const { scorer, learned, pulls } = this;
    if (row >= scorer.learned) return super.findCause(row);
    const [usual, rows] = [scorer.baseline.subarray(0, scorer.learned), this.history.rows];
    if (learned[row] - usual[row] < (sum(learned) - sum(usual)) / usual.length + LEAST_LIFT) return undefined;
    const entries = range(rows.length).filter((entry) => pulls[entry] > 0 && rows[entry] >= 0);
    const liked = entries.map((entry) => rows[entry]);
    const alike = scorer
      .likeness(liked)(row)
      .map((cosine, n) => (liked[n] === row ? 0 : cosine));
    const most = greatest(alike);
    if (most >= LEAST_LIKENESS) return { kind: "history", entry: entries[alike.indexOf(most)] };
    return entries.length > 1 ? { kind: "taste" } : undefined;
  }
}
