"""Rating what the user already knows."""

from kivy.clock import Clock
from kivy.metrics import sp
from kivy.uix.textinput import TextInput

from tacitrec_demo import wording
from tacitrec_demo.device import Pick
from tacitrec_demo.screens.base import Screen
from tacitrec_demo.search import MAX_RESULTS, SearchIndex
from tacitrec_demo.ui import theme
from tacitrec_demo.ui.cards import CardList
from tacitrec_demo.ui.controls import IconButton, empty_state
from tacitrec_demo.ui.icons import Icon
from tacitrec_demo.ui.layout import Column, Row, add_card_background, space
from tacitrec_demo.ui.text import Text, font_for

MAX_QUERY = 100


class SearchScreen(Screen):
    def build(self) -> None:
        self._index: SearchIndex | None = None
        self.field: TextInput = TextInput(
            hint_text="Title or tag",
            multiline=False,
            write_tab=False,
            size_hint_y=None,
            height=theme.TARGET,
            font_size=sp(theme.BODY.size),
            background_color=theme.CLEAR,
            foreground_color=theme.INK,
            hint_text_color=theme.MUTED,
            cursor_color=theme.ACCENT,
            selection_color=(*theme.ACCENT[:3], 0.25),
            keyboard_suggestions=False,  # which would teach the keyboard's maker what was searched for
            input_filter=lambda text, _: text[: max(0, MAX_QUERY - len(self.field.text))],
        )
        self._clear = IconButton("Clear", self._reset, "close", (theme.SURFACE, theme.MUTED))
        self._box = box = Row(Icon("search", theme.MUTED, 20), self.field, padding=(theme.M, 0, 0, 0))
        add_card_background(box, theme.TARGET / 2)
        self.list = CardList("line", self.app, self.margin)
        self.add_widget(self.heading("Search", "Rate what you already know. Queries stay here."))
        self.add_widget(Column(box, padding=(self.margin, 0, self.margin, theme.GAP)))
        self.add_widget(self.list)
        self._later = Clock.create_trigger(self._typed, 0.1)
        self.field.bind(text=self._later, line_height=self._centre)

    def _centre(self, field: TextInput, line_height: float) -> None:
        """Kivy knows the height of a line only once it has laid one out."""
        field.padding = 0, (theme.TARGET - line_height) / 2, 0, 0

    def on_parent(self, *_: object) -> None:
        self.field.focus = bool(self.parent and self.app.wide)  # a phone's keyboard would hide the list

    def refresh(self) -> None:
        if self._index is None or (self._index.bundle, self._index.mutes) != (
            self.rec.bundle,
            self.app.mutes,
        ):
            self._index = SearchIndex(self.rec.bundle, self.app.mutes)
            self._typed()
        self.list.show(self._picks)

    def _typed(self, *_: object) -> None:
        assert self._index
        query = self.field.text.strip()
        self.field.font_name = font_for(query)
        self._box.remove_widget(self._clear)
        if self.field.text:
            self._box.add_widget(self._clear)
        self._picks = [Pick(item.item_id, item.title, item.tags, "") for item in self._index.find(query)]
        count = len(self._picks)
        found = f"The first {count} results" if count == MAX_RESULTS else wording.plural(count, "result")
        if count:
            self.list.header.fill(Text(found if query else "Well known", theme.LABEL, theme.MUTED), space(0))
        else:
            detail = "Check the spelling, or try fewer words." + " What you muted is left out." * bool(
                self.app.mutes
            )
            self.list.header.fill(empty_state("search", f"Nothing matches “{query}”", detail))
        self.list.show(self._picks)
        self.list.jump_to(0)

    def _reset(self) -> None:
        self.field.text = ""
