/** Keeps the app's own files for offline use. The SDK keeps the bundle, and its requests pass untouched. */

declare const self: ServiceWorkerGlobalScope;
declare const FILES: string[];
declare const VERSION: string;

const PREFIX = `${self.registration.scope} `;
const CACHE = PREFIX + VERSION;
const URLS = FILES.map((name) => new URL(name, self.registration.scope).href);

async function install(): Promise<void> {
  const cache = await caches.open(CACHE);
  await cache.addAll(URLS.map((url) => new Request(url, { cache: "reload" })));
  await self.skipWaiting();
}

async function activate(): Promise<void> {
  const old = (await caches.keys()).filter((name) => name.startsWith(PREFIX) && name !== CACHE);
  await Promise.all(old.map((name) => caches.delete(name)));
  await self.clients.claim();
}

self.addEventListener("install", (event) => event.waitUntil(install()));
self.addEventListener("activate", (event) => event.waitUntil(activate()));
self.addEventListener("fetch", (event) => {
  const [url] = event.request.url.split(/[?#]/);
  if (URLS.includes(url)) {
    event.respondWith(caches.match(url, { cacheName: CACHE }).then((kept) => kept ?? fetch(event.request)));
  }
});

export {};
