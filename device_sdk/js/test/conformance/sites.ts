/** The part `sites`. docs/spec/site.md has the rules. */

import { memoryStorage } from "../../src/adapters/memory.js";
import { BundleError, TransferError } from "../../src/errors.js";
import type { Storage } from "../../src/storage.js";
import { type Fetch, Updater } from "../../src/updater.js";
import { equal, fromBase64 } from "./files.js";
import type { Json, Part } from "./part.js";

export const SOURCE = "https://site.invalid"; // never contacted: `fetch` answers from the case

/** What the site answers for a path, at this step. */
export function answer(
  files: Uint8Array[],
  step: Json,
  path: string,
): [status: number, body: Uint8Array<ArrayBuffer>] {
  const file: Uint8Array | undefined = files[step.site[path]];
  const body = new Uint8Array((file?.length ?? 0) + (step.padding[path] ?? 0)).fill(0x20);
  body.set(file ?? []);
  return [step.statuses[path] ?? (file ? 200 : 404), body];
}

export const sites: Part = async (part, { check }) => {
  const files: Uint8Array[] = part.files.map(fromBase64);
  for (const { name, root, steps } of part.cases) {
    const storage = memoryStorage();
    for (const [number, step] of steps.entries()) {
      const where = `site '${name}', step ${number}`;
      const requests: string[] = [];
      const fetch: Fetch = async (url) => {
        const path = url.slice(SOURCE.length + 1);
        const [status, body] = answer(files, step, path);
        requests.push(path);
        return { status, arrayBuffer: async () => body.buffer };
      };
      const updater = new Updater(storage, files[root], { fetch, clock: () => new Date(step.now * 1000) });
      const [outcome, message] = await updater.update(SOURCE).then(() => ["installed", ""], failure);
      check(
        outcome === step.outcome && message.includes(step.says),
        `${where}: it was ${outcome}, not ${step.outcome}: ${message}`,
      );
      const found = await installed(storage);
      check(equal(found, step.release), `${where}: the device has ${JSON.stringify(found)}`);
      if ("requests" in step) check(requests.length === step.requests, `${where}: it asked for ${requests}`);
    }
  }
};

function failure(error: unknown): string[] {
  const outcome =
    error instanceof BundleError ? "refused" : error instanceof TransferError ? "unreachable" : "a crash";
  return [outcome, String(error)];
}

/** What the next launch finds. */
async function installed(storage: Storage): Promise<Json> {
  const updater = new Updater(storage);
  const [release, bundle] = [await updater.release(), await updater.current()];
  if (!release || !bundle) return null;
  return {
    number: release.number,
    bundle_id: bundle.id,
    catalog_version: release.catalogVersion,
    items: bundle.itemIds.length,
    expires: release.expires.getTime() / 1000,
  };
}
