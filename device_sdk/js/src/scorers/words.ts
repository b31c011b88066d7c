/** An item's terms: its tags, and the words of its title and description. */

const MOST_WORDS = 64; // of an item. A description says what the thing is first, and the rest is boilerplate
const MOST_CHARACTERS = 20 * MOST_WORDS;
/** Starts every word's term. No tag starts with a space, so "red" the word is not "red" the tag. */
export const MARK = " ";
// Chinese and Japanese put no spaces between words, so there each pair of characters stands for one.
const UNSPACED = "\u3040-\u30ff\u3400-\u9fff";
// Spaces, punctuation and symbols.
const BETWEEN = "\0-/:-@\\[-`{-\xbf\xd7\xf7\u060c\u0964\u2000-\u303f\u{1f000}-\u{1ffff}";
const WORD = new RegExp(`[${UNSPACED}]{2,}|[^${BETWEEN}${UNSPACED}]+`, "gu");
const STARTS_UNSPACED = new RegExp(`^[${UNSPACED}]`);
const SMALL_NUMBER = /^[0-9]{1,3}$/; // a size or a part, which says nothing of the subject as a year does

/** A text's first words, in lower case and without accents. */
export function words(text: string): string[] {
  // The limit counts code points, and a string's length counts halves of the later ones.
  if (text.length > MOST_CHARACTERS) {
    text = Array.from(text.slice(0, 2 * MOST_CHARACTERS))
      .slice(0, MOST_CHARACTERS)
      .join("");
  }
  text = text.toLowerCase();
  if (!/[^ -~]/.test(text)) return first(text.match(/[a-z0-9]+/g) ?? []);
  text = text
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "")
    .normalize("NFC");
  const found: string[] = [];
  for (const run of text.match(WORD) ?? []) {
    if (!STARTS_UNSPACED.test(run)) found.push(run);
    else for (let n = 1; n < run.length; n++) found.push(run[n - 1] + run[n]);
  }
  return first(found);
}

const first = (found: string[]) => (found.length > MOST_WORDS ? found.slice(0, MOST_WORDS) : found);

/** A word's term, if it has one. */
export function termOf(word: string): string | undefined {
  return SMALL_NUMBER.test(word) ? undefined : MARK + word;
}
