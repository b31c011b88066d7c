/** What a site tells devices, beyond TUF itself. docs/spec/site.md describes the layout. */

import { FORMAT, isNewerThanSdk, isVersion } from "./archive.js";
import { demand, isText, type Json } from "./text.js";

const RELEASES_FIELD = "x-tacitrec-releases"; // in the signed targets metadata, oldest first
export const IN_PARTS = 3; // the first format whose releases come in parts
export const EVERYONE = 10_000; // basis points

/** One release, as the site lists it. */
export interface ReleaseEntry {
  readonly number: number;
  readonly bundleId: string;
  readonly format: number;
  readonly lowestSdk: string;
  /** Of the devices that should take it: 0 once it was halted or rolled back. */
  readonly basisPoints: number;
  /** 0 while its bundle has no catalog update. */
  readonly catalogVersion: number;
  /** Whether this version of the SDK can load it. */
  readonly readable: boolean;
}

/** From the targets metadata's own fields. Throws for a malformed entry, and ignores keys added later. */
export function entriesOf(fields: Json): ReleaseEntry[] {
  return (fields[RELEASES_FIELD] as Json[]).map((entry) => {
    const { number, bundle_id: bundleId, format, lowest_sdk: lowestSdk } = entry;
    const { basis_points: basisPoints, catalog_version: catalogVersion } = entry;
    demand(isText(bundleId) && /^[0-9a-f]+$/.test(bundleId), "a release has a malformed bundle id");
    demand(isVersion(lowestSdk), "a release has a malformed SDK version");
    demand([number, format, basisPoints, catalogVersion].every(Number.isInteger), "a release lacks a number");
    const readable = format <= FORMAT && !isNewerThanSdk(lowestSdk);
    return { number, bundleId, format, lowestSdk, basisPoints, catalogVersion, readable };
  });
}

/**
 * The newest release that this SDK reads and whose rollout takes the device in.
 *
 * `draw` gives the device's place, from 0 up to 10,000, in the release of that number. It is asked only
 * about a release that is part of the way out.
 */
export async function choose(
  entries: readonly ReleaseEntry[],
  draw: (number: number) => Promise<number>,
): Promise<ReleaseEntry | undefined> {
  for (const entry of [...entries].reverse()) {
    const { readable, basisPoints, number } = entry;
    if (readable && basisPoints > 0 && (basisPoints >= EVERYONE || (await draw(number)) < basisPoints))
      return entry;
  }
}
