/** The "metacf" scorer: a set encoder (Zaheer et al., 2017) for the learned items, and terms for the rest. */

import type { Contents } from "../../format/contents.js";
import type { Floats, History } from "../interface.js";
import { extent, type Shapes } from "../shapes.js";
import { add, greatest, products, times } from "../vectors.js";
import { LearnedProfile, LearnedScorer } from "./learned.js";

const SIZE_TERMS = 4;
// An unlearned item starts below the learned items' mean, and a perfect match of terms lifts it by its reach.
// Both are in spans. An item that came with a catalog update has not had its chance, and a rare one has.
const [UNLEARNED_START, RARE_REACH, NEW_REACH] = [0.25, 0.8, 1.35];

export class MetaCFScorer extends LearnedScorer {
  static override shapes(contents: Contents): Shapes {
    const [shapes, hidden] = [LearnedScorer.shapes(contents), extent(contents, "encoder_in", 1)];
    const [rows, width] = shapes.vectors;
    return {
      ...shapes,
      gains: [rows],
      encoder_in: [2 * width + SIZE_TERMS, hidden],
      encoder_out: [hidden, width + 2],
      encoder_gate: [SIZE_TERMS, 2 * width],
      encoder_bias: [width + 2],
    };
  }

  override profile(history: History): MetaCFProfile {
    return new MetaCFProfile(this, history);
  }

  /** An unlearned item has only its terms to show, so it is held to the highest. */
  protected override newcomerRelevance(): Floats {
    const relevance = super.newcomerRelevance();
    return relevance.fill(greatest(relevance), this.learned);
  }
}

class MetaCFProfile extends LearnedProfile<MetaCFScorer> {
  protected readonly learned = this.encoded();

  override get personalized(): boolean {
    return this.inputs.some((input) => input.weight) || this.matchesTerms;
  }

  private encoded(): Floats {
    const { tables, width, learned } = this.scorer;
    const [sums, totals] = [new Float64Array(3 * width), [0, 0, 0]];
    for (const { entry, row, weight } of this.inputs) {
      const against = weight * this.aversion[entry];
      [weight - against, (weight - against) * this.opinions[entry], against].forEach((share, channel) => {
        totals[channel] += share;
        add(sums, this.scorer.line("vectors", row), share * tables.gains[row], channel * width);
      });
    }
    const size = Math.log1p(totals[0]) / 2 - 1.5;
    const terms = [1, size, size * size, totals[1] / (totals[0] + 2)];
    const state = sums.subarray(0, 2 * width).map((value) => value / Math.sqrt(totals[0] + 1));
    const hidden = times([...state, ...terms], tables.encoder_in).map((value) => Math.max(value, 0));
    const user = times(hidden, tables.encoder_out, width + 2);
    add(user, tables.encoder_bias, 1);
    const taste = user.subarray(2);
    times(terms, tables.encoder_gate).forEach((gate, n) => {
      taste[n % width] += gate * state[n];
    });
    add(taste, sums.subarray(2 * width), -tables.constants[2] / Math.sqrt(totals[2] + 1));
    const scores = products(tables.vectors.subarray(0, learned * width), taste);
    return scores.map((score, row) => user[0] + user[1] * tables.biases[row] + score);
  }

  protected override score(): Floats {
    const [{ learned, items, contents }, [mean, span]] = [this.scorer, this.meanAndSpan()];
    if (learned === items) return this.learned;
    const reach = (row: number) => (row < contents.trained ? RARE_REACH : NEW_REACH);
    return this.match().map(
      (match, row) => this.learned[row] ?? mean + span * (reach(row) * match - UNLEARNED_START),
    );
  }
}
