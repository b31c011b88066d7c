/** The parts of an experiment that need no site. tests/javascript/test_sharing.py runs whole ones. */

import { expect, test } from "vitest";
import { experimentsOf } from "../src/experiments/experiment.js";
import { randomizedResponse } from "../src/sharing/bits.js";
import { Random } from "../src/splitmix.js";

test("randomized response tells the truth as often as ε says, and tosses a coin for a tie", () => {
  const random = new Random(1);
  const bytes = (count: number) => Uint8Array.from({ length: count }, () => random.below(256));
  const ones = (lead: number) =>
    Array.from({ length: 4000 }).filter(() => randomizedResponse(lead, 2, bytes));
  for (const [lead, share] of [
    [0.5, 0.881],
    [-3, 0.119],
    [0, 0.5],
  ]) {
    expect(Math.abs(ones(lead).length / 4000 - share)).toBeLessThan(0.02);
  }
});

test("an experiment that this version cannot read is passed over", () => {
  const side = { mode: "balanced", reranking: { long_tail: 250 }, bundle_id: null };
  const sound = { name: "x", start: 1, end: 2, until: 3, milli_epsilon: 2000, a: side, b: side, later: 1 };
  const wrong = [
    { name: "a b" },
    { end: 4 },
    { milli_epsilon: 10_001 },
    { a: { ...side, bundle_id: "ab" } },
    { b: { ...side, bundle_id: "../ab" } },
    { b: { ...side, later: 1 } },
    { b: { ...side, reranking: { later: 1 } } },
    { b: { ...side, reranking: { variety: 1001 } } },
  ];
  const read = experimentsOf([null, ...wrong.map((changes) => ({ ...sound, ...changes })), sound]);
  expect(read).toMatchObject([{ name: "x", epsilon: 2, b: { reranking: { longTail: 0.25 } } }]);
});
