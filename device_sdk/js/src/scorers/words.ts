/** An item's terms: its tags, and the words of its title and description. */

export const MOST_WORDS = 64; // of an item. A description says what the thing is first, and the rest is boilerplate
const MOST_CHARACTERS = 20 * MOST_WORDS;
/** Starts every word's term. No tag starts with a space, so "red" the word is not "red" the tag. */
export const MARK = " ";
// These scripts have no spaces between words, or join words freely, so character n-grams stand for words.
const BIGRAMS = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3"; // Japanese, Chinese and Korean
const TRIGRAMS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"; // Thai, Lao, Burmese and Khmer
// Spaces, punctuation and symbols.
const BETWEEN = "\0-/:-@\\[-`{-\xbf\xd7\xf7\u060c\u061b\u061f\u0964\u2000-\u303f\u{1f000}-\u{1ffff}";
const WORD = new RegExp(`[${BIGRAMS}]+|[${TRIGRAMS}]+|[^${BETWEEN}${BIGRAMS}${TRIGRAMS}]+`, "gu");
const IN_BIGRAMS = new RegExp(`^[${BIGRAMS}]`);
const IN_TRIGRAMS = new RegExp(`^[${TRIGRAMS}]`);
// Accents, the optional vowel marks of Hebrew and Arabic, soft hyphens and variation selectors.
const MARKS = "\xad\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u0640\u064b-\u065f\u0670\ufe00-\ufe0f";
const OPTIONAL = new RegExp(`[${MARKS}]`, "g");
const SMALL_NUMBER = /^[0-9]{1,3}$/; // a size or a part, which says nothing of the subject as a year does

/** The start of a text. The limit counts code points, and a string's length counts halves of the later ones. */
export function cut(text: string): string {
  if (text.length <= MOST_CHARACTERS) return text;
  return Array.from(text.slice(0, 2 * MOST_CHARACTERS))
    .slice(0, MOST_CHARACTERS)
    .join("");
}

/** A text's first words, in lower case and without accents. */
export function words(text: string): string[] {
  text = cut(text);
  if (!/[^ -~]/.test(text)) return first(text.toLowerCase().match(/[a-z0-9]+/g) ?? []);
  // The trip through upper case makes "ß" and "ss" alike, and both Turkish i's.
  text = text.replace(/™/g, " ").normalize("NFKD").replace(OPTIONAL, "");
  text = text.toLowerCase().toUpperCase().toLowerCase().replace(/ς/g, "σ").normalize("NFC");
  const found: string[] = [];
  for (const run of text.match(WORD) ?? []) {
    const size = IN_BIGRAMS.test(run) ? 2 : IN_TRIGRAMS.test(run) ? 3 : run.length;
    for (let n = 0; n === 0 || n + size <= run.length; n++) found.push(run.slice(n, n + size));
  }
  return first(found);
}

const first = (found: string[]) => (found.length > MOST_WORDS ? found.slice(0, MOST_WORDS) : found);

export const isTerm = (word: string): boolean => word.length > 3 || !SMALL_NUMBER.test(word);
