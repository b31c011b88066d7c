"""How far long work has got: a bar on a terminal, and a plain line now and then anywhere else.

Work reports through `working` or `tracked`. Nothing is shown but inside `shown`, which the command enters,
so a program that calls the library stays silent.
"""

import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

from tacitrec_server.console.text import erase_status, plain, say, write_status

BAR_AFTER, BAR_EVERY = 1.0, 0.1  # seconds. Quick work shows nothing
LINE_AFTER, LINE_EVERY = 5.0, 15.0
_NARROWEST_BAR = 10
_Item = TypeVar("_Item")


@dataclass
class _Task:
    name: str
    total: float
    done: float


class _Meter:
    """Work inside other work fills the outer one's next step, so one bar covers the whole."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._terminal = clock, sys.stderr.isatty()
        self._tasks: list[_Task] = []

    @contextmanager
    def running(self, task: _Task) -> Iterator[None]:
        self._tasks.append(task)
        if len(self._tasks) == 1:
            self._started, self._first = self._clock(), self._share()
            self._reached, self._due = self._first, BAR_AFTER if self._terminal else LINE_AFTER
        try:
            yield
        finally:
            self._tasks = [other for other in self._tasks if other is not task]
            if not self._tasks:
                erase_status()

    def _share(self) -> float:
        share = 0.0
        for task in reversed(self._tasks):
            share = min((task.done + share) / task.total, 1) if task.total > 0 else 0
        return share

    def refresh(self) -> None:
        spent = self._clock() - self._started
        if spent < self._due or not self._tasks:
            return
        share = self._reached = max(self._reached, self._share())
        if not self._first < share < 1:
            return
        name, left = self._tasks[0].name, _span(spent * (1 - share) / (share - self._first))
        if self._terminal:
            write_status(lambda width: _bar(name, share, f"{left} left", width))
        else:
            say(f"{name}: {int(100 * share)}%, about {left} left")
        self._due = spent + (BAR_EVERY if self._terminal else LINE_EVERY)


_meter: ContextVar[_Meter | None] = ContextVar("meter", default=None)


@contextmanager
def shown(wanted: bool = True, clock: Callable[[], float] = time.monotonic) -> Iterator[None]:
    """Show the work that this thread does meanwhile on stderr, or hide it if that is not `wanted`."""
    token = _meter.set(_Meter(clock) if wanted else None)
    try:
        yield
    finally:
        _meter.reset(token)
        erase_status()


@contextmanager
def working(name: str, total: float, done: float = 0) -> Iterator[Callable[..., None]]:
    """Yields `advance(steps=1)`. `done` of the `total` steps were taken before, as in a resumed run."""
    meter, task = _meter.get(), _Task(name, total, done)

    def advance(steps: float = 1) -> None:
        task.done += steps
        if meter:
            meter.refresh()

    with meter.running(task) if meter else nullcontext():
        yield advance


def tracked(name: str, items: Collection[_Item]) -> Iterator[_Item]:
    """The items, each as one step of the work."""
    with working(name, len(items)) as advance:
        for item in items:
            yield item
            advance()


def _span(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def _bar(name: str, share: float, left: str, width: int) -> str:
    """In ASCII, which every terminal can show, and in which each character takes one cell."""
    figures = f"{int(100 * share):3}%, {left:<11}"
    name = (
        plain(name).encode("ascii", "replace").decode()[: max(width - len(figures) - _NARROWEST_BAR - 4, 0)]
    )
    cells = min(width - len(name) - len(figures) - 4, 40)
    return f"{name} [{'#' * int(share * cells):-<{max(cells, 1)}}] {figures}"[:width]
