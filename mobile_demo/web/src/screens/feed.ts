/** The recommendations, with more as the user scrolls. */

import { MODES, TransferError } from "tacitrec";
import type { App } from "../app.js";
import { CardList } from "../ui/cards.js";
import { button, chooser, emptyState, heading, iconButton, notice, titled } from "../ui/controls.js";
import { type Child, fill, h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { tastePanel } from "../ui/tastePanel.js";
import { capitalized, failure, modeName } from "../wording.js";
import type { Screen } from "./screen.js";
import { tagFilter } from "./tags.js";

export function feedScreen(app: App): Screen {
  const { device, feed, shell } = app;
  const list = new CardList(app, "full", "Your feed", "h2");
  const [choices, notices, end] = [h("div", "choices"), h("div", "notices"), h("div", "end")];
  const side = h("aside", { "aria-label": "Your taste" });
  const element = h(
    "div",
    "feed",
    heading("Your feed", device.config.note || "Ranked on this device", choices),
    h("div", "", notices, list.element, end),
    side,
  );

  const more = () => app.run(() => feed.ended || feed.loadPage());
  // A screen reader may reach the end without scrolling there.
  const moreButton = button("Show more", async () => {
    const first = feed.picks.length;
    await more();
    list.element.children[first]?.querySelector("button")?.focus();
  });
  const nearEnd = new IntersectionObserver((entries) => entries.at(-1)?.isIntersecting && more(), {
    rootMargin: "300px",
  });
  const passing = new IntersectionObserver((entries) => {
    const cards = [...list.element.children];
    const above = entries.filter((entry) => !entry.isIntersecting && entry.boundingClientRect.bottom < 0);
    if (above.length) feed.markPassed(Math.max(...above.map((entry) => cards.indexOf(entry.target))) + 1);
  });

  function startOver(mode?: string): void {
    app.run(() => {
      feed.restart(mode);
      scrollTo(0, 0);
    });
  }

  function chooseMode(): void {
    const rows = feed.modes.map((mode) => {
      const chosen = mode === feed.mode;
      const words = titled(modeName(mode), MODES[mode].summary, "strong");
      const row = h(
        "button",
        { type: "button", class: "option row", "aria-pressed": chosen },
        words,
        chosen && icon("check"),
      );
      row.addEventListener(
        "click",
        shell.closing(() => startOver(mode)),
      );
      return row;
    });
    shell.showDialog("How to rank", h("div", "", rows));
  }

  function state(): Child {
    if (!device.status.personalizing) {
      const turnOn = button("Turn on", () => app.personalize(true), { look: "quiet" });
      return notice(
        "pause",
        "Personalization is off",
        "Everyone gets these picks, and nothing is saved.",
        turnOn,
      );
    }
    const error = device.failure;
    const retry = iconButton("Try again", "retry", () => app.update());
    return (
      error && notice(error instanceof TransferError ? "offline" : "alert", ...failure(error, true), retry)
    );
  }

  function ending(): Child {
    if (!feed.ended) return moreButton;
    if (feed.tag !== null) {
      const detail = `There is nothing more tagged “${capitalized(feed.tag)}”.`;
      return emptyState(
        "check",
        "That’s everything",
        detail,
        button("Show all tags", () => app.filter(null)),
      );
    }
    if (feed.picks.length) {
      return emptyState(
        "check",
        "That’s everything",
        "An update may bring more.",
        button("Back to the top", startOver),
      );
    }
    const detail =
      "You have reacted to or muted everything on offer. Forget or unmute something to see it again.";
    return emptyState(
      "feed",
      "Nothing left to show",
      detail,
      button("See your history", () => app.navigate("privacy")),
    );
  }

  async function refresh(): Promise<void> {
    if (!feed.picks.length) await feed.loadPage();
    fill(choices, chooser("How to rank", modeName(feed.mode), chooseMode), tagFilter(app));
    fill(notices, state());
    list.show(feed.picks);
    fill(end, ending());
    fill(side, tastePanel(device));
    // Observing anew reports where things are now, as when a page was too short to fill the window.
    for (const observer of [passing, nearEnd]) observer.disconnect();
    for (const card of list.element.children) passing.observe(card);
    nearEnd.observe(moreButton);
  }

  return { element, refresh };
}
