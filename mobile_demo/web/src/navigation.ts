/**
 * Which screen shows. A browser stores and syncs addresses and titles, so neither ever names an item, a tag or
 * a query: an open item is a random number in the entry's state, and only this tab's memory knows which.
 */

import type { Pick } from "./device.js";
import type { Screen } from "./screens/screen.js";
import { focus } from "./ui/dom.js";
import { type Shell, TABS, type Tab } from "./ui/shell.js";

interface Detail {
  readonly screen: Screen;
  /** The tab's own card that led to it. */
  readonly origin: Pick;
}

export class Navigation {
  private readonly screens = new Map<Tab, Screen>();
  private readonly details = new Map<unknown, Detail>();
  private readonly places = new WeakMap<Screen, { scroll: number; focused: Element | null }>();
  private shown: Screen | undefined;

  constructor(
    private readonly shell: Shell,
    private readonly make: (tab: Tab) => Screen,
  ) {
    history.scrollRestoration = "manual";
  }

  get tab(): Tab {
    const name = location.hash.slice(1);
    return Object.hasOwn(TABS, name) ? (name as Tab) : "feed";
  }

  get detail(): Detail | undefined {
    return this.details.get(history.state);
  }

  /** A tab that is chosen again goes back to its top. */
  toTab(tab: Tab): void {
    if (tab === this.tab && !this.detail) scrollTo(0, 0);
    else history.pushState(null, "", `#${tab}`);
  }

  toDetail(screen: Screen, pick: Pick): void {
    const key = Math.random();
    this.details.set(key, { screen, origin: this.detail?.origin ?? pick });
    history.pushState(key, "");
  }

  /** The tab will open at its top. */
  rewind(tab: Tab): void {
    const screen = this.screens.get(tab);
    if (screen) this.places.delete(screen);
    if (screen === this.shown) scrollTo(0, 0);
  }

  /** Drops every screen but the tab's, with the queries and the items that they hold. */
  clear(): void {
    this.details.clear();
    for (const tab of this.screens.keys()) if (tab !== this.tab) this.screens.delete(tab);
  }

  /** Draws the screen that the address names, or else the one that stands `instead` of all the tabs. */
  async draw(instead?: Screen): Promise<void> {
    const { shell, tab, shown } = this;
    const screen = instead ?? this.detail?.screen ?? this.screens.get(tab) ?? this.make(tab);
    if (!instead && !this.detail) this.screens.set(tab, screen);
    await screen.refresh();
    if (screen === shown) return;

    if (shown) this.places.set(shown, { scroll: scrollY, focused: document.activeElement });
    this.shown = screen;
    document.title = instead ? "tacitrec" : `${TABS[tab]} · tacitrec`;
    shell.closeDialog();
    shell.clearMessage();
    shell.markTab(instead ? null : tab);
    shell.main.replaceChildren(screen.element);
    const { scroll = 0, focused = null } = this.places.get(screen) ?? {};
    scrollTo(0, scroll);
    const target = screen.element.contains(focused) ? focused : screen.element.querySelector("h1");
    if (shown && target instanceof HTMLElement) focus(target);
  }
}
