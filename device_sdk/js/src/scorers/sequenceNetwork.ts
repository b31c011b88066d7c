/**
 * The "sequence" scorer's encoder. The history's item vectors are summed several times, each sum fading at its
 * own rate: by visits, or by the clock. A gated direct path and one hidden layer turn the sums into the user's
 * vector. So it is a linear recurrent model (Orvieto et al., 2023) with fixed rates.
 */

import { extent, Head, headShapes, type Shapes, smallNetwork, type Tables } from "./head.js";
import type { Floats } from "./interface.js";
import { Matrix } from "./matrix.js";
import { repeatShapes } from "./repeats.js";
import { Tally } from "./tally.js";
import { dot, halved } from "./vectors.js";
import type { VisitEvent } from "./visits.js";

const GAPS = [60, 3600, 86_400, 2_592_000]; // half-lives of the terms that say how long it has been
const LONGEST_LAG = 16; // half-lives. Older trends are read as this old, the oldest that training shows
const TERMS = 11; // four describe the history as a whole, and seven the moment
/** The user's vector starts with a level, and weights for the bias and the three trends. */
export const LEADING = 5;
/** The sum in which each event counts by how it was rated. */
export const OPINION = 1;
const MAX_SUMS = 16;
const EPSILON = 1e-3; // in a root mean square, so that a vector of zeros stays one

export function sequenceShapes(tables: Tables, rows: number): Shapes {
  const [width, hidden] = [extent(tables, "vectors", 1), extent(tables, "encoder_in", 1)];
  const sums = extent(tables, "decays", 0, OPINION + 1, MAX_SUMS);
  if (tables.decays.values().some((rate) => rate < 0)) throw new RangeError("no sum may grow with age");
  return {
    ...headShapes(tables, rows),
    ...repeatShapes(tables, rows),
    decays: [sums, 2],
    encoder_in: [sums * width + TERMS, hidden],
    encoder_out: [hidden, LEADING + width],
    encoder_gate: [TERMS, sums * width],
    encoder_bias: [TERMS, LEADING + width],
    encoder_scale: [width],
  };
}

/** Divides a vector by its root mean square (Zhang and Sennrich, 2019), in place. */
export function normalize(vector: Floats): Floats {
  const factor = 1 / Math.sqrt(dot(vector, vector) / vector.length + EPSILON);
  for (let n = 0; n < vector.length; n++) vector[n] *= factor;
  return vector;
}

/** From the seconds since the last event and the trends' lag. Either may be NaN. */
export function contextTerms(gap: number, lag: number): number[] {
  const ofLag = [lag * 0 + 1, Math.log1p(Math.min(lag, LONGEST_LAG)) / 2];
  return [gap * 0 + 1, ...GAPS.map((halfLife) => halved(gap / halfLife)), ...ofLag].map((term) => term || 0);
}

export class SequenceNetwork extends Head {
  readonly sums = this.tables.decays.shape[0];
  /** The log-odds that an item comes again, from its `repeatFeatures`. */
  readonly repeatOdds = smallNetwork(this.tables, "repeat_");
  private readonly decays = this.tables.decays.values();
  private readonly first = Matrix.of(this.tables.encoder_in);
  private readonly last = Matrix.of(this.tables.encoder_out);
  private readonly gate = Matrix.of(this.tables.encoder_gate);
  private readonly bias = Matrix.of(this.tables.encoder_bias);
  private readonly scale = this.tables.encoder_scale.values();
  private readonly state = new Float32Array(this.sums * this.width + TERMS);

  /** Its channels are the sums, and then aversion. */
  tally(): Tally {
    return new Tally(this.sums + 1, this.width);
  }

  /** Adds an event's share of each channel. In sum c it is w × 2^(−(a_c × visits behind + b_c × age)). */
  addShares(shares: number[], { weight, behind, age }: VisitEvent, level: number, aversion: number): void {
    const { decays, sums } = this;
    for (let c = 0; c < sums; c++) {
      const faded = weight * halved(Math.min(decays[2 * c] * behind + decays[2 * c + 1] * age, 60));
      shares[c] += faded * (1 - aversion) * (c === OPINION ? this.opinion(level) : 1);
      if (c === 0) shares[sums] += faded * aversion;
    }
  }

  /** The user's vector, from a tally of normalized vectors. */
  encode({ totals, sums }: Tally, context: number[]): Floats {
    const { width, state, scale } = this;
    const [count, end] = [Math.max(totals[0], 0), this.sums * width];
    const damping = (c: number) => 1 / Math.sqrt(4 * Math.max(totals[c === OPINION ? 0 : c], 0) + 4);
    for (let c = 0; c < this.sums; c++) {
      const factor = damping(c);
      for (let n = c * width, last = n + width; n < last; n++) state[n] = sums[n] * factor;
    }
    const size = Math.log1p(count) / 2 - 1.5;
    const terms = [1, size, size * size, totals[OPINION] / (count + 2), ...context];
    state.set(terms, end);
    const hidden = this.first.times(state);
    for (let n = 0; n < hidden.length; n++) hidden[n] = (hidden[n] + Math.abs(hidden[n])) / 2; // ReLU
    const [user, bias, gates] = [this.last.times(hidden), this.bias.times(terms), this.gate.times(terms)];
    for (let n = 0; n < user.length; n++) user[n] += bias[n];
    const [taste, away] = [user.subarray(LEADING), this.aversion * damping(this.sums)];
    for (let start = 0; start < end; start += width) {
      for (let n = 0; n < width; n++) taste[n] += gates[start + n] * state[start + n];
    }
    normalize(taste);
    for (let n = 0; n < width; n++) taste[n] = taste[n] * scale[n] - away * sums[end + n];
    return user;
  }
}
