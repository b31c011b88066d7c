/** `tacitrec/react-native`: a `Recommender` on Expo's SQLite, random bytes and HTTP client. */

import { fetch as expoFetch } from "expo/fetch";
import { getRandomValues } from "expo-crypto";
import { openDatabaseAsync, type SQLiteDatabase } from "expo-sqlite";
import { Recommender, type RecommenderOptions } from "../recommender.js";
import type { Post } from "../sharing/post.js";
import { localLocks, type Storage } from "../storage.js";
import type { Fetch } from "../update/fetch.js";

export { type Feed, type Shelf, useFeed, useSimilar } from "./react.js";

// What is erased must leave the file. A write-ahead log would keep it, and so could the leaves of the table, where
// older versions leave copies. The padding pushes each value onto overflow pages, which are zeroed when freed.
const SCHEMA = `
PRAGMA page_size = 4096;
PRAGMA journal_mode = DELETE;
PRAGMA secure_delete = ON;
PRAGMA synchronous = EXTRA;
PRAGMA fullfsync = ON;
CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY NOT NULL, padding BLOB, value BLOB);`;
const SET = "INSERT OR REPLACE INTO entries VALUES (?, zeroblob(4096), ?)";

// The phone's HTTP cache ignores fetch's `cache` option, and reads these. It adds no validator of its own to a
// request that has one, so no stored ETag or date goes back to mark the device.
const UNCACHED = {
  "Cache-Control": "no-cache, no-store",
  "If-None-Match": '"-"',
  "If-Modified-Since": "Thu, 01 Jan 1970 00:00:00 GMT",
};

const storages = new Map<string, Storage>();

/**
 * Storage in an SQLite database, for one running app. It is opened on first use, so this call never throws.
 *
 * @param name The database's file name. One name always gives the same object, which holds the locks.
 */
export function sqliteStorage(name = "tacitrec.db"): Storage {
  const storage = storages.get(name) ?? newStorage(name);
  storages.set(name, storage);
  return storage;
}

function newStorage(name: string): Storage {
  const listeners = new Set<(key?: string) => void>();
  let connection: Promise<SQLiteDatabase> | undefined;

  async function connect(): Promise<SQLiteDatabase> {
    const database = await openDatabaseAsync(name);
    await database.execAsync(SCHEMA);
    return database;
  }

  function database(): Promise<SQLiteDatabase> {
    connection ??= connect().catch((error) => {
      connection = undefined; // the next call tries again
      throw error;
    });
    return connection;
  }

  async function column<T>(query: string, parameter: string): Promise<T[]> {
    const rows = await (await database()).getAllAsync<{ cell: T }>(query, [parameter]);
    return rows.map((row) => row.cell);
  }

  async function change(statement: string, key: string, ...values: Uint8Array[]): Promise<void> {
    await (await database()).runAsync(statement, [key, ...values]);
    for (const listener of listeners) listener(key);
  }

  return {
    get: async (key) => (await column<Uint8Array>("SELECT value AS cell FROM entries WHERE key = ?", key))[0],
    set: (key, value) => change(SET, key, new Uint8Array(value)),
    delete: (key) => change("DELETE FROM entries WHERE key = ?", key),
    keys: (prefix) => column("SELECT key AS cell FROM entries WHERE instr(key, ?) = 1", prefix),
    lock: localLocks(),
    watch(listener) {
      listeners.add(listener);
      return () => void listeners.delete(listener);
    },
  };
}

/**
 * Secure random bytes, as for a `key`. Expo's `getRandomBytes` may use `Math.random` in development.
 *
 * @param count How many.
 */
export const randomBytes = (count: number): Uint8Array => getRandomValues(new Uint8Array(count));

/**
 * A `fetch` that follows no redirect, sends no cookie and uses no cache. React Native's own ignores all three.
 *
 * @param url The address.
 * @param init As for `fetch`. Its method, headers, body and signal are used.
 */
export const nativeFetch: Fetch & Post = (url, init) => {
  const headers = "headers" in init ? init.headers : UNCACHED;
  return expoFetch(url, { ...init, headers, redirect: "error", credentials: "omit" });
};

/**
 * As `Recommender.open`, with this module's storage, random bytes and `fetch`. `Sharing` sends with that `fetch` too.
 *
 * @param options Those of `Recommender.open`, of which `storage` may be left out.
 */
export async function openRecommender(options: Partial<RecommenderOptions> = {}): Promise<Recommender> {
  const recommender = await Recommender.open({
    ...options,
    storage: options.storage ?? sqliteStorage(),
    randomBytes: options.randomBytes ?? randomBytes,
    fetch: options.fetch ?? nativeFetch,
  });
  recommender.post = nativeFetch;
  return recommender;
}
