/** One POST to a collector. docs/spec/sharing.md has the protocol. */

import { TransferError } from "../errors.js";
import { toJson } from "../format/text.js";
import { host } from "../host.js";
import { explained, SLOWEST, within } from "../update/fetch.js";

export const ACKNOWLEDGED = 204;
const ANONYMOUS = {
  method: "POST",
  credentials: "omit",
  referrerPolicy: "no-referrer",
  redirect: "error",
} as const;
// Not `URL`, which a bare engine lacks. It admits nothing that a browser would read as another host.
const ADDRESS = /^(https?):\/\/(\[[\da-f:.]+\]|[^\s/\\:@?#[\]]+)(:0*[1-9]\d*)?(\/[^\s\\?#]*)?$/i;
const LOOPBACK = ["127.0.0.1", "[::1]", "localhost"];
const MEANINGS: Record<number, string> = {
  409: "it does not take that yet",
  429: "it is busy, so send again later",
  503: "it cannot store anything just now",
  507: "its inbox, or this contribution, is full",
};

/** A POST to `path` under the collector's URL. `body` is JSON in UTF-8, byte for byte. */
export interface SharingRequest {
  readonly path: string;
  readonly body: Uint8Array;
  /** Whether it deletes events that were sent before, and puts its own, if any, in their place. */
  readonly replaces: boolean;
}

/** The standard `fetch`, or anything of its shape. `init.body` is a Uint8Array, and `init.signal` an AbortSignal. */
export type Post = (
  url: string,
  // biome-ignore lint/suspicious/noExplicitAny: naming them would make apps need the DOM's or Node's types
  init: typeof ANONYMOUS & { headers: Record<string, string>; body: any; signal?: any },
) => Promise<{ readonly status: number }>;

export const request = (path: string, fields: object, replaces = false): SharingRequest => ({
  path,
  body: toJson(fields),
  replaces,
});

/** Without a final slash. Throws a TypeError. */
export function checkedUrl(url: string, allowHttp: boolean): string {
  const [, scheme, name] = (typeof url === "string" && ADDRESS.exec(url)) || [];
  if (!name) {
    throw new TypeError(
      "a collector's address must be an http or https URL, with no query or login, which could tell devices apart",
    );
  }
  if (scheme.toLowerCase() === "http" && !LOOPBACK.includes(name.toLowerCase()) && !allowHttp) {
    throw new TypeError(
      `anyone on the way could read what goes to ${url}. Use https or, on a network that you trust, pass allowHttp`,
    );
  }
  return url.replace(/\/+$/, "");
}

/** The status of the answer, whose body is never read. Rejects with a TransferError if there is none. */
export async function post(url: string, { path, body }: SharingRequest, timeout: number, fetch: Post) {
  const controller = host.AbortController && new host.AbortController();
  const headers = { "Content-Type": "application/json" };
  try {
    const answer = fetch(url + path, { ...ANONYMOUS, headers, body, signal: controller?.signal });
    const { status } = await within(timeout + body.length / SLOWEST, answer);
    if (status !== ACKNOWLEDGED) controller?.abort();
    return status;
  } catch (cause) {
    controller?.abort();
    throw explained(url, cause, "send to");
  }
}

/** For any answer but the collector's own 204. */
export function refusal(url: string, status: number): TransferError {
  const meaning = MEANINGS[status] ?? "not a collector's word that it has the data. Is this its URL?";
  return new TransferError(`cannot send to ${url}: the server answered ${status}: ${meaning}`);
}
