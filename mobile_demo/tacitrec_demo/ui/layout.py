"""Boxes that are as tall as what they hold, and their backgrounds."""

from typing import Any

from kivy.graphics import Color, Rectangle, SmoothLine, SmoothRoundedRectangle
from kivy.uix.boxlayout import BoxLayout
from kivy.uix.widget import Widget

from tacitrec_demo.ui import theme
from tacitrec_demo.ui.theme import Rgba


def add_background(widget: Widget, color: Rgba, radius: float = theme.RADIUS, inset: float = 0) -> Any:
    """Draw a background that follows the widget. Returns its `Color`."""
    with widget.canvas.before:
        ink = Color(*color)
        shape = SmoothRoundedRectangle(radius=[radius]) if radius else Rectangle()

    def follow(*_: object) -> None:
        shape.pos = round(widget.x + inset), round(widget.y + inset)
        shape.size = round(widget.width - 2 * inset), round(widget.height - 2 * inset)

    widget.bind(pos=follow, size=follow)
    follow()
    return ink


def add_card_background(widget: Widget, radius: float = theme.RADIUS) -> None:
    """White, with a hairline."""
    add_background(widget, theme.SURFACE, radius - 1, inset=1)
    with widget.canvas.before:
        Color(*theme.LINE)
        edge = SmoothLine(width=1)

    def follow(*_: object) -> None:
        box = round(widget.x) + 0.5, round(widget.y) + 0.5, round(widget.width) - 1, round(widget.height) - 1
        edge.rounded_rectangle = (*box, radius, 16)

    widget.bind(pos=follow, size=follow)
    follow()


class Column(BoxLayout):
    def __init__(self, *children: Widget | None, **options: Any) -> None:
        super().__init__(**{"orientation": "vertical", "size_hint_y": None, "height": 0} | options)
        self.fbind("minimum_height", self.setter("height"))
        self.fill(*children)

    def fill(self, *children: Widget | None) -> None:
        """Replace what it holds. None stands for a part that is left out."""
        self.clear_widgets()
        for child in children:
            if child is not None:
                self.add_widget(child)


class Row(Column):
    """Its children are centred on one line, or with `align="top"` hang from it."""

    def __init__(self, *children: Widget | None, align: str = "center_y", **options: Any) -> None:
        self._hint = {align: 0.5 if align == "center_y" else 1}
        super().__init__(*children, **{"orientation": "horizontal", "spacing": theme.GAP} | options)

    def add_widget(self, widget: Widget, *args: Any, **options: Any) -> None:
        widget.pos_hint = self._hint
        super().add_widget(widget, *args, **options)


class Panel(Column):
    def __init__(self, *children: Widget | None, **options: Any) -> None:
        super().__init__(*children, **{"padding": theme.M, "spacing": theme.GAP} | options)
        add_card_background(self)


def space(height: float) -> Widget:
    return Widget(size_hint_y=None, height=height)


def max_width(widget: Widget, most: float, align: float = 0.5) -> Widget:
    """No wider than `most` in a column, where Kivy ignores `size_hint_max_x`."""
    holder = Column(widget)

    def pad(*_: object) -> None:
        spare = max(0, holder.width - most)
        holder.padding = round(align * spare), 0, round((1 - align) * spare), 0

    holder.fbind("width", pad)
    return holder
