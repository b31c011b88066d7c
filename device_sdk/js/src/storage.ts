/** Named byte strings that outlast the app. The core is handed one, and knows nothing of where they are. */
export interface Storage {
  /** Nothing, for a key that is not set. */
  get(key: string): Promise<Uint8Array | undefined>;
  /**
   * Replaces the value whole, or rejects and leaves the old one.
   *
   * A `quick` value is one that a power cut may lose, so it need not be synced.
   */
  set(key: string, value: Uint8Array, quick?: boolean): Promise<void>;
  delete(key: string): Promise<void>;
  keys(prefix: string): Promise<string[]>;
  /** Runs `work` while no other tab or process that shares this storage holds the lock of that name. */
  lock<T>(name: string, work: () => Promise<T>): Promise<T>;
  /**
   * Tells `listener` of each key that anyone sets or deletes, until the function that it returns is called.
   * No key means that any may have changed. Without this method, every page reads the storage first.
   */
  watch?(listener: (key?: string) => void): () => void;
}

/** What a storage's `get` gave. Many databases give an ArrayBuffer, and null for nothing. */
export function storedBytes(value: unknown): Uint8Array | undefined {
  if (value == null) return undefined;
  if (ArrayBuffer.isView(value)) return new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
  if ((value as ArrayBuffer).byteLength >= 0) return new Uint8Array(value as ArrayBuffer);
  throw new TypeError(
    `a storage's get must give the bytes that were set, not a value of type ${typeof value}`,
  );
}

/** A function that runs what it is given one at a time, in order. */
export function queue(): <T>(work: () => Promise<T>) => Promise<T> {
  let last: Promise<unknown> = Promise.resolve();
  return (work) => {
    const result = last.then(work);
    last = result.catch(() => {});
    return result;
  };
}

/** `Storage.lock` within one JavaScript realm. */
export function localLocks(): Storage["lock"] {
  const queues = new Map<string, ReturnType<typeof queue>>();
  return (name, work) => {
    const inTurn = queues.get(name) ?? queue();
    queues.set(name, inTurn);
    return inTurn(work);
  };
}
