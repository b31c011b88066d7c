import { localLocks, type Storage } from "../storage.js";

/** A storage that lasts as long as the object does, for tests and for guests. */
export function memoryStorage(): Storage {
  const values = new Map<string, Uint8Array>();
  return {
    get: async (key) => values.get(key)?.slice(),
    set: async (key, value) => void values.set(key, new Uint8Array(value)),
    delete: async (key) => void values.delete(key),
    keys: async (prefix) => [...values.keys()].filter((key) => key.startsWith(prefix)),
    lock: localLocks(),
  };
}
