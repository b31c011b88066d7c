// Opens a format 1 bundle, as docs/spec/bundle.md describes. `tacitrec publish` puts a format 1 rendering of
// each newer bundle on the site, and docs/spec/conformance.md says how to find it.
//
// This checks the bundle's hashes, which detect damage, but not the site's signature, which alone says who
// made it. Of the other refusals on that page it leaves out the checks of the graph and of the tables'
// sizes and values. So give it only a bundle that you trust, such as one shipped inside your app.
import { createHash } from "node:crypto";
import { unzipSync } from "fflate";

const FORMAT = 1;
const VERSION = "0.1.0";
const MIB = 2 ** 20;

const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");

function unpack(file) {
  let room = Math.min(1024 * MIB, 16 * MIB + 200 * file.length);
  const names = new Set();
  const filter = ({ name, originalSize }) => {
    if (names.has(name) || !/^[a-z0-9_]+\.(bin|json|npy|onnx)$/.test(name)) {
      throw new Error(`bad or repeated name ${JSON.stringify(name)}`);
    }
    room -= originalSize;
    if (names.add(name).size > 256 || room < 0) throw new Error("past the size limits");
    return true;
  };
  try {
    return unzipSync(file, { filter });
  } catch (error) {
    throw new Error(`the bundle cannot be unpacked: ${error.message}`);
  }
}

function half(bits) {
  const exponent = (bits >> 10) & 31;
  const fraction = (bits & 1023) / 1024;
  const size = exponent === 0 ? fraction * 2 ** -14 : (1 + fraction) * 2 ** (exponent - 15);
  return bits >> 15 ? -size : size;
}

function readTable(bytes, { dtype, shape, scale }) {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const start = 10 + view.getUint16(8, true);
  const stored = {
    "|i1": (i) => view.getInt8(start + i),
    "<f2": (i) => half(view.getUint16(start + 2 * i, true)),
    "<f4": (i) => view.getFloat32(start + 4 * i, true),
  }[dtype];
  const values = new Float32Array(shape.reduce((a, b) => a * b, 1));
  return { shape, values: values.map((_, i) => stored(i) * Math.fround(scale)) };
}

/** Reads a bundle from the bytes of its file. Throws if it is damaged or too new. */
export function openBundle(file) {
  const members = unpack(file);
  const json = (name) => {
    try {
      return JSON.parse(new TextDecoder().decode(members[name]));
    } catch {
      throw new Error(`the bundle is damaged: ${name} is missing or is not JSON`);
    }
  };

  const manifest = json("manifest.json");
  const { format, lowest_sdk: sdk, scorer } = manifest;
  const needsNewer = format > FORMAT || VERSION.localeCompare(sdk, "en", { numeric: true }) < 0;
  if (needsNewer || !["metacf", "tags", "none"].includes(scorer)) {
    throw new Error(`the bundle is newer than this reader: format ${format}, SDK ${sdk}, scorer ${scorer}`);
  }
  for (const name of Object.keys({ ...members, ...manifest.sha256 })) {
    if (name !== "manifest.json" && !(members[name] && sha256(members[name]) === manifest.sha256[name])) {
      throw new Error(`the bundle is damaged: ${name} does not match the manifest`);
    }
  }

  const catalog = json("catalog.json");
  const tables = Object.entries(manifest.tables).map(([name, t]) => [
    name,
    readTable(members[`${name}.npy`], t),
  ]);
  return {
    id: sha256(members["manifest.json"]).slice(0, 16),
    manifest,
    catalog,
    rowOf: new Map(catalog.ids.map((id, row) => [id, row])),
    tags: json("tags.json"),
    tables: Object.fromEntries(tables),
    model: members["model.onnx"],
  };
}
