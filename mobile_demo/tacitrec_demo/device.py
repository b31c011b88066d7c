"""How the app uses the SDK. There is no Kivy here: this is the file to copy."""

import json
import secrets
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tacitrec import MODES, Bundle, Page, Recommender, StoreError, TacitrecError, TransferError
from tacitrec_demo import wording
from tacitrec_demo.outbox import Outbox
from tacitrec_demo.request_log import RequestLog

PAGE_SIZE = 12  # fills the rows of one to four columns
OPINIONS = ("like", "dislike")


@dataclass(frozen=True)
class Pick:
    """What a card shows, and where it came from."""

    item_id: str
    title: str
    tags: tuple[str, ...]
    reason: str
    page: Page | None = None
    position: int = 0
    new: bool = False
    promoted: bool = False


class Device:
    """One `Recommender` for the life of the app. Screens call `rec` directly where one call does the job."""

    def __init__(
        self,
        data_dir: Path,
        server: str | None,
        root: Path | None,
        fallback: Path | Bundle | None,
        collector: str | None = None,
    ) -> None:
        self.data_dir, self.server, self._root = data_dir, server, root
        self.request_log = RequestLog(data_dir / "requests.jsonl")
        self.rec = Recommender(
            data_dir, root, fallback, backend="numpy", timeout=15, on_request=self.request_log.add
        )
        self.outbox = Outbox(self.rec, collector, self.request_log)
        self.failure: Exception | None = None

    def update(self) -> None:
        """Run it on a worker thread, and never in answer to a reaction, whose time the host would learn."""
        made = len(self.request_log.requests)
        try:
            if self._root and not self._root.is_file():  # it went with the site's folder
                raise TransferError(f"cannot read the root {self._root}: there is no such file")
            if self.server:
                self.rec.update(self.server)
            self.failure = None
        except (TacitrecError, ValueError) as error:  # whatever was installed goes on serving
            if isinstance(error, TransferError) and len(self.request_log.requests) > made:
                self.request_log.mark_failed()
            self.failure = error

    @property
    def ready(self) -> bool:
        return self.rec.status().bundle_id is not None

    def picks(self, page: Page) -> list[Pick]:
        """In the page's own order: sorting or thinning a multileaved page would skew what it teaches."""
        return [
            Pick(
                item.item_id,
                item.title,
                tuple(item.tags),
                wording.reason(item),
                page,
                position,
                promoted=item.reason.kind == "promoted",
            )
            for position, item in enumerate(page)
        ]

    def question(self, skipped: Iterable[str]) -> Pick | None:
        """One at a time, so that each answer shapes the next question."""
        return next(iter(self.picks(self.rec.ask(1, exclude=skipped))), None)

    def react(self, pick: Pick, action: str) -> None:
        """`page=` tells the multileaver which rankers earned the reaction. Raises StoreError."""
        self.rec.record(pick.item_id, action, page=pick.page)

    def forget(self, item_id: str) -> Callable[[], object]:
        """Returns what puts the item's events back, from a copy in memory. Both raise StoreError.

        The copy is imported under new ids, since the old ones stay erased. Recording it again would share a
        reaction from before the consent, and would store nothing while personalization is off.
        """
        exported = json.loads(self.rec.export())
        events = [
            event | {"id": secrets.token_hex(8), "order": event.get("order") or 0}
            for event in exported["events"]
            if event["item_id"] == item_id
        ]
        self.rec.forget(item_id)
        copy = json.dumps({"format": exported["format"], "version": exported["version"], "events": events})
        return lambda: self.rec.import_history(copy)

    def mutes(self) -> list[dict[str, Any]]:
        """There are none while the store cannot be read, and `rec.status()` then says why."""
        try:
            return self.rec.mutes()
        except StoreError:
            return []

    def opinions(self) -> dict[str, str]:
        """The latest like or dislike of each item, oldest first. None counts while personalization is off."""
        if not self.rec.status().personalizing:
            return {}
        return {event.item_id: event.action for event in self.rec.history() if event.action in OPINIONS}


class Feed:
    """Pages laid end to end, with no item twice. What the user has had is on a shelf, and not here."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._mode_file = device.data_dir / "mode"
        self._mode: str | None = None
        with suppress(OSError, ValueError):
            self._mode = self._mode_file.read_text("utf-8")
        self.tag: str | None = None  # not stored, since it would tell of a taste after the history is erased
        self._seen = 0
        self.picks: list[Pick] = []
        self.ended = False

    @property
    def modes(self) -> list[str]:
        """Those whose pages a person can tell apart, the default first."""
        return [mode for mode in self._device.rec.modes if MODES[mode].distinct]

    @property
    def mode(self) -> str:
        """A release may lack the mode that was chosen."""
        return self._mode if self._mode in self.modes else self.modes[0]

    def restart(self, mode: str | None = None) -> None:
        """A `mode` is kept for the next start too."""
        if mode:
            self._mode = mode
            with suppress(OSError):  # the worst that follows is the default
                self._mode_file.write_text(mode, "utf-8")
        self.picks, self.ended, self._seen = [], False, 0

    def load_page(self) -> None:
        listed = [pick.item_id for pick in self.picks]
        where = None if self.tag is None else {"tags": self.tag}
        page = self._device.rec.recommend(PAGE_SIZE, mode=self.mode, exclude=listed, where=where, again=False)
        self.picks = self.picks + self._device.picks(page)
        self.ended = len(page) < PAGE_SIZE

    def mark_seen(self, count: int) -> None:
        """The first `count` cards have been on screen. Without this, a card never seen would lose votes."""
        furthest = {pick.page.id: pick.position + 1 for pick in self.picks[self._seen : count] if pick.page}
        for page_id, upto in furthest.items():
            self._device.rec.shown(page_id, upto)
        self._seen = max(self._seen, min(count, len(self.picks)))

    def rerank_after(self, item_id: str) -> None:
        """This card and those before it stay where they are, and a new page replaces the rest."""
        listed = [pick.item_id for pick in self.picks]
        kept = listed.index(item_id) + 1 if item_id in listed else 0
        self.picks, self._seen = self.picks[:kept], min(self._seen, kept)
        self.load_page()
        self.picks[kept:] = [
            replace(pick, new=bool(pick.page and pick.page.personalized) and pick.item_id not in listed)
            for pick in self.picks[kept:]
        ]
