/** Finding items by title or tag, in the bundle, so that no query leaves the device. */

import { type Bundle, type Item, Ranker, type StoredWhere } from "tacitrec";

export const MAX_RESULTS = 60;
// To Unicode a stroke is no accent, and lower case keeps some letters that a search should not.
const PLAIN: Record<string, string> = { ł: "l", ø: "o", đ: "d", æ: "ae", œ: "oe", ß: "ss", ς: "σ" };
const ROMAN = ["ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x"]; // from 2, since "I" is a word

/** With no case or accents, and `gap` in place of punctuation. Japanese voicing marks change a word, and stay. */
function normalize(text: string, gap = ""): string {
  return text
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[\u0300-\u036f]|[łøđæœßς]/g, (letter) => PLAIN[letter] ?? "")
    .normalize("NFC")
    .replace(/[^\p{L}\p{M}\p{N}\s]/gu, gap);
}

/** A sequel's number is written in digits. */
function wordsOf(text: string, gap = ""): string[] {
  const words = normalize(text, gap).match(/\S+/g) ?? [];
  return words.map((word) => (ROMAN.includes(word) ? String(ROMAN.indexOf(word) + 2) : word));
}

/** In both spellings, so that "walle" and "wall e" are each whole words of "WALL·E". */
const searchable = (text: string) =>
  ` ${wordsOf(text).join(" ")} ${wordsOf(text, " ").join(" ")} ${normalize(text)} `;

/** What someone types who means this very title, which leaves out a year in brackets and perhaps an article. */
const bare = (text: string) => wordsOf(text.replace(/ \(.*/, "").replace(/^(the|an?) /i, "")).join("");

export class SearchIndex {
  private readonly entries: { item: Item; exact: string; title: string; all: string }[];

  constructor(
    readonly bundle: Bundle,
    readonly mutes: readonly StoredWhere[],
  ) {
    // Withdrawn and muted items stay in the catalog, and only ranking leaves them out.
    this.entries = new Ranker(bundle)
      .recommend([], bundle.itemIds.length, { mode: "quality", muted: mutes, reranking: { caps: {} } })
      .flatMap(({ itemId }) => bundle.item(itemId) ?? [])
      .sort((a, b) => b.popularity - a.popularity)
      .map((item) => {
        const title = searchable(item.title);
        return { item, exact: bare(item.title), title, all: title + searchable(item.tags.join(" ")) };
      });
  }

  /** Items that have every word. The exact title comes first, then whole words, titles and the best known. */
  find(query: string): Item[] {
    const [words, typed, now] = [wordsOf(query), normalize(query).match(/\S+/g) ?? [], new Date()];
    const meant = bare(query);
    const count = (test: (word: string) => boolean) => words.filter(test).length;
    return this.entries
      .filter(({ item, all }) =>
        words.length
          ? words.every((word, n) => all.includes(typed[n]) || all.includes(` ${word} `)) // "vi" may begin a word
          : item.title.includes(query.trim()),
      )
      .filter(({ item }) => !item.expires || item.expires > now)
      .map(({ item, exact, title, all }) => ({
        item,
        exact: Number(meant !== "" && exact === meant),
        whole: count((word) => all.includes(` ${word} `)),
        inTitle: count((word) => title.includes(word)),
      }))
      .sort((a, b) => b.exact - a.exact || b.whole - a.whole || b.inTitle - a.inTitle)
      .slice(0, MAX_RESULTS)
      .map(({ item }) => item);
  }
}
