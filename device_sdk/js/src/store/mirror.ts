/** One profile's values in memory, kept in step with a storage that other tabs and processes write to. */

import { queue, type Storage } from "../storage.js";
import { type Codec, isEncrypted } from "./codec.js";
import { CONSENT_VERSION, type Consent, NO_CONSENT, parseConsent } from "./consent.js";
import { Log, parse, sameBytes } from "./log.js";
import { compareText, fromLine, type Ignored, toBytes } from "./records.js";

const MAX_IGNORED = 500; // the latest, which bounds what a page and a write cost

/** Reading takes no lock and waits for no write. Methods reject with a StoreError. */
export class Mirror {
  readonly log: Log;
  /** By item, oldest first. A new map after every change. */
  ignored: ReadonlyMap<string, Ignored> = new Map();
  /** It has a key of its own, so that damage cannot turn learning on. */
  paused = false;
  consent = NO_CONSENT;
  /** Why the storage could not be read just now, and why the last write failed. */
  readError: Error | undefined;
  writeError: Error | undefined;
  private ignoredValue: Uint8Array | undefined;
  private consentValue: Uint8Array | undefined;
  private readonly reads = queue();
  private readonly writes = queue();
  private holdsLock = false;
  private changes = 1;
  private changesRead = 0;

  /** If `watched`, someone calls `changed` whenever the storage has. */
  constructor(
    private readonly storage: Storage,
    private readonly codec: Codec,
    private readonly watched: boolean,
  ) {
    this.log = new Log(storage, codec);
  }

  get needsRewriting(): boolean {
    return this.log.needsRewriting || this.isPlain(this.ignoredValue) || this.consentIsPlain;
  }

  /** Whether the consent was stored before the app gave a key. A newer SDK's is left to that SDK. */
  get consentIsPlain(): boolean {
    return this.isPlain(this.consentValue) && this.consent.version === CONSENT_VERSION;
  }

  changed(): void {
    this.changes++;
  }

  /** Reads what is new, if anything may be. */
  async catchUp(): Promise<void> {
    if (!this.holdsLock && !(this.watched && this.changes === this.changesRead)) await this.read();
  }

  /** Reads what is new, after this object's earlier writes. */
  refresh(): Promise<void> {
    return this.writes(() => this.read());
  }

  /** Runs `work` in the order of calling, under the lock, with the memory up to date. */
  write<T>(work: () => Promise<T>): Promise<T> {
    return this.writes(async () => {
      try {
        const result = await this.storage.lock("history", async () => {
          await this.read(true);
          try {
            const done = await work();
            this.changesRead = this.changes; // they were its own
            return done;
          } finally {
            this.holdsLock = false;
          }
        });
        this.writeError = undefined;
        return result;
      } catch (error) {
        this.writeError = error as Error;
        throw error;
      }
    });
  }

  async writeIgnored(records: Iterable<Ignored>, quick?: boolean): Promise<void> {
    const latest = [...records]
      .sort((a, b) => a.at - b.at || compareText(a.itemId, b.itemId))
      .slice(-MAX_IGNORED);
    const value = latest.length ? this.codec.encode(latest.map(toBytes)) : undefined;
    if (value) await this.storage.set("ignored", value, quick);
    else if (this.ignoredValue) await this.storage.delete("ignored");
    this.holdIgnored(latest, value);
  }

  async writeConsent(consent: Consent): Promise<void> {
    const value = this.codec.encode([JSON.stringify(consent)]);
    await this.storage.set("consent", value);
    [this.consent, this.consentValue] = [consent, value];
  }

  private isPlain(value: Uint8Array | undefined): boolean {
    return !!value && this.codec.encrypts && !isEncrypted(value);
  }

  private read(locked = false): Promise<void> {
    return this.reads(async () => {
      if (this.holdsLock) return; // so nobody else has written
      const { storage, changes } = this;
      const results = await Promise.allSettled([
        this.log.catchUp(),
        storage.get("ignored").then((value) => this.readIgnored(value)),
        storage.get("paused").then((value) => {
          this.paused = !!value;
        }),
        storage.get("consent").then((value) => {
          if (!sameBytes(value, this.consentValue)) this.consent = parseConsent(value, this.codec);
          this.consentValue = value;
        }),
      ]);
      this.readError = results.find((result) => result.status === "rejected")?.reason;
      if (this.readError) throw this.readError;
      [this.changesRead, this.holdsLock] = [changes, locked];
    });
  }

  /** A value that cannot be read counts as empty. */
  private readIgnored(value: Uint8Array | undefined): void {
    if (sameBytes(value, this.ignoredValue)) return;
    let lines: string[] | undefined;
    try {
      lines = value && this.codec.decode(value);
    } catch {} // the head says whether the key is right
    const records = parse("ignored", lines ?? [], fromLine).filter((record) => "views" in record);
    this.holdIgnored(records, value);
  }

  private holdIgnored(records: Ignored[], value: Uint8Array | undefined): void {
    this.ignored = new Map(records.map((record) => [record.itemId, record]));
    this.ignoredValue = value;
  }
}
