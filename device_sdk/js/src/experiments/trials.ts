/**
 * Joining an experiment, as a change to the stored consent.
 *
 * Only the value of a bit may depend on the history. So nothing here sees the history, and `now` is the clock's
 * own reading in seconds, not the store's best guess.
 */

import type { RandomBytes } from "../store/codec.js";
import type { Consent } from "../store/consent.js";
import type { Impression } from "../store/records.js";
import type { Experiment } from "./experiment.js";

const PREFIX = "experiment:";

/** What a stored page of this experiment calls its rankers. */
export const sideNames = (name: string) => [`${PREFIX}${name}:a`, `${PREFIX}${name}:b`];

/** The name of the experiment that made this page, if one did. */
export function experimentOfPage({ rankers }: Impression): string | undefined {
  const name = rankers[0]?.slice(PREFIX.length, -2);
  return rankers.length === 2 && sideNames(name).every((side, n) => side === rankers[n]) ? name : undefined;
}

export const permits = (consent: Consent, epsilon: number) =>
  consent.experiments && epsilon <= consent.maxEpsilon;

export const trialOf = (consent: Consent, name: string) => consent.trials.find((each) => each.name === name);

export const joinable = (consent: Consent, { name, epsilon, end }: Experiment, now: number) =>
  permits(consent, epsilon) && now < end && !trialOf(consent, name);

/** 32 secure random bits. */
export const randomWord = (randomBytes: RandomBytes) =>
  randomBytes(4).reduce((word, byte) => word * 256 + byte);

/** With a trial for each experiment that is `runnable`, unless one before it is still to end. */
export function joined(
  consent: Consent,
  listed: readonly Experiment[],
  now: number,
  runnable: ReadonlySet<Experiment>,
  randomBytes: RandomBytes,
): Consent {
  const trials = new Map(consent.trials.map((trial) => [trial.name, trial]));
  let busyUntil = 0;
  for (const each of listed) {
    const { name, sides, epsilon, start, end, until } = each;
    const trial = trials.get(name);
    if (trial) {
      trials.set(name, { ...trial, end: Math.min(trial.end, end), until: Math.min(trial.until, until) });
    } else if (runnable.has(each) && joinable(consent, each, now) && busyUntil <= Math.max(start, now)) {
      trials.set(name, { name, sides, epsilon, end, until, salt: randomWord(randomBytes) });
    }
    if (trials.has(name)) busyUntil = Math.max(busyUntil, end);
  }
  return { ...consent, trials: [...trials.values()] };
}
