/** What each of the user's actions sets off. */

import { type Bundle, type StoredWhere, StoreError } from "tacitrec";
import type { Choices } from "tacitrec/sharing";
import type { Device, Opinion, Pick } from "./device.js";
import { Feed } from "./feed.js";
import { Navigation } from "./navigation.js";
import { Outbox } from "./outbox.js";
import { load, save } from "./saved.js";
import { detailScreen } from "./screens/detail.js";
import { feedScreen } from "./screens/feed.js";
import { privacyScreen } from "./screens/privacy.js";
import type { Screen } from "./screens/screen.js";
import { searchScreen } from "./screens/search.js";
import { shelvesScreen } from "./screens/shelves.js";
import { tasteScreen } from "./screens/taste.js";
import { waitingScreen } from "./screens/waiting.js";
import { welcomeScreen } from "./screens/welcome.js";
import type { Action } from "./ui/controls.js";
import { Shell, type Tab } from "./ui/shell.js";
import { actionName, failure, muteName, plural } from "./wording.js";

const SCREENS = {
  feed: feedScreen,
  shelves: shelvesScreen,
  search: searchScreen,
  taste: tasteScreen,
  privacy: privacyScreen,
};

const [FIRST_RETRY, LONGEST_RETRY] = [5_000, 300_000]; // milliseconds
const MAX_EXPORT_BYTES = 256 * 2 ** 20;

export class App {
  readonly shell = new Shell((tab) => this.navigate(tab));
  readonly feed: Feed;
  readonly outbox: Outbox;
  updating = false;
  /** The sends that are under way, or wait their turn. */
  sending = 0;
  private readonly navigation = new Navigation(this.shell, (tab) => SCREENS[tab](this));
  private readonly waiting = waitingScreen(this);
  private welcome: Screen | undefined;
  private bundle: Bundle | undefined;
  private queue: Promise<void> = Promise.resolve();
  private retry = { timer: 0, delay: FIRST_RETRY };
  /** It tells the other tabs that something has changed, and never what. */
  private readonly tabs: BroadcastChannel;

  constructor(readonly device: Device) {
    this.feed = new Feed(device);
    this.outbox = new Outbox(device);
    this.tabs = new BroadcastChannel(device.config.name);
  }

  start(): void {
    const { status, events } = this.device;
    if (!load("welcomed") && status.personalizing && !events.length) this.welcome = welcomeScreen(this);
    addEventListener("popstate", () => this.run());
    addEventListener("focus", () => this.catchUp());
    this.tabs.addEventListener("message", () => document.hidden || this.catchUp());
    addEventListener("online", () => this.resendWithdrawal());
    navigator.serviceWorker?.addEventListener("controllerchange", () => this.run());
    this.update(true);
    this.send(true);
  }

  /** Does `work` after all that came before it, and then draws the screen. A failure becomes a message. */
  run(work?: Action): Promise<void> {
    const { main } = this.shell;
    const done: Promise<void> = this.queue
      .then(work)
      .catch((error) => this.report(error))
      .then(() => this.draw())
      .catch((error) => this.report(error))
      .then(() => main.setAttribute("aria-busy", String(this.queue !== done)));
    main.setAttribute("aria-busy", "true");
    this.queue = done;
    return done;
  }

  private report(error: unknown): void {
    if (error instanceof StoreError) this.shell.toast(`That wasn’t saved: ${error.message}`);
    else {
      this.shell.toast(`Something went wrong: ${error}`);
      reportError(error);
    }
  }

  private draw(): Promise<void> {
    const { rec, status } = this.device;
    if (!status.bundleId) return this.navigation.draw(this.waiting);
    if (rec.bundle !== this.bundle) {
      this.bundle = rec.bundle; // it may have withdrawn what is on screen
      this.navigation.clear();
      this.restartFeed();
    }
    return this.navigation.draw(this.welcome);
  }

  // Navigation

  navigate(tab: Tab): void {
    this.run(() => this.navigation.toTab(tab));
  }

  /** Shows only the items with this tag, or all: on the shelves if they are open, else in the feed. */
  filter(tag: string | null): void {
    this.run(() => {
      this.feed.tag = tag;
      this.restartFeed();
      this.navigation.toTab(this.navigation.tab === "shelves" ? "shelves" : "feed");
    });
  }

  /** The click counts from the next page on, so that the feed is as it was when the user comes back. */
  open(pick: Pick): void {
    const from = history.state;
    this.run(async () => {
      if (history.state !== from) return; // a second tap
      this.navigation.toDetail(detailScreen(this, pick), pick);
      if (this.opinionOf(pick.itemId)) return;
      await this.device.react(pick, "click").catch(() => {}); // the user asked to read, and not to save
      await this.device.read();
    });
  }

  startWelcome(): void {
    this.welcome = welcomeScreen(this);
    this.run();
  }

  finishWelcome(): void {
    save("welcomed", true);
    this.welcome = undefined;
    this.navigate("feed");
  }

  private restartFeed(): void {
    this.feed.restart();
    this.navigation.rewind("feed");
  }

  // The history

  opinionOf(itemId: string): Opinion | undefined {
    return this.device.opinions.get(itemId);
  }

  /** A second tap on the same button takes the reaction back. */
  react(pick: Pick, opinion: Opinion): void {
    this.run(async () => {
      if (!this.device.status.personalizing)
        this.shell.toast("Personalization is off, so that wasn’t saved.");
      else if (this.opinionOf(pick.itemId) === opinion) await this.takeBack(pick.itemId, pick);
      else {
        await this.change(() => this.device.react(pick, opinion), pick);
        if (!this.welcome)
          this.shell.announce(`${actionName(opinion)} ${pick.title}. Your feed has changed.`);
      }
    });
  }

  forget(itemId: string): void {
    this.run(() => this.takeBack(itemId));
  }

  mute(tag: string): void {
    if (this.feed.tag === tag) this.feed.tag = null;
    const where = { tags: tag };
    this.run(async () => {
      await this.change(() => this.device.rec.mute(where));
      this.shell.toast(`${muteName(where)} is muted. “Your taste” lists your mutes.`, () =>
        this.unmute(where),
      );
    });
  }

  unmute(where: StoredWhere): void {
    this.run(() => this.change(() => this.device.rec.unmute(where)));
  }

  /** Merges an export from another browser or device. */
  import(file: File): void {
    this.run(async () => {
      let count = 0;
      try {
        if (file.size > MAX_EXPORT_BYTES) throw new RangeError("it is too large to be an export");
        await this.change(async () => (count = await this.device.rec.importHistory(await file.text())));
      } catch (error) {
        if (!(error instanceof RangeError)) throw error;
        return this.shell.toast(`Nothing was imported: ${error.message}.`);
      }
      this.shell.toast(`Imported ${plural(count, "new event")}. What you erased stays erased.`);
    });
  }

  erase(): void {
    this.run(async () => {
      await this.change(() => this.device.rec.reset());
      this.dropTraces();
      this.shell.toast("Your history is erased.");
      this.send(true); // what was shared of it is withdrawn
    });
  }

  personalize(on: boolean): void {
    this.run(() => this.change(() => this.device.rec.personalize(on)));
  }

  private takeBack(itemId: string, pick?: Pick): Promise<void> {
    return this.change(async () => {
      const message = (await this.outbox.sharing.status()).history
        ? "Forgotten here. If it was shared, the next send deletes it."
        : "Forgotten, with what this device learned from it.";
      const restore = await this.device.forget(itemId);
      this.shell.toast(message, () => this.run(() => this.change(restore, pick)));
    }, pick);
  }

  /** The feed keeps its place if the change came from one of its cards, and otherwise starts over. */
  private async change(write: Action, pick?: Pick): Promise<void> {
    const { device, navigation } = this;
    this.shell.clearMessage(); // an undo would bring back what came before this change
    try {
      await write();
    } finally {
      await device.read();
      this.tabs.postMessage(null);
    }
    if (pick && navigation.tab === "feed" && !this.welcome) {
      await this.feed.rerankAfter((navigation.detail?.origin ?? pick).itemId);
    } else this.restartFeed();
  }

  /** With what another tab has changed. Drawing for no reason would replace the button under a click. */
  private async catchUp(): Promise<void> {
    const { device } = this;
    if (!(await device.outdated()) && !(await this.outbox.outdated())) return;
    const state = () => JSON.stringify([device.status.personalizing, device.mutes, ...device.opinions]);
    await this.run(async () => {
      const [before, count] = [state(), device.events.length];
      await device.read();
      if (device.events.length < count) this.dropTraces();
      if (device.events.length < count || state() !== before) this.restartFeed();
    });
  }

  /** A filter, a query, an open item or an undo would outlive the history that it came from. */
  private dropTraces(): void {
    this.feed.tag = null;
    this.navigation.clear();
    this.shell.clearMessage();
  }

  // The network

  /** A withdrawal goes at once. */
  allow(choices: Choices): void {
    this.run(async () => {
      await this.change(() => this.outbox.sharing.allow(choices));
      if (choices.history === false) this.send();
    });
  }

  async send(quietly = false): Promise<void> {
    const { outbox } = this;
    if (!outbox.collector) return;
    this.sending++;
    this.run();
    await outbox.send().catch((error) => this.report(error));
    this.tabs.postMessage(null);
    // A server that comes back sets off no event, so a failed withdrawal also goes again by the clock.
    const { timer, delay } = this.retry;
    clearTimeout(timer);
    this.retry = outbox.failure
      ? { timer: setTimeout(() => this.resendWithdrawal(), delay), delay: Math.min(2 * delay, LONGEST_RETRY) }
      : { timer: 0, delay: FIRST_RETRY };
    await this.run(() => {
      this.sending--;
      if (!quietly) this.shell.toast(outbox.failure ? "That didn’t reach the server." : "Done.");
    });
  }

  private async resendWithdrawal(): Promise<void> {
    if (await this.outbox.withdrawing()) await this.send(true);
  }

  /** Pages keep coming meanwhile. */
  async update(quietly = false): Promise<void> {
    if (this.updating) return;
    const { device, bundle: before } = this;
    this.updating = true;
    this.run();
    await device.update().catch((error) => this.report(error));
    await this.run(async () => {
      this.updating = false;
      await device.read();
      if (quietly || !before) return;
      const news = before === device.rec.bundle ? "You’re up to date." : "The update is installed.";
      this.shell.toast(device.failure ? `${failure(device.failure, true)[0]}.` : news);
    });
  }
}
