/** One thing that the user did. A rating, where given, speaks instead of the action. */
export interface Event {
  readonly itemId: string;
  /** "click" if absent. */
  readonly action?: string;
  readonly rating?: number | null;
  readonly time?: Date | null;
  /** These let the event count once the item has left the catalog. */
  readonly tags?: readonly string[];
}

/** An event with every field present. */
export type FullEvent = Required<Event>;

const FIRST_SECOND = -62_135_596_800; // of the year 1
const END = 253_402_300_800; // of the year 9999. Python reads no time outside these

/** A time in seconds since 1970. Throws a TypeError for anything but a Date, and a RangeError for a wild one. */
export function seconds(time: Date, name = "a time"): number {
  // `instanceof` would refuse a Date from another frame.
  if (typeof time?.getTime !== "function") throw new TypeError(`${name} must be a Date, such as new Date()`);
  const value = time.getTime() / 1000;
  if (!(value >= FIRST_SECOND && value < END)) {
    throw new RangeError(`${name} must be a valid Date in the years 1 to 9999`);
  }
  return value;
}

/** A copy with the defaults filled in. Throws a TypeError or a RangeError for a wrong field. */
export function checkedEvent(event: Event): FullEvent {
  if (typeof event !== "object" || !event) throw new TypeError("an event is an object such as { itemId }");
  const { itemId, action = "click", rating = null, time = null, tags = [] } = event;
  if (typeof itemId !== "string" || !itemId) throw new TypeError("an itemId must be text that is not empty");
  if (typeof action !== "string" || !action) {
    throw new TypeError('an action must be a name such as "click", and a rating goes in { rating } after it');
  }
  if (rating !== null && !Number.isFinite(rating)) throw new TypeError("a rating must be a finite number");
  if (time !== null) seconds(time);
  if (!Array.isArray(tags) || !tags.every((tag) => typeof tag === "string")) {
    throw new TypeError("tags must be an array of texts");
  }
  return { itemId, action, rating, time: time && new Date(time.getTime()), tags: tags.slice() };
}
