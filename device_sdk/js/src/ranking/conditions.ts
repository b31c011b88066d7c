/** What a `where` may say. Whatever no catalog could honour is refused here, and the rest in `Column`. */

import { compareCodePoints } from "../format/text.js";
import { entriesOf, isIterable, type Mapping } from "./arguments.js";

type Wanted = string | number | bigint | boolean | Date | null;
type Bound = string | number | bigint | Date | null | undefined;
// biome-ignore lint/suspicious/noExplicitAny: the app knows its column's type
type Test = (cell: any) => unknown;

/** A value, any of several, bounds and values to keep out, or a test of each cell that is not empty. */
export type Condition =
  | Wanted
  | Iterable<Wanted>
  | { readonly not?: Wanted | Iterable<Wanted>; readonly min?: Bound; readonly max?: Bound }
  | Test;

/** Maps "tags" or a catalog column to a condition. An item must meet them all. */
export type Where = Mapping<Condition>;

export type Value = string | number | boolean | null;
type Words = { max?: string | number; min?: string | number; not?: Value[] };
/** A condition in its plain form. */
export type Plain = Test | Value[] | Words;
/** A `where` as JSON data. */
export type Mute = Record<string, Value[] | Words>;

/** Each column's condition in its plain form. Throws a TypeError for a malformed one. */
export function conditions(where: Where): [name: string, condition: Plain][] {
  const entries = entriesOf(where);
  if (!entries?.every(([name]) => typeof name === "string")) {
    throw new TypeError('where must map columns to conditions, such as { tags: "vegan" }');
  }
  return entries.map(([name, condition]) => [name, plain(name, condition)]);
}

/**
 * A `where` as JSON data, in one spelling: its names and values are sorted, and values are in lists. Throws a
 * TypeError for a malformed one, for a function, which cannot be stored, and for an empty condition.
 */
export function checkedMute(where: Where): Mute {
  const entries = conditions(where).map(([name, condition]) => {
    if (typeof condition === "function") {
      throw new TypeError(`a mute is stored, so its condition on "${name}" cannot be a function`);
    }
    if (Array.isArray(condition)) return [name, sorted(condition)] as const;
    const { max, min, not } = condition;
    if ([min, max].some((bound) => bound === Infinity || bound === -Infinity)) {
      throw new TypeError(`the bounds of a mute on "${name}" must be finite`);
    }
    const words = Object.entries({ max, min, not: not?.length ? sorted(not) : undefined });
    return [name, Object.fromEntries(words.filter(([, operand]) => operand !== undefined))] as const;
  });
  if (!entries.length || entries.some(([, condition]) => !Object.keys(condition).length)) {
    throw new TypeError('a mute must say what to leave out, such as { tags: "horror" }');
  }
  return Object.fromEntries(entries.sort(([a], [b]) => compareCodePoints(a, b)));
}

/** Each once: null, then false and true, then numbers, then text. */
function sorted(values: Value[]): Value[] {
  const rank = (value: Value) => ["object", "boolean", "number", "string"].indexOf(typeof value);
  return [...new Set(values)].sort(
    (a, b) =>
      rank(a) - rank(b) ||
      (typeof a === "string" ? compareCodePoints(a, b as string) : Number(a) - Number(b)),
  );
}

function plain(name: string, condition: Condition): Plain {
  if (typeof condition === "function") return condition;
  const entries = entriesOf(condition as Mapping<unknown>);
  if (!entries) return valuesOf(name, condition);
  const words: Words = {};
  for (const [word, operand] of entries) {
    if (word === "not") words.not = valuesOf(name, operand);
    else if (word !== "min" && word !== "max") {
      throw new TypeError(`a condition on "${name}" takes not, min or max, and not "${word}"`);
    } else if (typeof operand === "boolean") {
      throw new TypeError(`${word} on "${name}" takes a number or a date, not ${operand}`);
    } else if (operand != null) words[word] = checkedValue(name, operand, true) as string | number;
  }
  return words;
}

function valuesOf(name: string, given: unknown): Value[] {
  return Array.from(isIterable(given) ? given : [given], (each) => checkedValue(name, each));
}

/** A date becomes ISO 8601 text, and a whole number that is too long for a number becomes its digits. */
function checkedValue(name: string, given: unknown, bound = false): Value {
  if (given === null || typeof given === "string" || typeof given === "boolean") return given;
  if (typeof given === "bigint") return Number.isSafeInteger(Number(given)) ? Number(given) : String(given);
  const kind = Object.prototype.toString.call(given);
  if (kind === "[object Date]" && !Number.isNaN(Number(given))) return (given as Date).toISOString();
  if (typeof given !== "number") {
    throw new TypeError(`a condition on "${name}" takes a value or a flat list of values, not ${kind}`);
  }
  if (Number.isNaN(given)) throw new TypeError(`a condition on "${name}" cannot take NaN`);
  if (bound || Math.abs(given) <= Number.MAX_SAFE_INTEGER) return given;
  throw new TypeError(`${given} is too large to be exact, in a condition on "${name}": give it as text`);
}
