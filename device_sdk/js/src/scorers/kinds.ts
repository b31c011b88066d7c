/** The kinds of scorer, by the names that manifests give them. */

import { BundleError } from "../errors.js";
import type { Contents } from "../format/contents.js";
import type { Shapes } from "./head.js";
import type { Scorer } from "./interface.js";
import { tableLength } from "./learned.js";
import { ListScorer } from "./lists.js";
import { MetaCFScorer } from "./metacf.js";
import { networkShapes } from "./network.js";
import { SequenceScorer } from "./sequence.js";
import { sequenceShapes } from "./sequenceNetwork.js";
import { TagScorer } from "./tags.js";

const KINDS = new Map<string, new (contents: Contents) => Scorer>([
  ["none", ListScorer],
  ["tags", TagScorer],
  ["metacf", MetaCFScorer],
  ["sequence", SequenceScorer],
]);

/** Throws a RangeError for an unknown kind. */
export function createScorer(contents: Contents): Scorer {
  const Kind = KINDS.get(contents.scorer);
  if (!Kind) throw new RangeError(`there is no scorer ${contents.scorer}`);
  return new Kind(contents);
}

/** Whether a kind's own relevance is worth a mode. */
export const isPersonal = (kind: string): boolean => kind !== "none";

/** The tables that the scorer needs, unless it is unknown. Throws a RangeError for contents that it cannot run. */
export function scorerShapes(contents: Contents): Shapes | undefined {
  if (contents.scorer === "metacf") return networkShapes(contents.tables, tableLength(contents));
  if (contents.scorer !== "sequence") return KINDS.has(contents.scorer) ? {} : undefined;
  if (!contents.trends) throw new RangeError("the scorer needs trends");
  return sequenceShapes(contents.tables, tableLength(contents));
}

/** Throws a BundleError unless this SDK can run the contents' scorer on their tables. */
export function checkScorer(contents: Contents): void {
  if (!KINDS.has(contents.scorer)) {
    throw new BundleError(`its scorer, '${contents.scorer}', is newer than this SDK: upgrade tacitrec`);
  }
  try {
    for (const [name, shape] of Object.entries(scorerShapes(contents) ?? {})) {
      const found = contents.tables[name]?.shape;
      if (`${found}` !== `${shape}`)
        throw new RangeError(`the table ${name} has the shape (${found}), and not (${shape})`);
    }
  } catch (error) {
    throw new BundleError(`its scorer's tables are damaged: ${(error as Error).message}`);
  }
}
