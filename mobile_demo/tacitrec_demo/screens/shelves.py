"""Short rows of items, as on a shop's front page."""

from functools import partial

from kivy.metrics import sp
from kivy.uix.widget import Widget

from tacitrec_demo.device import Pick
from tacitrec_demo.screens.base import Screen
from tacitrec_demo.shelves import Shelf, shelves
from tacitrec_demo.ui import controls, theme
from tacitrec_demo.ui.controls import Pill, TapRow, empty_state
from tacitrec_demo.ui.covers import Cover
from tacitrec_demo.ui.layout import Column, Row, add_card_background
from tacitrec_demo.ui.scroller import Scroller
from tacitrec_demo.ui.text import Text

SIZE = 4  # items on a shelf: one row on a laptop, and two on a phone


class ShelvesScreen(Screen):
    def build(self) -> None:
        self._shown: object = None
        self._filter = Row(size_hint_x=None, width=0)
        self._filter.fbind("minimum_width", self._filter.setter("width"))
        self._rows = Column(spacing=theme.L, padding=(self.margin, 0, self.margin, theme.M))
        self.list = Scroller(self._rows)
        self.add_widget(self.heading("Shelves", "Filled on this device", self._filter))
        self.add_widget(self.list)

    def refresh(self) -> None:
        """Opening an item changes nothing, so that the shelves are as they were when the user comes back."""
        tag = self.app.feed.tag
        state = self.rec.bundle, dict(self.app.opinions), self.app.mutes, tag
        if state == self._shown:
            return
        self._shown = state
        self._filter.fill(self.tag_filter())
        found = shelves(self.device, SIZE, tag)
        everything = Pill("Show all tags", partial(self.app.filter_feed, None), controls.TONAL, compact=True)
        empty = empty_state(
            "shelves", "The shelves are empty", "Nothing is left.", everything if tag else None
        )
        hint = Text("Like something to get shelves of your own.", theme.SMALL, theme.MUTED)
        liked = "like" in self.app.opinions.values()
        self._rows.fill(*map(self._shelf, found), empty if not found else None if liked else hint)
        self.list.jump_to(0)

    def _shelf(self, shelf: Shelf) -> Widget:
        across = SIZE if self.app.wide else SIZE // 2
        tiles = list(map(self._tile, shelf.picks))
        tiles += [Column() for _ in range(-len(tiles) % across)]
        rows = (Row(*tiles[start : start + across]) for start in range(0, len(tiles), across))
        return Column(Text(shelf.title, theme.HEADING, lines=2), *rows, spacing=theme.GAP)

    def _tile(self, pick: Pick) -> Widget:
        """All have room for the longest title and reason, so that a row is level."""
        lines = 2 if self.app.wide else 3
        words = Column(
            Text(pick.title, theme.STRONG, lines=lines), Text(pick.reason, theme.SMALL, theme.ACCENT, lines=2)
        )
        room = Column(words, filler := Widget(size_hint_y=None), padding=(theme.XS, 0))
        most = sp(lines * theme.STRONG.leading + 2 * theme.SMALL.leading)
        words.bind(height=lambda _, height: setattr(filler, "height", max(most - height, 0)))
        face = Column(Cover(pick.item_id, pick.tags, 5, 2), room, spacing=theme.S, padding=theme.S)
        tile = TapRow(f"Open {pick.title}", partial(self.app.open_item, pick), face)
        add_card_background(tile)
        return tile
