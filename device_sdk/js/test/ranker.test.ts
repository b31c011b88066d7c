/** What the conformance cases do not reach: JavaScript's own ways to go wrong, and the shape of the results. */

import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { Bundle } from "../src/bundle.js";
import type { Event } from "../src/event.js";
import { MODES } from "../src/modes.js";
import { Ranker } from "../src/ranker.js";
import { checkedMute } from "../src/ranking/conditions.js";
import { HistoryBuilder } from "../src/ranking/history.js";
import { best, OUT } from "../src/ranking/order.js";
import { splitPageId } from "../src/ranking/pinning.js";
import { Random } from "../src/splitmix.js";

const bundle = await Bundle.load(
  readFileSync(new URL("../../../tests/released/format-1/model.bundle", import.meta.url)),
);
const ranker = new Ranker(bundle);
const all = bundle.itemIds;
const [tag] = bundle.contents.catalog.tags[0];
const likes = all.slice(3, 6).map((itemId) => ({ itemId, action: "like", time: new Date() }));
const ids = (page: readonly { itemId: string }[]) => page.map((item) => item.itemId);

describe("a page", () => {
  const page = ranker.recommend(likes, 10, { mode: "balanced" });

  test("is a real array, with fields of its own", () => {
    expect(Array.isArray(page)).toBe(true);
    expect(structuredClone(page).id).toBe(page.id);
    expect([page.mode, page.bundleId, page.personalized]).toEqual(["balanced", bundle.id, true]);
    expect(page.id).toMatch(/^[0-9a-f]{16}$/);
    expect(ranker.recommend(likes).id).not.toBe(page.id);
    expect(ranker.recommend(likes).slice()).toEqual(page.slice());
  });

  test("keeps its reasons through a spread, JSON and a structured clone", () => {
    const [first] = page;
    for (const copy of [{ ...first }, JSON.parse(JSON.stringify(page))[0], structuredClone(page)[0]]) {
      expect([copy.reason.text, copy.uncertainty]).toEqual([`${first.reason}`, first.uncertainty]);
    }
    expect(first.uncertainty).toBe(ranker.predict(likes, [first])[0].uncertainty);
  });

  test("is not changed by what the app later does to its arguments, nor the ranker by its results", () => {
    const history = likes.map((event) => ({ ...event }));
    const early = ranker.recommend(history);
    for (const event of history) event.action = "view";
    expect(early.map((item) => item.reason)).toEqual(page.map((item) => item.reason));
    (early[0].tags as string[]).length = 0;
    ranker.scores(likes).fill(0);
    ranker.scores([]).fill(0);
    ranker.recommend([], 1, { where: { tags: (tags) => tags.pop() } });
    expect(ranker.recommend(likes).slice()).toEqual(page.slice());
    expect(page[0].tags).not.toEqual([]);
  });

  test("names its pins in its id", () => {
    const pinned = ranker.recommend(likes, 5, {
      pins: new Map([
        [all[50], 3],
        [all[60], 0],
      ]),
    });
    expect([pinned[0].itemId, pinned[3].itemId]).toEqual([all[60], all[50]]);
    expect(splitPageId(pinned)).toEqual([pinned.id.slice(0, 16), [0, 3]]);
    expect(splitPageId(page.id)).toEqual([page.id, []]);
    expect(() => splitPageId([...page] as never)).toThrow(/A copy of a page has no id/);
  });
});

describe("arguments", () => {
  test("may be any collection, a page included", () => {
    const first = ranker.recommend(likes, 5, { mode: "accurate" });
    const next = ids(ranker.recommend(likes, 10, { mode: "accurate" })).slice(5);
    for (const exclude of [first, new Set(ids(first)), ids(first).values()]) {
      expect(ids(ranker.recommend(likes.values(), 5, { mode: "accurate", exclude }))).toEqual(next);
    }
  });

  test("a where may be a Map, and its condition a Set or a function", () => {
    const wanted = all.filter((each) => bundle.item(each)?.tags.includes(tag)).sort();
    for (const where of [
      new Map([["tags", tag]]),
      { tags: new Set([tag]) },
      { tags: (tags: string[]) => tags.includes(tag) },
    ]) {
      expect(ids(ranker.recommend([], all.length, { where })).sort()).toEqual(wanted);
    }
  });

  test("a condition may hold a BigInt, a Date or an absent bound", () => {
    const where = { id: { not: 9007199254740993n }, day: { min: new Date(0), max: undefined }, size: 7n };
    expect(checkedMute(where)).toEqual({
      day: { min: "1970-01-01T00:00:00.000Z" },
      id: { not: ["9007199254740993"] },
      size: [7],
    });
  });

  test("an option that is undefined is not given", () => {
    const options = {
      mode: undefined,
      exclude: undefined,
      pins: undefined,
      reranking: { variety: undefined },
    };
    expect(ranker.recommend(likes, undefined, options).slice()).toEqual(ranker.recommend(likes).slice());
  });

  test("names that every object has are ordinary ids, actions and modes", () => {
    const odd = ["__proto__", "constructor", "toString"];
    expect(ranker.recommend(odd.map((itemId) => ({ itemId, action: itemId }))).personalized).toBe(false);
    expect(ids(ranker.rerank([], [...odd, all[0]]))).toEqual([all[0], ...odd]);
    for (const mode of odd) {
      expect(MODES[mode]).toBeUndefined();
      expect(() => ranker.recommend([], 1, { mode })).toThrow(/there is no mode/);
    }
  });

  test.each<[unknown, RegExp]>([
    [undefined, /a history is an array/],
    ["recipe-1", /a history is an array/],
    [{ itemId: "a" }, /a history is an array/],
    [["recipe-1"], /an event is an object/],
    [[{ item_id: "a" }], /an itemId must be text/],
    [[{ itemId: 7 }], /an itemId must be text/],
    [[{ itemId: "a", action: "" }], /an action must be a name/],
    [[{ itemId: "a", rating: "5" }], /a rating must be a finite number/],
    [[{ itemId: "a", rating: NaN }], /a rating must be a finite number/],
    [[{ itemId: "a", time: Date.now() }], /must be a Date/],
    [[{ itemId: "a", time: "2026-01-01" }], /must be a Date/],
    [[{ itemId: "a", time: new Date("never") }], /valid Date/],
    [[{ itemId: "a", time: new Date(1.7e15) }], /years 1 to 9999/],
    [[{ itemId: "a", tags: "vegan" }], /tags must be an array/],
  ])("the history %j is refused", (history, message) => {
    expect(() => ranker.recommend(history as never)).toThrow(message);
  });

  test.each<[unknown, RegExp]>([
    ["accurate", /the options are an object/],
    [{ filter: {} }, /there is no option "filter"/],
    [{ mode: "adaptive" }, /only a Recommender has/],
    [{ mode: "trending" }, /this bundle lacks/],
    [{ candidates: "recipe-1" }, /candidates must be a collection/],
    [{ exclude: [1] }, /ids in exclude must be text/],
    [{ where: "vegan" }, /where must map/],
    [{ where: [["tags", "vegan"]] }, /where must map/],
    [{ where: { tags: undefined } }, /takes a value or a flat list/],
    [{ where: { tags: /vegan/ } }, /takes a value or a flat list/],
    [{ where: { tags: { not: { min: 1 } } } }, /takes a value or a flat list/],
    [{ where: { tags: { min: "1" } } }, /need a column of numbers or dates/],
    [{ where: { tags: async () => false } }, /must answer at once/],
    [{ where: { tags: { not: () => true } } }, /takes a value or a flat list/],
    [{ where: { tags: { not: /nuts/ } } }, /takes a value or a flat list/],
    [{ where: { tags: Promise.resolve("nuts") } }, /takes a value or a flat list/],
    [{ where: { tags: { not: 2 ** 53 } } }, /too large to be exact/],
    [{ where: { minutes: { min: NaN } } }, /cannot take NaN/],
    [{ where: { minutes: { min: new Date("never") } } }, /takes a value or a flat list/],
    [{ muted: new Map([["tags", "nuts"]]) }, /muted must be a list/],
    [{ muted: [{ tags: () => true }] }, /cannot be a function/],
    [{ where: { constructor: 1 } }, /has no column "constructor"/],
    [{ seed: 0.5 }, /seed must be a whole number/],
    [{ now: Date.now() }, /now must be a Date/],
    [{ reranking: { long_tail: 0 } }, /there is no option "long_tail"/],
    [{ reranking: { caps: 3 } }, /caps must map/],
    [{ again: 1 }, /again must be/],
    [{ pins: ["recipe-1"] }, /pins must map/],
    [{ pins: { "recipe-1": "0" } }, /pins must map/],
    [{ boosts: { tags: 2 } }, /boosts must be pairs/],
    [{ boosts: [{ tags: "a" }, 2] }, /boosts must be pairs/],
    [{ boosts: [[{}, Infinity]] }, /a factor in boosts/],
    [{ promotions: "no" }, /promotions must be true or false/],
  ])("the options %j are refused", (options, message) => {
    expect(() => ranker.recommend([], 5, options as never)).toThrow(message);
  });

  test("the other methods check theirs too", () => {
    for (const k of [1.5, "5", NaN, null, { mode: "accurate" }] as never[]) {
      expect(() => ranker.recommend([], k)).toThrow(/k must be a whole number/);
      expect(() => ranker.ask([], k)).toThrow(/k must be a whole number/);
      expect(() => ranker.similar(all[0], k)).toThrow(/k must be a whole number/);
    }
    expect(() => new Ranker(Promise.resolve(bundle) as never)).toThrow(/await Bundle.load/);
    expect(() => ranker.similar(7 as never)).toThrow(TypeError);
    expect(() => ranker.rerank([], all[0] as never)).toThrow(/itemIds must be a collection/);
    expect(() => ranker.predict([], all[0] as never)).toThrow(/itemIds must be a collection/);
    expect(() => ranker.ask([], 5, { mode: "popular" } as never)).toThrow(/there is no option "mode"/);
  });
});

describe("a history", () => {
  test("may grow, and a wrong event adds nothing", () => {
    const later: Event[] = [
      { itemId: all[3], action: "dislike" },
      { itemId: all[9], rating: 5 },
    ];
    const builder = new HistoryBuilder(bundle, likes);
    expect(() => builder.extend([{ itemId: all[20] }, { itemId: "" }])).toThrow(TypeError);
    builder.extend(later);
    expect(ranker.recommend(builder).slice()).toEqual(ranker.recommend([...likes, ...later]).slice());
  });

  test("is read as its latest thousand entries, and the older ones stay off the page", () => {
    const old = { itemId: all[0], action: "like", time: new Date(0) };
    const gone = Array.from({ length: 1000 }, (_, n) => ({ itemId: `gone ${n}`, tags: [tag] }));
    expect(ranker.scores([...gone, old])).toEqual(ranker.scores(gone));
    expect(ranker.scores([...gone.slice(1), old])).not.toEqual(ranker.scores(gone.slice(1)));
    expect(ids(ranker.recommend([...gone, old], all.length))).not.toContain(all[0]);
  });
});

test("the questions do not depend on what was asked before", () => {
  const whole = ids(new Ranker(bundle).ask([], all.length));
  const skipped: string[] = [];
  while (skipped.length < 30) skipped.push(...ids(ranker.ask([], 3, { exclude: skipped })));
  expect(skipped).toEqual(whole.slice(0, 30));
});

test("best agrees with a full sort, ties and all", () => {
  const random = new Random(1);
  for (let round = 0; round < 200; round++) {
    const scores = Float32Array.from({ length: random.below(80) }, () => [OUT, -1, 0, 2, 3][random.below(5)]);
    const blocked = Uint8Array.from(scores, () => Number(random.below(4) === 0));
    const open = [...scores.keys()].filter((row) => scores[row] > OUT && !blocked[row]);
    const k = random.below(50);
    expect(best(scores, k, blocked)).toEqual(open.sort((a, b) => scores[b] - scores[a]).slice(0, k));
  }
});
