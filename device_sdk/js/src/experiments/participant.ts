/** One profile's part in the site's experiments. Nothing here sends. */

import type { Bundle } from "../bundle.js";
import { Engine, type Events } from "../engine.js";
import type { Impressions } from "../multileave/weights.js";
import type { Page } from "../page.js";
import type { RecommendOptions } from "../ranker.js";
import type { Query } from "../ranking/query.js";
import type { Trial } from "../store/consent.js";
import type { Impression } from "../store/records.js";
import type { Store } from "../store/store.js";
import type { Listed } from "../update/listed.js";
import type { Experiment } from "./experiment.js";
import { confined, multileaved } from "./sides.js";
import { experimentOfPage, joinable, joined, permits, trialOf } from "./trials.js";

/** With side b's bundle, if that is a candidate. */
export type Running = [experiment: Experiment, trial: Trial, candidate: Bundle | undefined];

/** Until the user allows experiments it does nothing. */
export class Participant {
  /** With its items' rows in that live bundle. */
  private candidate: [engine: Engine, live: Bundle, rows: Int32Array] | undefined;
  private ordinary: [stored: Impressions, kept: Impressions] | undefined;

  constructor(
    private readonly store: Store,
    private readonly listed: Listed,
  ) {}

  /** The clock's own reading, in seconds. */
  now(): number {
    return this.store.reading() / 1000;
  }

  /** Whether its candidate is worth a download. It asks the consent alone, not the history. */
  wants({ epsilon, end }: Experiment): boolean {
    return permits(this.store.mirror.consent, epsilon) && this.now() < end;
  }

  /** Takes up what the site listed at the last update. Rejects with a StoreError. */
  async join(live: Bundle | undefined): Promise<void> {
    const { store } = this;
    const listed = await this.listed.experiments();
    if (!listed.length) return;
    const [before, now] = [await store.consent(), this.now()];
    if (!before.experiments && !before.trials.length) return;
    const runnable = new Set<Experiment>();
    for (const each of listed.filter((experiment) => joinable(before, experiment, now))) {
      const other = each.b.bundleId ? await this.listed.candidate(each.b.bundleId) : live;
      if (live?.modes.includes(each.a.mode) && other?.modes.includes(each.b.mode)) runnable.add(each);
    }
    await store.changeConsent((consent) => joined(consent, listed, now, runnable, store.codec.randomBytes));
  }

  /** The stored pages that the adaptive weights learn from. */
  ordinaryPages(stored: Impressions): Impressions {
    if (this.ordinary?.[0] !== stored) {
      const kept = [...stored].filter(([, page]) => experimentOfPage(page) === undefined);
      this.ordinary = [stored, new Map(kept)];
    }
    return this.ordinary[1];
  }

  /** The trial that has the default pages now, if any. It never rejects. */
  async running(): Promise<Running | undefined> {
    const { consent } = this.store.mirror;
    const now = this.now();
    for (const experiment of consent.experiments ? await this.listed.experiments() : []) {
      const { name, start, end, sides, b } = experiment;
      const trial = trialOf(consent, name);
      if (now < start || now >= end || trial?.sides !== sides) continue;
      if (trial.bit !== undefined || !permits(consent, trial.epsilon)) continue;
      const candidate = b.bundleId ? await this.listed.candidate(b.bundleId) : undefined;
      if (candidate || !b.bundleId) return [experiment, trial, candidate];
    }
    this.candidate = undefined;
  }

  /** Nothing means the usual page: no experiment may cost a page. */
  page(
    [experiment, trial, candidate]: Running,
    { multileaver }: Engine,
    events: Events,
    query: Query,
    mode: string,
    k: number,
    { reranking, now, again }: RecommendOptions,
  ): [Page, Impression] | undefined {
    const overrides: Record<string, unknown> = reranking ?? {};
    const own = Object.entries(query.reranking).filter(([name]) => overrides[name] !== undefined);
    try {
      const b = candidate ? this.onCandidate(candidate, query, events, { now, again }) : query;
      const at = this.store.now();
      return multileaved(experiment, trial, [query, b], Object.fromEntries(own), multileaver, mode, k, at);
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
    }
  }

  private onCandidate(bundle: Bundle, live: Query, events: Events, options: RecommendOptions): Query {
    const beside = live.model.bundle;
    if (this.candidate?.[0].bundle !== bundle || this.candidate[1] !== beside) {
      this.candidate = [new Engine(bundle), beside, Int32Array.from(live.model.rows(bundle.itemIds))];
    }
    const [engine, , rows] = this.candidate;
    return confined(engine.ranker.query(engine.history(events), options), live, rows);
  }
}
