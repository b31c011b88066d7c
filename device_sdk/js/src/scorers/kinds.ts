/** The kinds of scorer, by the names that manifests give them. */

import { BundleError } from "../errors.js";
import type { Contents } from "../format/contents.js";
import { ChannelScorer } from "./channels.js";
import type { Scorer } from "./interface.js";
import { MetaCFScorer } from "./legacy/metacf.js";
import { SequenceScorer } from "./legacy/sequence.js";
import { ListScorer } from "./lists.js";
import type { Shapes } from "./shapes.js";
import { TagScorer } from "./tags.js";

interface Kind {
  new (contents: Contents): Scorer;
  /** The tables that it needs. Throws a RangeError for contents that it cannot run. */
  shapes?(contents: Contents): Shapes;
}

const KINDS = new Map<string, Kind>([
  ["none", ListScorer],
  ["tags", TagScorer],
  ["channels", ChannelScorer],
  ["metacf", MetaCFScorer],
  ["sequence", SequenceScorer],
]);

function kindOf({ scorer }: Contents): Kind {
  const kind = KINDS.get(scorer);
  if (!kind) throw new BundleError(`its scorer, '${scorer}', is newer than this SDK: upgrade tacitrec`);
  return kind;
}

export const createScorer = (contents: Contents): Scorer => new (kindOf(contents))(contents);

/** Whether a kind's own relevance is worth a mode. */
export const isPersonal = (kind: string): boolean => kind !== "none";

/** Throws a BundleError unless this SDK can run the contents' scorer on their tables. */
export function checkScorer(contents: Contents): void {
  const kind = kindOf(contents);
  try {
    for (const [name, shape] of Object.entries(kind.shapes?.(contents) ?? {})) {
      const found = contents.tables[name]?.shape;
      if (`${found}` !== `${shape}`)
        throw new RangeError(`the table ${name} has the shape (${found}), and not (${shape})`);
    }
  } catch (error) {
    throw new BundleError(`its scorer's tables are damaged: ${(error as Error).message}`);
  }
}
