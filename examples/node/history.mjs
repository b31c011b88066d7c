// Step 1 of docs/spec/ranking.md: from events to one weighted entry for each item.

export const DAY = 86400;
const ACTIONS = { view: 0.3, click: 1, like: 1.5, purchase: 2, dislike: -1.5 };

const clip = (x, low, high) => Math.min(Math.max(x, low), high);

export const likeLevel = ({ like, low, high }) => (like - low) / (high - low) - 1e-6;

function levelAndWeight(action, rating, feedback) {
  const { kind, low, high, typical_count: typical, actions } = feedback;
  const clickLevel = Math.min(1, likeLevel(feedback) + 0.05);
  if (rating !== null && kind === "counts") {
    return [clickLevel, clip(Math.log1p(Math.max(rating, 0)) / Math.log1p(typical), 0.25, 2)];
  }
  if (rating !== null) return [clip((rating - low) / (high - low), 0, 1), 1];
  const named = Object.entries({ ...ACTIONS, ...actions });
  const byCase = new Map(named.map(([name, each]) => [name.toLowerCase(), each]));
  const weight = new Map(named).get(action) ?? byCase.get(action.toLowerCase()) ?? 0;
  return weight < 0 ? [0, -weight] : [weight > 1 ? 1 : clickLevel, weight];
}

function merge(held, next) {
  const swap = next.time !== null && held.time !== null && next.time < held.time;
  const [earlier, later] = swap ? [next, held] : [held, next];
  const glance = later.rating === null && later.level > 0 && later.weight <= 1;
  const opinion = earlier.rating !== null || earlier.level === 0 || earlier.weight > later.weight;
  return { ...(glance && opinion ? earlier : later), time: later.time ?? earlier.time };
}

/** The entries in order of first appearance. `row` is undefined for an item that the catalog lacks. */
export function readHistory({ manifest, catalog, rowOf }, events, now) {
  const { feedback, settings } = manifest;
  const held = new Map();
  for (const { item_id: id, action, rating = null, time = null, tags = [] } of events) {
    const [level, weight] = levelAndWeight(action, rating, feedback);
    const row = rowOf.get(id);
    const entry = { row, level, weight, rating, time, tags: catalog.tags[row] ?? tags };
    held.set(id, held.has(id) ? merge(held.get(id), entry) : entry);
  }

  const entries = [...held.values()];
  const end = Math.min(
    now,
    entries.reduce((t, entry) => Math.max(t, entry.time ?? t), -Infinity),
  );
  return entries.map((entry) => {
    const days = entry.time === null ? 0 : Math.max(end - entry.time, 0) / DAY;
    const weight = entry.weight * (0.03 + 0.97 * 2 ** (-days / settings.half_life_days));
    return { ...entry, weight, liked: entry.level >= likeLevel(feedback) };
  });
}

/** The entries that scoring reads. The sort is stable, so first appearance settles equal times. */
export function recent(entries) {
  const time = (entry) => entry.time ?? Number.MAX_VALUE;
  return [...entries].sort((a, b) => time(a) - time(b)).slice(-1000);
}
