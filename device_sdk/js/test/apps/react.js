/** A React page whose `Recommender` is in a Worker. The one script is both. `show` sets what the hooks are given. */

import { createElement, StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { indexedDbStorage } from "../../src/adapters/browser.ts";
import { useFeed, useSimilar } from "../../src/adapters/react.ts";
import { connect, serve } from "../../src/adapters/worker.ts";
import * as sdk from "../../src/index.ts";

function Shelves({ where, itemId }) {
  const feed = useFeed(globalThis.rec, 4, { where: { ...where }, mode: "adaptive" });
  const similar = useSimilar(globalThis.rec, itemId, 3);
  Object.assign(globalThis, { feed, similar });
  globalThis.rendered.push([where, feed.items.map((item) => item.itemId)]);
  return feed.items.map(({ itemId, title, reason }) =>
    createElement(
      "button",
      { key: itemId, type: "button", onClick: () => feed.record(itemId) },
      `${title}: ${reason}`,
    ),
  );
}

if (globalThis.document) {
  const root = createRoot(document.body.appendChild(document.createElement("main")));
  const show = (props) => root.render(createElement(StrictMode, null, createElement(Shelves, props)));
  Object.assign(globalThis, { sdk, show, connect, rendered: [], rec: connect(new Worker("react.js")) });
} else {
  const fallbackBundle = async () => (await fetch("shipped.bundle")).arrayBuffer();
  serve(sdk.Recommender.open({ storage: indexedDbStorage(), fallbackBundle }));
}
