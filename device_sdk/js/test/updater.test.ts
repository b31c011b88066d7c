import { existsSync, readFileSync } from "node:fs";
import { verify } from "@noble/ed25519";
import { expect, test, vi } from "vitest";
import { memoryStorage, Updater } from "../src/index.js";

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
