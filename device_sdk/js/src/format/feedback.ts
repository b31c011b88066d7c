/**
 * What a rating or an action says, in the same terms on the server and on the device.
 *
 * Every event becomes a *level* and a *weight*. The level is the place on the rating scale, from 0 (the
 * bottom) to 1 (the top). The weight is how much the event counts: 1 for a rating or a click.
 */

import { demand, isNumber, isRecord, type Json } from "./text.js";

export const DEFAULT_ACTIONS: ReadonlyMap<string, number> = new Map([
  ["view", 0.3],
  ["click", 1],
  ["like", 1.5],
  ["purchase", 2],
  ["dislike", -1.5],
]);
const COUNT_WEIGHTS = [0.25, 2]; // the least and the most that a play count can weigh
const ROUNDING = 1e-6; // a rating exactly at the threshold is liked, in single precision too

/** The rating scale and the actions' weights. An action with a negative weight is a dislike. */
export class Feedback {
  /** What the server learned from. Without stars, the scale only serves apps that record a rating anyway. */
  readonly kind: "stars" | "counts" | "clicks";
  readonly low: number;
  readonly high: number;
  /** The lowest liked rating. */
  readonly like: number;
  readonly actions: ReadonlyMap<string, number>;
  /** The count that weighs 1. */
  readonly typicalCount: number;
  /** An event is liked when its level is at least this. */
  readonly likeLevel: number;
  /** The level of mild interest: just inside "liked". */
  readonly clickLevel: number;
  private readonly inLowerCase: ReadonlyMap<string, number>;

  /** From a manifest's `feedback`. Throws unless it is sound. */
  constructor({ kind = "clicks", low = 1, high = 5, like = 3.8, actions, typical_count = 1 }: Json = {}) {
    demand(["stars", "counts", "clicks"].includes(kind), `unknown kind of feedback '${kind}'`);
    demand(actions === undefined || isRecord(actions), "the actions have no names");
    this.actions = actions ? new Map(Object.entries(actions)) : DEFAULT_ACTIONS;
    demand(
      [low, high, like, typical_count, ...this.actions.values()].every(
        (n) => isNumber(n) && Math.abs(n) < 1e15,
      ),
      "the scale and the actions' weights must be finite numbers",
    );
    demand(
      low < like && like <= high,
      `the lowest liked rating, ${like}, is off the scale of ${low} to ${high}`,
    );
    demand(typical_count > 0, "the typical count must be positive");
    this.kind = kind;
    this.low = low;
    this.high = high;
    this.like = like;
    this.typicalCount = typical_count;
    this.likeLevel = (like - low) / (high - low) - ROUNDING;
    this.clickLevel = Math.min(1, this.likeLevel + 0.05);
    const all = new Map([...DEFAULT_ACTIONS, ...this.actions]);
    this.inLowerCase = new Map([...all].map(([name, weight]) => [name.toLowerCase(), weight]));
  }

  /** Level and weight of an action, in any letter case. One that is not named weighs nothing. */
  ofAction(action: string): [level: number, weight: number] {
    const weight = this.actions.get(action) ?? this.inLowerCase.get(action.toLowerCase()) ?? 0;
    return weight < 0 ? [0, -weight] : [weight > 1 ? 1 : this.clickLevel, weight];
  }

  /** Level and weight of a rating or a count. One off the scale is clipped. */
  ofRating(rating: number): [level: number, weight: number] {
    if (this.kind === "counts") {
      const weight = Math.log1p(Math.max(rating, 0)) / Math.log1p(this.typicalCount);
      return [this.clickLevel, Math.min(Math.max(weight, COUNT_WEIGHTS[0]), COUNT_WEIGHTS[1])];
    }
    return [Math.min(Math.max((rating - this.low) / (this.high - this.low), 0), 1), 1];
  }
}
