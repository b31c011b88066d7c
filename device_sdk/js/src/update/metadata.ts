/** One file of TUF metadata: its form, its signatures and its hashes. The sections are those of TUF 1.0.31. */

import { hashes, verify } from "@noble/ed25519";
import { sha512 } from "@noble/hashes/sha2.js";
import { hexToBytes } from "@noble/hashes/utils.js";
import { sha256Hex } from "../format/archive.js";
import {
  compareCodePoints,
  demand,
  encodeText,
  isCount,
  isRecord,
  isText,
  type Json,
  parseJson,
} from "../format/text.js";

const ROLES = ["root", "timestamp", "snapshot", "targets"] as const;
export type Role = (typeof ROLES)[number];

const MEANINGS = {
  unsigned:
    "it is not signed by the keys that the trusted root names, so the root is another site's or the files were tampered with",
  expired:
    "its signatures have expired, so it needs `tacitrec resign`, or an old copy is being served, or this device's clock is wrong",
  version: "it is older than what this device has seen, or mixes two versions",
  hash: "a file does not match its signed hash, so it is damaged or was tampered with",
};

/** Metadata that is well formed, and fails a check. */
export class Refusal extends Error {}

export function insist(passed: boolean, check: keyof typeof MEANINGS, detail: string): void {
  if (!passed) throw new Refusal(`${MEANINGS[check]} (${detail})`);
}

/** What one file's metadata says of another. */
export interface Listing {
  readonly version: number;
  readonly length?: number;
  readonly hashes?: { readonly sha256?: string };
}

export class Metadata {
  readonly signed: Json;
  readonly version: number;
  /** In milliseconds since 1970. */
  readonly expires: number;
  private readonly signatures: Map<string, string>;
  /** The SHA-256 of the whole file. */
  readonly digest: string;

  /** Throws unless `data` has the form of this role's metadata. Nothing in it is trusted yet. */
  constructor(
    readonly role: Role,
    data: Uint8Array,
  ) {
    const { signed, signatures } = parseJson(data);
    demand(signed._type === role, `${role}.json is of another role`);
    demand(/^1\.\d+(\.\d+)?$/.test(signed.spec_version), `${role}.json is for another version of TUF`);
    this.signed = signed;
    this.version = signed.version;
    this.expires = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$/.test(signed.expires)
      ? Date.parse(signed.expires)
      : Number.NaN;
    demand(
      isPositive(this.version) && !Number.isNaN(this.expires),
      `${role}.json lacks a version or an expiry`,
    );
    this.signatures = new Map((signatures as Json[]).map(({ keyid, sig }) => [keyid, sig]));
    demand(this.signatures.size === signatures.length, `${role}.json has two signatures by one key`);
    this.digest = sha256Hex(data);
    demand(hasItsFields(role, signed), `${role}.json lacks what its role must list`);
  }

  /** Throws unless as many different keys have signed it as `root` asks of its role. */
  signedBy(root: Metadata, verifier: Verifier): this {
    const { keyids, threshold } = root.signed.roles[this.role];
    const signers = new Set<string>();
    for (const keyid of keyids) {
      const key = root.signed.keys[keyid];
      const signature = this.signatures.get(keyid);
      if (signature && key?.scheme === "ed25519" && verifier.signs(key.keyval.public, signature, this)) {
        signers.add(key.keyval.public.toLowerCase()); // one key under two ids counts once
      }
    }
    insist(
      signers.size >= threshold,
      "unsigned",
      `${this.role} was signed by ${signers.size}/${threshold} keys`,
    );
    return this;
  }

  /** What this timestamp or snapshot says of the file of that role. */
  listing(role: Role): Listing {
    return this.signed.meta[`${role}.json`];
  }

  checkExpiry(now: number): void {
    insist(now < this.expires, "expired", `${this.role}.json is expired`);
  }

  checkVersion(expected: number): void {
    insist(
      this.version === expected,
      "version",
      `${this.role}.json has version ${this.version}, not ${expected}`,
    );
  }
}

/** Throws unless `data` has the length and the hash that are listed, where they are. */
export function checkListed(data: Uint8Array, { length, hashes }: Listing, name: string): void {
  const matches = (length ?? data.length) === data.length && (!hashes || hashes.sha256 === sha256Hex(data));
  insist(matches, "hash", name);
}

const isPositive = (value: unknown) => isCount(value) && value > 0;

function hasItsFields(role: Role, { keys, roles, meta, targets }: Json): boolean {
  if (role === "targets") return isRecord(targets);
  if (role === "root") {
    return (
      isRecord(keys) &&
      ROLES.every((name) => Array.isArray(roles[name].keyids) && isPositive(roles[name].threshold))
    );
  }
  const sound = ({ version, length = 0 }: Json) => isPositive(version) && isCount(length);
  return (
    Object.values(meta).every(sound) && (role === "timestamp" ? "snapshot.json" : "targets.json") in meta
  );
}

/** The text that is signed (section 4.1): OLPC's canonical JSON, which escapes no control character. */
export function canonical(value: unknown): string {
  if (isText(value)) {
    demand(!/[\ud800-\udfff]/u.test(value), "its text has half of a character");
    return `"${value.replace(/["\\]/g, "\\$&")}"`;
  }
  if (Array.isArray(value)) return `[${value.map(canonical).join()}]`;
  if (isRecord(value)) {
    const keys = Object.keys(value).sort(compareCodePoints);
    return `{${keys.map((key) => `${canonical(key)}:${canonical(value[key])}`).join()}}`;
  }
  demand(
    typeof value !== "number" || Number.isSafeInteger(value),
    "it has a number that is not a safe integer",
  );
  return String(value);
}

/** Checks signatures, but none that passed before: with no JIT each takes a tenth of a second. */
export class Verifier {
  /** Each key, with the digest of a file that it has signed, in this update. */
  readonly passed = new Set<string>();

  /** `before` is what an earlier update left in `passed`. */
  constructor(private readonly before: ReadonlySet<string>) {}

  signs(key: string, signature: string, { digest, signed }: Metadata): boolean {
    if (!isText(signature) || !/^[0-9a-f]{64} [0-9a-f]{128}$/i.test(`${key} ${signature}`)) return false;
    const claim = `${key} ${digest}`;
    if (!this.before.has(claim) && !this.passed.has(claim)) {
      hashes.sha512 = sha512; // noble's default needs crypto.subtle, which a page on plain HTTP lacks
      const payload = encodeText(canonical(signed));
      if (!verify(hexToBytes(signature), payload, hexToBytes(key), { zip215: false })) return false;
    }
    this.passed.add(claim);
    return true;
  }
}
