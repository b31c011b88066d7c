/**
 * Pairwise Preference Multileaving (Oosterhuis and de Rijke, 2017), as pure functions.
 *
 * Ranks and positions count from 1 in the paper and from 0 here. `best` is the paper's b(d), the highest rank
 * that any ranker gives an item, and `choices` is n_x, the number of items that position x was drawn from.
 */

/** The rank of an item that a ranker leaves out. */
export const UNLISTED = 2 ** 30;

/** All that credit needs to know of a page. `ranks[j][x]` is ranker j's rank for the item at position x. */
export interface Comparison {
  readonly ranks: readonly (readonly number[])[];
  readonly choices: readonly number[];
}

type Rankings = readonly (readonly string[])[];
export type Preference = [winner: number, loser: number, weight: number];

export function compare(rankings: Rankings, shown: readonly string[]): Comparison {
  const reached = new Set<string>();
  return {
    ranks: rankings.map((ranking) => {
      const places = new Map(ranking.map((item, rank) => [item, rank]));
      return shown.map((item) => places.get(item) ?? UNLISTED);
    }),
    choices: shown.map((_, position) => {
      for (const ranking of rankings) if (position < ranking.length) reached.add(ranking[position]);
      return reached.size - position;
    }),
  };
}

/** A page of `k` items, or of all if the rankings hold fewer. `below(n)` draws a whole number in [0, n). */
export function multileave(rankings: Rankings, k: number, below: (count: number) => number): string[] {
  const shown: string[] = [];
  const waiting: string[] = [];
  const reached = new Set<string>();
  for (let position = 0; position < k; position++) {
    for (const { [position]: item } of rankings) {
      if (item !== undefined && !reached.has(item)) {
        reached.add(item);
        waiting.push(item);
      }
    }
    if (!waiting.length) break;
    shown.push(waiting.splice(below(waiting.length), 1)[0]);
  }
  return shown;
}

export function bestRanks(ranks: Comparison["ranks"]): number[] {
  return (ranks[0] ?? []).map((_, x) => ranks.reduce((best, row) => Math.min(best, row[x]), Infinity));
}

/**
 * A click beats each unclicked item above it, and one directly below, among the first `seen`.
 *
 * Once both items are in reach, either order is as likely, so position favours neither. A pair counts only if
 * both were still unshown by then, and weighs 1 over the chance of that.
 */
export function weightedPreferences(
  { ranks, choices }: Comparison,
  clicked: readonly number[],
  seen = choices.length,
): Preference[] {
  const best = bestRanks(ranks);
  const pairs: Preference[] = [];
  for (const winner of clicked) {
    for (let loser = 0; loser < Math.min(winner + 2, seen); loser++) {
      const both = Math.max(best[winner], best[loser]);
      if (Math.min(winner, loser) < both || clicked.includes(loser)) continue;
      const waited = choices.slice(Math.min(best[winner], best[loser]), both);
      pairs.push([winner, loser, 1 / waited.reduce((chance, count) => chance * (1 - 1 / count), 1)]);
    }
  }
  return pairs;
}

/** Each ranker's raw credit: it gains a pair's weight for agreeing with it, and loses it otherwise. */
export function credit(ranks: Comparison["ranks"], pairs: readonly Preference[]): number[] {
  return ranks.map((rank) =>
    pairs.reduce(
      (total, [winner, loser, weight]) => total + Math.sign(rank[loser] - rank[winner]) * weight,
      0,
    ),
  );
}
