/** What ranking returns. */

/** Why an item is on the page. As a string it is its text, in English. */
export class Reason {
  constructor(
    /**
     * "history", "taste", "tags", "again", "trending", "account", "panel", "little_known", "quality", "popular",
     * "similar", "explore", "question", "app", "promoted" or "unknown". Later versions may add more.
     */
    readonly kind: string,
    readonly text: string,
    /** The item that the text cites. */
    readonly itemId: string | null = null,
    /** The account or ranker that the text cites. */
    readonly account: string | null = null,
  ) {}

  toString(): string {
    return this.text;
  }
}

export interface Prediction {
  readonly itemId: string;
  /** The chance of liking the item. */
  readonly probability: number;
  /** The entropy of that chance, from 0 to 1 bit. */
  readonly uncertainty: number;
  /** On the bundle's scale, as is its standard deviation. Both are null where it learned from no stars. */
  readonly rating: number | null;
  readonly ratingSd: number | null;
}

/** One item of a page. `reason` and `uncertainty` are worked out when first read. */
export interface Recommendation {
  readonly itemId: string;
  /** The id, where the catalog has no title. */
  readonly title: string;
  readonly tags: readonly string[];
  /** On the scale of the mode that ranked it. */
  readonly score: number;
  /** The same as `predict` gives. */
  readonly uncertainty: number;
  readonly reason: Reason;
}

export interface PageFields {
  readonly id: string;
  readonly bundleId: string;
  readonly personalized: boolean;
  readonly mode: string;
}

/** An ordinary array of recommendations, best first. Its own fields are not enumerable. */
export type Page = Recommendation[] & PageFields;

/** Makes `items` itself a page. The id only tells one user's pages apart, so it need not be a secret. */
export function makePage(items: Recommendation[], fields: Omit<PageFields, "id"> & { id?: string }): Page {
  let id = fields.id ?? "";
  if (!id) while (id.length < 16) id += Math.floor(Math.random() * 16).toString(16);
  return Object.defineProperties(items, {
    id: { value: id },
    bundleId: { value: fields.bundleId },
    personalized: { value: fields.personalized },
    mode: { value: fields.mode },
  }) as Page;
}
