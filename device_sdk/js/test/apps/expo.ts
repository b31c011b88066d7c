/** Expo's three modules in Node, on a real SQLite file. Node's `fetch` ignores `cache`, as Expo's does. */

import { webcrypto } from "node:crypto";
import { createRequire } from "node:module";
import type { SQLiteDatabase } from "expo-sqlite";

declare const PACKAGE_JSON: string;
const { Database }: typeof import("node-sqlite3-wasm") = createRequire(PACKAGE_JSON)("node-sqlite3-wasm");

export async function openDatabaseAsync(path: string): Promise<SQLiteDatabase> {
  const database = new Database(path);
  return {
    execAsync: async (source) => database.exec(`${source} PRAGMA synchronous = OFF;`), // no test cuts the power
    getAllAsync: async (source, parameters) => database.all(source, parameters) as never,
    runAsync: async (source, parameters) => database.run(source, parameters),
  };
}

export const getRandomValues = (bytes: Uint8Array<ArrayBuffer>) => webcrypto.getRandomValues(bytes);

const standard = globalThis.fetch;
// Node can send a Blob again after a redirect, but not bytes.
export const fetch: typeof standard = (url, init) =>
  standard(url, { ...init, cache: undefined, body: init?.body && new Blob([init.body as BlobPart]) });

// React Native has no secure random bytes, and its own `fetch` follows every redirect.
Object.defineProperty(globalThis, "crypto", { value: undefined });
Object.defineProperty(globalThis, "navigator", { value: { product: "ReactNative" } });
globalThis.fetch = (url, init) => fetch(url, { ...init, redirect: "follow" });
