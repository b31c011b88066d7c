"""The weights that the device has learned, with a question to move them."""

from kivy.metrics import dp
from kivy.uix.widget import Widget

from tacitrec_demo import wording
from tacitrec_demo.screens.base import Screen
from tacitrec_demo.ui import controls, theme
from tacitrec_demo.ui.cards import Card
from tacitrec_demo.ui.chart import Chart
from tacitrec_demo.ui.controls import Pill, empty_state
from tacitrec_demo.ui.layout import Column, Panel, Row
from tacitrec_demo.ui.scroller import Scroller
from tacitrec_demo.ui.text import Text


def _panel(title: str, about: Text, chart: Widget) -> Widget:
    return Panel(Column(Text(title, theme.HEADING), about), chart, spacing=theme.M)


class TasteScreen(Screen):
    def build(self) -> None:
        self._skipped: list[str] = []
        self.groups, self._rankers = Chart(rows=12 if self.app.wide else 7), Chart(rows=4)
        self._about = Text("", theme.SMALL, theme.MUTED)
        self._chart, self._question = _panel("Closest groups", self._about, self.groups), Column()
        self._groups = Column()
        about = "The Adaptive mode mixes these, and leans to those whose picks you choose."
        rankers = _panel("What ranks your feed", Text(about, theme.SMALL, theme.MUTED), self._rankers)
        padding = (self.margin, 0, self.margin, theme.M)
        if self.app.wide:
            side = Column(rankers, self._question, spacing=theme.S, size_hint_x=0.8)
            body = Row(self._groups, side, align="top", spacing=theme.M, padding=padding)
        else:
            body = Column(self._question, self._groups, rankers, spacing=theme.GAP, padding=padding)
        self.add_widget(self.heading("Your taste", "Worked out on this device, from your reactions"))
        self.add_widget(Scroller(body))
        self._question.bind(width=self._ask)

    def refresh(self) -> None:
        weights, accounts = self.rec.weights(), self.rec.bundle.accounts
        self.groups.show(weights.accounts)
        self._rankers.show({wording.mode_name(name): share for name, share in weights.rankers.items()})
        if accounts:
            least = min(account.size for account in accounts)
            groups = wording.plural(len(accounts), "group")
            people = f", each the average of {least:,} or more people" if least > 1 else ""
            self._about.set(f"Your share in {groups}{people}.")
            self._groups.fill(self._chart)
        else:
            detail = "So there is nothing to chart. Your feed still follows your reactions."
            self._groups.fill(Panel(empty_state("taste", "This catalog has no groups", detail)))
        self._ask()

    def _ask(self, *_: object) -> None:
        if not self.rec.status().personalizing:
            button = Pill("Turn on", lambda: self.app.personalize(True), controls.QUIET, compact=True)
            detail = "These are the shares that everyone starts with."
            self._question.fill(controls.notice("pause", "Personalization is off", detail, button))
        elif self._question.width > dp(200) and (pick := self.device.question(self._skipped)):
            prompt = Text("React, and watch the bars move", theme.STRONG, lines=1)
            skip = Pill("Skip", lambda: self._skip(pick.item_id), controls.QUIET, compact=True)
            card = Card(pick, "line", self._question.width, self.app)
            self._question.fill(Row(prompt, skip, padding=(theme.XS, 0, 0, 0), spacing=0), card)
        else:
            self._question.fill()

    def _skip(self, item_id: str) -> None:
        self._skipped.append(item_id)
        self._ask()
