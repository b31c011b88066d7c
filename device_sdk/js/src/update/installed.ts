/** The installed release: files named by their hash, and one small pointer that switches between them. */

import { Bundle } from "../bundle.js";
import { BundleError } from "../errors.js";
import { type Archive, MAX_BUNDLE_BYTES, reading, sha256Hex, unpack } from "../format/archive.js";
import { CatalogUpdate, MAX_UPDATE_BYTES } from "../format/catalogUpdate.js";
import { parseContents } from "../format/contents.js";
import { KINDS, kindOf, MAX_LIST_BYTES, type Part, readList, readParts } from "../format/parts.js";
import { IN_PARTS, type ReleaseEntry } from "../format/site.js";
import { demand, isNumber, isText, isTexts, parseJson, toJson } from "../format/text.js";
import { queue } from "../storage.js";
import type { Folder } from "./folder.js";
import { restoreIndex, storedIndex } from "./indexed.js";
import { fromStored, toStored } from "./unpacked.js";
import type { VerifiedSite } from "./verify.js";

const POINTER = "installed.json";
const POINTER_VERSION = 1;
const INDEX = "terms.index";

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

interface Loaded {
  readonly files: readonly string[];
  readonly bundle: Bundle;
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

/** An installed file: a part's archive, or the bytes of a list of parts, an older bundle or its update. */
type File = Archive | Uint8Array;

const isPart = (name: string) => KINDS.includes(kindOf(name));

/**
 * The bundle that a release's files make. Throws a BundleError.
 *
 * Each file has matched its hash, and comes after what errors call it, which ends with its kind.
 */
function assemble(files: readonly (readonly [string, File])[]): Bundle {
  if (kindOf(files[0][0]) === "parts") return new Bundle(...readParts(files.slice(1) as [string, Archive][]));
  const [[name, packed], changes] = files as [string, Uint8Array][];
  const [id, contents] = parseContents(packed, name, true);
  if (!changes) return new Bundle(id, contents);
  const update = CatalogUpdate.fromBytes(changes[1], id, changes[0], true);
  return new Bundle(id, update.applied(contents), update.withdrawn);
}

const same = (a: unknown, b: unknown) => JSON.stringify(a) === JSON.stringify(b);

/** Readers need no lock; writers hold the folder's. Its names in the folder start with `prefix`. */
export class Installation {
  /** The installed files that the storage refused, so that the next update need not fetch them again. */
  private unsaved = new Map<string, File>();
  private readonly loading = queue();
  private loaded: Loaded | undefined;
  /** The bundle whose term index the storage has. */
  private indexed: Bundle | undefined;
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
    const release = { number, bundleId, catalogVersion, checked, expires: site.expires };
    const inParts = entry.format >= IN_PARTS;
    const targets = [
      site.target(`${bundleId}.${inParts ? "parts" : "bundle"}`, inParts ? MAX_LIST_BYTES : MAX_BUNDLE_BYTES),
    ];
    if (!inParts && catalogVersion) targets.push(site.target(`${bundleId}.catalog`, MAX_UPDATE_BYTES));
    const downloaded = new Map<string, File>();
    const { files, bundle } =
      (await this.stillLoaded(targets)) ?? (await this.obtain(site, targets, number, downloaded));
    const pointer = { release, files };
    if (bundle.id !== bundleId) {
      throw new BundleError(`release ${number} names the bundle ${bundleId}, and holds ${bundle.id}`);
    }
    await this.loading(async () => {
      await this.switchTo(pointer, downloaded);
      this.loaded = { files: pointer.files, bundle };
    });
    if (this.indexed !== bundle && !this.unsaved.size) {
      const index = storedIndex(files, bundle.contents.catalog);
      if (await this.folder.offer(this.prefix + INDEX, index)) this.indexed = bundle;
    }
    return bundle;
  }

  async remove(): Promise<void> {
    if (await this.pointer()) await this.folder.set(this.prefix + POINTER, toJson(null));
    await this.sweep([]);
    [this.loaded, this.indexed, this.unsaved] = [undefined, undefined, new Map()];
  }

  /** The release in memory, if these signed files make it and the storage still has all of its files. */
  private async stillLoaded(targets: readonly Part[]): Promise<Loaded | undefined> {
    const { loaded } = this;
    if (
      !loaded ||
      !same(
        loaded.files.filter((name) => !isPart(name)),
        targets.map(({ file }) => file),
      )
    )
      return;
    const saved = await this.folder.names();
    return loaded.files.every((name) => this.unsaved.has(name) || saved.includes(this.prefix + name))
      ? loaded
      : undefined;
  }

  /** Reads or downloads the targets and the parts that they list. What is new goes into `downloaded`. */
  private async obtain(
    site: VerifiedSite,
    targets: readonly Part[],
    number: number,
    downloaded: Map<string, File>,
  ): Promise<Loaded> {
    const wanted = [...targets];
    const found: [string, File][] = [];
    for (let at = 0; at < wanted.length; at++) {
      const name = wanted[at].file;
      const label = `release ${number}'s ${name}`;
      let file = await this.read(name);
      if (!file) {
        const data = await site.download(wanted[at]);
        file = isPart(name) ? reading(label, "a part of a release", () => unpack(data, true)) : data;
        downloaded.set(name, file);
      }
      if (kindOf(name) === "parts") wanted.push(...readList(file as Uint8Array, label));
      found.push([label, file]);
    }
    const files = wanted.map(({ file }) => file);
    return this.loaded && same(this.loaded.files, files) ? this.loaded : { files, bundle: assemble(found) };
  }

  private async load({ files }: Pointer): Promise<boolean> {
    const found = await Promise.all(files.map((name) => this.read(name)));
    if (!found.every((file) => file !== undefined)) return false;
    const index = await this.folder.saved(this.prefix + INDEX);
    try {
      const bundle = assemble(found.map((file, at) => [files[at], file]));
      if (restoreIndex(files, bundle.contents.catalog, index)) this.indexed = bundle;
      this.loaded = { files, bundle };
      return true;
    } catch {
      return false;
    }
  }

  /** The file, if it is there and is undamaged. */
  private async read(name: string): Promise<File | undefined> {
    if (this.unsaved.has(name)) return this.unsaved.get(name);
    const data = await this.folder.saved(this.prefix + name);
    if (!data || !isPart(name)) return data && name.startsWith(`${sha256Hex(data)}.`) ? data : undefined;
    try {
      return fromStored(name, data);
    } catch {
      return undefined;
    }
  }

  /** The saved release stays whole and, unless every write succeeds, is the one that a later launch finds. */
  private async switchTo(pointer: Pointer, downloaded: ReadonlyMap<string, File>): Promise<void> {
    const old = parsePointer(await this.folder.saved(this.prefix + POINTER));
    const index = same(old?.files, pointer.files) ? [INDEX] : []; // Another release's makes room for this one.
    // What a killed update left takes room. A pointer that cannot be read may still name those files.
    if (old) await this.sweep([...old.files, ...pointer.files, ...index]);
    const unsaved = new Map<string, File>();
    for (const name of pointer.files) {
      const file = downloaded.get(name) ?? this.unsaved.get(name);
      if (!file) continue;
      const value = "member" in file ? toStored(name, file) : file;
      if (!(await this.folder.save(this.prefix + name, value))) unsaved.set(name, file);
    }
    this.unsaved = unsaved;
    const saved = await this.folder.set(this.prefix + POINTER, pointerBytes(pointer), !unsaved.size);
    if (saved) await this.sweep([...pointer.files, ...index]);
  }

  private sweep(keep: readonly string[]): Promise<void> {
    const own = new RegExp(`^${this.prefix}[^/]*\\.(${KINDS.join("|")}|parts|bundle|catalog|index)$`);
    return this.folder.sweep((name) => own.test(name) && !keep.includes(name.slice(this.prefix.length)));
  }
}
