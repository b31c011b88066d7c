/** Limits on how many items of a page may share a value, such as a brand. */

import { entriesOf, type Mapping } from "./arguments.js";
import type { Column, Held } from "./column.js";
import { best, OUT, type Scores } from "./order.js";

/** Serves one page. It counts the values on it, and strikes the items whose value has had its share. */
export class Caps {
  private readonly limits: [Column, number, Map<Held, number>][];
  /** OUT for what `best` has struck. */
  private room?: Float32Array;

  constructor(limits: Mapping<number>, column: (name: string) => Column) {
    this.limits = (entriesOf(limits) ?? []).map(([name, limit]) => [column(name), limit, new Map()]);
  }

  /** Counts an item of the page. Those that may no longer join it become OUT in every item's `utility`. */
  count(row: number, utility: Scores): void {
    for (const [column, limit, counts] of this.limits) {
      const { codes } = column;
      for (const value of column.values()[codes[row]]) {
        if (value === null || value === "") continue;
        const count = (counts.get(value) ?? 0) + 1;
        counts.set(value, count);
        if (count !== limit) continue;
        const held = column.holding(value);
        for (let other = 0, end = utility.length; other < end; other++)
          if (held[codes[other]]) utility[other] = OUT;
      }
    }
  }

  /** As the function `best`, within the caps. `scores` and `blocked` are those of `rows`, or of every item. */
  best(scores: Scores, k: number, blocked: Uint8Array, rows?: Int32Array): number[] {
    this.room ??= new Float32Array(this.limits[0][0].codes.length);
    const [chosen, left, room] = [[] as number[], scores.slice(), this.room];
    while (chosen.length < k) {
      for (let n = 0; n < left.length; n++) left[n] += room[rows ? rows[n] : n];
      const places = best(left, k - chosen.length, blocked);
      if (!places.length) break;
      for (const place of places) {
        const row = rows ? rows[place] : place;
        left[place] = OUT;
        if (room[row] === OUT) continue;
        chosen.push(place);
        this.count(row, room);
      }
    }
    return chosen;
  }
}
