/** `tacitrec/worker`: a `Recommender` in a Web Worker, so that no update or page holds up the screen. */

import { BundleError, StoreError, TransferError } from "../errors.js";
import { Reason, type Recommendation } from "../page.js";
import type { Recommender } from "../recommender.js";
import { persist } from "./browser.js";

const PAGES = ["recommend", "ask", "similar", "rerank"] as const;
const WRITES = ["record", "mute", "importHistory"] as const;
// biome-ignore format: a list of names
const METHODS = [
  ...PAGES, ...WRITES, "update", "status", "predict", "scores", "weights", "shown", "history", "forget", "reset",
  "personalize", "unmute", "mutes", "export", "close",
] as const;
const ERRORS = [BundleError, StoreError, TransferError];

type Method = (typeof METHODS)[number];

/** A `Recommender`'s methods. Their arguments are copied, so none can be a function. The bundle stays behind. */
export type RemoteRecommender = Pick<Recommender, Exclude<Method, "update">> & {
  /** As `Recommender.update`. It gives the bundle's id. */
  update(source: string): Promise<string>;
};

/** A Worker, a MessagePort that has been started, or a worker's `self`. */
export interface Port {
  postMessage(message: unknown): void;
  // biome-ignore lint/suspicious/noExplicitAny: naming MessageEvent would make apps need the DOM's types
  addEventListener(type: "message" | "error", listener: (event: any) => void): void;
}

/**
 * In the worker, answers the calls of `connect`. Call it before any `await`, or early calls are lost.
 *
 * @param opening What `Recommender.open` gave. If that rejects, so does every call.
 * @param port By default the worker itself.
 */
export function serve(opening: Recommender | Promise<Recommender>, port: Port = globalThis): void {
  Promise.resolve(opening).catch(() => {});
  port.addEventListener("message", async ({ data }) => {
    const { tacitrec: id, method, values } = data ?? {};
    if (!METHODS.includes(method)) return; // the app's own message
    try {
      const recommender = await opening;
      const result = await Reflect.apply(recommender[method as Method], recommender, values);
      port.postMessage({ tacitrec: id, result: method === "update" ? result.id : result });
    } catch (cause) {
      // A copy keeps the class of the language's own errors, and of no others.
      const kind = ERRORS.findIndex((Kind) => cause instanceof Kind);
      port.postMessage({ tacitrec: id, kind, error: kind < 0 ? cause : (cause as Error).message });
    }
  });
}

/**
 * On the page, gives the `Recommender` that a worker serves.
 *
 * @param port The worker. Connect to each one once, as soon as it is made.
 */
export function connect(port: Port): RemoteRecommender {
  const waiting = new Map<number, [resolve: (result: unknown) => void, reject: (error: unknown) => void]>();
  let count = 0;
  let failure: Error | undefined;

  port.addEventListener("message", ({ data }) => {
    const [resolve, reject] = waiting.get(data?.tacitrec) ?? [];
    if (!waiting.delete(data?.tacitrec)) return;
    if ("result" in data) resolve?.(data.result);
    else reject?.(data.kind < 0 ? data.error : new ERRORS[data.kind](data.error));
  });
  port.addEventListener("error", ({ message }) => {
    const error = new Error(`the worker failed: ${message ?? "its script did not load"}`);
    if (waiting.size === count) failure = error; // it has never answered, so it may never
    for (const [, reject] of waiting.values()) reject(error);
    waiting.clear();
  });

  async function call(method: Method, values: unknown[]): Promise<unknown> {
    if (failure) throw failure;
    port.postMessage({ tacitrec: count, method, values });
    const result = await new Promise((...settle) => waiting.set(count++, settle));
    if (WRITES.some((name) => name === method)) persist(); // which a worker cannot ask for
    if (PAGES.some((name) => name === method)) {
      for (const { reason } of result as Recommendation[]) Object.setPrototypeOf(reason, Reason.prototype);
    }
    return result;
  }

  const methods = METHODS.map((method) => [method, (...values: unknown[]) => call(method, values)]);
  return Object.fromEntries(methods);
}
