"""What training reads, and reading it."""

from collections.abc import Collection, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np

from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.data.events import Events
from tacitrec_server.data.ids import loosely
from tacitrec_server.data.inbox import is_inbox
from tacitrec_server.data.options import INFER, ReadOptions, Source, Sources, listed
from tacitrec_server.data.parts import Parts
from tacitrec_server.data.read_catalog import read_catalog
from tacitrec_server.data.read_events import read_events, read_parts
from tacitrec_server.data.read_inbox import require_items
from tacitrec_server.data.table import read_ids
from tacitrec_server.errors import EmptyInput, InputError, Option
from tacitrec_server.training.census import stated_feedback
from tacitrec_server.votes.helpfulness import read_helpfulness
from tacitrec_server.workers import ALONE, Workers
from tacitrec_shared.format.catalog import Catalog

E = TypeVar("E", Events, Parts, Events | Parts)


@dataclass(frozen=True, eq=False)
class Dataset:
    """The inputs of training.

    Attributes:
        events: The consenting users' events.
        catalog: The operator's items. With one, no other item is learned or shown.
        forget: The ids of the users to leave out.
        helpfulness: A prior on quality, by item id.
        reading: How to read the files, as a `ReadOptions`.
        has_inbox: Whether some events come from a collector, and so are untrusted.
    """

    events: Events | Parts
    catalog: Catalog | None = None
    forget: Collection[str] | None = None
    helpfulness: Mapping[str, float] = field(default_factory=dict)
    reading: ReadOptions = INFER
    has_inbox: bool = False

    def whole_events(self) -> Events:
        """The `events`. Raises ValueError if they were read in parts, which only private training takes."""
        if isinstance(self.events, Parts):
            raise ValueError("the events were read in parts, which serve only private training")
        return self.events


def read_dataset(
    events: Sources | None,
    items: Source | None = None,
    options: ReadOptions = INFER,
    *,
    forget: Path | None = None,
    helpfulness: Path | None = None,
    may_be_empty: bool = False,
    in_parts: bool = False,
    progress: Progress = quiet,
    workers: Workers = ALONE,
) -> Dataset:
    """Read every input. Raises `InputError`.

    Args:
        events: Files, frames, queries or an inbox, or None for a bundle from the items alone.
        items: The catalog.
        options: How to read both.
        forget: A file of user ids to leave out.
        helpfulness: The output of `tacitrec votes`.
        may_be_empty: Whether events with no rows are in order.
        in_parts: Whether to read events that are all in files as `Parts`, for private training.
        progress: It is told each warning.
        workers: The processes that train together. Each must call this.
    """
    sources = [] if events is None else listed(events)
    if not sources and items is None:
        raise InputError(
            f"give events to learn from, or {Option('items', table='')} alone to rank by the catalog"
        )
    require_items(sources, items is not None)
    gone = read_ids(forget, options, progress) if forget else None
    prior = read_helpfulness(helpfulness, progress) if helpfulness else {}
    # Strangers write to an inbox, so their events must have no say in how the catalog is read.
    paths = [source for source in sources if isinstance(source, Path)]
    has_inbox, catalog = any(map(is_inbox, paths)), None
    if (has_inbox or not sources) and items is not None:
        catalog = workers.from_leader(lambda: read_catalog(items, options, progress))
    read: Events | Parts = no_events(options)
    with suppress(EmptyInput) if may_be_empty else nullcontext():
        if in_parts and 0 < len(paths) == len(sources) and not has_inbox:
            read = read_parts(paths, options, progress, workers)
        elif sources:
            known = catalog.ids if catalog else None
            read = workers.from_leader(lambda: read_events(sources, options, progress, item_ids=known))
    if items is not None and catalog is None:
        catalog = workers.from_leader(lambda: read_catalog(items, options, progress, read or None))
        if read and not catalog.among(read.item_ids):
            raise InputError(
                f"none of the events' items is in the items file: the events have ids such as "
                f"{min(read.item_ids)!r}, and the items such as {catalog.ids[0]!r}"
            )
    return Dataset(read, catalog, gone, prior, options, has_inbox)


def no_events(options: ReadOptions) -> Events:
    """An empty log, with the stated scale and actions. Raises ValueError for a bad scale."""
    rows, numbers = np.empty(0, np.int32), np.empty(0, np.float32)
    return Events([], [], rows, rows, numbers, numbers, numbers, None, stated_feedback(options, False))


def leave_out(events: E, forget: Collection[str] | None, progress: Progress = quiet) -> E:
    """The events without those of the users in `forget`, even if an id's case or leading zeros differ."""
    if not forget:
        return events
    named = set(map(loosely, forget))
    kept = events.of_users(np.array([loosely(user) not in named for user in events.user_ids], bool))
    progress(
        f"Leaving out {len(events.user_ids) - len(kept.user_ids):,} of the {len(named):,} users to forget"
    )
    # Private training names no item that nobody has, so the parts may keep their list.
    return kept.of_items(np.flatnonzero(kept.per_item())) if isinstance(kept, Events) else kept
