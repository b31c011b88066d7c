"""The requests that bring a collector's copy of the contribution up to date. They are pure functions."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from tacitrec._event import Event
from tacitrec._store.consent import Contribution
from tacitrec.sharing._post import Request, encode
from tacitrec_shared.format import sharing

_EPOCH, _MILLISECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)
_ENVELOPE_BYTES = 256  # more than a request needs beside its events
_DROPPED_AT_ONCE = 10_000  # of the oldest events, since dropping any means sending the rest again
_REVISION_JUMP = 2**20  # more requests than another copy of the device will have made


@dataclass(frozen=True)
class Step:
    """Store `before`, send `request`, and once it is acknowledged store `after`."""

    before: Contribution
    request: Request
    after: Contribution


def lines_of(events: Iterable[Event]) -> list[bytes]:
    """Each event as it is sent, less those that a collector would refuse."""
    shared = (
        (event.item_id, event.action, event.rating, (event.time - _EPOCH) // _MILLISECOND)
        for event in events
        if event.time
    )
    lines = [encode(event) for event in shared if sharing.is_shareable(event)]
    excess = max(len(lines) - sharing.MAX_EVENTS, 0)
    return lines[math.ceil(excess / _DROPPED_AT_ONCE) * _DROPPED_AT_ONCE :]


def steps(state: Contribution, lines: Sequence[bytes], url: str, paused: bool) -> Iterator[Step]:
    """Only the new events go while the earlier ones are as they were. Otherwise they all go again.

    While `paused` no event goes, so a deletion empties the collector's copy until the pause ends.
    """
    running = hashlib.sha256(b"".join(lines[: state.held]))
    if state.revision and (url != state.url or (state.held and running.hexdigest() != state.digest)):
        state, running = from_the_start(state), hashlib.sha256()
    if paused:
        lines = lines[: state.held]
    while state.held < len(lines) or not state.settled:
        batch = _fitting(lines[state.held : state.held + sharing.MAX_REQUEST_EVENTS])
        before = replace(state, revision=state.revision + 1, url=url, settled=False)
        fields = {"secret": before.secret, "revision": before.revision, "keep": before.held, "events": []}
        body = encode(fields).removesuffix(b"]}") + b",".join(batch) + b"]}"
        running.update(b"".join(batch))
        held = before.held + len(batch)
        state = replace(before, held=held, digest=running.hexdigest(), settled=True, stale=0)
        yield Step(before, Request(sharing.CONTRIBUTION, body, bool(before.stale) or not batch), state)


def from_the_start(state: Contribution) -> Contribution:
    """For a collector that may hold anything."""
    return replace(state, held=0, digest="", settled=False, stale=state.held or state.stale)


def overtaking(state: Contribution) -> Contribution:
    """For a collector that has a later revision, from a copy of this device or from before a restore."""
    return replace(from_the_start(state), revision=state.revision + _REVISION_JUMP)


def withdrawal(secret: str) -> Request:
    return Request(sharing.WITHDRAWAL, encode({"secret": secret}))


def _fitting(lines: Sequence[bytes]) -> Sequence[bytes]:
    room = sharing.MAX_BODY_BYTES - _ENVELOPE_BYTES
    for count, line in enumerate(lines):
        if (room := room - len(line) - 1) < 0:
            return lines[:count]
    return lines
