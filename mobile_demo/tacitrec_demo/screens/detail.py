"""One item, and more like it."""

from functools import partial
from typing import TYPE_CHECKING

from kivy.metrics import dp
from kivy.uix.widget import Widget

from tacitrec_demo import wording
from tacitrec_demo.device import PAGE_SIZE, Pick
from tacitrec_demo.screens.base import Screen
from tacitrec_demo.ui import controls, theme
from tacitrec_demo.ui.cards import CardList
from tacitrec_demo.ui.controls import Pill, chips, titled
from tacitrec_demo.ui.covers import Cover
from tacitrec_demo.ui.icons import Gauge
from tacitrec_demo.ui.layout import Column, Panel, Row, max_width, space
from tacitrec_demo.ui.text import Text

if TYPE_CHECKING:
    from tacitrec_demo.app import DemoApp

MAX_FACTS, MAX_TAGS = 4, 12


class DetailScreen(Screen):
    def __init__(self, app: "DemoApp", pick: Pick) -> None:
        self.pick = pick
        super().__init__(app)

    def build(self) -> None:
        pick, wide = self.pick, self.app.wide
        self._buttons, self._verdict, self._muting = Row(spacing=theme.S), Column(), Column()
        self._mutes: object = None
        columns, rows = (4, 3) if wide else (5, 2)
        cover = Cover(pick.item_id, pick.tags, columns, rows, size_hint_max_x=dp(340) if wide else None)
        title = Text(pick.title, theme.TITLE if wide else theme.HEADING, lines=4)
        words = Column(
            Column(
                title,
                Text(pick.reason, theme.SMALL, theme.ACCENT, lines=3) if pick.reason else None,
                chips(
                    {
                        wording.tag_name(tag): partial(self.app.filter_feed, tag)
                        for tag in pick.tags[:MAX_TAGS]
                    }
                ),
                spacing=theme.XS,
            ),
            self._verdict,
            self._facts(),
            max_width(self._buttons, dp(360), align=0),
            spacing=theme.M,
        )
        self._card = Panel(Row(cover, words, spacing=theme.L)) if wide else Panel(cover, words)
        self.list = CardList("line", self.app, self.margin)
        back = Pill("Back", self.app.back, controls.QUIET, "back", compact=True)
        self._muting.size_hint_x, self._muting.width = None, dp(120)
        self.add_widget(
            Row(back, Widget(), self._muting, padding=(self.margin - theme.GAP, theme.M if wide else theme.S))
        )
        self.add_widget(self.list)

    def refresh(self) -> None:
        if self._mutes != self.app.mutes:  # a card that gets a reaction stays in the list
            self._mutes = self.app.mutes
            self._similar = self.device.picks(self.rec.similar(self.pick.item_id, PAGE_SIZE))
            more = Text("More like this", theme.HEADING) if self._similar else None
            self.list.header.fill(self._card, space(0), more, space(0))
            self._muting.fill(self.mute_button(self.pick.tags))
        self._verdict.fill(self._prediction())
        opinion, react = self.app.opinions.get(self.pick.item_id), partial(self.app.react, self.pick)
        disliked, liked = opinion == "dislike", opinion == "like"
        self._buttons.fill(
            Pill(
                "Not for me",
                partial(react, "dislike"),
                controls.DESTRUCTIVE if disliked else controls.NEUTRAL,
                "dislike",
            ),
            Pill(
                "Liked" if liked else "Like",
                partial(react, "like"),
                controls.PRIMARY if liked else controls.TONAL,
                "like",
            ),
        )
        self.list.show(self._similar)

    def _prediction(self) -> Widget | None:
        """It is here and not on the cards, where it would be read as their order."""
        if opinion := self.app.opinions.get(self.pick.item_id):
            said = "You like this." if opinion == "like" else "You said that this is not for you."
            return Row(Text(said, theme.STRONG), padding=(0, dp(9)))
        (prediction,) = self.rec.predict([self.pick.item_id])
        if prediction.rating is None:  # learned from clicks, which do not give a chance of liking
            return None
        probability = prediction.probability
        about = "An estimate. It does not set the order."
        return Row(Gauge(probability, 32), titled(wording.chance(probability), about, theme.STRONG))

    def _facts(self) -> Widget | None:
        item = self.rec.bundle.item(self.pick.item_id)
        cells = {name: cell for name, cell in item.columns.items() if cell not in (None, "")} if item else {}
        facts = [
            Column(
                Text(name.capitalize(), theme.LABEL, theme.MUTED, lines=1),
                Text(wording.format_cell(cell), theme.SMALL, lines=4),
            )
            for name, cell in list(cells.items())[:MAX_FACTS]
        ]
        return (
            max_width(Row(*facts, spacing=theme.S, align="top"), dp(120) * len(facts), align=0)
            if facts
            else None
        )
