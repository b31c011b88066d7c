/** Calls as someone writes them who comes from Python, and that each error says what to write. */

import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { memoryStorage, Recommender } from "../src/index.js";

const rec = await Recommender.open({
  storage: memoryStorage(),
  trustedRoot: "root.json",
  fallbackBundle: readFileSync(new URL("../../../tests/compatibility/tags.bundle", import.meta.url)),
  fetch: () => Promise.reject(new Error("the root is read first")),
});

test.each([
  [() => rec.recommend({ mode: "popular" } as never), /not of type object. Options come after it/],
  [() => rec.recommend("3" as never), /not of type string/],
  [() => rec.record("a", { rating: 2 } as never), /\{ rating \} after it/],
  [() => rec.update("https://site.invalid"), /content, not a path/],
])("slip %#", (call, message) => expect(call()).rejects.toThrow(message), 300_000);
