/** The installed release: files named by their hash, and one small pointer that switches between them. */

import { Bundle } from "../bundle.js";
import { sha256Hex } from "../format/archive.js";
import { CatalogUpdate } from "../format/catalogUpdate.js";
import { parseContents } from "../format/contents.js";
import { demand, isNumber, isText, isTexts, parseJson, toJson } from "../format/text.js";
import type { Folder } from "./folder.js";

const POINTER = "installed.json";
const POINTER_VERSION = 1;

/** What is installed. */
export interface Release {
  readonly number: number;
  readonly bundleId: string;
  /** 0 until the bundle has a catalog update. */
  readonly catalogVersion: number;
  /** The time of the last successful update. */
  readonly checked: Date;
  /** When the site's word that this was the release to have runs out. Past it the release is stale, and still serves. */
  readonly expires: Date;
}

export interface Pointer {
  readonly release: Release;
  /** The bundle, then its catalog update if it has one. */
  readonly files: readonly string[];
}

function pointerBytes({ release, files }: Pointer): Uint8Array {
  return toJson({
    version: POINTER_VERSION,
    number: release.number,
    bundle_id: release.bundleId,
    catalog_version: release.catalogVersion,
    checked: release.checked.getTime() / 1000,
    expires: release.expires.getTime() / 1000,
    files,
  });
}

function parsePointer(raw: Uint8Array | undefined): Pointer | null {
  if (!raw) return null;
  try {
    const data = parseJson(raw);
    const { number, bundle_id: bundleId, catalog_version: catalogVersion, files } = data;
    const [checked, expires] = [data.checked, data.expires].map(
      (seconds) => new Date(Math.round(seconds * 1000)),
    );
    demand(data.version === POINTER_VERSION && isTexts(files) && [1, 2].includes(files.length), POINTER);
    demand(isText(bundleId) && [number, catalogVersion, +checked, +expires].every(isNumber), POINTER);
    return { release: { number, bundleId, catalogVersion, checked, expires }, files };
  } catch {
    return null;
  }
}

/**
 * The bundle in the first file, with the catalog update in the second. Throws a BundleError.
 *
 * Each file has just matched its hash. `names` are what errors call them.
 */
export function assemble([packed, changes]: readonly Uint8Array[], names: readonly string[]): Bundle {
  const [id, contents] = parseContents(packed, names[0], true);
  if (!changes) return new Bundle(id, contents);
  const update = CatalogUpdate.fromBytes(changes, id, names[1], true);
  return new Bundle(id, update.applied(contents), update.withdrawn);
}

/** Readers need no lock; writers hold the folder's. */
export class Installation {
  /** The installed files that the storage refused, so that the next update need not fetch them again. */
  private unsaved = new Map<string, Uint8Array>();

  constructor(private readonly folder: Folder) {}

  async pointer(): Promise<Pointer | null> {
    return parsePointer(await this.folder.get(POINTER));
  }

  /** The file, if it is there and still has the hash that its name starts with. */
  async read(name: string): Promise<Uint8Array | undefined> {
    if (this.unsaved.has(name)) return this.unsaved.get(name);
    const data = await this.folder.saved(name);
    return data && name.startsWith(`${sha256Hex(data)}.`) ? data : undefined;
  }

  /** The saved release stays whole and, unless every write succeeds, is the one that a later launch finds. */
  async switchTo(pointer: Pointer, downloaded: ReadonlyMap<string, Uint8Array>): Promise<void> {
    const old = parsePointer(await this.folder.saved(POINTER));
    // What a killed update left takes room. A pointer that cannot be read may still name those files.
    if (old) await this.sweep([...old.files, ...pointer.files]);
    const unsaved = new Map<string, Uint8Array>();
    for (const name of pointer.files) {
      const data = downloaded.get(name) ?? this.unsaved.get(name);
      if (data && !(await this.folder.save(name, data))) unsaved.set(name, data);
    }
    this.unsaved = unsaved;
    if (await this.folder.set(POINTER, pointerBytes(pointer), !unsaved.size)) await this.sweep(pointer.files);
  }

  private sweep(keep: readonly string[]): Promise<void> {
    return this.folder.sweep((name) => /\.(bundle|catalog)$/.test(name) && !keep.includes(name));
  }
}
