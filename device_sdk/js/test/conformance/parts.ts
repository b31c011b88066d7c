import type { Part } from "./part.js";

/** Each key of a case file that holds cases, and what runs them. */
export const PARTS = new Map<string, Part>([]);
