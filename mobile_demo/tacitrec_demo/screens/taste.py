"""What the user has liked, a question to add to it, and the weights that the device has learned."""

from functools import partial

from kivy.metrics import dp

from tacitrec_demo import wording
from tacitrec_demo.screens.base import Screen
from tacitrec_demo.taste import summarize
from tacitrec_demo.ui import controls, theme
from tacitrec_demo.ui.cards import Card
from tacitrec_demo.ui.chart import Chart
from tacitrec_demo.ui.controls import Pill, titled
from tacitrec_demo.ui.layout import Column, Panel, Row
from tacitrec_demo.ui.scroller import Scroller
from tacitrec_demo.ui.taste_panel import TastePanel
from tacitrec_demo.ui.text import Text


class TasteScreen(Screen):
    def build(self) -> None:
        self._skipped: list[str] = []
        self._groups_open, self._muted = False, Panel()
        self.summary, self._question, self._weights = TastePanel(), Column(), Column(spacing=theme.GAP)
        self.groups, self._rankers, self._groups = Chart(rows=5), Chart(rows=4), Panel(spacing=theme.M)
        about = f"“{wording.mode_name('adaptive')}” mixes these, and leans to those whose picks you choose."
        self._mix = Panel(titled("What ranks your feed", about), self._rankers, spacing=theme.M)
        padding = (self.margin, 0, self.margin, theme.M)
        if self.app.wide:
            left = Column(self.summary, self._question, self._muted, spacing=theme.S)
            self._weights.size_hint_x = 0.8
            body = Row(left, self._weights, align="top", spacing=theme.M, padding=padding)
        else:
            body = Column(
                self.summary, self._question, self._muted, self._weights, spacing=theme.GAP, padding=padding
            )
        self.add_widget(self.heading("Your taste", "Worked out on this device, from your reactions"))
        self.add_widget(Scroller(body))
        self._question.bind(width=self._ask)

    def refresh(self) -> None:
        self.summary.show(summarize(self.rec.bundle, self.app.opinions), self.rec.status().personalizing)
        self._show_mutes()
        self._show_weights()
        self._ask()

    def _show_mutes(self) -> None:
        rows = [
            Row(
                Text(wording.mute_name(where), theme.SMALL, lines=2),
                Pill("Unmute", partial(self.app.unmute, where), controls.QUIET, compact=True),
            )
            for where in self.app.mutes
        ]
        about = "These are left out of every screen." if rows else "Mute a tag, and no screen shows it."
        self._muted.fill(Row(titled("Muted", about), self.mute_button()), Column(*rows) if rows else None)

    def _show_weights(self) -> None:
        """With no reaction the weights are everyone's, and would pass for this user's."""
        if not self.app.opinions:
            self._weights.fill()
            return
        weights = self.rec.weights()
        self._rankers.show({wording.mode_name(name): share for name, share in weights.rankers.items()})
        self.groups.show(weights.accounts)
        about = (
            "Some picks come from the lists of groups of people. A group is named for its taste, not yours."
        )
        toggle = Pill("Hide" if self._groups_open else "Show", self._toggle, controls.QUIET, compact=True)
        self._groups.fill(
            Row(titled("Closest groups", about), toggle), self.groups if self._groups_open else None
        )
        self._weights.fill(self._mix, self._groups if weights.accounts else None)

    def _toggle(self) -> None:
        self._groups_open = not self._groups_open
        self._show_weights()

    def _ask(self, *_: object) -> None:
        if not self.rec.status().personalizing:
            self._question.fill(Pill("Turn on", lambda: self.app.personalize(True), controls.TONAL))
        elif self._question.width > dp(200) and (pick := self.device.question(self._skipped)):
            prompt = Text("Do you like this one?", theme.STRONG, lines=1)
            skip = Pill("Skip", lambda: self._skip(pick.item_id), controls.QUIET, compact=True)
            card = Card(pick, "line", self._question.width, self.app)
            self._question.fill(Row(prompt, skip, padding=(theme.XS, 0, 0, 0), spacing=0), card)
        else:
            self._question.fill()

    def _skip(self, item_id: str) -> None:
        self._skipped.append(item_id)
        self._ask()
