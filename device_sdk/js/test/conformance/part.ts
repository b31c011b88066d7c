import type { Bundle } from "../../src/bundle.js";

// biome-ignore lint/suspicious/noExplicitAny: docs/spec/conformance.md gives the shapes
export type Json = any;

export interface Context {
  bytes: Uint8Array;
  bundle: Bundle;
  /** The whole case file. */
  file: Json;
  /** Counts one check, and a failure unless it passed. */
  check(passed: boolean, what: string): void;
}

/** Runs the cases under one key of a case file. It uses neither Node nor the DOM. */
export type Part = (cases: Json, context: Context) => void | Promise<void>;

/** Whether two lists have the same length, and each pair is within the tolerance. */
export function near(wanted: ArrayLike<number>, got: ArrayLike<number>, tolerance: number): boolean {
  return (
    wanted.length === got.length &&
    Array.from(wanted).every((each, n) => Math.abs(each - got[n]) <= tolerance)
  );
}
