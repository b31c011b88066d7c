/** The requests that bring a collector's copy of the contribution up to date. They are pure functions. */

import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex } from "@noble/hashes/utils.js";
import { encodeText, toJson } from "../format/text.js";
import type { Contribution } from "../store/consent.js";
import type { StoredEvent } from "../store/records.js";
import { request, type SharingRequest } from "./post.js";

const MAX_BODY_BYTES = 2 ** 18;
const MAX_REQUEST_EVENTS = 2000;
const MAX_EVENTS = 100_000; // in one contribution
const MAX_ITEM_BYTES = 1000;
const MAX_ACTION_BYTES = 100;
const MAX_RATING = 1e14;
const ENVELOPE_BYTES = 256; // more than a request needs beside its events
const DROPPED_AT_ONCE = 10_000; // of the oldest events, since dropping any means sending the rest again
const REVISION_JUMP = 2 ** 20; // more requests than another copy of the device will have made

type SharedEvent = [itemId: string, action: string, rating: number | null, milliseconds: number];

/** Store `before`, send `request`, and once it is acknowledged store `after`. */
export interface Step {
  readonly before: Contribution;
  readonly request: SharingRequest;
  readonly after: Contribution;
}

/** The id that a contribution is stored under. Knowing it is not enough to change the contribution. */
export const contributorId = (secret: string) =>
  bytesToHex(sha256(encodeText(`tacitrec contributor ${secret}`))).slice(0, 32);

export const withdrawal = (secret: string) => request("/v1/withdrawal", { secret });

/** For a collector that may hold anything. */
export const fromTheStart = (state: Contribution): Contribution => ({
  ...state,
  held: 0,
  digest: "",
  settled: false,
  stale: state.held || state.stale,
});

/** For a collector that has a later revision, from a copy of this device or from before a restore. */
export const overtaking = (state: Contribution): Contribution => ({
  ...fromTheStart(state),
  revision: state.revision + REVISION_JUMP,
});

const fits = (text: string, limit: number) =>
  !/[\0\ud800-\udfff]/u.test(text) && (text.length * 3 <= limit || encodeText(text).length <= limit);

/** The events with this label as they are sent, less those that a collector would refuse. */
function sharedEvents(events: readonly StoredEvent[], label: string): SharedEvent[] {
  const shared = events
    .filter((event) => event.label === label)
    .map(({ itemId, action, rating, at }): SharedEvent => [itemId, action, rating, Math.floor(at)])
    .filter(
      ([itemId, action, rating, time]) =>
        fits(itemId, MAX_ITEM_BYTES) &&
        fits(action, MAX_ACTION_BYTES) &&
        Math.abs(rating ?? 0) <= MAX_RATING &&
        time >= 0,
    );
  const excess = Math.max(shared.length - MAX_EVENTS, 0);
  return shared.slice(Math.ceil(excess / DROPPED_AT_ONCE) * DROPPED_AT_ONCE);
}

/**
 * Only the new events go while the earlier ones are as they were. Otherwise they all go again.
 *
 * While `paused` no event goes, so a deletion empties the collector's copy until the pause ends.
 */
export function steps(
  from: Contribution,
  stored: readonly StoredEvent[],
  url: string,
  paused: boolean,
): Step[] {
  const events = sharedEvents(stored, from.label);
  let [state, running] = [from, sha256.create()];
  const digest = () => bytesToHex(running.clone().digest());
  for (const event of events.slice(0, state.held)) running.update(toJson(event));
  if (state.revision && (url !== state.url || (state.held && digest() !== state.digest))) {
    [state, running] = [fromTheStart(state), sha256.create()];
  }
  if (paused) events.splice(state.held);
  const planned: Step[] = [];
  while (state.held < events.length || !state.settled) {
    const before = { ...state, revision: state.revision + 1, url, settled: false };
    const { secret, revision, held: keep } = before;
    let [held, room] = [keep, MAX_BODY_BYTES - ENVELOPE_BYTES];
    for (const event of events.slice(keep, keep + MAX_REQUEST_EVENTS)) {
      const line = toJson(event);
      room -= line.length + 1;
      if (room < 0) break;
      running.update(line);
      held++;
    }
    state = { ...before, held, digest: digest(), settled: true, stale: 0 };
    const fields = { secret, revision, keep, events: events.slice(keep, held) };
    const replaces = !!before.stale || held === keep;
    planned.push({ before, request: request("/v1/contribution", fields, replaces), after: state });
  }
  return planned;
}
