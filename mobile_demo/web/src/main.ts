import { App } from "./app.js";
import { config } from "./config.js";
import { Device } from "./device.js";
import { emptyState } from "./ui/controls.js";

/** A page over plain HTTP gets no service worker, and a private window may refuse one. Both work online. */
function keepForOffline(): void {
  const workers: ServiceWorkerContainer | undefined = navigator.serviceWorker;
  // A newer app has arrived, perhaps for another site.
  if (workers?.controller) workers.addEventListener("controllerchange", () => location.reload());
  workers?.register("worker.js").catch(() => {});
}

keepForOffline();
Device.open(config).then(
  (device) => new App(device).start(),
  (error) => document.body.append(emptyState("alert", "The app can’t start", String(error))),
);
