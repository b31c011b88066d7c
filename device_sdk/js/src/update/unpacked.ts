/**
 * How an installed part is stored: inflated, and under a checksum in place of its hash.
 *
 * With no JIT, hashing and inflating a megabyte take a second, so they are done once, when it is installed.
 * The value is two words of checksum, the index's length, the index in JSON, and then each member.
 */

import type { Archive } from "../format/archive.js";
import { demand, parseJson, toJson } from "../format/text.js";

const HEAD = 12; // bytes before the index
const BLOCK = 32; // bytes that the checksum adds at a time

/** The value to store for the archive in the file `name`, which has passed every check. */
export function toStored(
  name: string,
  { id, manifest, member }: Archive,
  members = Object.keys(manifest.sha256).filter((each) => !each.endsWith(".onnx")), // It is never run here.
): Uint8Array {
  const index = toJson([name, id, manifest, members.map((each) => [each, member(each).length])]);
  const pieces = [index, ...members.map(member)];
  const size = pieces.reduce((sum, { length }) => sum + length, HEAD);
  const value = new Uint8Array(Math.ceil(size / BLOCK) * BLOCK);
  let at = HEAD;
  for (const piece of pieces) {
    value.set(piece, at);
    at += piece.length;
  }
  const words = new Int32Array(value.buffer);
  words[2] = index.length;
  words.set(checksum(words));
  return value;
}

/** The archive that was stored for the file `name`. Throws if `stored` is damaged. */
export function fromStored(name: string, stored: Uint8Array): Archive {
  const value = stored.byteOffset % 4 ? stored.slice() : stored;
  const words = new Int32Array(value.buffer, value.byteOffset, value.length >> 2);
  demand(value.length % BLOCK === 0 && `${checksum(words)}` === `${words[0]},${words[1]}`, "it is damaged");
  let at = HEAD + words[2];
  const [storedName, id, manifest, lengths] = parseJson(value.subarray(HEAD, at));
  demand(storedName === name, "it is another file");
  const members = new Map<string, Uint8Array>();
  for (const [each, length] of lengths) {
    members.set(each, value.slice(at, at + length));
    at += length;
  }
  return { id, manifest, member: (each) => members.get(each) as Uint8Array, wasChecked: true };
}

/** Fletcher's two sums, over blocks of eight words, without the two words that hold them. */
function checksum(words: Int32Array): [number, number] {
  let sum = (1 - words[0] - words[1]) | 0;
  let sumOfSums = 0;
  for (let at = 0, end = words.length; at < end; at += 8) {
    const front = words[at] + words[at + 1] + words[at + 2] + words[at + 3];
    sum = (sum + front + words[at + 4] + words[at + 5] + words[at + 6] + words[at + 7]) | 0;
    sumOfSums = (sumOfSums + sum) | 0;
  }
  return [sum, sumOfSums];
}
