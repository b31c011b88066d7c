/** What each of the user's actions sets off. */

import { type Bundle, StoreError } from "tacitrec";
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
import { actionName, failure } from "./wording.js";

const SCREENS = {
  feed: feedScreen,
  shelves: shelvesScreen,
  search: searchScreen,
  taste: tasteScreen,
  privacy: privacyScreen,
};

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

  constructor(readonly device: Device) {
    this.feed = new Feed(device);
    this.outbox = new Outbox(device);
  }

  start(): void {
    const { status, events } = this.device;
    if (!load("welcomed") && status.personalizing && !events.length) this.welcome = welcomeScreen(this);
    addEventListener("popstate", () => this.run());
    // Drawing for no reason would replace the button under the very click that focused the window.
    addEventListener("focus", async () => (await this.device.outdated()) && this.run(() => this.catchUp()));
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
      this.navigation.toDetail(await detailScreen(this, pick), pick);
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
      const restore = await this.device.forget(itemId);
      this.shell.toast("Forgotten, with what was learned from it.", () =>
        this.run(() => this.change(restore, pick)),
      );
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
    }
    if (pick && navigation.tab === "feed" && !this.welcome) {
      await this.feed.rerankAfter((navigation.detail?.origin ?? pick).itemId);
    } else this.restartFeed();
  }

  /** With what another tab has recorded or erased. */
  private async catchUp(): Promise<void> {
    const { device } = this;
    const state = () => JSON.stringify([device.status.personalizing, ...device.opinions]);
    const [before, count] = [state(), device.events.length];
    await device.read();
    if (device.events.length < count) this.dropTraces();
    if (device.events.length < count || state() !== before) this.restartFeed();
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
    await this.run(() => {
      this.sending--;
      if (!quietly) this.shell.toast(outbox.failure ? "That didn’t reach the server." : "Done.");
    });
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
