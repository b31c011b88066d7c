/** A bundle made ready to rank with. Whatever is the same for every user is worked out once, when needed. */

import type { Bundle } from "../bundle.js";
import type { Contents } from "../format/contents.js";
import type { Scorer } from "../scorers/interface.js";
import { createScorer } from "../scorers/kinds.js";
import { Mixture } from "../scorers/mixture.js";
import { Filters } from "./filters.js";
import { Promotions } from "./promotions.js";
import { Questions } from "./questions.js";

export class Model {
  readonly contents: Contents;
  readonly filters: Filters;
  readonly promotions: Promotions;
  readonly scorer: Scorer;
  readonly title: (row: number) => string;
  private readonly made: { accounts?: Mixture; panel?: Mixture; questions?: Questions } = {};

  constructor(
    readonly bundle: Bundle,
    locale?: string | null,
  ) {
    this.title = bundle.titles(locale);
    this.contents = bundle.contents;
    this.filters = new Filters(bundle);
    this.promotions = new Promotions(bundle, this.filters);
    this.scorer = createScorer(this.contents);
  }

  /** Each id's catalog row, or -1. */
  rows(itemIds: readonly string[]): number[] {
    return itemIds.map((itemId) => this.bundle.rowOf.get(itemId) ?? -1);
  }

  get accounts(): Mixture {
    this.made.accounts ??= new Mixture(this.contents.accounts, this.contents.popularity);
    return this.made.accounts;
  }

  get panel(): Mixture {
    this.made.panel ??= new Mixture(this.contents.panel, this.contents.popularity);
    return this.made.panel;
  }

  get questions(): Questions {
    this.made.questions ??= new Questions(this.scorer);
    return this.made.questions;
  }
}
