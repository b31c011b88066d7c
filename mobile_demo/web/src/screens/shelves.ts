/** Short rows of items, as on a shop's front page. */

import type { App } from "../app.js";
import { type Shelf, shelves } from "../shelves.js";
import { CardList } from "../ui/cards.js";
import { button, emptyState, heading } from "../ui/controls.js";
import { fill, h } from "../ui/dom.js";
import type { Screen } from "./screen.js";
import { tagFilter } from "./tags.js";

const SIZE = 5; // items on a shelf: one row on a laptop

export function shelvesScreen(app: App): Screen {
  const { device, feed } = app;
  const [filter, rows] = [h("div", "choices"), h("div", "shelves")];
  let shown: unknown[] = [];

  const row = ({ title, picks }: Shelf) =>
    h("section", "", h("h2", "", title), new CardList(app, "tile", title).show(picks));

  /** Opening an item changes nothing, so that the shelves are as they were when the user comes back. */
  async function refresh(): Promise<void> {
    const state = [device.rec.bundle, JSON.stringify([device.mutes, ...device.opinions]), feed.tag];
    if (state.every((part, n) => part === shown[n])) return;
    shown = state;
    const found = await shelves(device, SIZE, feed.tag);
    const everything = feed.tag !== null && button("Show all tags", () => app.filter(null));
    const liked = [...device.opinions.values()].includes("like");
    fill(filter, tagFilter(app));
    fill(
      rows,
      found.map(row),
      found.length
        ? !liked && h("p", "small", "Like something to get shelves of your own.")
        : emptyState("shelves", "The shelves are empty", "Nothing is left.", everything),
    );
  }

  return { element: h("div", "", heading("Shelves", "Filled on this device", filter), rows), refresh };
}
