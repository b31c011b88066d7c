/** What ranks for one bundle, with the history kept in that bundle's terms. */

import type { Bundle } from "./bundle.js";
import type { FullEvent } from "./event.js";
import { Multileaver } from "./multileave/adaptive.js";
import { Ranker } from "./ranker.js";
import { HistoryBuilder } from "./ranking/history.js";

/** The stored events, and then those that are still being written. */
export type Events = readonly [stored: readonly FullEvent[], unsaved: readonly FullEvent[]];

export class Engine {
  readonly ranker: Ranker;
  readonly multileaver: Multileaver;
  /** It was made from the first `count` of the stored events, and the unsaved ones. */
  private built: [history: HistoryBuilder, count: number, events: Events] | undefined;

  constructor(
    readonly bundle: Bundle,
    appRankers: readonly string[] = [],
    readonly locale?: string | null,
  ) {
    this.ranker = new Ranker(bundle, { locale });
    this.multileaver = new Multileaver(bundle, appRankers);
  }

  /** While it is given the same stored array, which may only grow, it reads just the end. */
  history(events: Events): HistoryBuilder {
    const [stored, unsaved] = events;
    let history: HistoryBuilder | undefined;
    if (this.built?.[2][0] === stored) {
      const [held, count, [, early]] = this.built;
      const added = [...stored.slice(count), ...unsaved];
      if (early.every((event, n) => event === added[n])) {
        history = held;
        history.extend(added.slice(early.length));
      }
    }
    history ??= new HistoryBuilder(this.bundle, stored.concat(unsaved));
    this.built = [history, stored.length, events];
    return history;
  }
}
