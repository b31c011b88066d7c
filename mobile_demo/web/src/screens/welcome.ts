/** A few questions, chosen by `ask`. */

import type { App } from "../app.js";
import type { Opinion, Pick } from "../device.js";
import { badge, button, buttons, logo, titled } from "../ui/controls.js";
import { cover } from "../ui/covers.js";
import { fill, h } from "../ui/dom.js";
import { tagLine } from "../wording.js";
import type { Screen } from "./screen.js";

const QUESTIONS = 5;
const PROMISES = [
  ["download", "One download", "Everyone gets the same signed catalog."],
  ["spark", "Ranked right here", "Each reaction changes your picks at once."],
  ["privacy", "Yours to control", "See, export or erase your history at any time."],
] as const;

export function welcomeScreen(app: App): Screen {
  const asked: string[] = [];
  let pick: Pick | undefined;
  const question = h("div", { class: "question", "aria-live": "polite", "aria-atomic": true });

  function answer(opinion?: Opinion): void {
    if (!pick) return; // a second tap, before the next question is up
    const answered = pick;
    pick = undefined;
    asked.push(answered.itemId);
    if (opinion) app.react(answered, opinion);
    else app.run();
  }

  async function refresh(): Promise<void> {
    if (pick) return;
    pick = asked.length < QUESTIONS ? await app.device.question(asked) : undefined;
    if (!pick) return app.finishWelcome();
    const steps = Array.from({ length: QUESTIONS }, (_, step) => h("i", step <= asked.length ? "done" : ""));
    fill(
      question,
      h("p", "progress", steps, `${asked.length + 1} of ${QUESTIONS}`),
      cover(pick, 5, 3),
      h("div", "words", h("h2", { dir: "auto" }, pick.title), h("p", "small tags", tagLine(pick.tags))),
    );
  }

  const element = h(
    "div",
    "welcome",
    h(
      "header",
      "row",
      logo(),
      button("Skip", () => app.run(() => app.finishWelcome()), { look: "quiet" }),
    ),
    h(
      "div",
      "pitch",
      h("h1", "", "Picks that know you, made on your device"),
      h("p", "muted", `Answer ${QUESTIONS} quick questions. Nothing is shared unless you choose.`),
      h(
        "ul",
        "",
        PROMISES.map(([name, title, detail]) => h("li", "row", badge(name), titled(title, detail, "strong"))),
      ),
    ),
    h(
      "section",
      { class: "panel", "aria-label": "Do you like this one?" },
      question,
      buttons(
        button("Not for me", () => answer("dislike"), { look: "neutral", icon: "dislike" }),
        button("Like", () => answer("like"), { look: "primary", icon: "like" }),
      ),
      button("I don’t know it", () => answer(), { look: "quiet" }),
    ),
  );
  return { element, refresh };
}
