import { existsSync, readFileSync } from "node:fs";
import { verify } from "@noble/ed25519";
import { expect, test, vi } from "vitest";
import { type Bundle, memoryStorage, type Storage, Updater } from "../src/index.js";
import { INDEXES, indexOf } from "../src/scorers/indexing.js";

vi.mock("@noble/ed25519", async (original) => {
  const real = await original<typeof import("@noble/ed25519")>();
  return { ...real, verify: vi.fn(real.verify) };
});

const SITE = new URL("../../../tests/released/format-2/site/", import.meta.url);

async function fetch(url: string) {
  const path = new URL(url.replace("https://site.invalid/", ""), SITE);
  return {
    status: existsSync(path) ? 200 : 404,
    arrayBuffer: async () => new Uint8Array(readFileSync(path)).buffer,
  };
}

test("a later launch checks no unchanged signature again, and still minds the expiry", async () => {
  const [storage, root] = [memoryStorage(), readFileSync(new URL("root.json", SITE))];
  const update = (time: string) =>
    new Updater(storage, root, { fetch, clock: () => new Date(time) }).update("https://site.invalid");
  const { id } = await update("2026-12-30");
  expect(verify).toHaveBeenCalledTimes(4);
  expect((await update("2026-12-31")).id).toBe(id);
  await expect(update("2027-02-01")).rejects.toThrow("expired");
  expect(verify).toHaveBeenCalledTimes(4);
});

test("a launch reads the term index that the update stored, and ranks alike if it is damaged", async () => {
  const [storage, root] = [memoryStorage(), readFileSync(new URL("root.json", SITE))];
  const launch = () => new Updater(storage, root, { fetch, clock: () => new Date("2026-12-30") });
  const opened = async (updater = launch()) => (await updater.current()) as Bundle;
  const isRead = (bundle: Bundle) => INDEXES.has(bundle.contents.catalog);
  const arrays = ({ contents }: Bundle) => {
    const { names, ...rest } = indexOf(contents.catalog);
    return [names(), Object.entries(rest).map(([name, numbers]) => [name, [...numbers]])];
  };
  const made = arrays(await launch().update("https://site.invalid"));
  expect(isRead(await opened())).toBe(true);
  expect(arrays(await opened())).toEqual(made);

  const stored = (await storage.get("releases/terms.index")) as Uint8Array;
  stored[stored.length >> 1]++;
  await storage.set("releases/terms.index", stored);
  const updater = launch();
  expect(isRead(await opened(updater))).toBe(false);
  expect(arrays(await opened(updater))).toEqual(made);
  await updater.update("https://site.invalid");
  expect(isRead(await opened())).toBe(true);
});

test("a storage with no room for the term index still takes the release", async () => {
  const [roomy, root] = [memoryStorage(), readFileSync(new URL("root.json", SITE))];
  const set: Storage["set"] = (key, value) =>
    key.endsWith(".index") ? Promise.reject(new Error("full")) : roomy.set(key, value);
  const updater = new Updater({ ...roomy, set }, root, { fetch, clock: () => new Date("2026-12-30") });
  const { id } = await updater.update("https://site.invalid");
  expect(updater.storeError).toBeNull();
  expect((await new Updater(roomy).current())?.id).toBe(id);
});
