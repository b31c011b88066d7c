"""What the screens have in common."""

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

MAX_TAGS = 30  # in the filter. Any other is chosen from an item that has it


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

    def _choose_tag(self) -> None:
        """The chosen tag and the user's own come first, and then the catalog's commonest."""
        bundle, chosen = self.rec.bundle, self.app.feed.tag
        tags = [*filter(None, [chosen]), *summarize(bundle, self.app.opinions).tags, *tag_shares(bundle)]
        labels = {"All tags": None} | {
            wording.tag_name(tag): tag for tag in list(dict.fromkeys(tags))[:MAX_TAGS]
        }
        actions = {label: partial(self.app.filter_feed, tag) for label, tag in labels.items()}
        self.app.show_dialog("Show only", chips(actions, wording.tag_name(chosen) if chosen else "All tags"))
