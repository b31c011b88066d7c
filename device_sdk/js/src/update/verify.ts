/**
 * The client workflow of TUF 1.0.31, section 5, in the order that python-tuf takes. A site has no delegations.
 *
 * tuf-js needs Node, and tuf-browser needs crypto.subtle, so neither can run everywhere that this does.
 */

import { BundleError, TacitrecError, TransferError } from "../errors.js";
import { sha256Hex } from "../format/archive.js";
import type { Part } from "../format/parts.js";
import { entriesOf, type ReleaseEntry } from "../format/site.js";
import { byteText, encodeText, isCount, type Json } from "../format/text.js";
import { Missing, type Transport } from "./fetch.js";
import { type Folder, sameBytes } from "./folder.js";
import { checkListed, insist, type Listing, Metadata, Refusal, type Role, Verifier } from "./metadata.js";

const LIMITS = { root: 2 ** 17, timestamp: 2 ** 14, snapshot: 2 ** 17, targets: 2 ** 20 };
// Roots that one update fetches, so that it ends whatever a site sends. The next goes on from there.
const MAX_NEW_ROOTS = 4096;
const VERIFIED = "metadata/verified.txt";

/** A site's releases, once its metadata has passed every check. */
export class VerifiedSite {
  readonly entries: readonly ReleaseEntry[];

  private constructor(
    private readonly transport: Transport,
    /** All that the targets metadata signs, with every `x-tacitrec-` field. */
    readonly fields: Json,
    /** When the first of its signatures runs out. */
    readonly expires: Date,
  ) {
    this.entries = entriesOf(fields);
  }

  /**
   * Rejects with a BundleError or a TransferError.
   *
   * Metadata is stored as it passes, even if a later step fails, so that a revoked key stays revoked.
   */
  static async open(
    folder: Folder,
    trustedRoot: Uint8Array,
    transport: Transport,
    now: Date,
  ): Promise<VerifiedSite> {
    const before = await folder.get(VERIFIED);
    const verifier = new Verifier(new Set(before && byteText(before).split("\n")));
    const client = new Client(folder, transport, verifier, now.getTime(), shipped(trustedRoot, verifier));
    try {
      const root = await client.loadRoot();
      const timestamp = await client.loadTimestamp();
      const snapshot = await client.loadSnapshot(timestamp.listing("snapshot"));
      const targets = await client.loadTargets(snapshot.listing("targets"));
      const passed = encodeText([...verifier.passed].join("\n"));
      if (!sameBytes(passed, before)) await folder.set(VERIFIED, passed);
      const expires = Math.min(root.expires, timestamp.expires, snapshot.expires, targets.expires);
      return new VerifiedSite(transport, targets.signed, new Date(expires));
    } catch (cause) {
      if (cause instanceof TacitrecError) throw cause;
      const { message } = cause as Error;
      const meaning =
        cause instanceof Refusal ? message : `its metadata is damaged or is not tacitrec's (${message})`;
      throw new BundleError(`${transport.source} is refused: ${meaning}`, { cause });
    }
  }

  /** Throws a BundleError unless it is listed with a hash and has at most `limit` bytes. */
  target(name: string, limit: number): Part {
    const { hashes, length } = this.fields.targets[name] ?? {};
    const sha256 = hashes?.sha256;
    if (!/^[0-9a-f]{64}$/.test(sha256) || !isCount(length)) {
      throw new BundleError(`${this.transport.source} is refused: it offers ${name} without a hash`);
    }
    if (length > limit)
      throw new BundleError(`${name} is refused: it has ${length} bytes, past the limit of ${limit}`);
    return { length, file: `${sha256}.${name}` };
  }

  /** Rejects with a TransferError, or with a BundleError unless the bytes match their signed hash. */
  async download({ file, length }: Part): Promise<Uint8Array> {
    const data = await this.transport.get(`targets/${file}`, length);
    if (!file.startsWith(`${sha256Hex(data)}.`)) {
      throw new BundleError(
        `${file} from ${this.transport.source} does not match its signed hash, so it is damaged or was tampered with`,
      );
    }
    return data;
  }
}

function shipped(data: Uint8Array, verifier: Verifier): Metadata {
  try {
    const root = new Metadata("root", data);
    return root.signedBy(root, verifier);
  } catch (cause) {
    const { message } = cause as Error;
    const advice = "Give the file's content, not a path or a promise";
    throw new BundleError(`the trusted root is damaged or is not a site's root.json: ${message}. ${advice}`, {
      cause,
    });
  }
}

class Client {
  constructor(
    private readonly folder: Folder,
    private readonly transport: Transport,
    private readonly verifier: Verifier,
    private readonly now: number,
    private root: Metadata,
  ) {}

  /** 5.3. The chain is followed from the app's own root each time, so a new app's root takes over. */
  async loadRoot(): Promise<Metadata> {
    const check = (data: Uint8Array) => {
      const next = this.parsed("root", data);
      next.checkVersion(this.root.version + 1);
      return next.signedBy(next, this.verifier);
    };
    for (let fetched = 0; ; ) {
      const name = `${this.root.version + 1}.root.json`;
      let next = await this.stored(`root_history/${name}`, check);
      if (!next) {
        if (++fetched > MAX_NEW_ROOTS) {
          throw new TransferError(
            `${this.transport.source} has more new keys than one update takes: update again`,
          );
        }
        const data = await this.transport.get(`metadata/${name}`, LIMITS.root).catch((error) => {
          if (!(error instanceof Missing)) throw error; // only that answer says that the keys have not changed
        });
        if (!data) break;
        next = check(data);
        await this.folder.set(`metadata/root_history/${name}`, data);
      }
      this.root = next;
    }
    this.root.checkExpiry(this.now);
    return this.root;
  }

  /** 5.4. A stored timestamp guards against rollback even once it has expired. */
  async loadTimestamp(): Promise<Metadata> {
    const old = await this.stored("timestamp.json", (data) => this.parsed("timestamp", data));
    const data = await this.transport.get("metadata/timestamp.json", LIMITS.timestamp);
    const timestamp = this.parsed("timestamp", data);
    if (old?.version === timestamp.version) {
      old.checkExpiry(this.now);
      return old;
    }
    if (old) {
      insist(timestamp.version > old.version, "version", `timestamp.json went back to ${timestamp.version}`);
      checkNoRollback(old, timestamp);
    }
    timestamp.checkExpiry(this.now);
    await this.folder.set("metadata/timestamp.json", data);
    return timestamp;
  }

  /** 5.5. */
  async loadSnapshot(listed: Listing): Promise<Metadata> {
    const old = await this.stored("snapshot.json", (data) => this.parsed("snapshot", data));
    if (old?.version === listed.version && this.now < old.expires) return old;
    const data = await this.download("snapshot", listed);
    const snapshot = this.checked("snapshot", data, listed);
    if (old) checkNoRollback(old, snapshot);
    await this.folder.set("metadata/snapshot.json", data);
    return snapshot;
  }

  /** 5.6. */
  async loadTargets(listed: Listing): Promise<Metadata> {
    const old = await this.stored("targets.json", (data) => this.checked("targets", data, listed));
    if (old) return old;
    const data = await this.download("targets", listed);
    const targets = this.checked("targets", data, listed);
    await this.folder.set("metadata/targets.json", data);
    return targets;
  }

  /** A stored file that fails is as none. So new keys also end a fast-forward attack (5.3.11). */
  private async stored(name: string, check: (data: Uint8Array) => Metadata): Promise<Metadata | undefined> {
    const data = await this.folder.get(`metadata/${name}`);
    try {
      return data && check(data);
    } catch {
      return undefined;
    }
  }

  private download(role: Role, { version, length }: Listing): Promise<Uint8Array> {
    return this.transport.get(
      `metadata/${version}.${role}.json`,
      Math.min(length || LIMITS[role], LIMITS.targets),
    );
  }

  private parsed(role: Role, data: Uint8Array): Metadata {
    return new Metadata(role, data).signedBy(this.root, this.verifier);
  }

  private checked(role: Role, data: Uint8Array, listed: Listing): Metadata {
    checkListed(data, listed, `${role}.json`);
    const metadata = this.parsed(role, data);
    metadata.checkVersion(listed.version);
    metadata.checkExpiry(this.now);
    return metadata;
  }
}

/** Every file that `old` lists must still be listed, at no lower a version. */
function checkNoRollback(old: Metadata, next: Metadata): void {
  for (const [name, { version }] of Object.entries<Listing>(old.signed.meta)) {
    insist(next.signed.meta[name]?.version >= version, "version", `${name} had reached version ${version}`);
  }
}
