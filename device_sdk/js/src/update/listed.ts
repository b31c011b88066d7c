/** The experiments that the site listed at the last update, and the candidate bundle of one. */

import type { Bundle } from "../bundle.js";
import { EXPERIMENTS_FIELD, type Experiment, experimentsOf } from "../experiments/experiment.js";
import { parseJson, toJson } from "../format/text.js";
import { type Folder, sameBytes } from "./folder.js";
import { Installation } from "./installed.js";
import type { VerifiedSite } from "./verify.js";

const NAME = "experiments.json";
const CANDIDATE = 0; // in place of a release's number

export type Wanted = (experiment: Experiment) => boolean;

/** Readers need no lock; `follow` is called under the folder's. */
export class Listed {
  private readonly installation: Installation;
  private parsed: [raw: Uint8Array | undefined, experiments: Experiment[]] = [undefined, []];

  constructor(private readonly folder: Folder) {
    this.installation = new Installation(folder, "candidate/");
  }

  /** A value that cannot be read lists none. */
  async experiments(): Promise<Experiment[]> {
    const raw = await this.folder.get(NAME);
    if (!sameBytes(raw, this.parsed[0])) {
      this.parsed = [raw, []];
      try {
        this.parsed[1] = experimentsOf(raw && parseJson(raw));
      } catch {}
    }
    return this.parsed[1];
  }

  async candidate(bundleId: string): Promise<Bundle | undefined> {
    const bundle = await this.installation.current();
    return bundle?.id === bundleId ? bundle : undefined;
  }

  /**
   * Keeps the site's list, and fetches a candidate that is `wanted`. One that is still listed stays even if it is
   * not, since another profile may want it. Rejects as an update does.
   */
  async follow(site: VerifiedSite, now: Date, wanted?: Wanted): Promise<void> {
    const { folder, installation } = this;
    const signed = site.fields[EXPERIMENTS_FIELD];
    const [before, raw] = [await folder.saved(NAME), toJson(signed ?? [])];
    if (!signed && !(await folder.get(NAME))) return;
    if (!sameBytes(raw, before)) await folder.set(NAME, raw);
    const listed = experimentsOf(signed).flatMap((experiment) =>
      site.entries
        .filter(({ number, bundleId }) => number === CANDIDATE && bundleId === experiment.b.bundleId)
        .map((entry) => ({ experiment, entry })),
    );
    const held = (await installation.pointer())?.release.bundleId;
    if (listed.every(({ entry }) => entry.bundleId !== held)) await installation.remove();
    for (const { experiment, entry } of listed.slice(-1)) {
      if (entry.readable && wanted?.(experiment)) await installation.install(site, entry, now);
    }
  }
}
