/** One item, and more like it. */

import type { App } from "../app.js";
import { PAGE_SIZE, type Pick, picksOf } from "../device.js";
import { CardList } from "../ui/cards.js";
import { button, buttons, facts, titled } from "../ui/controls.js";
import { cover } from "../ui/covers.js";
import { type Child, fill, h } from "../ui/dom.js";
import { gauge } from "../ui/icons.js";
import { capitalized, chance, formatCell } from "../wording.js";
import type { Screen } from "./screen.js";
import { muteButton } from "./tags.js";

const [MAX_FACTS, MAX_TAGS] = [6, 12];

export function detailScreen(app: App, pick: Pick): Screen {
  const { rec } = app.device;
  let [similar, mutes]: [Pick[], string] = [[], ""];
  const list = new CardList(app, "line", "More like this");
  const [verdict, reactions, more] = [h("div", ""), buttons(), h("section", "")];
  const title = h("h2", "", "More like this");

  /** It is here and not on the cards, where it would be read as their order. */
  async function prediction(): Promise<Child> {
    const opinion = app.opinionOf(pick.itemId);
    if (opinion)
      return h("strong", "", opinion === "like" ? "You like this." : "You said that this is not for you.");
    const [{ rating, probability }] = await rec.predict([pick.itemId]);
    if (rating === null) return null; // learned from clicks, which do not give a chance of liking
    const words = titled(chance(probability), "An estimate. It does not set the order.", "strong");
    return h("div", "row", gauge(probability), words);
  }

  const cells = Object.entries(rec.bundle.item(pick.itemId)?.columns ?? {})
    .flatMap(([name, cell]): [string, string][] =>
      cell === null || cell === "" ? [] : [[capitalized(name), formatCell(cell)]],
    )
    .slice(0, MAX_FACTS);
  const chips = pick.tags.slice(0, MAX_TAGS).map((tag) =>
    button(capitalized(tag), () => app.filter(tag), {
      look: "neutral",
      name: `Show only ${capitalized(tag)}`,
    }),
  );
  const element = h(
    "div",
    "detail",
    button("Back", () => history.back(), { look: "quiet", icon: "back" }),
    h(
      "article",
      "panel",
      cover(pick, 5, 4),
      h(
        "div",
        "stack",
        h("div", "", h("h1", { dir: "auto" }, pick.title), pick.reason && h("p", "reason", pick.reason)),
        chips.length > 0 && h("div", "chips", chips),
        verdict,
        cells.length > 0 && facts(cells, "columns"),
        reactions,
      ),
    ),
    more,
  );

  /** A card that gets a reaction stays in the list, so only a mute makes the list anew. */
  async function refresh(): Promise<void> {
    if (mutes !== JSON.stringify(app.device.mutes)) {
      [similar, mutes] = [
        picksOf(await rec.similar(pick.itemId, PAGE_SIZE)),
        JSON.stringify(app.device.mutes),
      ];
    }
    fill(verdict, await prediction());
    const opinion = app.opinionOf(pick.itemId);
    fill(
      reactions,
      button("Not for me", () => app.react(pick, "dislike"), {
        look: opinion === "dislike" ? "destructive" : "neutral",
        icon: "dislike",
        pressed: opinion === "dislike",
      }),
      button("Like", () => app.react(pick, "like"), { icon: "like", pressed: opinion === "like" }),
      muteButton(app, pick.tags),
    );
    fill(more, similar.length > 0 && [title, list.show(similar)]);
  }

  return { element, refresh };
}
