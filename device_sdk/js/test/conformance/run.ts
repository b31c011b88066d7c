/** Runs a case file of `tacitrec conformance`. It uses neither Node nor the DOM, so any engine can run it. */

import { Bundle } from "../../src/bundle.js";
import type { Json } from "./part.js";
import { PARTS } from "./parts.js";

const HEADER = ["format", "bundle_id", "now", "tolerances"];

export interface Result {
  checks: number;
  failures: string[];
}

/** `file` is the parsed case file. A part that is unknown, or that throws, is a failure. */
export async function runConformance(bytes: Uint8Array, file: Json): Promise<Result> {
  const result: Result = { checks: 0, failures: [] };
  const check = (passed: boolean, what: string) => {
    result.checks++;
    if (!passed) result.failures.push(what);
  };
  const bundle = await Bundle.load(bytes);
  check(bundle.id === file.bundle_id, `the cases are for the bundle ${file.bundle_id}, not ${bundle.id}`);
  if (result.failures.length) return result;
  for (const name of Object.keys(file).filter((key) => !HEADER.includes(key))) {
    const part = PARTS.get(name);
    try {
      if (part) await part(file[name], { bytes, bundle, file, check });
      else check(false, `the part "${name}" is unknown to this runner`);
    } catch (error) {
      check(false, `the part "${name}" threw ${error}`);
    }
  }
  return result;
}
