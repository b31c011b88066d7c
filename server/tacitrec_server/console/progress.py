"""How far long work has got: a bar on a terminal, and a plain line now and then anywhere else.

Work reports through `working` or `tracked`. Nothing is shown but inside `shown`, which the command enters,
so a program that calls the library stays silent.
"""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from operator import length_hint
from typing import TYPE_CHECKING, TypeVar

from tacitrec_server.console.text import plain, say

if TYPE_CHECKING:
    from rich.progress import Progress

BAR_AFTER, BAR_EVERY = 1.0, 0.1  # seconds. Quick work shows nothing
LINE_AFTER, LINE_EVERY = 5.0, 15.0
_Item = TypeVar("_Item")


@dataclass(eq=False)
class _Task:
    name: str
    total: float
    done: float


class _Meter:
    """Work inside other work fills the outer one's next step, so one bar covers the whole."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._terminal = clock, sys.stderr.isatty()
        self._tasks: list[_Task] = []
        self._bar: Progress | None = None

    @contextmanager
    def running(self, task: _Task) -> Iterator[None]:
        self._tasks.append(task)
        if len(self._tasks) == 1:
            self._started, self._first = self._clock(), self._share()
            self._reached, self._due = self._first, BAR_AFTER if self._terminal else LINE_AFTER
        try:
            yield
        finally:
            self._tasks.remove(task)
            if not self._tasks:
                self.erase()

    def erase(self) -> None:
        if self._bar:
            self._bar.stop()
        self._bar = None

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
        name = self._tasks[0].name
        left = timedelta(seconds=round(spent * (1 - share) / (share - self._first)))
        if self._terminal:
            self._bar = self._bar or _started_bar(name)
            self._bar.update(self._bar.task_ids[0], completed=share, left=left, refresh=True)
        else:
            say(f"{name}: {int(100 * share)}%, about {left} left")
        self._due = spent + (BAR_EVERY if self._terminal else LINE_EVERY)


def _started_bar(name: str) -> "Progress":
    """While it runs, rich keeps what is written to stderr above it."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.percentage:3.0f}%, {task.fields[left]} left", markup=False),
        console=console,
        auto_refresh=False,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )
    bar.add_task(plain(name)[: max(console.width - 32, 0)], total=1, left="")
    bar.start()
    return bar


_meter: ContextVar[_Meter | None] = ContextVar("meter", default=None)


@contextmanager
def shown(wanted: bool = True, clock: Callable[[], float] = time.monotonic) -> Iterator[None]:
    """Show the work that this thread does meanwhile on stderr, or hide it if that is not `wanted`."""
    meter = _Meter(clock)
    token = _meter.set(meter if wanted else None)
    try:
        yield
    finally:
        _meter.reset(token)
        meter.erase()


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


def tracked(
    name: str, items: Iterable[_Item], total: int | None = None, position: Callable[[], int] | None = None
) -> Iterator[_Item]:
    """The items, each as one step of the work. With a `position`, that tells how much of `total` is done."""
    with working(name, length_hint(items) if total is None else total) as advance:
        done = 0
        for item in items:
            yield item
            advance(step := position() - done if position else 1)
            done += step
