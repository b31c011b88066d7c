/** The Privacy screen's two consents, with what would go and what has gone. */

import { StoreError } from "tacitrec";
import type { App } from "../app.js";
import type { Parcel } from "../outbox.js";
import { button, buttons, facts, notice, titled, toggle } from "../ui/controls.js";
import { type Child, h } from "../ui/dom.js";
import { actionName, formatBytes, formatCount, formatTime, plural, protection } from "../wording.js";

const HISTORY =
  "What you like, dislike or open from now on, and when, is sent under a random id to improve everyone’s picks.";
const EXPERIMENTS =
  "Your feed may mix two rankings. One answer is then sent, with no id: which did better. It is sometimes flipped at random.";

function showWaiting({ shell, device }: App, waiting: readonly Parcel[]): void {
  const has = (kind: string) => waiting.some((parcel) => parcel.kind === kind);
  const events = waiting.flatMap((parcel) => parcel.events).reverse();
  const lines = [
    has("withdrawal") && "Your withdrawal, which deletes all that you shared.",
    has("bit") && "Your answer to an experiment, with no id.",
    waiting.some((parcel) => parcel.replaces) && "A request to delete the reactions that you sent before.",
    events.length > 0 && `${plural(events.length, "reaction")} to store, under your random id:`,
    ...events.map(
      ([itemId, action, , time]) =>
        `${actionName(action)} ${device.rec.bundle.item(itemId)?.title ?? itemId} · ${formatTime(time)}`,
    ),
  ];
  shell.showDialog(
    "What would go",
    h(
      "div",
      "",
      lines.map((line) => line && h("p", "", line)),
    ),
    h("h3", "", "Byte for byte"),
    h("pre", { tabindex: 0 }, waiting.map((parcel) => parcel.text).join("\n")),
  );
}

async function consents(app: App): Promise<Child> {
  const { outbox, shell } = app;
  const [status, waiting] = [await outbox.status(), await outbox.waiting()];
  const { history, experiments } = status;
  const sent: [string, string] = ["Sent so far", formatBytes(status.bytesSent)];
  if (!(outbox.collector || history || experiments || waiting.length)) {
    return [titled("Sharing", "This app has nowhere safe to send to, so it shares nothing."), facts([sent])];
  }
  const { withdrawal } = protection(app.device.rec.bundle);
  const withdraw = () =>
    shell.confirm(
      "Stop sharing?",
      `${withdrawal} Your history stays on this device.`,
      "Keep sharing",
      "Withdraw",
      () => app.allow({ history: false }),
    );
  const size = waiting.reduce((total, parcel) => total + parcel.size, 0);
  const stuck = size > 0 && !app.sending && (!outbox.collector || outbox.failure);
  const retrying = status.withdrawals
    ? "The app keeps trying while it is open."
    : "The app tries again when it next opens.";
  return [
    titled("Sharing", "Both are off until you choose. The server would see your address."),
    toggle(
      "Share my reactions",
      `${HISTORY} ${withdrawal}`,
      history,
      history ? withdraw : () => app.allow({ history: true }),
      "h3",
    ),
    toggle(
      "Join experiments",
      EXPERIMENTS,
      experiments,
      () => app.allow({ experiments: !experiments }),
      "h3",
    ),
    history &&
      !app.device.status.personalizing &&
      notice("pause", "Sharing is paused", "No reaction is sent while personalization is off."),
    facts([
      sent,
      ["Reactions shared", history && formatCount(status.eventsShared)],
      ["Waiting to go", (history || experiments || size > 0) && formatBytes(size)],
    ]),
    stuck &&
      notice(
        "alert",
        status.withdrawals ? "Your withdrawal hasn’t arrived" : "That wasn’t sent",
        outbox.collector ? retrying : "There is no server.",
      ),
    size > 0 &&
      buttons(
        button("What would go", () => showWaiting(app, waiting)),
        outbox.collector && button(app.sending ? "Sending…" : "Send now", () => app.send(), { key: "send" }),
      ),
  ];
}

export function sharingPanel(app: App): Promise<Child> {
  return consents(app).catch((error) => {
    if (!(error instanceof StoreError)) throw error;
    return notice("alert", "Sharing isn’t available", error.message);
  });
}
