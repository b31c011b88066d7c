/** The history as the JSON text that every SDK reads: docs/reference/history.md#files. */

import { strFromU8 } from "fflate";
import type { Json } from "../format/text.js";
import {
  eventFromJson,
  type Ignored,
  type Impression,
  ignoredFromJson,
  impressionFromJson,
  type StoredEvent,
  type StoredRecord,
  toJson,
} from "./records.js";

const FORMAT = "tacitrec history";
const VERSION = 1;
const MAX_BYTES = 256 * 2 ** 20;

export interface Exported {
  readonly events: readonly StoredEvent[];
  readonly pages: readonly Impression[];
  readonly ignored: readonly Ignored[];
}

/** One record a line, so that a person can read it. */
export function writeExport(exported: Exported): string {
  const lists = Object.entries(exported).map(
    ([name, records]) => `"${name}": [${records.map((record: StoredRecord) => `\n  ${toJson(record)}`)}\n]`,
  );
  return `{"format": "${FORMAT}", "version": ${VERSION},\n${lists.join(",\n")}}\n`;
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

/** Throws a TypeError for what is not text or bytes, and else a RangeError that names the first wrong record. */
export function readExport(text: string | Uint8Array): Exported {
  if (typeof text !== "string" && !ArrayBuffer.isView(text)) {
    throw new TypeError("give the text that export() returned, or its bytes");
  }
  if (text.length > MAX_BYTES) throw new RangeError("the export is past the limit of 256 MiB");
  let place = `this is not an exported ${FORMAT}`;

  function each<R>(kind: string, entries: Json[], read: (entry: Json) => R): R[] {
    return entries.map((entry, index) => {
      place = `${kind} ${index + 1} of the export is wrong`;
      return read(entry);
    });
  }

  try {
    const data = JSON.parse((typeof text === "string" ? text : decoded(text)).replace(/^\ufeff/, ""));
    if (data?.format !== FORMAT) throw new RangeError("it names another format");
    const { version, events, pages = [], ignored = [] } = data;
    if (version > VERSION) {
      place = "the export cannot be read";
      throw new RangeError(`it has the newer version ${version}: upgrade tacitrec`);
    }
    if (typeof version !== "number" || ![events, pages, ignored].every(Array.isArray)) {
      throw new RangeError("it lacks its version or a list of records");
    }
    return {
      events: each("event", events, eventFromJson),
      pages: each("page", pages, impressionFromJson),
      ignored: each("ignored item", ignored, ignoredFromJson),
    };
  } catch (cause) {
    throw new RangeError(`${place}: ${(cause as Error).message}`, { cause });
  }
}
