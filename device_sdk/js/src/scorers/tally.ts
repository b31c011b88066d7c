/** What both encoders read of a history: its items' vectors, summed with several sets of shares. */

import type { Floats } from "./interface.js";

export class Tally {
  /** Of each channel's shares. */
  readonly totals: Float64Array;
  /** Each channel's sum of vectors, one after another. */
  readonly sums: Float64Array;

  constructor(channels: number, width: number) {
    this.totals = new Float64Array(channels);
    this.sums = new Float64Array(channels * width);
  }

  /** Counts a vector in each channel by its share. With a `sign` of -1, it takes one back. */
  add(vector: Floats, shares: ArrayLike<number>, sign = 1): this {
    const { totals, sums } = this;
    const width = vector.length;
    for (let channel = 0; channel < totals.length; channel++) {
      const share = sign * shares[channel];
      if (share === 0) continue;
      totals[channel] += share;
      for (let n = 0, at = channel * width; n < width; n++) sums[at + n] += share * vector[n];
    }
    return this;
  }

  /** Starts again from another tally. */
  reset(to: Tally): this {
    this.totals.set(to.totals);
    this.sums.set(to.sums);
    return this;
  }
}
