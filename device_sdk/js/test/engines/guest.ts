/** The script that every engine runs. It takes and gives text, which is all that they have in common. */

import { PARTS } from "../conformance/parts.js";
import { runConformance } from "../conformance/run.js";
import { scorer } from "./scorer.js";

PARTS.set("scorer", scorer);

/** From a bundle in hexadecimal and a case file, to the runner's result as JSON. */
async function conformance(hex: string, cases: string): Promise<string> {
  const bytes = new Uint8Array(hex.length / 2).map((_, n) =>
    Number.parseInt(hex.slice(2 * n, 2 * n + 2), 16),
  );
  return JSON.stringify(await runConformance(bytes, JSON.parse(cases)));
}

Object.assign(globalThis, { conformance });
