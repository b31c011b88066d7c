import { createInterface } from "node:readline";
import { fileStorage } from "../../src/adapters/node.js";
import { app } from "./app.js";

const answer = app({ storage: fileStorage });
for await (const line of createInterface({ input: process.stdin })) console.log(await answer(line));
