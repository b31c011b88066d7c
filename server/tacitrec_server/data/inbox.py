"""What other commands read from an inbox while a collector may be writing. Each raises InputError."""

import json
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Literal, NamedTuple

from tacitrec_server.data.inbox_file import inbox_file, opened
from tacitrec_shared.format.sharing import MAX_EVENTS, SharedEvent

_CHUNK_BYTES = 2**22  # read under one lock, during which the collector cannot write


@dataclass(frozen=True)
class Summary:
    """`mark` rises with every change to a contribution. Keep it with a bundle, for `erased_since`.

    `removals` counts the changes that deleted any event.
    """

    contributors: int
    events: int
    removals: int
    mark: int


@dataclass(frozen=True)
class Erasure:
    """A contribution was withdrawn, or lost some events, on this day in UTC."""

    kind: Literal["withdrawal", "deletion"]
    day: date


class BitCounts(NamedTuple):
    """The bits received for one experiment, where 1 stands for side b."""

    zeros: int
    ones: int


def is_inbox(path: Path) -> bool:
    """Whether this is an inbox's folder, or the file in it.

    Args:
        path: Any path.
    """
    return inbox_file(path).is_file()


def summary(folder: Path) -> Summary:
    """How much the inbox holds.

    Args:
        folder: The inbox.
    """
    query = """
        SELECT count(*), ifnull(sum(held), 0), (SELECT count(*) FROM erasures), (SELECT value FROM mark)
        FROM contributors WHERE held"""
    with opened(folder) as connection:
        return Summary(*connection.execute(query).fetchone())


def erased_since(folder: Path, mark: int, until: int | None = None) -> list[Erasure]:
    """What has been erased of the events that the inbox held at `mark`, oldest first.

    Args:
        folder: The inbox.
        mark: The mark of its summary from just before it was read.
        until: The mark from just after, if it changed during the reading.
    """
    query = "SELECT kind, day FROM erasures WHERE mark > ? AND oldest <= ? ORDER BY mark"
    with opened(folder) as connection:
        found = connection.execute(query, [mark, mark if until is None else until])
        return [Erasure(kind, date.fromisoformat(day)) for kind, day in found]


def bit_counts(folder: Path, experiment: str) -> BitCounts:
    """All that the inbox knows of an experiment.

    Args:
        folder: The inbox.
        experiment: The experiment's name.
    """
    with opened(folder) as connection:
        found = connection.execute("SELECT zeros, ones FROM bits WHERE experiment = ?", [experiment])
        return BitCounts(*(found.fetchone() or (0, 0)))


def contributions(folder: Path, latest: int = MAX_EVENTS) -> Iterator[tuple[str, list[SharedEvent]]]:
    """Each contributor's id and events, in the order of recording. It holds only a few megabytes at a time.

    Args:
        folder: The inbox.
        latest: How many of each contributor's events to give, counted from the last.
    """
    query = """
        SELECT key, contributor, events FROM batches JOIN contributors USING (key)
        WHERE batches.key > ? AND stop > held - ? ORDER BY batches.key, stop"""
    last = b""
    with opened(folder) as connection:
        while True:
            chunk: dict[str, list[bytes]] = {}
            size = 0
            with closing(connection.execute(query, [last, latest])) as rows:
                for key, contributor, events in rows:
                    if size > _CHUNK_BYTES and key != last:
                        break
                    chunk.setdefault(contributor, []).append(events)
                    size, last = size + len(events), key
            if not chunk:
                return
            for contributor, batches in chunk.items():
                stored = [event for batch in batches for event in json.loads(batch)]
                yield contributor, [tuple(event[:4]) for event in stored[-latest:]]
