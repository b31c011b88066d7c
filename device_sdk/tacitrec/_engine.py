"""What ranks for one bundle, with the history kept in that bundle's terms."""

from collections.abc import Iterable
from functools import cached_property

from tacitrec._bundle import Bundle
from tacitrec._event import Event
from tacitrec._multileave.adaptive import Multileaver
from tacitrec._ranker import Ranker
from tacitrec._ranking.history import HistoryBuilder


class Engine:
    """Not for two threads at once. Making one raises as `Ranker` does."""

    def __init__(
        self, bundle: Bundle, backend: str, app_rankers: Iterable[str] = (), locale: str | None = None
    ) -> None:
        self.ranker, self._app_rankers = Ranker(bundle, backend, locale=locale), tuple(app_rankers)
        self._built: tuple[HistoryBuilder, list[Event], int] | None = None  # from so many of these events

    @cached_property
    def multileaver(self) -> Multileaver:
        return Multileaver(self.ranker.bundle, self._app_rankers)

    def history(self, events: list[Event]) -> HistoryBuilder:
        """While it is given the same list, which may only grow, it reads just the end."""
        history, source, count = self._built or (None, None, 0)
        if history is None or source is not events:
            history, count = HistoryBuilder(self.ranker.bundle), 0
        if count < len(events):
            history.extend(events[count:])
        self._built = history, events, len(events)
        return history

    def forget_history(self) -> None:
        self._built = None
