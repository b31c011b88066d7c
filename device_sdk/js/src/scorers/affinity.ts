/**
 * How alike the "channels" scorer finds items. Two are alike in *audience* if the same people have them, which
 * their vectors and links say. They are alike in *kind* if they share tags or words.
 */

import type { Table } from "../format/tables.js";
import { once } from "../format/text.js";
import { indexed } from "./indexing.js";
import type { Floats, Rows } from "./interface.js";
import { TagScorer } from "./tags.js";
import { TermIndex } from "./termIndex.js";
import { add, addProducts, dot, range, zeros } from "./vectors.js";

// Short vectors often agree by chance. Two that agree make their items as alike as the root of their length
// over this one, up to the most.
const [FULL_RANK, MOST_TRUST] = [56, 0.8];
// In `similar`, these weigh the cosine of the vectors, their product, a link, the cosines of the terms and of
// the tags alone, and fame up to the given item's own. They were chosen on games and films.
const [BY_ANGLE, BY_TASTE, BY_LINK, BY_TERMS, BY_TAGS, BY_FAME] = [0.75, 0.25, 2, 2.5, 0.75, 0.6];
// The links of an item with few people mostly tell when those people came. At a popularity of so many floors its
// audience counts for half, and its tags gain half of this weight.
const [THIN_AUDIENCE, THIN_TAGS] = [8, 2];

/** A row of a table as it is stored. It is empty for a row that the table lacks. */
export function rowOf({ stored, shape }: Table, row: number): Table["stored"] {
  const width = row >= 0 && row < shape[0] ? shape[1] : 0;
  return stored.subarray(row * width, (row + 1) * width);
}

/** A function from a vector to its products with these rows of a table, as stored. A missing one gives 0. */
export function productsWith(table: Table, rows: Rows): (vector: Table["stored"]) => Floats {
  const width = table.shape[1];
  const matrix = new Float32Array(rows.length * width);
  for (let n = 0; n < rows.length; n++) matrix.set(rowOf(table, rows[n]), n * width);
  return (vector) =>
    vector.length ? addProducts(zeros(rows.length), matrix, new Float32Array(vector)) : zeros(rows.length);
}

export class AffinityScorer extends TagScorer {
  private readonly trust = Math.min(Math.sqrt(this.contents.tables.vectors.shape[1] / FULL_RANK), MOST_TRUST);
  private readonly lengths = new Map<number, number>();
  private readonly tagIndex = once(() => new TermIndex(indexed(this.contents.catalog.tags)));
  private readonly anglesToAll = once(() => this.angles(range(this.contents.tables.vectors.shape[0])));

  /** The rows that a row links to, and the stored values of those links. */
  links(row: number): { targets: Table["stored"]; values: Table["stored"] } {
    const { link_starts: starts, link_rows: rows, link_values: values } = this.contents.tables;
    const end = row < 0 ? 0 : (starts.stored[row + 1] ?? 0);
    const first = end && starts.stored[row];
    return { targets: rows.stored.subarray(first, end), values: values.stored.subarray(first, end) };
  }

  /** The cosine of two rows' vectors, or 0 if either has none. */
  angle(row: number, other: number): number {
    const { vectors } = this.contents.tables;
    const lengths = this.length(row) * this.length(other);
    return lengths && dot(rowOf(vectors, row), rowOf(vectors, other)) / lengths;
  }

  /** A row's `angle` with each of `others`, sooner than one at a time. */
  private angles(others: Rows): (row: number) => Floats {
    const { vectors } = this.contents.tables;
    const [products, lengths] = [
      productsWith(vectors, others),
      Array.from(others, (other) => this.length(other)),
    ];
    return (row) => {
      const line = products(rowOf(vectors, row));
      const own = this.length(row);
      for (let n = 0; n < lengths.length; n++) if (line[n]) line[n] /= own * lengths[n];
      return line;
    };
  }

  private length(row: number): number {
    if (!this.lengths.has(row)) {
      const vector = rowOf(this.contents.tables.vectors, row);
      this.lengths.set(row, Math.sqrt(dot(vector, vector)));
    }
    return this.lengths.get(row) as number;
  }

  /** Likeness, from the cosines of vectors and of terms. Either can make two items alike. */
  alike(angle: number, cosine: number): number {
    return cosine + (1 - cosine) * this.trust * angle;
  }

  override likeness(others: Rows): (row: number) => Floats {
    const [byTerms, byVectors] = [super.likeness(others), this.angles(others)];
    return (row) => {
      const line = byTerms(row);
      const angles = byVectors(row);
      for (let n = 0, end = line.length; n < end; n++) line[n] = this.alike(angles[n], line[n]);
      return line;
    };
  }

  /** How like this one each item is. The weights are what the model gives those channels. */
  alikeTo(row: number, fame: Floats, tasteWeight: number, linkWeight: number): Floats {
    const { vectors, contexts, link_values: linkValues } = this.contents.tables;
    const { targets, values } = this.links(row);
    const floors = this.contents.popularity[row] / this.contents.tables.constants.values()[0];
    const thin = targets.length && 1 / (1 + (floors / THIN_AUDIENCE) ** 2);
    const scores = fame.map((own) => BY_FAME * Math.min(own - fame[row], 0));
    add(scores, this.termIndex.match(this.termIndex.timeless(row)), BY_TERMS);
    add(scores, this.tagIndex().match(this.tagIndex().unit(row)), BY_TAGS + THIN_TAGS * thin);
    if (row < vectors.shape[0]) {
      const byTaste = BY_TASTE * (1 - thin) * tasteWeight * vectors.scale * contexts.scale;
      addProducts(
        scores,
        vectors.stored,
        new Float64Array(rowOf(contexts, row)).map((each) => each * byTaste),
      );
      add(scores, this.anglesToAll()(row), BY_ANGLE * (1 - thin));
    }
    for (let cell = 0; cell < targets.length; cell++) {
      scores[targets[cell]] +=
        BY_LINK * (1 - thin) * linkWeight * Math.asinh(values[cell] * linkValues.scale);
    }
    return scores;
  }
}
