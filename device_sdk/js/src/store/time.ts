/** Times are milliseconds since 1970. A fraction keeps Python's microseconds, so no event returns as another. */

import { seconds } from "../event.js";

export const HOUR = 3_600_000;
export const DAY = 24 * HOUR;
/** A record this little ahead of the clock is left to be caught up with. */
export const DRIFT = 300_000;
/** For which a clock must stay behind a record before it is believed. */
export const PROBATION = 7 * DAY;
/** 2020. A clock that has lost its time starts again from 1970, 1980, 2000 or so. */
export const UNSET_BEFORE = 1_577_836_800_000;
const LAST_YEAR = 253_370_764_800_000; // 9999, which stands for "never"

const ISO =
  /^(\d{4})-?(\d\d)-?(\d\d).(\d\d)(?::?(\d\d)(?::?(\d\d)(?:[.,](\d+))?)?)?(?:Z|([+-])([01]\d|2[0-3])(?::?([0-5]\d)(?::?([0-5]\d))?)?)$/;

/** The clock's reading, or the newest record's time while the clock is plainly unset. */
export function bestTime(reading: number, newest: number): number {
  return reading < UNSET_BEFORE && newest >= UNSET_BEFORE && newest < LAST_YEAR ? newest : reading;
}

export const toDate = (at: number) => new Date(Math.floor(at));

export function toIso(at: number): string {
  const micros = String(Math.round((at - Math.floor(at)) * 1000)).padStart(3, "0");
  return `${toDate(at).toISOString().slice(0, -1)}${micros}+00:00`.replace(".000000", "");
}

/** Throws unless it is ISO 8601 with a zone. `Date.parse` alone reads other text, differently in each engine. */
export function fromIso(text: unknown): number {
  const [, year, month, day, hour, minute = "00", second = "00", fraction = "", sign, ...zone] =
    (typeof text === "string" && ISO.exec(text)) || [];
  const local = new Date(`${year}-${month}-${day}T${hour}:${minute}:${second}Z`);
  if (local.getUTCDate() !== Number(day)) throw new RangeError("its time must be ISO 8601, with a time zone");
  const offset = zone.reduce((total, part) => total * 60 + Number(part ?? 0), 0) * 1000;
  const whole = local.getTime() + (sign === "-" ? offset : -offset);
  seconds(new Date(whole));
  return whole + Number(fraction.padEnd(6, "0").slice(0, 6)) / 1000;
}
