/** The "tags" scorer, for a bundle that learned nothing. The other kinds fall back on it for new items. */

import { type Cause, type Floats, type History, Profile, type Rows, Scorer } from "./interface.js";
import { fadedWeights } from "./recency.js";
import { type Blend, TermIndex, type Unit } from "./termIndex.js";
import { meanOf, minus, range } from "./vectors.js";
import { words } from "./words.js";

const PERFECT_MATCH = 4; // log-odds, about what a trained model adds to a user's best item
export const TIE_BREAK = Math.fround(0.01); // for each standard deviation of quality

/** Relevance is the cosine between an item's terms and the history's (Salton and Buckley, 1988). */
export class TagScorer extends Scorer {
  /** A subclass's model scores the rows before this one, and terms place the rest. */
  readonly scored: number = 0;
  readonly items = this.contents.quality.length;
  private index?: TermIndex;

  get termIndex(): TermIndex {
    if (!this.index) {
      const { catalog } = this.contents;
      const descriptions = [...catalog.columns].find(([name]) => name.toLowerCase() === "description")?.[1];
      const { titles, tags } = catalog;
      const wordsOf = (row: number) => {
        const cell = descriptions?.[row];
        return words(typeof cell === "string" ? `${titles[row]} ${cell}` : titles[row]);
      };
      this.index = new TermIndex(tags, wordsOf, this.scored);
    }
    return this.index;
  }

  profile(history: History): Profile {
    return new TagProfile(this, history);
  }

  likeness(rows: Rows): (place: number) => Floats {
    const units = this.termIndex.units(rows);
    return (place) => this.termIndex.cosines(rows[place], units);
  }

  leanings(count: number, watched: number): Floats[] {
    const lines = this.termIndex.table(this.termIndex.units(range(Math.min(count, this.items))), watched);
    const mean = meanOf(lines);
    return lines.map((line) => minus(line, mean));
  }
}

export class TagProfile<S extends TagScorer = TagScorer> extends Profile<S> {
  protected readonly faded = fadedWeights(this.history, this.scorer.contents.settings.halfLifeDays);
  private ownRelevance?: Floats;
  private ownPulls?: Float64Array;
  private ownUnits?: Unit[];
  private blended?: [Blend | undefined];

  /** What each entry counts for in matching terms. */
  protected termWeights(): Floats | Float64Array {
    return this.faded;
  }

  /** Each entry's terms: the catalog's, or those remembered with the event where the item has gone. */
  private get units(): Unit[] {
    const [index, { rows, remembered }] = [this.scorer.termIndex, this.history];
    this.ownUnits ??= Array.from(rows, (row, n) =>
      row >= 0 ? index.unit(row) : index.vector(remembered.get(n) ?? []),
    );
    return this.ownUnits;
  }

  /** Each entry's pull on items with its terms: its weight if liked, down to minus that. */
  protected get pulls(): Float64Array {
    if (!this.ownPulls) {
      const [levels, { likeLevel }] = [this.history.levels, this.scorer.contents.feedback];
      this.ownPulls = new Float64Array(this.termWeights()).map(
        (weight, n) => weight * (levels[n] >= likeLevel ? 1 : Math.min(2 * levels[n] - 1, 0)),
      );
    }
    return this.ownPulls;
  }

  /** The history's blend of terms. There is none where no item needs placing by them. */
  protected get termVector(): Blend | undefined {
    const scorer = this.scorer;
    if (scorer.scored === scorer.items || !this.history.rows.length) return undefined;
    this.blended ??= [scorer.termIndex.blend(this.units, this.pulls)];
    return this.blended[0];
  }

  /** Each unscored item's cosine with `termVector`. */
  protected cosines(): Floats {
    const [scorer, blend] = [this.scorer, this.termVector];
    return blend ? scorer.termIndex.match(blend) : new Float32Array(scorer.items - scorer.scored);
  }

  get personalized(): boolean {
    return !!this.termVector;
  }

  get relevance(): Floats {
    this.ownRelevance ??= this.score();
    return this.ownRelevance;
  }

  protected score(): Floats {
    const [scores, quality] = [this.cosines(), this.scorer.contents.quality];
    for (let row = 0; row < scores.length; row++) {
      scores[row] = Math.fround(TIE_BREAK * quality[row]) + PERFECT_MATCH * scores[row];
    }
    return scores;
  }

  protected findCause(row: number): Cause | undefined {
    const [pulls, rows] = [this.pulls, this.history.rows];
    if (!rows.length) return undefined;
    const gains = this.scorer.termIndex.cosines(row, this.units);
    let best = -1;
    for (let entry = 0, most = 0; entry < rows.length; entry++) {
      gains[entry] *= pulls[entry];
      if (gains[entry] > most && rows[entry] !== row) [best, most] = [entry, gains[entry]]; // not its own reason
    }
    return best < 0 ? undefined : { kind: "tags", entry: best };
  }

  /** Each item's terms, each counting for less the more the history has said of it. */
  influence(rows: Rows, _chances: ArrayLike<number>, watched: number): Floats[] {
    const [index, weights] = [this.scorer.termIndex, this.termWeights()];
    const said = new Float64Array(watched);
    index.table(this.units, watched).forEach((line, entry) => {
      for (let n = 0; n < line.length; n++) said[n] += weights[entry] * line[n] ** 2;
    });
    return index
      .table(index.units(rows), watched)
      .map((line) => line.map((share, n) => share / (1 + 2 * said[n])));
  }
}
