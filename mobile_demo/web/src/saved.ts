/** The app's own small settings, which say nothing of a taste. The SDK stores the history. */

import { config } from "./config.js";

type Key = "mode" | "welcomed" | "requests";

/** Undefined if it is absent or damaged, or the browser denies storage. */
export function load(key: Key): unknown {
  try {
    return JSON.parse(localStorage.getItem(`${config.name}/${key}`) ?? "");
  } catch {
    return undefined;
  }
}

/** False if the browser refuses, and then the worst that follows is a default. */
export function save(key: Key, value: unknown): boolean {
  try {
    localStorage.setItem(`${config.name}/${key}`, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}
