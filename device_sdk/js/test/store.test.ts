/** A `Recommender` on a storage that fails, fills up or is damaged. */

import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { fileStorage } from "../src/adapters/node.js";
import { Bundle, memoryStorage, Recommender, type Storage, StoreError } from "../src/index.js";
import { Sharing } from "../src/sharing/index.js";

vi.setConfig({ testTimeout: 300_000 }); // the machine may be busy

const bundle = await Bundle.load(
  readFileSync(new URL("../../../tests/compatibility/tags.bundle", import.meta.url)),
);
const IDS = bundle.itemIds.slice(0, 70); // more than a segment holds
const KEY = new Uint8Array(32).fill(7);
const COLLECTOR = "https://collector.invalid"; // never contacted: `fetch` answers

const open = (storage: Storage, key?: Uint8Array) =>
  Recommender.open({ storage, key, fallbackBundle: bundle });
const history = async (rec: Recommender) => (await rec.history()).map((event) => event.itemId);

/** With consent to share, and an event for each of these. */
async function used(storage: Storage, ids: readonly string[]): Promise<Storage> {
  const rec = await open(storage);
  await new Sharing(rec).allow({ history: true });
  for (const id of ids) await rec.record(id, "like");
  await rec.close();
  return storage;
}

async function values(storage: Storage): Promise<Map<string, Uint8Array>> {
  const keys = await storage.keys("");
  return new Map(
    await Promise.all(keys.map(async (key) => [key, await storage.get(key)] as [string, Uint8Array])),
  );
}

async function copyOf(storage: Storage): Promise<Storage> {
  const copy = memoryStorage();
  for (const [key, value] of await values(storage)) await copy.set(key, value);
  return copy;
}

const everyByte = async (storage: Storage) => Buffer.concat([...(await values(storage)).values()]).toString();

/** As if the app were killed just before that write. */
function dying(storage: Storage, writes: number): Storage {
  const alive = () => (writes-- > 0 ? Promise.resolve() : Promise.reject(new Error("killed")));
  return {
    ...storage,
    set: (key, value) => alive().then(() => storage.set(key, value)),
    delete: (key) => alive().then(() => storage.delete(key)),
  };
}

test("a storage may give ArrayBuffers and null, and any other value is named as its fault", async () => {
  const storage = await used(memoryStorage(), IDS);
  const giving = (convert: (bytes: Uint8Array) => unknown) =>
    open({
      ...storage,
      get: (key) => storage.get(key).then((bytes) => (bytes ? convert(bytes) : null) as never),
    });
  expect(await history(await giving((bytes) => bytes.buffer))).toEqual(IDS);
  await expect((await giving(String)).record("a")).rejects.toThrow(/get must give the bytes.*string/);
  expect(await history(await open(storage))).toEqual(IDS);
});

const events = ["x", "y"].map((id) => ({ item_id: id, action: "like", time: "2020-01-01T00:00Z" }));
const exported = JSON.stringify({ format: "tacitrec history", version: 1, events });

test.each<[string, number, (rec: Recommender) => Promise<unknown>, readonly string[], Uint8Array?]>([
  ["a record that seals a segment", 63, (rec) => rec.record(IDS[63]), IDS.slice(0, 64)],
  ["an import", 63, (rec) => rec.importHistory(exported), ["x", "y", ...IDS.slice(0, 63)]],
  ["forgetting", 70, (rec) => rec.forget(IDS[0]), IDS.slice(1)],
  ["a first key", 70, (rec) => rec.record("x"), [...IDS, "x"], KEY],
])("%s, cut off at any write, is done or not done", async (_, count, act, after, key) => {
  const before = IDS.slice(0, count);
  const start = await used(memoryStorage(), before);
  for (let writes = 0, done = false; !done; writes++) {
    const storage = await copyOf(start);
    const outcome = await act(await open(dying(storage, writes), key)).catch((error) => error);
    done = !(outcome instanceof StoreError);
    const rec = await open(storage, key);
    expect(done ? [after] : [before, after]).toContainEqual(await history(rec));
    expect((await new Sharing(rec).status()).history).toBe(true);
    if (key) expect(await everyByte(storage)).not.toMatch(/item_id|secret/);
    if (done && !after.includes(IDS[0])) expect(await everyByte(storage)).not.toContain(`"${IDS[0]}"`);
    if (done) expect(writes).toBeGreaterThan(1);
  }
});

test("a full storage keeps the history, gives pages, and lets the user erase and withdraw", async () => {
  const storage = await used(memoryStorage(), IDS);
  const paths: string[] = [];
  const fetch = async (url: string) => ({ status: paths.push(url.slice(COLLECTOR.length)) && 204 });
  await new Sharing(await open(storage), { fetch }).send(COLLECTOR);
  const room = (await everyByte(storage)).length;
  const set: Storage["set"] = async (key, value) => {
    const grown = value.length - ((await storage.get(key))?.length ?? 0);
    if ((await everyByte(storage)).length + grown >= room) throw new Error("no space left");
    await storage.set(key, value);
  };
  const rec = await open({ ...storage, set });
  await expect(rec.record("x")).rejects.toThrow(StoreError);
  const page = await rec.recommend(5);
  await rec.shown(page);
  expect([page.length, page.personalized, await history(rec)]).toEqual([5, true, IDS]);
  expect((await rec.status()).storeError).toContain("no space left");
  await rec.reset();
  await new Sharing(rec, { fetch }).send(COLLECTOR);
  expect([await history(rec), paths]).toEqual([[], ["/v1/contribution", "/v1/withdrawal"]]);
});

test("a storage that is denied later gives the pages of the history as it was read", async () => {
  const storage = await used(memoryStorage(), IDS.slice(0, 3));
  const rec = await open(storage);
  const page = async () => (await rec.recommend(5, { mode: "balanced" })).map((item) => item.itemId);
  const before = await page();
  const denied = () => Promise.reject(new Error("denied"));
  Object.assign(storage, { get: denied, set: denied, delete: denied, keys: denied, lock: denied });
  expect(await page()).toEqual(before);
  expect(await rec.recommend(5)).toHaveLength(5);
  await expect(rec.forget(IDS[0])).rejects.toThrow(StoreError);
});

test("a file that a disk has torn loses only the records that were cut", async () => {
  const folder = mkdtempSync(join(tmpdir(), "tacitrec-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const whole = await values(await used(memoryStorage(), IDS));
  for (const [name, length, left] of [
    ["head", -9, IDS.slice(0, 69)],
    ["head", 9, IDS.slice(0, 64)],
    ["head", 0, IDS.slice(0, 64)],
    ["events/0", -9, IDS.filter((_, n) => n !== 63)],
    ["consent", -9, IDS],
  ] as const) {
    const storage = fileStorage(mkdtempSync(join(folder, "device-")));
    for (const [key, value] of whole)
      await storage.set(key, key.endsWith(name) ? value.slice(0, length) : value, true);
    const rec = await open(storage);
    await rec.record("after");
    expect(await history(await open(storage))).toEqual([...left, "after"]);
    expect((await rec.status()).setAside).toHaveLength(length && name !== "consent" ? 1 : 0);
    expect((await new Sharing(rec).status()).history).toBe(name !== "consent");
  }
});

test("a newer SDK's consent is left as it is, and costs no page", async () => {
  const storage = await used(memoryStorage(), ["x"]);
  const [key] = (await storage.keys("")).filter((each) => each.endsWith("consent"));
  const newer = new TextEncoder().encode('{"version":2}');
  await storage.set(key, newer);
  const rec = await open(storage, KEY);
  await expect(new Sharing(rec).allow({ history: true })).rejects.toThrow("upgrade tacitrec");
  expect(await rec.recommend(5)).toHaveLength(5);
  expect(await storage.get(key)).toEqual(newer);
});
