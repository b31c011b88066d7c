"""The palette, the type scale and the spacing."""

from dataclasses import dataclass
from typing import TypeAlias

from kivy.metrics import dp

Rgba: TypeAlias = tuple[float, float, float, float]


def rgb(code: int, alpha: float = 1.0) -> Rgba:
    return (code >> 16) / 255, (code >> 8 & 255) / 255, (code & 255) / 255, alpha


PAPER = rgb(0xF7F4EE)
SURFACE = rgb(0xFFFFFF)
LINE = rgb(0xE7E2D7)
INK = rgb(0x1C2421)
MUTED = rgb(0x626B66)
ACCENT = rgb(0x17644F)
ACCENT_SOFT = rgb(0xE0EFE7)
DANGER = rgb(0xB23F28)
DANGER_SOFT = rgb(0xFBE9E3)
WARNING = rgb(0x7D5200)
WARNING_SOFT = rgb(0xFBEFD2)
SCRIM = rgb(0x1C2421, 0.5)
CLEAR = rgb(0xFFFFFF, 0)

# Deep, middle and pale, for the covers.
FAMILIES = [
    (rgb(deep), rgb(middle), rgb(pale))
    for deep, middle, pale in (
        (0x17644F, 0x5DB08C, 0xDCEFDF),
        (0xA63A24, 0xEC8560, 0xFCE3D0),
        (0x243F73, 0x6D97D6, 0xDDE8F7),
        (0x9A6410, 0xF0B840, 0xFCF0CB),
        (0x5A3470, 0xA983C4, 0xEEE2F3),
        (0x12606B, 0x4FB3BA, 0xD9F0EE),
        (0x922D4E, 0xE583A0, 0xFBE1E6),
        (0x4E6120, 0xA5B857, 0xEEF2D2),
        (0x0F5A8A, 0x62B8E0, 0xF6EEDC),
        (0x2C3A47, 0xE9A23B, 0xE4E9EC),
        (0x3B3B8C, 0xF08F7A, 0xE7E5F8),
    )
]


@dataclass(frozen=True)
class Style:
    """The size and the line height, in sp."""

    size: int
    leading: int
    bold: bool = False


DISPLAY = Style(40, 46, bold=True)
TITLE = Style(26, 32, bold=True)
HEADING = Style(18, 24, bold=True)
STRONG = Style(15, 20, bold=True)
BODY = Style(15, 22)
SMALL = Style(13, 18)
LABEL = Style(12, 16, bold=True)

XS, S, GAP, M, L, XL = (round(float(dp(size))) for size in (4, 8, 12, 16, 24, 32))
TARGET = round(float(dp(48)))  # the least width and height of anything that can be tapped
RADIUS = dp(16)
WIDE = dp(840)  # from this width, the laptop's layout
