/** The "sequence" scorer: a linear recurrent model (Orvieto et al., 2023). */

import type { Contents } from "../../format/contents.js";
import { emptyHistory, type Floats, type History, POPULARITY_DISCOUNT } from "../interface.js";
import { extent, type Shapes } from "../shapes.js";
import { add, clipped, dot, greatest, halved, products, sum, times } from "../vectors.js";
import { MARK } from "../words.js";
import { LearnedProfile, LearnedScorer } from "./learned.js";
import { repeatFeatures, visitsOf } from "./visits.js";

const TERMS = 11; // Four inputs describe the history as a whole, and seven the moment.
const LEADING = 5; // The user's vector starts with a level, and weights for the bias and the three trends.
const [OPINION, MAX_SUMS] = [1, 16]; // In the second sum, each event counts by how it was rated.
const REPEAT_FEATURES = 16;
const GAPS = [60, 3600, 86_400, 2_592_000];
const [RARE_MATCH, NEW_MATCH] = [0.3, 1.35]; // A perfect match of terms adds so many spans.
const RARE_HANDICAP = 3; // A rare item was on offer and hardly chosen, so it starts so far down.
const [UNMATCHED_LEVEL, MATCHED_LEVEL] = [-0.15, 0.95]; // The best new item stands between these spans.

function normalized(vector: Floats): Floats {
  const size = Math.sqrt(dot(vector, vector) / vector.length + 1e-3);
  return vector.map((value) => value / size);
}

export class SequenceScorer extends LearnedScorer {
  /** Three for each item: the logarithm of a count over a 500th of its column's sum. */
  readonly trends = this.logShares();

  static override shapes(contents: Contents): Shapes {
    const [shapes, sums] = [
      LearnedScorer.shapes(contents),
      extent(contents, "decays", 0, OPINION + 1, MAX_SUMS),
    ];
    const [hidden, repeat] = [extent(contents, "encoder_in", 1), extent(contents, "repeat_bias", 0)];
    const [rows, width] = shapes.vectors;
    if (!contents.trends || contents.tables.decays.values().some((rate) => rate < 0)) {
      throw new RangeError("the scorer needs trends, and sums that fade");
    }
    return {
      ...shapes,
      decays: [sums, 2],
      encoder_in: [sums * width + TERMS, hidden],
      encoder_out: [hidden, LEADING + width],
      encoder_gate: [TERMS, sums * width],
      encoder_bias: [TERMS, LEADING + width],
      encoder_scale: [width],
      aptitudes: [rows],
      repeat_in: [REPEAT_FEATURES, repeat],
      repeat_bias: [repeat],
      repeat_out: [repeat],
      repeat_skip: [REPEAT_FEATURES + 1],
    };
  }

  private logShares(): Floats {
    const counts = this.contents.trends?.padded(this.items) ?? new Float32Array();
    const totals = [0, 1, 2].map((column) => sum(counts.filter((_, at) => at % 3 === column)));
    return counts.map((count, at) => Math.log((count + 0.5) / (totals[at % 3] / 500 + 0.5)));
  }

  override profile(history: History): SequenceProfile {
    return new SequenceProfile(this, history);
  }
}

class SequenceProfile extends LearnedProfile<SequenceScorer> {
  protected readonly learned: Floats;
  private readonly visits = visitsOf(this.history, this.scorer.contents.feedback.likeLevel);
  private readonly lag = this.scorer.contents.trends?.lag(this.history.now) ?? null;
  private readonly moved: boolean;
  /** For each item, the user's level and the trends' part. */
  private readonly base: Floats;
  /** For each row of the tables, its vector times the taste, and its weighted bias. */
  private readonly tastes: Floats;
  private readonly biases: Floats;

  constructor(scorer: SequenceScorer, history: History) {
    super(scorer, history);
    const [{ tables, width }, { visits, lag }] = [scorer, this];
    const last = tables.decays.length / 2; // The channel after the sums is aversion.
    const [sums, totals] = [new Float64Array((last + 1) * width), new Float64Array(last + 1)];
    const read = Array.from(history.rows, (_, entry) => normalized(this.entryVector(entry)));
    for (const { entry, weight, behind, age } of visits.events.filter((each) =>
      read[each.entry].some(Boolean),
    )) {
      for (let c = 0; c <= last; c++) {
        const [byVisit, bySecond] = scorer.line("decays", c % last);
        const kind = c === last ? this.aversion[entry] : 1 - this.aversion[entry];
        const share =
          weight *
          halved(Math.min(byVisit * behind + bySecond * age, 60)) *
          kind *
          (c === OPINION ? this.opinions[entry] : 1);
        totals[c] += share;
        add(sums, read[entry], share, c * width);
      }
    }
    const [count, opinion] = totals;
    totals[OPINION] = count;
    const state = sums.map((value, at) => value / Math.sqrt(4 * totals[Math.floor(at / width)] + 4));
    const size = Math.log1p(count) / 2 - 1.5;
    const since = [visits.gap * 0 + 1, ...GAPS.map((each) => halved(visits.gap / each))].map(
      (term) => term || 0,
    );
    const lagging = lag === null ? [0, 0] : [1, Math.log1p(Math.min(lag, 16)) / 2];
    const terms = [1, size, size * size, opinion / (count + 2), ...since, ...lagging];
    const hidden = times([...state.subarray(0, last * width), ...terms], tables.encoder_in).map((value) =>
      Math.max(value, 0),
    );
    const user = times(hidden, tables.encoder_out, LEADING + width);
    add(user, times(terms, tables.encoder_bias), 1);
    times(terms, tables.encoder_gate).forEach((gate, at) => {
      user[LEADING + (at % width)] += gate * state[at];
    });
    const taste = normalized(user.subarray(LEADING)).map((value, n) => value * tables.encoder_scale[n]);
    add(taste, state.subarray(last * width), -tables.constants[2]);
    this.moved = totals.some(Boolean);
    this.base = products(scorer.trends, user.subarray(2, LEADING)).map(
      (trend) => user[0] + (lag === null ? 0 : trend),
    );
    this.tastes = products(tables.vectors, taste);
    this.biases = tables.biases.map((bias) => user[1] * bias);
    this.learned = this.base
      .slice(0, scorer.learned)
      .map((base, row) => base + this.biases[row] + this.tastes[row]);
  }

  /** An unlearned item's is the sum of its terms' vectors, times their shares. */
  private entryVector(entry: number): Floats {
    const [scorer, row] = [this.scorer, this.history.rows[entry]];
    const vector =
      row < scorer.learned
        ? scorer.line("vectors", scorer.tableRow(row)).slice()
        : new Float32Array(scorer.width);
    if (row >= 0 && row < scorer.learned) return vector;
    const [numbers, shares] = this.units[entry];
    numbers.forEach((number, n) => {
      const own = scorer.rowOfTerm.get(number);
      if (own) add(vector, scorer.line("vectors", own), shares[n]);
    });
    return vector;
  }

  /** Each entry's events: a tenth whatever their age, and the rest if recent. */
  protected override termWeights(): Float64Array {
    const weights = new Float64Array(this.history.rows.length);
    for (const { entry, weight, behind } of this.visits.events)
      weights[entry] += weight * (0.1 + 0.9 * halved(behind / 3));
    return weights;
  }

  override get personalized(): boolean {
    return this.moved || this.matchesTerms;
  }

  /** A new array of every item's relevance, were it new to the user. */
  private asNew(): Floats {
    const [{ learned, items, contents }, [mean, span]] = [this.scorer, this.meanAndSpan()];
    if (learned === items) return this.learned.slice();
    const [{ trained, recent }, { rowOfTerm, termIndex }, match] = [contents, this.scorer, this.match()];
    // Hermes makes an empty typed array of an iterator, so these are spread first.
    const ofTerms = Float32Array.from([...rowOfTerm.values()], (row) => this.tastes[row]);
    const taste = termIndex.match([Int32Array.from([...rowOfTerm.keys()]), ofTerms], Infinity);
    const fit = taste.map((value, row) =>
      row < trained ? -Infinity : value + span * NEW_MATCH * match[row],
    );
    const best = fit.indexOf(greatest(fit));
    const matched = trained < items ? clipped(Math.max(match[best], this.tagMatch(best)), 0, 1) : 0;
    const shift = mean + span * (UNMATCHED_LEVEL + matched * (MATCHED_LEVEL - UNMATCHED_LEVEL)) - fit[best];
    const usual = sum(this.biases.subarray(0, learned)) / learned;
    return this.base.map((base, row) => {
      if (row < learned) return this.learned[row];
      const [own, counted] = [base + taste[row], recent[row] > 0];
      if (row < trained)
        return own + this.biases[learned] + span * RARE_MATCH * match[row] - (counted ? 0 : RARE_HANDICAP);
      return Math.max(fit[row] + shift, counted && this.lag !== null ? own + usual : -Infinity);
    });
  }

  /** The root of the cosine between an item's tags and the history's, leaving out their words. */
  private tagMatch(row: number): number {
    const [{ termIndex, contents }, { rows, remembered }] = [this.scorer, this.history];
    if (!this.termVector) return 0;
    const [[numbers, shares], { tags }] = [this.termVector, contents.catalog];
    const at = (terms: ArrayLike<number>) =>
      Float64Array.from(terms, (number) => shares[numbers.indexOf(number)] ?? 0);
    const own = Array.from(rows, (each, entry) => tags[each] ?? remembered.get(entry)).flat();
    const held = at(termIndex.vector(own.filter((tag) => !tag.startsWith(MARK)))[0]);
    const unit = termIndex.vector(tags[row]);
    return Math.sqrt(Math.max(dot(unit[1], at(unit[0])), 0) / Math.max(Math.sqrt(dot(held, held)), 1e-9));
  }

  /** The user's own likes get the odds of coming again, where the log had repeats. */
  protected override score(): Floats {
    const [scorer, relevance] = [this.scorer, this.asNew()];
    if (!(scorer.tables.aptitudes.some(Boolean) && this.visits.events.length)) return relevance;
    const features = repeatFeatures(this.visits);
    this.history.rows.forEach((row, entry) => {
      if (row < 0 || this.pulls[entry] <= 0) return;
      const [current, slow] = [1, 2].map((column) =>
        this.lag === null ? 0 : scorer.trends[3 * row + column],
      );
      const aptitude = scorer.tables.aptitudes[scorer.tableRow(row)];
      relevance[row] = scorer.layers("repeat", features(entry, relevance[row], aptitude, current, slow))[0];
    });
    return relevance;
  }

  /** Against a new device's relevance at the same moment. Unlearned items are held to a high bar. */
  override similarity(): Floats {
    const { learned, items, contents } = this.scorer;
    const anyone = this.scorer.profile(emptyHistory(this.history.now)).relevance;
    const sorted = anyone.slice(0, learned).sort();
    const median = (sorted[(learned - 1) >> 1] + sorted[learned >> 1]) / 2;
    for (let row = learned; row < items; row++) anyone[row] = Math.max(anyone[row], median);
    if (this.history.rows.some((row) => row >= 0 && row < learned))
      anyone.fill(greatest(anyone), learned, contents.trained);
    return this.asNew().map((value, row) => value - POPULARITY_DISCOUNT * anyone[row]);
  }
}
