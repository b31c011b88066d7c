/**
 * Predictions, for every trained kind of scorer: a rating model, and a head that calibrates it.
 *
 * Ratings come from a Gaussian factor model (Mnih and Salakhutdinov, 2007), whose posterior is solved for this
 * history. The head turns that and the item's relevance into a probability, a rating and its spread.
 */

import type { Contents } from "../format/contents.js";
import type { Table } from "../format/tables.js";
import type { Floats, Predicted } from "./interface.js";
import { Matrix } from "./matrix.js";
import { add, clipped, dot, zeros } from "./vectors.js";

export type Tables = Contents["tables"];
export type Shapes = Record<string, number[]>;

const FEATURES = 12; // inputs of the head, about an item and the history
// So that a hostile bundle cannot make a page slow.
const MAX_FACTORS = 128;
const MAX_WIDTH = 1024;

/** A table's length along an axis. Throws a RangeError unless it has one, from `least` to `most`. */
export function extent(tables: Tables, name: string, axis: number, least = 0, most = Infinity): number {
  const length = tables[name]?.shape[axis];
  if (!(length >= least && length <= most))
    throw new RangeError(`the table ${name} is missing or past a limit`);
  return length;
}

export function headShapes(tables: Tables, rows: number): Shapes {
  const hidden = extent(tables, "head_in", 1);
  return {
    vectors: [rows, extent(tables, "vectors", 1, 1, MAX_WIDTH)],
    biases: [rows],
    traits: [rows, extent(tables, "traits", 1, 1, MAX_FACTORS)],
    facts: [rows, 3],
    constants: [4],
    head_in: [FEATURES, hidden],
    head_bias: [hidden],
    head_out: [hidden, 3],
    head_skip: [FEATURES + 1, 3],
  };
}

/**
 * One row of the tables as a history has it. `level` runs from 0 to 1, and `weight` says how much it counts.
 * `aversion` is the share of that which counts against the item's neighbours, and not as interest in them.
 */
export interface Input {
  readonly entry: number;
  readonly row: number;
  readonly level: number;
  readonly weight: number;
  readonly aversion: number;
}

export function rowOf({ stored, shape, scale }: Table, row: number): Floats {
  const values = zeros(shape[1]);
  for (let n = 0; n < values.length; n++) values[n] = stored[row * values.length + n] * scale;
  return values;
}

/** tanh(x · in + bias) · out + [x, 1] · skip, with the four tables whose names start with `prefix`. */
export function smallNetwork(tables: Tables, prefix: string): (features: number[]) => Floats {
  const [first, last, skip] = ["in", "out", "skip"].map((name) => Matrix.of(tables[prefix + name]));
  const bias = tables[`${prefix}bias`].values();
  return (features) => {
    const hidden = first.times(features);
    for (let n = 0; n < hidden.length; n++) hidden[n] = Math.tanh(hidden[n] + bias[n]);
    const outputs = last.times(hidden);
    add(outputs, skip.times([...features, 1]), 1);
    return outputs;
  };
}

export class Head {
  readonly width: number;
  readonly biases: Floats;
  /** Scales a dislike. */
  protected readonly aversion: number;
  private readonly centre: number;
  private readonly stretch: number;
  /** The variance of an opinion. */
  private readonly noise: number;
  private readonly head: (features: number[]) => Floats;

  constructor(protected readonly tables: Tables) {
    [this.centre, this.stretch, this.aversion, this.noise] = tables.constants.values();
    this.width = tables.vectors.shape[1];
    this.biases = tables.biases.values();
    this.head = smallNetwork(tables, "head_");
  }

  opinion(level: number): number {
    return (level - this.centre) * this.stretch;
  }

  vector(row: number): Floats {
    return rowOf(this.tables.vectors, row);
  }

  /** Adds `factor` times a row's vector to `total`. */
  addVector(total: Floats, row: number, factor: number): void {
    const { stored, scale } = this.tables.vectors;
    for (let n = 0, at = row * total.length; n < total.length; n++)
      total[n] += factor * scale * stored[at + n];
  }

  /** The mean vector of the first rows, by their weights. */
  meanVector(weights: Floats): Floats {
    const [{ stored, scale }, width] = [this.tables.vectors, this.width];
    const sums = new Float64Array(width);
    let total = 0;
    for (let row = 0; row < weights.length; total += weights[row++]) {
      const weight = weights[row];
      for (let n = 0; n < width; n++) sums[n] += weight * stored[row * width + n];
    }
    return Float32Array.from(sums, (each) => (each * scale) / total);
  }

  /**
   * Gives this history's prediction for a row of the tables that has this relevance.
   *
   * With traits T, weights W and surprises s, the taste's posterior has the covariance Σ = (TᵀWT / noise + I)⁻¹
   * and the mean ΣTᵀWs / noise. The small numbers added to sums are priors, which steady a short history, and
   * the others bring each feature to about ±1.
   */
  predictor(inputs: readonly Input[]): (row: number, relevance: number) => Predicted {
    const [{ traits, facts }, noise] = [this.tables, this.noise];
    const size = traits.shape[1];
    const [precision, evidence] = [new Float64Array(size * size), new Float64Array(size)];
    const read = inputs.map(({ row, level, weight }) => {
      const [own, opinion] = [rowOf(traits, row), this.opinion(level)];
      const surprise = opinion - facts.stored[3 * row] * facts.scale;
      for (let i = 0; i < size; i++) {
        const weighted = (own[i] * weight) / noise;
        evidence[i] += weighted * surprise;
        for (let j = 0; j <= i; j++) precision[i * size + j] += weighted * own[j];
      }
      return { own, weight, opinion, surprise };
    });
    const solve = solver(precision, size);
    const taste = solve(evidence);
    let [count, opinions, surprises, misfit, spread, sign] = [0, 0, 0, 0, 0, 0];
    for (const { own, weight, opinion, surprise } of read) {
      count += weight;
      opinions += weight * opinion;
      surprises += weight * surprise;
      misfit += weight * (surprise - dot(own, taste)) ** 2;
      spread += weight * opinion ** 2;
      sign += weight * Math.sign(opinion);
    }
    const ofHistory = [
      Math.log1p(count) / 2 - 1.5,
      opinions / (count + 2),
      surprises / (count + 2),
      Math.log((misfit + 5 * noise) / (count + 5) / noise),
      Math.sqrt((spread + 1) / (count + 2)),
      sign / (count + 2),
    ];
    return (row, relevance) => {
      const [own, [usual, disagreement, support]] = [rowOf(traits, row), rowOf(facts, row)];
      const doubt = Math.sqrt(Math.max(dot(own, solve(own)), 0) + 1e-4);
      const ofItem = [
        usual + dot(own, taste),
        doubt,
        usual,
        disagreement,
        support,
        clipped(relevance / 4 + 1, -3, 3),
      ];
      const [logOdds, level, logSd] = this.head(ofItem.concat(ofHistory));
      return [logOdds, level, logSd];
    };
  }
}

/** Solves (A + I) x = b by Cholesky's factors, which take the place of `lower`, the lower half of A. */
function solver(lower: Float64Array, size: number): (b: ArrayLike<number>) => Float64Array {
  for (let i = 0; i < size; i++) {
    for (let j = 0; j <= i; j++) {
      let rest = lower[i * size + j];
      for (let k = 0; k < j; k++) rest -= lower[i * size + k] * lower[j * size + k];
      lower[i * size + j] = j < i ? rest / lower[j * size + j] : Math.sqrt(Math.max(rest, 0) + 1);
    }
  }
  return (b) => {
    const x = new Float64Array(b);
    for (let i = 0; i < size; i++) {
      for (let k = 0; k < i; k++) x[i] -= lower[i * size + k] * x[k];
      x[i] /= lower[i * size + i];
    }
    for (let i = size - 1; i >= 0; i--) {
      x[i] /= lower[i * size + i];
      for (let k = 0; k < i; k++) x[k] -= lower[i * size + k] * x[i];
    }
    return x;
  };
}
