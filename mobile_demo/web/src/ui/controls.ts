/** The parts that screens are made of. */

import { type Child, h } from "./dom.js";
import { type IconName, icon } from "./icons.js";

export type Action = () => unknown;

interface ButtonOptions {
  readonly look?: "primary" | "tonal" | "neutral" | "quiet" | "caution" | "destructive";
  readonly icon?: IconName;
  /** For a screen reader, where the label needs what is around it. */
  readonly name?: string;
  /** What the focus follows when the button is drawn anew. By default its name. */
  readonly key?: string;
  readonly pressed?: boolean;
}

export function button(label: string, action: Action, options: ButtonOptions = {}): HTMLButtonElement {
  const { look = "tonal", name, key = name ?? label, pressed } = options;
  const element = h(
    "button",
    { type: "button", class: `pill ${look}`, "aria-label": name, "aria-pressed": pressed, "data-key": key },
    options.icon && icon(options.icon),
    label && h("span", "", label),
  );
  element.addEventListener("click", () => action());
  return element;
}

export function iconButton(name: string, shown: IconName, action: Action): HTMLButtonElement {
  const element = button("", action, { look: "neutral", icon: shown, name });
  element.classList.add("round");
  return element;
}

/** A button that opens a dialog of choices, and shows the one that was made. */
export function chooser(key: string, label: string, action: Action, set = false): HTMLButtonElement {
  const name = label === key ? key : `${key}: ${label}`;
  const element = button(label, action, { look: set ? "primary" : "tonal", key, name });
  element.setAttribute("aria-haspopup", "dialog");
  element.append(icon("down"));
  return element;
}

export function toggle(
  title: string,
  detail: string,
  on: boolean,
  action: Action,
  level: "h2" | "h3",
): HTMLElement {
  const id = `about-${title.replaceAll(" ", "-")}`;
  const control = h("button", {
    type: "button",
    role: "switch",
    "aria-checked": on,
    "aria-label": title,
    "aria-describedby": id,
    "data-key": title,
  });
  control.addEventListener("click", () => action());
  return h(
    "div",
    "row",
    h("div", "grow", h(level, "", title), h("p", { class: "small", id }, detail)),
    control,
  );
}

export function titled(title: string, detail: string, level: "h2" | "h3" | "strong" = "h2"): HTMLElement {
  return h("div", "grow", h(level, "", title), detail && h("p", "small", detail));
}

export const panel = (...children: Child[]) => h("section", "panel", children);
export const buttons = (...children: Child[]) => h("div", "buttons", children);
export const badge = (name: IconName, warn = false) => h("span", warn ? "badge warn" : "badge", icon(name));
export const logo = () => h("div", "logo", h("span", "", icon("spark")), "tacitrec");

export function heading(title: string, detail: string, ...controls: Child[]): HTMLElement {
  return h("header", "heading", h("div", "grow", h("h1", "", title), h("p", "small", detail)), controls);
}

export function emptyState(name: IconName, title: string, detail: string, ...more: Child[]): HTMLElement {
  return h("div", "empty", badge(name), h("h2", "", title), h("p", "muted", detail), more);
}

export function notice(name: IconName, title: string, detail: string, control?: Child): HTMLElement {
  const classes = name === "pause" ? "notice" : "notice warn";
  return h("div", classes, icon(name), titled(title, detail, "strong"), control);
}

/** Names and their values. Those without a value are left out. */
export function facts(
  entries: Iterable<[string, string | false | null | undefined]>,
  classes = "facts",
): HTMLElement {
  const rows = [...entries].map(
    ([name, value]) => value && h("div", "", h("dt", "", name), h("dd", "", value)),
  );
  return h("dl", classes, rows);
}

/** Each is a name, a share from 0 to 1, and that share in words. */
export function chart(bars: readonly (readonly [string, number, string])[]): HTMLElement {
  const rows = bars.map(([name, share, value]) => {
    const row = h("li", "", h("span", "", name), " ", h("b", "", value));
    row.style.setProperty("--share", String(share));
    return row;
  });
  return h("ul", "chart", rows);
}
