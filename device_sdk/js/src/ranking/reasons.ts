/** Putting into words why an item is on a page. */

import type { FullEvent } from "../event.js";
import type { Contents } from "../format/contents.js";
import { once } from "../format/text.js";
import { FRESH } from "../format/trends.js";
import { type Reason, reason } from "../page.js";
import type { Profile } from "../scorers/interface.js";
import type { Mixture } from "../scorers/mixture.js";
import { DAY } from "../scorers/recency.js";
import type { Model } from "./model.js";

const WELL_RATED = 0.5; // standard deviations of quality: about the top third
const POORLY_RATED = -1; // the bottom sixth, whose count of likes may be nothing but its noise
const RISING = 1.5; // half as many again as usual
const RISING_PEOPLE = 5; // more than the noise could invent
const VERBS = new Map(Object.entries({ click: "opened", view: "viewed", purchase: "bought", like: "liked" }));
const PERIODS = Object.entries({ right_now: 0.25, today: 2, this_week: 14, this_month: 60 }); // days at most
const UNITS = Object.entries({ year: 365, month: 30.4, week: 7 });

const TASTE = reason("taste");
export const EXPLORE = reason("explore");
export const QUESTION = reason("question");

function verb(event: FullEvent): string {
  return event.rating === null ? (VERBS.get(event.action.toLowerCase()) ?? "chose") : "liked";
}

/** Each method takes a catalog row. `events` speak for the entries of the profile's history. */
export class Reasons {
  private readonly contents: Contents;

  constructor(
    private readonly profile: Profile,
    private readonly events: readonly FullEvent[],
    private readonly model: Model,
  ) {
    this.contents = profile.scorer.contents;
  }

  /** For an item that is there for what others think of it, or for want of anything better. */
  byQuality(row: number): Reason {
    const { quality, feedback, tailStart } = this.contents;
    if (quality[row] < WELL_RATED || feedback.kind !== "stars") return this.byPopularity(row);
    return reason(row >= tailStart ? "little_known" : "quality");
  }

  byPopularity(row: number): Reason {
    const { popularity, quality, tailStart, trained } = this.contents;
    if (popularity[row] <= 0) return reason(row >= trained ? "unknown.new" : "unknown.rare");
    if (quality[row] <= POORLY_RATED) return reason("popular.tried");
    return reason(row < tailStart ? "popular" : "popular.liked");
  }

  /** For an item that many have had lately. */
  byTrend(row: number): Reason {
    return this.rising(row) ?? reason(`trending.${this.period() ?? "earlier"}`);
  }

  private rising(row: number): Reason | undefined {
    const period = this.period();
    const rises = period && this.contents.rise[row] >= RISING && this.contents.recent[row] >= RISING_PEOPLE;
    return rises ? reason(`trending.rising_${period}`) : undefined;
  }

  /** When the counts are of, in words, unless they are not of now. */
  private period(): string | undefined {
    const { trends } = this.contents;
    const lag = trends?.lag(this.profile.history.now);
    if (!trends || lag == null || lag > FRESH) return undefined;
    return PERIODS.find(([, days]) => trends.halfLife * (1 + lag) <= days * DAY)?.[0] ?? "lately";
  }

  byHistory(row: number): Reason {
    const { rows, levels, weights } = this.profile.history;
    const { catalog, feedback } = this.contents;
    const own = rows.indexOf(row);
    if (own >= 0 && levels[own] >= feedback.likeLevel && weights[own] > 0) return this.again(own);
    const cause = this.profile.cause(row);
    if (cause?.entry === undefined) return this.rising(row) ?? (cause ? TASTE : this.byQuality(row));
    const event = this.events[cause.entry];
    const cited = rows[cause.entry];
    const title = cited >= 0 ? this.model.title(cited) : undefined;
    if (cause.kind === "tags") {
      const theirs = cited >= 0 ? catalog.tags[cited] : event.tags;
      const tags = catalog.tags[row].filter((tag) => theirs.includes(tag)).slice(0, 3);
      if (tags.length)
        return reason(title ? "tags" : "tags.gone", event.itemId, title ? { tags, title } : { tags });
      if (title) return reason("tags.words", event.itemId, { title });
    }
    return title
      ? reason(`history.${verb(event)}`, event.itemId, { title })
      : reason("history.gone", event.itemId);
  }

  /** With three separate days or more, it names the usual gap between them. */
  private again(entry: number): Reason {
    const { eventEntries, eventWeights, eventTimes, weights, now } = this.profile.history;
    const event = this.events[entry];
    const times = eventTimes
      .filter(
        (time, n) =>
          eventEntries[n] === entry && Math.fround(eventWeights[n]) >= weights[entry] && time <= now,
      )
      .sort();
    const gaps = times
      .map((time, n) => (n ? time - times[n - 1] : 0) / DAY)
      .filter((gap) => gap >= 0.5)
      .sort();
    if (gaps.length < 2) return reason(`again.${verb(event)}`, event.itemId);
    const days = (gaps[gaps.length >> 1] + gaps[(gaps.length - 1) >> 1]) / 2; // the median
    const [unit, length] = UNITS.find((each) => days >= 0.9 * each[1]) ?? ["day", 1];
    const count = Math.round(days / length);
    const habit = event.action.toLowerCase() === "purchase" ? "buy" : "return";
    return reason(`again.${habit}_${unit}${count > 1 ? "s" : ""}`, event.itemId, { count });
  }

  private readonly liked = once(() => {
    const [{ rows, levels, weights }, { likeLevel }] = [this.profile.history, this.contents.feedback];
    return new Set(Array.from(rows).filter((_, n) => levels[n] >= likeLevel && weights[n] > 0));
  });

  /** Whether each account is close to the user's likes. */
  readonly closeAccounts = once(() =>
    this.contents.accounts.length ? this.model.accounts.close(this.liked()) : [],
  );

  byAccount({ name }: { name: string }): Reason {
    const far = this.liked().size > 0 && !this.closeAccounts().includes(true);
    return reason(far ? "account.far" : "account", null, { account: name });
  }

  /** The account that adds the most to this item's place in the mixture. */
  byMixture(mixture: Mixture, weights: Float64Array, row: number): Reason {
    const index = mixture.favourer(weights, row);
    return index === undefined ? this.byQuality(row) : this.byAccount(this.contents.accounts[index]);
  }
}
