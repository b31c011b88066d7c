/** A `Taste` in a sentence and a chart. */

import type { Device } from "../device.js";
import { summarize } from "../taste.js";
import { capitalized, formatCount, listed, plural } from "../wording.js";
import { chart, emptyState, panel, titled } from "./controls.js";
import { h } from "./dom.js";

const NAMED = 3; // tags or titles in a sentence

export function tastePanel({ rec, opinions, status }: Device): HTMLElement {
  if (!status.personalizing) {
    return panel(emptyState("pause", "Personalization is off", "Your history is unused while it is."));
  }
  const { liked, disliked, tags, avoided } = summarize(rec.bundle, opinions);
  const named = (names: Iterable<string>) => listed([...names].slice(0, NAMED).map(capitalized));
  const notFor = avoided.length > 0 && h("p", "small", `Not for you: ${named(avoided)}.`);
  const total = liked.length;
  if (!total) {
    const title = disliked ? "No likes yet" : "Nothing to tell yet";
    return panel(emptyState("taste", title, "Like a few things, and what they share shows here."), notFor);
  }
  const titles = liked.map((item) => item.title);
  const some = listed(
    total > NAMED + 1 ? [...titles.slice(0, NAMED), `${formatCount(total - NAMED)} more`] : titles,
  );
  if (!tags.size) return panel(titled(`You have liked ${plural(total, "item")}`, `${some}.`), notFor);
  return panel(
    titled(`You lean to ${named(tags.keys())}`, `From your likes: ${some}.`),
    chart([...tags].map(([tag, count]) => [capitalized(tag), count / total, `${count} of ${total}`])),
    notFor,
  );
}
