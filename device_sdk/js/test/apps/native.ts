import { createInterface } from "node:readline";
import * as native from "../../src/adapters/native.js";
import { app } from "./app.js";

const answer = app({ ...native, storage: native.sqliteStorage });
for await (const line of createInterface({ input: process.stdin })) console.log(await answer(line));
