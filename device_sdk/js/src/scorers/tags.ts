/** The "tags" scorer, for a bundle that learned nothing. The other kinds fall back on it for new items. */

import { indexOf } from "./indexing.js";
import { type Cause, type Floats, type History, Profile, type Rows, Scorer } from "./interface.js";
import { fadedWeights } from "./recency.js";
import { type Blend, TermIndex } from "./termIndex.js";

const PERFECT_MATCH = 4; // log-odds, about what a trained model adds to a user's best item
export const TIE_BREAK = Math.fround(0.01); // for each standard deviation of quality

/** Relevance is the cosine between an item's terms and the history's (Salton and Buckley, 1988). */
export class TagScorer extends Scorer {
  readonly items = this.contents.quality.length;
  private index?: TermIndex;

  get termIndex(): TermIndex {
    this.index ??= new TermIndex(indexOf(this.contents.catalog));
    return this.index;
  }

  profile(history: History): Profile {
    return new TagProfile(this, history);
  }

  likeness(others: Rows): (row: number) => Floats {
    const index = this.termIndex;
    return (row) => index.products(index.timeless(row), others);
  }
}

export class TagProfile<S extends TagScorer = TagScorer> extends Profile<S> {
  protected readonly faded = fadedWeights(this.history, this.scorer.contents.settings.halfLifeDays);
  private ownRelevance?: Floats;
  private ownPulls?: Float64Array;
  private ownUnits?: Blend[];
  private blended?: [Blend | undefined];

  /** What each entry counts for in matching terms. */
  protected termWeights(): Floats | Float64Array {
    return this.faded;
  }

  /** Each entry's terms: the catalog's, or those remembered with the event where the item has gone. */
  protected get units(): Blend[] {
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

  /** The direction of the history's terms, if it has one. */
  protected get termVector(): Blend | undefined {
    if (!this.history.rows.length) return undefined;
    this.blended ??= [this.scorer.termIndex.blend(this.units, this.pulls)];
    return this.blended[0];
  }

  /** Each item's cosine with `termVector`. */
  protected cosines(): Floats {
    const [scorer, blend] = [this.scorer, this.termVector];
    return blend ? scorer.termIndex.match(blend) : new Float32Array(scorer.items);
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
    for (let row = 0, end = scores.length; row < end; row++) {
      scores[row] = Math.fround(TIE_BREAK * quality[row]) + PERFECT_MATCH * scores[row];
    }
    return scores;
  }

  protected findCause(row: number): Cause | undefined {
    const [pulls, rows] = [this.pulls, this.history.rows];
    if (!rows.length) return undefined;
    const index = this.scorer.termIndex;
    const gains = index.products(
      index.timeless(row),
      rows.map((each) => Math.max(each, 0)),
    );
    for (const entry of this.history.remembered.keys())
      gains[entry] = index.products(this.units[entry], [row])[0];
    let best = -1;
    for (let entry = 0, most = 0; entry < rows.length; entry++) {
      gains[entry] *= pulls[entry];
      if (gains[entry] > most && rows[entry] !== row) [best, most] = [entry, gains[entry]]; // not its own reason
    }
    return best < 0 ? undefined : { kind: "tags", entry: best };
  }
}
