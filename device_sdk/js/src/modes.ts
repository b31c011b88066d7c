/** What the modes are, and which a bundle offers. `ranking/modes.ts` makes their pages. */

/** A way of making a page. `label` is a few words for a button, and `summary` a sentence for a user. */
export interface Mode {
  readonly name: string;
  readonly label: string;
  readonly summary: string;
  /** Offer users only the modes that are. The pages of the others are too like those of "adaptive". */
  readonly distinct: boolean;
}

const TABLE = [
  ["adaptive", "For you", "Several ways of ranking share the page, and your clicks pick."],
  ["balanced", "Balanced", "Your best matches, with some variety and a little-known item."],
  ["accurate", "Best match", "What you are most likely to want next."],
  ["discover", "Discover", "Good matches, mixed with kinds that you have not tried."],
  ["accounts", "People like you", "The favourites of groups who share your taste."],
  ["panel", "Critics", "What the most even-handed raters like."],
  ["trending", "Trending", "What people are choosing now. The same for everyone."],
  ["quality", "Top quality", "The best thought of, however few know them. The same for everyone."],
  ["popular", "Popular", "What the most people like. The same for everyone."],
];

/** Every mode, by name. `Bundle.modes` and `Recommender.modes` say which can be used. */
export const MODES: Readonly<Record<string, Mode>> = Object.create(null);
for (const [name, label, summary] of TABLE) {
  const distinct = name !== "balanced" && name !== "accurate";
  Object.assign(MODES, { [name]: { name, label, summary, distinct } });
}

interface Offering {
  readonly scorer: string;
  readonly accounts: readonly unknown[];
  readonly panel: readonly unknown[];
  readonly trends?: unknown;
}

/** The modes that a `Ranker` can use with these contents, the default first. */
export function offeredModes({ scorer, accounts, panel, trends }: Offering): string[] {
  return [
    ...(scorer === "none" ? [] : ["balanced", "accurate", "discover"]),
    ...(accounts.length ? ["accounts"] : []),
    ...(panel.length ? ["panel"] : []),
    ...(trends ? ["trending"] : []),
    "quality",
    "popular",
  ];
}
