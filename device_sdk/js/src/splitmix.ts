/** SplitMix64 (Steele, Lea and Flood, 2014): small enough to port, so every language draws the same page. */

// Not `BigInt.asUintN`, which can give a negative number in QuickJS.
const wrapped = (value: bigint): bigint => value & 0xffffffffffffffffn;

export class Random {
  private state: bigint | undefined;

  /** A seed past 2^53 must be a bigint. Throws a RangeError unless it is a whole number or absent. */
  constructor(seed?: number | bigint | null) {
    if (seed == null) return;
    if (typeof seed !== "bigint" && !Number.isInteger(seed)) {
      throw new RangeError(`seed must be a whole number, not ${String(seed)}`);
    }
    this.state = wrapped(BigInt(seed));
  }

  /** A number in [0, 1), from the top 53 bits of the next output. */
  uniform(): number {
    if (this.state === undefined) return Math.random(); // it only varies a page, and guards no secret
    this.state = wrapped(this.state + 0x9e3779b97f4a7c15n);
    let z = wrapped((this.state ^ (this.state >> 30n)) * 0xbf58476d1ce4e5b9n);
    z = wrapped((z ^ (z >> 27n)) * 0x94d049bb133111ebn);
    return Number((z ^ (z >> 31n)) >> 11n) / 2 ** 53;
  }

  /** A whole number in [0, count). */
  below(count: number): number {
    return Math.floor(this.uniform() * count);
  }

  /** An index, with a chance in proportion to its weight. */
  weighted(weights: readonly number[] | Float32Array | Float64Array): number {
    let total = 0;
    for (const weight of weights) total += weight;
    let rest = this.uniform() * total;
    for (let index = 0; index < weights.length; index++) {
      rest -= weights[index];
      if (rest < 0) return index;
    }
    return weights.length - 1;
  }
}
