/** The SDK's modes, errors and numbers, in a user's words. */

import { type Bundle, MODES, type StoredWhere, TransferError } from "tacitrec";

const ACTIONS = new Map(Object.entries({ like: "Liked", dislike: "Disliked", click: "Opened" }));
const RANKERS = new Map(
  Object.entries({ taste: "All your likes", session: "Your latest", again: "Had before" }),
);
const LIST = new Intl.ListFormat("en-GB");
const TIME = new Intl.DateTimeFormat("en-GB", {
  day: "numeric",
  month: "short",
  hour: "2-digit",
  minute: "2-digit",
});

export const actionName = (action = "click") => ACTIONS.get(action) ?? action;
export const modeName = (mode: string) => RANKERS.get(mode) ?? MODES[mode]?.label ?? capitalized(mode);
export const capitalized = (text: string) => text.replace(/^./u, (first) => first.toUpperCase());
export const tagLine = (tags: readonly string[]) => tags.map(capitalized).join(" · ");
export const listed = (names: readonly string[]) => LIST.format(names);
export const formatTime = (time: Date | number) => TIME.format(time);
export const formatCount = (count: number) => count.toLocaleString("en");
export const percent = (share: number) => `${Math.round(100 * share)}%`;
export const plural = (count: number, noun: string) =>
  `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

/** The app mutes tags, but an import may bring any condition. */
export function muteName(where: StoredWhere): string {
  const { tags, ...others } = where;
  return typeof tags === "string" && !Object.keys(others).length ? capitalized(tags) : JSON.stringify(where);
}

/** What the bundle promises those whom it learned from, and what a withdrawal does under that promise. */
export function protection({ card }: Bundle): { title: string; detail: string; withdrawal: string } {
  const deleted =
    "When you withdraw, the server deletes your reactions at once, and nothing later is learned from them.";
  const stays = "What was already learned stays, hidden by noise, and ages out.";
  if (card.from_catalog_alone) {
    return {
      title: "Learned from nobody",
      detail: "This bundle holds the catalog alone.",
      withdrawal: `${deleted} ${stays} If the site turns privacy off, its next release leaves them out.`,
    };
  }
  if (typeof card.epsilon === "number") {
    return {
      title: `Private, with ε = ${Number(card.epsilon.toPrecision(3))}`,
      detail: "Noise limits what this bundle can tell about anyone who shared. A smaller ε tells less.",
      withdrawal: `${deleted} ${stays}`,
    };
  }
  return {
    title: "This bundle protects nobody",
    detail: "It was trained with privacy off, so it may reveal what the people in its data liked.",
    withdrawal: `${deleted} This site trains with privacy off, and its next release leaves them out.`,
  };
}

/** What went wrong with an update, and what to do. `ready` says that a bundle serves regardless. */
export function failure(error: Error, ready: boolean): [title: string, detail: string] {
  const state = ready ? "Your picks still work offline." : "The app needs one download to start.";
  return error instanceof TransferError
    ? ["Can’t reach the server", `${state} Check your connection, then try again.`]
    : ["An update was refused", `What the server sent failed its checks. ${state}`];
}

/** A model that knows nothing says one half, and none is ever certain. */
export function chance(probability: number): string {
  if (Math.abs(probability - 0.5) < 0.01) return "Hard to say";
  return `${percent(Math.min(Math.max(probability, 0.01), 0.99))} chance that you like it`;
}

export function formatBytes(count: number): string {
  if (count < 1000) return count ? `${count} B` : "Nothing";
  return count < 999_950 ? `${(count / 1e3).toFixed(1)} kB` : `${(count / 1e6).toFixed(1)} MB`;
}

/** A catalog column's value, in which the SDK gives a list as "nuts|milk". */
export function formatCell(cell: string | number | boolean): string {
  if (typeof cell === "boolean") return cell ? "Yes" : "No";
  return typeof cell === "number"
    ? String(Number(cell.toPrecision(10)))
    : cell.split("|").filter(Boolean).join(", ");
}
