/**
 * Compares each answer of the scorer interface with Python's, as tests/javascript/probe.py wrote them down.
 * A page shows only the top of these, so a conformance case may pass over a fault that this finds.
 */

import { Catalog } from "../../src/format/catalog.js";
import { contentsOf } from "../../src/format/contents.js";
import { Table } from "../../src/format/tables.js";
import { Trends } from "../../src/format/trends.js";
import type { History } from "../../src/scorers/interface.js";
import { createScorer } from "../../src/scorers/kinds.js";
import { Mixture } from "../../src/scorers/mixture.js";
import { isTerm, MARK, words } from "../../src/scorers/words.js";
import { type Json, near, type Part } from "../conformance/part.js";

const TOLERANCE = 1e-4; // of the largest number in an answer, or of 1

function historyFrom(given: Json): History {
  const times = (values: (number | null)[]) => Float64Array.from(values, (time) => time ?? Number.NaN);
  return {
    rows: new Int32Array(given.rows),
    levels: new Float32Array(given.levels),
    weights: new Float32Array(given.weights),
    rated: new Uint8Array(given.rated),
    times: times(given.times),
    remembered: new Map(given.remembered),
    eventEntries: new Int32Array(given.event_entries),
    eventWeights: new Float64Array(given.event_weights),
    eventTimes: times(given.event_times),
    now: given.now,
  };
}

export const scorer: Part = (probe, { bundle, check }) => {
  const compare = (what: string, wanted: Json[], got: Iterable<Json>) => {
    const numbers: number[] = wanted.flat();
    const flat = Array.from(got).flatMap((each) =>
      typeof each === "number" ? each : Array.from<number>(each),
    );
    const largest = numbers.reduce((most, each) => Math.max(most, Math.abs(each)), 1);
    check(near(numbers, flat, TOLERANCE * largest), what);
  };
  for (const [text, wanted] of probe.words) {
    check(
      `${words(text)
        .filter(isTerm)
        .map((word) => MARK + word)}` === `${wanted}`,
      `the words of ${text}`,
    );
  }

  const { trends, rows } = probe;
  const contents = contentsOf({
    ...bundle.contents.fields,
    catalog: Catalog.fromJson(probe.catalog),
    trends:
      trends &&
      new Trends(trends.as_of, trends.half_life, new Table(new Float32Array(trends.counts), trends.shape)),
  });
  const model = createScorer(contents);
  const mixture = contents.accounts.length ? new Mixture(contents.accounts, contents.popularity) : undefined;
  const likeness = model.likeness(rows);
  compare("likeness", probe.likeness, rows.map(likeness));
  for (const { name, history: given, asked, ...wanted } of probe.cases) {
    const history = historyFrom(given);
    const profile = model.profile(history);
    check(profile.personalized === wanted.personalized, `${name}: personalized`);
    compare(`${name}: relevance`, wanted.relevance, profile.relevance);
    compare(
      `${name}: calibrated`,
      wanted.calibrated,
      profile.calibrated(new Uint8Array(contents.catalog.length)),
    );
    compare(`${name}: similarity`, wanted.similarity, profile.similarity());
    compare(`${name}: predictions`, wanted.predictions, profile.predict([-1, ...asked]));
    const causes = asked.map((row: number) => [profile.cause(row)?.kind, profile.cause(row)?.entry]);
    check(`${causes}` === `${wanted.causes}`, `${name}: causes`);
    if (!mixture) continue;
    const weights = mixture.weightsFor(history, contents);
    compare(`${name}: the accounts' weights`, wanted.weights, weights);
    compare(`${name}: the accounts' scores`, wanted.mixed, mixture.scores(weights)[1]);
    const favourers = asked.map((row: number) => mixture.favourer(weights, row));
    check(`${favourers}` === `${wanted.favourers}`, `${name}: favourers`);
  }
};
