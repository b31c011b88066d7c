/** A stored value's bytes: lines of JSON, under XChaCha20-Poly1305 when the app supplies a key. */

import { xchacha20poly1305 } from "@noble/ciphers/chacha.js";
import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex, concatBytes } from "@noble/hashes/utils.js";
import { strFromU8, strToU8 } from "fflate";
import { StoreError } from "../errors.js";
import { host } from "../host.js";

export type RandomBytes = (count: number) => Uint8Array;

// An encrypted value is a marker, a check of the key, a nonce, and the padded text.
const MARKER = Uint8Array.of(0xff, 84, 82, 2); // 0xff never occurs in UTF-8
const NONCE_AT = 12;
const BODY_AT = 36;
const PADDING = 64; // so that a value's length does not give away an id's

/** The store is sound, and not for this SDK or this key to read. Trying again will not help. */
export class Refused extends StoreError {}

const startsWith = (bytes: Uint8Array, start: Uint8Array) => start.every((byte, x) => byte === bytes[x]);
export const isEncrypted = (value: Uint8Array) => startsWith(value, MARKER);

function systemBytes(count: number): Uint8Array {
  if (!host.crypto?.getRandomValues) {
    throw new TypeError("a key and sharing need crypto.getRandomValues, or the option randomBytes");
  }
  return host.crypto.getRandomValues(new Uint8Array(count));
}

export function checkedKey(key: Uint8Array): Uint8Array {
  if (!ArrayBuffer.isView(key) || ![16, 24, 32].includes(key.length) || key.BYTES_PER_ELEMENT > 1) {
    throw new TypeError("key must be a Uint8Array of 16, 24 or 32 random bytes");
  }
  return key;
}

export class Codec {
  readonly encrypts: boolean;
  private readonly secret: Uint8Array = MARKER;
  private readonly header: Uint8Array = MARKER;

  constructor(
    key: Uint8Array | undefined,
    readonly randomBytes: RandomBytes = systemBytes,
  ) {
    this.encrypts = key !== undefined;
    if (key === undefined) return;
    checkedKey(key);
    const derived = (purpose: number) => sha256(Uint8Array.of(...MARKER, purpose, ...key));
    this.secret = derived(0);
    this.header = concatBytes(MARKER, derived(1)).subarray(0, NONCE_AT);
    this.encode([]); // so that a lack of random bytes shows at once
  }

  /** An id must differ from all others and need not be secret, so an engine with no secure source can make one. */
  newId(): string {
    try {
      return bytesToHex(this.randomBytes(8));
    } catch {
      return bytesToHex(Uint8Array.from({ length: 8 }, () => Math.random() * 256));
    }
  }

  /** A line is text, or its UTF-8. */
  encode(lines: readonly (string | Uint8Array)[]): Uint8Array {
    const parts = lines.map((line) => (typeof line === "string" ? strToU8(line) : line));
    const text = new Uint8Array(parts.reduce((size, part) => size + part.length + 1, 0)).fill(10);
    let at = 0;
    for (const part of parts) {
      text.set(part, at);
      at += part.length + 1;
    }
    if (!this.encrypts) return text;
    const padded = new Uint8Array(Math.ceil(text.length / PADDING) * PADDING).fill(10);
    padded.set(text);
    const nonce = this.randomBytes(BODY_AT - NONCE_AT);
    return concatBytes(this.header, nonce, xchacha20poly1305(this.secret, nonce).encrypt(padded));
  }

  /** The lines, or nothing if the value is damaged. Throws a Refused if it is under another key. */
  decode(value: Uint8Array): string[] | undefined {
    const encrypted = isEncrypted(value);
    if (encrypted && !this.encrypts) throw new Refused("the history is encrypted, and no key was given");
    try {
      const cipher = encrypted && xchacha20poly1305(this.secret, value.subarray(NONCE_AT, BODY_AT));
      return strFromU8(cipher ? cipher.decrypt(value.subarray(BODY_AT)) : value)
        .split("\n")
        .filter(Boolean);
    } catch {
      if (encrypted && value.length >= BODY_AT && !startsWith(value, this.header)) {
        throw new Refused("the history is encrypted with another key");
      }
    }
  }
}
