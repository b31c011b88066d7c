/** An app that does as tests/javascript/apps.py says. Its code finds the whole SDK under `sdk`. */

import * as core from "../../src/index.js";
import * as sharing from "../../src/sharing/index.js";

const AsyncFunction = (async () => {}).constructor as FunctionConstructor;

/** From code and its named values, to its result or its error. Both are JSON, in which bytes are text. */
export function app(adapter: object): (asked: string) => Promise<string> {
  Object.assign(globalThis, { sdk: { ...core, ...sharing, ...adapter } });
  return async (asked) => {
    const [code, values] = JSON.parse(asked);
    try {
      const result = (await AsyncFunction(...Object.keys(values), code)(...Object.values(values))) ?? null;
      return JSON.stringify({ result }, (_, value) =>
        value instanceof Uint8Array ? new TextDecoder().decode(value) : value,
      );
    } catch (error) {
      return JSON.stringify({ error: String(error) });
    }
  };
}
