/** `node host.mjs node|quickjs GUEST BUNDLE CASES` runs the built guest.ts in that engine, and prints its result. */

import { readFileSync } from "node:fs";
import { runInThisContext } from "node:vm";

const [engine, guestPath, bundlePath, casesPath] = process.argv.slice(2);
const guest = readFileSync(guestPath, "utf8");
const given = [readFileSync(bundlePath, "hex"), readFileSync(casesPath, "utf8")];

if (engine === "node") {
  runInThisContext(guest);
  console.log(await globalThis.conformance(...given));
} else {
  // A new context has the language's own objects and nothing else.
  const vm = await (await import("quickjs-emscripten")).getQuickJS().then((quickjs) => quickjs.newContext());
  vm.unwrapResult(vm.evalCode(guest));
  const conformance = vm.getProp(vm.global, "conformance");
  const promise = vm.callFunction(conformance, vm.undefined, ...given.map((text) => vm.newString(text)));
  const settled = vm.resolvePromise(vm.unwrapResult(promise));
  vm.unwrapResult(vm.runtime.executePendingJobs());
  console.log(vm.getString(vm.unwrapResult(await settled)));
}
