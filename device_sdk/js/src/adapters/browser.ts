/** `tacitrec/browser`: storage in IndexedDB, which the tabs and workers of one origin share. */

import { localLocks, type Storage } from "../storage.js";

const TABLE = "values";

function opened(name: string, create: (database: IDBDatabase) => void): Promise<IDBDatabase> {
  return new Promise((resolve, reject) => {
    const request = indexedDB.open(name);
    request.onupgradeneeded = () => create(request.result);
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

/**
 * A lock for plain HTTP, where there is no `navigator.locks`. It belongs to whoever created an empty database
 * and still has it open, since a deletion waits for that. Unlike a lease, it ends exactly when a tab dies.
 */
async function holdingDatabase<T>(name: string, work: () => Promise<T>): Promise<T> {
  for (;;) {
    let created = false;
    indexedDB.deleteDatabase(name);
    const database = await opened(name, () => {
      created = true;
    });
    try {
      if (created) return await work();
    } finally {
      database.close();
    }
  }
}

let asked = false;

/** @internal Asks the browser, once, not to evict the history and the secret that a withdrawal needs. */
export function persist(): void {
  // A worker and a page on plain HTTP have no such call.
  if (!asked) globalThis.navigator?.storage?.persist?.().catch(() => {});
  asked = true;
}

/**
 * Storage in IndexedDB. It is opened on first use, so this call never throws.
 *
 * @param name The database's name.
 */
export function indexedDbStorage(name = "tacitrec"): Storage {
  const listeners = new Set<(key?: string) => void>();
  const inTurn = localLocks();
  const channel = new BroadcastChannel(`tacitrec/${name}`);
  let connection: Promise<IDBDatabase> | undefined;

  function tell(key?: string): void {
    for (const listener of listeners) listener(key);
  }
  channel.onmessage = (message) => tell(message.data);
  (channel as { unref?(): void }).unref?.(); // or Node, rendering the app on a server, would never exit

  async function connect(): Promise<IDBDatabase> {
    const database = await opened(name, (created) => created.createObjectStore(TABLE));
    // The user has cleared the site's data, or the app is deleting the database.
    database.onclose = database.onversionchange = () => {
      database.close();
      connection = undefined;
      tell();
    };
    return database;
  }

  async function run<T>(
    ask: (table: IDBObjectStore) => IDBRequest<T>,
    durability?: IDBTransactionDurability,
  ): Promise<T> {
    let transaction: IDBTransaction;
    try {
      connection ??= connect();
      transaction = (await connection).transaction(TABLE, durability ? "readwrite" : "readonly", {
        durability,
      });
    } catch (error) {
      connection = undefined;
      throw error;
    }
    const request = ask(transaction.objectStore(TABLE));
    return new Promise((resolve, reject) => {
      transaction.oncomplete = () => resolve(request.result);
      transaction.onabort = () => reject(transaction.error);
    });
  }

  async function change<T>(key: string, ask: (table: IDBObjectStore) => IDBRequest<T>, quick?: boolean) {
    await run(ask, quick ? "relaxed" : "strict");
    if (!quick && key.startsWith("profiles/")) persist();
    channel.postMessage(key);
    tell(key);
  }

  return {
    get: (key) => run((table) => table.get(key)),
    // A view would be stored with the whole of its buffer.
    set: (key, value, quick) => change(key, (table) => table.put(new Uint8Array(value), key), quick),
    delete: (key) => change(key, (table) => table.delete(key)),
    keys: (prefix) =>
      run((table) => table.getAllKeys(IDBKeyRange.bound(prefix, `${prefix}\uffff`))) as Promise<string[]>,
    lock<T>(lockName: string, work: () => Promise<T>) {
      const full = `${name}/lock/${lockName}`;
      return inTurn(full, async () =>
        globalThis.navigator.locks ? await navigator.locks.request(full, work) : holdingDatabase(full, work),
      );
    },
    watch(listener) {
      listeners.add(listener);
      return () => void listeners.delete(listener);
    },
  };
}
