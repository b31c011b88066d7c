/** The user's two consents, and the sending of what they allow. */

import { StoreError, TransferError } from "../errors.js";
import { isNumber } from "../format/text.js";
import { fetchOf } from "../host.js";
import { checkOptions } from "../ranking/arguments.js";
import type { Recommender } from "../recommender.js";
import { type Consent, type Contribution, newContribution, type Trial, withdrawn } from "../store/consent.js";
import type { Store } from "../store/store.js";
import { acknowledged, answered, bitRequest, due } from "./bits.js";
import { contributorId, fromTheStart, overtaking, type Step, steps, withdrawal } from "./contribution.js";
import { ACKNOWLEDGED, checkedUrl, type Post, post, refusal, type SharingRequest } from "./post.js";

const GONE = 410;
const RECOVERIES = 3; // in one `send`, so that it ends whatever a server answers
const PLANS = 100; // and whatever the storage does

export interface SharingOptions {
  /** A request fails when it takes this many seconds more than its body does at 2 kB a second. 30 by default. */
  readonly timeout?: number;
  /** Hears of each request just before it goes. */
  readonly onRequest?: (request: SharingRequest) => unknown;
  /** Permits a URL without TLS on another machine. */
  readonly allowHttp?: boolean;
  /** In place of the global one. */
  readonly fetch?: Post;
}

/** What is left out stays as it was. */
export interface Choices {
  /**
   * True lets the events that are recorded from now on be sent. False withdraws them at the next `send`: they
   * are deleted at once, and no later sum reads them. What is already in noised sums stays under the guarantee
   * and ages out. If the operator has turned the guarantee off, the next release leaves them out.
   */
  readonly history?: boolean;
  /** Lets the device join the site's experiments, and answer each with one randomized bit. */
  readonly experiments?: boolean;
  /** The device joins no experiment with a larger ε. It starts at 4. */
  readonly maxEpsilon?: number;
}

/** What is allowed, and what has gone. */
export interface SharingStatus extends Required<Choices> {
  /** What the operator knows the contribution by. */
  readonly contributorId: string | null;
  /** How many events the collector held at its last acknowledgement. */
  readonly eventsShared: number;
  /** How many wait for a `send`. */
  readonly withdrawals: number;
  /** The size of all the bodies that this profile has ever tried to send. */
  readonly bytesSent: number;
}

const isCurrent = (consent: Consent, state: Contribution) => consent.contribution?.secret === state.secret;

function checkPositive(name: string, value: number | undefined): void {
  if (value !== undefined && !(isNumber(value) && value > 0)) {
    throw new RangeError(`${name} must be a positive number, not ${value}`);
  }
}

function checkSwitches(switches: Record<string, boolean | undefined>): void {
  for (const [name, value] of Object.entries(switches)) {
    if (value !== undefined && typeof value !== "boolean") throw new TypeError(`${name} takes true or false`);
  }
}

/**
 * What one profile of a `Recommender` shares with the operator, which at first is nothing.
 *
 * Making one throws, and every method rejects with, a TypeError or a RangeError for a bad argument. Methods also
 * reject with a TypeError once the `Recommender` is closed, and with a StoreError if its storage fails.
 */
export class Sharing {
  private readonly options: SharingOptions;

  constructor(
    private readonly recommender: Recommender,
    options: SharingOptions = {},
  ) {
    if (!recommender?.participant)
      throw new TypeError("Sharing takes a Recommender: await Recommender.open()");
    checkOptions(options, ["timeout", "onRequest", "allowHttp", "fetch"]);
    checkPositive("timeout", options.timeout);
    checkSwitches({ allowHttp: options.allowHttp });
    this.options = { ...options };
  }

  /** Stores the user's choices. It sends nothing. */
  async allow(choices: Choices): Promise<void> {
    checkOptions(choices, ["history", "experiments", "maxEpsilon"]);
    const { history, experiments, maxEpsilon } = choices;
    checkSwitches({ history, experiments });
    checkPositive("maxEpsilon", maxEpsilon);
    const { store } = this;
    const fresh = history || experiments ? newContribution(store.codec.randomBytes) : undefined;
    await store.changeConsent((consent) => ({
      ...(history === false ? withdrawn(consent) : consent),
      ...(history && !consent.contribution && { contribution: fresh }),
      experiments: experiments ?? consent.experiments,
      maxEpsilon: maxEpsilon ?? consent.maxEpsilon,
    }));
    await this.recommender.join();
  }

  /** What is allowed, and what has gone. */
  async status(): Promise<SharingStatus> {
    const { contribution, experiments, maxEpsilon, withdrawals, bytesSent } = await this.store.consent();
    return {
      history: !!contribution,
      experiments,
      maxEpsilon,
      contributorId: contribution ? contributorId(contribution.secret) : null,
      eventsShared: contribution?.held || contribution?.stale || 0,
      withdrawals: withdrawals.length,
      bytesSent,
    };
  }

  /** The requests that `send` would make now, byte for byte. `url` defaults to the last one used. */
  async preview(url?: string): Promise<SharingRequest[]> {
    const target = url === undefined ? url : checkedUrl(url, !!this.options.allowHttp);
    const bits = await this.bits();
    const consent = await this.store.consent();
    return [
      ...bits.map(bitRequest),
      ...consent.withdrawals.map(withdrawal),
      ...this.steps(consent, target).map((step) => step.request),
    ];
  }

  /**
   * Sends what is allowed and due, and any withdrawal, to the collector at `url`, and gives what went.
   *
   * With nothing to send it uses no network. Pages and recording go on meanwhile. It rejects with a
   * TransferError unless the collector acknowledges everything, and the next call goes on from there. While
   * personalization is off, no event goes.
   */
  async send(url: string): Promise<SharingRequest[]> {
    const target = checkedUrl(url, !!this.options.allowHttp);
    const sent: SharingRequest[] = [];
    const { contribution, withdrawals, experiments } = await this.store.consent();
    if (!contribution && !withdrawals.length && !experiments) return sent;
    let outcome: Promise<void> | undefined;
    // One `send` at a time for a profile. Its own failure is not the storage's.
    await this.store.storage.lock("sending", () => {
      outcome = this.sendAll(target, sent);
      return outcome.catch(() => {});
    });
    await outcome;
    return sent;
  }

  private get store(): Store {
    this.recommender.checkOpen();
    return this.recommender.store;
  }

  /** Bits go first, so that nothing in the history can hold one up. */
  private async sendAll(url: string, sent: SharingRequest[]): Promise<void> {
    let failure: TransferError | undefined;
    try {
      for (let [trial] = await this.bits(); trial; [trial] = await this.bits()) {
        await this.deliver(url, bitRequest(trial), sent, GONE); // after the close no retry can help
        await this.store.changeConsent((consent) => acknowledged(consent, trial.name));
      }
    } catch (error) {
      if (!(error instanceof TransferError)) throw error;
      failure = error;
    }
    await this.sendHistory(url, sent);
    if (failure) throw failure;
  }

  /** The trials that are due, each with its bit, which is stored by now. */
  private async bits(): Promise<Trial[]> {
    const { store, recommender } = this;
    await recommender.join();
    const now = recommender.participant.now();
    let consent = await store.consent();
    if (due(consent, now).some((trial) => trial.bit === undefined)) {
      consent = await store.changeConsent((latest) =>
        answered(latest, now, [...store.view().impressions.values()], store.codec.randomBytes),
      );
    }
    return due(consent, now);
  }

  /** The user may forget, pause or withdraw while a request is under way, and then the plan is made anew. */
  private async sendHistory(url: string, sent: SharingRequest[]): Promise<void> {
    const { mirror } = this.store;
    let [recoveries, plans] = [0, 0];
    planning: for (;;) {
      const consent = await this.store.consent();
      const [secret] = consent.withdrawals;
      if (secret !== undefined) {
        await this.deliver(url, withdrawal(secret), sent);
        await this.store.changeConsent((latest) => ({
          ...latest,
          withdrawals: latest.withdrawals.filter((other) => other !== secret),
        }));
        continue;
      }
      if (++plans > PLANS) throw new StoreError("the history keeps changing as it is sent: send again");
      const [{ events }, { paused }] = [mirror.log, mirror];
      const unchanged = () => mirror.log.events === events && mirror.paused === paused;
      for (const { before, request, after } of this.steps(consent, url)) {
        // The count of bytes is stored in the same write, so that nothing comes between this check and the request.
        const stored = await this.change(before, (latest) =>
          unchanged() ? counted({ ...latest, contribution: before }, request) : latest,
        );
        if (!unchanged() || !isCurrent(stored, before)) continue planning;
        const status = await this.post(url, request, sent);
        if (status === ACKNOWLEDGED)
          await this.change(before, (latest) => ({ ...latest, contribution: after }));
        else if (recoveries++ < RECOVERIES && (await this.recover(status, before))) continue planning;
        else throw refusal(url, status);
      }
      if (unchanged() && !mirror.consent.withdrawals.length) return;
    }
  }

  /** From a backup having been restored, at either end. False if the status means something else. */
  private async recover(status: number, state: Contribution): Promise<boolean> {
    const remedies: Record<number, (consent: Consent) => Consent> = {
      // The inbox may have missed a change.
      409: (consent) => ({ ...consent, contribution: fromTheStart(state) }),
      // The user withdrew, and this copy of the device never heard of it.
      [GONE]: (consent) => ({ ...consent, contribution: undefined }),
      // The id stays, so that any copy of the device can withdraw it.
      412: (consent) => ({ ...consent, contribution: overtaking(state) }),
    };
    if (status in remedies) await this.change(state, remedies[status]);
    return status in remedies;
  }

  private steps({ contribution }: Consent, url?: string): Step[] {
    const { store } = this;
    if (!contribution) return [];
    return steps(contribution, store.view().events, url ?? contribution.url, store.mirror.paused);
  }

  /** Unless this contribution has been withdrawn meanwhile. */
  private change(state: Contribution, change: (consent: Consent) => Consent): Promise<Consent> {
    return this.store.changeConsent((consent) => (isCurrent(consent, state) ? change(consent) : consent));
  }

  /** Rejects unless the answer is an acknowledgement, or has the status `alsoFinal`. */
  private async deliver(url: string, request: SharingRequest, sent: SharingRequest[], alsoFinal?: number) {
    // A full storage must not hold up a withdrawal.
    await this.store.changeConsent((consent) => counted(consent, request)).catch(() => {});
    const status = await this.post(url, request, sent);
    if (status !== ACKNOWLEDGED && status !== alsoFinal) throw refusal(url, status);
  }

  private post(url: string, request: SharingRequest, sent: SharingRequest[]): Promise<number> {
    const { timeout = 30, fetch, onRequest } = this.options;
    sent.push(request);
    onRequest?.(request);
    return post(url, request, timeout, fetchOf(fetch ?? (this.recommender.post as Post)));
  }
}

const counted = (consent: Consent, { body }: SharingRequest): Consent => ({
  ...consent,
  bytesSent: consent.bytesSent + body.length,
});
