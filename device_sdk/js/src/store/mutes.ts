/** A mute: a `where` whose matches the user does not want to see. */

import { type Mute as Checked, checkedMute, type Where } from "../ranking/conditions.js";

export const MAX_MUTES = 1000;

/** A `where` as JSON holds it. */
export type StoredWhere = Record<string, Checked[string] | string | number | boolean | null>;

/** `id` is random, so that it can mark an unmute without saying of what. `order` sorts the list. */
export interface Mute {
  readonly id: string;
  readonly order: number;
  readonly where: StoredWhere;
}

/** A copy that JSON holds, spelt as given if it can be. Throws a TypeError for what cannot be stored. */
export function storedWhere(where: Where): StoredWhere {
  const checked = checkedMute(where);
  try {
    const copy = JSON.parse(JSON.stringify(where));
    if (JSON.stringify(checkedMute(copy)) === JSON.stringify(checked)) return copy;
  } catch {} // such as a Set or a BigInt
  return checked;
}

/** Equal for two ways of writing one mute: order and letter case differ, or a value is in a list. */
export function meaning(where: StoredWhere): string {
  const lower = (value: unknown) => JSON.stringify(value).toLowerCase();
  return JSON.stringify(checkedMute(where), (_, part) =>
    Array.isArray(part) ? [...new Set(part.map(lower))].sort().join() : part,
  );
}

/** Each `where` once, although two devices may both have muted it. */
export function distinct(mutes: readonly Mute[]): StoredWhere[] {
  return [...new Map(mutes.map(({ where }) => [meaning(where), where])).values()];
}
