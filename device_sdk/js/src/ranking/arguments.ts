/** Checks of arguments. Types do not reach a caller in plain JavaScript, or values that came from JSON. */

/** Ids, or anything that has an `itemId`, such as a page. A string alone is refused. */
export type Ids = Iterable<string | { readonly itemId: string }> & object;
export type Mapping<T> = Readonly<Record<string, T>> | ReadonlyMap<string, T>;

export function isIterable(value: unknown): value is Iterable<unknown> {
  return typeof value === "object" && value !== null && Symbol.iterator in value;
}

/** The pairs of a plain object or a Map, or undefined for anything else. */
export function entriesOf<T>(value: Mapping<T>): [string, T][] | undefined {
  const kind = Object.prototype.toString.call(value);
  if (kind === "[object Map]") return [...(value as ReadonlyMap<string, T>)];
  return kind === "[object Object]" && !isIterable(value) ? Object.entries(value) : undefined;
}

/** Throws a TypeError for an option that is not among `names`: a misspelt filter must not pass unnoticed. */
export function checkOptions(options: object, names: readonly string[]): void {
  if (typeof options !== "object" || !options || isIterable(options)) {
    throw new TypeError(`the options are an object, with any of ${names.join(", ")}`);
  }
  for (const name of Object.keys(options)) {
    if (!names.includes(name)) throw new TypeError(`there is no option "${name}", only ${names.join(", ")}`);
  }
}

/** Throws a TypeError for anything but a collection of ids or of recommendations. */
export function idList(name: string, ids: Ids): string[] {
  if (!isIterable(ids)) throw new TypeError(`${name} must be a collection of ids, such as an array`);
  return Array.from(ids, (entry) => {
    const id = typeof entry === "string" ? entry : entry?.itemId;
    if (typeof id !== "string") throw new TypeError(`the ids in ${name} must be text`);
    return id;
  });
}

export function isWhole(value: number, least = 0): boolean {
  return Number.isInteger(value) && value >= least;
}

export function pageSize(k: number): number {
  if (!isWhole(k)) {
    const given = typeof k === "number" ? k : `of type ${typeof k}. Options come after it`;
    throw new RangeError(`k must be a whole number that is not negative, not ${given}`);
  }
  return k;
}

export function checkShare(name: string, value: number): void {
  if (typeof value !== "number" || !(value >= 0 && value <= 1)) {
    throw new RangeError(`${name} must be a number from 0 to 1, not ${String(value)}`);
  }
}
