"""Vertical scrolling, measured from the top.

Kivy's ScrollView holds a tap back for 200 ms, and its position is a fraction, which jumps when a feed grows.
"""

from typing import Any

from kivy.animation import Animation
from kivy.clock import Clock
from kivy.graphics import Color, Rectangle
from kivy.metrics import dp
from kivy.properties import NumericProperty
from kivy.uix.relativelayout import RelativeLayout
from kivy.uix.stencilview import StencilView
from kivy.uix.widget import Widget

from tacitrec_demo.ui import theme
from tacitrec_demo.ui.layout import add_background

DRAGGED = "dragged"  # in a touch's `ud`, once it is no longer a tap
_WHEEL = {"scrollup": 1, "scrolldown": -1}  # Kivy names them by the way that the content moves
_GLIDE = 0.3  # a fling goes as far as this many seconds at its last speed


class Scroller(StencilView):
    """The content hangs from y = 0 of a sheet that slides, so nothing moves when more is added below."""

    offset = NumericProperty(0)

    def __init__(self, content: Widget, **options: Any) -> None:
        super().__init__(**options)
        self.content = content
        self._goal = 0.0
        self._sheet = RelativeLayout(size_hint=(None, None), height=0)
        self._thumb = Widget(size_hint=(None, None), width=theme.XS)
        self._thumb_ink = add_background(self._thumb, theme.CLEAR, theme.XS / 2)
        self._sheet.add_widget(content)
        self.add_widget(self._sheet)
        self.add_widget(self._thumb)
        with self.canvas:  # a hairline, where the content has slid under a heading
            self._edge_ink, self._edge = Color(*theme.CLEAR), Rectangle()
        self._later = Clock.create_trigger(self._arrange, -1)
        self.bind(pos=self._later, size=self._later, offset=self._later)
        content.bind(height=self._later)

    @property
    def end(self) -> float:
        return float(max(0, self.content.height - self.height))

    def scroll_to(self, offset: float, seconds: float = 0.3) -> None:
        Animation.cancel_all(self)
        self._goal = min(max(offset, 0), self.end)
        Animation(offset=self._goal, d=seconds, t="out_cubic").start(self)

    def jump_to(self, offset: float) -> None:
        Animation.cancel_all(self)
        self.offset = self._goal = min(max(offset, 0), self.end)

    def _arrange(self, *_: object) -> None:
        offset = min(self.offset, self.end)
        self._sheet.width, self._sheet.pos = self.width, (round(self.x), round(self.top + offset))
        self.content.top = 0
        self._thumb_ink.rgba = (*theme.INK[:3], 0.18 if offset else 0)
        self._edge_ink.rgba = theme.LINE if offset else theme.CLEAR
        self._edge.pos, self._edge.size = (self.x, self.top - 1), (self.width, 1)
        if self.end:
            self._thumb.height = max(theme.XL, self.height**2 / self.content.height)
            self._thumb.right = self.right - theme.XS
            self._thumb.top = self.top - (self.height - self._thumb.height) * offset / self.end

    def on_touch_down(self, touch: Any) -> bool:
        if not self.collide_point(*touch.pos):
            return False
        if touch.is_mouse_scrolling:
            self.jump_to(self.offset + dp(64) * _WHEEL.get(touch.button, 0))
            return True
        if abs(self._goal - self.offset) > theme.TARGET:  # a touch that stops a fling is not a tap
            touch.ud[DRAGGED] = True
        self.jump_to(self.offset)
        touch.grab(self)
        touch.ud[self] = [(touch.time_update, touch.y)]
        super().on_touch_down(touch)
        return True

    def on_touch_move(self, touch: Any) -> bool:
        if touch.grab_current is not self:
            return False
        trail = touch.ud[self]
        if DRAGGED in touch.ud or abs(touch.y - trail[0][1]) > theme.S:
            touch.ud[DRAGGED] = True
            self.jump_to(self.offset + touch.y - trail[-1][1])
            trail.append((touch.time_update, touch.y))
        return True

    def on_touch_up(self, touch: Any) -> bool:
        if touch.grab_current is not self:
            return False
        touch.ungrab(self)
        recent = [(time, y) for time, y in touch.ud[self] if time > touch.time_end - 0.1]
        if len(recent) > 1 and recent[-1][0] > recent[0][0]:
            speed = (recent[-1][1] - recent[0][1]) / (recent[-1][0] - recent[0][0])
            self.scroll_to(self.offset + _GLIDE * speed, 3 * _GLIDE)
        return True
