"""The Privacy screen's two consents, with what would go and what has gone."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from kivy.uix.widget import Widget

from tacitrec import StoreError
from tacitrec.sharing import Request
from tacitrec_demo import wording
from tacitrec_demo.ui import controls, theme
from tacitrec_demo.ui.controls import Pager, Pill, Toggle, fact, notice, titled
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
        sent = fact("Sent so far", wording.format_bytes(status.bytes_sent))
        if not (collector or allowed or waiting):
            self.fill(titled("Sharing", "This app has nowhere to send to, so it shares nothing."), sent)
            return
        app, withdrawal = self._app, wording.protection(self._app.device.rec.bundle.card)[2]
        history = partial(app.allow, history=not status.history)
        if status.history:
            warning = f"{withdrawal} Your history stays on this device."
            history = partial(app.confirm, "Stop sharing?", warning, "Keep sharing", "Withdraw", history)
        experiments = partial(app.allow, experiments=not status.experiments)
        paused = status.history and not app.device.rec.status().personalizing
        size = sum(len(request.body) for request in waiting)
        facts = (
            sent,
            fact("Reactions shared", f"{status.events_shared:,}") if status.history else None,
            fact("Waiting to go", wording.format_bytes(size)) if allowed or size else None,
        )
        send = Pill("Sending…" if self._app.sending else "Send now", self._app.send, controls.TONAL)
        show = Pill("What would go", partial(self._show, waiting), controls.TONAL)
        self.fill(
            titled("Sharing", "Both are off until you choose. The server would see your address."),
            Row(
                titled(HISTORY, f"{_HISTORY} {withdrawal}", theme.STRONG),
                Toggle(HISTORY, status.history, history),
            ),
            Row(
                titled(EXPERIMENTS, _EXPERIMENTS, theme.STRONG),
                Toggle(EXPERIMENTS, status.experiments, experiments),
            ),
            notice("pause", "Sharing is paused", "No reaction is sent while personalization is off.")
            if paused
            else None,
            Column(*facts, spacing=theme.XS),
            self._trouble(bool(waiting), bool(status.withdrawals)),
            Row(show, send if collector else None, spacing=theme.S) if waiting else None,
        )

    def _trouble(self, waiting: bool, withdrawing: bool) -> Widget | None:
        if not waiting or self._app.sending or (self._outbox.collector and not self._outbox.failure):
            return None
        title = "Your withdrawal hasn’t arrived" if withdrawing else "That wasn’t sent"
        retrying = "keeps trying while it is open" if withdrawing else "tries again when it next starts"
        detail = f"The app {retrying}." if self._outbox.collector else "There is no server."
        return notice("alert", title, detail, warn=True)

    def _show(self, waiting: Sequence[Request]) -> None:
        exact = "\n".join(request.body.decode() for request in waiting)
        kinds = {request.path.rpartition("/")[2] for request in waiting}
        events = [event for request in waiting for event in json.loads(request.body).get("events", ())]
        lines = {
            "Your withdrawal, which deletes all that you shared.": "withdrawal" in kinds,
            "Your answer to an experiment, with no id.": "bit" in kinds,
            "A request to delete the reactions that you sent before.": any(each.replaces for each in waiting),
            f"{wording.plural(len(events), 'reaction')} to store, under your random id:": events,
        }
        words = (Text(line, theme.SMALL) for line, holds in lines.items() if holds)
        self._app.show_copyable(
            "What would go",
            exact,
            Column(*words, Pager("reactions", self._event_row).show(events), spacing=theme.XS),
            Column(Text("Byte for byte", theme.STRONG), Text(exact, theme.SMALL, theme.MUTED, lines=6)),
        )

    def _event_row(self, event: list[Any]) -> Widget:
        item_id, action, _, milliseconds = event
        item = self._app.device.rec.bundle.item(item_id)
        title = wording.shortened(item.title if item else item_id)
        when = wording.format_time(datetime.fromtimestamp(milliseconds / 1000, UTC))
        return Text(f"{wording.ACTIONS.get(action, action)} {title} · {when}", theme.SMALL, lines=2)
