/** The "metacf" scorer, for untimed logs: a set encoder for the learned items, and terms for the rest. */

import type { Floats, History, Rows } from "./interface.js";
import { type Effects, LearnedProfile, LearnedScorer, MOST_CAUSES, SUPPOSED_LEVEL } from "./learned.js";
import { Network } from "./network.js";
import { add, greatest, heaviest, meanOf, minus, moves } from "./vectors.js";

// An unlearned item starts below the learned items' mean, and a perfect match of terms lifts it by its reach.
// Both are in spans from that mean to the user's best, so that it competes fairly whatever their spread.
// An item that came with a catalog update has not had its chance, and a rare one has.
const UNLEARNED_START = 0.25;
const RARE_REACH = 0.8;
const NEW_REACH = 1.35;

export class MetaCFScorer extends LearnedScorer {
  readonly network = new Network(this.contents.tables);
  private usual?: Floats;

  override profile(history: History): MetaCFProfile {
    return new MetaCFProfile(this, history);
  }

  /** What a user's vector is multiplied by for an item with this bias and vector. */
  output(bias: number, vector: Floats): Floats {
    const output = new Float32Array(2 + vector.length);
    output.set([1, bias]);
    output.set(vector, 2);
    return output;
  }

  get usualOutput(): Floats {
    this.usual ??= this.output(...this.means());
    return this.usual;
  }

  /** An unlearned item has only its terms to show, so it is held to the highest. */
  protected override newcomerRelevance(): Floats {
    const relevance = super.newcomerRelevance();
    return relevance.fill(greatest(relevance), this.scored);
  }
}

class MetaCFProfile extends LearnedProfile<MetaCFScorer> {
  private readonly network = this.scorer.network;
  private readonly tally = this.inputs.reduce(
    (tally, input) => this.network.count(tally, input),
    this.network.tally(),
  );

  override get personalized(): boolean {
    return this.inputs.some((input) => input.weight) || !!this.termVector;
  }

  protected scoreLearned(): Floats {
    const user = this.network.encode(this.tally);
    const [scores, biases, [level, weight]] = [
      this.scorer.products(user.subarray(2)),
      this.network.biases,
      user,
    ];
    for (let row = 0; row < scores.length; row++) scores[row] += level + weight * biases[row];
    return scores;
  }

  override head(): [Floats, number] {
    const [[relevance, mean, span], { scored, items, contents }] = [this.learned, this.scorer];
    const mostReach = items > contents.trained ? NEW_REACH : items > scored ? RARE_REACH : 0;
    return [relevance, mean + span * (mostReach - UNLEARNED_START + 1e-4)];
  }

  protected override score(): Floats {
    const [[learned, mean, span], { scored, items, contents }] = [this.learned, this.scorer];
    if (scored === items) return learned;
    const [relevance, match, trained] = [new Float32Array(items), this.match(), contents.trained];
    relevance.set(learned);
    for (let row = scored; row < items; row++) {
      relevance[row] =
        mean + span * ((row < trained ? RARE_REACH : NEW_REACH) * match[row - scored] - UNLEARNED_START);
    }
    return relevance;
  }

  protected findEffects(): Effects {
    const { network, inputs, pulls, tally } = this;
    const starts = new Map<number, number>(); // where each liked entry's inputs begin
    for (let n = inputs.length - 1; n >= 0; n--)
      if (pulls[inputs[n].entry] > 0) starts.set(inputs[n].entry, n);
    const liked = heaviest([...starts.keys()], pulls, MOST_CAUSES);
    const [user, without] = [network.encode(tally), network.tally()];
    const whole = minus(user, network.encode(without));
    const each = liked.map((entry) => {
      without.reset(tally);
      for (let n = starts.get(entry) ?? 0; inputs[n]?.entry === entry; n++)
        network.count(without, inputs[n], -1);
      return minus(user, network.encode(without));
    });
    return [liked, each, whole];
  }

  protected output(row: number, vector: Floats): Floats {
    return minus(this.scorer.output(this.network.biases[row], vector), this.scorer.usualOutput);
  }

  protected entryVector(entry: number): Floats {
    const vector = new Float32Array(this.network.width);
    for (const input of this.inputs)
      if (input.entry === entry) add(vector, this.network.vector(input.row), 1);
    return vector;
  }

  override influence(rows: Rows, chances: ArrayLike<number>, watched: number): Floats[] {
    const { network, scorer } = this;
    const [own, tally] = [Array.from(rows, (row) => scorer.tableRow(row)), network.tally()];
    const users = own.map((row) =>
      network.encode(
        network.count(tally.reset(this.tally), { row, level: SUPPOSED_LEVEL, weight: 1, aversion: 0 }),
      ),
    );
    const outputs = own
      .slice(0, watched)
      .map((row) => scorer.output(network.biases[row], network.vector(row)));
    return moves(users, meanOf(users, chances), outputs); // what any answer would do is no news
  }
}
