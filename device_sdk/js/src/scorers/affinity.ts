/**
 * How alike the "channels" scorer finds items. Two are alike in *audience* if the same people have them, which
 * their vectors and links say. They are alike in *kind* if they share tags or words.
 */

import type { Table } from "../format/tables.js";
import { once } from "../format/text.js";
import type { Floats, Rows } from "./interface.js";
import { TagScorer } from "./tags.js";
import { TermIndex } from "./termIndex.js";
import { add, dot } from "./vectors.js";

const AUDIENCE = 0.7; // Vectors are short and noised, so two that agree make their items only this alike.
// In `similar`, these weigh the cosine of the vectors, their product, a link, the cosines of the terms and of
// the tags alone, and fame up to the given item's own. They were chosen on games and films.
const [BY_ANGLE, BY_TASTE, BY_LINK, BY_TERMS, BY_TAGS, BY_FAME] = [1.5, 0.5, 1, 3, 1.1, 0.5];

/** A row of a table as it is stored. It is empty for a row that the table lacks. */
export function rowOf({ stored, shape: [rows, width] }: Table, row: number): Table["stored"] {
  return row >= 0 && row < rows ? stored.subarray(row * width, (row + 1) * width) : stored.subarray(0, 0);
}

/** Likeness, from the cosines of vectors and of terms. Either can make two items alike. */
export const alike = (angle: number, cosine: number): number => cosine + (1 - cosine) * AUDIENCE * angle;

export class AffinityScorer extends TagScorer {
  private readonly lengths: number[] = [];
  private readonly tagIndex = once(() => {
    const { tags } = this.contents.catalog;
    return new TermIndex(
      tags,
      tags.map(() => ""),
    );
  });

  /** Where a row's links start and end, among `link_rows` and `link_values`. */
  links(row: number): [first: number, end: number] {
    const starts = this.contents.tables.link_starts.stored;
    return row >= 0 && row + 1 < starts.length ? [starts[row], starts[row + 1]] : [0, 0];
  }

  /** The cosine of two rows' vectors, or 0 if either has none. */
  angle(row: number, other: number): number {
    const { stored, shape } = this.contents.tables.vectors;
    const width = shape[1];
    if (row >= shape[0] || other >= shape[0]) return 0;
    let product = 0;
    for (let a = row * width, b = other * width, end = a + width; a < end; )
      product += stored[a++] * stored[b++];
    return product && product / (this.length(row) * this.length(other));
  }

  private length(row: number): number {
    if (this.lengths[row] === undefined) {
      const vector = rowOf(this.contents.tables.vectors, row);
      this.lengths[row] = Math.sqrt(dot(vector, vector));
    }
    return this.lengths[row];
  }

  override likeness(others: Rows): (row: number) => Floats {
    const byTerms = super.likeness(others);
    return (row) => {
      const line = byTerms(row);
      for (let n = 0; n < line.length; n++) line[n] = alike(this.angle(row, others[n]), line[n]);
      return line;
    };
  }

  /** How like this one each item is. The weights are what the model gives those channels. */
  alikeTo(row: number, fame: Floats, tasteWeight: number, linkWeight: number): Floats {
    const { vectors, contexts, link_rows: targets, link_values: values } = this.contents.tables;
    const scores = fame.map((own) => BY_FAME * Math.min(own - fame[row], 0));
    add(scores, this.termIndex.match(this.termIndex.timeless(row)), BY_TERMS);
    add(scores, this.tagIndex().match(this.tagIndex().unit(row)), BY_TAGS);
    const [context, byTaste] = [
      rowOf(contexts, row),
      BY_TASTE * tasteWeight * vectors.scale * contexts.scale,
    ];
    for (let other = 0; context.length && other < vectors.shape[0]; other++) {
      scores[other] += BY_ANGLE * this.angle(row, other) + byTaste * dot(context, rowOf(vectors, other));
    }
    for (let [cell, end] = this.links(row); cell < end; cell++) {
      scores[targets.stored[cell]] += BY_LINK * linkWeight * Math.asinh(values.stored[cell] * values.scale);
    }
    return scores;
  }
}
