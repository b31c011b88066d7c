/** Choosing a tag, to show it alone or to mute it. */

import type { App } from "../app.js";
import { summarize, tagShares } from "../taste.js";
import { button, chooser } from "../ui/controls.js";
import { type Child, h } from "../ui/dom.js";
import { capitalized } from "../wording.js";

const MAX_TAGS = 30; // any other is chosen from an item that has it

/** The user's own come first, and then the catalog's commonest. */
function likelyTags({ device: { rec, opinions } }: App): string[] {
  const { tags, avoided } = summarize(rec.bundle, opinions);
  return [...tags.keys(), ...avoided, ...tagShares(rec.bundle).keys()];
}

function unmuted({ device }: App, tags: readonly string[]): string[] {
  return [...new Set(tags)]
    .filter((tag) => !device.mutes.some((where) => where.tags === tag))
    .slice(0, MAX_TAGS);
}

/** The button for the tag that the feed and the shelves are held to, if the catalog has tags. */
export function tagFilter(app: App): Child {
  const chosen = app.feed.tag;

  function choose(): void {
    const chips = [...new Set([null, chosen, ...unmuted(app, likelyTags(app))])].map((tag) => {
      const pick = app.shell.closing(() => app.filter(tag));
      return button(capitalized(tag ?? "All tags"), pick, { look: "neutral", pressed: tag === chosen });
    });
    app.shell.showDialog("Show only", h("div", "chips", chips));
  }

  if (chosen !== null) return chooser("Filter", capitalized(chosen), choose, true);
  return tagShares(app.device.rec.bundle).size > 0 && chooser("Filter", "Filter", choose);
}

/** The button that mutes one of `tags`, if there is one left to mute. */
export function muteButton(app: App, tags: readonly string[] = likelyTags(app)): Child {
  const offered = unmuted(app, tags);

  function choose(): void {
    const chips = offered.map((tag) => {
      const mute = app.shell.closing(() => app.mute(tag));
      return button(capitalized(tag), mute, { look: "neutral", name: `Mute ${capitalized(tag)}` });
    });
    app.shell.showDialog("Never show", h("div", "chips", chips));
  }

  return offered.length > 0 && button("Mute a tag", choose, { look: "quiet" });
}
