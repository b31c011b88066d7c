/** The user's taste, told from their own likes and dislikes so that they can check it. No model is asked. */

import type { Bundle, Item } from "tacitrec";
import type { Opinion } from "./device.js";

const MAX_TAGS = 6;
const SAMPLE = 4000; // items, which give a tag's share to within 2 points, with no pause for a large catalog

export interface Taste {
  /** The latest first. */
  readonly liked: readonly Item[];
  readonly disliked: number;
  /** How many likes have each tag, the most telling first. */
  readonly tags: ReadonlyMap<string, number>;
  /** Tags that only dislikes have. */
  readonly avoided: readonly string[];
}

const sharesOf = new WeakMap<Bundle, ReadonlyMap<string, number>>();

/** The share of the catalog that has each tag, the commonest first. A large catalog is sampled. */
export function tagShares(bundle: Bundle): ReadonlyMap<string, number> {
  let shares = sharesOf.get(bundle);
  if (!shares) {
    const step = Math.floor(bundle.itemIds.length / SAMPLE) + 1;
    const sample = bundle.itemIds.flatMap((itemId, row) => (row % step === 0 && bundle.item(itemId)) || []);
    const counts = [...countTags(sample)].sort((a, b) => b[1] - a[1]);
    shares = new Map(counts.map(([tag, count]) => [tag, count / sample.length]));
    sharesOf.set(bundle, shares);
  }
  return shares;
}

/** `opinions` has the oldest first. Unknown ids are left out. */
export function summarize(bundle: Bundle, opinions: ReadonlyMap<string, Opinion>): Taste {
  const having = (wanted: Opinion) =>
    [...opinions].reverse().flatMap(([itemId, opinion]) => (opinion === wanted && bundle.item(itemId)) || []);
  const [liked, disliked] = [having("like"), having("dislike")];
  const [likes, dislikes] = [countTags(liked), countTags(disliked)];
  const favoured = telling(bundle, likes, liked.length).filter(([tag, n]) => n > (dislikes.get(tag) ?? 0));
  const avoided = telling(bundle, dislikes, disliked.length).filter(([tag, n]) => n > 1 && !likes.has(tag));
  return {
    liked,
    disliked: disliked.length,
    tags: new Map(favoured.slice(0, MAX_TAGS)),
    avoided: avoided.map(([tag]) => tag),
  };
}

function countTags(items: readonly Item[]): Map<string, number> {
  const counts = new Map<string, number>();
  for (const item of items) for (const tag of new Set(item.tags)) counts.set(tag, (counts.get(tag) ?? 0) + 1);
  return counts;
}

/**
 * The tags that are commoner among `total` items (p) than in the catalog (q), by p·log(p/q). That is a tag's
 * term in the Kullback-Leibler divergence, so a tag that every item has says nothing. Where some of them
 * recur, those seen once are taken for chance.
 */
function telling(bundle: Bundle, counts: Map<string, number>, total: number): [string, number][] {
  const term = ([tag, count]: [string, number]) =>
    (count / total) * Math.log(count / total / (tagShares(bundle).get(tag) ?? 1 / SAMPLE));
  const tags = [...counts].filter((entry) => term(entry) > 0).sort((a, b) => term(b) - term(a));
  const recurring = tags.filter(([, count]) => count > 1);
  return recurring.length ? recurring : tags;
}
