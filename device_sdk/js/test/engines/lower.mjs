/** `node lower.mjs SCRIPT` prints the script as Expo would build it for the Hermes of `hermes-engine-cli`. */

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const require = createRequire(import.meta.url);
const filename = process.argv[2];
const { code } = require("@babel/core").transformSync(readFileSync(filename, "utf8"), {
  filename,
  babelrc: false,
  configFile: false,
  sourceType: "script",
  compact: false,
  presets: [
    [require("babel-preset-expo"), { unstable_transformProfile: "hermes-v0", enableBabelRuntime: false }],
  ],
  caller: { name: "metro", bundler: "metro", platform: "android", engine: "hermes", supportsStaticESM: true },
});

// React Native supplies `allSettled`. The bare engine's timers all fire at once, so they are taken away.
console.log(`
Promise.allSettled = (all) => Promise.all(all.map((each) => Promise.resolve(each).then(
  (value) => ({ status: "fulfilled", value }), (reason) => ({ status: "rejected", reason }))));
globalThis.setTimeout = undefined;
${code}`);
