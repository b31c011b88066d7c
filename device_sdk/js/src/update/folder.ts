/** The updater's part of the storage. What the storage refuses is held in memory, so nothing here fails. */

import { queue, type Storage, storedBytes } from "../storage.js";

const NAME = "releases";

interface Held {
  readonly value: Uint8Array;
  /** What the storage had then. Anything else there is another tab's, and is newer. */
  readonly over: Uint8Array | undefined;
}

export const sameBytes = (a?: Uint8Array, b?: Uint8Array): boolean =>
  a === b || (a !== undefined && a.length === b?.length && a.every((byte, at) => byte === b[at]));

export class Folder {
  /** Why the latest update could not be saved in full, if so. */
  error: string | null = null;
  private readonly held = new Map<string, Held>();
  private readonly inTurn = queue();
  private locked = false; // without the lock, the storage is only read

  constructor(private readonly storage: Storage) {}

  /** Runs `work` in turn with other tabs or, if the storage gives no lock, against memory alone. */
  exclusively<T>(work: () => Promise<T>): Promise<T> {
    return this.inTurn(async () => {
      let outcome: Promise<T> | undefined;
      this.error = null;
      await this.tried(() =>
        this.storage.lock(NAME, async () => {
          this.locked = true;
          outcome = work();
          await outcome.catch(() => {});
          this.locked = false;
        }),
      );
      return outcome ?? work();
    });
  }

  /** What the storage has, which is all that a later launch will find. */
  async saved(name: string): Promise<Uint8Array | undefined> {
    try {
      return storedBytes(await this.storage.get(`${NAME}/${name}`));
    } catch {
      return undefined;
    }
  }

  /** Those of the values that the storage has. */
  async names(): Promise<string[]> {
    try {
      return (await this.storage.keys(`${NAME}/`)).map((key) => key.slice(NAME.length + 1));
    } catch {
      return [];
    }
  }

  /** A small value. It is remembered, and so outlasts a storage that is later denied or cleared. */
  async get(name: string): Promise<Uint8Array | undefined> {
    const before = this.held.get(name);
    const saved = await this.saved(name);
    const held = this.held.get(name);
    if (held && (held !== before || !saved || sameBytes(saved, held.over))) return held.value;
    if (saved) this.held.set(name, { value: saved, over: saved });
    return saved;
  }

  /** Sets a small value, and says whether it was saved too. */
  async set(name: string, value: Uint8Array, save = true): Promise<boolean> {
    const saved = save && (await this.save(name, value));
    this.held.set(name, { value, over: saved ? value : await this.saved(name) });
    return saved;
  }

  /** Says whether the storage took it. */
  async save(name: string, value: Uint8Array): Promise<boolean> {
    return this.locked && this.tried(() => this.storage.set(`${NAME}/${name}`, value));
  }

  /** As `save`, for a value that can be worked out again. A refusal is no error. */
  async offer(name: string, value: Uint8Array): Promise<boolean> {
    const { error } = this;
    const saved = await this.save(name, value);
    this.error = error;
    return saved;
  }

  /** Deletes each saved value whose name is `unwanted`. The next update tries again for any that stays. */
  async sweep(unwanted: (name: string) => boolean): Promise<void> {
    if (!this.locked) return;
    await this.tried(async () => {
      for (const key of await this.storage.keys(`${NAME}/`)) {
        if (unwanted(key.slice(NAME.length + 1))) await this.storage.delete(key);
      }
    });
  }

  private async tried(use: () => Promise<unknown>): Promise<boolean> {
    try {
      await use();
      return true;
    } catch (error) {
      this.error ??= `cannot write the update: ${(error as Error)?.message || error}`;
      return false;
    }
  }
}
