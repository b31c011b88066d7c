/** Which items may be shown: withdrawals, expiry, `candidates`, `exclude`, `where` and mutes. */

import type { Bundle } from "../bundle.js";
import { entriesOf, type Ids, idList, isIterable } from "./arguments.js";
import { Column } from "./column.js";
import { type Condition, checkedMute, conditions, type Where } from "./conditions.js";

export { type Condition, idList, type Where };

/** One bundle's filters. A column is indexed when it is first asked for. A mask has a 0 or 1 for each item. */
export class Filters {
  private readonly columns = new Map<string, Column>();
  /** When each item may no longer be shown, or null if every item always may. */
  private ends?: Float64Array | null;
  /** A user's mutes seldom change between pages. */
  private lastMuted?: [key: string, matched: Uint8Array];

  constructor(private readonly bundle: Bundle) {}

  /** The tags, or one of the operator's columns. Throws a RangeError if there is none of that name. */
  column(name: string): Column {
    let column = this.columns.get(name);
    if (!column) {
      const { catalog } = this.bundle.contents;
      const cells = name === "tags" ? catalog.tags : catalog.column(name);
      if (!cells) {
        throw new RangeError(
          `the catalog has no column "${name}"; it has ${["tags", ...catalog.columnNames].join(", ")}`,
        );
      }
      column = new Column(name, cells);
      this.columns.set(name, column);
    }
    return column;
  }

  /** A new mask of what may not be shown. Throws a TypeError or a RangeError for a malformed filter. */
  blocked(
    now: number,
    candidates?: Ids | null,
    exclude: Ids = [],
    where?: Where | null,
    mutes?: Iterable<Where>,
  ): Uint8Array {
    const muted = this.muted(mutes);
    const blocked = muted?.slice() ?? new Uint8Array(this.bundle.contents.catalog.length);
    if (candidates != null) {
      blocked.fill(1);
      for (const id of idList("candidates", candidates)) {
        const row = this.bundle.rowOf.get(id);
        if (row !== undefined) blocked[row] = muted?.[row] ?? 0;
      }
    }
    this.mark(blocked, "exclude", exclude, 1);
    if (this.ends === undefined) this.ends = this.findEnds();
    const { ends } = this;
    if (ends) for (let row = 0, end = ends.length; row < end; row++) if (ends[row] <= now) blocked[row] = 1;
    if (where != null) {
      const passed = this.passing(where);
      for (let row = 0, end = passed.length; row < end; row++) if (!passed[row]) blocked[row] = 1;
    }
    return blocked;
  }

  /** The items that meet every condition. Throws a TypeError or a RangeError for a malformed one. */
  passing(where: Where, muting = false): Uint8Array {
    const passed = new Uint8Array(this.bundle.contents.catalog.length).fill(1);
    for (const [name, condition] of conditions(where)) {
      const column = this.column(name);
      const { codes } = column;
      const met = column.matching(condition, muting);
      for (let row = 0, end = passed.length; row < end; row++) if (!met[codes[row]]) passed[row] = 0;
    }
    return passed;
  }

  /**
   * The items that meet any of these, if any is given. Not to be written to. Throws a TypeError. A mute outlives
   * bundles, so one that this catalog's columns cannot answer matches nothing.
   */
  muted(mutes: Iterable<Where> = []): Uint8Array | undefined {
    if (!isIterable(mutes) || entriesOf(mutes as never)) {
      throw new TypeError('muted must be a list of wheres, such as [{ tags: "horror" }]');
    }
    const checked = Array.from(mutes, checkedMute);
    if (!checked.length) return undefined;
    const key = JSON.stringify(checked);
    if (this.lastMuted?.[0] !== key) {
      const matched = new Uint8Array(this.bundle.contents.catalog.length);
      for (const mute of checked) {
        try {
          const passed = this.passing(mute, true);
          for (let row = 0, end = passed.length; row < end; row++) matched[row] |= passed[row];
        } catch (error) {
          if (!(error instanceof TypeError || error instanceof RangeError)) throw error;
        }
      }
      this.lastMuted = [key, matched];
    }
    return this.lastMuted[1];
  }

  private findEnds(): Float64Array | null {
    const { withdrawn, contents } = this.bundle;
    const { expires } = contents.catalog;
    const ends = new Float64Array(expires.length);
    let some = withdrawn.size > 0;
    for (let row = 0, end = ends.length; row < end; row++) {
      ends[row] = expires[row] ?? Infinity;
      some ||= expires[row] !== null;
    }
    this.mark(ends, "withdrawn", withdrawn, -Infinity);
    return some ? ends : null;
  }

  private mark(marks: Uint8Array | Float64Array, name: string, ids: Ids, value: number): void {
    for (const id of idList(name, ids)) {
      const row = this.bundle.rowOf.get(id);
      if (row !== undefined) marks[row] = value;
    }
  }
}
