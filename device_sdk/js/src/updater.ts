/** Getting the site's release onto the device, and finding it there again. */

import type { Bundle } from "./bundle.js";
import { BundleError, TacitrecError } from "./errors.js";
import { SDK_VERSION, sha256Hex } from "./format/archive.js";
import { choose, EVERYONE, type ReleaseEntry } from "./format/site.js";
import { asBytes, encodeText, isNumber, isRecord, isText, toJson } from "./format/text.js";
import type { Storage } from "./storage.js";
import { Missing, Transport, type TransportOptions } from "./update/fetch.js";
import { Folder } from "./update/folder.js";
import { Installation, type Release } from "./update/installed.js";
import { Listed, type Wanted } from "./update/listed.js";
import { VerifiedSite } from "./update/verify.js";

export type { Fetch, FetchResponse, OnRequest } from "./update/fetch.js";
export type { Release };

/** The site's `root.json`: its bytes, its text, or what importing it as JSON gives. */
export type TrustedRoot = Uint8Array | ArrayBuffer | string | object;

export interface UpdaterOptions extends TransportOptions {
  /** The time, against which signatures expire. By default the device's. */
  readonly clock?: () => Date;
}

const SEED = "rollout.seed";

/**
 * Keeps the newest verified release in `storage`, which tabs and processes may share.
 *
 * Without a `trustedRoot`, only `update` is refused. Throws a RangeError if `timeout` is not a positive number.
 */
export class Updater {
  /** @internal */
  readonly listed: Listed;
  private readonly folder: Folder;
  private readonly installation: Installation;
  private readonly root: Uint8Array | undefined;
  private readonly options: UpdaterOptions;

  constructor(storage: Storage, trustedRoot: TrustedRoot | null = null, options: UpdaterOptions = {}) {
    const { timeout } = options;
    if (timeout !== undefined && !(isNumber(timeout) && timeout > 0)) {
      throw new RangeError(`timeout must be a positive number of seconds, not ${timeout}`);
    }
    this.folder = new Folder(storage);
    this.installation = new Installation(this.folder);
    this.listed = new Listed(this.folder);
    this.root = isText(trustedRoot)
      ? encodeText(trustedRoot)
      : (asBytes(trustedRoot)?.slice() ?? (isRecord(trustedRoot) ? toJson(trustedRoot) : undefined));
    this.options = { ...options };
  }

  /** Why the latest update could not be saved, or null. It then serves from memory, until the app closes. */
  get storeError(): string | null {
    return this.folder.error;
  }

  /** What is installed, by any tab, or null. It reads one small value, and never rejects. */
  async release(): Promise<Release | null> {
    return (await this.installation.pointer())?.release ?? null;
  }

  /**
   * The installed bundle with its catalog update. It writes nothing, uses no network, and never rejects.
   *
   * It is the same object until something else is installed, by any tab, and asking again reads one small
   * value. Null means that nothing is installed or, where `release` is not null, that the files are
   * damaged, which the next `update` mends.
   */
  current(): Promise<Bundle | null> {
    return this.installation.current();
  }

  /**
   * Installs what the site at this URL offers, fetching only the files that are new.
   *
   * Rejects with a TransferError or a BundleError, and then the installed release is as it was. Rejects with
   * a TypeError if there is no trusted root, or if `source` is no URL. A storage that is full or denied
   * is no failure: see `storeError`.
   */
  update(source: string): Promise<Bundle> {
    return this.follow(source);
  }

  /** @internal As `update`. `wanted` picks the experiments whose candidate is fetched too. */
  async follow(source: string, wanted?: Wanted): Promise<Bundle> {
    const { root, folder } = this;
    if (!root) throw new TypeError("update needs trustedRoot: the site's root.json, shipped inside the app");
    const transport = new Transport(source, this.options);
    const attempt = async () =>
      this.install(await VerifiedSite.open(folder, root, transport, this.now()), wanted);
    return folder.exclusively(() =>
      attempt().catch((error) => {
        // The site may have moved on, and removed the file, since its timestamp was read.
        if (error instanceof Missing) return attempt();
        throw error;
      }),
    );
  }

  private now(): Date {
    return this.options.clock?.() ?? new Date();
  }

  private async install(site: VerifiedSite, wanted?: Wanted): Promise<Bundle> {
    const bundle = await this.installation.install(site, await this.choose(site.entries), this.now());
    await this.listed.follow(site, this.now(), wanted).catch((error) => {
      // The release is in place, and a device that cannot have the rest just takes no part.
      if (!(error instanceof TacitrecError)) throw error;
    });
    return bundle;
  }

  private async choose(entries: readonly ReleaseEntry[]): Promise<ReleaseEntry> {
    const entry = await choose(entries, (number) => this.draw(number));
    if (entry) return entry;
    const last = entries[entries.length - 1];
    throw new BundleError(
      last && !last.readable
        ? `release ${last.number} is newer than this SDK: it has format ${last.format} and ` +
            `needs tacitrec ${last.lowestSdk}, and this is ${SDK_VERSION}: upgrade tacitrec`
        : "the site has no release yet",
    );
  }

  /** Steady while one release's rollout widens, and unrelated from one release to the next. */
  private async draw(number: number): Promise<number> {
    // The seed never leaves the device and guards no secret, so it needs no `crypto`.
    const seed = (await this.folder.get(SEED)) ?? Uint8Array.from({ length: 16 }, () => Math.random() * 256);
    await this.folder.set(SEED, seed);
    const digest = sha256Hex(Uint8Array.of(...seed, ...encodeText(`${number}`)));
    return (Number.parseInt(digest.slice(0, 8), 16) / 2 ** 32) * EVERYONE;
  }
}
