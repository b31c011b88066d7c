import { formatCount } from "../wording.js";
import { type Action, iconButton } from "./controls.js";
import { type Child, h } from "./dom.js";

/** A long list, the newest first, a few at a time. `redraw` is called when the user turns a page. */
export class Pager {
  private first = 0;

  constructor(
    private readonly name: string,
    private readonly size: number,
    private readonly redraw: Action,
  ) {}

  /** `records` has the oldest first. */
  show<T>(records: readonly T[], row: (record: T) => Child): Child {
    const [length, size] = [records.length, this.size];
    if (!length) return null;
    const first = Math.min(this.first, Math.floor((length - 1) / size) * size);
    const last = Math.min(first + size, length);
    const turn = (label: string, shown: "up" | "down", to: number) => {
      const possible = to >= 0 && to < length;
      const control = iconButton(`${label} ${this.name}`, shown, () => {
        if (possible) this.first = to;
        this.redraw();
      });
      control.setAttribute("aria-disabled", String(!possible)); // `disabled` would drop the focus
      return control;
    };
    const rows = records.slice(length - last, length - first).reverse();
    return [
      h(
        "ul",
        { class: "records", "aria-label": this.name },
        rows.map((record) => h("li", "row", row(record))),
      ),
      length > size &&
        h(
          "div",
          "row pager",
          h("p", "label grow", `${first + 1} to ${last} of ${formatCount(length)}`),
          turn("Newer", "up", first - size),
          turn("Older", "down", last),
        ),
    ];
  }
}
