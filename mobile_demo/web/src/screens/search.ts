/** Rating what the user already knows. */

import type { App } from "../app.js";
import type { Pick } from "../device.js";
import { MAX_RESULTS, SearchIndex } from "../search.js";
import { CardList } from "../ui/cards.js";
import { emptyState, heading, iconButton } from "../ui/controls.js";
import { fill, h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { plural } from "../wording.js";
import type { Screen } from "./screen.js";

export function searchScreen(app: App): Screen {
  const list = new CardList(app, "line", "Results", "h2");
  const count = h("div", { role: "status" });
  // Suggestions and spelling checks would tell the keyboard's or the browser's maker what was searched for.
  const field = h("input", {
    type: "search",
    "aria-label": "Title or tag",
    placeholder: "Title or tag",
    maxlength: 100,
    enterkeyhint: "done",
    autocomplete: "off",
    autocorrect: "off",
    autocapitalize: "off",
    spellcheck: false,
  });
  let index: SearchIndex | undefined;
  let searched: string | undefined;
  let picks: Pick[] = [];

  function refresh(): void {
    const [{ rec, mutes }, query] = [app.device, field.value.trim()];
    if (index?.bundle !== rec.bundle || JSON.stringify(index.mutes) !== JSON.stringify(mutes)) {
      [index, searched] = [new SearchIndex(rec.bundle, mutes), undefined];
    }
    const advice = `Check the spelling, or try fewer words.${mutes.length ? " What you muted is left out." : ""}`;
    if (query !== searched) {
      [picks, searched] = [index.find(query), query];
      const found =
        picks.length === MAX_RESULTS ? `The first ${MAX_RESULTS} results` : plural(picks.length, "result");
      fill(
        count,
        picks.length
          ? h("p", "label", query ? found : "Well known")
          : emptyState("search", `Nothing matches “${query}”`, advice),
      );
    }
    list.show(picks);
  }

  field.addEventListener("input", () => app.run());
  const clear = iconButton("Clear", "close", () => {
    field.value = "";
    field.focus();
    app.run();
  });
  const element = h(
    "div",
    "",
    heading("Search", "Rate what you already know. Queries stay here."),
    h("div", { class: "field", role: "search" }, icon("search"), field, clear),
    count,
    list.element,
  );
  return { element, refresh };
}
