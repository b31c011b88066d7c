"""The Privacy screen's two consents, with what would go and what has gone."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from kivy.core.clipboard import Clipboard
from kivy.uix.widget import Widget

from tacitrec import StoreError
from tacitrec_demo import wording
from tacitrec_demo.outbox import Parcel
from tacitrec_demo.ui import controls, theme
from tacitrec_demo.ui.controls import Pill, Toggle, fact, notice, titled
from tacitrec_demo.ui.layout import Column, Panel, Row
from tacitrec_demo.ui.text import Text

if TYPE_CHECKING:
    from tacitrec_demo.app import DemoApp

HISTORY, EXPERIMENTS = "Share my reactions", "Join experiments"
_HISTORY = (
    "What you like, dislike or open from now on, and when, is sent under a random id to improve "
    "everyone’s picks."
)
_EXPERIMENTS = (
    "Your feed may mix two rankings. One answer is then sent, with no id: which did better. "
    "It is sometimes flipped at random."
)
_NAMED = 3  # events, in what would go


class SharingPanel(Panel):
    def __init__(self, app: "DemoApp") -> None:
        super().__init__()
        self._app, self._outbox = app, app.device.outbox

    def refresh(self) -> None:
        try:
            status, waiting = self._outbox.sharing.status(), self._outbox.waiting()
        except (StoreError, ValueError) as error:
            self.fill(notice("alert", "Sharing isn’t available", str(error), warn=True))
            return
        allowed, collector = status.history or status.experiments, self._outbox.collector
        sent = fact(
            "Sent so far", wording.format_bytes(status.bytes_sent) if status.bytes_sent else "Nothing"
        )
        if not (collector or allowed or waiting):
            self.fill(titled("Sharing", "This app has nowhere to send to, so it shares nothing."), sent)
            return
        history = self._confirm_withdrawal if status.history else partial(self._app.allow, history=True)
        experiments = partial(self._app.allow, experiments=not status.experiments)
        size = sum(parcel.size for parcel in waiting)
        facts = (
            sent,
            fact("Reactions shared", f"{status.events_shared:,}") if status.history else None,
            fact("Waiting to go", wording.format_bytes(size) if size else "Nothing")
            if allowed or size
            else None,
        )
        send = Pill("Sending…" if self._app.sending else "Send now", self._app.send, controls.TONAL)
        show = Pill("What would go", partial(self._show, waiting), controls.TONAL)
        self.fill(
            titled("Sharing", "Both are off until you choose. The server would see your address."),
            Row(titled(HISTORY, _HISTORY, theme.STRONG), Toggle(HISTORY, status.history, history)),
            Row(
                titled(EXPERIMENTS, _EXPERIMENTS, theme.STRONG),
                Toggle(EXPERIMENTS, status.experiments, experiments),
            ),
            Column(*facts, spacing=theme.XS),
            self._trouble(bool(waiting), bool(status.withdrawals)),
            Row(show, send if collector else None, spacing=theme.S) if waiting else None,
        )

    def _trouble(self, waiting: bool, withdrawing: bool) -> Widget | None:
        if not waiting or self._app.sending or (self._outbox.collector and not self._outbox.failure):
            return None
        title = "Your withdrawal hasn’t arrived" if withdrawing else "That wasn’t sent"
        detail = (
            "The app tries again when it next starts." if self._outbox.collector else "There is no server."
        )
        return notice("alert", title, detail, warn=True)

    def _show(self, waiting: Sequence[Parcel]) -> None:
        exact = "\n".join(parcel.text for parcel in waiting)

        def copy() -> None:
            Clipboard.copy(exact)
            self._app.close_dialog()
            self._app.show_toast("Copied to the clipboard.")

        self._app.show_dialog(
            "What would go",
            Column(*(Text(line, theme.SMALL, lines=2) for line in self._in_words(waiting)), spacing=theme.XS),
            Column(
                Text("Byte for byte", theme.STRONG), Text(exact[:2000], theme.SMALL, theme.MUTED, lines=6)
            ),
            Row(
                Pill("Copy all", copy, controls.NEUTRAL),
                Pill("Done", self._app.close_dialog),
                spacing=theme.S,
            ),
        )

    def _in_words(self, waiting: Sequence[Parcel]) -> list[str]:
        kinds = {parcel.kind for parcel in waiting}
        events = [event for parcel in waiting for event in parcel.events]
        lines = ["A request to delete what you shared."] * ("withdrawal" in kinds)
        lines += ["Your answer to an experiment, with no id."] * ("bit" in kinds)
        if any(parcel.replaces for parcel in waiting):
            lines.append("This replaces what you shared before.")
        if events:
            lines.append(f"{wording.plural(len(events), 'reaction')}, under your random id:")
        elif "contribution" in kinds:
            lines.append("Your random id, with no reactions.")
        for item_id, action, time in events[::-1][:_NAMED]:
            item = self._app.device.rec.bundle.item(item_id)
            title = wording.shortened(item.title if item else item_id)
            lines.append(f"{wording.ACTIONS.get(action, action)} {title} · {wording.format_time(time)}")
        return lines + [f"and {len(events) - _NAMED:,} more"] * (len(events) > _NAMED)

    def _confirm_withdrawal(self) -> None:
        detail = (
            "The server is asked to delete what you shared, and leaves it out when it next trains. "
            "Your history stays on this device."
        )
        keep = Pill("Keep sharing", self._app.close_dialog, controls.NEUTRAL)
        withdraw = Pill("Withdraw", partial(self._app.allow, history=False), controls.DESTRUCTIVE)
        self._app.show_dialog(
            "Stop sharing?", Text(detail, color=theme.MUTED), Row(keep, withdraw, spacing=theme.S)
        )
