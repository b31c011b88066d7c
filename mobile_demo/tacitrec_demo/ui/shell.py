"""What surrounds the screens: the navigation, dialogs and passing messages."""

from collections.abc import Callable
from functools import partial
from typing import Any

from kivy.clock import Clock
from kivy.metrics import dp
from kivy.uix.anchorlayout import AnchorLayout
from kivy.uix.boxlayout import BoxLayout
from kivy.uix.widget import Widget

from tacitrec_demo.ui import controls, theme
from tacitrec_demo.ui.controls import Action, Pill, TapRow, badge
from tacitrec_demo.ui.icons import Icon
from tacitrec_demo.ui.layout import Column, Row, add_background, space
from tacitrec_demo.ui.scroller import Scroller
from tacitrec_demo.ui.text import Text

TABS = {"feed": "Feed", "shelves": "Shelves", "search": "Search", "taste": "Your taste", "privacy": "Privacy"}
RAIL = dp(208)
TOAST_SECONDS, UNDO_SECONDS = 4, 10


def logo() -> Widget:
    return Row(badge("spark", controls.PRIMARY, 32), Text("tacitrec", theme.HEADING), spacing=theme.S)


def tab_bar(current: str, go: Callable[[str], None]) -> Widget:
    """The phone's navigation."""
    bar = Row(spacing=0)
    add_background(bar, theme.SURFACE, 0)
    for tab, name in TABS.items():
        ink = theme.ACCENT if tab == current else theme.MUTED
        pill = Row(Icon(tab, ink), padding=(theme.M, theme.XS), size_hint_x=None, width=dp(56))
        pill.pos_hint = {"center_x": 0.5}
        if tab == current:
            add_background(pill, theme.ACCENT_SOFT, theme.M)
        face = Column(pill, Text(name, theme.LABEL, ink, align=0.5), padding=(0, dp(6)), spacing=dp(2))
        bar.add_widget(TapRow(name, partial(go, tab), face))
    add_background(line := space(1), theme.LINE, 0)
    return Column(line, bar)


def rail(current: str, go: Callable[[str], None]) -> Widget:
    """The laptop's navigation."""
    side = BoxLayout(
        orientation="vertical", size_hint_x=None, width=RAIL, padding=theme.GAP, spacing=theme.XS
    )
    add_background(side, theme.SURFACE, 0)
    side.add_widget(Column(logo(), padding=(theme.GAP, theme.M, 0, theme.L)))
    for tab, name in TABS.items():
        ink = theme.ACCENT if tab == current else theme.MUTED
        row = TapRow(
            name, partial(go, tab), Icon(tab, ink), Text(name, theme.STRONG, ink), padding=(theme.M, 0)
        )
        if tab == current:
            add_background(row, theme.ACCENT_SOFT, theme.TARGET / 2)
        side.add_widget(row)
    side.add_widget(Widget())
    promise = Text("Ranked on this device. Nothing is shared unless you choose.", theme.SMALL, theme.MUTED)
    side.add_widget(Column(promise, padding=theme.GAP))
    return side


class Dialog(AnchorLayout):
    """A sheet over a scrim, at the foot of a phone and in the middle of a laptop. A tap outside closes it."""

    def __init__(self, title: str, *parts: Widget, wide: bool, close: Action) -> None:
        super().__init__(anchor_y="center" if wide else "bottom", padding=theme.S)
        add_background(self, theme.SCRIM, 0)
        content = Column(Text(title, theme.HEADING), *parts, padding=dp(20), spacing=theme.M)
        self._close, self._sheet = close, Scroller(content, size_hint_y=None, size_hint_max_x=dp(440))
        add_background(self._sheet, theme.SURFACE, theme.L)
        self.add_widget(self._sheet)
        content.bind(height=self._fit)
        self.bind(height=self._fit)

    def _fit(self, *_: object) -> None:
        self._sheet.height = min(self._sheet.content.height, self.height - theme.TARGET)

    def on_touch_down(self, touch: Any) -> bool:
        if not super().on_touch_down(touch) and not (touch.is_mouse_scrolling or touch.is_double_tap):
            self._close()
        return True


class Toast(Column):
    """One message at a time, which goes by itself. It has a strip of its own, so it covers nothing."""

    def __init__(self) -> None:
        super().__init__()
        self._hide = Clock.create_trigger(lambda _: self.fill())
        self._undo: Action | None = None

    def undo(self) -> None:
        """As a tap on its Undo would, if it shows one."""
        if self.children and self._undo:
            self._undo()

    def show(self, message: str, undo: Action | None = None) -> None:
        self._undo = undo
        button = Pill("Undo", undo, (theme.CLEAR, theme.ACCENT_SOFT), compact=True) if undo else None
        words = Column(Text(message, theme.SMALL, theme.SURFACE, lines=3), padding=(0, theme.GAP))
        strip = Row(words, button, padding=(theme.M, 0, theme.S, 0))
        add_background(strip, theme.INK, 0)
        self.fill(strip)
        self._hide.cancel()
        self._hide.timeout = UNDO_SECONDS if undo else TOAST_SECONDS
        self._hide()
