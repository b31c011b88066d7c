/** The parts `multileaving` and `adaptive`. docs/spec/conformance.md has their shapes. */

import { memoryStorage } from "../../src/adapters/memory.js";
import { compare, credit, multileave, weightedPreferences } from "../../src/multileave/multileave.js";
import type { Page } from "../../src/page.js";
import { Recommender } from "../../src/recommender.js";
import { Random } from "../../src/splitmix.js";
import { equal } from "./files.js";
import { type Json, near, type Part } from "./part.js";

const WEIGHT_TOLERANCE = 1e-4;

export const multileaving: Part = (cases, { file, check }) => {
  for (const [number, { rankings, k, seed, clicked, seen, ...wanted }] of cases.entries()) {
    const random = new Random(seed);
    const shown = multileave(rankings, k, (count) => random.below(count));
    const comparison = compare(rankings, shown);
    const credits = credit(comparison.ranks, weightedPreferences(comparison, clicked, seen));
    const passed = equal(shown, wanted.shown) && near(wanted.credits, credits, file.tolerances.credit);
    check(passed, `multileaving case ${number} differs`);
  }
};

/** Makes one call, and says whether its answer is right. `pages` are by the number of their step. */
async function passes(rec: Recommender, step: Json, number: number, pages: Page[]): Promise<boolean> {
  const { call, answer, arguments: given } = step;
  const page = pages[given.page];
  switch (call) {
    case "recommend": {
      const { k, reranking, ...options } = given;
      if (reranking) options.reranking = { longTail: reranking.long_tail, caps: reranking.caps };
      const ours = await rec.recommend(k, options);
      pages[number] = ours;
      const [itemIds, scores] = [ours.map((item) => item.itemId), ours.map((item) => item.score)];
      const reasons = ours.map(({ reason }) => [reason.kind, reason.text, reason.itemId, reason.account]);
      const wanted = [answer.mode, answer.personalized, answer.item_ids, answer.reasons];
      return (
        equal(wanted, [ours.mode, ours.personalized, itemIds, reasons]) &&
        near(answer.scores, scores, answer.tolerance)
      );
    }
    case "weights":
      return Object.entries(await rec.weights()).every(([kind, ours]) => {
        if (kind === "close") return `${[...ours].sort()}` === `${[...answer.close].sort()}`;
        const wanted = Object.keys(ours).map((name) => answer[kind][name]);
        const complete = wanted.length === Object.keys(answer[kind]).length;
        return complete && near(wanted, Object.values(ours), WEIGHT_TOLERANCE);
      });
    case "export": {
      const ours = JSON.parse(await rec.export());
      for (const [place, each] of ours.pages.entries()) each.page_id = String(place);
      for (const [place, each] of ours.events.entries()) each.id = place.toString(16).padStart(16, "0");
      delete ours.erased;
      return equal(ours, answer);
    }
    case "import_history":
      return answer === (await rec.importHistory(given.exported));
    case "record":
      await rec.record(given.item_id, given.action, { rating: given.rating, page });
      return true;
    case "shown":
      await rec.shown(page, given.upto);
      return true;
    case "forget":
      await rec.forget(given.item_id);
      return true;
    case "personalize":
      await rec.personalize(given.on);
      return true;
    default:
      return false;
  }
}

export const adaptive: Part = async (users, { bundle, check }) => {
  for (const { name, rankers, steps } of users) {
    let time = steps[0].time;
    const rec = await Recommender.open({
      storage: memoryStorage(),
      fallbackBundle: bundle,
      rankers: Object.fromEntries(Object.keys(rankers).map((own) => [own, () => rankers[own]])),
      clock: () => new Date(time * 1000),
    });
    const pages: Page[] = [];
    for (const [number, step] of steps.entries()) {
      time = step.time;
      const passed = await passes(rec, step, number, pages);
      check(passed, `${name}: step ${number}, ${step.call}, differs`);
      if (!passed) break; // the later steps build on it
    }
    await rec.close();
  }
};
