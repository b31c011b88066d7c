/** The bundle's container: a zip whose manifest holds the hash of every other member. */

import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex } from "@noble/hashes/utils.js";
import { Inflate, strFromU8 } from "fflate";
import { BundleError } from "../errors.js";
import { demand, isCount, isRecord, isText, type Json, parseJson } from "./text.js";

export const FORMAT = 3;
export const SDK_VERSION = "0.3.0";
export const MAX_BUNDLE_BYTES = 512 * 2 ** 20;
export const MAX_UNPACKED_BYTES = 1024 * 2 ** 20;
const MANIFEST = "manifest.json";
const MAX_MANIFEST_BYTES = 4 * 2 ** 20;
const MAX_MEMBERS = 256;
const MAX_INFLATION = 200; // unpacked bytes per packed byte, past the first 16 MiB
const STORED = 0;
const DEFLATED = 8;
const STEP = 2 ** 15; // packed bytes at a time. Deflate turns them into at most 33 MB

export interface Archive {
  readonly id: string;
  readonly manifest: Json;
  /** A member's bytes, at the start of a buffer of their own. Throws if there is no such member. */
  member(name: string): Uint8Array;
  /** Whether its cells and numbers passed their checks when it was installed, and so need none now. */
  readonly wasChecked?: boolean;
}

interface Entry {
  readonly deflated: boolean;
  readonly size: number;
  readonly crc: number;
  readonly packed: Uint8Array;
}

export const sha256Hex = (bytes: Uint8Array): string => bytesToHex(sha256(bytes));

export const isVersion = (value: unknown): value is string => isText(value) && /^\d+(\.\d+)*$/.test(value);

export function isNewerThanSdk(version: string): boolean {
  const theirs = version.split(".").map(Number);
  const ours = SDK_VERSION.split(".").map(Number);
  const first = theirs.findIndex((part, at) => part !== ours[at]);
  return first >= 0 && theirs[first] > (ours[first] ?? -1);
}

export function checkLimit(count: number, limit: number, what: string): void {
  if (count > limit) throw new BundleError(`it has ${count} ${what}, past the limit of ${limit}`);
}

/** What `read` returns. Whatever it throws becomes a BundleError about the file `name`. */
export function reading<T>(name: string, kind: string, read: () => T): T {
  try {
    return read();
  } catch (cause) {
    const verdict = cause instanceof BundleError ? "is refused" : `is damaged or is not ${kind}`;
    throw new BundleError(`${name} ${verdict}: ${(cause as Error).message}`, { cause });
  }
}

/** `vouched` says that the whole file has just matched a signed hash, so its members' hashes add nothing. */
export function unpack(packed: Uint8Array, vouched: boolean): Archive {
  const entries = directory(packed);
  const described = entries.get(MANIFEST);
  demand(described, `it has no ${MANIFEST}`);
  checkLimit(described.size, MAX_MANIFEST_BYTES, "bytes of manifest");
  const head = inflate(described);
  demand(vouched || crc32(head) === described.crc, `${MANIFEST} does not match its checksum`);
  const manifest = parseJson(head);
  demand(isRecord(manifest), "its manifest is not an object");
  checkVersion(manifest);
  entries.delete(MANIFEST);
  const names = isRecord(manifest.sha256) ? Object.keys(manifest.sha256) : [];
  if (names.length !== entries.size || !names.every((name) => entries.has(name))) {
    throw new BundleError("its members are not those that its manifest lists");
  }
  const odd = names.find((name) => !/^[a-z0-9_]+\.(bin|json|npy|onnx)$/.test(name));
  if (odd !== undefined) throw new BundleError(`it has a member with the forbidden name '${odd}'`);
  const members = new Map<string, Uint8Array>();
  for (const [name, entry] of entries) {
    const data = inflate(entry);
    if (!vouched && sha256Hex(data) !== manifest.sha256[name]) {
      throw new BundleError(`${name} does not match its hash, so it is damaged or was tampered with`);
    }
    members.set(name, data);
  }
  const member = (name: string) => {
    const data = members.get(name);
    demand(data, `it has no ${name}`);
    return data;
  };
  return { id: sha256Hex(head).slice(0, 16), manifest, member };
}

/** The zip's central directory. fflate's own reader gives neither the checksums nor a stop to inflating. */
function directory(zip: Uint8Array): Map<string, Entry> {
  const view = new DataView(zip.buffer, zip.byteOffset, zip.length);
  const u16 = (at: number) => view.getUint16(at, true);
  const u32 = (at: number) => view.getUint32(at, true);
  let end = zip.length - 22;
  const earliest = Math.max(0, end - 0xffff); // a comment may follow the last record
  while (end >= earliest && u32(end) !== 0x06054b50) end--;
  demand(end >= earliest, "it is not a zip file");
  const count = u16(end + 10);
  checkLimit(count, MAX_MEMBERS, "members");
  const entries = new Map<string, Entry>();
  let unpacked = 0;
  let unread = zip.length;
  for (let n = 0, at = u32(end + 16); n < count; n++) {
    demand(u32(at) === 0x02014b50 && u32(u32(at + 42)) === 0x04034b50, "its zip directory is broken");
    const [method, length, size, local] = [u16(at + 10), u32(at + 20), u32(at + 24), u32(at + 42)];
    const name = strFromU8(zip.subarray(at + 46, at + 46 + u16(at + 28)), true);
    if (entries.has(name)) throw new BundleError("it has two members of one name");
    if (method !== STORED && method !== DEFLATED) {
      throw new BundleError("it uses a compression other than deflate");
    }
    const start = local + 30 + u16(local + 26) + u16(local + 28);
    const packed = zip.subarray(start, start + length);
    entries.set(name, { deflated: method === DEFLATED, size, packed, crc: u32(at + 16) });
    unpacked += size;
    unread -= length;
    at += 46 + u16(at + 28) + u16(at + 30) + u16(at + 32);
  }
  checkLimit(
    unpacked,
    Math.min(MAX_UNPACKED_BYTES, 16 * 2 ** 20 + MAX_INFLATION * zip.length),
    "bytes unpacked",
  );
  demand(unread >= 0, "its members overlap");
  return entries;
}

/** It goes in steps, so that a stream which holds more than its entry says is stopped at once. */
function inflate({ deflated, size, packed }: Entry): Uint8Array {
  const data = new Uint8Array(size);
  let filled = 0;
  const take = (part: Uint8Array) => {
    demand(filled + part.length <= size, "a member is longer than the zip says");
    data.set(part, filled);
    filled += part.length;
  };
  if (deflated) {
    const stream = new Inflate(take);
    for (let at = 0; at < packed.length; at += STEP) {
      stream.push(packed.subarray(at, at + STEP), at + STEP >= packed.length);
    }
  } else take(packed);
  demand(filled === size, "a member is shorter than the zip says");
  return data;
}

/** The zip's checksum is all that guards the manifest, which no hash covers. */
function crc32(bytes: Uint8Array): number {
  let crc = -1;
  for (const byte of bytes) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (0xedb88320 & -(crc & 1));
  }
  return ~crc >>> 0;
}

function checkVersion({ format, lowest_sdk: needed }: Json): void {
  if (!isCount(format) || format < 1) throw new BundleError(`its format version, ${format}, is not one`);
  if (format > FORMAT) {
    throw new BundleError(
      `it has the newer format ${format}, and this SDK reads ${FORMAT}: upgrade tacitrec`,
    );
  }
  demand(isVersion(needed), "its lowest SDK is not a version");
  if (isNewerThanSdk(needed)) {
    throw new BundleError(`it needs a newer SDK, ${needed}, and this is ${SDK_VERSION}: upgrade tacitrec`);
  }
}
