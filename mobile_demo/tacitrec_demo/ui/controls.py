"""Things to tap, each at least 48 dp each way.

Kivy styles widgets by their class names, so none here may be called Button or Switch.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from kivy.animation import Animation
from kivy.metrics import dp
from kivy.uix.widget import Widget

from tacitrec_demo.ui import theme
from tacitrec_demo.ui.icons import Icon
from tacitrec_demo.ui.layout import Column, Row, backed, capped
from tacitrec_demo.ui.scroller import DRAGGED
from tacitrec_demo.ui.text import Text
from tacitrec_demo.ui.theme import Rgba

Action: TypeAlias = Callable[[], object]
Look: TypeAlias = tuple[Rgba, Rgba]  # the background and the ink

PRIMARY = theme.ACCENT, theme.SURFACE
TONAL = theme.ACCENT_SOFT, theme.ACCENT
QUIET = theme.CLEAR, theme.ACCENT
NEUTRAL = theme.PAPER, theme.INK
CAUTION = theme.DANGER_SOFT, theme.DANGER
DESTRUCTIVE = theme.DANGER, theme.SURFACE


class Tappable(Widget):
    """Calls `action` when a touch that no child took ends here without having scrolled."""

    name: str  # what it does, in words
    action: Action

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
        if self.collide_point(*touch.pos) and DRAGGED not in touch.ud:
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
    """A pill that shares its row's width, or with `snug` is as wide as its label."""

    def __init__(
        self, name: str, action: Action, look: Look = PRIMARY, icon: str = "", *, snug: bool = False
    ) -> None:
        ground, ink = look
        parts: list[Widget] = [
            *([Icon(icon, ink, 20)] if icon else []),
            Text(name, theme.STRONG, ink, snug=True),
        ]
        super().__init__(name, action, spacing=theme.S, height=theme.TARGET)
        self.fill(Widget(), *(parts[::-1] if icon == "down" else parts), Widget())
        if ground != theme.CLEAR:
            backed(self, ground, theme.TARGET / 2)
        if snug:
            self.size_hint_x = None
            self.width = sum(part.width + theme.S for part in parts) + theme.L + theme.XS


class IconButton(Tappable):
    def __init__(self, name: str, action: Action, icon: str, look: Look = NEUTRAL) -> None:
        super().__init__(size_hint=(None, None), size=(theme.TARGET, theme.TARGET))
        self.name, self.action = name, action
        self._ground = backed(self, look[0], theme.TARGET / 2 - theme.XS, inset=theme.XS)
        self._icon = Icon(icon, look[1], 20)
        self.add_widget(self._icon)
        self.fbind("pos", self._place)
        self._place()

    def restyle(self, look: Look) -> None:
        self._ground.rgba, self._icon.ink.rgba = look

    def _place(self, *_: object) -> None:
        self._icon.center = self.x + self.width / 2, self.y + self.height / 2


class Toggle(Tappable):
    def __init__(self, name: str, on: bool, action: Action) -> None:
        super().__init__(size_hint=(None, None), size=(dp(52), theme.TARGET))
        self.name, self.action, self.on = name, action, on
        self._track, self._knob = Widget(size=(dp(52), dp(32))), Widget(size=(dp(24), dp(24)))
        backed(self._track, theme.ACCENT if on else theme.MUTED, dp(16))
        backed(self._knob, theme.SURFACE, dp(12))
        self.add_widget(self._track)
        self.add_widget(self._knob)
        self.fbind("pos", self._place)

    def _place(self, *_: object) -> None:
        self._track.pos = self.x, self.y + dp(8)
        self._knob.pos = self.x + dp(24 if self.on else 4), self.y + dp(12)


def badge(icon: str, look: Look, size: float = 40) -> Widget:
    """An icon on a disc."""
    pad = dp(size / 4)
    disc = Row(Icon(icon, look[1], size / 2), padding=pad, size_hint_x=None, width=dp(size))
    backed(disc, look[0], dp(size / 2))
    return disc


def notice(icon: str, title: str, detail: str, button: Widget | None = None, *, warn: bool = False) -> Widget:
    """A strip that says what has happened, with what to do about it."""
    ground, ink = (theme.WARNING_SOFT, theme.WARNING) if warn else TONAL
    words = Column(Text(title, theme.STRONG, ink), Text(detail, theme.SMALL))
    strip = Row(Icon(icon, ink), words, button, padding=(theme.M, theme.GAP, theme.S, theme.GAP))
    backed(strip, ground)
    return strip


def empty(icon: str, title: str, detail: str, button: Widget | None = None, look: Look = TONAL) -> Widget:
    """What stands in for a list that has nothing in it."""
    disc = badge(icon, look, 64)
    for part in filter(None, (disc, button)):
        part.pos_hint = {"center_x": 0.5}
    words = Column(
        Text(title, theme.HEADING, align=0.5), Text(detail, color=theme.MUTED, align=0.5), spacing=theme.XS
    )
    return capped(Column(disc, words, button, spacing=theme.M, padding=(theme.M, theme.XL)), dp(420))


def fade_in(widget: Widget, start: float = 0.3) -> None:
    widget.opacity = start
    Animation(opacity=1, d=0.25, t="out_quad").start(widget)
