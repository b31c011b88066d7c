/** One profile's part of the storage. */

import { StoreError } from "../errors.js";
import { type Storage, storedBytes } from "../storage.js";
import { digest } from "./records.js";

export function profileFolder(profile: string): string {
  if (typeof profile !== "string" || !profile) {
    throw new TypeError("a profile's name must be text that is not empty");
  }
  return `profiles/${digest(profile)}/`;
}

/** Its keys and locks are within `folder`, and whatever the storage throws becomes a StoreError. */
export function profileStorage(storage: Storage, folder: string): Storage {
  async function guarded<T>(verb: string, call: () => Promise<T>): Promise<T> {
    try {
      return await call();
    } catch (cause) {
      if (cause instanceof StoreError) throw cause;
      throw new StoreError(`cannot ${verb} the history: ${cause}`, { cause });
    }
  }

  return {
    get: (key) => guarded("read", async () => storedBytes(await storage.get(folder + key))),
    set: (key, value, quick) => guarded("write", () => storage.set(folder + key, value, quick)),
    delete: (key) => guarded("write", () => storage.delete(folder + key)),
    keys: (prefix) =>
      guarded("read", async () =>
        (await storage.keys(folder + prefix)).map((key) => key.slice(folder.length)),
      ),
    lock: (name, work) => guarded("write", () => storage.lock(folder + name, work)),
  };
}
