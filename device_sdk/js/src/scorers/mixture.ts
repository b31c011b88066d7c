/**
 * Mixing the lists of groups (the accounts, or the panel) by how well each explains a history.
 *
 * A group's values, scaled to sum to 1, are the chances that one of its likes falls on each item. A person is
 * taken to draw each like from some group, and their weights are the shares of their likes that each explains.
 */

import type { Contents } from "../format/contents.js";
import type { Group } from "../format/groups.js";
import type { Floats, History } from "./interface.js";
import { fadedWeights } from "./recency.js";
import { add, clipped, dot, products, range, sum } from "./vectors.js";

const STEPS = 8; // of expectation-maximization. More would fit a short history too closely
const PRIOR_LIKES = 0.3; // what the weights of an empty history count for, in likes
const UNLISTED = 0.5; // an item that a group leaves out gets this share of its popularity
const FLOOR = 0.01; // of the mean listed value, so that no like rules a group out
const LEAST_VALUE = 0.001;
const HEAD = 50; // A group is close to someone if so many of its first items hold enough of their likes:
const [CLOSE_SHARE, CLOSE_LIKES] = [0.4, 4]; // this share of them, or this many.

export class Mixture {
  private readonly rows: Int32Array;
  /** Each row's place in `rows`, or -1. */
  private readonly places: Int32Array;
  /** For each listed item, a line with each group's chance of it. */
  private readonly chances: Floats;
  private readonly prior: Float64Array;
  private readonly scale: number;

  /** `groups` must not be empty. `popularity` has an entry for every item. */
  constructor(
    private readonly groups: readonly Group[],
    popularity: Floats,
  ) {
    const places = new Int32Array(popularity.length).fill(-1);
    let [listed, total] = [0, 0];
    for (const { items, values } of groups) {
      for (let n = 0; n < items.length; n++) places[items[n]] = 0;
      [listed, total] = [listed + items.length, total + sum(values)];
    }
    const rows = new Int32Array(range(places.length).filter((row) => !places[row]));
    for (let place = 0; place < rows.length; place++) places[rows[place]] = place;

    const floor = FLOOR * Math.max(total / Math.max(listed, 1), LEAST_VALUE);
    const [chances, line] = [new Float32Array(rows.length * groups.length), new Float32Array(rows.length)];
    const sizes = Float64Array.from(groups, ({ size }) => clipped(size, 1, 1e9));
    const masses = sizes.map((size, column) => {
      const { items, values } = groups[column];
      const least = values.reduce((a, b) => Math.min(a, b), 1);
      for (let n = 0; n < rows.length; n++)
        line[n] = floor + UNLISTED * clipped(popularity[rows[n]], 0, least);
      for (let n = 0; n < items.length; n++) line[places[items[n]]] = floor + values[n];
      const total = sum(line) || 1;
      for (let n = 0; n < rows.length; n++) chances[n * groups.length + column] = line[n] / total;
      return size * total;
    });
    [this.rows, this.places, this.chances] = [rows, places, chances];
    // With these weights the mixture is the plain mean of the values over every member.
    const mass = sum(masses);
    this.prior = masses.map((each) => each / mass);
    this.scale = mass / sum(sizes);
  }

  /** One positive weight for each group, summing to 1. */
  weightsFor(history: History, contents: Contents): Float64Array {
    const [{ prior }, { likeLevel }] = [this, contents.feedback];
    const weights = fadedWeights(history, contents.settings.halfLifeDays);
    const likes: [chances: Floats, votes: number][] = [];
    const blame = new Float64Array(prior.length);
    let known = 1;
    history.rows.forEach((row, entry) => {
      if (row < 0 || this.places[row] < 0) return;
      const [level, weight, start] = [history.levels[entry], weights[entry], this.places[row] * prior.length];
      const chances = this.chances.subarray(start, start + prior.length);
      known += weight;
      if (level >= likeLevel) likes.push([chances, weight]);
      // A group is blamed by how many times likelier than usual it is to like what was disliked.
      else if (level < 0.5) add(blame, chances, (weight * (1 - 2 * level)) / dot(chances, prior));
    });
    // EM for mixture weights under a Dirichlet prior (Dempster et al., 1977):
    // π_g ← Σ_i w_i π_g p_g(i) / Σ_h π_h p_h(i) + α_g
    const [mix, explained] = [prior.slice(), prior.slice()];
    for (let step = 0; step < STEPS; step++) {
      explained.fill(0);
      for (const like of likes) add(explained, like[0], like[1] / dot(like[0], mix));
      for (let n = 0; n < mix.length; n++) mix[n] = mix[n] * explained[n] + PRIOR_LIKES * prior[n];
    }
    for (let n = 0; n < mix.length; n++) mix[n] /= (1 + blame[n] / known) ** 2;
    const total = sum(mix);
    return mix.map((each) => each / total);
  }

  /** Whether each group is close to someone who likes these rows. */
  close(liked: ReadonlySet<number>): boolean[] {
    const enough = Math.max(Math.min(CLOSE_SHARE * liked.size, CLOSE_LIKES), 1);
    return this.groups.map(
      ({ items }) => items.subarray(0, HEAD).filter((row) => liked.has(row)).length >= enough,
    );
  }

  /** Whether these are not the weights of an empty history. */
  moved(weights: ArrayLike<number>): boolean {
    return this.prior.some((usual, n) => Math.abs(weights[n] - usual) > 1e-6);
  }

  /** Of the groups that list this item, the one that adds the most to its place in the mixture. */
  favourer(weights: ArrayLike<number>, row: number): number | undefined {
    let [best, most]: [number | undefined, number] = [undefined, 0];
    this.groups.forEach(({ items, values }, n) => {
      const place = items.indexOf(row);
      const share = place < 0 ? 0 : (weights[n] * (values[place] + 1e-9)) / (sum(values) + 1e-9);
      if (share > most) [best, most] = [n, share];
    });
    return best;
  }

  /** The catalog rows that any group lists, in rising order and not to be written to, and their mixed values. */
  scores(weights: ArrayLike<number>): [rows: Int32Array, values: Floats] {
    return [
      this.rows,
      products(
        this.chances,
        this.prior.map((_, n) => weights[n] * this.scale),
      ),
    ];
  }
}
