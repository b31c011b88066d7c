"""Things to tap, each at least 48 dp each way.

Kivy styles widgets by their class names, so none here may be called Button or Switch.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from kivy.animation import Animation
from kivy.metrics import dp
from kivy.uix.stacklayout import StackLayout
from kivy.uix.widget import Widget

from tacitrec_demo import wording
from tacitrec_demo.ui import theme
from tacitrec_demo.ui.icons import Icon
from tacitrec_demo.ui.layout import Column, Row, add_background, max_width
from tacitrec_demo.ui.scroller import DRAGGED
from tacitrec_demo.ui.text import Text
from tacitrec_demo.ui.theme import Rgba

Action: TypeAlias = Callable[[], object]
Colors: TypeAlias = tuple[Rgba, Rgba]  # the background and the ink

PRIMARY = theme.ACCENT, theme.SURFACE
TONAL = theme.ACCENT_SOFT, theme.ACCENT
QUIET = theme.CLEAR, theme.ACCENT
NEUTRAL = theme.PAPER, theme.INK
WARNING = theme.WARNING_SOFT, theme.WARNING
CAUTION = theme.DANGER_SOFT, theme.DANGER
DESTRUCTIVE = theme.DANGER, theme.SURFACE


class Tappable(Widget):
    """Calls `action` when a touch that no child took ends here without having scrolled.

    A control often gives way to another as soon as it is used, so a double tap counts once unless it
    `repeats`. Otherwise it would forget the next row, or answer a question that nobody has read.
    """

    name: str  # what it does, in words
    action: Action
    repeats = False

    def on_touch_down(self, touch: Any) -> bool:
        if not self.collide_point(*touch.pos) or touch.is_mouse_scrolling:
            return False
        if not super().on_touch_down(touch):
            touch.grab(self)
            self.pressed(True)
        return True

    def on_touch_move(self, touch: Any) -> bool:
        if touch.grab_current is self and DRAGGED in touch.ud:
            self.pressed(False)
        return False

    def on_touch_up(self, touch: Any) -> bool:
        if touch.grab_current is not self:
            return False
        touch.ungrab(self)
        self.pressed(False)
        meant = DRAGGED not in touch.ud and (self.repeats or not touch.is_double_tap)
        if meant and self.collide_point(*touch.pos):
            self.action()
        return True

    def pressed(self, down: bool) -> None:
        self.opacity = 0.7 if down else 1


class TapRow(Tappable, Row):
    height: float

    def __init__(self, name: str, action: Action, *children: Widget | None, **options: Any) -> None:
        super().__init__(*children, **options)
        self.name, self.action = name, action

    def on_height(self, *_: object) -> None:
        self.height = max(self.height, theme.TARGET)


class Pill(TapRow):
    """A pill that shares its row's width, or with `compact` is as wide as its label."""

    def __init__(
        self, name: str, action: Action, colors: Colors = PRIMARY, icon: str = "", *, compact: bool = False
    ) -> None:
        background, ink = colors
        label = Text(name, theme.STRONG, ink, compact=True)
        parts: list[Widget] = [Icon(icon, ink, 20), label] if icon else [label]
        super().__init__(name, action, spacing=theme.S, height=theme.TARGET)
        self.fill(Widget(), *(parts[::-1] if icon == "down" else parts), Widget())
        add_background(self, background, theme.TARGET / 2)
        if compact:
            self.size_hint_x = None
            self.width = sum(part.width + theme.S for part in parts) + theme.L + theme.XS


class IconButton(Tappable):
    def __init__(self, name: str, action: Action, icon: str, colors: Colors = NEUTRAL) -> None:
        super().__init__(size_hint=(None, None), size=(theme.TARGET, theme.TARGET))
        self.name, self.action = name, action
        self._background = add_background(self, colors[0], theme.TARGET / 2 - theme.XS, inset=theme.XS)
        self._icon = Icon(icon, colors[1], 20)
        self.add_widget(self._icon)
        self.fbind("pos", self._place)
        self._place()

    def restyle(self, colors: Colors) -> None:
        self._background.rgba, self._icon.ink.rgba = colors

    def _place(self, *_: object) -> None:
        self._icon.center = self.x + self.width / 2, self.y + self.height / 2


class Toggle(Tappable):
    def __init__(self, name: str, on: bool, action: Action) -> None:
        super().__init__(size_hint=(None, None), size=(dp(52), theme.TARGET))
        self.name, self.action, self.on = name, action, on
        self._track, self._knob = Widget(size=(dp(52), dp(32))), Widget(size=(dp(24), dp(24)))
        add_background(self._track, theme.ACCENT if on else theme.MUTED, dp(16))
        add_background(self._knob, theme.SURFACE, dp(12))
        self.add_widget(self._track)
        self.add_widget(self._knob)
        self.fbind("pos", self._place)

    def _place(self, *_: object) -> None:
        self._track.pos = self.x, self.y + dp(8)
        self._knob.pos = self.x + dp(24 if self.on else 4), self.y + dp(12)


class Pager(Column):
    """A long list, the newest first, a few rows at a time."""

    ROWS = 5

    def __init__(self, name: str, row: Callable[[Any], Widget]) -> None:
        super().__init__()
        self._name, self._row, self._first = name, row, 0

    def show(self, records: Sequence[Any], step: int = 0) -> Widget | None:
        """`records` has the oldest first, and `step` turns the page. It gives itself unless it is empty."""
        rows = self.ROWS
        first = self._first = max(0, min(self._first + step * rows, (len(records) - 1) // rows * rows))
        last = min(first + rows, len(records))
        newer = IconButton(f"Newer {self._name}", lambda: self.show(records, -1), "up")
        older = IconButton(f"Older {self._name}", lambda: self.show(records, 1), "down")
        newer.repeats = older.repeats = True
        place = Text(f"{first + 1} to {last} of {len(records):,}", theme.LABEL, theme.MUTED)
        turning = Row(place, newer, older, spacing=0) if len(records) > rows else None
        self.fill(*map(self._row, records[::-1][first:last]), turning)
        return self if records else None


def chips(labels: Mapping[str, Action], chosen: str | None = None) -> Widget:
    """Small buttons that wrap, such as an item's tags."""
    lines = StackLayout(size_hint_y=None, height=0, spacing=(theme.S, 0))
    lines.fbind("minimum_height", lines.setter("height"))
    for name, action in labels.items():
        background, ink = PRIMARY if name == chosen else NEUTRAL
        label = Text(wording.shortened(name), theme.SMALL, ink, compact=True)
        face = Row(label, padding=(theme.GAP, theme.S))
        add_background(face, background, theme.M)
        width = max(label.width + 2 * theme.GAP, theme.TARGET)
        lines.add_widget(TapRow(name, action, face, size_hint_x=None, width=width))
    return lines


def badge(icon: str, colors: Colors, size: float = 40) -> Widget:
    """An icon on a disc."""
    pad = dp(size / 4)
    disc = Row(Icon(icon, colors[1], size / 2), padding=pad, size_hint_x=None, width=dp(size))
    add_background(disc, colors[0], dp(size / 2))
    return disc


def titled(title: str, detail: str, style: theme.Style = theme.HEADING, color: Rgba = theme.INK) -> Widget:
    """A title over a smaller, muted line."""
    return Column(Text(title, style, color, lines=6), Text(detail, theme.SMALL, theme.MUTED))


def fact(name: str, value: str) -> Widget:
    """A muted name, with its value at the far side."""
    return Row(Text(name, theme.SMALL, theme.MUTED, compact=True), Text(value, theme.SMALL, lines=1, align=1))


def notice(icon: str, title: str, detail: str, button: Widget | None = None, *, warn: bool = False) -> Widget:
    """A strip that says what has happened, with what to do about it."""
    background, ink = WARNING if warn else TONAL
    words = Column(Text(title, theme.STRONG, ink), Text(detail, theme.SMALL))
    strip = Row(Icon(icon, ink), words, button, padding=(theme.M, theme.GAP, theme.S, theme.GAP))
    add_background(strip, background)
    return strip


def empty_state(
    icon: str, title: str, detail: str, button: Widget | None = None, colors: Colors = TONAL
) -> Widget:
    """What stands in for a list that has nothing in it."""
    disc = badge(icon, colors, 64)
    for part in filter(None, (disc, button)):
        part.pos_hint = {"center_x": 0.5}
    words = Column(
        Text(title, theme.HEADING, align=0.5), Text(detail, color=theme.MUTED, align=0.5), spacing=theme.XS
    )
    return max_width(Column(disc, words, button, spacing=theme.M, padding=(theme.M, theme.XL)), dp(420))


def fade_in(widget: Widget) -> None:
    widget.opacity = 0.3
    Animation(opacity=1, d=0.25, t="out_quad").start(widget)
