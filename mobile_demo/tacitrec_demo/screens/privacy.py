"""Everything that the app has fetched, sent and kept, with the controls over each."""

import tempfile
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from kivy.core.clipboard import Clipboard
from kivy.uix.widget import Widget

from tacitrec import Event, Status, StoreError
from tacitrec_demo import wording
from tacitrec_demo.request_log import Request
from tacitrec_demo.screens.base import Screen
from tacitrec_demo.screens.sharing import SharingPanel
from tacitrec_demo.ui import controls, theme
from tacitrec_demo.ui.controls import Pager, Pill, Toggle, badge, fact, notice, titled
from tacitrec_demo.ui.icons import Icon
from tacitrec_demo.ui.layout import Column, Panel, Row
from tacitrec_demo.ui.scroller import Scroller
from tacitrec_demo.ui.text import Text

_ICONS = {"like": ("like", theme.ACCENT), "dislike": ("dislike", theme.DANGER)}


class PrivacyScreen(Screen):
    def build(self) -> None:
        self._items, self._requests = Pager("items", self._item_row), Pager("requests", self._request_row)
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
            else "Off. Your history is kept, but it is not used, added to or sent."
        )
        switch = Toggle("Personalization", on, partial(self.app.personalize, not on))
        self._panels["switch"].fill(Row(titled("Personalization", detail), switch))
        self._sharing.refresh()
        self._show_requests()
        self._show_bundle(status)
        self._show_history(status)

    def _show_requests(self) -> None:
        requests = self.device.request_log.requests[:]
        received = sum(request.size for request in requests if not request.sent)
        total = wording.format_bytes(received)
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
            self._requests.show(requests),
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
            titled(*wording.protection(self.rec.bundle.card)[:2]),
            Row(badge(*state[:2]), titled(*state[2:], theme.STRONG)),
            Column(*facts, spacing=theme.XS),
            notice("alert", *wording.failure(error, True), warn=True) if error else None,
            Text(str(error), theme.SMALL, theme.MUTED, lines=6) if error else None,
            Pill(label, self.app.update, controls.TONAL, "retry") if self.device.server else None,
        )

    def _show_history(self, status: Status) -> None:
        try:
            events = self.rec.history()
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
        by_item: dict[str, list[Event]] = {}
        for event in events:  # the item of the latest event comes last
            by_item[event.item_id] = own = by_item.pop(event.item_id, [])
            own.append(event)
        stored = bool(events or self.app.mutes or trouble)
        export = Pill("Export", self._export, controls.TONAL, "export") if stored else None
        start = Pill("Answer a few questions", partial(self.app.navigate, "welcome"), controls.TONAL)
        self._panels["history"].fill(
            titled("Your history", detail),
            trouble,
            self._items.show(list(by_item.values())),
            start if status.personalizing and not stored else None,
            Row(export, Pill("Import", self._import, controls.TONAL, "download"), spacing=theme.S),
            # With no event there may still be a note of what was scrolled past.
            Pill("Erase", self._confirm_erase, controls.CAUTION, "erase"),
        )

    def _item_row(self, events: list[Event]) -> Widget:
        """Forget erases all of an item's events, so they share a row."""
        item_id, time = events[-1].item_id, events[-1].time
        item = self.rec.bundle.item(item_id)
        actions = dict.fromkeys(wording.ACTIONS.get(event.action, event.action) for event in events)
        detail = wording.listed(list(actions)).capitalize() + (
            f" · {wording.format_time(time)}" if time else ""
        )
        title = Text(item.title if item else item_id, theme.SMALL, lines=1)
        return Row(
            Icon(*_ICONS.get(self.app.opinions.get(item_id, ""), ("feed", theme.MUTED)), 20),
            Column(title, Text(detail, theme.SMALL, theme.MUTED, lines=2)),
            Pill("Forget", partial(self.app.forget, item_id), controls.QUIET, compact=True),
            padding=(0, 0, -theme.GAP, 0),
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
        note = Text(
            "The file is not encrypted, and erasing your history leaves it in place.", color=theme.MUTED
        )
        self.app.show_copyable(
            "History exported", exported, note, titled(Path(path).name, str(folder), theme.STRONG)
        )

    def _import(self) -> None:
        how = "Drop an export from another device on this window, or copy its text and paste it here."
        paste = Pill("Paste text", lambda: self.app.import_history(Clipboard.paste() or ""))
        cancel = Pill("Cancel", self.app.close_dialog, controls.NEUTRAL)
        self.app.show_dialog(
            "Import a history", Text(how, color=theme.MUTED), Row(cancel, paste, spacing=theme.S)
        )

    def _confirm_erase(self) -> None:
        withdrawal = wording.protection(self.rec.bundle.card)[2]
        detail = (
            "This deletes every reaction and mute, and all that this device learned from them. It can’t be "
            f"undone. It also withdraws anything that you shared. {withdrawal}"
        )
        self.app.confirm("Erase your history?", detail, "Keep it", "Erase all", self.app.erase)
