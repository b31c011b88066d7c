/** A history as the JSON text that every SDK reads, plain or encrypted: docs/spec/history.md. */

import { chacha20poly1305 } from "@noble/ciphers/chacha.js";
import { hkdf } from "@noble/hashes/hkdf.js";
import { scryptAsync } from "@noble/hashes/scrypt.js";
import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex, hexToBytes } from "@noble/hashes/utils.js";
import { strFromU8, strToU8 } from "fflate";
import type { Json } from "../format/text.js";
import { checkOptions } from "../ranking/arguments.js";
import { checkedKey, type RandomBytes } from "./codec.js";
import { eventOrder, type History, pageOrder } from "./merge.js";
import { MAX_MUTES } from "./mutes.js";
import {
  checkedId,
  eventFromJson,
  ignoredFromJson,
  impressionFromJson,
  muteFromJson,
  numbered,
  toJson,
} from "./records.js";

const FORMAT = "tacitrec history";
const VERSION = 2;
const MAX_BYTES = 256 * 2 ** 20;
const SCRYPT = { N: 2 ** 14, r: 8, p: 1, dkLen: 32 }; // 16 MiB. An engine with no JIT needs seconds for this much

/** What encrypts an export. Give one or neither. */
export interface ExportOptions {
  /** Text that the user chose. Stretching it takes seconds on an engine with no JIT. */
  readonly passphrase?: string;
  /** 16, 24 or 32 random bytes, which need no stretching. */
  readonly key?: Uint8Array;
}

/** The name of the key derivation function, and its input. */
type Secret = [kdf: "scrypt" | "hkdf", material: Uint8Array];

/** One record a line, so that a person can read it. Equal histories give equal text. */
export function writeExport({ events, pages, ignored, mutes, erased }: History): string {
  const lists = {
    events: events.map((event) => toJson(event)),
    pages: [...pages].sort(pageOrder).map((page) => toJson(page)),
    ignored: ignored.map((view) => toJson(view)),
    mutes: mutes.map((mute) => JSON.stringify(mute)),
    erased: [...erased].sort().map((id) => `"${id}"`),
  };
  const fields = Object.entries(lists).map(
    ([name, lines]) => `"${name}": [${lines.map((each) => `\n  ${each}`)}\n]`,
  );
  return `{"format": "${FORMAT}", "version": ${VERSION},\n${fields.join(",\n")}}\n`;
}

/** The export under either secret, or as it is with neither. */
export async function encrypted(exported: string, options: ExportOptions, randomBytes: RandomBytes) {
  const secret = secretOf(options);
  if (!secret) return exported;
  const salt = randomBytes(16);
  const ciphertext = bytesToHex((await cipher(secret, salt)).encrypt(strToU8(exported)));
  return `${JSON.stringify({ format: FORMAT, version: VERSION, kdf: secret[0], salt: bytesToHex(salt), ciphertext })}\n`;
}

/** Rejects with a TypeError for a wrong argument, and else a RangeError that names the first wrong record. */
export async function readExport(text: string | Uint8Array, options: ExportOptions): Promise<History> {
  if (typeof text !== "string" && !ArrayBuffer.isView(text)) {
    throw new TypeError("give the text that export() returned, or its bytes");
  }
  if (text.length > MAX_BYTES) throw new RangeError("the export is past the limit of 256 MiB");
  const secret = secretOf(options);
  let data = parsed(text);
  // With a secret a plain export is refused, or whoever holds the cloud folder could plant one.
  if (secret || "ciphertext" in data) data = parsed(await decrypted(data, secret));

  function each<R>(name: string, kind: string, read: (entry: Json) => R): R[] {
    const entries = data[name] ?? (name === "events" ? undefined : []);
    if (!Array.isArray(entries))
      throw new RangeError(`this is not an exported ${FORMAT}: it has no list of ${name}`);
    return entries.map((entry, index) =>
      explained(`${kind} ${index + 1} of the export is wrong`, () => read(entry)),
    );
  }

  const history = {
    events: numbered(each("events", "event", (entry) => eventFromJson(entry))).sort(eventOrder),
    pages: each("pages", "page", impressionFromJson),
    ignored: each("ignored", "ignored item", ignoredFromJson),
    mutes: each("mutes", "mute", muteFromJson),
    erased: new Set(each("erased", "tombstone", checkedId)),
  };
  // Several devices' lists may have been merged.
  if (history.mutes.length > 10 * MAX_MUTES)
    throw new RangeError("the export is past the limit of 10,000 mutes");
  return history;
}

function explained<T>(place: string, read: () => T): T {
  try {
    return read();
  } catch (cause) {
    throw new RangeError(`${place}: ${(cause as Error).message}`, { cause });
  }
}

/** UTF-8, or the UTF-16 that Notepad and PowerShell may save, which shows in the first two bytes. */
function decoded(bytes: Uint8Array): string {
  const little = bytes[0] === 0xff || bytes[1] === 0;
  if (!(little || bytes[0] === 0xfe || bytes[0] === 0)) {
    const text = strFromU8(bytes);
    if (text.includes("\ufffd") && !strFromU8(bytes, true).includes("\xef\xbf\xbd")) {
      throw new RangeError("it is neither UTF-8 nor UTF-16");
    }
    return text;
  }
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const units = Uint16Array.from({ length: bytes.length / 2 }, (_, x) => view.getUint16(2 * x, little));
  let text = "";
  for (let x = 0; x < units.length; x += 8192) text += String.fromCharCode(...units.subarray(x, x + 8192));
  return text;
}

function parsed(text: string | Uint8Array): Json {
  const data = explained(`this is not an exported ${FORMAT}`, () => {
    const value = JSON.parse((typeof text === "string" ? text : decoded(text)).replace(/^\ufeff/, ""));
    if (value?.format !== FORMAT || typeof value.version !== "number")
      throw new Error("it names another format");
    return value;
  });
  if (data.version > VERSION)
    throw new RangeError(`the export has the newer version ${data.version}: upgrade tacitrec`);
  return data;
}

function secretOf(options: ExportOptions): Secret | undefined {
  checkOptions(options, ["passphrase", "key"]);
  const { passphrase, key } = options;
  if (passphrase == null) return key == null ? undefined : ["hkdf", checkedKey(key)];
  if (typeof passphrase !== "string" || !passphrase || key != null) {
    throw new TypeError("give either a passphrase, as text that is not empty, or a key");
  }
  return ["scrypt", strToU8(passphrase.normalize("NFKC"))];
}

/** The nonce is zero, since each export has a salt of its own, and so a key of its own. */
async function cipher([kdf, material]: Secret, salt: Uint8Array) {
  const key =
    kdf === "scrypt"
      ? await scryptAsync(material, salt, SCRYPT)
      : hkdf(sha256, material, salt, strToU8(FORMAT), 32);
  return chacha20poly1305(key, new Uint8Array(12));
}

async function decrypted(data: Json, secret: Secret | undefined): Promise<Uint8Array> {
  if (!("ciphertext" in data))
    throw new RangeError("the export is not encrypted, so import it with no passphrase or key");
  const needed = data.kdf === "scrypt" ? "passphrase" : "key";
  if (!secret || secret[0] !== data.kdf) throw new RangeError(`the export is encrypted: give its ${needed}`);
  try {
    return (await cipher(secret, hexToBytes(data.salt))).decrypt(hexToBytes(data.ciphertext));
  } catch (cause) {
    throw new RangeError(`the ${needed} is wrong, or the export is damaged`, { cause });
  }
}
