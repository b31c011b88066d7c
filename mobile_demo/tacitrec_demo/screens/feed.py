"""The recommendations, with more as the user scrolls."""

from functools import partial

from kivy.metrics import dp
from kivy.uix.boxlayout import BoxLayout
from kivy.uix.widget import Widget

from tacitrec import MODES, TransferError
from tacitrec_demo import wording
from tacitrec_demo.screens.base import Screen
from tacitrec_demo.taste import summarize
from tacitrec_demo.ui import controls, theme
from tacitrec_demo.ui.cards import CardList
from tacitrec_demo.ui.controls import IconButton, Pill, TapRow, empty_state, notice, titled
from tacitrec_demo.ui.icons import Icon
from tacitrec_demo.ui.layout import Column, Row, add_background, space
from tacitrec_demo.ui.taste_panel import TastePanel

AHEAD = 4  # cards left below the screen when the next page is ranked


class FeedScreen(Screen):
    def build(self) -> None:
        self._feed = self.app.feed
        self._choices, self._chosen = Row(spacing=theme.S), ("", "")
        self._notice: tuple[str, str, str] | None = None
        self.list = CardList("tall" if self.app.wide else "wide", self.app, self.margin, self._reached)
        self.summary = TastePanel()
        self._body = BoxLayout()
        self._body.add_widget(self.list)
        subtitle = self.app.note or "Ranked on this device"
        if self.app.wide:
            self._choices.size_hint_x = None
            self._choices.fbind("minimum_width", self._choices.setter("width"))
            self.add_widget(self.heading("Your feed", subtitle, self._choices))
        else:
            self._choices.padding = self.margin, 0, self.margin, theme.GAP
            self.add_widget(self.heading("Your feed", subtitle))
            self.add_widget(self._choices)
        self.add_widget(self._body)
        self._side = Column(self.summary, size_hint_x=None, width=dp(320), padding=(0, 0, self.margin, 0))
        self._side.pos_hint = {"top": 1}
        self.bind(width=self._fit_summary)

    def refresh(self) -> None:
        if not self._feed.picks:
            self._feed.load_page()
            self.list.jump_to(0)
        self._show_choices()
        self._show_notice()
        self._show_cards(fade=True)
        self._fit_summary()

    def reveal_after(self, item_id: str) -> None:
        """So that the answer to a reaction is on screen."""
        listed = [pick.item_id for pick in self._feed.picks]
        if item_id in listed[:-1]:
            self.list.reveal(listed.index(item_id) + 1)

    def _show_choices(self) -> None:
        chosen = wording.mode_name(self._feed.mode), self._feed.tag or ""
        if chosen != self._chosen:
            self._chosen = chosen
            mode = Pill(chosen[0], self._choose_mode, controls.TONAL, "down", compact=True)
            self._choices.fill(mode, self.tag_filter())

    def _fit_summary(self, *_: object) -> None:
        fits = self.width >= dp(840)
        self.list.content.padding[2] = theme.M if fits else self.margin
        if fits:
            self.summary.show(summarize(self.rec.bundle, self.app.opinions), self.rec.status().personalizing)
        if not fits:
            self._body.remove_widget(self._side)
        elif not self._side.parent:
            self._body.add_widget(self._side)

    def _reached(self, count: int) -> None:
        self._feed.mark_seen(count)
        if count + AHEAD > len(self._feed.picks) and not self._feed.ended:
            self._feed.load_page()
            self._show_cards(fade=False)

    def _show_cards(self, fade: bool) -> None:
        self.list.show(self._feed.picks, fade=fade)
        if not self._feed.ended:
            self.list.footer.fill()
        elif self._feed.tag is not None:
            everything = Pill(
                "Show all tags", partial(self.app.filter_feed, None), controls.TONAL, compact=True
            )
            detail = f"There is nothing more tagged “{wording.tag_name(self._feed.tag)}”."
            self.list.footer.fill(empty_state("check", "That’s everything", detail, everything))
        elif self._feed.picks:
            again = Pill("Back to the top", self._start_over, controls.TONAL, compact=True)
            self.list.footer.fill(
                empty_state("check", "That’s everything", "An update may bring more.", again)
            )
        else:
            detail = "You have reacted to or muted everything. Forget or unmute something to see it again."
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
        self.app.show_dialog("How to rank", Column(*map(self._mode_row, self._feed.modes)))

    def _mode_row(self, mode: str) -> Widget:
        name, about = MODES[mode].label, MODES[mode].summary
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
