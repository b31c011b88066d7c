"""A few questions, chosen by `ask`."""

from functools import partial

from kivy.metrics import dp, sp
from kivy.uix.anchorlayout import AnchorLayout
from kivy.uix.widget import Widget

from tacitrec_demo.device import Pick
from tacitrec_demo.screens.base import Screen
from tacitrec_demo.ui import controls, theme
from tacitrec_demo.ui.cards import tag_line
from tacitrec_demo.ui.controls import Pill, badge, fade_in
from tacitrec_demo.ui.covers import Cover
from tacitrec_demo.ui.layout import Column, Panel, Row, add_background, max_width, space
from tacitrec_demo.ui.scroller import Scroller
from tacitrec_demo.ui.shell import logo
from tacitrec_demo.ui.text import Text

QUESTIONS = 5
_PITCH = "Picks that know you, made on your device"
_PROMISES = (
    ("download", "One download", "Everyone gets the same signed catalog."),
    ("spark", "Ranked right here", "Each reaction changes your picks at once."),
    ("privacy", "Yours to control", "See, export or erase your history at any time."),
)


class WelcomeScreen(Screen):
    def build(self) -> None:
        self._asked: list[str] = []
        self._card = Panel(spacing=theme.M)
        skip = Pill("Skip", self.app.finish_welcome, controls.QUIET, compact=True)
        self.add_widget(Row(logo(), skip, padding=(self.margin, theme.M, self.margin - theme.GAP, theme.S)))
        invitation = f"Answer {QUESTIONS} quick questions. Nothing is shared unless you choose."
        words = Column(
            Text(_PITCH, theme.DISPLAY if self.app.wide else theme.TITLE),
            Text(invitation, color=theme.MUTED),
            spacing=theme.S,
        )
        if not self.app.wide:
            body = max_width(Column(words, self._card, spacing=theme.M), dp(400))
            self.add_widget(Scroller(Column(body, padding=(self.margin, theme.S))))
            return
        promises = [
            Row(
                badge(icon, controls.TONAL),
                Column(Text(title, theme.STRONG), Text(detail, color=theme.MUTED)),
            )
            for icon, title, detail in _PROMISES
        ]
        self._card.size_hint_x, self._card.width = None, dp(380)
        pitch = Column(words, space(0), *promises, spacing=theme.M)
        middle = AnchorLayout(padding=(self.margin, 0, self.margin, theme.L))
        middle.add_widget(Row(pitch, self._card, spacing=3 * theme.XL, size_hint_max_x=dp(900)))
        self.add_widget(middle)

    def refresh(self) -> None:
        pick = self.device.question(self._asked) if len(self._asked) < QUESTIONS else None
        if pick is None:
            self.app.finish_welcome()
            return
        cover = Cover(pick.item_id, pick.tags, 5, 3)
        # A fixed height keeps the buttons under the thumb from one question to the next.
        words = AnchorLayout(anchor_y="top", size_hint_y=None, height=sp(2 * 24 + 18) + theme.XS)
        title = Text(pick.title, theme.HEADING, lines=2)
        words.add_widget(
            Column(title, Text(tag_line(pick.tags), theme.SMALL, theme.MUTED, lines=1), spacing=theme.XS)
        )
        answers = Row(
            Pill("Not for me", partial(self._answer, pick, "dislike"), controls.NEUTRAL, "dislike"),
            Pill("Like", partial(self._answer, pick, "like"), icon="like"),
            spacing=theme.S,
        )
        unknown = Pill("I don’t know it", partial(self._answer, pick, None), controls.QUIET)
        self._card.fill(self._progress(), cover, words, Column(answers, unknown, spacing=theme.XS))
        fade_in(cover)

    def _progress(self) -> Widget:
        steps = [space(theme.XS) for _ in range(QUESTIONS)]
        for number, step in enumerate(steps):
            add_background(step, theme.ACCENT if number <= len(self._asked) else theme.LINE, theme.XS / 2)
        count = Text(f"{len(self._asked) + 1} of {QUESTIONS}", theme.LABEL, theme.MUTED, compact=True)
        return Row(Row(*steps, spacing=theme.XS), count)

    def _answer(self, pick: Pick, action: str | None) -> None:
        self._asked.append(pick.item_id)
        if action:
            self.app.react(pick, action)
        else:
            self.refresh()
