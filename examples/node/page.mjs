// Steps 4 and 5 of docs/spec/ranking.md: the filters, and the `accurate` page.
import { DAY } from "./history.mjs";

/** A boolean counts as the number 0 or 1. */
const plain = (value) => (typeof value === "boolean" ? Number(value) : value);

const lower = (value) => (typeof value === "string" ? value.toLowerCase() : value);

function cellValues(cell) {
  if (Array.isArray(cell)) return cell;
  if (typeof cell !== "string" || !cell.includes("|")) return [cell];
  return [cell, ...cell.split("|").map((part) => part.trim())];
}

/** A wanted value, and the number that it stands for if it is text. */
function meanings(value) {
  if (typeof value !== "string") return [plain(value)];
  if (/^-?\d+(\.\d+)?$/.test(value)) return [value, Number(value)];
  if (/^(true|yes|y)$/i.test(value)) return [value, 1];
  if (/^(false|no|n)$/i.test(value)) return [value, 0];
  return [value];
}

function passes(cell, condition) {
  if (condition === null || typeof condition !== "object" || Array.isArray(condition)) {
    const wanted = [condition].flat().flatMap(meanings).map(lower);
    return cellValues(cell).some((value) => wanted.includes(lower(value)));
  }
  return Object.entries(condition).every(([key, value]) => {
    if (key === "not") return !passes(cell, value);
    if (key !== "min" && key !== "max") throw new Error(`unknown condition ${JSON.stringify(key)}`);
    return typeof cell === "number" && (key === "min" ? cell >= value : cell <= value);
  });
}

/** The rows that pass every filter, in catalog order. */
export function allowedRows({ manifest, catalog }, entries, now, { candidates, exclude, where }) {
  const wait = manifest.settings.repeat_after_days;
  const mayRepeat = ({ liked, time }) =>
    wait !== null && liked && (time === null || Math.max(now - time, 0) >= wait * DAY);
  const seen = new Set(entries.filter((entry) => !mayRepeat(entry)).map((entry) => entry.row));
  const offered = new Set(candidates ?? catalog.ids);
  for (const id of exclude ?? []) offered.delete(id);

  const columns = new Map(Object.entries({ ...catalog.columns, tags: catalog.tags }));
  let rows = [...catalog.ids.keys()].filter(
    (row) => !seen.has(row) && offered.has(catalog.ids[row]) && (catalog.expires[row] ?? Infinity) > now,
  );
  for (const [name, condition] of Object.entries(where ?? {})) {
    if (!columns.has(name)) throw new Error(`the catalog has no column ${JSON.stringify(name)}`);
    rows = rows.filter((row) => passes(plain(columns.get(name)[row]), condition));
  }
  return rows;
}

/** The k rows with the highest scores. The earlier row wins a tie. */
export const best = (rows, scores, k) => [...rows].sort((a, b) => scores[b] - scores[a] || a - b).slice(0, k);
