/** Line icons on a grid of 24. */

import { svg } from "./dom.js";

const CIRCLE = "M12 3a9 9 0 1 0 0 18a9 9 0 1 0 0-18";
const TRAY = "M4.5 16v4h15v-4";
const PATHS = {
  like: "M7.5 10.5 11.5 3c2 0 2.9 1.3 2.6 2.8l-.8 3.7h5.8c1.3 0 2.1 1 1.9 2.2l-1.7 7.3c-.2.9-1 1.5-1.9 1.5H3v-10h4.5v10",
  dislike:
    "M16.5 13.5 12.5 21c-2 0-2.9-1.3-2.6-2.8l.8-3.7H4.9c-1.3 0-2.1-1-1.9-2.2L4.7 5c.2-.9 1-1.5 1.9-1.5H21v10h-4.5v-10",
  feed: "M4 4h16v8H4zM4 16h16M4 20h10",
  shelves: "M3 10.5h18M6 10.5V4h5v6.5M16 10.5V5M3 20.5h18M8 20.5V15M13 20.5V14h5v6.5",
  search: "M10.5 4a6.5 6.5 0 1 0 0 13a6.5 6.5 0 1 0 0-13M15.5 15.5l5 5",
  taste: "M4 3.5v17M8 7h12.5M8 12h8.5M8 17h4",
  privacy: "M12 2.8l7.5 2.7V12c0 4.3-3.2 7.7-7.5 9.2C7.7 19.7 4.5 16.3 4.5 12V5.5zM8.8 11.8l2.4 2.4 4.2-4.7",
  spark: "M12 3l2.2 6.8L21 12l-6.8 2.2L12 21l-2.2-6.8L3 12l6.8-2.2z",
  back: "M11 5l-7 7 7 7M4 12h16",
  down: "M6.5 9.5 12 15l5.5-5.5",
  up: "M6.5 14.5 12 9l5.5 5.5",
  check: "M5 12.5l5 5L19 7",
  close: "M6.5 6.5l11 11M17.5 6.5l-11 11",
  erase: "M4 7h16M9 7l.5-3.5h5L15 7M6 7l1 13.5h10L18 7M12 11v5.5",
  download: `M12 4v11M7.5 10.5 12 15l4.5-4.5${TRAY}`,
  export: `M12 15V4M7.5 8.5 12 4l4.5 4.5${TRAY}`,
  retry: "M19.2 14a7.5 7.5 0 1 1-.7-5.7M19.3 3.8v5h-5",
  alert: `${CIRCLE}M12 7.5v5.2M12 16.3v.1`,
  offline:
    "M8.5 15.5a5 5 0 0 1 7 0M5.3 12.3a9.5 9.5 0 0 1 13.4 0M2.1 9.1a14 14 0 0 1 19.8 0M12 19v.1M4 3l16 17",
  pause: `${CIRCLE}M9.8 9v6M14.2 9v6`,
};

export type IconName = keyof typeof PATHS;

export function icon(name: IconName): SVGElement {
  return svg(
    "svg",
    { class: "icon", viewBox: "0 0 24 24", "aria-hidden": true },
    svg("path", { d: PATHS[name] }),
  );
}

/** A ring that is `share` full. */
export function gauge(share: number): SVGElement {
  const full = svg("path", {
    d: "M12 3a9 9 0 1 1 0 18a9 9 0 1 1 0-18",
    pathLength: 1,
    "stroke-dasharray": `${share} 2`,
  });
  return svg(
    "svg",
    { class: "icon gauge", viewBox: "0 0 24 24", "aria-hidden": true },
    svg("path", { d: CIRCLE }),
    full,
  );
}
