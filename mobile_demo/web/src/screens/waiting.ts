/** Before there is any bundle: the first download, or why it failed. */

import { TransferError } from "tacitrec";
import type { App } from "../app.js";
import { button, emptyState, logo } from "../ui/controls.js";
import { fill, h } from "../ui/dom.js";
import { failure } from "../wording.js";
import type { Screen } from "./screen.js";

export function waitingScreen(app: App): Screen {
  const body = h("div", { "aria-live": "polite" });

  function state(): HTMLElement {
    const error = app.device.failure;
    if (app.updating || !error) {
      return emptyState("download", "Getting the catalog…", "One download, the same for everyone.");
    }
    return emptyState(
      error instanceof TransferError ? "offline" : "alert",
      ...failure(error, false),
      button("Try again", () => app.update(), { look: "primary", icon: "retry" }),
      h("p", "small", error.message),
    );
  }

  return { element: h("div", "waiting", h("h1", "", logo()), body), refresh: () => fill(body, state()) };
}
