/** The parts `cases`, `calls` and `random`. docs/spec/conformance.md has the rules. */

import { hexToBytes } from "@noble/hashes/utils.js";
import { Bundle } from "../../src/bundle.js";
import type { Event } from "../../src/event.js";
import { CatalogUpdate } from "../../src/format/catalogUpdate.js";
import { type Page, Reason } from "../../src/page.js";
import { Ranker } from "../../src/ranker.js";
import { checkedMute } from "../../src/ranking/conditions.js";
import { Random } from "../../src/splitmix.js";
import { type Json, near, type Part } from "./part.js";

const date = (seconds: number) => new Date(Math.round(seconds * 1000));

/** A history as a case file holds it. */
export function eventsOf(history: Json[]): Event[] {
  return history.map(({ item_id, time, ...rest }) => ({
    itemId: item_id,
    time: time === null ? null : date(time),
    ...rest,
  }));
}

function rerankingOf(given: Json): Json {
  const { long_tail, ...rest } = given ?? {};
  return { ...rest, longTail: long_tail };
}

/** Items whose scores are as good as tied may change places. */
function samePage(wanted: Json, page: Page, tolerance: number): boolean {
  const { scores, item_ids: ids } = wanted;
  const listed = page.map((item) => scores.slice(ids.indexOf(item.itemId))[0]); // one that was cut off counts as the last
  return (
    new Set(page.map((item) => item.itemId)).size === page.length &&
    near(
      scores,
      page.map((item) => item.score),
      tolerance,
    ) &&
    near(scores, listed, tolerance)
  );
}

export const cases: Part = (all, { bundle, file, check }) => {
  const ranker = new Ranker(bundle);
  const now = date(file.now);
  const { score, prediction } = file.tolerances;
  const span = bundle.contents.feedback.high - bundle.contents.feedback.low;
  for (const { name, history, scores, predictions, pages } of all) {
    const events = eventsOf(history);
    const relevance = ranker.scores(events, { now });
    const sampled = ranker.model.rows(scores.item_ids).map((row) => relevance[row]);
    check(near(scores.values, sampled, score * scores.range), `${name}: the scores differ`);

    for (const [number, wanted] of pages.entries()) {
      const { k, mode, candidates, exclude, where, reranking } = wanted;
      const page = ranker.recommend(events, k, {
        mode,
        candidates,
        exclude,
        where,
        reranking: rerankingOf(reranking),
        now,
      });
      const size = ["accurate", "balanced"].includes(mode)
        ? scores.range
        : Math.max(0, ...wanted.scores.map(Math.abs));
      check(samePage(wanted, page, score * size), `${name}: page ${number}, ${mode}, differs`);
    }

    const predicted = ranker.predict(
      events,
      predictions.map((each: Json) => each.item_id),
      { now },
    );
    for (const [field, ours, scale] of [
      ["probability", "probability", 1],
      ["uncertainty", "uncertainty", 1],
      ["rating", "rating", span],
      ["rating_sd", "ratingSd", span],
    ] as const) {
      const same = predictions.every(({ [field]: wanted }: Json, n: number) =>
        wanted === null
          ? predicted[n][ours] === null
          : near([wanted], [predicted[n][ours] ?? NaN], prediction * scale),
      );
      check(same, `${name}: the predictions' ${field} differs`);
    }
  }
};

export const calls: Part = (part, { bundle, file, check }) => {
  const update = CatalogUpdate.fromBytes(hexToBytes(part.update), bundle.id, "the cases' update");
  const updated = new Bundle(bundle.id, update.applied(bundle.contents), update.withdrawn);
  const rankers = new Map<string, Ranker>();
  const rankerFor = (call: Json) => {
    const key = `${call.updated} ${call.locale}`;
    if (!rankers.has(key))
      rankers.set(key, new Ranker(call.updated ? updated : bundle, { locale: call.locale }));
    return rankers.get(key) as Ranker;
  };
  check(
    JSON.stringify(Object.entries(part.templates).sort()) ===
      JSON.stringify(Object.entries(Reason.TEMPLATES).sort()),
    "the reasons' templates differ",
  );
  for (const [given, stored] of part.mutes) {
    check(
      JSON.stringify(checkedMute(given)) === JSON.stringify(stored),
      `the mute ${JSON.stringify(given)} differs`,
    );
  }
  const histories = new Map<string, Event[]>(
    file.cases.map((each: Json) => [each.name, eventsOf(each.history)]),
  );
  for (const [number, call] of part.calls.entries()) {
    const page = made(rankerFor(call), call, histories.get(call.history) ?? []);
    const found = difference(call.page, page, file.tolerances.prediction);
    check(!found, `call ${number}, ${call.method}: ${found}`);
  }
};

/** Null if the call is refused. */
function made(ranker: Ranker, call: Json, history: Event[]): Page | null {
  const { k, item_id, item_ids, ...options } = call.arguments;
  options.now = date(options.now);
  if (options.reranking) options.reranking = rerankingOf(options.reranking);
  const methods: Record<string, () => Page> = {
    recommend: () => ranker.recommend(history, k, options),
    ask: () => ranker.ask(history, k, options),
    similar: () => ranker.similar(item_id, k, options),
    rerank: () => ranker.rerank(history, item_ids, options),
  };
  try {
    return methods[call.method]();
  } catch (error) {
    if (!call.page && (error instanceof TypeError || error instanceof RangeError)) return null;
    throw error;
  }
}

function difference(wanted: Json, page: Page | null, tolerance: number): string | undefined {
  if (!wanted || !page) return page ? "it is not refused" : undefined;
  if (page.mode !== wanted.mode || page.personalized !== wanted.personalized) {
    return "the mode differs, or whether it is personalized";
  }
  const moved = wanted.strict && page.some((item, place) => item.itemId !== wanted.item_ids[place]);
  if (moved || !samePage(wanted, page, wanted.tolerance)) return "the items or their scores differ";
  for (const { itemId, title, uncertainty, reason } of page) {
    const place = wanted.item_ids.indexOf(itemId);
    if (place < 0) continue;
    if (wanted.titles && title !== wanted.titles[place]) return "a title differs";
    const [ours, theirs] = [
      [reason.kind, reason.text, reason.itemId, reason.account, reason.template, reason.parts],
      wanted.reasons[place],
    ].map((each) => JSON.stringify(each));
    if (ours !== theirs) return `the reason is ${ours}, and not ${theirs}`;
    if (!near([wanted.uncertainties[place]], [uncertainty], tolerance)) return "an uncertainty differs";
  }
  return undefined;
}

export const random: Part = (all, { check }) => {
  for (const { seed, uniform } of all) {
    const drawn = new Random(seed);
    check(
      uniform.every((each: number) => each === drawn.uniform()),
      `the draws for the seed ${seed} differ`,
    );
  }
};
