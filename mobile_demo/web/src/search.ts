/** Finding items by title or tag, in the bundle, so that no query leaves the device. */

import { type Bundle, type Item, Ranker } from "tacitrec";

export const MAX_RESULTS = 60;
// To Unicode a stroke is no accent, and lower case keeps some letters that a search should not.
const PLAIN: Record<string, string> = { ł: "l", ø: "o", đ: "d", æ: "ae", œ: "oe", ß: "ss", ς: "σ" };

/** With no case or accents, and `gap` in place of punctuation. Japanese voicing marks change a word, and stay. */
function normalize(text: string, gap = ""): string {
  return text
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[\u0300-\u036f]|[łøđæœßς]/g, (letter) => PLAIN[letter] ?? "")
    .normalize("NFC")
    .replace(/[^\p{L}\p{M}\p{N}\s]/gu, gap);
}

/** In both spellings, so that "walle" and "wall e" are each whole words of "WALL·E". */
const searchable = (text: string) => ` ${normalize(text)} ${normalize(text, " ")} `;

export class SearchIndex {
  private readonly entries: { item: Item; title: string; all: string }[];

  constructor(readonly bundle: Bundle) {
    // Withdrawn items stay in the catalog, and only ranking leaves them out.
    this.entries = new Ranker(bundle)
      .recommend([], bundle.itemIds.length, { mode: "quality" })
      .flatMap(({ itemId }) => bundle.item(itemId) ?? [])
      .sort((a, b) => b.popularity - a.popularity)
      .map((item) => {
        const title = searchable(item.title);
        return { item, title, all: title + searchable(item.tags.join(" ")) };
      });
  }

  /** Items that have every word. Whole words come first, then titles, then the best known. */
  find(query: string): Item[] {
    const [words, now] = [normalize(query).split(/\s+/).filter(Boolean), new Date()];
    const count = (test: (word: string) => boolean) => words.filter(test).length;
    return this.entries
      .filter(({ item, all }) =>
        words.length ? words.every((word) => all.includes(word)) : item.title.includes(query.trim()),
      )
      .filter(({ item }) => !item.expires || item.expires > now)
      .map(({ item, title, all }) => ({
        item,
        whole: count((word) => all.includes(` ${word} `)),
        inTitle: count((word) => title.includes(word)),
      }))
      .sort((a, b) => b.whole - a.whole || b.inTitle - a.inTitle)
      .slice(0, MAX_RESULTS)
      .map(({ item }) => item);
  }
}
