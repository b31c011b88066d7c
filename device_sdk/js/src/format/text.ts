/** UTF-8 and JSON, read as strictly as Python reads them. */

import { strToU8 } from "fflate";

const CHUNK = 8192; // arguments to one call

/** Throws unless `sound`. A reader turns this into a BundleError that names the file. */
export function demand(sound: unknown, problem: string): asserts sound {
  if (!sound) throw new Error(problem);
}

/** A character for each byte. It and `fromByteText` leave the loops to the engine, which may have no JIT. */
export function byteText(bytes: Uint8Array): string {
  let text = "";
  for (let at = 0; at < bytes.length; at += CHUNK) {
    text += String.fromCharCode.apply(null, bytes.subarray(at, at + CHUNK) as unknown as number[]);
  }
  return text;
}

export const isAscii = (text: string): boolean => !/[\x80-\xff]/.test(text);

/** Throws unless the bytes are whole, well-formed UTF-8. A leading U+FEFF is kept, which a TextDecoder would drop. */
export function fromByteText(text: string): string {
  try {
    return isAscii(text) ? text : decodeURIComponent(escape(text));
  } catch {
    throw new Error("it has text that is not UTF-8, or is cut inside a character");
  }
}

/** As `fromByteText`. */
export const decodeText = (bytes: Uint8Array): string => fromByteText(byteText(bytes));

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
