"""The recommendations, with more as the user scrolls."""

from functools import partial

from kivy.metrics import dp
from kivy.uix.boxlayout import BoxLayout
from kivy.uix.widget import Widget

from tacitrec import TransferError
from tacitrec_demo import wording
from tacitrec_demo.screens.base import Screen
from tacitrec_demo.ui import controls, theme
from tacitrec_demo.ui.cards import CardList
from tacitrec_demo.ui.chart import Chart
from tacitrec_demo.ui.controls import IconButton, Pill, TapRow, empty_state, notice, titled
from tacitrec_demo.ui.icons import Icon
from tacitrec_demo.ui.layout import Column, Panel, add_background, space

AHEAD = 4  # cards left below the screen when the next page is ranked


class FeedScreen(Screen):
    def build(self) -> None:
        self._feed = self.app.feed
        self._top, self._mode = Column(), ""
        self._notice: tuple[str, str, str] | None = None
        self.list = CardList("tall" if self.app.wide else "wide", self.app, self.margin, self._reached)
        self.chart = Chart(rows=8)
        self._body = BoxLayout()
        self._body.add_widget(self.list)
        self.add_widget(self._top)
        self.add_widget(self._body)
        about = "The groups of people whose lists you are closest to."
        panel = Panel(titled("Your taste", about), self.chart, spacing=theme.M)
        self._side = Column(panel, size_hint_x=None, width=dp(320), padding=(0, 0, self.margin, 0))
        self._side.pos_hint = {"top": 1}
        self.bind(width=self._fit_chart)

    def refresh(self) -> None:
        if not self._feed.picks:
            self._feed.load_page()
            self.list.jump_to(0)
        if self._mode != self._feed.mode:
            self._mode = self._feed.mode
            switch = Pill(
                wording.mode_name(self._mode), self._choose_mode, controls.TONAL, "down", compact=True
            )
            self._top.fill(self.heading("For you", self.app.note or "Ranked on this device", switch))
        self._show_notice()
        self._show_cards(fade=True)
        self._fit_chart()

    def reveal_after(self, item_id: str) -> None:
        """So that the answer to a reaction is on screen."""
        listed = [pick.item_id for pick in self._feed.picks]
        if item_id in listed[:-1]:
            self.list.reveal(listed.index(item_id) + 1)

    def _fit_chart(self, *_: object) -> None:
        shares = self.rec.weights().accounts if self.width >= dp(840) else {}
        if shares:
            self.chart.show(shares)
        self.list.content.padding[2] = theme.M if shares else self.margin
        if shares and not self._side.parent:
            self._body.add_widget(self._side)
        elif not shares:
            self._body.remove_widget(self._side)

    def _reached(self, count: int) -> None:
        self._feed.mark_seen(count)
        if count + AHEAD > len(self._feed.picks) and not self._feed.ended:
            self._feed.load_page()
            self._show_cards(fade=False)

    def _show_cards(self, fade: bool) -> None:
        self.list.show(self._feed.picks, fade=fade)
        if not self._feed.ended:
            self.list.footer.fill()
        elif self._feed.picks:
            again = Pill("Back to the top", self._start_over, controls.TONAL, compact=True)
            self.list.footer.fill(
                empty_state("check", "That’s everything", "An update may bring more.", again)
            )
        else:
            detail = "You have reacted to everything on offer. Forget something to see it again."
            history = Pill(
                "See your history", partial(self.app.navigate, "privacy"), controls.TONAL, compact=True
            )
            self.list.footer.fill(empty_state("feed", "Nothing left to show", detail, history))

    def _show_notice(self) -> None:
        error, state = self.device.failure, None
        if not self.rec.status().personalizing:
            state = "pause", "Personalization is off", "Everyone gets these picks, and nothing is saved."
        elif error:
            state = "offline" if isinstance(error, TransferError) else "alert", *wording.failure(error, True)
        if state == self._notice:
            return
        self._notice = state
        if state is None:
            self.list.header.fill()
        elif state[0] == "pause":
            button = Pill("Turn on", partial(self.app.personalize, True), controls.QUIET, compact=True)
            self.list.header.fill(notice(*state, button), space(0))
        else:
            retry = IconButton("Try again", self.app.update, "retry", (theme.SURFACE, theme.WARNING))
            self.list.header.fill(notice(*state, retry, warn=True), space(0))

    def _choose_mode(self) -> None:
        self.app.show_dialog("How to rank", Column(*map(self._mode_row, self.rec.modes)))

    def _mode_row(self, mode: str) -> Widget:
        name, about = wording.MODES.get(mode, (mode, ""))
        chosen = mode == self._feed.mode
        words = titled(name, about, theme.STRONG, theme.ACCENT if chosen else theme.INK)
        tick = Icon("check", theme.ACCENT, 20) if chosen else None
        row = TapRow(name, partial(self._start_over, mode), words, tick, padding=(theme.GAP, theme.S))
        if chosen:
            add_background(row, theme.ACCENT_SOFT, theme.GAP)
        return row

    def _start_over(self, mode: str | None = None) -> None:
        self.app.close_dialog()
        self._feed.restart(mode)
        self.refresh()
