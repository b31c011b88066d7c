// node build.mjs FOLDER < config.json
// Writes the app as static files. src/config.ts says what the config holds.

import { createHash } from "node:crypto";
import { cpSync, readdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join, resolve } from "node:path";
import { json } from "node:stream/consumers";
import { fileURLToPath } from "node:url";

const here = fileURLToPath(new URL(".", import.meta.url));
const esbuild = createRequire(join(here, "../../device_sdk/js/package.json"))("esbuild");
const outdir = resolve(process.argv[2]);
const options = { absWorkingDir: here, outdir, bundle: true, minify: true, target: "es2022" };

cpSync(join(here, "public"), outdir, { recursive: true });
await esbuild.build({
  ...options,
  entryPoints: [
    { in: "src/main.ts", out: "app" },
    { in: "src/styles/index.css", out: "app" },
  ],
  define: { CONFIG: JSON.stringify(await json(process.stdin)) },
});

// A browser installs a worker whose bytes have changed, so the worker holds a digest of all the other files.
const files = readdirSync(outdir).filter((name) => name !== "worker.js");
const digest = createHash("sha256");
for (const name of files) digest.update(readFileSync(join(outdir, name)));
await esbuild.build({
  ...options,
  entryPoints: ["worker/worker.ts"],
  define: {
    FILES: JSON.stringify(files.map((name) => (name === "index.html" ? "./" : name))),
    VERSION: JSON.stringify(digest.digest("hex")),
  },
});
