/** `node host.mjs GUEST BUNDLE CASES` runs the built guest.ts in Node, and prints its result. */

import { readFileSync } from "node:fs";
import { runInThisContext } from "node:vm";

const [guest, bundle, cases] = process.argv.slice(2);
runInThisContext(readFileSync(guest, "utf8"));
console.log(await globalThis.conformance(readFileSync(bundle, "hex"), readFileSync(cases, "utf8")));
