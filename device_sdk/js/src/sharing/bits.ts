/** Answering an experiment with one bit, by randomized response (Warner, 1965). */

import { experimentOfPage, permits, randomWord } from "../experiments/trials.js";
import { credit } from "../multileave/multileave.js";
import { pairsOf } from "../multileave/weights.js";
import type { RandomBytes } from "../store/codec.js";
import type { Consent, Trial } from "../store/consent.js";
import type { Impression } from "../store/records.js";
import { request } from "./post.js";

const TIE = 1e-9; // what rounding may leave of credits that cancel

export const bitRequest = ({ name, bit }: Trial) => request("/v1/bit", { experiment: name, bit });

/** The trials whose bit should be sent at this time, in seconds. It never sees the history. */
export const due = (consent: Consent, now: number) =>
  consent.trials.filter(
    ({ epsilon, end, until, sent }) => permits(consent, epsilon) && end <= now && now < until && !sent,
  );

/** Side b's credit less side a's. It is derived from the stored pages, so forgetting a click undoes it. */
function leadOfB(name: string, pages: readonly Impression[]): number {
  let lead = 0;
  for (const page of pages.filter((each) => experimentOfPage(each) === name)) {
    const [a, b] = credit(page.ranks, pairsOf(page));
    lead += b - a;
  }
  return Math.abs(lead) > TIE ? lead : 0;
}

/** 1 stands for side b. A coin settles a tie, so a device with no clicks sends a fair bit. */
export function randomizedResponse(lead: number, epsilon: number, randomBytes: RandomBytes): number {
  const [coin, flip] = [0, 1].map(() => randomWord(randomBytes) / 2 ** 32);
  const prefersB = lead ? lead > 0 : coin < 0.5;
  // The draw is rounded up, so that its 32 bits never tell the truth more often than ε allows.
  return Number(prefersB === flip + 2 ** -32 <= 1 / (1 + Math.exp(-epsilon)));
}

/** With a bit for each trial that is due. One that has its bit keeps it: a second would spend ε again. */
export function answered(
  consent: Consent,
  now: number,
  pages: readonly Impression[],
  randomBytes: RandomBytes,
) {
  const unanswered = due(consent, now).filter((trial) => trial.bit === undefined);
  const answer = (trial: Trial) => randomizedResponse(leadOfB(trial.name, pages), trial.epsilon, randomBytes);
  const trials = consent.trials.map((trial) =>
    unanswered.includes(trial) ? { ...trial, bit: answer(trial) } : trial,
  );
  return { ...consent, trials };
}

export const acknowledged = (consent: Consent, name: string): Consent => ({
  ...consent,
  trials: consent.trials.map((trial) => (trial.name === name ? { ...trial, sent: true } : trial)),
});
