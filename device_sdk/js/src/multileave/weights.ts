/**
 * From clicks on multileaved pages to weights: weight ∝ starting weight × exp(rate × faded credit).
 *
 * That is Hedge (Freund and Schapire, 1997), with a fixed share kept back (Herbster and Warmuth, 1998).
 * Nothing here is stored. The weights are derived from the stored pages, so forgetting a click undoes it.
 */

import type { Contents } from "../format/contents.js";
import { once } from "../format/text.js";
import { digest, FORGOTTEN, type Impression } from "../store/records.js";
import { DAY } from "../store/time.js";
import { credit, type Preference, UNLISTED, weightedPreferences } from "./multileave.js";

export const RANKER_RATE = 0.15; // a few pages of clear preferences change the leader
export const ACCOUNT_RATE = 0.03; // lower, since every account is judged on every page
const EXPLORATION = 0.05; // this share of the weight stays as it started, so that a loser can come back

/** What this device has learned. Each sums to 1, or is empty. */
export interface Weights {
  /** Those of the "adaptive" mode, by name. "accounts" is all the accounts together. */
  readonly rankers: Readonly<Record<string, number>>;
  /** How that weight divides, by account name. */
  readonly accounts: Readonly<Record<string, number>>;
  /** Some account always weighs most, so call only these the user's own. They are heaviest first, and may be none. */
  readonly close: readonly string[];
}

export type Impressions = ReadonlyMap<string, Impression>;

const sum = (values: readonly number[]) => values.reduce((total, value) => total + value, 0);

function shares(values: readonly number[]): number[] {
  const total = sum(values);
  return values.map((value) => value / total);
}

/** Weights that sum to 1. `start` is positive. */
export function reweighted(start: readonly number[], earned: readonly number[], rate: number): number[] {
  const first = shares(start);
  const exponents = first.map((share, n) => Math.log(Math.max(share, 1e-300)) + rate * earned[n]);
  const highest = Math.max(...exponents);
  const moved = shares(exponents.map((exponent) => Math.exp(exponent - highest)));
  return moved.map((share, n) => (1 - EXPLORATION) * share + EXPLORATION * first[n]);
}

export function pairsOf(page: Impression): Preference[] {
  const seen = page.seen === null ? undefined : Math.max(page.seen, Math.max(0, ...page.clicked) + 1);
  return weightedPreferences(page, page.clicked, seen).filter(([, loser]) => page.items[loser] !== FORGOTTEN);
}

/** A function that sums `judge` over the pages, faded to a time in seconds. Each page is judged once. */
function fadedSums(contents: Contents, length: number, judge: (page: Impression) => number[]) {
  const judged = new WeakMap<Impression, number[]>();
  const halfLife = contents.settings.halfLifeDays * DAY;
  return (impressions: Impressions, now: number): number[] => {
    const totals = Array<number>(length).fill(0);
    for (const page of impressions.values()) {
      let row = judged.get(page);
      if (!row) {
        row = judge(page);
        judged.set(page, row);
      }
      const faded = 2 ** (Math.min(page.at - now * 1000, 0) / halfLife);
      for (let n = 0; n < length; n++) totals[n] += faded * row[n];
    }
    return totals;
  };
}

/**
 * The count of pages on which rankers competed, and then each ranker's credit. That is what it earned above
 * the mean of the pages that it took part in, so that merely taking part earns nothing.
 */
export function rankerCredits(contents: Contents, names: readonly string[]) {
  return fadedSums(contents, 1 + names.length, (page) => {
    const credits = credit(page.ranks, pairsOf(page));
    const present = [...new Set(page.rankers)];
    const means = present.map((name) => {
      const own = credits.filter((_, n) => page.rankers[n] === name);
      return sum(own) / own.length;
    });
    const mean = sum(means) / means.length;
    return [
      Number(present.length > 1),
      ...names.map((name) => (means[present.indexOf(name)] ?? mean) - mean),
    ];
  });
}

/**
 * Every account is judged on every page's preferences by its own list, which is how the weights carry over to
 * a release with other accounts.
 */
export function accountCredits(contents: Contents) {
  const { accounts, catalog } = contents;
  const listed = once(() => {
    const rows = new Set(accounts.flatMap((account) => [...account.items]));
    return new Map(Array.from(rows, (row) => [digest(catalog.ids[row]), row]));
  });
  const places = once(() =>
    accounts.map(({ items }) => new Map(Array.from(items, (row, rank) => [row, rank]))),
  );
  return fadedSums(contents, accounts.length, (page) => {
    const pairs = pairsOf(page);
    if (!pairs.length) return accounts.map(() => 0);
    const rows = page.items.map((item) => listed().get(item) ?? -1);
    return credit(
      places().map((rankOf) => rows.map((row) => rankOf.get(row) ?? UNLISTED)),
      pairs,
    );
  });
}
