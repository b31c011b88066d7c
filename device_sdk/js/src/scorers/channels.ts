/**
 * The "channels" scorer: a weighted sum of a few signals. docs/spec/channels.md is its specification.
 *
 * The large tables are read as they are stored, and their scale is applied to sums.
 */

import type { Contents } from "../format/contents.js";
import { once } from "../format/text.js";
import { AffinityScorer, productsWith, rowOf } from "./affinity.js";
import type { Cause, Floats, History, Predicted, Profile, Rows } from "./interface.js";
import { extent, type Shapes } from "./shapes.js";
import { TagProfile } from "./tags.js";
import { add, addProducts, dot, range, sum, times } from "./vectors.js";
import { repeatCounts, VIEWS, viewsOf } from "./views.js";

// These are the places in the table `weights`. Each of the last five starts a family, with a place for each view.
const [POPULARITY, QUALITY, RISE, HAD, HAD_POPULARITY, HAD_RISE, FAME] = [0, 1, 2, 3, 4, 5, 6];
const [MAINSTREAM, TASTE, LINKS, TEXT, REPEATS] = [7, 11, 15, 19, 23];
const UNLEARNED = 27; // An item that was not learned has no vector or link, so its text stands in for them.
const [CHANNELS, FEATURES] = [28, 8];
const LEAST_SHARED = 0.25; // The words that only an added item has are offset down to this length of the rest.
const STALE = 16; // Trends count half as much when they are this many half-lives old.
const KEEN_RATER = 20;
const PRIOR_RATINGS = 3; // A user's own mean and spread are shrunk as if by this many typical ratings.
const CLEAR_LIFT = 0.25; // The likes must add these log-odds to an item, for its reason to speak of them.
const LEAST_LIKENESS = 0.4; // A reason names a like only if the two items are this alike, or are linked.
// Where their terms account for most of the gain, this cosine of terms is enough, or half for an unlearned item.
const LEAST_COSINE = 0.2;
// A user's *niche* grows by this much for each unit of fame that their likes lack, up to the most.
const [NICHE_SLOPE, MOST_NICHE] = [0.35, 0.75];
const NICHE_TEXT = 5; // Little was learned of a niche's items, so their text gains this weight times the niche.
// Popularity goes stale once its overlap with the trends is under this share of what it was in training. It then
// counts for the shortfall to this power, and for no less than the least.
const [STEADY, STALE_POWER, LEAST_CURRENCY] = [0.95, 8, 0.02];

/** The share of the recent counts that popularity, whose sum is `total`, accounts for. It is 1 if there are none. */
function overlap({ trends, popularity, recent, learned }: Contents, total: number): number {
  const people = trends ? sum(recent) : 0;
  if (!people) return 1;
  let shared = 0;
  for (let row = 0; row < learned; row++) {
    if (popularity[row] > 0) shared += Math.min(popularity[row] / total, recent[row] / people);
  }
  return shared;
}

export class ChannelScorer extends AffinityScorer {
  readonly weights = this.contents.tables.weights.values();
  readonly textWeight = Math.max(sum(this.weights.subarray(TEXT, TEXT + VIEWS)), 0.1);

  /**
   * What each item's text channels are multiplied by. An added item has nothing but its text, so words that no
   * other item has must not dilute its tags.
   */
  readonly textGains = once(() => {
    const { learned, tables } = this.contents;
    const gains = new Float32Array(this.items).fill(1);
    gains.fill(1 + this.weights[UNLEARNED] / this.textWeight, learned);
    for (let row = tables.quality.shape[0]; row < gains.length; row++) {
      gains[row] /= Math.max(this.termIndex.sharedLength(row), LEAST_SHARED);
    }
    return gains;
  });

  static shapes(contents: Contents): Shapes {
    const { learned, tables } = contents;
    const shape = [extent(contents, "vectors", 0, 0, learned), extent(contents, "vectors", 1)];
    const count = extent(contents, "link_starts", 0, 1, learned + 1);
    const [starts, rows] = [tables.link_starts.stored, tables.link_rows.stored];
    let sound = [starts, rows].every((each) => each instanceof Uint16Array || each instanceof Uint32Array);
    for (let n = 1; n < count; n++) if (starts[n] < starts[n - 1]) sound = false;
    for (let n = 0, end = rows.length, limit = learned || 1; n < end; n++)
      if (rows[n] >= limit) sound = false;
    if (!sound || tables.constants.values().some((each) => each <= 0)) {
      throw new RangeError("the vectors, the links or the constants do not fit the learned items");
    }
    return {
      vectors: shape,
      contexts: shape,
      link_starts: [count],
      link_rows: [starts[count - 1]],
      link_values: [starts[count - 1]],
      weights: [CHANNELS],
      head: [FEATURES, 3],
      constants: [6],
    };
  }

  /**
   * Each item's `fame` is the logarithm of its popularity, less that of the item of a typical like. Its `rise`
   * is the logarithm of its recent count over what its popularity would give it. Its `base` is the part of its
   * relevance that neither the history nor the time moves.
   */
  readonly signals = once(() => {
    const { items, weights, contents } = this;
    const { popularity, quality, recent, learned, tables } = contents;
    const [floor, trendFloor, , , , usualOverlap] = tables.constants.values();
    const [fame, rise, base] = [0, 0, 0].map(() => new Float32Array(items));
    const { log1p } = Math;
    let [total, typical, people] = [0, 0, 0];
    for (let row = 0; row < learned; row++) {
      const share = popularity[row];
      if (share <= 0) continue;
      total += share;
      fame[row] = log1p(share / floor);
      typical += share * fame[row];
      people += recent[row];
    }
    // An item that was added after training was never counted, so it has the catalog's mean popularity.
    fame.fill(log1p(total / items / floor), tables.quality.shape[0]);
    const kept = Math.min(overlap(contents, total) / (STEADY * usualOverlap), 1);
    const currency = Math.max(kept ** STALE_POWER, LEAST_CURRENCY);
    typical /= Math.max(total, 1e-9);
    people /= Math.max(total, 1e-9);
    const [linear, square, byQuality] = [weights[POPULARITY], weights[FAME] / 2, weights[QUALITY]];
    for (let row = 0; row < items; row++) {
      const own = (fame[row] - typical) * currency;
      const count = recent[row];
      const usual = popularity[row] > 0 ? popularity[row] * people : 0;
      fame[row] = own;
      base[row] = (linear + square * own) * own + byQuality * quality[row];
      if (count || usual) rise[row] = log1p(count / trendFloor) - currency * log1p(usual / trendFloor);
    }
    return { fame, rise, base };
  });

  override profile(history: History): Profile {
    return new ChannelProfile(this, history);
  }
}

class ChannelProfile extends TagProfile<ChannelScorer> {
  private readonly views = once(() => viewsOf(this.history, this.faded, this.scorer.contents.feedback));
  private readonly asNew = once(() => this.scoreAsNew());

  /** Each entry's weight in one family of channels. */
  private mixed(family: number, scales: readonly number[] = [1, 1, 1, 1]): Float64Array {
    const mix = new Float64Array(this.history.rows.length);
    for (let view = 0; view < VIEWS; view++) {
      add(mix, this.views()[view], this.scorer.weights[family + view] * scales[view]);
    }
    return mix;
  }

  private readonly tasteMix = once(() => this.mixed(TASTE));

  /** Each view's terms are scaled to a length of 1, so that its channel is a cosine. */
  private readonly textMix = once(() => {
    const blends = this.views().map((view) => this.scorer.termIndex.sum(this.units, view)[1]);
    const scales = blends.map((shares) => 1 / Math.max(Math.sqrt(dot(shares, shares)), 1e-3));
    return this.mixed(TEXT, scales);
  });

  private readonly text = once(() => {
    const { scorer, history } = this;
    if (!history.rows.length) return new Float32Array(scorer.items);
    return scorer.termIndex.match(scorer.termIndex.sum(this.units, this.textMix()));
  });

  /** The liked entries that are in the catalog. */
  private readonly liked = once(() => {
    const [{ rows, levels }, { likeLevel }] = [this.history, this.scorer.contents.feedback];
    return range(rows.length).filter((n) => levels[n] >= likeLevel && rows[n] >= 0);
  });

  /** What every cause needs of the liked entries. */
  private readonly citable = once(() => {
    const { scorer, history } = this;
    const cited = this.liked().map((entry) => history.rows[entry]);
    const tastesFor = productsWith(scorer.contents.tables.contexts, cited);
    return { cited, tastesFor, links: cited.map((row) => scorer.links(row)), linkMix: this.mixed(LINKS) };
  });

  /** The sum of a family's weights. */
  private weightOf(family: number): number {
    return sum(this.scorer.weights.subarray(family, family + VIEWS));
  }

  /** How far the trends count, from 0 to 1. */
  private get freshness(): number {
    const lag = this.scorer.contents.trends?.lag(this.history.now);
    return lag == null ? 0 : 1 / (1 + lag / STALE);
  }

  /** The factor that the mean fame of each view's likes puts on an item's own. */
  private tilt(): number {
    const [{ weights }, { fame }, { rows }] = [this.scorer, this.scorer.signals(), this.history];
    return this.views().reduce((tilt, view, place) => {
      let [total, likes] = [0, 0.3];
      for (let entry = 0; entry < rows.length; entry++) {
        if (view[entry] <= 0 || rows[entry] < 0) continue;
        total += view[entry] * fame[rows[entry]];
        likes += view[entry];
      }
      return tilt + (weights[MAINSTREAM + place] * total) / likes;
    }, 0);
  }

  /** Each item's relevance if the user had not had it. */
  private scoreAsNew(): Floats {
    const { scorer } = this;
    const { fame, rise, base } = scorer.signals();
    const [tilt, trend] = [this.tilt(), scorer.weights[RISE] * this.freshness];
    const [scores, text] = [new Float32Array(scorer.items), this.text()];
    const gains = scorer.textGains();
    for (let row = 0, end = scores.length; row < end; row++) {
      scores[row] = gains[row] * text[row] + base[row] + tilt * fame[row] + trend * rise[row];
    }
    this.addTaste(scores);
    this.addLinks(scores);
    return scores;
  }

  private addTaste(scores: Floats): void {
    const [{ vectors, contexts }, { rows }] = [this.scorer.contents.tables, this.history];
    const [taste, mix] = [new Float64Array(vectors.shape[1]), this.tasteMix()];
    for (let entry = 0; entry < rows.length; entry++) {
      add(taste, rowOf(contexts, rows[entry]), mix[entry] * contexts.scale * vectors.scale);
    }
    if (taste.some((each) => each !== 0)) addProducts(scores, vectors.stored, taste);
  }

  private addLinks(scores: Floats): void {
    const { scorer, history } = this;
    const [first, second, third, fourth] = this.views();
    const [w0, w1, w2, w3] = scorer.weights.subarray(LINKS);
    const [{ scale }, { asinh }] = [scorer.contents.tables.link_values, Math];
    const placeOf = new Int32Array(scorer.contents.learned + 1); // where each row's sums end, or 0
    const reached: number[] = [];
    const sums: number[] = [];
    for (let entry = 0; entry < history.rows.length; entry++) {
      const { targets, values } = scorer.links(history.rows[entry]);
      const [a, b, c, d] = [first[entry], second[entry], third[entry], fourth[entry]];
      for (let cell = 0, end = targets.length; cell < end; cell++) {
        const row = targets[cell];
        const value = values[cell] * scale;
        const at = placeOf[row];
        if (at) {
          sums[at - 4] += value * a;
          sums[at - 3] += value * b;
          sums[at - 2] += value * c;
          sums[at - 1] += value * d;
        } else {
          reached.push(row);
          placeOf[row] = sums.push(value * a, value * b, value * c, value * d);
        }
      }
    }
    for (let n = 0, at = 0, end = reached.length; n < end; n++, at += VIEWS) {
      scores[reached[n]] +=
        w0 * asinh(sums[at]) + w1 * asinh(sums[at + 1]) + w2 * asinh(sums[at + 2]) + w3 * asinh(sums[at + 3]);
    }
  }

  protected override score(): Floats {
    const { weights: w, contents } = this.scorer;
    const [{ fame, rise }, { rows }] = [this.scorer.signals(), this.history];
    const [scores, counts] = [this.asNew().slice(), repeatCounts(this.history)];
    const [byFame, byRise] = [w[POPULARITY] + w[HAD_POPULARITY], (w[RISE] + w[HAD_RISE]) * this.freshness];
    for (let entry = 0; entry < rows.length; entry++) {
      const row = rows[entry];
      if (row < 0) continue;
      let score = w[HAD] + byFame * fame[row] + byRise * rise[row] + w[QUALITY] * contents.quality[row];
      for (let view = 0; view < VIEWS; view++)
        score += w[REPEATS + view] * Math.log1p(3 * counts[view][entry]);
      scores[row] = score;
    }
    return scores;
  }

  override get personalized(): boolean {
    return this.views().some((view) => view.some((weight) => weight !== 0));
  }

  /** The less mainstream the user's likes are, the less an item's fame counts (Steck, 2018). */
  override calibrated(blocked: Uint8Array): Floats {
    const [{ fame }, { rows }] = [this.scorer.signals(), this.history];
    const repeats = rows.filter((row) => row >= 0 && !blocked[row]);
    const scores = repeats.length ? this.relevance : this.asNew();
    let [total, likes] = [0, 1];
    for (const entry of this.liked()) {
      const weight = Math.min(this.faded[entry], 1);
      total += weight * fame[rows[entry]];
      likes += weight;
    }
    if (total >= 0) return scores;
    const [own, text, calibrated] = [total / likes, this.text(), new Float32Array(scores.length)];
    const niche = Math.min(-NICHE_SLOPE * own, MOST_NICHE);
    const byText = NICHE_TEXT / this.scorer.textWeight;
    for (let row = 0, end = scores.length; row < end; row++) {
      calibrated[row] = scores[row] + niche * (byText * text[row] - fame[row] + own);
    }
    for (const row of repeats) calibrated[row] = scores[row];
    return calibrated;
  }

  override similarity(): Floats {
    const [{ scorer }, row] = [this, Math.max(0, ...this.history.rows)];
    return scorer.alikeTo(row, scorer.signals().fame, this.weightOf(TASTE), this.weightOf(LINKS));
  }

  /** A like accounts for an item by what it adds to its relevance, times how alike the two are. */
  protected override findCause(row: number): Cause | undefined {
    const [{ termIndex, contents }, liked] = [this.scorer, this.liked()];
    if (!liked.length) return super.findCause(row);
    const { vectors, contexts, link_values: linkValues } = contents.tables;
    const { cited, tastesFor, links, linkMix } = this.citable();
    const cosines = termIndex.products(termIndex.timeless(row), cited);
    const tastes = tastesFor(rowOf(vectors, row));
    const [textMix, tasteMix, scale] = [this.textMix(), this.tasteMix(), vectors.scale * contexts.scale];
    const textGain = this.scorer.textGains()[row];
    let [lift, most] = [0, 0];
    let cause: Cause | undefined = liked.length > 1 ? { kind: "taste" } : undefined;
    // The latest likes gain most, so going backward spares most of the angles. A tie goes to the earlier like.
    for (let n = liked.length - 1; n >= 0; n--) {
      const entry = liked[n];
      if (cited[n] === row) continue; // An item is not its own reason.
      const link = links[n].targets.indexOf(row);
      const strength = link < 0 ? 0 : Math.asinh(links[n].values[link] * linkValues.scale);
      const text = cosines[n] * textMix[entry] * textGain;
      const gain = text + tastes[n] * scale * tasteMix[entry] + strength * linkMix[entry];
      if (gain <= 0) continue;
      lift += gain;
      if (gain * (this.scorer.alike(1, cosines[n]) + strength / 2) < most) continue;
      const likeness = this.scorer.alike(this.scorer.angle(row, cited[n]), cosines[n]) + strength / 2;
      const byTerms = 2 * text > gain && cosines[n] >= LEAST_COSINE / (row < contents.learned ? 1 : 2);
      if (likeness <= 0 || gain * likeness < most || (likeness < LEAST_LIKENESS && !byTerms)) continue;
      most = gain * likeness;
      cause = { kind: 2 * text > gain ? "tags" : "history", entry };
    }
    return lift > CLEAR_LIFT ? cause : undefined;
  }

  override predict(asked: Rows): Predicted[] {
    const { tables, quality, learned, feedback } = this.scorer.contents;
    const [{ fame, base }, { rows, levels, rated }] = [this.scorer.signals(), this.history];
    const [, , meanLevel, qualityLevel, spread] = tables.constants.values();
    const ratings = range(rows.length).filter((n) => rated[n] && rows[n] >= 0);
    const errors = Float64Array.from(ratings, (n) => levels[n] - meanLevel - qualityLevel * quality[rows[n]]);
    const likes = ratings.filter((n) => levels[n] >= feedback.likeLevel).length;
    const count = ratings.length + PRIOR_RATINGS;
    const bias = sum(errors) / count;
    const variance = (sum(errors.map((error) => (error - bias) ** 2)) / spread ** 2 + PRIOR_RATINGS) / count;
    const user = [1, bias / spread, (2 * likes - ratings.length) / count, Math.log(variance)];
    const head = tables.head.values();
    return Array.from(asked, (row) => {
      const lift = row < 0 ? 0 : Math.asinh(this.asNew()[row] - base[row]);
      const known = row >= 0 && row < learned;
      const item = [
        Number(!known),
        quality[row] ?? 0,
        known ? fame[row] : -Math.log1p(ratings.length / KEEN_RATER),
        lift,
      ];
      return Array.from(times([...user, ...item], head)) as Predicted;
    });
  }
}
