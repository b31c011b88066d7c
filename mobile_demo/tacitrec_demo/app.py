"""Which screen shows, and what each of the user's actions sets off."""

import gc
import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from kivy.app import App
from kivy.clock import Clock
from kivy.core.clipboard import Clipboard
from kivy.core.window import Window
from kivy.uix.boxlayout import BoxLayout
from kivy.uix.floatlayout import FloatLayout
from kivy.uix.widget import Widget

from tacitrec import Bundle, StoreError
from tacitrec_demo import wording
from tacitrec_demo.device import Device, Feed, Pick
from tacitrec_demo.screens.base import Screen
from tacitrec_demo.screens.detail import DetailScreen
from tacitrec_demo.screens.feed import FeedScreen
from tacitrec_demo.screens.privacy import PrivacyScreen
from tacitrec_demo.screens.search import SearchScreen
from tacitrec_demo.screens.shelves import ShelvesScreen
from tacitrec_demo.screens.taste import TasteScreen
from tacitrec_demo.screens.waiting import WaitingScreen
from tacitrec_demo.screens.welcome import WelcomeScreen
from tacitrec_demo.ui import controls, shell, theme
from tacitrec_demo.ui.controls import Action, Pill
from tacitrec_demo.ui.layout import Row
from tacitrec_demo.ui.text import Text

SCREENS: dict[str, type[Screen]] = {
    "waiting": WaitingScreen,
    "welcome": WelcomeScreen,
    "feed": FeedScreen,
    "shelves": ShelvesScreen,
    "search": SearchScreen,
    "taste": TasteScreen,
    "privacy": PrivacyScreen,
}
_BACK = 27  # Escape, and Android's back button
FIRST_RETRY, LONGEST_RETRY = 3, 300  # seconds, doubled after each failure
MAX_EXPORT_BYTES = 256 * 2**20


class DemoApp(App):
    title = "tacitrec"

    def __init__(self, device: Device, note: str = "") -> None:
        super().__init__()
        self.device, self.note, self.feed = device, note, Feed(device)
        self.opinions: Mapping[str, str] = {}
        self.mutes: list[dict[str, Any]] = []
        self.updating = False
        self.sending = 0  # sends that are under way or wait their turn
        self._network = threading.Lock()  # so that the log can tell which request failed
        self.wide = Window.width >= theme.WIDE
        self.screen_name = "waiting"
        self._screens: dict[str, Screen] = {}
        self._details: list[DetailScreen] = []
        self._dialog: Widget | None = None
        self._bundle: Bundle | None = None
        self._welcomed = device.data_dir / "welcomed"
        # Widgets are cyclic garbage. Left to itself, Python collects them in the middle of some reaction.
        self._collect_garbage = Clock.create_trigger(lambda _: gc.collect(), 0.6)
        self._retry = Clock.create_trigger(self._resend_withdrawal, FIRST_RETRY)

    def build(self) -> Widget:
        gc.freeze()  # what is imported by now need never be searched for garbage
        Window.clearcolor = theme.PAPER
        Window.bind(
            on_keyboard=self._key, size=self._resized, focus=self._focused, on_drop_file=self._dropped
        )
        self.root, self._frame, self._toast = FloatLayout(), BoxLayout(), shell.Toast()
        self._content = BoxLayout(orientation="vertical")
        self.root.add_widget(self._frame)
        self._read_history()
        self._use_bundle()
        self.update(quietly=True)
        self.send(quietly=True)
        return self.root

    def open_settings(self, *_: object) -> bool:
        """Kivy would show its own panel on F1."""
        return False

    # Navigation

    @property
    def screen(self) -> Screen:
        return self._details[-1] if self._details else self._screens[self.screen_name]

    def navigate(self, screen_name: str) -> None:
        self.screen_name, self._details = screen_name, []
        if screen_name not in self._screens:
            self._screens[screen_name] = SCREENS[screen_name](self)
        self._show_screen()

    def back(self) -> None:
        self._details.pop()
        self._show_screen()

    def filter_feed(self, tag: str | None) -> None:
        """Show only the items with this tag, or all: on the shelves if they are open, else in the feed."""
        self.close_dialog()
        self.feed.tag = tag
        self.feed.restart()
        self.navigate("shelves" if self.screen_name == "shelves" else "feed")

    def finish_welcome(self) -> None:
        with suppress(OSError):  # the worst that follows is another welcome
            self._welcomed.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._welcomed.touch()
        del self._screens["welcome"]
        self.navigate("feed")

    def show_dialog(self, title: str, *parts: Widget) -> None:
        self.close_dialog()
        self._toast.fill()
        self._dialog = shell.Dialog(title, *parts, wide=self.wide, close=self.close_dialog)
        self.root.add_widget(self._dialog)

    def confirm(self, title: str, detail: str, no: str, yes: str, action: Action) -> None:
        """Ask before something that cannot be undone."""
        answers = Pill(no, self.close_dialog, controls.NEUTRAL), Pill(yes, action, controls.DESTRUCTIVE)
        self.show_dialog(title, Text(detail, color=theme.MUTED), Row(*answers, spacing=theme.S))

    def show_copyable(self, title: str, text: str, *parts: Widget) -> None:
        """A dialog with a button that puts `text` on the clipboard."""

        def copy() -> None:
            Clipboard.copy(text)
            self.close_dialog()
            self.show_toast("Copied to the clipboard.")

        buttons = Pill("Copy text", copy, controls.NEUTRAL), Pill("Done", self.close_dialog)
        self.show_dialog(title, *parts, Row(*buttons, spacing=theme.S))

    def close_dialog(self) -> None:
        if self._dialog:
            self.root.remove_widget(self._dialog)
        self._dialog = None

    def show_toast(self, message: str, undo: Action | None = None) -> None:
        self._toast.show(message, undo)

    def _show_screen(self) -> None:
        self._content.clear_widgets()
        self._content.add_widget(self.screen)
        self._content.add_widget(self._toast)
        parts = [self._content]
        if self.screen_name in shell.TABS and self.wide:
            parts.insert(0, shell.rail(self.screen_name, self.navigate))
        elif self.screen_name in shell.TABS:
            parts.append(shell.tab_bar(self.screen_name, self.navigate))
        self._toast.fill()
        self._frame.clear_widgets()
        self._frame.orientation = "horizontal" if self.wide else "vertical"
        for part in parts:
            self._frame.add_widget(part)
        self.screen.refresh()

    def _resized(self, *_: object) -> None:
        if self.wide != (Window.width >= theme.WIDE):
            self.wide, self._screens = not self.wide, {}
            self.close_dialog()
            self.navigate(self.screen_name)

    def _focused(self, _window: object, focused: bool) -> None:
        """Another window may have changed the history or a consent."""
        if focused:
            before = dict(self.opinions), self.mutes
            self._read_history()
            if before != (self.opinions, self.mutes):
                self._toast.fill()
                self.feed.restart()
                self.screen.refresh()
            else:
                self._refresh_privacy()

    def _key(self, _window: object, key: int, _scancode: int, _text: str, modifiers: list[str]) -> bool:
        if key == ord("z") and {"ctrl", "meta"}.intersection(modifiers):
            self._toast.undo()
        if key != _BACK:
            return False
        if self._dialog:
            self.close_dialog()
        elif self._details:
            self.back()
        elif self.screen_name in shell.TABS and self.screen_name != "feed":
            self.navigate("feed")
        else:
            return False
        return True

    # The history

    def react(self, pick: Pick, action: str) -> None:
        """A second tap on the same button takes the reaction back."""
        if not self.device.rec.status().personalizing:
            self.show_toast("Personalization is off, so that wasn’t saved.")
            return
        if self.opinions.get(pick.item_id) == action:
            self.forget(pick.item_id, pick)
        elif self._change(partial(self.device.react, pick, action), pick) and isinstance(
            self.screen, FeedScreen
        ):
            self.screen.reveal_after(pick.item_id)

    def open_item(self, pick: Pick) -> None:
        """The click counts from the next page on, so that the feed is as it was when the user comes back."""
        self._details.append(DetailScreen(self, pick))
        self._show_screen()
        if pick.item_id not in self.opinions:
            with suppress(StoreError):  # the user asked to read, and not to save
                self.device.react(pick, "click")

    def forget(self, item_id: str, pick: Pick | None = None) -> None:
        def forget() -> None:
            message = (
                "Forgotten here. If it was shared, the next send deletes it."
                if self.device.outbox.sharing.status().history
                else "Forgotten, with what this device learned from it."
            )
            restore = self.device.forget(item_id)
            self.show_toast(message, partial(self._change, restore, pick))

        self._change(forget, pick)

    def mute(self, tag: str) -> None:
        self.close_dialog()
        self.feed.tag, where = None if self.feed.tag == tag else self.feed.tag, {"tags": tag}
        if self._change(partial(self.device.rec.mute, where)):
            message = f"{wording.mute_name(where)} is muted. “Your taste” lists your mutes."
            self.show_toast(message, partial(self.unmute, where))

    def unmute(self, where: dict[str, Any]) -> None:
        self._change(partial(self.device.rec.unmute, where))

    def import_history(self, source: str | Path) -> None:
        """Merge an export from another device, as text or as a file."""

        def merge() -> None:
            if isinstance(source, Path) and source.stat().st_size > MAX_EXPORT_BYTES:
                raise ValueError("it is too large to be an export")
            count = self.device.rec.import_history(
                source.read_bytes() if isinstance(source, Path) else source
            )
            self.show_toast(f"Imported {wording.plural(count, 'new event')}. What you erased stays erased.")

        self.close_dialog()
        try:
            self._change(merge)
        except (OSError, ValueError) as error:
            self.show_toast(f"Nothing was imported: {error}.")

    def _dropped(self, _window: object, path: bytes, *_: object) -> None:
        if self._dialog and isinstance(
            self.screen, PrivacyScreen
        ):  # a stray drop must not change the history
            self.import_history(Path(os.fsdecode(path)))

    def erase(self) -> None:
        self.close_dialog()
        if self._change(self.device.rec.reset):
            self.feed.tag = None
            self._screens = {self.screen_name: self.screen}  # a query or a chart would outlive it
            self.show_toast("Your history is erased.")
            self.send(quietly=True)  # what was shared of it is withdrawn

    def personalize(self, on: bool) -> None:
        self._change(partial(self.device.rec.personalize, on))

    def _change(self, change: Action, pick: Pick | None = None) -> bool:
        """The feed keeps its place if the change came from one of its cards, and otherwise starts over."""
        self._toast.fill()  # an undo would bring back what came before this change
        try:
            change()
        except StoreError as error:
            self.show_toast(f"That wasn’t saved: {error}")
            return False
        self._read_history()
        if pick and self.screen_name == "feed":
            self.feed.rerank_after((self._details[0].pick if self._details else pick).item_id)
        else:
            self.feed.restart()
        self.screen.refresh()
        self._collect_garbage.cancel()
        self._collect_garbage()
        return True

    def _read_history(self) -> None:
        self.mutes = self.device.mutes()
        with suppress(StoreError):  # pages still come, and the Privacy screen says what is wrong
            self.opinions = self.device.opinions()

    # Sharing

    def allow(self, history: bool | None = None, experiments: bool | None = None) -> None:
        """A withdrawal goes at once."""
        self.close_dialog()
        allowed = self._change(partial(self.device.outbox.sharing.allow, history, experiments))
        if allowed and history is False:
            self.send()

    def send(self, quietly: bool = False) -> None:
        """Never in answer to a reaction, whose time the server would learn."""
        if self.device.outbox.collector:
            self.sending += 1
            self._in_background(self.device.outbox.send, partial(self._sent, quietly))
            self._refresh_privacy()

    def _sent(self, quietly: bool) -> None:
        self.sending -= 1
        self._retry.cancel()
        if failed := self.device.outbox.failure:
            self._retry()
        self._retry.timeout = min(2 * self._retry.timeout, LONGEST_RETRY) if failed else FIRST_RETRY
        self._refresh_privacy()
        if not quietly:
            self.show_toast("That didn’t reach the server." if failed else "Done.")

    def _resend_withdrawal(self, *_: object) -> None:
        if self.device.outbox.withdrawing():
            self.send(quietly=True)

    def _in_background(self, request: Action, then: Action) -> None:
        def work() -> None:
            try:
                with self._network:
                    request()
            finally:
                Clock.schedule_once(lambda _: then())  # only the main thread may draw

        threading.Thread(target=work, daemon=True).start()

    def _refresh_privacy(self) -> None:
        if isinstance(self.screen, PrivacyScreen):
            self.screen.refresh()

    # The bundle

    def update(self, quietly: bool = False) -> None:
        if self.device.server and not self.updating:
            self.updating = True
            self._in_background(self.device.update, partial(self._updated, quietly))
            self.screen.refresh()

    def _updated(self, quietly: bool) -> None:
        self.updating = False
        before = self._bundle
        self._use_bundle()
        if not quietly and before:
            news = "You’re up to date." if before is self._bundle else "The update is installed."
            self.show_toast(f"{wording.failure(error, True)[0]}." if (error := self.device.failure) else news)

    def _use_bundle(self) -> None:
        before, self._bundle = self._bundle, self.device.rec.bundle if self.device.ready else None
        if self._bundle is None:
            self.navigate("waiting")
        elif before is None:
            returning = self._welcomed.exists() or not self.device.rec.status().personalizing
            self.navigate("feed" if returning else "welcome")
        elif before is not self._bundle:  # it may have withdrawn what is on screen
            self.feed.restart()
            self.navigate(self.screen_name)
        else:
            self.screen.refresh()
