/** Which items of one catalog column meet a condition. docs/spec/ranking.md has the rules. */

import { listAsText } from "../format/catalog.js";
import { type Cell, distinct } from "../format/columns.js";
import { once } from "../format/text.js";
import type { Plain, Value } from "./conditions.js";

/** As values are compared: text is folded, and a boolean is 0 or 1. */
export type Held = string | number | null;
/** The distinct cells that hold each value. */
type Index = Map<Held, number[]>;
type Span = [least: number, most: number];

const TRUTH = new Map(Object.entries({ true: 1, yes: 1, y: 1, false: 0, no: 0, n: 0 }));
const UNKNOWN = ["?", "unknown"]; // Such a cell may stand for any value, where an empty one has none.
const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)$/;
const DATE = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(?:(:\d\d)(?:\.(\d+))?)?(?:Z|([-+]\d\d):?(\d\d)?)?)?$/;
const COMPARISON = /^([<>=≤≥≠]|!=)/;
const SEPARATORS = /[|;,、\n]/;
const LIST_MARKS = /[|;,、\n/&+()[\]{}":]|(?<![\w\xc0-\uffff])(?:and|or)(?![\w\xc0-\uffff])/;
const PATH_MARK = /(?<=[^ >]) ?[>›»] ?(?=[^ >])/g;
const STEP = " > ";
const DAY = 86_400_000; // milliseconds

/** A catalog column as its distinct cells, so that a condition runs once for each. Masks are by code. */
export class Column {
  /** Each item's place among the distinct cells. */
  readonly codes: ArrayLike<number>;
  private readonly cells: Cell[];

  constructor(
    private readonly name: string,
    cells: readonly Cell[],
  ) {
    [this.cells, this.codes] = distinct(cells);
  }

  /** What each distinct cell holds. */
  readonly values = once(() => this.cells.map(held));

  private readonly own = once(() => {
    const index: Index = new Map();
    this.values().forEach((values, code) => {
      for (const value of values) entry(index, value).push(code);
    });
    return index;
  });
  private readonly within = once(() => this.index(ancestors));
  private readonly mentioned = once(() => this.index(mentions));

  private readonly unknown = once(() =>
    this.cells.map((cell) => typeof cell === "string" && UNKNOWN.includes(folded(cell))),
  );

  /** "numbers" includes true and false. */
  private readonly kind = once(() => {
    const cells = this.cells.filter((cell) => cell !== null);
    if (cells.every((cell) => typeof cell === "number" || typeof cell === "boolean")) {
      return cells.length ? "numbers" : "nothing";
    }
    return cells.every((cell) => typeof cell === "string" && period(cell)) ? "dates" : "text";
  });

  /** Of a column that is not text: each cell's number or moment, or NaN. */
  private readonly numbers = once(() =>
    this.cells.map((cell) => (cell === null ? NaN : this.span(cell as string | number)[0])),
  );

  /** The cells that have one of `values`. */
  holding(value: Held): boolean[] {
    return this.found(this.own(), [value]);
  }

  /**
   * The cells that meet a condition. Throws a TypeError if this column cannot honour it. A doubtful item is left
   * out: it fails a `not`, and when `muting` it meets a list of values.
   */
  matching(condition: Plain, muting = false): boolean[] {
    if (typeof condition === "function") return this.cells.map((cell) => this.passes(condition, cell));
    if (Array.isArray(condition)) return this.anyOf(condition, muting);
    const { not, min, max } = condition;
    const unknown = !muting && not?.some((value) => value !== "") ? this.unknown() : [];
    const met = not
      ? this.anyOf(not, !muting).map((has, code) => !has && !unknown[code])
      : this.cells.map(() => true);
    if (min === undefined && max === undefined) return met;
    const low = min === undefined ? -Infinity : this.span(min)[0];
    const high = max === undefined ? Infinity : this.span(max)[1];
    return this.numbers().map((number, code) => met[code] && number >= low && number <= high);
  }

  private passes(test: (cell: unknown) => unknown, cell: Cell): boolean {
    if (cell === null) return false;
    const answer = test(this.name === "tags" ? [...(cell as string[])] : listAsText(cell));
    const { then, next } = Object(answer);
    if (typeof then === "function" || typeof next === "function") {
      throw new TypeError(
        `a function in a condition on "${this.name}" must answer at once, and not be async`,
      );
    }
    return !!answer;
  }

  /** The least and the most that a value stands for, in a column of numbers or dates. */
  private span(value: string | number | boolean): Span {
    const kind = this.kind();
    if (kind === "text") {
      throw new TypeError(`min and max need a column of numbers or dates, and "${this.name}" is not one`);
    }
    const days = kind !== "numbers" && typeof value === "string" && period(value.trim());
    if (days) return days;
    const number = kind === "dates" ? undefined : numberOf(value);
    if (number !== undefined) return [number, number];
    const example = kind === "dates" ? '{ min: "2025-01-31" }' : "3 or { max: 3 }";
    throw new TypeError(
      `"${this.name}" holds ${kind}, so it takes ${example}, and not ${JSON.stringify(value)}`,
    );
  }

  private anyOf(wanted: Value[], inDoubt: boolean): boolean[] {
    if (this.kind() === "numbers" || this.kind() === "dates") {
      const spans = wanted.filter((value) => value !== null).map((value) => this.span(value));
      return this.numbers().map((number) =>
        Number.isNaN(number)
          ? wanted.includes(null)
          : spans.some((span) => number >= span[0] && number <= span[1]),
      );
    }
    const readings = wanted.flatMap((value) => this.readings(value, inDoubt));
    return this.found(inDoubt ? this.mentioned() : this.within(), readings);
  }

  /** All that a value stands for in a column of text, where it is read as a cell is. */
  private readings(value: Value, inDoubt: boolean): Held[] {
    if (typeof value === "boolean") {
      return [+value, `${+value}`, ...[...TRUTH.keys()].filter((word) => TRUTH.get(word) === +value)];
    }
    if (typeof value !== "string") return value === null ? [null] : [value, String(value)];
    const [text, within] = [folded(value), this.within()];
    if (!within.has(text) && COMPARISON.test(text)) {
      throw new TypeError(`"${this.name}" holds no "${value}". To compare, write min, max or not`);
    }
    const texts = inDoubt || !within.has(text) ? [text, ...parts(text, SEPARATORS)] : [text];
    if (inDoubt) texts.push(...texts.flatMap((each) => (within.has(each) ? [] : parts(each, LIST_MARKS))));
    return [...texts, ...texts.flatMap((each) => numberOf(each) ?? [])];
  }

  private found(index: Index, wanted: Held[]): boolean[] {
    const met = new Array<boolean>(this.cells.length).fill(false);
    for (const value of wanted) for (const code of index.get(value) ?? []) met[code] = true;
    return met;
  }

  /** With each text's cells also under all that it is `spread` to. */
  private index(spread: (text: string) => string[]): Index {
    const index: Index = new Map();
    for (const [value, codes] of this.own()) {
      for (const each of new Set<Held>(typeof value === "string" ? spread(value) : [value])) {
        const list = entry(index, each);
        for (const code of codes) list.push(code);
      }
    }
    return index;
  }
}

function entry(index: Index, value: Held): number[] {
  if (!index.has(value)) index.set(value, []);
  return index.get(value) as number[];
}

/** A list holds its entries, and text such as "nuts, milk" holds itself and its parts. */
function held(cell: Cell): Held[] {
  if (typeof cell === "number" || typeof cell === "boolean") return [Number(cell)];
  const texts =
    typeof cell === "string" ? [cell, ...cell.split(SEPARATORS).filter((part) => part.trim())] : cell;
  return texts?.length ? [...new Set(texts.map(folded))] : [null];
}

/** Without its letter case and spare spaces, and with one spelling of the steps of a path. */
function folded(text: string): string {
  if (/^[A-Za-z0-9-]*$/.test(text)) return text.toLowerCase();
  const lower = text.normalize("NFKC").toLowerCase().toUpperCase().toLowerCase().replace(/ς/g, "σ");
  const spaced = lower.replace(/[ \t\r]+/g, " ").match(/[^ \n]([\s\S]*[^ \n])?/)?.[0] ?? "";
  return spaced.replace(PATH_MARK, STEP);
}

function parts(text: string, marks: RegExp): string[] {
  return text.split(marks).flatMap((part) => part.match(/[^ '.]([\s\S]*[^ '.])?/)?.[0] ?? []);
}

/** An item in "toys > outdoor > balls" is in "toys" and in "toys > outdoor" too. */
function ancestors(path: string): string[] {
  return path.split(STEP).map((_, depth, steps) => steps.slice(0, depth + 1).join(STEP));
}

/** Every part of a text that could be a list or a path, however it is punctuated. */
function mentions(text: string): string[] {
  const paths = [text, ...parts(text, SEPARATORS), ...parts(text, LIST_MARKS)];
  return paths.flatMap((path) => [...ancestors(path), ...path.split(STEP)]);
}

function numberOf(value: string | number | boolean): number | undefined {
  if (typeof value !== "string") return Number(value);
  const text = folded(value);
  return NUMBER.test(text) ? Number(text) : TRUTH.get(text);
}

/** The first and last millisecond of an ISO 8601 day or moment, which is in UTC unless it says. */
function period(text: string): Span | undefined {
  const [, day, clock, seconds = ":00", fraction = "", hours = "+00", minutes = "00"] = DATE.exec(text) ?? [];
  const local = `${day}T${clock ?? "00:00"}${seconds}.${fraction.padEnd(3, "0").slice(0, 3)}`;
  // Some engines roll 30 February over into March, where Python refuses it.
  if (new Date(`${local}Z`).toJSON() !== `${local}Z`) return undefined;
  const start = Date.parse(`${local}${hours}:${minutes}`);
  return Number.isNaN(start) ? undefined : [start, clock ? start : start + DAY - 1];
}
