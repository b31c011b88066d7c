"""Line icons on a grid of 24, drawn here because Kivy's font has none."""

import math
from functools import cache
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from kivy.graphics import Color, Rectangle
from kivy.metrics import dp
from kivy.uix.widget import Widget

from tacitrec_demo.ui import theme
from tacitrec_demo.ui.masks import Field, mask
from tacitrec_demo.ui.theme import Rgba

Stroke: TypeAlias = list[tuple[float, float]]
PEN, GAUGE_PEN = 1.9, 4  # stroke widths


def _strokes(text: str) -> list[Stroke]:
    """From "x,y x,y; x,y x,y"."""
    points = [[point.split(",") for point in stroke.split()] for stroke in text.split(";")]
    return [[(float(x), float(y)) for x, y in stroke] for stroke in points]


def _arc(x: float, y: float, radius: float, start: float = 0, end: float = 360) -> Stroke:
    """Clockwise from the top, in degrees."""
    angles = np.radians(np.linspace(start, end, 33)).tolist()
    return [(x + radius * math.sin(angle), y - radius * math.cos(angle)) for angle in angles]


_THUMB = _strokes(
    "7.5,10.5 11.5,3 13,3.2 14,4.3 14.1,5.8 13.3,9.5 19.3,9.5 20.6,10.2 21,11.7 19.3,19 18.6,20.1 17.4,20.5"
    " 7.5,20.5 7.5,10.5 3,10.5 3,20.5 7.5,20.5"
)
_SHIELD = (
    "12,2.8 19.5,5.5 19.5,12 18.8,15 17,17.7 14.7,19.8 12,21.2 9.3,19.8 7,17.7 5.2,15 4.5,12 4.5,5.5 12,2.8"
)
_ICONS = {
    "like": _THUMB,
    "dislike": [[(24 - x, 24 - y) for x, y in stroke] for stroke in _THUMB],
    "feed": _strokes("4,4 20,4 20,12 4,12 4,4; 4,16 20,16; 4,20 14,20"),
    "shelves": _strokes(
        "3,10.5 21,10.5; 6,10.5 6,4 11,4 11,10.5; 16,10.5 16,5; 3,20.5 21,20.5; 8,20.5 8,15;"
        " 13,20.5 13,14 18,14 18,20.5"
    ),
    "search": [_arc(10.5, 10.5, 6.5), *_strokes("15.5,15.5 20.5,20.5")],
    "taste": _strokes("4,3.5 4,20.5; 8,7 20.5,7; 8,12 16.5,12; 8,17 12,17"),
    "privacy": _strokes(f"{_SHIELD}; 8.8,11.8 11.2,14.2 15.4,9.5"),
    "spark": _strokes("12,3 14.2,9.8 21,12 14.2,14.2 12,21 9.8,14.2 3,12 9.8,9.8 12,3"),
    "back": _strokes("11,5 4,12 11,19; 4,12 20,12"),
    "down": _strokes("6.5,9.5 12,15 17.5,9.5"),
    "up": _strokes("6.5,14.5 12,9 17.5,14.5"),
    "check": _strokes("5,12.5 10,17.5 19,7"),
    "close": _strokes("6.5,6.5 17.5,17.5; 17.5,6.5 6.5,17.5"),
    "erase": _strokes("4,7 20,7; 9,7 9.5,3.5 14.5,3.5 15,7; 6,7 7,20.5 17,20.5 18,7; 12,11 12,16.5"),
    "download": _strokes("12,4 12,15; 7.5,10.5 12,15 16.5,10.5; 4.5,16 4.5,20 19.5,20 19.5,16"),
    "export": _strokes("12,15 12,4; 7.5,8.5 12,4 16.5,8.5; 4.5,16 4.5,20 19.5,20 19.5,16"),
    "retry": [_arc(12, 12, 7.5, 105, 420), *_strokes("19.3,3.8 19.3,8.8 14.3,8.8")],
    "alert": [_arc(12, 12, 9), *_strokes("12,7.5 12,12.7; 12,16.3 12,16.4")],
    "offline": [*(_arc(12, 19, r, -45, 45) for r in (5, 9.5, 14)), *_strokes("12,19 12,19; 4,3 20,20")],
    "pause": [_arc(12, 12, 9), *_strokes("9.8,9 9.8,15; 14.2,9 14.2,15")],
    **{f"gauge-{twentieths}": [_arc(12, 12, 9.5, 0, 18 * twentieths)] for twentieths in range(21)},
}


@cache
def _texture(name: str, pixels: int) -> Any:
    strokes, pen = _ICONS[name], GAUGE_PEN if name.startswith("gauge") else PEN

    def shape(x: Field, y: Field) -> Field:
        a, b = np.array([pair for stroke in strokes for pair in pairwise(stroke)]).transpose(1, 0, 2) / 24
        along, points = b - a, np.stack([x, y], -1)[..., None, :] - a
        share = np.clip((points * along).sum(-1) / ((along**2).sum(-1) + 1e-12), 0, 1)
        distance: Field = np.linalg.norm(points - share[..., None] * along, axis=-1).min(-1)
        return distance - pen / 48

    return mask(shape, pixels)


class Icon(Widget):
    def __init__(self, name: str, color: Rgba = theme.INK, size: float = 24) -> None:
        side = round(dp(size))
        super().__init__(
            size_hint=(None, None), size=(side, side), pos_hint={"center_x": 0.5, "center_y": 0.5}
        )
        with self.canvas:
            self.ink = Color(*color)
            self._image = Rectangle(texture=_texture(name, side), size=self.size)
        self.fbind("pos", self._place)

    def _place(self, *_: object) -> None:
        self._image.pos = round(self.x), round(self.y)


class Gauge(Icon):
    """A circle that is `share` full."""

    def __init__(self, share: float, size: float = 18) -> None:
        super().__init__("gauge-20", theme.LINE, size)
        self.add_widget(arc := Icon(f"gauge-{round(20 * share)}", theme.ACCENT, size))
        self.fbind("pos", arc.setter("pos"))
