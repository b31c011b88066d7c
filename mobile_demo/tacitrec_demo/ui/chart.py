"""A bar chart whose bars grow, shrink and change places."""

from collections.abc import Mapping

from kivy.animation import Animation
from kivy.metrics import dp, sp
from kivy.properties import NumericProperty
from kivy.uix.widget import Widget

from tacitrec_demo.ui import theme
from tacitrec_demo.ui.icons import Icon
from tacitrec_demo.ui.layout import add_background
from tacitrec_demo.ui.text import Text

NOTICEABLE = 0.005


class Bar(Widget):
    """`place` is its rank and `length` its share of the width. Both are animated."""

    place = NumericProperty(0)
    length = NumericProperty(0)

    def __init__(self, name: str, place: int) -> None:
        super().__init__(place=place)
        self._name = Text(name, theme.SMALL, lines=1)
        self._value = Text("", theme.LABEL, compact=True)
        self._track, self._fill = Widget(), Widget()
        self._arrows = {1: Icon("up", theme.ACCENT, 16), -1: Icon("down", theme.DANGER, 16)}
        add_background(self._track, theme.PAPER, theme.XS)
        add_background(self._fill, theme.ACCENT, theme.XS)
        for part in (self._track, self._fill, self._name, self._value, *self._arrows.values()):
            self.add_widget(part)
        self.bind(place=self.arrange, length=self.arrange)

    def label(self, text: str, change: float) -> None:
        self._value.set(text)
        for sign, arrow in self._arrows.items():
            arrow.opacity = int(sign * change >= NOTICEABLE)

    def arrange(self, *_: object) -> None:
        if chart := self.parent:
            line = sp(theme.SMALL.leading)
            y = chart.top - self.place * chart.step - line
            self._name.width, self._name.pos = chart.width - sp(80), (chart.x, y)
            self._value.right, self._value.center_y = chart.right, y + line / 2
            for arrow in self._arrows.values():
                arrow.right, arrow.center_y = self._value.x - dp(2), y + line / 2
            for part, length in ((self._track, 1), (self._fill, self.length)):
                part.pos = chart.x, y - theme.S - theme.XS
                part.size = max(theme.S, chart.width * length), theme.S


class Chart(Widget):
    """The `rows` largest shares. An arrow marks each that the latest change moved."""

    def __init__(self, rows: int) -> None:
        super().__init__(size_hint_y=None, height=0)
        self.step = round(sp(theme.SMALL.leading) + theme.L)
        self.shares: Mapping[str, float] = {}
        self._labels: Mapping[str, str] = {}
        self._rows = rows
        self._bars: dict[str, Bar] = {}
        self.bind(pos=self._arrange, size=self._arrange)

    def show(self, shares: Mapping[str, float], labels: Mapping[str, str] | None = None) -> None:
        """Without `labels`, each bar has its percentage. Equal shares keep their order."""
        labels = labels or {
            name: "<1%" if share < 0.005 else f"{share:.0%}" for name, share in shares.items()
        }
        before, self.shares = self.shares, shares
        if labels == self._labels:
            return
        self._labels = labels
        names = sorted(shares, key=lambda name: -shares[name])[: self._rows]
        self.height = max(0, len(names) * self.step - theme.GAP)
        for name in self._bars.keys() - set(names):
            self.remove_widget(self._bars.pop(name))
        for place, name in enumerate(names):
            if name not in self._bars:
                self._bars[name] = Bar(name, place)
                self.add_widget(self._bars[name])
            bar = self._bars[name]
            bar.label(labels[name], shares[name] - before.get(name, shares[name]))
            Animation.cancel_all(bar)
            Animation(place=place, length=shares[name], d=0.45, t="out_cubic").start(bar)
        self._arrange()

    def _arrange(self, *_: object) -> None:
        for bar in self._bars.values():
            bar.arrange()
