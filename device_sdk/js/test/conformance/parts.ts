import { adaptive, multileaving } from "./adaptive.js";
import { damaged, updates } from "./files.js";
import type { Part } from "./part.js";
import { calls, cases, random } from "./ranking.js";
import { sites } from "./sites.js";

/** Each key of a case file that holds cases, and what runs them. */
export const PARTS = new Map<string, Part>([
  ["cases", cases],
  ["calls", calls],
  ["random", random],
  ["multileaving", multileaving],
  ["adaptive", adaptive],
  ["updates", updates],
  ["damaged", damaged],
  ["sites", sites],
]);
