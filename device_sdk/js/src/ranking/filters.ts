/** Which items may be shown: withdrawals, expiry, `candidates`, `exclude` and `where`. */

import type { Bundle } from "../bundle.js";
import { listAsText } from "../format/catalog.js";
import { type Cell, distinct } from "../format/columns.js";
import { entriesOf, type Ids, idList, isIterable, type Mapping } from "./arguments.js";

export { idList };

type Wanted = string | number | boolean | null;

/** A value, any of several, bounds and values to keep out, or a test of each cell that is not empty. */
export type Condition =
  | Wanted
  | Iterable<Wanted>
  | { readonly not?: Wanted | Iterable<Wanted>; readonly min?: number; readonly max?: number }
  // biome-ignore lint/suspicious/noExplicitAny: the app knows its column's type
  | ((cell: any) => unknown);

/** Maps "tags" or a catalog column to a condition. An item must meet them all. */
export type Where = Mapping<Condition>;

/** As values are compared: text in lower case, and a boolean as 0 or 1. */
export type Value = string | number | null;

const LIST_MARKS = /[|;,/&\n()[\]{}"]|(?<![\w\xc0-\uffff])and(?![\w\xc0-\uffff])/;

/** A catalog column as its distinct cells, so that a condition runs once for each. Masks are by code. */
export class Column {
  readonly codes: ArrayLike<number>;
  readonly values: Value[][];
  private readonly cells: Cell[];
  private mentions?: Value[][];

  constructor(cells: readonly Cell[], tags: boolean) {
    const [stored, codes] = distinct(cells);
    this.codes = codes;
    this.cells = tags ? stored : stored.map(listAsText);
    this.values = this.cells.map(valuesOf);
  }

  /** The cells that hold any of these values or, with `inDoubt`, that may hold one. */
  holding(wanted: Set<Value>, inDoubt = false): boolean[] {
    if (inDoubt) this.mentions ??= this.values.map((values) => values.concat(values.flatMap(partsOf)));
    return ((inDoubt && this.mentions) || this.values).map((values) =>
      values.some((value) => wanted.has(value)),
    );
  }

  /** The cells that meet a condition of `where`. Throws a TypeError if it is malformed. */
  matching(name: string, condition: Condition): boolean[] {
    const { cells } = this;
    if (typeof condition === "function") {
      return cells.map((cell) => cell !== null && !!condition(Array.isArray(cell) ? [...cell] : cell));
    }
    const words = entriesOf(condition as Mapping<unknown>);
    if (!words) return this.holding(wantedBy(condition));
    let passed = cells.map(() => true);
    for (const [word, operand] of words) {
      if (word === "not") {
        passed = this.holding(wantedBy(operand), true).map((held, code) => passed[code] && !held);
      } else if ((word === "min" || word === "max") && typeof operand === "number") {
        passed = cells.map((cell, code) => {
          if (cell === null) return false;
          if (typeof cell === "string" || typeof cell === "object") {
            throw new TypeError(`min and max need a column of numbers, and "${name}" is not one`);
          }
          return passed[code] && (word === "min" ? Number(cell) >= operand : Number(cell) <= operand);
        });
      } else {
        throw new TypeError(`a condition on "${name}" takes not, or min or max with a number`);
      }
    }
    return passed;
  }
}

/** What a cell holds: tags and text such as "nuts|milk" hold several values. */
function valuesOf(cell: Cell): Value[] {
  if (typeof cell === "string" && cell.includes("|"))
    return [cell, ...cell.split("|").map((part) => part.trim())].map(plain);
  return Array.isArray(cell) ? cell.map(plain) : [plain(cell)];
}

/** Every part of a value that could be a list, however it is punctuated. */
function partsOf(value: Value): string[] {
  const parts = typeof value === "string" ? value.split(LIST_MARKS) : [];
  return parts.flatMap((part) => part.match(/[^ \t'.]([\s\S]*[^ \t'.])?/)?.[0] ?? []);
}

/** A filter against "Nuts" must keep out "nuts". */
function plain(value: unknown): Value {
  if (typeof value === "string") return value.toLowerCase();
  if (typeof value === "number" || typeof value === "boolean") return Number(value);
  if (value === null) return null;
  throw new TypeError(`a condition of where takes a value or a flat list, not ${String(value)}`);
}

/** The values asked for. Text also stands for the number, truth value or list that it was read as. */
function wantedBy(condition: unknown): Set<Value> {
  const wanted = new Set(Array.from(isIterable(condition) ? condition : [condition], plain));
  for (const text of [...wanted]) {
    if (typeof text !== "string") continue;
    if (/^(true|yes|y|false|no|n)$/.test(text)) wanted.add(Number("ty".includes(text[0])));
    else if (/^-?(\d+(\.\d*)?|\.\d+)$/.test(text)) wanted.add(Number(text));
    else wanted.add(text.replace(/\s*[|;,\n]\s*/g, "|"));
  }
  return wanted;
}

/** One bundle's filters. A column is indexed when it is first asked for. A mask has a 0 or 1 for each item. */
export class Filters {
  private readonly columns = new Map<string, Column>();
  /** When each item may no longer be shown, or null if every item always may. */
  private ends?: Float64Array | null;

  constructor(private readonly bundle: Bundle) {}

  /** The tags, or one of the operator's columns. Throws a RangeError if there is none of that name. */
  column(name: string): Column {
    let column = this.columns.get(name);
    if (!column) {
      const { catalog } = this.bundle.contents;
      const cells = name === "tags" ? catalog.tags : catalog.columns.get(name);
      if (!cells) {
        throw new RangeError(
          `the catalog has no column "${name}"; it has ${["tags", ...catalog.columnNames].join(", ")}`,
        );
      }
      column = new Column(cells, name === "tags");
      this.columns.set(name, column);
    }
    return column;
  }

  /** A new mask of what may not be shown. Throws a TypeError or a RangeError for a malformed filter. */
  blocked(now: number, candidates?: Ids | null, exclude: Ids = [], where?: Where | null): Uint8Array {
    const blocked = new Uint8Array(this.bundle.contents.catalog.length);
    if (candidates != null) this.mark(blocked.fill(1), "candidates", candidates, 0);
    this.mark(blocked, "exclude", exclude, 1);
    if (this.ends === undefined) this.ends = this.findEnds();
    const { ends } = this;
    if (ends) for (let row = 0; row < ends.length; row++) if (ends[row] <= now) blocked[row] = 1;
    if (where != null) {
      const passed = this.passing(where);
      for (let row = 0; row < passed.length; row++) if (!passed[row]) blocked[row] = 1;
    }
    return blocked;
  }

  /** The items that meet every condition. Throws a TypeError or a RangeError for a malformed one. */
  passing(where: Where): Uint8Array {
    const conditions = entriesOf(where);
    if (!conditions) throw new TypeError('where must map columns to conditions, such as { tags: "vegan" }');
    const passed = new Uint8Array(this.bundle.contents.catalog.length).fill(1);
    for (const [name, condition] of conditions) {
      const column = this.column(name);
      const { codes } = column;
      const met = column.matching(name, condition);
      for (let row = 0; row < passed.length; row++) if (!met[codes[row]]) passed[row] = 0;
    }
    return passed;
  }

  private findEnds(): Float64Array | null {
    const { withdrawn, contents } = this.bundle;
    const { expires } = contents.catalog;
    const ends = new Float64Array(expires.length);
    let some = withdrawn.size > 0;
    for (let row = 0; row < ends.length; row++) {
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
