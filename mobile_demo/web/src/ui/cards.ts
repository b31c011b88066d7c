/** Items as cards, with their two reactions. */

import type { Opinion, Pick } from "../device.js";
import { tagLine } from "../wording.js";
import { iconButton } from "./controls.js";
import { cover } from "./covers.js";
import { fill, h } from "./dom.js";

export interface CardHost {
  opinionOf(itemId: string): Opinion | undefined;
  react(pick: Pick, opinion: Opinion): unknown;
  open(pick: Pick): unknown;
}

/** A "full" card has a reason and a large cover, a "line" is small, and a "tile" only opens. */
type Shape = "full" | "line" | "tile";
const TILES = { full: [5, 4], line: [2, 2], tile: [5, 3] } as const;
const REACTIONS = { dislike: "Not for me", like: "Like" } as const;

export class CardList {
  readonly element: HTMLElement;
  private cards = new Map<Pick, HTMLElement>();

  constructor(
    private readonly host: CardHost,
    private readonly shape: Shape,
    label: string,
    private readonly level: "h2" | "h3" = "h3",
  ) {
    this.element = h("ul", { class: `cards ${shape}`, "aria-label": label });
  }

  /** A card that was there before is left in place. */
  show(picks: readonly Pick[]): HTMLElement {
    this.cards = new Map(picks.map((pick) => [pick, this.cards.get(pick) ?? this.card(pick)]));
    for (const [pick, card] of this.cards) {
      for (const control of card.querySelectorAll<HTMLElement>("[data-opinion]")) {
        const pressed = this.host.opinionOf(pick.itemId) === control.dataset.opinion;
        control.setAttribute("aria-pressed", String(pressed));
      }
    }
    fill(this.element, [...this.cards.values()]);
    return this.element;
  }

  private card(pick: Pick): HTMLElement {
    const { host, shape } = this;
    const open = h("button", { type: "button", class: "open" }, h("span", { dir: "auto" }, pick.title));
    open.addEventListener("click", () => host.open(pick));
    const reactions = (["dislike", "like"] as const).map((opinion) => {
      const control = iconButton(`${REACTIONS[opinion]}: ${pick.title}`, opinion, () =>
        host.react(pick, opinion),
      );
      control.dataset.opinion = control.dataset.key = opinion;
      return control;
    });
    const [columns, rows] = TILES[shape];
    return h(
      "li",
      pick.fresh ? "card fresh" : "card",
      cover(pick, columns, rows),
      h(
        "div",
        "words",
        h(this.level, "", open),
        shape !== "tile" && pick.tags.length > 0 && h("p", "small tags", tagLine(pick.tags)),
        shape !== "line" && h("p", pick.promoted ? "reason promoted" : "reason", pick.reason),
      ),
      shape !== "tile" && h("div", "reactions", pick.fresh && h("span", "new", "New"), reactions),
    );
  }
}
