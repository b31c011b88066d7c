/** The Privacy screen's list of what is stored, with the ways to take it out. */

import type { Event } from "tacitrec";
import type { App } from "../app.js";
import { button, buttons, notice, titled } from "../ui/controls.js";
import { type Child, h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import type { Pager } from "../ui/pager.js";
import { actionName, capitalized, formatTime, listed, plural, protection } from "../wording.js";

const ERASING =
  "This deletes every reaction and mute, and all that this device learned from them. It can’t be undone. It also withdraws anything that you shared.";

export function historyPanel(app: App, pager: Pager): Child {
  const { rec, events, mutes, status } = app.device;
  // Forget erases all of an item's events, so they share a row. The item of the latest event comes last.
  const byItem = new Map<string, Event[]>();
  for (const event of events) {
    const own = byItem.get(event.itemId) ?? [];
    own.push(event);
    byItem.delete(event.itemId);
    byItem.set(event.itemId, own);
  }

  function row([itemId, own]: [string, Event[]]): Child {
    const title = rec.bundle.item(itemId)?.title ?? itemId;
    const actions = listed([...new Set(own.map((event) => actionName(event.action).toLowerCase()))]);
    const time = own.at(-1)?.time;
    const detail = capitalized(actions) + (time ? ` · ${formatTime(time)}` : "");
    return [
      icon(app.opinionOf(itemId) ?? "feed"),
      h("div", "grow", h("p", { dir: "auto" }, title), h("p", "small", detail)),
      button("Forget", () => app.forget(itemId), { look: "quiet", name: `Forget ${title}` }),
    ];
  }

  function upload(): void {
    const picker = h("input", { type: "file", accept: ".json,application/json" });
    picker.addEventListener("change", () => picker.files?.[0] && app.import(picker.files[0]));
    picker.click();
  }

  async function download(): Promise<void> {
    const href = URL.createObjectURL(new Blob([await rec.export()], { type: "application/json" }));
    h("a", { href, download: "tacitrec-history.json" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 10_000); // Safari reads it after the click has returned
    app.shell.toast("Exported. The file is not encrypted, and erasing leaves it in place.");
  }

  const warning = `${ERASING} ${protection(rec.bundle).withdrawal}`;
  const erase = () =>
    app.shell.confirm("Erase your history?", warning, "Keep it", "Erase all", () => app.erase());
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
    pager.show([...byItem], row),
    buttons(
      events.length > 0 || mutes.length > 0 || trouble
        ? button("Export", () => app.run(download), { icon: "export" })
        : status.personalizing && button("Answer questions", () => app.startWelcome()),
      button("Import", upload, { icon: "download" }),
      // With no event there may still be a note of what was scrolled past.
      button("Erase", erase, { look: "caution", icon: "erase" }),
    ),
  ];
}
