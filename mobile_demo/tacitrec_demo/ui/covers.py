"""Covers are drawn on the device, since fetching a picture would tell a server what was recommended."""

import random
import zlib
from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from kivy.clock import Clock
from kivy.graphics import Color, Rectangle
from kivy.metrics import dp
from kivy.uix.widget import Widget

from tacitrec_demo.ui import theme
from tacitrec_demo.ui.masks import Shape, mask

_MOTIFS: tuple[Shape, ...] = (
    lambda x, y: np.hypot(x, y) - 1,  # a quarter circle
    lambda x, y: np.hypot(x, y) - 1,
    lambda x, y: np.maximum(np.hypot(x, y), np.hypot(1 - x, 1 - y)) - 1,  # a leaf
    lambda x, y: np.hypot(x - 0.5, y - 0.5) - 0.32,  # a dot
    lambda x, y: np.minimum(np.hypot(x - 0.5, y), np.hypot(x - 0.5, y - 0.5) + (y < 0.5)) - 0.5,  # two bowls
    lambda x, y: np.abs(np.hypot(x, y) - 0.75) - 0.25,  # a bend
    lambda x, y: (x + y - 1) / 2**0.5,  # a triangle
)
ACCENTED = 0.4  # the chance that a dark or a pale tile takes the second tag's colour
_CORNERS = (0, 0, 1, 0, 1, 1, 0, 1)


@cache
def _motif(number: int, pixels: int) -> Any:
    return mask(_MOTIFS[number], pixels)


@cache
def _corner(pixels: int) -> Any:
    """What lies outside a rounded corner."""
    return mask(lambda x, y: 1 - np.hypot(1 - x, y), pixels)


def _rotated(quarters: int) -> tuple[int, ...]:
    return _CORNERS[2 * quarters :] + _CORNERS[: 2 * quarters]


class Cover(Widget):
    """A mosaic of `columns` by `rows` tiles. The id sets the pattern, and the first tags the colours."""

    def __init__(self, item_id: str, tags: Sequence[str], columns: int, rows: int, **options: Any) -> None:
        super().__init__(size_hint_y=None, **options)
        self.bind(width=lambda _, width: setattr(self, "height", round(width * rows / columns)))
        self._seed = zlib.crc32(ascii(item_id).encode())
        keys = [zlib.crc32(ascii(tag).encode()) for tag in tags[:2]] or [self._seed]
        self._family, self._accents = (theme.FAMILIES[keys[n] % len(theme.FAMILIES)] for n in (0, -1))
        self._columns, self._rows = columns, rows
        self._later = Clock.create_trigger(self._draw, -1)
        self.bind(pos=self._later, size=self._later)
        self._later()

    def _draw(self, *_: object) -> None:
        xs = [round(self.x + self.width * n / self._columns) for n in range(self._columns + 1)]
        ys = [round(self.y + self.height * n / self._rows) for n in range(self._rows + 1)]
        pixels = 8 * max(1, round(self.height / self._rows / 8))  # few sizes, so few textures
        self.canvas.clear()
        with self.canvas:
            for column, row in product(range(self._columns), range(self._rows)):
                box = {
                    "pos": (xs[column], ys[row]),
                    "size": (xs[column + 1] - xs[column], ys[row + 1] - ys[row]),
                }
                rng = random.Random(self._seed * 64 + column * 8 + self._rows - row)  # alike at any size
                ground, figure = rng.sample(self._family, 2)
                if rng.random() < ACCENTED and ground != self._family[1]:
                    figure = self._accents[1]
                Color(*ground)
                Rectangle(**box)
                Color(*figure)
                motif = _motif(rng.randrange(len(_MOTIFS)), pixels)
                Rectangle(texture=motif, tex_coords=_rotated(rng.randrange(4)), **box)
            Color(*theme.SURFACE)
            radius = round(dp(10))
            left, right, bottom, top = xs[0], xs[-1] - radius, ys[0], ys[-1] - radius
            for quarters, pos in enumerate([(left, bottom), (left, top), (right, top), (right, bottom)]):
                Rectangle(
                    texture=_corner(radius), tex_coords=_rotated(quarters), pos=pos, size=(radius, radius)
                )
