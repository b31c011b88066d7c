/** What the engine may offer beyond the language. */
interface Host {
  fetch?: unknown;
  navigator?: { product?: string };
  AbortController?: new () => { signal: unknown; abort(): void };
  setTimeout?(run: () => void, milliseconds: number): unknown;
  clearTimeout?(timer: unknown): void;
  crypto?: { getRandomValues?(bytes: Uint8Array): Uint8Array };
}

export const host = globalThis as unknown as Host;

/** The app's own, or else the engine's. Throws a TypeError if there is neither, or if the engine's is not safe. */
export function fetchOf<F>(given: F | undefined): F {
  if (!given && host.navigator?.product === "ReactNative") {
    throw new TypeError(
      'React Native\'s fetch may follow redirects and use a cache: use "tacitrec/react-native"',
    );
  }
  const fetch = given ?? host.fetch;
  if (!fetch) throw new TypeError("this engine has no fetch: pass one in the options");
  return fetch as F;
}
