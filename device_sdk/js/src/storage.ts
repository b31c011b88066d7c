/** Named byte strings that outlast the app. The core is handed one, and knows nothing of where they are. */
export interface Storage {
  get(key: string): Promise<Uint8Array | undefined>;
  /** Replaces the value whole, or rejects and leaves the old one. */
  set(key: string, value: Uint8Array): Promise<void>;
  delete(key: string): Promise<void>;
  keys(prefix: string): Promise<string[]>;
  /** Runs `work` while no other tab or process that shares this storage holds the lock of that name. */
  lock<T>(name: string, work: () => Promise<T>): Promise<T>;
}
