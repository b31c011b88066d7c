"""An item's card, and a scrolling grid of them."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, Protocol, TypeAlias

from kivy.clock import Clock
from kivy.metrics import dp, sp
from kivy.uix.relativelayout import RelativeLayout
from kivy.uix.widget import Widget

from tacitrec_demo import wording
from tacitrec_demo.device import Pick
from tacitrec_demo.ui import controls, theme
from tacitrec_demo.ui.controls import IconButton, Tappable, fade_in
from tacitrec_demo.ui.covers import Cover
from tacitrec_demo.ui.layout import Column, add_background, add_card_background
from tacitrec_demo.ui.scroller import Scroller
from tacitrec_demo.ui.text import Text
from tacitrec_demo.ui.theme import GAP, TARGET, XS, M, S

# "line" is a search result, "wide" has its cover on the left, and "tall" has it on top.
CardShape: TypeAlias = Literal["line", "wide", "tall"]
_MIN_WIDTH = {"line": 380, "wide": 340, "tall": 216}
_CHOSEN = {"like": controls.PRIMARY, "dislike": controls.DESTRUCTIVE}


class CardActions(Protocol):
    opinions: Mapping[str, str]

    def react(self, pick: Pick, action: str) -> None: ...

    def open_item(self, pick: Pick) -> None: ...


def tag_line(tags: Sequence[str]) -> str:
    return " · ".join(map(wording.tag_name, tags))


def card_height(shape: CardShape, width: float) -> int:
    """Every card has room for two lines of title and of reason, so that a grid needs no measuring."""
    title, small = float(sp(theme.STRONG.leading)), float(sp(theme.SMALL.leading))
    if shape == "line":
        return round(2 * title + small + 2 * S + XS)
    words = GAP + 2 * title + 3 * small + XS + TARGET + XS
    return round(words + (S + (width - 2 * S) * 2 / 5 if shape == "tall" else 0))


class Card(Tappable, RelativeLayout):
    """Placed by hand, since nested layouts take several passes and a reaction rebuilds many cards."""

    def __init__(self, pick: Pick, shape: CardShape, width: float, actions: CardActions) -> None:
        height = card_height(shape, width)
        super().__init__(size_hint=(None, None), size=(width, height))
        self.pick, self.name, self.action = pick, f"Open {pick.title}", lambda: actions.open_item(pick)
        add_card_background(self._put(Widget(size=self.size), 0, 0))
        if shape == "tall":
            grid, size = (5, 2), (width - 2 * S, round((width - 2 * S) * 2 / 5))
            left, top = M, S + size[1] + GAP
        else:
            grid = (2, 2) if shape == "line" else (2, 4)
            size = (round((height - 2 * S) * grid[0] / grid[1]), height - 2 * S)
            left, top = S + size[0] + GAP, GAP
        self._put(Cover(pick.item_id, pick.tags, *grid, size=size), S, S)
        if pick.promoted or pick.new:
            label = (
                _corner_label("Promoted", controls.WARNING) if pick.promoted else _corner_label("New pick")
            )
            self._put(label, S + XS, S + XS)
            label.children[0].center = label.center

        room = width - left - (2 * TARGET + XS if shape == "line" else GAP)
        title = Text(pick.title, theme.STRONG, lines=2, width=room)
        tags = Text(tag_line(pick.tags), theme.SMALL, theme.MUTED, lines=1, width=room)
        if shape == "line":
            top = (height - title.height - tags.height) // 2
        self._put(title, left, top)
        self._put(tags, left, top + title.height)
        controls_top = (height - TARGET) // 2 if shape == "line" else height - TARGET - XS
        if shape != "line":
            reason = Text(pick.reason, theme.SMALL, theme.ACCENT, lines=2, width=room)
            self._put(reason, left, top + title.height + tags.height + XS)

        self.buttons = {
            "dislike": IconButton("Dislike", lambda: actions.react(pick, "dislike"), "dislike"),
            "like": IconButton("Like", lambda: actions.react(pick, "like"), "like"),
        }
        for place, button in enumerate(self.buttons.values()):
            self._put(button, width - XS - (2 - place) * TARGET, controls_top)
        self.mark(actions.opinions.get(pick.item_id))

    def mark(self, opinion: str | None) -> None:
        for action, button in self.buttons.items():
            button.restyle(_CHOSEN[action] if action == opinion else controls.NEUTRAL)

    def _put(self, widget: Widget, left: float, top: float) -> Widget:
        widget.size_hint, widget.pos_hint = (None, None), {}
        widget.pos = left, self.height - top - widget.height
        self.add_widget(widget)
        return widget


def _corner_label(text: str, colors: controls.Colors = (theme.SURFACE, theme.INK)) -> Widget:
    label = Text(text, theme.LABEL, colors[1], compact=True)
    pill = Widget(size=(label.width + M, label.height + XS))
    add_background(pill, colors[0], pill.height / 2)
    pill.add_widget(label)
    return pill


class CardList(Scroller):
    """A header, the cards and a footer. Only the cards in view exist, so a long list costs nothing more.

    `on_view` hears how many cards have been reached, counting those that are half in view.
    """

    def __init__(
        self,
        shape: CardShape,
        actions: CardActions,
        margin: float,
        on_view: Callable[[int], None] | None = None,
    ) -> None:
        self.header, self.footer = Column(spacing=GAP), Column()
        self._grid = RelativeLayout(size_hint_y=None, height=0)
        super().__init__(Column(self.header, self._grid, self.footer, padding=(margin, 0, margin, M)))
        self._shape, self._actions, self._on_view = shape, actions, on_view
        self._picks: Sequence[Pick] = ()
        self._arriving = False
        self.cards: dict[int, Card] = {}
        self._columns, self._step = 1, 1
        self._sync_later = Clock.create_trigger(self._sync, -1)
        self.bind(offset=self._sync_later, size=self._sync_later)
        self._grid.bind(width=self._sync_later)
        self.header.bind(height=self._sync_later)

    def show(self, picks: Sequence[Pick], *, fade: bool = False) -> None:
        """Cards whose pick is unchanged stay as they are."""
        self._picks, self._arriving = list(picks), fade
        for card in self.cards.values():
            card.mark(self._actions.opinions.get(card.pick.item_id))
        self._sync_later()

    def reveal(self, index: int) -> None:
        """Scroll down, if need be, until most of this card shows."""
        needed = self.header.height + (index // self._columns + 0.8) * self._step - self.height
        if needed > self.offset:
            self.scroll_to(needed)

    def _sync(self, *_: object) -> None:
        if self._grid.width <= 100 or not self.get_root_window():  # not laid out yet: 100 is Kivy's default
            return
        self._columns = columns = max(1, int((self._grid.width + GAP) // (dp(_MIN_WIDTH[self._shape]) + GAP)))
        width = (self._grid.width - GAP * (columns - 1)) // columns
        gap = S if self._shape == "line" else GAP
        self._step = step = card_height(self._shape, width) + gap
        self._grid.height = math.ceil(len(self._picks) / columns) * step
        above = min(self.offset, self.header.height + self._grid.height) - self.header.height
        below = above + self.height
        wanted = range(len(self._picks))[max(0, int(above // step)) * columns :]
        wanted = wanted[: max(0, math.ceil(below / step) * columns - wanted.start)]
        for index, card in list(self.cards.items()):
            if index not in wanted or card.pick is not self._picks[index] or card.width != width:
                self._grid.remove_widget(self.cards.pop(index))
        for index in wanted:
            if index not in self.cards:
                self.cards[index] = Card(self._picks[index], self._shape, width, self._actions)
                self._grid.add_widget(self.cards[index])
                if self._arriving:
                    fade_in(self.cards[index])
            row, column = divmod(index, columns)
            self.cards[index].pos = column * (width + GAP), self._grid.height - (row + 1) * step + gap
        self._arriving = False
        if self._on_view:
            self._on_view(max(0, round(below / step)) * columns)
