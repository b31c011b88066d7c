"""Everything that the app has fetched, sent and kept, with the controls over each."""

import tempfile
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TypeVar

from kivy.core.clipboard import Clipboard
from kivy.uix.widget import Widget

from tacitrec import Event, Status, StoreError
from tacitrec_demo import wording
from tacitrec_demo.request_log import Request
from tacitrec_demo.screens.base import Screen
from tacitrec_demo.screens.sharing import SharingPanel
from tacitrec_demo.ui import controls, theme
from tacitrec_demo.ui.controls import IconButton, Pill, Toggle, badge, fact, notice, titled
from tacitrec_demo.ui.icons import Icon
from tacitrec_demo.ui.layout import Column, Panel, Row
from tacitrec_demo.ui.scroller import Scroller
from tacitrec_demo.ui.text import Text

ROWS = 5  # of a list, at a time
_ICONS = {"like": ("like", theme.ACCENT), "dislike": ("dislike", theme.DANGER)}
T = TypeVar("T")


class PrivacyScreen(Screen):
    def build(self) -> None:
        self._first_row = {"history": 0, "requests": 0}
        self._panels = {name: Panel() for name in ("switch", "requests", "bundle", "history")}
        switch, requests, bundle, history = self._panels.values()
        self._sharing = sharing = SharingPanel(self.app)
        padding = (self.margin, 0, self.margin, theme.M)
        if self.app.wide:
            sides = (
                Column(switch, sharing, history, spacing=theme.M),
                Column(requests, bundle, spacing=theme.M),
            )
            body = Row(*sides, align="top", spacing=theme.M, padding=padding)
        else:
            body = Column(switch, sharing, requests, bundle, history, spacing=theme.GAP, padding=padding)
        self.add_widget(self.heading("Privacy", "What the app fetches, sends and keeps"))
        self.add_widget(Scroller(body))

    def refresh(self) -> None:
        status = self.rec.status()
        on = status.personalizing
        detail = (
            "Your reactions shape your picks."
            if on
            else "Off. Nothing new is saved, and your picks ignore your history."
        )
        switch = Toggle("Personalization", on, partial(self.app.personalize, not on))
        self._panels["switch"].fill(Row(titled("Personalization", detail), switch))
        self._sharing.refresh()
        self._show_requests()
        self._show_bundle(status)
        self._show_history(status)

    def _paged(self, name: str, records: Sequence[T], row: Callable[[T], Widget]) -> Widget:
        """The newest first, a few at a time."""
        first = self._first_row[name] = min(self._first_row[name], max(0, len(records) - 1) // ROWS * ROWS)
        last = min(first + ROWS, len(records))

        def turn(to: int) -> None:
            self._first_row[name] = to
            self.refresh()

        pager = Row(
            Text(f"{first + 1} to {last} of {len(records):,}", theme.LABEL, theme.MUTED),
            IconButton(f"Newer {name}", partial(turn, first - ROWS), "up") if first else None,
            IconButton(f"Older {name}", partial(turn, last), "down") if last < len(records) else None,
            spacing=0,
        )
        return Column(*map(row, records[::-1][first:last]), pager if len(records) > ROWS else None)

    def _show_requests(self) -> None:
        requests = self.device.request_log.requests[:]
        received = sum(request.size for request in requests if not request.sent)
        total = wording.format_bytes(received) if received else "Nothing"
        carried = (
            "Only those marked “sent” carried anything of yours. The"
            if any(request.sent for request in requests)
            else "None carried your history, though the"
        )
        detail = (
            f"{total} received. {carried} server sees your address and the time."
            if requests
            else "The app has not used the network."
        )
        self._panels["requests"].fill(
            titled(wording.plural(len(requests), "request"), detail),
            self._paged("requests", requests, self._request_row) if requests else None,
        )

    def _request_row(self, request: Request) -> Widget:
        site, folder, file = f"//{request.url}".rsplit("/", 2)
        digest, _, rest = file.partition(".")
        name = f"{digest[:6]}…{rest}" if len(digest) == 64 else file
        where = f"{wording.format_time(request.time)} · {site.split('//')[-1]}/{folder}"
        # Each update asks whether the keys have changed, and there is seldom such a file.
        outcome = (
            "Failed" if request.failed else wording.format_bytes(request.size) if request.size else "No file"
        )
        if request.sent:  # one that failed may still have arrived
            outcome = f"{wording.format_bytes(request.size)} sent{', failed' * request.failed}"
        size = Text(outcome, theme.LABEL, theme.DANGER if request.failed else theme.INK, compact=True)
        words = Column(
            Row(Text(name, theme.SMALL, lines=1), size), Text(where, theme.SMALL, theme.MUTED, lines=1)
        )
        return Column(words, padding=(0, theme.XS))

    def _show_bundle(self, status: Status) -> None:
        release, error = status.release, self.device.failure
        if release is None:
            state = "download", controls.NEUTRAL, "Shipped with the app", "No signed release is installed."
        elif status.stale:
            state = (
                "alert",
                controls.WARNING,
                "Signature expired",
                "It was valid when installed. Check for updates.",
            )
        else:
            state = "privacy", controls.TONAL, "Signature verified", "Against the keys that this app trusts."
        facts = [
            fact("Bundle", status.bundle_id or ""),
            fact("Items", f"{len(self.rec.bundle.item_ids):,}"),
        ]
        if release:
            catalog = f", catalog update {release.catalog_version}" if release.catalog_version else ""
            facts.insert(0, fact("Release", f"{release.number}{catalog}"))
            facts.append(fact("Last checked", wording.format_time(release.checked)))
            facts.append(fact("Signed until", wording.format_time(release.expires)))
        label = "Checking…" if self.app.updating else "Check for updates"
        self._panels["bundle"].fill(
            Row(badge(*state[:2]), titled(*state[2:])),
            Column(*facts, spacing=theme.XS),
            notice("alert", *wording.failure(error, True), warn=True) if error else None,
            Text(str(error), theme.SMALL, theme.MUTED, lines=6) if error else None,
            Pill(label, self.app.update, controls.TONAL, "retry") if self.device.server else None,
        )

    def _show_history(self, status: Status) -> None:
        try:
            events = sorted(self.rec.history(), key=lambda event: event.time.timestamp() if event.time else 0)
        except StoreError:  # `status` says why
            events = []
        trouble = None
        if status.store_error:
            trouble = notice("alert", "Your history can’t be read", status.store_error, warn=True)
        elif status.set_aside:
            detail = "It was set aside, and a new one began. Erase deletes both."
            trouble = notice("alert", "An earlier history was damaged", detail, warn=True)
        detail = f"{wording.plural(len(events), 'event')}, stored on this device."
        if not events:
            detail = "" if status.store_error else "Nothing is stored. What you like or open is listed here."
        export = Pill("Export", self._export, controls.TONAL, "export")
        erase = Pill("Erase", self._confirm_erase, controls.CAUTION, "erase")
        start = Pill("Answer a few questions", partial(self.app.navigate, "welcome"), controls.TONAL)
        self._panels["history"].fill(
            titled("Your history", detail),
            trouble,
            self._paged("history", events, self._event_row) if events else None,
            Row(export, erase, spacing=theme.S)
            if events or trouble
            else start
            if status.personalizing
            else None,
        )

    def _event_row(self, event: Event) -> Widget:
        item = self.rec.bundle.item(event.item_id)
        title = item.title if item else event.item_id
        when = f" · {wording.format_time(event.time)}" if event.time else ""
        detail = Text(
            wording.ACTIONS.get(event.action, event.action) + when, theme.SMALL, theme.MUTED, lines=1
        )
        forget = Pill("Forget", partial(self.app.forget, event.item_id), controls.QUIET, compact=True)
        icon = Icon(*_ICONS.get(event.action, ("feed", theme.MUTED)), 20)
        return Row(
            icon, Column(Text(title, theme.SMALL, lines=1), detail), forget, padding=(0, 0, -theme.GAP, 0)
        )

    def _export(self) -> None:
        folder, day = self.device.data_dir.absolute() / "exports", datetime.now(UTC).astimezone().date()
        try:
            exported = self.rec.export()
            folder.mkdir(0o700, exist_ok=True)
            handle, path = tempfile.mkstemp(".json", f"history-{day}-", folder)  # new, and its owner's alone
            with open(handle, "w", encoding="utf-8") as file:  # noqa: PTH123
                file.write(exported)
        except (OSError, StoreError) as error:
            self.app.show_toast(f"The export failed: {error}")
            return

        def copy() -> None:
            Clipboard.copy(exported)
            self.app.close_dialog()
            self.app.show_toast("Copied to the clipboard.")

        self.app.show_dialog(
            "History exported",
            Text(
                "The file is not encrypted, and erasing your history leaves it in place.", color=theme.MUTED
            ),
            titled(Path(path).name, str(folder), theme.STRONG),
            Row(
                Pill("Copy text", copy, controls.NEUTRAL),
                Pill("Done", self.app.close_dialog),
                spacing=theme.S,
            ),
        )

    def _confirm_erase(self) -> None:
        detail = (
            "This deletes every reaction and all that this device learned from them, and withdraws any "
            "that you shared. It can’t be undone."
        )
        keep = Pill("Keep it", self.app.close_dialog, controls.NEUTRAL)
        erase = Pill("Erase all", self.app.erase, controls.DESTRUCTIVE)
        self.app.show_dialog(
            "Erase your history?", Text(detail, color=theme.MUTED), Row(keep, erase, spacing=theme.S)
        )
