/** `tacitrec/node`: storage in a folder, which processes may share. */

import { createHash, randomUUID } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { open, rename, utimes } from "node:fs/promises";
import { hostname } from "node:os";
import { dirname, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { StoreError } from "../errors.js";
import { localLocks, type Storage } from "../storage.js";

const WORK = ".work"; // for the claims on locks, and values that are being written
const HEARTBEAT = 2000;
const ABANDONED_AFTER = 60_000; // without a heartbeat. By then another process may have the owner's pid
const PATIENCE = 600_000; // an update holds its lock while it downloads

const short = (text: string) => createHash("sha256").update(text).digest("hex").slice(0, 16);
const codeOf = (error: unknown) => (error as NodeJS.ErrnoException).code;

/** Safe for any key, also where file names ignore case. */
function fileName(key: string): string {
  return key.replace(/[^a-z0-9_-]/gu, (character) =>
    Buffer.from(character).toString("hex").replace(/../g, "%$&"),
  );
}

function unlessMissing<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (codeOf(error) !== "ENOENT") throw error;
  }
}

async function syncFolder(path: string): Promise<void> {
  if (process.platform === "win32") return; // which cannot open a folder
  const folder = await open(path);
  await folder.sync().finally(() => folder.close());
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === "EPERM";
  }
}

/**
 * Storage with a file for each key, for its owner only.
 *
 * @param path The folder, which the first write makes.
 */
export function fileStorage(path: string): Storage {
  const folder = resolve(path);
  const workFolder = join(folder, WORK);
  const host = short(hostname());
  const inTurn = localLocks();

  async function workFile(purpose: string): Promise<string> {
    if (mkdirSync(workFolder, { recursive: true, mode: 0o700 })) await syncFolder(dirname(folder));
    return join(workFolder, [purpose, host, process.pid, randomUUID()].join("."));
  }

  /** Removes what dead processes left, which may hold events, and counts the live claims on a lock. */
  function claims(lock: string): number {
    let count = 0;
    for (const name of readdirSync(workFolder)) {
      const [purpose, itsHost, pid] = name.split(".");
      const file = join(workFolder, name);
      const touched = statSync(file, { throwIfNoEntry: false })?.mtimeMs;
      if (touched === undefined) continue;
      if ((itsHost === host && !isRunning(Number(pid))) || Math.abs(Date.now() - touched) > ABANDONED_AFTER)
        rmSync(file, { force: true });
      else if (purpose === lock) count++;
    }
    return count;
  }

  /** The lock is whose claim stands alone. No name is used twice, so removing a dead one's races with nothing. */
  async function holding<T>(lock: string, work: () => Promise<T>): Promise<T> {
    for (const start = performance.now(); performance.now() - start < PATIENCE; ) {
      const claim = await workFile(lock);
      const beat = setInterval(
        () => utimes(claim, new Date(), new Date()).catch(() => {}),
        HEARTBEAT,
      ).unref();
      try {
        writeFileSync(claim, "", { mode: 0o600 });
        if (claims(lock) === 1) return await work();
      } finally {
        clearInterval(beat);
        rmSync(claim, { force: true });
      }
      await sleep(1 + Math.random() * 15);
    }
    throw new StoreError(`another process has held a lock in ${folder} for ${PATIENCE / 1000} s`);
  }

  return {
    // Reads skip the thread pool, where a page would wait behind a sync.
    async get(key) {
      const bytes = unlessMissing(() => readFileSync(join(folder, fileName(key))));
      return bytes && new Uint8Array(bytes);
    },
    async set(key, value, quick) {
      const aside = await workFile("value");
      try {
        const file = await open(aside, "wx", 0o600);
        try {
          await file.writeFile(value);
          if (!quick) await file.sync();
        } finally {
          await file.close();
        }
        await rename(aside, join(folder, fileName(key)));
      } catch (error) {
        rmSync(aside, { force: true });
        throw error;
      }
      if (!quick) await syncFolder(folder);
    },
    async delete(key) {
      const file = join(folder, fileName(key));
      if (!statSync(file, { throwIfNoEntry: false })) return;
      rmSync(file, { force: true });
      await syncFolder(folder);
    },
    async keys(prefix) {
      const start = fileName(prefix);
      const names = unlessMissing(() => readdirSync(folder)) ?? [];
      return names
        .filter((name) => name.startsWith(start) && /^([a-z0-9_-]|%[0-9a-f]{2})+$/.test(name))
        .map(decodeURIComponent);
    },
    lock: (name, work) => inTurn(name, () => holding(short(name), work)),
  };
}
