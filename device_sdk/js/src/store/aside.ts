/** What was found damaged, under `damaged/<time>-<digest>`. It is kept for a person to look at, and erased with the rest. */

import type { Storage } from "../storage.js";
import { type Codec, isEncrypted } from "./codec.js";
import { digest, digestOf, type Edit, fromLine } from "./records.js";

export const ASIDE = "damaged/";

/** Some lines, or all the bytes of a value that has none to read. */
export type Damaged = string[] | Uint8Array;

export async function setAside(storage: Storage, codec: Codec, part: Damaged | undefined, now: number) {
  if (!part?.length) return;
  const value = Array.isArray(part) ? codec.encode(part) : part;
  await storage.set(`${ASIDE}${Math.max(Math.floor(now), 0)}-${digestOf(value)}`, value);
}

/**
 * Takes out what `edit` would, and each line that names `itemId`, and encrypts the rest if there is a key.
 * What was set aside before `earliest` goes whole. So does what cannot be searched, when an item is forgotten.
 */
export async function eraseAside(
  storage: Storage,
  codec: Codec,
  edit: Edit,
  earliest: number,
  itemId?: string,
) {
  const traces = itemId ? [JSON.stringify(itemId).slice(1, -1), digest(itemId)] : [];

  function stays(line: string): boolean {
    try {
      if (!edit(fromLine(line))) return false;
    } catch {}
    // One of the quotes may be what was damaged.
    return !traces.some((trace) => line.includes(`"${trace}`) || line.includes(`${trace}"`));
  }

  for (const key of await storage.keys(ASIDE)) {
    const value = await storage.get(key);
    if (!value) continue;
    let lines: string[] | undefined;
    try {
      lines = codec.decode(value);
    } catch {} // the check of the key is damaged too
    if (lines?.some((line) => line.includes("\ufffd") && !line.includes('":'))) lines = undefined; // not text
    const kept = lines?.filter(stays);
    if (Number.parseInt(key.slice(ASIDE.length), 10) < earliest || (kept ? !kept.length : itemId)) {
      await storage.delete(key);
    } else if (kept && (kept.length !== lines?.length || codec.encrypts !== isEncrypted(value))) {
      await storage.set(key, codec.encode(kept));
    }
  }
}
