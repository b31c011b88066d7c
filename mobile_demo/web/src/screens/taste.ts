/** What the user has liked, a question to add to it, and the weights that the device has learned. */

import type { App } from "../app.js";
import { CardList } from "../ui/cards.js";
import { button, chart, heading, panel, titled } from "../ui/controls.js";
import { type Child, fill, h } from "../ui/dom.js";
import { tastePanel } from "../ui/tastePanel.js";
import { modeName, muteName, percent } from "../wording.js";
import type { Screen } from "./screen.js";
import { muteButton } from "./tags.js";

const BARS = 5;
const MIX = `“${modeName("adaptive")}” mixes these, and leans to those whose picks you choose.`;
const GROUPS =
  "Some picks come from the lists of groups of people. A group is named for its taste, not yours.";

function largest(shares: Readonly<Record<string, number>>, name = (key: string) => key): HTMLElement {
  const bars = Object.entries(shares).sort((a, b) => b[1] - a[1]);
  return chart(bars.slice(0, BARS).map(([key, share]) => [name(key), share, percent(share)]));
}

export function tasteScreen(app: App): Screen {
  const { device } = app;
  const [left, right] = [h("div", "stack"), h("div", "stack")];
  const skipped: string[] = [];
  let groupsOpen = false;

  async function question(): Promise<Child> {
    if (!device.status.personalizing) return button("Turn on", () => app.personalize(true));
    const pick = await device.question(skipped);
    if (!pick) return null;
    const skip = button("Skip", () => app.run(() => skipped.push(pick.itemId)), { look: "quiet" });
    const title = "Do you like this one?";
    return h(
      "section",
      "ask",
      h("div", "row", h("h2", "grow", title), skip),
      new CardList(app, "line", title).show([pick]),
    );
  }

  /** With no reaction the weights are everyone's, and would pass for this user's. */
  async function weights(): Promise<Child> {
    if (!device.opinions.size) return null;
    const { rankers, accounts } = await device.rec.weights();
    const flip = () => {
      groupsOpen = !groupsOpen;
      app.run();
    };
    const toggle = button(groupsOpen ? "Hide" : "Show", flip, { look: "quiet", key: "groups" });
    toggle.setAttribute("aria-expanded", String(groupsOpen));
    return [
      panel(titled("What ranks your feed", MIX), largest(rankers, modeName)),
      Object.keys(accounts).length > 0 &&
        panel(h("div", "row", titled("Closest groups", GROUPS), toggle), groupsOpen && largest(accounts)),
    ];
  }

  function muted(): Child {
    const rows = device.mutes.map((where) => {
      const unmute = button("Unmute", () => app.unmute(where), {
        look: "quiet",
        name: `Unmute ${muteName(where)}`,
      });
      return h("li", "row", h("p", "grow", muteName(where)), unmute);
    });
    const about = rows.length ? "These are left out of every screen." : "Mute a tag, and no screen shows it.";
    return panel(
      h("div", "row", titled("Muted", about), muteButton(app)),
      rows.length > 0 && h("ul", "records", rows),
    );
  }

  async function refresh(): Promise<void> {
    fill(left, tastePanel(device), await question());
    fill(right, muted(), await weights());
  }

  const top = heading("Your taste", "Worked out on this device, from your reactions");
  return { element: h("div", "", top, h("div", "sides", left, right)), refresh };
}
