/** Which bundle serves a `Recommender`: the installed release, or else the app's own. */

import { Bundle } from "./bundle.js";
import { BundleError } from "./errors.js";
import type { Storage } from "./storage.js";
import type { Wanted } from "./update/listed.js";
import type { Updater } from "./updater.js";

type Shipped = Bundle | Uint8Array | ArrayBuffer;
/** A function is called only while there is no sound download, so the app need not fetch the file otherwise. */
export type FallbackBundle = Shipped | (() => Shipped | Promise<Shipped>);

export class Serving {
  /** As of the latest `refresh`. */
  bundle: Bundle | undefined;
  downloaded = false;
  readonly close: (() => void) | undefined;
  private fallback: Promise<Bundle> | undefined;
  private failure: unknown;
  private latest: Promise<void> | undefined;
  private updates = 0;

  constructor(
    storage: Storage,
    private readonly updater: Updater,
    private readonly shipped?: FallbackBundle | null,
  ) {
    if (
      shipped != null &&
      typeof shipped !== "function" &&
      !(shipped instanceof Bundle) &&
      !(shipped.byteLength >= 0)
    ) {
      throw new TypeError("fallbackBundle is a Bundle, a bundle's bytes, or a function that gives either");
    }
    this.close = storage.watch?.((key) => {
      if (!key || key.startsWith("releases/installed")) this.latest = undefined;
    });
  }

  /** Notices what any tab or process has installed. It never rejects. */
  async refresh(): Promise<void> {
    if (this.updates && this.bundle) return; // the updater would answer only once it has written the files
    if (!this.latest || !this.close || !this.bundle) this.latest = this.load();
    return this.latest;
  }

  async update(source: string, wanted: Wanted): Promise<Bundle> {
    this.updates++;
    const bundle = await this.updater.follow(source, wanted).finally(() => this.updates--);
    await this.load();
    return bundle;
  }

  /** Throws a BundleError if there is none. */
  needed(): Bundle {
    if (this.bundle) return this.bundle;
    const cause = this.failure;
    if (cause instanceof BundleError) throw cause;
    if (cause) throw new BundleError(`cannot load the bundle: ${cause}`, { cause });
    throw new BundleError("there is no sound bundle yet: call update(), or give a fallbackBundle");
  }

  private async load(): Promise<void> {
    try {
      const current = await this.updater.current();
      if (!current && this.shipped) this.fallback ??= this.loadFallback(this.shipped);
      const bundle = current ?? (await this.fallback);
      [this.bundle, this.downloaded, this.failure] = [bundle, !!current, undefined];
    } catch (error) {
      [this.fallback, this.failure] = [undefined, error];
    }
  }

  private async loadFallback(given: FallbackBundle): Promise<Bundle> {
    const shipped = typeof given === "function" ? await given() : given;
    return shipped instanceof Bundle ? shipped : Bundle.load(shipped);
  }
}
