"""Text that wraps, ends in an ellipsis and picks a font. It has no markup, so a title stays a title."""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from kivy.clock import Clock
from kivy.core.text import Label as CoreLabel
from kivy.graphics import Color, Rectangle
from kivy.metrics import sp
from kivy.uix.widget import Widget

from tacitrec_demo.ui import theme
from tacitrec_demo.ui.theme import Rgba, Style

MAX_CHARACTERS = 600  # characters that are laid out, however long a catalog's text is
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_BEYOND_ROBOTO = re.compile("[^\x00-\u017f\u0370-\u04ff\u1ea0-\u1ef9\u2010-\u2026\u20ac\u2122]")
_HANGUL = re.compile("[\u1100-\u11ff\u3130-\u318f\uac00-\ud7af]")
_CJK = re.compile("[\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff]")
_ALL_CJK = ("NotoSansCJK-Regular.ttc", "NotoSansCJK-VF.ttc", "wqy-microhei.ttc", "Arial Unicode.ttf")
_HAN_FONTS = (*_ALL_CJK, "Hiragino Sans GB.ttc", "msyh.ttc", "YuGothR.ttc", "DroidSansFallbackFull.ttf")
_HANGUL_FONTS = (*_ALL_CJK, "AppleSDGothicNeo.ttc", "malgun.ttf", "NanumGothic.ttf")


def font_for(text: str, bold: bool = False) -> str:
    """Kivy draws a label in one font, with no fallback, and its own fonts have no CJK."""
    heavy = ("NotoSansCJK-Bold.ttc",) if bold else ()
    if _HANGUL.search(text):
        return _system_font(heavy + _HANGUL_FONTS)
    if _CJK.search(text):
        return _system_font(heavy + _HAN_FONTS)
    return "data/fonts/DejaVuSans.ttf" if _BEYOND_ROBOTO.search(text) else "Roboto"


@cache
def _system_font(names: tuple[str, ...]) -> str:
    paths = (Path(folder, name) for name in names for folder in CoreLabel.get_system_fonts_dir())
    return next((str(path) for path in paths if path.is_file()), "Roboto")


def wrap(text: str, width: float, most: int, measure: Callable[[str], float]) -> list[str]:
    """At most `most` lines. A word that is wider than a line is broken, as text without spaces must be."""

    def fitting(text: str, suffix: str = "") -> int:
        low, high = 1, len(text)
        while low < high:
            middle = (low + high + 1) // 2
            low, high = (middle, high) if measure(text[:middle] + suffix) <= width else (low, middle - 1)
        return low

    lines: list[str] = []
    while text:
        if measure(text) <= width:
            return [*lines, text]
        if len(lines) + 1 == most:
            return [*lines, text[: fitting(text, "…")].rstrip(" ,:·-") + "…"]
        end = fitting(text)
        space = text.rfind(" ", 0, end + 1)
        end = space if space > 0 and not _CJK.match(text, end) else end
        lines.append(text[:end])
        text = text[end:].lstrip()
    return lines


@lru_cache(maxsize=512)
def _lines(text: str, style: Style, width: int, most: int) -> tuple[Any, ...]:
    """A rendered label for each line, in white, for the canvas to tint."""
    text = " ".join(_CONTROLS.sub(" ", text[:MAX_CHARACTERS]).split())
    options = {
        "font_size": round(sp(style.size)),
        "bold": style.bold,
        "font_name": font_for(text, style.bold),
    }
    options["font_kerning"] = False  # SDL kerns by whole pixels, which runs words together
    extents = CoreLabel(**options).get_cached_extents()
    lines = wrap(text, width, most, lambda part: float(extents(part)[0]))
    labels = tuple(CoreLabel(text=line, **options) for line in lines)
    for label in labels:
        label.refresh()
    return labels


class Text(Widget):
    """As tall as its lines. With `compact` it is also as wide as its one line, and otherwise it wraps."""

    width: float

    def __init__(
        self,
        text: str,
        style: Style = theme.BODY,
        color: Rgba = theme.INK,
        *,
        lines: int = 20,
        align: float = 0.0,
        compact: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(size_hint=(None if compact else 1, None), **options)
        self.text, self._style, self._most, self._align, self._snug = text, style, lines, align, compact
        self._leading = round(sp(style.leading))
        self._rectangles: list[Any] = []
        with self.canvas.before:
            self.ink = Color(*color)
        self.height = self._leading
        if compact or "width" in options:
            self._render()
        if not compact:  # a layout may try several widths before the frame, and only the last is drawn
            self._later = Clock.create_trigger(self._render, -1)
            self.fbind("width", self._later)
        self.fbind("pos", self._place)

    def set(self, text: str) -> None:
        if text != self.text:
            self.text = text
            self._render()

    def _render(self, *_: object) -> None:
        labels = _lines(self.text, self._style, 10_000 if self._snug else int(self.width), self._most)
        self.canvas.clear()
        with self.canvas:
            self._rectangles = [Rectangle(texture=line.texture, size=line.texture.size) for line in labels]
        self._labels = labels  # a texture is filled by its label, again whenever a phone wakes the app
        self.height = self._leading * len(labels)
        if self._snug:
            self.width = labels[0].texture.width if labels else 0
        self._place()

    def _place(self, *_: object) -> None:
        for number, rectangle in enumerate(self._rectangles):
            width, height = rectangle.size
            middle = self.y + self.height - (number + 0.5) * self._leading
            # Whole pixels, or the letters blur.
            rectangle.pos = round(self.x + self._align * (self.width - width)), round(middle - height / 2)
