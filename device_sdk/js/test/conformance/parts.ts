import type { Part } from "./part.js";
import { calls, cases, random } from "./ranking.js";

/** Each key of a case file that holds cases, and what runs them. */
export const PARTS = new Map<string, Part>([
  ["cases", cases],
  ["calls", calls],
  ["random", random],
]);
