import { indexedDbStorage } from "../../src/adapters/browser.js";
import { app } from "./app.js";

Object.assign(globalThis, { answer: app({ storage: indexedDbStorage }) });
