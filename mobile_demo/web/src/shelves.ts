/** A storefront's shelves, each one call of the SDK. */

import { type Filtering, MODES, type Page } from "tacitrec";
import { type Device, type Pick, picksOf } from "./device.js";

const BASKET = 3; // the latest likes, which stand in for a basket

export interface Shelf {
  readonly title: string;
  readonly picks: Pick[];
}

/** Those that are not empty, with no item on two. The operator's promotions are left to the feed. */
export async function shelves({ rec, opinions }: Device, size: number, tag: string | null): Promise<Shelf[]> {
  const liked = [...opinions].flatMap(([id, opinion]) => (opinion === "like" && rec.bundle.item(id)) || []);
  const [ids, latest] = [liked.map((item) => item.itemId), liked.at(-1)];
  const calls = new Map<string, (filters: Filtering) => Promise<Page>>();
  if (latest) {
    calls.set("Have it again", (filters) =>
      rec.recommend(size, { ...filters, again: "only", candidates: ids, promotions: false }),
    );
    calls.set(`Because you liked ${latest.title}`, (filters) =>
      rec.similar(latest.itemId, size, { ...filters, again: false }),
    );
  }
  if (liked.length > 1) {
    calls.set("Goes with your latest likes", (filters) =>
      rec.similar(ids.slice(-BASKET), size, { ...filters, again: false }),
    );
  }
  const mode = rec.modes.includes("trending") ? "trending" : "popular";
  calls.set(MODES[mode].label, (filters) =>
    rec.recommend(size, { ...filters, mode, again: false, promotions: false }),
  );

  const found: Shelf[] = [];
  for (const [title, call] of calls) {
    const exclude = found.flatMap((shelf) => shelf.picks.map((pick) => pick.itemId));
    const page = await call({ exclude, where: tag === null ? null : { tags: tag } });
    if (page.length) found.push({ title, picks: picksOf(page) });
  }
  return found;
}
