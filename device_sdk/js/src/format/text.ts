/** UTF-8 and JSON, read as strictly as Python reads them. */

import { strFromU8, strToU8 } from "fflate";

/** Throws unless `sound`. A reader turns this into a BundleError that names the file. */
export function demand(sound: unknown, problem: string): asserts sound {
  if (!sound) throw new Error(problem);
}

/** The UTF-16 length of the bytes from `at` up to `end`. Throws unless they are whole, well-formed UTF-8. */
export function utf16Length(bytes: Uint8Array, at: number, end: number): number {
  let units = 0;
  while (at < end) {
    const lead = bytes[at++];
    units++;
    if (lead < 0x80) continue;
    const more = lead < 0xe0 ? 1 : lead < 0xf0 ? 2 : 3;
    let sound = lead >= 0xc2 && lead <= 0xf4 && at + more <= end;
    let point = lead & (0x3f >> more);
    for (let n = 0; n < more; n++) {
      sound &&= (bytes[at] & 0xc0) === 0x80;
      point = (point << 6) | (bytes[at++] & 0x3f);
    }
    if (more === 2) sound &&= point >= 0x800 && (point & 0xf800) !== 0xd800;
    if (more === 3) sound &&= point >= 0x10000 && point <= 0x10ffff;
    demand(sound, "it has text that is not UTF-8, or is cut inside a character");
    if (more === 3) units++;
  }
  return units;
}

/** Text that is known to be UTF-8. A leading U+FEFF is kept, which a TextDecoder would drop. */
export function decodeText(bytes: Uint8Array): string {
  let at = 0;
  while (bytes[at] === 0xef && bytes[at + 1] === 0xbb && bytes[at + 2] === 0xbf) at += 3;
  return "\ufeff".repeat(at / 3) + strFromU8(bytes.subarray(at));
}

/** Half of a surrogate pair becomes U+FFFD. Without a TextEncoder, fflate would swallow the next character. */
export const encodeText = (text: string): Uint8Array => strToU8(text.replace(/[\ud800-\udfff]/gu, "\ufffd"));

/** A plain view of a typed array, a Buffer or an ArrayBuffer, even from another realm, such as a frame. */
export function asBytes(value: unknown): Uint8Array | undefined {
  if (ArrayBuffer.isView(value)) return new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
  return isCount((value as ArrayBuffer | undefined)?.byteLength)
    ? new Uint8Array(value as ArrayBuffer)
    : undefined;
}

/** Parsed JSON, which its reader checks field by field. */
// biome-ignore lint/suspicious/noExplicitAny: as JSON.parse gives it
export type Json = any;

export function parseJson(bytes: Uint8Array): Json {
  utf16Length(bytes, 0, bytes.length);
  return JSON.parse(decodeText(bytes).replace(/^\ufeff/, ""));
}

export function toJson(value: unknown): Uint8Array {
  return encodeText(JSON.stringify(value));
}

/** Python's order of strings. JavaScript's own goes by UTF-16 units, and puts an emoji before U+FF21. */
export function compareCodePoints(a: string, b: string): number {
  const shorter = Math.min(a.length, b.length);
  for (let at = 0; at < shorter; at++) {
    if (a.charCodeAt(at) !== b.charCodeAt(at)) {
      return (a.codePointAt(at) as number) - (b.codePointAt(at) as number);
    }
  }
  return a.length - b.length;
}

export const isText = (value: unknown): value is string => typeof value === "string";
export const isNumber = (value: unknown): value is number => Number.isFinite(value);
export const isCount = (value: unknown): value is number => Number.isInteger(value) && (value as number) >= 0;
export const isTexts = (value: unknown): value is string[] => Array.isArray(value) && value.every(isText);
export const isRecord = (value: unknown): value is Record<string, Json> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** A function that calls `make` the first time, and gives the same result from then on. */
export function once<T>(make: () => T): () => T {
  let pending: (() => T) | undefined = make;
  let value: T;
  return () => {
    if (pending) value = pending();
    pending = undefined;
    return value;
  };
}
