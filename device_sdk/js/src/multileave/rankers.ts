/**
 * The built-in rankers of an adaptive page. Each is `balanced`, leaning toward one kind of evidence. A ranker
 * that went by its evidence alone would spoil the pages that it shares.
 */

import type { Contents } from "../format/contents.js";
import { FRESH } from "../format/trends.js";
import type { Query } from "../ranking/query.js";
import { type Floats, type History, historyOf } from "../scorers/interface.js";

const SESSION_SECONDS = 1800; // the half hour at which web analytics ends a visit
const SESSION_ITEMS = 5;
// Of the way from the usual relevance. A few items say less than all.
const TASTE_LEAN = 1 / 2;
const SESSION_LEAN = 1 / 3;
// Powers of a count or a share, which multiply the odds.
const TRENDING_LEAN = 0.75;
const ACCOUNTS_LEAN = 0.5;

export interface Leaning {
  readonly start: number;
  offered?(contents: Contents): unknown;
  /** Whether it has anything to go by now. */
  applies(query: Query): unknown;
  /** What to add to each item's log-odds. */
  lean(query: Query): Floats;
}

function toward({ model, profile }: Query, history: History, share: number): Floats {
  const usual = profile.relevance;
  const lean = model.scorer.profile(history).relevance.slice();
  for (let row = 0, end = lean.length; row < end; row++) lean[row] = share * (lean[row] - usual[row]);
  return lean;
}

function sessionEntries({ times, now }: History): number[] {
  const recent: number[] = [];
  for (let entry = 0; entry < times.length; entry++)
    if (times[entry] > now - SESSION_SECONDS) recent.push(entry);
  return recent
    .sort((a, b) => times[a] - times[b] || a - b)
    .slice(-SESSION_ITEMS)
    .sort((a, b) => a - b);
}

/** By the blend of the accounts with these weights. What none lists counts as the least that one does. */
export function towardAccounts(query: Query, weights: Float64Array): Floats {
  const [rows, values] = query.lately(...query.model.accounts.scores(weights));
  const least = values.reduce((a, b) => Math.min(a, b), Infinity);
  const lean = new Float32Array(query.blocked.length);
  for (let n = 0, end = rows.length; n < end; n++)
    lean[rows[n]] = ACCOUNTS_LEAN * Math.log(values[n] / least);
  return lean;
}

export const LEANINGS: Readonly<Record<string, Leaning>> = {
  /** The history without its times, in which the oldest like counts as much as the latest. */
  taste: {
    start: 0.1,
    applies({ profile }) {
      let [first, last] = [Infinity, -Infinity];
      for (const time of profile.history.eventTimes) {
        if (time < first) first = time;
        if (time > last) last = time;
      }
      return last - first > SESSION_SECONDS;
    },
    lean(query) {
      const { history } = query.profile;
      const untimed = {
        times: history.times.slice().fill(NaN),
        eventTimes: history.eventTimes.slice().fill(NaN),
      };
      return toward(query, { ...history, ...untimed }, TASTE_LEAN);
    },
  },

  /** The last few items alone. */
  session: {
    start: 0.1,
    applies({ profile: { history } }) {
      const count = sessionEntries(history).length;
      return count > 0 && count < history.rows.length;
    },
    lean(query) {
      const { history } = query.profile;
      return toward(query, historyOf(history, sessionEntries(history)), SESSION_LEAN);
    },
  },

  trending: {
    start: 0.05,
    offered: (contents) => contents.trends,
    applies: ({ model, profile }) => (model.contents.trends?.lag(profile.history.now) ?? Infinity) <= FRESH,
    lean({ model }) {
      const lean = model.contents.recent.slice();
      for (let row = 0, end = lean.length; row < end; row++)
        if (lean[row]) lean[row] = TRENDING_LEAN * Math.log1p(lean[row]);
      return lean;
    },
  },

  /** What the user has had n times gets 1 + n times its odds. */
  again: {
    start: 0.05,
    offered: (contents) => contents.settings.repeatAfterDays !== null,
    applies: (query) => query.againRows.length,
    lean({ profile, blocked }) {
      const { rows, eventEntries, eventWeights } = profile.history;
      const timesHad = new Int32Array(rows.length);
      for (const [event, entry] of eventEntries.entries()) if (eventWeights[event] >= 1) timesHad[entry]++;
      const lean = new Float32Array(blocked.length);
      for (const [entry, row] of rows.entries()) if (row >= 0) lean[row] = Math.log1p(timesHad[entry]);
      return lean;
    },
  },
};
