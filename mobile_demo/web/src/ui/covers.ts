/** Covers are drawn on the device, since fetching a picture would tell a server what was recommended. */

import { svg } from "./dom.js";

// Deep, middle and pale.
const FAMILIES = [
  ["#17644f", "#5db08c", "#dcefdf"],
  ["#a63a24", "#ec8560", "#fce3d0"],
  ["#243f73", "#6d97d6", "#dde8f7"],
  ["#9a6410", "#f0b840", "#fcf0cb"],
  ["#5a3470", "#a983c4", "#eee2f3"],
  ["#12606b", "#4fb3ba", "#d9f0ee"],
  ["#922d4e", "#e583a0", "#fbe1e6"],
  ["#4e6120", "#a5b857", "#eef2d2"],
  ["#0f5a8a", "#62b8e0", "#f6eedc"],
  ["#2c3a47", "#e9a23b", "#e4e9ec"],
  ["#3b3b8c", "#f08f7a", "#e7e5f8"],
];
const QUARTER = "M0 0H1A1 1 0 0 1 0 1z";
const MOTIFS = [
  QUARTER,
  QUARTER,
  "M1 0A1 1 0 0 1 0 1A1 1 0 0 1 1 0", // a leaf
  "M.5 .18a.32 .32 0 1 0 0 .64a.32 .32 0 1 0 0-.64", // a dot
  "M0 0A.5 .5 0 0 0 1 0zM0 .5A.5 .5 0 0 0 1 .5z", // two bowls
  "M.5 0H1A1 1 0 0 1 0 1V.5A.5 .5 0 0 0 .5 0", // a bend
  "M0 0H1L0 1z",
];
const ACCENTED = 0.4; // the chance that a dark or a pale tile takes the second tag's colour

/** A number from 0 up to 1 that looks random: FNV-1a, with a last mixing of its bits. */
function hash(text: string): number {
  let value = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) value = Math.imul(value ^ text.charCodeAt(at), 0x01000193);
  value = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  return ((value ^ (value >>> 13)) >>> 0) / 2 ** 32;
}

/**
 * A mosaic of tiles, of which a box of another shape shows the top left. The id sets the pattern, and the first
 * tags the colours.
 */
export function cover(
  item: { itemId: string; tags: readonly string[] },
  columns: number,
  rows: number,
): SVGElement {
  const { itemId, tags } = item;
  const familyOf = (key: string) => FAMILIES[Math.floor(hash(key) * FAMILIES.length)];
  const [family, accents] = [familyOf(tags[0] ?? itemId), familyOf(tags[1] ?? tags[0] ?? itemId)];
  const [grounds, figures]: SVGElement[][] = [[], []];
  for (let x = 0; x < columns; x++) {
    for (let y = 0; y < rows; y++) {
      const draw = (choice: string, count = 1) => hash(`${choice} ${x} ${y} ${itemId}`) * count;
      const ground = Math.floor(draw("ground", 3));
      const accented = ground !== 1 && draw("accent") < ACCENTED;
      grounds.push(svg("rect", { x, y, width: 1, height: 1, fill: family[ground] }));
      const colour = accented ? accents[1] : family[(ground + 1 + Math.floor(draw("figure", 2))) % 3];
      figures.push(
        svg("path", {
          d: MOTIFS[Math.floor(draw("motif", MOTIFS.length))],
          fill: colour,
          stroke: colour,
          transform: `translate(${x} ${y}) rotate(${90 * Math.floor(draw("turn", 4))} .5 .5)`,
        }),
      );
    }
  }
  const box = { viewBox: `0 0 ${columns} ${rows}`, preserveAspectRatio: "xMinYMin slice" };
  return svg("svg", { class: "cover", "aria-hidden": true, ...box }, ...grounds, ...figures);
}
