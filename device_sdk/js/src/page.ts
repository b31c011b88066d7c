/** What ranking returns. */

const VERBS = ["liked", "opened", "viewed", "bought", "chose"];
const PERIODS = ["right now", "today", "this week", "this month", "lately"];
const HABITS = { buy: "You buy this about every", return: "You come back to this about every" };

const TEMPLATES: Record<string, string> = {
  "history.gone": "Because of an item that has left the catalog",
  taste: "Fits your taste as a whole",
  tags: "Tagged {tags}, like {title}",
  "tags.words": "Described like {title}",
  "tags.gone": "Tagged {tags}, like an item that has left the catalog",
  "trending.earlier": "Popular at the last update",
  account: "Liked by the group “{account}”",
  "account.far": "No group is close to your taste. Liked by “{account}”",
  panel: "Liked by objective raters",
  "panel.like_you": "Liked by objective raters with a taste like yours",
  little_known: "Well rated and little known",
  quality: "Well rated",
  popular: "Popular with many people",
  "popular.liked": "Liked by others",
  "popular.tried": "Others have tried it",
  similar: "Similar to {title}",
  "similar.basket": "Goes with {title}",
  explore: "Something different, to learn more about your taste",
  question: "Your answer says a lot about your taste",
  app: "Picked by {account}",
  promoted: "Promoted",
  unknown: "Not in the catalog",
  "unknown.new": "New in the catalog",
  "unknown.rare": "Few people have rated it",
};
for (const verb of VERBS) {
  TEMPLATES[`history.${verb}`] = `Because you ${verb} {title}`;
  TEMPLATES[`again.${verb}`] = `You ${verb} this before`;
}
for (const period of PERIODS) {
  TEMPLATES[`trending.${period.replace(" ", "_")}`] = `Popular ${period}`;
  TEMPLATES[`trending.rising_${period.replace(" ", "_")}`] = `Rising ${period}`;
}
for (const [habit, text] of Object.entries(HABITS)) {
  for (const unit of ["day", "week", "month", "year"]) {
    TEMPLATES[`again.${habit}_${unit}`] = `${text} ${unit}`;
    TEMPLATES[`again.${habit}_${unit}s`] = `${text} {count} ${unit}s`;
  }
}

/** What fills the gaps of a reason's sentence. */
export interface ReasonParts {
  readonly tags?: readonly string[];
  readonly title?: string;
  readonly account?: string;
  readonly count?: number;
}

/** A sentence with gaps such as `{title}`, or a function, which can choose a plural form. */
export type Template = string | ((parts: ReasonParts) => string);

/** Why an item is on the page. As a string it is its text, in English. */
export class Reason {
  /** Every sentence in English, by its key. */
  static readonly TEMPLATES: Readonly<Record<string, string>> = Object.freeze(TEMPLATES);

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
    /** The sentence's key in `Reason.TEMPLATES`. */
    readonly template = "",
    readonly parts: ReasonParts = {},
  ) {}

  /**
   * The text in the app's own words. A boosted item's starts with the template "promoted".
   *
   * @param templates For any keys of `Reason.TEMPLATES`. A key that is missing stays in English.
   */
  translate(templates: Readonly<Record<string, Template>>): string {
    if (!TEMPLATES[this.template]) return this.text;
    const keys = new Set(this.kind === "promoted" ? ["promoted", this.template] : [this.template]);
    return Array.from(keys, (key) => filled(templates[key] ?? TEMPLATES[key], this.parts)).join(". ");
  }

  toString(): string {
    return this.text;
  }
}

/** The reason with this key of `Reason.TEMPLATES`. The key starts with its kind. */
export function reason(template: string, itemId: string | null = null, parts: ReasonParts = {}): Reason {
  const text = filled(TEMPLATES[template], parts);
  return new Reason(template.split(".")[0], text, itemId, parts.account ?? null, template, parts);
}

function filled(template: Template, parts: ReasonParts): string {
  if (typeof template === "function") return template(parts);
  return template.replace(/\{(tags|title|account|count)\}/g, (gap, name: keyof ReasonParts) =>
    [parts[name] ?? gap].flat().join(", "),
  );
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

/** An ordinary array of recommendations, best first. Its own fields survive `postMessage`, but not JSON. */
export type Page = Recommendation[] & PageFields;

/** Makes `items` itself a page. The id only tells one user's pages apart, so it need not be a secret. */
export function makePage(items: Recommendation[], fields: Omit<PageFields, "id"> & { id?: string }): Page {
  let id = fields.id ?? "";
  if (!id) while (id.length < 16) id += Math.floor(Math.random() * 16).toString(16);
  const { bundleId, personalized, mode } = fields;
  return Object.assign(items, { id, bundleId, personalized, mode });
}
