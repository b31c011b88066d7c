/**
 * The "metacf" scorer's set encoder (Zaheer et al., 2017). The history's item vectors are summed, and a small
 * network turns the sums into one vector to multiply every item's by.
 */

import { extent, Head, headShapes, type Input, type Shapes, type Tables } from "./head.js";
import type { Floats } from "./interface.js";
import { Matrix } from "./matrix.js";
import { Tally } from "./tally.js";

const SIZE_TERMS = 4; // inputs of the encoder that describe the history as a whole

export function networkShapes(tables: Tables, rows: number): Shapes {
  const [width, hidden] = [extent(tables, "vectors", 1), extent(tables, "encoder_in", 1)];
  return {
    ...headShapes(tables, rows),
    gains: [rows],
    encoder_in: [2 * width + SIZE_TERMS, hidden],
    encoder_out: [hidden, width + 2],
    encoder_gate: [SIZE_TERMS, 2 * width],
    encoder_bias: [width + 2],
  };
}

export class Network extends Head {
  private readonly gains = this.tables.gains.values();
  private readonly first = Matrix.of(this.tables.encoder_in);
  private readonly last = Matrix.of(this.tables.encoder_out);
  private readonly gate = Matrix.of(this.tables.encoder_gate);
  private readonly bias = this.tables.encoder_bias.values();
  private readonly state = new Float32Array(2 * this.width + SIZE_TERMS);

  /** Its channels are interest, opinion and aversion. */
  tally(): Tally {
    return new Tally(3, this.width);
  }

  count(tally: Tally, { row, level, weight, aversion }: Omit<Input, "entry">, sign = 1): Tally {
    const [vector, gain, interest] = [this.vector(row), this.gains[row], weight * (1 - aversion)];
    for (let n = 0; n < vector.length; n++) vector[n] *= gain;
    return tally.add(vector, [interest, interest * this.opinion(level), weight * aversion], sign);
  }

  /** The user's vector: a level, a weight for the items' biases, and then the taste. */
  encode({ totals, sums }: Tally): Floats {
    const { width, state, bias } = this;
    const size = Math.log1p(totals[0]) / 2 - 1.5;
    const terms = [1, size, size * size, totals[1] / (totals[0] + 2)];
    const [toward, away] = [1 / Math.sqrt(totals[0] + 1), this.aversion / Math.sqrt(totals[2] + 1)];
    for (let n = 0; n < 2 * width; n++) state[n] = sums[n] * toward;
    state.set(terms, 2 * width);
    const hidden = this.first.times(state);
    for (let n = 0; n < hidden.length; n++) hidden[n] = Math.max(hidden[n], 0);
    const [user, gates] = [this.last.times(hidden), this.gate.times(terms)];
    for (let n = 0; n < user.length; n++) user[n] += bias[n];
    for (let n = 0; n < width; n++) {
      user[2 + n] += gates[n] * state[n] + gates[width + n] * state[width + n] - away * sums[2 * width + n];
    }
    return user;
  }
}
