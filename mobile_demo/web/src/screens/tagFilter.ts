import type { App } from "../app.js";
import { summarize, tagShares } from "../taste.js";
import { button, chooser } from "../ui/controls.js";
import { type Child, h } from "../ui/dom.js";
import { capitalized } from "../wording.js";

const MAX_TAGS = 24;

/** The button for the tag that the feed and the shelves are held to, if the catalog has tags. */
export function tagFilter(app: App): Child {
  const { bundle } = app.device.rec;
  const chosen = app.feed.tag;

  /** The chosen tag and the user's own come first, and then the catalog's commonest. */
  function choose(): void {
    const own = summarize(bundle, app.device.opinions).tags.keys();
    const tags = [...new Set([null, chosen, ...own, ...tagShares(bundle).keys()])].slice(0, MAX_TAGS);
    const chips = tags.map((tag) =>
      button(
        tag === null ? "All tags" : capitalized(tag),
        app.shell.closing(() => app.filter(tag)),
        {
          look: "neutral",
          pressed: tag === chosen,
        },
      ),
    );
    app.shell.showDialog("Show only", h("div", "chips", chips));
  }

  if (chosen !== null) return chooser("Filter", capitalized(chosen), choose, true);
  return tagShares(bundle).size > 0 && chooser("Filter", "Filter", choose);
}
