/** Every request that the app has made, kept across openings for the Privacy screen. */

import { load, save } from "./saved.js";

const KEPT = 1000;

export interface LoggedRequest {
  readonly time: number;
  readonly url: string;
  /** The bytes received or, for a request that `sent` something, sent. */
  readonly size: number;
  readonly sent: boolean;
  readonly failed: boolean;
}

export class RequestLog {
  private requests: LoggedRequest[] = [];
  private unsaved = false;
  private readonly latest = new Map<boolean, LoggedRequest>();

  /** Oldest first, with those of other tabs. */
  all(): readonly LoggedRequest[] {
    const stored = this.unsaved ? undefined : load("requests");
    if (Array.isArray(stored)) {
      this.requests = stored.filter((each) => typeof each?.url === "string" && each.size >= 0 && each.time);
    }
    return this.requests;
  }

  add(url: string, size: number, sent = false): void {
    const request = { time: Date.now(), url, size, sent, failed: false };
    this.latest.set(sent, request);
    this.write([...this.all(), request].slice(-KEPT));
  }

  /** The page and its script and styles, unless the service worker had them. */
  addOwnFiles(): void {
    for (const type of ["navigation", "resource"]) {
      for (const entry of performance.getEntriesByType(type) as PerformanceResourceTiming[]) {
        if (!entry.workerStart) this.add(entry.name.split("#")[0], entry.encodedBodySize);
      }
    }
  }

  /** This tab's latest download or sending failed. The SDK tells of it first, and rejects afterwards. */
  markFailed(sent = false): void {
    const { time, url } = this.latest.get(sent) ?? {};
    this.write(
      this.all().map((each) => (each.time === time && each.url === url ? { ...each, failed: true } : each)),
    );
  }

  private write(requests: LoggedRequest[]): void {
    this.requests = requests;
    this.unsaved = !save("requests", requests);
  }
}
