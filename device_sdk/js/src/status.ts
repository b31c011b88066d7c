import type { Release } from "./updater.js";

/** Where a device stands. */
export interface Status {
  readonly bundleId: string | null;
  /** "download" is a verified release, and "fallback" the app's own bundle. */
  readonly source: "download" | "fallback" | null;
  /** It describes the download. */
  readonly release: Release | null;
  /** The site's word for the release has run out. It still serves. */
  readonly stale: boolean;
  readonly events: number;
  /** The user's switch. */
  readonly personalizing: boolean;
  readonly encrypted: boolean;
  /** The storage's keys for what was found damaged. */
  readonly setAside: readonly string[];
  /** Why the storage could not be read just now, or why the last write to it failed. */
  readonly storeError: string | null;
}
