/** The installed release: files named by their hash, and one small pointer that switches between them. */

import { Bundle } from "../bundle.js";
import { BundleError } from "../errors.js";
import { MAX_BUNDLE_BYTES, sha256Hex } from "../format/archive.js";
import { CatalogUpdate, MAX_UPDATE_BYTES } from "../format/catalogUpdate.js";
import { parseContents } from "../format/contents.js";
import { KINDS, kindOf, MAX_LIST_BYTES, type Part, readList, readParts } from "../format/parts.js";
import { IN_PARTS, type ReleaseEntry } from "../format/site.js";
import { demand, isNumber, isText, isTexts, parseJson, toJson } from "../format/text.js";
import { queue } from "../storage.js";
import type { Folder } from "./folder.js";
import type { VerifiedSite } from "./verify.js";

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

interface Pointer {
  readonly release: Release;
  /** The list of parts and then each part or, before format 3, a bundle and its update. */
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
    demand(data.version === POINTER_VERSION && isTexts(files) && files.length, POINTER);
    demand(isText(bundleId) && [number, catalogVersion, +checked, +expires].every(isNumber), POINTER);
    return { release: { number, bundleId, catalogVersion, checked, expires }, files };
  } catch {
    return null;
  }
}

/**
 * The bundle that a release's files make. Throws a BundleError.
 *
 * Each file has matched its hash, and comes after what errors call it, which ends with its kind.
 */
function assemble(files: readonly (readonly [string, Uint8Array])[]): Bundle {
  if (kindOf(files[0][0]) === "parts") return new Bundle(...readParts(files.slice(1)));
  const [[name, packed], changes] = files;
  const [id, contents] = parseContents(packed, name, true);
  if (!changes) return new Bundle(id, contents);
  const update = CatalogUpdate.fromBytes(changes[1], id, changes[0], true);
  return new Bundle(id, update.applied(contents), update.withdrawn);
}

const same = (a: unknown, b: unknown) => JSON.stringify(a) === JSON.stringify(b);

/** Readers need no lock; writers hold the folder's. Its names in the folder start with `prefix`. */
export class Installation {
  /** The installed files that the storage refused, so that the next update need not fetch them again. */
  private unsaved = new Map<string, Uint8Array>();
  private readonly loading = queue();
  private loaded: { readonly files: readonly string[]; readonly bundle: Bundle } | undefined;
  private damaged: Pointer | undefined; // whose files would not load, and are not read again for every page

  constructor(
    private readonly folder: Folder,
    private readonly prefix = "",
  ) {}

  async pointer(): Promise<Pointer | null> {
    return parsePointer(await this.folder.get(this.prefix + POINTER));
  }

  /** As `Updater.current`. */
  current(): Promise<Bundle | null> {
    return this.loading(async () => {
      let pointer = await this.pointer();
      while (pointer && !same(pointer.files, this.loaded?.files) && !same(pointer, this.damaged)) {
        if (await this.load(pointer)) break;
        this.damaged = pointer;
        pointer = await this.pointer(); // a file is also missing when another tab has just switched
      }
      return this.loaded?.bundle ?? null;
    });
  }

  /** Fetches the entry's files that are new, and switches to them. Rejects as `Updater.update` does. */
  async install(site: VerifiedSite, entry: ReleaseEntry, checked: Date): Promise<Bundle> {
    const { number, bundleId, catalogVersion } = entry;
    const files = new Map<string, Uint8Array>();
    const downloaded = new Map<string, Uint8Array>();
    const obtain = async (part: Part) => {
      const found = await this.read(part.file);
      const data = found ?? (await site.download(part));
      if (!found) downloaded.set(part.file, data);
      files.set(part.file, data);
      return data;
    };
    if (entry.format >= IN_PARTS) {
      const list = await obtain(site.target(`${bundleId}.parts`, MAX_LIST_BYTES));
      for (const part of readList(list, `release ${number}'s list`)) await obtain(part);
    } else {
      await obtain(site.target(`${bundleId}.bundle`, MAX_BUNDLE_BYTES));
      if (catalogVersion) await obtain(site.target(`${bundleId}.catalog`, MAX_UPDATE_BYTES));
    }
    const release = { number, bundleId, catalogVersion, checked, expires: site.expires };
    const pointer = { release, files: [...files.keys()] };
    const { loaded } = this;
    const bundle =
      loaded && same(loaded.files, pointer.files)
        ? loaded.bundle
        : assemble([...files].map(([name, data]) => [`release ${number}'s ${name}`, data]));
    if (bundle.id !== bundleId) {
      throw new BundleError(`release ${number} names the bundle ${bundleId}, and holds ${bundle.id}`);
    }
    await this.loading(async () => {
      await this.switchTo(pointer, downloaded);
      this.loaded = { files: pointer.files, bundle };
    });
    return bundle;
  }

  async remove(): Promise<void> {
    if (await this.pointer()) await this.folder.set(this.prefix + POINTER, toJson(null));
    await this.sweep([]);
    [this.loaded, this.unsaved] = [undefined, new Map()];
  }

  private async load({ files }: Pointer): Promise<boolean> {
    const found = await Promise.all(files.map((name) => this.read(name)));
    if (!found.every((data) => data !== undefined)) return false;
    try {
      this.loaded = { files, bundle: assemble(found.map((data, at) => [files[at], data])) };
      return true;
    } catch {
      return false;
    }
  }

  /** The file, if it is there and still has the hash that its name starts with. */
  private async read(name: string): Promise<Uint8Array | undefined> {
    if (this.unsaved.has(name)) return this.unsaved.get(name);
    const data = await this.folder.saved(this.prefix + name);
    return data && name.startsWith(`${sha256Hex(data)}.`) ? data : undefined;
  }

  /** The saved release stays whole and, unless every write succeeds, is the one that a later launch finds. */
  private async switchTo(pointer: Pointer, downloaded: ReadonlyMap<string, Uint8Array>): Promise<void> {
    const old = parsePointer(await this.folder.saved(this.prefix + POINTER));
    // What a killed update left takes room. A pointer that cannot be read may still name those files.
    if (old) await this.sweep([...old.files, ...pointer.files]);
    const unsaved = new Map<string, Uint8Array>();
    for (const name of pointer.files) {
      const data = downloaded.get(name) ?? this.unsaved.get(name);
      if (data && !(await this.folder.save(this.prefix + name, data))) unsaved.set(name, data);
    }
    this.unsaved = unsaved;
    const saved = await this.folder.set(this.prefix + POINTER, pointerBytes(pointer), !unsaved.size);
    if (saved) await this.sweep(pointer.files);
  }

  private sweep(keep: readonly string[]): Promise<void> {
    const own = new RegExp(`^${this.prefix}[^/]*\\.(${KINDS}|parts|bundle|catalog)$`);
    return this.folder.sweep((name) => own.test(name) && !keep.includes(name.slice(this.prefix.length)));
  }
}
