// Checks this port against the `scores` and the `accurate` pages of a file from `tacitrec conformance`.
//
//   npm ci --prefix examples/node --ignore-scripts
//   node examples/node/check.mjs model.bundle cases.json
import { readFileSync } from "node:fs";
import { openBundle } from "./bundle.mjs";
import { readHistory } from "./history.mjs";
import { allowedRows, best } from "./page.mjs";
import { loadScorer } from "./relevance.mjs";

function* pageDifferences(page, ids, scores, close) {
  if (ids.length !== page.item_ids.length) {
    yield `${ids.length} items, expected ${page.item_ids.length}`;
    return;
  }
  for (const [i, id] of ids.entries()) {
    // Rounding may swap near ties, or bring in an unlisted item that ties with the last one.
    const listed = page.scores[page.item_ids.indexOf(id)] ?? page.scores.at(-1);
    if (!close(scores[i], page.scores[i]) || !close(listed, page.scores[i])) {
      yield `position ${i} is ${id} at ${scores[i]}, expected ${page.item_ids[i]} at ${page.scores[i]}`;
    }
  }
}

function readCases(path, bundle) {
  let file;
  try {
    file = JSON.parse(readFileSync(path, "utf8"));
  } catch (error) {
    throw new Error(`cannot read the case file: ${error.message}`);
  }
  if (file?.format !== 1 || !file.cases?.length) throw new Error(`${path} has no cases of format 1`);
  if (file.bundle_id !== bundle.id)
    throw new Error(`the cases are for bundle ${file.bundle_id}, not ${bundle.id}`);
  return file;
}

async function check(bundlePath, casesPath) {
  const bundle = openBundle(readFileSync(bundlePath));
  const { cases, now, tolerances } = readCases(casesPath, bundle);
  const score = await loadScorer(bundle);
  const differences = [];
  const checked = { scores: 0, pages: 0 };

  for (const { name, history, scores, pages } of cases) {
    const entries = readHistory(bundle, history, now);
    const relevance = await score(entries);
    const close = (a, b) => Math.abs(a - b) <= tolerances.score * scores.range;

    for (const [i, id] of scores.item_ids.entries()) {
      const [got, expected] = [relevance[bundle.rowOf.get(id)], scores.values[i]];
      if (!close(got, expected)) differences.push(`${name}: ${id} scores ${got}, expected ${expected}`);
      checked.scores++;
    }
    for (const [i, page] of pages.entries()) {
      if (page.mode !== "accurate") continue;
      const rows = best(allowedRows(bundle, entries, now, page), relevance, page.k);
      const [ids, got] = [bundle.catalog.ids, relevance].map((column) => rows.map((row) => column[row]));
      for (const text of pageDifferences(page, ids, got, close))
        differences.push(`${name}, page ${i}: ${text}`);
      checked.pages++;
    }
  }

  const summary = `${cases.length} cases match: ${checked.scores} scores and ${checked.pages} accurate pages`;
  console.log(differences.length ? differences.join("\n") : summary);
  return differences.length ? 1 : 0;
}

try {
  if (process.argv.length !== 4) throw new Error("usage: node check.mjs BUNDLE CASES");
  process.exitCode = await check(process.argv[2], process.argv[3]);
} catch (error) {
  console.error(`error: ${error.message}`);
  process.exitCode = 1;
}
