// Steps 2 and 3 of docs/spec/ranking.md: a relevance for every item in the catalog.
import * as ort from "onnxruntime-web";
import { likeLevel, recent } from "./history.mjs";

ort.env.wasm.numThreads = 1;

const sum = (list, value) => list.reduce((total, x) => total + value(x), 0);
const floats = (list) => new ort.Tensor("float32", Float32Array.from(list));
const integers = (list) => new ort.Tensor("int64", BigInt64Array.from(list, BigInt));

function networkInputs({ manifest, tags }, entries) {
  const poor = (entry) => entry.level < Math.min(0.3, likeLevel(manifest.feedback));
  const known = entries.filter((entry) => entry.row !== undefined);
  const share = sum(known.filter(poor), (entry) => entry.weight) / (sum(known, (entry) => entry.weight) || 1);
  const inputs = entries.flatMap((entry) => {
    const aversion = !poor(entry) ? 0 : entry.rating === null ? 1 : share ** 4;
    const indices = [...new Set(entry.tags)].map((tag) => tags.indexOf(tag)).filter((i) => i >= 0);
    const rows = entry.row < manifest.learned ? [entry.row] : indices.map((i) => manifest.learned + 1 + i);
    return rows.map((row) => ({ row, level: entry.level, weight: entry.weight / rows.length, aversion }));
  });
  return {
    rows: integers(inputs.map((input) => input.row)),
    levels: floats(inputs.map((input) => input.level)),
    weights: floats(inputs.map((input) => input.weight)),
    aversion: floats(inputs.map((input) => input.aversion)),
    wanted: integers([0]),
    wanted_relevance: floats([0]),
  };
}

/** Scales a sparse vector, given as [tag, value] pairs, to length 1. */
function unit(pairs) {
  const length = Math.sqrt(sum(pairs, ([, value]) => value ** 2));
  return length > 1e-9 ? pairs.map(([tag, value]) => [tag, value / length]) : [];
}

/** Returns a function from entries to every item's match with their tag profile. */
function tagMatcher(catalog) {
  const counts = new Map();
  for (const tags of catalog.tags)
    for (const tag of new Set(tags)) counts.set(tag, (counts.get(tag) ?? 0) + 1);
  const rarity = (tag) => Math.log1p(catalog.ids.length / counts.get(tag));
  const vector = (tags) => unit([...new Set(tags)].filter((t) => counts.has(t)).map((t) => [t, rarity(t)]));
  const items = catalog.tags.map(vector);

  return (entries) => {
    const total = new Map();
    for (const { tags, level, weight, liked } of entries) {
      const pull = liked ? weight : weight * Math.min(2 * level - 1, 0);
      for (const [tag, value] of vector(tags)) total.set(tag, (total.get(tag) ?? 0) + pull * value);
    }
    const profile = new Map(unit([...total]));
    return items.map((item) => sum(item, ([tag, value]) => value * (profile.get(tag) ?? 0)));
  };
}

/** Returns an async function from a history's entries to the relevance of each catalog row. */
export async function loadScorer(bundle) {
  const { manifest, catalog, tables, model } = bundle;
  const matches = tagMatcher(catalog);
  if (manifest.scorer === "none") throw new Error("this example does not rank a bundle of imported lists");
  if (manifest.scorer === "tags") {
    return async (entries) =>
      matches(recent(entries)).map((m, row) => 0.01 * tables.quality.values[row] + 4 * m);
  }

  const session = await ort.InferenceSession.create(model, { executionProviders: ["wasm"] });
  const weights = {};
  for (const name of session.inputNames.filter((name) => name in tables)) {
    weights[name] = new ort.Tensor("float32", tables[name].values, tables[name].shape);
  }

  return async (entries) => {
    const read = recent(entries);
    const { relevance } = await session.run({ ...weights, ...networkInputs(bundle, read) }, ["relevance"]);
    const learned = relevance.data.subarray(0, manifest.learned);
    const mean = sum(learned, (x) => x) / learned.length;
    const span = Math.max(learned.reduce((a, b) => Math.max(a, b)) - mean, 1);
    const byTags = (m) => mean + span * (0.8 * (m > 0 ? Math.sqrt(m) : m) - 0.25);
    return matches(read).map((m, row) => learned[row] ?? byTags(m));
  };
}
