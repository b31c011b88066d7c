"""A private store, an `Updater` and a `Ranker`, put together."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np

from tacitrec._bundle import Bundle, _title_columns
from tacitrec._engine import Engine
from tacitrec._event import Event
from tacitrec._experiments.participant import Participant
from tacitrec._modes import MODES
from tacitrec._multileave.fading import FADING_MODES, Fading
from tacitrec._multileave.weights import Weights
from tacitrec._page import Page, Prediction
from tacitrec._ranker import Overrides, Ranker, _seconds
from tacitrec._ranking import modes
from tacitrec._ranking.filters import Where, id_list
from tacitrec._ranking.history import Again, HistoryBuilder
from tacitrec._ranking.model import check_backend
from tacitrec._ranking.pinning import split_page_id, with_pins
from tacitrec._ranking.promotions import Boosts, Pins
from tacitrec._ranking.query import page_size
from tacitrec._status import Status
from tacitrec._store.clock import system_clock
from tacitrec._store.database import Unavailable
from tacitrec._store.export import encrypted, read_export, write_export
from tacitrec._store.mutes import distinct, stored_where
from tacitrec._store.store import Store
from tacitrec._update import Fetch, OnRequest
from tacitrec._updater import Updater
from tacitrec_shared.arrays import Floats
from tacitrec_shared.errors import BundleError, StoreError
from tacitrec_shared.forking import in_child
from tacitrec_shared.format.feedback import Feedback

AppRanker: TypeAlias = Callable[[Bundle, Sequence[Event]], Iterable[str]]
AnyPath: TypeAlias = str | os.PathLike[str]
# An app's ranker takes the place of any other mode of its name, so that a new mode breaks no app.
_RESERVED_NAMES = (
    "",
    "adaptive",
    "balanced",
    "accurate",
    "discover",
    "accounts",
    "panel",
    "quality",
    "popular",
)


class Recommender:
    """Ranks from a stored history. Threads and processes may share it.

    A call after `close` raises ValueError, and a wrong `key` raises StoreError. A missing `fallback_bundle`,
    or ranking while there is no bundle, raises BundleError.

    Args:
        data_dir: The folder for the histories and the releases.
        trusted_root: The site's `root.json`, as a path or bytes. Without it, only `update` is refused.
        fallback_bundle: A bundle, or its path, to use until the first update.
        profile: The name of one of several histories.
        key: 16, 24 or 32 random bytes, which encrypt the history.
        retention: A `timedelta`, after which events are deleted.
        rankers: The app's own ranking functions, by name. Each takes the bundle and the history, and returns
            ids, best first. Each becomes a mode, and joins "adaptive".
        locale: A language tag. With "de-AT", titles come from the column `title_de_AT`, or else `title_de`.
        backend: "numpy" or "onnxruntime". "auto" chooses numpy.
        timeout: A request fails when it stalls for this many seconds.
        fetch: Your own HTTP client. Given a URL, it returns the decoded body, whole or in chunks, or None for
            a 404 or 403.
        on_request: A function called after each request, with the URL and the number of bytes received.
        clock: A function that gives the current time.
    """

    def __init__(
        self,
        data_dir: AnyPath,
        trusted_root: AnyPath | bytes | None = None,
        fallback_bundle: AnyPath | Bundle | None = None,
        *,
        profile: str = "default",
        key: bytes | None = None,
        retention: timedelta | None = None,
        rankers: Mapping[str, AppRanker] | None = None,
        locale: str | None = None,
        backend: str = "auto",
        timeout: float = 30.0,
        fetch: Fetch | None = None,
        on_request: OnRequest | None = None,
        clock: Callable[[], datetime] = system_clock,
    ) -> None:
        self._app_rankers = dict(rankers or {})
        for name, ranker in self._app_rankers.items():
            if not isinstance(name, str) or name in _RESERVED_NAMES or not callable(ranker):
                raise ValueError(f"a ranker is a function, under a name that no mode has: {name!r} is not")
        check_backend(backend)
        if locale is not None:
            _title_columns((), locale)  # which refuses a malformed one
        self._updater = Updater(data_dir, trusted_root, timeout=timeout, fetch=fetch, on_request=on_request)
        self._shipped = (
            fallback_bundle
            if isinstance(fallback_bundle, Bundle | None)
            else Path(fallback_bundle).absolute()
        )
        # It is read only when needed, so a wrong path would otherwise first show on an offline start.
        if isinstance(self._shipped, Path) and not self._shipped.exists():
            raise BundleError(f"there is no fallback bundle at {self._shipped}")
        self._store = Store(Path(data_dir).absolute(), profile, key, retention, clock)
        self._backend, self._locale, self._clock = backend, locale, self._store.now
        self._fading = Fading(self._store)
        self._lock = threading.RLock()
        self._closed = False
        self._engine: Engine | None = None
        self._participant = Participant(self._store, self._updater, backend)
        in_child(self, Recommender._after_fork)
        with suppress(Unavailable):  # a full disk must not stop pages
            self._store.open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the store. Leaving a `with` block does the same."""
        with self._lock:
            self._closed = True
            self._store.close()

    # The bundle

    def update(self, source: AnyPath) -> Bundle:
        """Install the site's current release. Other threads keep ranking meanwhile.

        After a TransferError, BundleError or StoreError, nothing has changed.

        Args:
            source: The site's URL or folder.
        """
        self._check_open()
        bundle = self._updater._update(source, self._participant.wanted())
        with self._lock, suppress(StoreError):  # the release is installed, and the next update tries again
            if not self._closed:
                self._participant.join(self._bundle_if_any)
        return bundle

    @property
    def bundle(self) -> Bundle:
        """The bundle in use. Raises BundleError if there is none yet."""
        return self._updater.current() or self._fallback

    @cached_property
    def _fallback(self) -> Bundle:
        if self._shipped is None:
            raise BundleError("there is no sound bundle yet: call update(), or give a fallback_bundle")
        return self._shipped if isinstance(self._shipped, Bundle) else Bundle.load(self._shipped)

    def _bundle_if_any(self) -> Bundle | None:
        try:
            return self.bundle
        except BundleError:
            return None

    @property
    def modes(self) -> tuple[str, ...]:
        """The available modes. The first is the default."""
        return self._modes(self.bundle)

    def _modes(self, bundle: Bundle) -> tuple[str, ...]:
        first = "accounts" if bundle.modes[0] == "accounts" and not self._app_rankers else "adaptive"
        return tuple(dict.fromkeys([first, "adaptive", *bundle.modes, *self._app_rankers]))

    def status(self) -> Status:
        """Describe the bundle in use and the store."""
        with self._open():
            store, bundle, error = self._store, self._bundle_if_any(), None
            try:
                store.refresh()
            except Unavailable as unavailable:
                error = str(unavailable)
            release = self._updater.release() if bundle and self._updater.current() else None
            return Status(
                bundle_id=bundle.id if bundle else None,
                source="download" if release else "fallback" if bundle else None,
                release=release,
                stale=release is not None and release.expires <= self._clock(),
                events=len(store.events),
                personalizing=not store.paused,
                encrypted=store.encrypted,
                set_aside=tuple(store.set_aside()),
                store_error=error,
            )

    # Ranking

    def recommend(
        self,
        k: int = 10,
        *,
        mode: str | None = None,
        candidates: Iterable[str] | None = None,
        exclude: Iterable[str] = (),
        where: Where | None = None,
        seed: int | None = None,
        now: datetime | None = None,
        reranking: Overrides = None,
        again: Again = None,
        pins: Pins | None = None,
        boosts: Boosts | None = None,
        promotions: bool = True,
    ) -> Page:
        """Rank a page for the stored history. Show it in order, so that clicks are credited correctly.

        Args:
            k: The maximum number of items.
            mode: One of `modes`, by default the first.
            candidates: The only ids to consider.
            exclude: Ids to leave out, or a page of them.
            where: Conditions that an item must meet, by "tags" or a column, as in `{"price": {"max": 30}}`.
            seed: The seed for random choices.
            now: A time with a zone, by default the clock's. It decides what has expired and what is recent.
            reranking: Settings in place of the bundle's, as in `{"variety": 0.5, "caps": {"tags": 3}}`.
            again: Whether liked items may come back: True, False, "only", or None for the operator's setting.
            pins: Ids with their positions, from 0. Filters and mutes override them.
            boosts: Pairs of a `where` and a factor that multiplies the odds of matching items.
            promotions: False leaves out the operator's pins and boosts.
        """
        with self._open():
            engine, history = self._ready(paused := self._store.paused)
            ranker, clock = engine.ranker, self._clock()
            bundle, k, now = ranker.bundle, page_size(k), clock if now is None else now
            offered = self._modes(bundle)
            mode = modes.default(offered, again) if mode is None else mode
            if mode not in (*offered, *MODES):
                raise ValueError(f"there is no mode {mode!r}. The modes are {', '.join(offered)}")
            query = ranker._query(
                history, candidates, exclude, where, seed, now, reranking, again, self._muted
            )
            places = query.promote(k, pins, boosts, promotions)
            k -= len(places)
            if mode in FADING_MODES and not paused:
                query = query.tilted(self._fading.tilt(bundle, query.profile.history.now))

            def app(name: str) -> list[str]:
                ids = self._app_rankers[name](bundle, () if paused else tuple(self._store.events))
                return id_list(f"the result of the ranker {name!r}", ids)

            if mode in self._app_rankers:
                page = query.app_page(app(mode), mode, k)
            elif paused and mode == "adaptive":
                page = MODES[mode]._page(query, k)
            elif paused or not (mode == "adaptive" or (mode == "accounts" and mode in bundle.modes)):
                page = modes.page(query, mode, k)
            else:
                default = mode == offered[0]
                page, impression = (
                    default and self._participant.page(engine, query, mode, k, now, reranking, again)
                ) or engine.multileaver.page(query, self._participant.ordinary_pages(), mode, k, app, clock)
                if len(page) > 1:
                    self._store.add_pending(impression)
            page = with_pins(page, query, places)
            if not paused:
                self._fading.opened(page)
            return page

    def ask(
        self,
        k: int = 5,
        *,
        candidates: Iterable[str] | None = None,
        exclude: Iterable[str] = (),
        where: Where | None = None,
        seed: int | None = None,
        now: datetime | None = None,
    ) -> Page:
        """Choose items to ask a new user about. Pass those that they skipped as `exclude`.

        Args:
            k: The maximum number of items.
            candidates: The only ids to consider.
            exclude: Ids to leave out, or a page of them.
            where: Conditions that an item must meet, by "tags" or a column, as in `{"price": {"max": 30}}`.
            seed: The seed for random choices.
            now: A time with a zone, by default the clock's. It decides what has expired and what is recent.
        """
        with self._ranking() as (ranker, history):
            now = now or self._clock()
            return ranker.ask(
                history,
                k,
                candidates=candidates,
                exclude=exclude,
                where=where,
                muted=self._muted,
                seed=seed,
                now=now,
            )

    def similar(
        self,
        item_id: str | Iterable[str],
        k: int = 10,
        *,
        candidates: Iterable[str] | None = None,
        exclude: Iterable[str] = (),
        where: Where | None = None,
        seed: int | None = None,
        now: datetime | None = None,
        reranking: Overrides = None,
        again: Again = None,
        pins: Pins | None = None,
        boosts: Boosts | None = None,
    ) -> Page:
        """Find items that resemble one item or go with a basket, except those that the history hides.

        Args:
            item_id: An id, or a basket of several.
            k: The maximum number of items.
            candidates: The only ids to consider.
            exclude: Ids to leave out, or a page of them.
            where: Conditions that an item must meet, by "tags" or a column, as in `{"price": {"max": 30}}`.
            seed: The seed for random choices.
            now: A time with a zone, by default the clock's. It decides what has expired and what is recent.
            reranking: Only its caps count here, as in `{"caps": {"brand": 2}}`.
            again: Whether liked items may come back: True, False, "only", or None for the operator's setting.
            pins: Ids with their positions, from 0. Filters and mutes override them.
            boosts: Pairs of a `where` and a factor that multiplies the odds of matching items.
        """
        with self._ranking() as (ranker, history):
            now = now or self._clock()
            spent, ids = history.spent(_seconds(now), again).tolist(), ranker.bundle._contents.catalog.ids
            exclude = [*id_list("exclude", exclude), *(ids[row] for row in spent)]
            if again == "only":
                had = {ids[row] for row in history.had().tolist()}
                candidates = (
                    had if candidates is None else had.intersection(id_list("candidates", candidates))
                )
            return ranker.similar(
                item_id,
                k,
                candidates=candidates,
                exclude=exclude,
                where=where,
                muted=self._muted,
                seed=seed,
                now=now,
                reranking=reranking,
                pins=pins,
                boosts=boosts,
            )

    def rerank(
        self,
        item_ids: Iterable[str],
        *,
        now: datetime | None = None,
        keep: float = 0.0,
        where: Where | None = None,
        pins: Pins | None = None,
        boosts: Boosts | None = None,
    ) -> Page:
        """Sort the given ids by relevance. Only duplicates, `where` and the mutes remove any.

        Args:
            item_ids: The ids, such as a search's results. Those that the bundle does not know come last.
            now: A time with a zone, by default the clock's. It decides what has expired and what is recent.
            keep: The weight of the given order, from 0 to 1.
            where: As in `recommend`. An unknown id fails any condition.
            pins: Ids with their positions, from 0. Filters and mutes override them.
            boosts: Pairs of a `where` and a factor that multiplies the odds of matching items.
        """
        with self._ranking() as (ranker, history):
            return ranker.rerank(
                history,
                item_ids,
                now=now or self._clock(),
                keep=keep,
                where=where,
                muted=self._muted,
                pins=pins,
                boosts=boosts,
            )

    def predict(self, item_ids: Iterable[str], *, now: datetime | None = None) -> list[Prediction]:
        """Predict how much the user would like each item.

        Args:
            item_ids: The items. One that the bundle does not know gets the prior.
            now: A time with a zone, by default the clock's. It decides what has expired and what is recent.
        """
        with self._ranking() as (ranker, history):
            return ranker.predict(history, item_ids, now=now or self._clock())

    def scores(self, *, now: datetime | None = None) -> Floats:
        """The relevance of every item, unfiltered, in the order of `bundle.item_ids`.

        Args:
            now: A time with a zone, by default the clock's. It decides what has expired and what is recent.
        """
        with self._ranking() as (ranker, history):
            return ranker.scores(history, now=now or self._clock())

    def weights(self) -> Weights:
        """The current multileaving weights."""
        with self._open():
            engine, history = self._ready(paused := self._store.paused)
            impressions = {} if paused else self._participant.ordinary_pages()
            return engine.multileaver.weights(engine.ranker._query(history, now=self._clock()), impressions)

    # The history

    def record(
        self,
        item_id: str,
        action: str = "click",
        *,
        rating: float | None = None,
        time: datetime | None = None,
        page: Page | str | None = None,
    ) -> None:
        """Store an event. It is on disk when this returns; StoreError means that it may not be.

        Args:
            item_id: The item, which the bundle need not know.
            action: "view", "click", "like", "purchase", "dislike" or one that the operator added.
            rating: A number on the bundle's scale, which counts in place of the action.
            time: A time with a zone. By default it is now, and never before the item's earlier events.
            page: The page that showed the item, or its id. Without it, no ranker gets credit.
        """
        event = Event(item_id, action, rating=rating, time=time)
        page_id = None if page is None else split_page_id(page)[0]
        if isinstance(page, Page) and all(item.item_id != item_id for item in page):
            raise ValueError("the item is not on the page that was given with it")
        with self._open():
            if self._store.paused:
                return
            liked = False
            if bundle := self._bundle_if_any():
                liked = _is_liked(event, bundle._contents.feedback)
                if item := bundle.item(item_id):
                    event = replace(event, tags=item.tags)
            self._store.add(event, page_id, liked)
            if self._engine:
                self._engine.history(self._store.events)  # now, so that the next page need not
            self._fading.settled(item_id)

    def shown(self, page: Page | str, upto: int | None = None) -> None:
        """Report that the user saw a page from `recommend`. Items that they ignore rank lower for some days.

        Args:
            page: The page, or its id.
            upto: How many of its first items were seen, by default all. The rest do not count as passed over.
        """
        split_page_id(page)
        if upto is not None and (not isinstance(upto, Integral) or upto < 0):
            raise ValueError(f"upto must be a number of items, not {upto!r}")
        with self._open(), suppress(Unavailable):  # a hint is not worth an error while scrolling
            if not self._store.paused:
                self._store.refresh()
                self._fading.shown(page if isinstance(page, str) else page.id, upto, self._bundle_if_any)

    def history(self) -> list[Event]:
        """Every stored event, in the order of recording. Raises StoreError."""
        with self._open():
            self._store.refresh()
            return self._store.events[:]

    def forget(self, item_id: str) -> None:
        """Remove the item's events from every file, with what was learned from them. Raises StoreError.

        Args:
            item_id: The item's id.
        """
        item_id = Event(item_id).item_id
        with self._open():
            self._store.forget(item_id)
            self._fading.settled(item_id)

    def reset(self) -> None:
        """Erase this profile's history, mutes and weights for good. Its consents stay. Raises StoreError."""
        with self._open():
            self._store.reset()
            self._fading.settled(None)

    def personalize(self, on: bool) -> None:
        """Turn the use of the history on or off. Raises StoreError.

        Args:
            on: While False, pages are those of an empty history and nothing is recorded. Mutes still hold.
        """
        if not isinstance(on, bool):
            raise ValueError(f"personalize takes True or False, not {on!r}")
        with self._open():
            self._store.pause(not on)

    def mute(self, where: Where) -> None:
        """Leave the items that match out of every page, until `unmute`. Raises StoreError.

        Args:
            where: Conditions as in `recommend`, such as `{"tags": "horror"}`, but no function. If there is a
                bundle, it must have their columns.
        """
        where = stored_where(where)
        with self._open():
            if self._bundle_if_any():
                self._ready(paused=True)[0].ranker._checked_mute(where)
            self._store.set_muted(where, True)

    def unmute(self, where: Where) -> None:
        """Remove a mute, if it exists. Raises StoreError.

        Args:
            where: What was given to `mute`, or an entry of `mutes()`.
        """
        where = stored_where(where)
        with self._open():
            self._store.set_muted(where, False)

    def mutes(self) -> list[dict[str, Any]]:
        """The `where` of each mute, oldest first. Raises StoreError."""
        with self._open():
            self._store.refresh()
            return list(map(stored_where, distinct(self._store.mutes)))

    def export(self, *, passphrase: str | None = None, key: bytes | None = None) -> str:
        """The history and the mutes as JSON text, which any SDK can import. Raises StoreError.

        Args:
            passphrase: Text that the user chose, which encrypts the export.
            key: 16, 24 or 32 random bytes, which encrypt it instead. With neither, it is not encrypted.
        """
        with self._open():
            self._store.refresh()
            history = self._store.history()
        return encrypted(write_export(history), passphrase, key)

    def import_history(
        self, exported: str | bytes, *, passphrase: str | None = None, key: bytes | None = None
    ) -> int:
        """Merge an export into this profile, all or nothing, and return the number of new events.

        What either side has erased stays erased. A ValueError names the first wrong record.

        Args:
            exported: What `export` returned, on this device or another.
            passphrase: The export's passphrase.
            key: The export's key. With either secret, an unencrypted export is refused.
        """
        history = read_export(exported, passphrase, key)
        with self._open():
            return self._store.merge(history)

    def _after_fork(self) -> None:
        """Another thread may have been half way through a call."""
        self._lock = threading.RLock()
        self._participant.forget_history()
        if self._engine is not None:
            self._engine.forget_history()

    @property
    def _muted(self) -> list[Where]:
        return [mute.where for mute in self._store.mutes]

    def _check_open(self) -> None:
        if self._closed:
            raise ValueError("this Recommender is closed")

    @contextmanager
    def _open(self) -> Iterator[None]:
        with self._lock:
            self._check_open()
            yield

    @contextmanager
    def _ranking(self) -> Iterator[tuple[Ranker, HistoryBuilder]]:
        with self._open():
            engine, history = self._ready(self._store.paused)
            yield engine.ranker, history

    def _ready(self, paused: bool) -> tuple[Engine, HistoryBuilder]:
        """What ranks, brought up to date with what any process has installed or recorded."""
        bundle = self.bundle
        if self._engine is None or self._engine.ranker.bundle is not bundle:
            self._engine = Engine(bundle, self._backend, self._app_rankers, self._locale)
        with suppress(Unavailable):  # the history as it was last read still gives a page
            self._store.refresh()
        return self._engine, HistoryBuilder(bundle) if paused else self._engine.history(self._store.events)


def _is_liked(event: Event, feedback: Feedback) -> bool:
    if event.rating is None:
        level, weight = feedback.of_action(event.action)
    else:
        level, weight = (float(part[0]) for part in feedback.of_ratings(np.array([event.rating])))
    return weight > 0 and level >= feedback.like_level
