/** The parts `damaged` and `updates`. docs/spec/bundle.md has the rules. */

import { Bundle, type Item } from "../../src/bundle.js";
import { BundleError } from "../../src/errors.js";
import { CatalogUpdate } from "../../src/format/catalogUpdate.js";
import { Ranker } from "../../src/ranker.js";
import type { Json, Part } from "./part.js";

const DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/** A bare engine has no `atob`. */
export function fromBase64(padded: string): Uint8Array {
  const text = padded.replace(/=+$/, "");
  const bytes = new Uint8Array((text.length * 6) >> 3);
  for (let at = 0; at < bytes.length; at++) {
    const first = Math.floor((at * 4) / 3);
    bytes[at] = ((DIGITS.indexOf(text[first]) << 6) | DIGITS.indexOf(text[first + 1])) >> (4 - 2 * (at % 3));
  }
  return bytes;
}

/** Whether two JSON values are equal, whatever the order of their keys. */
export function equal(a: Json, b: Json): boolean {
  if (typeof a !== "object" || typeof b !== "object" || !a || !b) return a === b;
  const theirs = new Map(Object.entries(b));
  const ours = Object.entries(a);
  return ours.length === theirs.size && ours.every(([key, value]) => equal(value, theirs.get(key)));
}

function updated(bundle: Bundle, packed: string | null): Bundle {
  if (packed === null) return bundle;
  const update = CatalogUpdate.fromBytes(fromBase64(packed), bundle.id, "the update");
  return new Bundle(bundle.id, update.applied(bundle.contents), update.withdrawn);
}

export const damaged: Part = async (all, { check }) => {
  for (const { name, bundle, update, says } of all) {
    try {
      updated(await Bundle.load(fromBase64(bundle)), update);
      check(says === null, `${name}: it was accepted`);
    } catch (error) {
      check(
        says !== null && error instanceof BundleError && error.message.includes(says),
        `${name}: ${error}`,
      );
    }
  }
};

export const updates: Part = (all, { bundle: base, check }) => {
  for (const { name, update, now: seconds, asked, ...wanted } of all) {
    const bundle = updated(base, update);
    const ranker = new Ranker(bundle);
    const now = new Date(seconds * 1000);
    const shown = ranker.recommend([], asked.length, { mode: "quality", candidates: asked, now });
    const trending = base.modes.includes("trending")
      ? ranker.recommend([], 3, { mode: "trending", now })
      : [];
    const ours = {
      added: bundle.itemIds.slice(base.itemIds.length),
      shown: Array.from(shown, (item) => item.itemId),
      trending: Array.from(trending, (item) => item.itemId),
    };
    for (const [key, value] of Object.entries(ours))
      check(equal(value, wanted[key]), `update '${name}': ${key} differs`);
    for (const [place, itemId] of asked.entries()) {
      check(
        sameItem(bundle.item(itemId), wanted.items[place]),
        `update '${name}': the item '${itemId}' differs`,
      );
    }
  }
};

function sameItem(item: Item | null, wanted: Json): boolean {
  if (!item || !wanted) return item === wanted;
  const { itemId, expires, ...rest } = item;
  const near = expires && wanted.expires !== null && Math.abs(+expires / 1000 - wanted.expires) <= 0.001;
  return equal(
    { item_id: itemId, expires: near ? wanted.expires : (expires?.toISOString() ?? null), ...rest },
    wanted,
  );
}
