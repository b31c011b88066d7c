/** How the app uses `tacitrec/sharing`. No other module of the app can send anything. */

import { TacitrecError, TransferError } from "tacitrec";
import { Sharing, type SharingStatus } from "tacitrec/sharing";
import type { Device } from "./device.js";

const LOOPBACK = ["127.0.0.1", "[::1]", "localhost"];

/** A request that would go. */
export interface Parcel {
  /** "contribution", "withdrawal" or "bit". */
  readonly kind: string;
  /** Its whole body. */
  readonly text: string;
  readonly size: number;
  /** It deletes the reactions that were sent before. */
  readonly replaces: boolean;
  readonly events: readonly [itemId: string, action: string, rating: number | null, time: number][];
}

export class Outbox {
  readonly sharing: Sharing;
  /** With none, nothing is sent. */
  readonly collector: string | null;
  /** Why the latest send failed. */
  failure: Error | null = null;
  private known: SharingStatus | undefined;

  constructor(private readonly device: Device) {
    const { rec, config, requestLog } = device;
    // A history must not travel without TLS, unless it stays on this machine.
    const safe = location.protocol === "https:" || LOOPBACK.includes(location.hostname);
    this.collector = safe && config.collector ? new URL(config.collector, location.href).href : null;
    this.sharing = new Sharing(rec, {
      timeout: 15,
      onRequest: ({ path, body }) => requestLog.add(this.collector + path, body.length, true),
    });
  }

  /** Rejects with a StoreError. */
  async status(): Promise<SharingStatus> {
    this.known = await this.sharing.status();
    return this.known;
  }

  /** Whether another tab has changed a consent, or has sent something, since the latest `status`. */
  async outdated(): Promise<boolean> {
    const now = await this.sharing.status().catch(() => this.known);
    return JSON.stringify(now) !== JSON.stringify(this.known ?? now);
  }

  /** Whether a withdrawal has yet to reach the collector. */
  async withdrawing(): Promise<boolean> {
    return !!(await this.sharing.status().catch(() => undefined))?.withdrawals;
  }

  /** What `send` would send now. Rejects with a StoreError. */
  async waiting(): Promise<Parcel[]> {
    return (await this.sharing.preview(this.collector ?? undefined)).map(({ path, body, replaces }) => {
      const text = new TextDecoder().decode(body);
      const kind = path.slice(path.lastIndexOf("/") + 1);
      return { kind, text, size: body.length, replaces, events: JSON.parse(text).events ?? [] };
    });
  }

  /**
   * With no consent and nothing to withdraw, it uses no network. Never call it in answer to a reaction, whose
   * time the server would learn.
   */
  async send(): Promise<void> {
    try {
      if (this.collector) await this.sharing.send(this.collector);
      this.failure = null;
    } catch (error) {
      if (!(error instanceof TacitrecError)) throw error;
      if (error instanceof TransferError) this.device.requestLog.markFailed(true);
      this.failure = error; // the next call goes on from there
    }
  }
}
