"""What the screens have in common."""

from typing import TYPE_CHECKING

from kivy.uix.boxlayout import BoxLayout
from kivy.uix.widget import Widget

from tacitrec_demo.ui import theme
from tacitrec_demo.ui.layout import Column, Row
from tacitrec_demo.ui.text import Text

if TYPE_CHECKING:
    from tacitrec_demo.app import DemoApp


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
