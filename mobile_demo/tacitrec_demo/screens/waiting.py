"""Before there is any bundle: the first download, or why it failed."""

from kivy.uix.anchorlayout import AnchorLayout

from tacitrec import TransferError
from tacitrec_demo import wording
from tacitrec_demo.screens.base import Screen
from tacitrec_demo.ui import theme
from tacitrec_demo.ui.controls import WARNING, Pill, empty_state
from tacitrec_demo.ui.layout import Column, max_width
from tacitrec_demo.ui.shell import logo
from tacitrec_demo.ui.text import Text


class WaitingScreen(Screen):
    def build(self) -> None:
        self._body = Column(padding=(self.margin, 0, self.margin, 2 * theme.XL))
        middle = AnchorLayout()
        middle.add_widget(self._body)
        self.add_widget(Column(logo(), padding=(self.margin, theme.L)))
        self.add_widget(middle)

    def refresh(self) -> None:
        error = self.device.failure
        if self.app.updating or error is None:
            detail = "One download, the same for everyone. After that, the app works offline."
            self._body.fill(empty_state("download", "Getting the catalog…", detail))
            return
        retry = Pill("Try again", self.app.update, icon="retry", compact=True)
        icon = "offline" if isinstance(error, TransferError) else "alert"
        self._body.fill(
            empty_state(icon, *wording.failure(error, False), retry, WARNING),
            max_width(Text(str(error), theme.SMALL, theme.MUTED, lines=5, align=0.5), 14 * theme.XL),
        )
