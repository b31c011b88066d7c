/** The scorer of a bundle that has the accounts' lists and no model, such as imported lists. */

import { type Floats, type History, POPULARITY_DISCOUNT, type Profile } from "./interface.js";
import { Mixture } from "./mixture.js";
import { TagProfile, TagScorer, TIE_BREAK } from "./tags.js";
import { greatest } from "./vectors.js";

export class ListScorer extends TagScorer {
  private accounts?: Mixture;

  get mixture(): Mixture {
    this.accounts ??= new Mixture(this.contents.accounts, this.contents.popularity);
    return this.accounts;
  }

  override profile(history: History): Profile {
    return this.contents.accounts.length ? new ListProfile(this, history) : super.profile(history);
  }
}

class ListProfile extends TagProfile<ListScorer> {
  /** The lists' mixture, which is positive, and then the unlisted items by quality. */
  protected override score(): Floats {
    const { contents, mixture } = this.scorer;
    const [rows, values] = mixture.scores(mixture.weightsFor(this.history, contents));
    const relevance = contents.quality.map((quality) => Math.fround(TIE_BREAK * quality) - 1);
    for (let n = 0; n < rows.length; n++) relevance[rows[n]] = values[n];
    return relevance;
  }

  /** A list says who likes an item, and not what it resembles. Tags do. */
  override similarity(): Floats {
    const usual = Math.fround(POPULARITY_DISCOUNT * Math.max(greatest(this.scorer.baseline), 0));
    return super.score().map((value) => value - usual);
  }
}
