/** The shapes that a kind of scorer needs its tables to have. */

import type { Contents } from "../format/contents.js";

export type Shapes = Record<string, number[]>;

/** A table's length along an axis. Throws a RangeError unless it has one, from `least` to `most`. */
export function extent({ tables }: Contents, name: string, axis: number, least = 0, most = Infinity): number {
  const length = tables[name]?.shape[axis];
  if (!(length >= least && length <= most))
    throw new RangeError(`the table ${name} is missing or past a limit`);
  return length;
}
