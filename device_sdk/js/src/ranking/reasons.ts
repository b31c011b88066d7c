/** Putting into words why an item is on a page. */

import type { FullEvent } from "../event.js";
import type { Contents } from "../format/contents.js";
import { FRESH } from "../format/trends.js";
import { Reason } from "../page.js";
import type { Profile } from "../scorers/interface.js";
import type { Mixture } from "../scorers/mixture.js";
import { DAY } from "../scorers/recency.js";

const WELL_RATED = 0.5; // standard deviations of quality: about the top third
const POORLY_RATED = -1; // the bottom sixth, whose count of likes may be nothing but its noise
const RISING = 1.5; // half as many again as usual
const RISING_PEOPLE = 5; // more than the noise could invent
const VERBS = new Map(Object.entries({ click: "opened", view: "viewed", purchase: "bought", like: "liked" }));
const PERIODS = Object.entries({ "right now": 0.25, today: 2, "this week": 14, "this month": 60 }); // days at most
const UNITS = Object.entries({ year: 365, month: 30.4, week: 7 });

const TASTE = new Reason("taste", "Fits your taste as a whole");
export const EXPLORE = new Reason("explore", "Something different, to learn more about your taste");
export const QUESTION = new Reason("question", "Your answer says a lot about your taste");

function verb(event: FullEvent): string {
  return event.rating === null ? (VERBS.get(event.action.toLowerCase()) ?? "chose") : "liked";
}

export function byAccount({ name }: { name: string }): Reason {
  return new Reason("account", `Liked by the group “${name}”`, null, name);
}

/** Each method takes a catalog row. `events` speak for the entries of the profile's history. */
export class Reasons {
  private readonly contents: Contents;

  constructor(
    private readonly profile: Profile,
    private readonly events: readonly FullEvent[],
  ) {
    this.contents = profile.scorer.contents;
  }

  /** For an item that is there for what others think of it, or for want of anything better. */
  byQuality(row: number): Reason {
    const { quality, feedback, tailStart } = this.contents;
    if (quality[row] < WELL_RATED || feedback.kind !== "stars") return this.byPopularity(row);
    if (row >= tailStart) return new Reason("little_known", "Well rated and little known");
    return new Reason("quality", "Well rated by reliable raters");
  }

  byPopularity(row: number): Reason {
    const { popularity, quality, tailStart, trained } = this.contents;
    if (popularity[row] <= 0) {
      return new Reason("unknown", row >= trained ? "New in the catalog" : "Few people have rated it");
    }
    if (quality[row] <= POORLY_RATED) return new Reason("popular", "Others have tried it");
    return new Reason("popular", row < tailStart ? "Popular with many people" : "Liked by others");
  }

  /** For an item that many have had lately. */
  byTrend(row: number): Reason {
    return this.rising(row) ?? new Reason("trending", `Popular ${this.period() ?? "at the last update"}`);
  }

  private rising(row: number): Reason | undefined {
    const period = this.period();
    const rises = period && this.contents.rise[row] >= RISING && this.contents.recent[row] >= RISING_PEOPLE;
    return rises ? new Reason("trending", `Rising ${period}`) : undefined;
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
    const title = cited >= 0 ? catalog.titles[cited] || event.itemId : "an item that has left the catalog";
    if (cause.kind !== "tags")
      return new Reason("history", `Because you ${verb(event)} ${title}`, event.itemId);
    const tags = cited >= 0 ? catalog.tags[cited] : event.tags;
    const shared = catalog.tags[row].filter((tag) => tags.includes(tag)).slice(0, 3);
    const how = shared.length ? `Tagged ${shared.join(", ")},` : "Described";
    return new Reason("tags", `${how} like ${title}`, event.itemId);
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
    if (gaps.length < 2) return new Reason("again", `You ${verb(event)} this before`, event.itemId);
    const days = (gaps[gaps.length >> 1] + gaps[(gaps.length - 1) >> 1]) / 2; // the median
    const [unit, length] = UNITS.find((each) => days >= 0.9 * each[1]) ?? ["day", 1];
    const count = Math.round(days / length);
    const does = event.action.toLowerCase() === "purchase" ? "buy" : "come back to";
    return new Reason(
      "again",
      `You ${does} this about every ${count > 1 ? `${count} ${unit}s` : unit}`,
      event.itemId,
    );
  }

  /** As `byHistory`, unless the item is one that the reranker makes room for. */
  byBalance(row: number): Reason {
    const reason = this.byQuality(row);
    return reason.kind === "little_known" ? reason : this.byHistory(row);
  }

  /** The account that adds the most to this item's place in the mixture. */
  byMixture(mixture: Mixture, weights: Float64Array, row: number): Reason {
    const index = mixture.favourer(weights, row);
    return index === undefined ? this.byQuality(row) : byAccount(this.contents.accounts[index]);
  }
}
