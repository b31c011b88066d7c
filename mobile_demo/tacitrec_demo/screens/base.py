"""What the screens have in common."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from kivy.uix.boxlayout import BoxLayout
from kivy.uix.widget import Widget

from tacitrec_demo import wording
from tacitrec_demo.taste import summarize, tag_shares
from tacitrec_demo.ui import controls, theme
from tacitrec_demo.ui.controls import Pill, chips
from tacitrec_demo.ui.layout import Column, Row
from tacitrec_demo.ui.text import Text

if TYPE_CHECKING:
    from tacitrec_demo.app import DemoApp

MAX_TAGS = 30  # in a dialog. Any other is chosen from an item that has it


class Screen(BoxLayout):
    """Built for one of the two layouts, and built again if the window's size calls for the other."""

    def __init__(self, app: "DemoApp") -> None:
        super().__init__(orientation="vertical")
        self.app, self.device, self.rec = app, app.device, app.device.rec
        self.margin = theme.XL if app.wide else theme.M
        self.build()

    def build(self) -> None:
        """Make the widgets that last."""
        raise NotImplementedError

    def refresh(self) -> None:
        """Called when the screen is shown, and whenever the history or the bundle may have changed."""
        raise NotImplementedError

    def heading(self, title: str, subtitle: str, control: Widget | None = None) -> Widget:
        words = Column(Text(title, theme.TITLE, lines=1), Text(subtitle, theme.SMALL, theme.MUTED, lines=2))
        return Row(
            words, control, padding=(self.margin, theme.L if self.app.wide else theme.M, self.margin, theme.M)
        )

    def tag_filter(self) -> Widget | None:
        """The button for the tag that the feed and the shelves are held to, if the catalog has tags."""
        tag = self.app.feed.tag
        if tag is None and not tag_shares(self.rec.bundle):
            return None
        label = (
            "Filter" if tag is None else wording.shortened(wording.tag_name(tag), 24 if self.app.wide else 10)
        )
        return Pill(
            label, self._choose_tag, controls.TONAL if tag is None else controls.PRIMARY, "down", compact=True
        )

    def mute_button(self, tags: Iterable[str] | None = None) -> Widget | None:
        """The button that mutes one of `tags`, if there is one left to mute."""
        actions = {wording.tag_name(tag): partial(self.app.mute, tag) for tag in self._unmuted(tags)}

        def choose() -> None:
            self.app.show_dialog("Never show", chips(actions))

        return Pill("Mute a tag", choose, controls.QUIET, compact=True) if actions else None

    def _unmuted(self, tags: Iterable[str] | None = None) -> list[str]:
        """By default the user's own come first, and then the catalog's commonest."""
        if tags is None:
            taste = summarize(self.rec.bundle, self.app.opinions)
            tags = [*taste.tags, *taste.avoided, *tag_shares(self.rec.bundle)]
        return [tag for tag in dict.fromkeys(tags) if {"tags": tag} not in self.app.mutes][:MAX_TAGS]

    def _choose_tag(self) -> None:
        chosen = self.app.feed.tag
        actions = {
            wording.tag_name(tag or "All tags"): partial(self.app.filter_feed, tag)
            for tag in (None, chosen, *self._unmuted())
        }
        self.app.show_dialog("Show only", chips(actions, wording.tag_name(chosen or "All tags")))
