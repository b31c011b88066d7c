/** Everything that the app has fetched, sent and kept, with the controls over each. */

import type { App } from "../app.js";
import type { LoggedRequest } from "../requestLog.js";
import { badge, button, facts, heading, notice, panel, titled, toggle } from "../ui/controls.js";
import { type Child, fill, h } from "../ui/dom.js";
import { Pager } from "../ui/pager.js";
import { failure, formatBytes, formatCount, formatTime, plural, protection } from "../wording.js";
import { historyPanel } from "./history.js";
import type { Screen } from "./screen.js";
import { sharingPanel } from "./sharing.js";

function requestRow({ url, time, size, sent, failed }: LoggedRequest): Child {
  const cut = url.lastIndexOf("/");
  const name = url.slice(cut + 1).replace(/^([0-9a-f]{6})[0-9a-f]{58}\./, "$1…") || "The app’s page";
  const where = `${formatTime(time)} · ${url.slice(0, cut).replace(/^\w+:\/\//, "")}`;
  // Each update asks whether the keys have changed, and there is seldom such a file.
  const received = failed ? "Failed" : size ? formatBytes(size) : "No file";
  // One that was sent and failed may still have arrived.
  const outcome = sent ? `${formatBytes(size)} sent${failed ? ", failed" : ""}` : received;
  return [
    h("div", { class: "grow", title: url }, h("p", "", name), h("p", "small", where)),
    h("b", failed ? "failed" : "", outcome),
  ];
}

function requestsPanel({ device }: App, pager: Pager): Child {
  const requests = device.requestLog.all();
  const received = requests.reduce((total, { size, sent }) => total + (sent ? 0 : size), 0);
  const carried = requests.some(({ sent }) => sent)
    ? "Only those marked “sent” carried anything of yours. The"
    : "None carried your history, though the";
  return [
    titled(
      plural(requests.length, "request"),
      `${formatBytes(received)} received. ${carried} server sees your address and the time.`,
    ),
    pager.show(requests, requestRow),
    h(
      "p",
      "small",
      "Your browser also fetches the app’s icons and offline copy, which are the same for everyone.",
    ),
  ];
}

function bundlePanel(app: App): Child {
  const { rec, status, failure: error } = app.device;
  const { release, stale } = status;
  const catalog = release?.catalogVersion ? `, catalog update ${release.catalogVersion}` : "";
  const { title, detail } = protection(rec.bundle);
  return [
    titled(title, detail),
    stale
      ? h(
          "div",
          "row",
          badge("alert", true),
          titled("Signature expired", "It was valid when installed. Check for updates.", "h3"),
        )
      : h(
          "div",
          "row",
          badge("privacy"),
          titled("Signature verified", "Against the keys that this app trusts.", "h3"),
        ),
    facts([
      ["Release", release && `${release.number}${catalog}`],
      ["Bundle", status.bundleId],
      ["Items", formatCount(rec.bundle.itemIds.length)],
      ["Last checked", release && formatTime(release.checked)],
      ["Signed until", release && formatTime(release.expires)],
      [
        "Opens offline",
        navigator.serviceWorker?.controller ? "Yes" : isSecureContext ? "Not yet" : "No, that needs https",
      ],
    ]),
    error && [notice("alert", ...failure(error, true)), h("p", "small", error.message)],
    button(app.updating ? "Checking…" : "Check for updates", () => app.update(), {
      icon: "retry",
      key: "update",
    }),
  ];
}

export function privacyScreen(app: App): Screen {
  const [personalization, sharing, requests, bundle, history] = [panel(), panel(), panel(), panel(), panel()];
  const pagers = [new Pager("requests", 10, () => app.run()), new Pager("items", 5, () => app.run())];

  async function refresh(): Promise<void> {
    const on = app.device.status.personalizing;
    const detail = on
      ? "Your reactions shape your picks."
      : "Off. Your history is kept, but it is not used, added to or sent.";
    fill(
      personalization,
      toggle("Personalization", detail, on, () => app.personalize(!on), "h2"),
    );
    fill(sharing, await sharingPanel(app));
    fill(requests, requestsPanel(app, pagers[0]));
    fill(bundle, bundlePanel(app));
    fill(history, historyPanel(app, pagers[1]));
  }

  const sides = h(
    "div",
    "sides",
    h("div", "stack", personalization, sharing, history),
    h("div", "stack", requests, bundle),
  );
  return {
    element: h("div", "", heading("Privacy", "What the app fetches, sends and keeps"), sides),
    refresh,
  };
}
