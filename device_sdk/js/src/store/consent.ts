/**
 * What the user has allowed to be shared, and how far the sharing has got, in one small value.
 *
 * It has a key of its own, so that damage to the log cannot lose the secret that a withdrawal needs. Nothing
 * here sends: `tacitrec/sharing` does.
 */

import { bytesToHex } from "@noble/hashes/utils.js";
import { isTexts } from "../format/text.js";
import type { Codec, RandomBytes } from "./codec.js";

export const CONSENT_VERSION = 1;

/**
 * The events that were recorded under `label`, which never leaves the device.
 *
 * `revision` is the last that may have been sent. The collector at `url` is known to hold the first `held`
 * events, which hash to `digest`. Unless `settled`, it may hold more after them.
 */
export interface Contribution {
  readonly secret: string;
  readonly label: string;
  readonly revision: number;
  readonly url: string;
  readonly held: number;
  readonly digest: string;
  readonly settled: boolean;
  /** How many it had acknowledged when the sending had to start over, until it acknowledges their replacement. */
  readonly stale?: number;
}

/** An experiment that the device has joined. `bit` is drawn once, when it has ended. Times are in seconds. */
export interface Trial {
  readonly name: string;
  /** A digest of both, in case a site uses the name for something else. */
  readonly sides: string;
  readonly epsilon: number;
  readonly end: number;
  readonly until: number;
  /** For the draws of its pages. */
  readonly salt: number;
  readonly bit?: number;
  readonly sent?: boolean;
}

export interface Consent {
  readonly version: number;
  /** There is one while the history may be shared. */
  readonly contribution?: Contribution;
  /** The secrets of earlier contributions, which the collector may still hold. */
  readonly withdrawals: readonly string[];
  readonly experiments: boolean;
  readonly maxEpsilon: number;
  readonly trials: readonly Trial[];
  readonly bytesSent: number;
}

export const NO_CONSENT: Consent = {
  version: CONSENT_VERSION,
  withdrawals: [],
  experiments: false,
  maxEpsilon: 4,
  trials: [],
  bytesSent: 0,
};

export function newContribution(randomBytes: RandomBytes): Contribution {
  return {
    secret: bytesToHex(randomBytes(32)),
    label: bytesToHex(randomBytes(8)),
    revision: 0,
    url: "",
    held: 0,
    digest: "",
    settled: true,
  };
}

/** With `next` in place of its contribution. Even an unsent one is withdrawn: a copy of the device may have sent it. */
export function withdrawn(consent: Consent, next?: Contribution): Consent {
  const sent = consent.contribution ? [consent.contribution.secret] : [];
  return { ...consent, contribution: next, withdrawals: [...consent.withdrawals, ...sent] };
}

/** A damaged value allows nothing, and nor does one from a newer SDK, which keeps only its version. */
export function parseConsent(value: Uint8Array | undefined, codec: Codec): Consent {
  try {
    const data = JSON.parse((value && codec.decode(value)?.[0]) ?? "");
    const { version, contribution, withdrawals, experiments, trials } = data;
    if (version > CONSENT_VERSION) return { ...NO_CONSENT, version };
    const sound =
      Object.keys(NO_CONSENT).every((field) => field in data) &&
      typeof experiments === "boolean" &&
      isTexts(withdrawals) &&
      isTexts(trials.map((trial: Trial) => trial.name)) &&
      (!contribution || isTexts([contribution.secret, contribution.label]));
    if (sound) return data;
  } catch {} // the head says whether the key is right
  return NO_CONSENT;
}
