/** The Privacy screen's list of what is stored, with the ways to take it out. */

import type { Event } from "tacitrec";
import type { App } from "../app.js";
import { button, buttons, notice, titled } from "../ui/controls.js";
import { type Child, h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import type { Pager } from "../ui/pager.js";
import { actionName, formatTime, plural } from "../wording.js";

const ERASING =
  "This deletes every reaction and all that was learned from them, and withdraws any that you shared. It can’t be undone.";

export function historyPanel(app: App, pager: Pager): Child {
  const { rec, events, status } = app.device;

  function row({ itemId, action, time }: Event): Child {
    const title = rec.bundle.item(itemId)?.title ?? itemId;
    const when = time ? ` · ${formatTime(time)}` : "";
    return [
      icon(action === "like" || action === "dislike" ? action : "feed"),
      h("div", "grow", h("p", { dir: "auto" }, title), h("p", "small", actionName(action) + when)),
      button("Forget", () => app.forget(itemId), { look: "quiet", name: `Forget ${title}` }),
    ];
  }

  async function download(): Promise<void> {
    const href = URL.createObjectURL(new Blob([await rec.export()], { type: "application/json" }));
    h("a", { href, download: "tacitrec-history.json" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 10_000); // Safari reads it after the click has returned
    app.shell.toast("Exported. The file is not encrypted, and erasing leaves it in place.");
  }

  const erase = () =>
    app.shell.confirm("Erase your history?", ERASING, "Keep it", "Erase all", () => app.erase());
  const trouble = status.storeError
    ? notice("alert", "This browser isn’t storing your history", status.storeError)
    : status.setAside.length > 0 &&
      notice(
        "alert",
        "An earlier history was damaged",
        "It was set aside, and a new one began. Erase deletes both.",
      );
  const detail = events.length
    ? `${plural(events.length, "event")}, stored in this browser.`
    : "Nothing is stored. What you like or open is listed here.";
  return [
    titled("Your history", detail),
    trouble,
    pager.show(events, row),
    buttons(
      events.length > 0 || trouble
        ? button("Export", () => app.run(download), { icon: "export" })
        : status.personalizing && button("Answer questions", () => app.startWelcome()),
      // With no event there may still be a note of what was scrolled past.
      button("Erase", erase, { look: "caution", icon: "erase" }),
    ),
  ];
}
