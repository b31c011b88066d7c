/** A signed experiment, as a device sees it. docs/spec/experiments.md is its specification. */

import { checkedReranking, type Reranking } from "../format/settings.js";
import { demand, isCount, isRecord, isText, type Json } from "../format/text.js";
import { digest } from "../store/records.js";
import { canonical } from "../update/metadata.js";

export const EXPERIMENTS_FIELD = "x-tacitrec-experiments"; // in the signed targets metadata, oldest first
const UNIT = 1000; // TUF's canonical JSON has no fractions
const SETTINGS = new Map<string, keyof Reranking>([
  ["quality", "quality"],
  ["long_tail", "longTail"],
  ["variety", "variety"],
  ["caps", "caps"],
]);

/** One way to make a page: `mode`, with `reranking` laid over the bundle's own settings. */
export interface Side {
  readonly mode: string;
  readonly reranking: Partial<Reranking>;
  /** Of a candidate. Null is whichever release the device has. */
  readonly bundleId: string | null;
}

/** Devices multileave the sides from `start` to `end`, and send their bit from then to `until`, in seconds. */
export interface Experiment {
  readonly name: string;
  readonly a: Side;
  readonly b: Side;
  /** A digest of both. */
  readonly sides: string;
  readonly start: number;
  readonly end: number;
  readonly until: number;
  readonly epsilon: number;
}

/** Throws for what a later version added: to pass over it would be to judge another side than was meant. */
function sideOf({ mode, reranking: settings, bundle_id: bundleId = null, ...unknown }: Json): Side {
  demand(isText(mode) && isRecord(settings) && !Object.keys(unknown).length, "a side");
  demand(bundleId === null || (isText(bundleId) && /^[0-9a-f]+$/.test(bundleId)), "a candidate");
  const reranking: Json = {};
  for (const [signed, value] of Object.entries(settings)) {
    const name = SETTINGS.get(signed);
    demand(name && (name === "caps" || isCount(value)), "a setting");
    reranking[name] = name === "caps" ? value : value / UNIT;
  }
  checkedReranking(reranking);
  return { mode, reranking, bundleId };
}

function experimentOf({ name, a, b, start, end, until, milli_epsilon: milli }: Json): Experiment {
  demand(isText(name) && /^[A-Za-z0-9][\w.-]{0,63}$/.test(name), "a name");
  demand([start, end, until, milli].every(isCount) && milli >= 100 && milli <= 10_000, "a number");
  demand(start <= end && end <= until && until < 2 ** 35 && a.bundle_id == null, "an order");
  return {
    name,
    a: sideOf(a),
    b: sideOf(b),
    sides: digest(canonical([a, b])),
    start,
    end,
    until,
    epsilon: milli / UNIT,
  };
}

/** From the signed list. One that this version cannot read is left out. */
export function experimentsOf(listed: unknown): Experiment[] {
  return (Array.isArray(listed) ? listed : []).flatMap((data) => {
    try {
      return experimentOf(data);
    } catch {
      return [];
    }
  });
}
