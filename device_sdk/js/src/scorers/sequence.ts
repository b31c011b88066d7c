/** The "sequence" scorer, for timed logs: what comes next, given order, trends, repeats and words. */

import { logShares } from "../format/trends.js";
import {
  type Cause,
  emptyHistory,
  type Floats,
  type History,
  POPULARITY_DISCOUNT,
  type Rows,
} from "./interface.js";
import { type Effects, LearnedProfile, LearnedScorer, MOST_CAUSES, SUPPOSED_LEVEL } from "./learned.js";
import { Matrix } from "./matrix.js";
import { repeatFeatures } from "./repeats.js";
import { contextTerms, LEADING, normalize, OPINION, SequenceNetwork } from "./sequenceNetwork.js";
import type { Tally } from "./tally.js";
import type { Unit } from "./termIndex.js";
import { add, clipped, greatest, halved, heaviest, meanOf, minus, moves, range, zeros } from "./vectors.js";
import { visitsOf } from "./visits.js";

// Levels are in spans from the learned items' mean relevance to the user's best. An exact match of terms adds
// to their vectors, which cannot tell one rare word from another and know nothing of a word that is new.
const RARE_MATCH = 0.3;
const NEW_MATCH = 1.35;
// Term vectors are learned from items that people chose, on average 10 to 20 times as often as the least
// chosen of those. A rare item was on offer and hardly chosen, so it starts this far down, in log-odds.
const RARE_HANDICAP = 3;
// The new item that suits a user best stands at the first level with no match, and at the second with a
// perfect one. The others fall in behind it, so a large launch gets a place or two on a page, and not all.
const [UNMATCHED_LEVEL, MATCHED_LEVEL] = [-0.15, 0.95];
const RECENT_HALF_LIFE = 3; // visits. The terms that an unlearned item is matched against lean on the latest

// Loops over the catalog are functions of plain numbers and arrays, which an engine compiles soon and well.
function addTrends(total: Floats, trends: Floats, level: number, a: number, b: number, c: number): void {
  for (let n = 0; n < total.length; n++) {
    total[n] += level + a * trends[3 * n] + b * trends[3 * n + 1] + c * trends[3 * n + 2];
  }
}

function addLine(total: Floats, offset: number, slope: number, values: Floats): void {
  for (let n = 0; n < total.length; n++) total[n] += offset + slope * values[n];
}

export class SequenceScorer extends LearnedScorer {
  readonly network = new SequenceNetwork(this.contents.tables);
  readonly aptitudes = this.contents.tables.aptitudes.values();
  readonly repeats = this.aptitudes.some(Boolean);
  /** Three for each item. */
  readonly trends = logShares(this.contents.trends?.padded(this.items) ?? new Float32Array());
  private usual?: Floats;
  private termVectors?: Matrix;
  private termNumbers?: Int32Array;

  override profile(history: History): SequenceProfile {
    return new SequenceProfile(this, history);
  }

  /** What a user's vector is multiplied by, leaving out its level. */
  output(bias: number, trends: Floats, vector: Floats): Floats {
    const output = zeros(LEADING + vector.length);
    output.set([0, bias, ...trends]);
    output.set(vector, LEADING);
    return output;
  }

  /** The mean of `output` over the learned items. */
  get usualOutput(): Floats {
    if (!this.usual) {
      const [[bias, vector], scored] = [this.means(), this.scored];
      const totals = new Float64Array(3);
      for (let n = 0; n < 3 * scored; n++) totals[n % 3] += this.trends[n];
      this.usual = this.output(
        bias,
        Float32Array.from(totals, (total) => total / scored),
        vector,
      );
    }
    return this.usual;
  }

  /** An unlearned item's is the sum of its terms' vectors, times their shares of it. */
  override vector(row: number): Floats {
    if (row < this.scored) return super.vector(row);
    return this.withTerms(zeros(this.network.width), this.termIndex.unit(row));
  }

  /** An item that has left the catalog is read as the tags remembered with it. */
  entryVector({ rows, remembered }: History, entry: number): Floats {
    const [vector, tags] = [this.vector(rows[entry]), remembered.get(entry)];
    return tags ? this.withTerms(vector, this.termIndex.vector(tags)) : vector;
  }

  private withTerms(vector: Floats, [numbers, shares]: Unit): Floats {
    for (let n = 0; n < numbers.length; n++) {
      const row = this.rowsOfTerms[numbers[n]];
      if (row >= 0) this.network.addVector(vector, row, shares[n]);
    }
    return vector;
  }

  /** Each unlearned item's vector times this one. Going by way of the terms spares forming those vectors. */
  unlearnedProducts(taste: Floats): Floats {
    const { contents, scored } = this;
    if (!contents.tags.length) return new Float32Array(this.items - scored);
    this.termVectors ??= Matrix.ofRows(contents.tables.vectors, scored + 1, contents.tags.length);
    this.termNumbers ??= this.termIndex.numbersOf(contents.tags);
    return this.termIndex.match([this.termNumbers, this.termVectors.times(taste)]);
  }
}

class SequenceProfile extends LearnedProfile<SequenceScorer> {
  private readonly network = this.scorer.network;
  private readonly visits = visitsOf(this.history, this.scorer.contents.feedback.likeLevel);
  private readonly lag = this.scorer.contents.trends?.lag(this.history.now) ?? Number.NaN;
  private readonly trending = !Number.isNaN(this.lag);
  private readonly context = contextTerms(this.visits.gap, this.lag);
  /** For each entry that has an event and a vector: that vector normalized, and its share of each channel. */
  private readonly read = new Map<number, { vector: Floats; shares: number[] }>();
  private readonly tally = this.network.tally();
  private readonly user: Floats;
  private ownAsNew?: Floats;

  constructor(scorer: SequenceScorer, history: History) {
    super(scorer, history);
    const { network, read } = this;
    for (const event of this.visits.events) {
      const entry = event.entry;
      let own = read.get(entry);
      if (!own) {
        own = { vector: normalize(this.entryVector(entry)), shares: Array(network.sums + 1).fill(0) };
        if (!own.vector.some(Boolean)) continue;
        read.set(entry, own);
      }
      network.addShares(own.shares, event, history.levels[entry], this.aversion[entry]);
    }
    for (const { vector, shares } of read.values()) this.tally.add(vector, shares);
    this.user = this.encode(this.tally);
  }

  private encode(tally: Tally): Floats {
    const user = this.network.encode(tally, this.context);
    return this.trending ? user : user.fill(0, 2, LEADING);
  }

  /** Each entry's events: a tenth whatever their age, and the rest if recent. */
  protected override termWeights(): Float64Array {
    const weights = new Float64Array(this.history.rows.length);
    for (const { entry, weight, behind } of this.visits.events) {
      weights[entry] += weight * (0.1 + 0.9 * halved(behind / RECENT_HALF_LIFE));
    }
    return weights;
  }

  override get personalized(): boolean {
    return this.tally.totals.some(Boolean) || !!this.termVector;
  }

  /** Adds the user's level and the trends' part to the scores of the rows from `start` on. */
  private withTrends(scores: Floats, start: number): Floats {
    const [level, , a, b, c] = this.user;
    addTrends(scores, this.scorer.trends.subarray(3 * start), level, a, b, c);
    return scores;
  }

  protected scoreLearned(): Floats {
    const scores = this.scorer.products(this.user.subarray(LEADING));
    add(scores, this.network.biases.subarray(0, scores.length), this.user[1]);
    return this.withTrends(scores, 0);
  }

  /** Every item's relevance, were it new to the user. */
  private get asNew(): Floats {
    const [{ scored, items, contents }, [learned, , span]] = [this.scorer, this.learned];
    if (scored === items) return learned;
    if (!this.ownAsNew) {
      const [taste, match] = [this.scorer.unlearnedProducts(this.user.subarray(LEADING)), this.match()];
      const [rare, bias] = [contents.trained - scored, this.user[1] * this.network.biases[scored]];
      this.ownAsNew = new Float32Array(items);
      this.ownAsNew.set(learned);
      this.ownAsNew.set(taste, scored);
      const rest = this.withTrends(this.ownAsNew.subarray(scored), scored);
      addLine(rest.subarray(0, rare), bias, span * RARE_MATCH, match);
      const { recent } = contents;
      for (let n = 0; n < rare; n++) if (!recent[scored + n]) rest[n] -= RARE_HANDICAP;
      if (rare < rest.length) this.launch(rest.subarray(rare), taste.subarray(rare), match.subarray(rare));
    }
    return this.ownAsNew;
  }

  /** Places the items that came with a catalog update. One that is trending may also rise as others do. */
  private launch(scores: Floats, taste: Floats, match: Floats): void {
    const [{ scorer, termVector }, [, mean, span]] = [this, this.learned];
    const { catalog, trained, recent } = scorer.contents;
    const fit = taste.map((value, n) => value + span * NEW_MATCH * match[n]);
    const best = fit.indexOf(greatest(fit));
    const byTags = termVector ? scorer.termIndex.tagCosine(catalog.tags[trained + best], termVector) : 0;
    const matched = clipped(Math.max(match[best], Math.sqrt(Math.max(byTags, 0))), 0, 1);
    const shift = mean + span * (UNMATCHED_LEVEL + matched * (MATCHED_LEVEL - UNMATCHED_LEVEL)) - fit[best];
    const bias = this.user[1] * scorer.usualOutput[1];
    for (let n = 0; n < scores.length; n++) {
      const rising = this.trending && recent[trained + n] > 0;
      scores[n] = Math.max(fit[n] + shift, rising ? scores[n] + bias : -Infinity);
    }
  }

  /** The user's own likes get the odds of coming again, where the log had repeats to learn them from. */
  protected override score(): Floats {
    const [scorer, rows] = [this.scorer, this.history.rows];
    const entries = scorer.repeats ? range(rows.length).filter((n) => rows[n] >= 0 && this.pulls[n] > 0) : [];
    if (!entries.length) return this.asNew;
    const [relevance, features, trends] = [this.asNew.slice(), repeatFeatures(this.visits), scorer.trends];
    for (const entry of entries) {
      const [row, trending] = [rows[entry], +this.trending];
      const aptitude = scorer.aptitudes[scorer.tableRow(row)];
      const own = features(
        entry,
        relevance[row],
        aptitude,
        trending * trends[3 * row + 1],
        trending * trends[3 * row + 2],
      );
      relevance[row] = this.network.repeatOdds(own)[0];
    }
    return relevance;
  }

  /** Against a new device's relevance at the same moment, so that what is rising keeps some lead. */
  override similarity(): Floats {
    const { scored, items, contents } = this.scorer;
    const anyone = this.scorer.profile(emptyHistory(this.history.now)).relevance;
    // Unlearned items have only their terms to show, so they are held to a median. Beside an item that was
    // learned, the rare ones are held to the best, or a word of its title would outweigh who chose it.
    if (scored < items) {
      const sorted = anyone.slice(0, scored).sort();
      const median = (sorted[(scored - 1) >> 1] + sorted[scored >> 1]) / 2;
      for (let row = scored; row < items; row++) anyone[row] = Math.max(anyone[row], median);
      if (this.history.rows.some((row) => row >= 0 && row < scored)) {
        anyone.fill(greatest(anyone), scored, contents.trained);
      }
    }
    return this.asNew.map((value, row) => value - POPULARITY_DISCOUNT * anyone[row]);
  }

  /** Only the entries that weigh most in the sums are tried, since each takes a pass of the network. */
  protected findEffects(): Effects {
    const { network, read, pulls, user } = this;
    const heft = new Float64Array(pulls.length);
    for (const [entry, { shares }] of read) {
      for (let c = 0; c < network.sums; c++) if (c !== OPINION && pulls[entry] > 0) heft[entry] += shares[c];
    }
    const liked = heaviest(
      range(heft.length).filter((entry) => heft[entry] > 0),
      heft,
      MOST_CAUSES / 4,
    );
    const without = network.tally();
    const whole = minus(user, this.encode(without));
    const each = liked
      .flatMap((entry) => read.get(entry) ?? [])
      .map(({ vector, shares }) =>
        minus(user, this.encode(without.reset(this.tally).add(vector, shares, -1))),
      );
    return [liked, each, whole];
  }

  protected output(row: number, vector: Floats): Floats {
    const scorer = this.scorer;
    const [bias, trends] = [
      this.network.biases[scorer.tableRow(row)],
      scorer.trends.subarray(3 * row, 3 * row + 3),
    ];
    return minus(scorer.output(bias, trends, vector), scorer.usualOutput);
  }

  protected entryVector(entry: number): Floats {
    return this.scorer.entryVector(this.history, entry);
  }

  /** Where terms do not account for an unlearned item, its vector may. */
  protected override findCause(row: number): Cause | undefined {
    return super.findCause(row) ?? (row < this.scorer.scored ? undefined : this.learnedCause(row));
  }

  override influence(rows: Rows, chances: ArrayLike<number>, watched: number): Floats[] {
    const [network, vectors] = [this.network, Array.from(rows, (row) => this.scorer.vector(row))];
    const [tally, shares] = [network.tally(), Array(network.sums).fill(1).concat(0)];
    shares[OPINION] = network.opinion(SUPPOSED_LEVEL);
    const users = vectors.map((vector) =>
      this.encode(tally.reset(this.tally).add(normalize(vector.slice()), shares)).subarray(LEADING),
    );
    return moves(users, meanOf(users, chances), vectors.slice(0, watched)); // what any answer would do is no news
  }
}
