/**
 * Putting pinned items among a page's ranked ones. The rankers fill the other places as a shorter page of
 * their own, and only that is multileaved and stored. The full page's id is the shorter one's, followed by the
 * pinned positions.
 */

import { makePage, type Page } from "../page.js";
import { PROMOTED, type Query } from "./query.js";

/**
 * `places` has the row for each position. A pin past the end of a short page moves up to that end. It takes
 * the score of the item that it pushes down, so that sorting by score moves nothing.
 */
export function withPins(page: Page, query: Query, places: ReadonlyMap<number, number>): Page {
  if (!places.size) return page;
  const items = [...page];
  let { id } = page;
  for (const [position, row] of [...places].sort((a, b) => a[0] - b[0])) {
    id += `-${Math.min(position, items.length)}`;
    const score = items[Math.min(position, items.length - 1)]?.score ?? 0;
    items.splice(position, 0, ...query.items([row], [score], () => PROMOTED));
  }
  return makePage(items, { id, bundleId: page.bundleId, personalized: page.personalized, mode: page.mode });
}

/** The id of a page's ranked part, and the positions of its pins. Throws a TypeError if it is no page. */
export function splitPageId(page: Page | string): [id: string, pinned: number[]] {
  const id = typeof page === "string" ? page : page?.id;
  if (typeof id !== "string")
    throw new TypeError("page must be a page or its id. A copy of a page has no id");
  if (!/^[0-9a-f]+(-[0-9]{1,9})+$/.test(id)) return [id, []];
  const [ranked, ...pinned] = id.split("-");
  return [ranked, pinned.map(Number)];
}
