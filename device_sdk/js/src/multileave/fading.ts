/** Items that were shown and ignored lose some of their odds, and get them back with time. */

import type { Bundle } from "../bundle.js";
import type { Page } from "../page.js";
import { splitPageId } from "../ranking/pinning.js";
import type { Floats } from "../scorers/interface.js";
import { keepLatest } from "../store/pending.js";
import { digest, IGNORED_HALF_LIFE, type Ignored, lookedAt, MAX_PAGE_ITEMS } from "../store/records.js";
import type { Store } from "../store/store.js";
import { DRIFT } from "../store/time.js";

/** The others promise one plain order. */
export const FADING_MODES = ["adaptive", "balanced", "discover", "accounts"];
const LOSS_PER_VIEW = 0.5; // −ln p, where someone who wants an item passes it over with the chance p = 0.6
const LEAST_VIEWS = 0.05; // any less is forgotten, so that an item returns to exactly where it was

/** What to add to each item's log-odds, if anything. Views after `now`, in seconds, do not count. */
export function fadingTilt(bundle: Bundle, ignored: Iterable<Ignored>, now: number): Floats | undefined {
  let tilt: Floats | undefined;
  for (const { itemId, at, views } of ignored) {
    const row = bundle.rowOf.get(itemId);
    const age = now * 1000 - at;
    const left = views * 2 ** (Math.max(age, 0) / -IGNORED_HALF_LIFE);
    if (row === undefined || left < LEAST_VIEWS || age < -DRIFT) continue;
    tilt ??= new Float32Array(bundle.rowOf.size);
    tilt[row] = -LOSS_PER_VIEW * left;
  }
  return tilt;
}

/** Turns what was shown into the store's ignored items. */
export class OpenPages {
  /** The ids on the latest pages, with a gap for each that has been seen or reacted to. */
  private readonly open = new Map<string, (string | undefined)[]>();
  private digests: [Bundle, Map<string, string>] | undefined;

  constructor(private readonly store: Store) {}

  opened(page: Page): void {
    const itemIds = page.slice(0, MAX_PAGE_ITEMS).map((item) => item.itemId);
    keepLatest(this.open, page.id, itemIds);
  }

  /** The user has reacted to this item, or erased it. None is every item. */
  settled(itemId?: string): void {
    for (const places of this.open.values()) {
      const place = places.indexOf(itemId);
      if (!itemId) places.length = 0;
      else if (place >= 0) places[place] = undefined;
    }
  }

  /** Counts a view of each of the first items, once for each page. Rejects with a StoreError. */
  shown(pageId: string, upto: number | undefined, bundle: Bundle | undefined): Promise<void> {
    const [rankedId, pinned] = splitPageId(pageId);
    const count = upto ?? MAX_PAGE_ITEMS + pinned.length;
    const rankedCount = count - pinned.filter((position) => position < count).length;
    const places = this.open.get(pageId);
    const seen = places?.slice(0, count);
    places?.fill(undefined, 0, count);
    return this.store.shown(rankedId, rankedCount, (page) => {
      if (seen || !page || !bundle) return seen?.filter((itemId) => itemId !== undefined) ?? [];
      // A multileaved page from another tab or an earlier run, of which the store has the digests.
      if (this.digests?.[0] !== bundle) {
        this.digests = [bundle, new Map(bundle.itemIds.map((itemId) => [digest(itemId), itemId]))];
      }
      const [from, to] = [page.seen ?? 0, lookedAt(page, rankedCount).seen ?? 0];
      const idOf = this.digests[1];
      return page.items.flatMap(
        (item, x) => (x >= from && x < to && !page.clicked.includes(x) && idOf.get(item)) || [],
      );
    });
  }
}
