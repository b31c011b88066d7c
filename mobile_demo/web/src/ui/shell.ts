/** What is around every screen: the tabs, the dialog, and the messages. */

import { type Action, button, buttons, iconButton, logo } from "./controls.js";
import { type Child, fill, focus, h } from "./dom.js";
import { icon } from "./icons.js";

export const TABS = {
  feed: "Feed",
  shelves: "Shelves",
  search: "Search",
  taste: "Your taste",
  privacy: "Privacy",
};
export type Tab = keyof typeof TABS;

const TOAST_MILLISECONDS = 5000;
const DOUBLE_TAP = { milliseconds: 400, pixels: 24 };

/**
 * A control often gives way to another as soon as it is used, so a double tap or a held key counts once.
 * Otherwise it would forget the next row, or answer a question that nobody has read.
 */
function ignoreRepeats(): void {
  let last: MouseEvent | undefined;
  function onClick(event: MouseEvent): void {
    const again =
      last &&
      event.timeStamp - last.timeStamp < DOUBLE_TAP.milliseconds &&
      Math.hypot(event.x - last.x, event.y - last.y) < DOUBLE_TAP.pixels;
    const repeated = event.detail === 2 || (event.detail > 0 && again); // a key's click has a detail of 0
    if (repeated && !(event.target as Element).closest(".pager")) {
      event.preventDefault();
      event.stopPropagation();
    } else last = event;
  }
  addEventListener("click", onClick, { capture: true });
  addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault());
}

export class Shell {
  readonly main = h("main", "");
  private readonly links = new Map<Tab, HTMLElement>();
  private readonly nav: HTMLElement;
  private readonly messages = h("div", { class: "messages", role: "status" });
  private readonly dialog = h("dialog", { "aria-labelledby": "dialog-title" });
  private timer: number | undefined;
  /** Where the focus was before it went to Undo: the control, and the panel in case the control goes. */
  private origin: (HTMLElement | null)[] = [];

  constructor(navigate: (tab: Tab) => unknown) {
    for (const tab of Object.keys(TABS) as Tab[]) {
      const link = h("a", { href: `#${tab}` }, icon(tab), TABS[tab]);
      link.addEventListener("click", (event) => {
        if (event.ctrlKey || event.metaKey || event.shiftKey) return;
        event.preventDefault();
        navigate(tab);
      });
      this.links.set(tab, link);
    }
    const skip = button("Skip to the content", () => focus(this.main), { look: "primary" });
    skip.classList.add("skip");
    this.nav = h("nav", { "aria-label": "Screens", hidden: true }, skip, logo(), [...this.links.values()]);
    this.dialog.addEventListener("click", ({ target }) => target === this.dialog && this.closeDialog());
    this.dialog.addEventListener("close", () => this.dialog.open || this.dialog.replaceChildren());
    ignoreRepeats();
    document.body.append(this.nav, this.messages, this.main, this.dialog);
  }

  /** With no tab, the tabs are hidden. */
  markTab(current: Tab | null): void {
    this.nav.hidden = !current;
    for (const [tab, link] of this.links)
      link.setAttribute("aria-current", tab === current ? "page" : "false");
  }

  showDialog(title: string, ...parts: Child[]): void {
    const close = iconButton("Close", "close", () => this.closeDialog());
    const top = h("div", "row", h("h2", { id: "dialog-title", class: "grow" }, title), close);
    this.dialog.replaceChildren(h("div", "sheet", top, parts));
    this.dialog.showModal();
    this.dialog.querySelector<HTMLElement>("[aria-pressed=true]")?.focus();
  }

  /** Asks before something that cannot be undone. */
  confirm(title: string, detail: string, no: string, yes: string, action: Action): void {
    const keep = button(no, () => this.closeDialog(), { look: "neutral" });
    this.showDialog(
      title,
      h("p", "muted", detail),
      buttons(keep, button(yes, this.closing(action), { look: "destructive" })),
    );
    keep.focus();
  }

  closeDialog(): void {
    this.dialog.close();
  }

  /** For a dialog's button. */
  closing(action: Action): Action {
    return () => {
      this.closeDialog();
      action();
    };
  }

  /** One with an `undo` stays until the next change or screen. It takes a keyboard's focus, and gives it back. */
  toast(message: string, undo?: Action): void {
    const back = undo && button("Undo", undo, { look: "quiet" });
    const close = undo && iconButton("Dismiss", "close", () => this.clearMessage());
    this.say(h("div", "toast", h("span", "grow", message), back, close));
    if (!undo) this.timer = setTimeout(() => this.clearMessage(), TOAST_MILLISECONDS);
    const focused = this.main.querySelector<HTMLElement>(":focus-visible");
    this.origin = [focused, focused?.closest("section") ?? null];
    if (focused) back?.focus();
  }

  /** For a screen reader alone, of a change that others can see. */
  announce(message: string): void {
    this.say(h("p", "unseen", message));
  }

  clearMessage(): void {
    this.say(null);
  }

  private say(message: Child): void {
    clearTimeout(this.timer);
    const origin = this.origin.find((element) => element?.isConnected);
    if (origin && this.messages.contains(document.activeElement)) focus(origin);
    fill(this.messages, message);
  }
}
