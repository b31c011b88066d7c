/** What every kind of scorer takes and gives. Modes, reasons, variety, `ask` and `discover` use only this. */

import type { Contents } from "../format/contents.js";

export type Floats = Float32Array;
export type Rows = readonly number[] | Int32Array;

/**
 * An item's relevance to anyone at all is most of its relevance to a fan of any one item. `similarity` takes
 * this much of it away: all of it would leave the obscure on top.
 */
export const POPULARITY_DISCOUNT = 0.6;

/**
 * What a user did, up to `now`. Times are in seconds since 1970, and NaN where there is none.
 *
 * There is an *entry* for each item. `rows` (-1 outside the catalog), `levels`, `weights`, `rated` (0 or 1)
 * and `times` have the opinion that stands, and the item's latest time. `remembered` has the tags of the
 * entries outside the catalog. The `event` arrays are in the order of recording and have every repeat: each
 * event's entry, its weight if it is a like or else 0, and its time.
 */
export interface History {
  readonly rows: Int32Array;
  readonly levels: Float32Array;
  readonly weights: Float32Array;
  readonly rated: Uint8Array;
  readonly times: Float64Array;
  readonly remembered: ReadonlyMap<number, readonly string[]>;
  readonly eventEntries: Int32Array;
  readonly eventWeights: Float64Array;
  readonly eventTimes: Float64Array;
  readonly now: number;
}

export function emptyHistory(now = -Infinity): History {
  const [rows, levels, times] = [new Int32Array(), new Float32Array(), new Float64Array()];
  const events = { eventEntries: rows, eventWeights: times, eventTimes: times };
  return {
    rows,
    levels,
    weights: levels,
    rated: new Uint8Array(),
    times,
    remembered: new Map(),
    ...events,
    now,
  };
}

/** Only these entries, which are in rising order, and their events. */
export function historyOf(history: History, entries: Rows): History {
  const number = new Int32Array(history.rows.length).fill(-1);
  const remembered = new Map<number, readonly string[]>();
  const events: number[] = [];
  for (let place = 0; place < entries.length; place++) number[entries[place]] = place;
  for (const [entry, tags] of history.remembered) if (number[entry] >= 0) remembered.set(number[entry], tags);
  for (let event = 0; event < history.eventEntries.length; event++) {
    if (number[history.eventEntries[event]] >= 0) events.push(event);
  }
  return {
    rows: take(history.rows, entries),
    levels: take(history.levels, entries),
    weights: take(history.weights, entries),
    rated: take(history.rated, entries),
    times: take(history.times, entries),
    remembered,
    eventEntries: take(number, take(history.eventEntries, events)),
    eventWeights: take(history.eventWeights, events),
    eventTimes: take(history.eventTimes, events),
    now: history.now,
  };
}

/** The values at these places, in an array of the same type. */
export function take<T extends Int32Array | Uint8Array | Float32Array | Float64Array>(
  values: T,
  places: Rows,
): T {
  const taken = new (values.constructor as new (length: number) => T)(places.length);
  for (let n = 0, end = places.length; n < end; n++) taken[n] = values[places[n]];
  return taken;
}

/** Why an item scores well: a `Reason`'s kind, and the history entry behind it, if one is. */
export interface Cause {
  readonly kind: "history" | "taste" | "tags";
  readonly entry?: number;
}

/** The log-odds of liking, the expected level, and its log standard deviation. */
export type Predicted = [logOdds: number, level: number, logSd: number];

/** One bundle's model, the same for every user. */
export abstract class Scorer {
  private anyone?: Floats;

  constructor(readonly contents: Contents) {}

  /** What the model makes of this history. */
  abstract profile(history: History): Profile;

  /** How alike a catalog row is to each of `others`, from -1 to 1. */
  abstract likeness(others: Rows): (row: number) => Floats;

  /** Every item's relevance to an empty history. */
  get baseline(): Floats {
    this.anyone ??= this.newcomerRelevance();
    return this.anyone;
  }

  protected newcomerRelevance(): Floats {
    return this.profile(emptyHistory()).relevance;
  }
}

/** A scorer's answers for one history, each worked out when first asked for. */
export abstract class Profile<S extends Scorer = Scorer> {
  private readonly known = new Map<number, Cause | undefined>();

  constructor(
    readonly scorer: S,
    readonly history: History,
  ) {}

  /** Every item's, in log-odds. Not to be written to. */
  abstract get relevance(): Floats;

  /** Whether the history moved `relevance`. */
  abstract get personalized(): boolean;

  protected abstract findCause(row: number): Cause | undefined;

  /** What lifted this item, where one thing clearly did. */
  cause(row: number): Cause | undefined {
    if (!this.known.has(row)) this.known.set(row, this.findCause(row));
    return this.known.get(row);
  }

  /** Relevance that follows how mainstream the user is. It need not be right for what is `blocked`. */
  calibrated(_blocked: Uint8Array): Floats {
    return this.relevance;
  }

  /** For a history of one like: how like that item each one is. */
  similarity(): Floats {
    const baseline = this.scorer.baseline;
    return this.relevance.map((value, row) => value - POPULARITY_DISCOUNT * baseline[row]);
  }

  /**
   * A row is -1 for an item outside the catalog. With nothing learned, the answer is a coin toss and a level
   * that is uniform on [0, 1], whose variance is 1/12.
   */
  predict(rows: Rows): Predicted[] {
    return Array.from(rows, () => [0, 0.5, -Math.log(12) / 2]);
  }
}
