/** Reading a site's files, with a cap on the bytes and on the time. */

import { BundleError, TacitrecError, TransferError } from "../errors.js";
import { fetchOf, host } from "../host.js";

export const SLOWEST = 2000; // bytes a second, with `timeout` to spare
const LONGEST_TIMER = 2 ** 31 - 1; // milliseconds. A longer one would fire at once

// "reload" never reads the HTTP cache, so no ETag goes back to mark the device, and no stale copy blocks an
// update. "no-store" would do too, but React Native's fetch then adds the device's clock to the URL.
const ANONYMOUS = { credentials: "omit", referrerPolicy: "no-referrer", cache: "reload" } as const;

/** As much of the standard `Response` as an update reads. */
export interface FetchResponse {
  readonly status: number;
  readonly body?: unknown;
  arrayBuffer(): Promise<ArrayBuffer>;
}

/** The standard `fetch`, or anything of its shape. `init.signal` is an AbortSignal, where there are any. */
// biome-ignore lint/suspicious/noExplicitAny: naming AbortSignal would make apps need the DOM's or Node's types
export type Fetch = (url: string, init: typeof ANONYMOUS & { signal?: any }) => Promise<FetchResponse>;
export type OnRequest = (url: string, size: number) => unknown;

export interface TransportOptions {
  /** A request fails when it stalls for this many seconds, or falls that far behind 2 kB a second. 30 by default. */
  readonly timeout?: number;
  /** In place of the global one. */
  readonly fetch?: Fetch;
  /** Hears of every request once it has ended, well or not, with the number of bytes received. */
  readonly onRequest?: OnRequest;
}

interface Reader {
  read(): Promise<{ done: boolean; value: Uint8Array }>;
  cancel(): Promise<void>;
}

/** The site says that it has no such file. */
export class Missing extends TransferError {}

/** Gets files by their path within the site. Throws a TypeError for a source that cannot be one. */
export class Transport {
  readonly source: string;
  private streams = true; // as far as the answers so far show

  constructor(
    source: string,
    private readonly options: TransportOptions,
  ) {
    if (typeof source !== "string" || !source) throw new TypeError("the source must be a URL, as text");
    if (!options.fetch && /^(?!https?:\/\/[^/])[a-z][\w+.-]*:/i.test(source)) {
      throw new TypeError(`the source must be an http or https URL, not '${source}'`);
    }
    if (!options.fetch && /[?#]|^[^/]*\/\/[^/]*@/.test(source)) {
      throw new TypeError("the source URL cannot have a query or a login: add those in your own `fetch`");
    }
    this.source = source.replace(/\/+$/, "");
  }

  /** Rejects with Missing, another TransferError, or a BundleError once there are more than `limit` bytes. */
  async get(path: string, limit: number): Promise<Uint8Array> {
    const { timeout = 30, onRequest } = this.options;
    const fetch = fetchOf(this.options.fetch);
    const url = `${this.source}/${path}`;
    const controller = host.AbortController && new host.AbortController();
    const start = Date.now();
    let reader: Reader | undefined;
    let body = new Uint8Array(0);
    let size = 0;

    // Where nothing streams, no progress shows until the end, so the whole file's time is allowed at once.
    const inTime = <T>(step: Promise<T>) => {
      const behind = (Date.now() - start) / 1000 - (this.streams ? size : limit) / SLOWEST;
      return within(timeout - (this.streams ? Math.max(behind, 0) : behind), step);
    };
    const take = (chunk: Uint8Array) => {
      const at = size;
      size += chunk.length;
      if (size > limit)
        throw new BundleError(`${url} is refused: it is longer than the ${limit} bytes allowed`);
      if (size > body.length) {
        const larger = new Uint8Array(Math.min(limit, 4 * size));
        larger.set(body);
        body = larger;
      }
      body.set(chunk, at);
    };

    try {
      const response = await inTime(fetch(url, { ...ANONYMOUS, signal: controller?.signal }));
      const { status } = response;
      reader = (response.body as { getReader?(): Reader } | undefined)?.getReader?.();
      if (status < 200 || status >= 300) {
        const Kind = status === 404 || status === 403 ? Missing : TransferError; // S3 answers 403 for a missing file
        throw new Kind(`cannot fetch ${url}: the server answered ${status}`);
      }
      this.streams = reader !== undefined;
      if (!reader) take(new Uint8Array(await inTime(response.arrayBuffer())));
      while (reader) {
        const { done, value } = await inTime(reader.read());
        if (done) break;
        take(value);
      }
      return body.subarray(0, size);
    } catch (cause) {
      reader?.cancel().catch(() => {});
      controller?.abort();
      throw cause instanceof TacitrecError ? cause : explained(url, cause);
    } finally {
      onRequest?.(url, size);
    }
  }
}

/** `step`, unless it takes longer than this. An engine with no timers can only notice between steps. */
export function within<T>(seconds: number, step: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const giveUp = () => reject(new Error("it timed out, because the answer came too slowly"));
    const timer = host.setTimeout?.(giveUp, Math.min(Math.max(seconds, 0) * 1000, LONGEST_TIMER));
    Promise.resolve(step)
      .then(resolve, reject)
      .then(() => host.clearTimeout?.(timer));
    if (seconds < 0) giveUp();
  });
}

/** An app's own `fetch` may throw anything. Node's gives the reason as the cause, and a browser's gives none. */
export function explained(url: string, cause: unknown, verb = "fetch"): TransferError {
  const error = cause as { name?: string; message?: string; cause?: { message?: string } } | undefined;
  const reason = error?.cause?.message || error?.message || String(cause);
  const hint =
    error?.name === "TypeError" && !error.cause
      ? ". The device may be offline, or the answer may lack CORS headers"
      : "";
  return new TransferError(`cannot ${verb} ${url}: ${reason}${hint}`, { cause });
}
