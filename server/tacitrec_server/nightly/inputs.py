"""Reading what a plan names, without the people who have withdrawn."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from tacitrec_server.console.text import Progress
from tacitrec_server.data.events import Events
from tacitrec_server.data.ids import whole
from tacitrec_server.data.inbox import is_inbox, summary
from tacitrec_server.data.options import Query
from tacitrec_server.data.parts import Parts
from tacitrec_server.data.read_catalog import CatalogFromEvents
from tacitrec_server.data.table import read_ids
from tacitrec_server.data.withdrawals import remember_withdrawals, withdrawn_among
from tacitrec_server.errors import InputError
from tacitrec_server.nightly.plan import Plan
from tacitrec_server.training.dataset import Dataset, leave_out, no_events, read_dataset
from tacitrec_server.training.people import times
from tacitrec_shared.durable import make_folder
from tacitrec_shared.format.archive import to_json

WITHDRAWN = "withdrawn.sqlite"  # in the work folder


class Withdrawals(NamedTuple):
    """What a run knows of them.

    Attributes:
        digest: It changes with each withdrawal or deletion, and is "" while there has been none.
        removals: The inbox's count of deletions.
        restored: How many people a restored inbox had brought back, who are now deleted again.
        forget: The ids that the operator lists.
    """

    digest: str = ""
    removals: int | None = None
    restored: int = 0
    forget: Sequence[str] = ()


def read_withdrawals(plan: Plan, progress: Progress) -> Withdrawals:
    """Remember who has withdrawn. Call it before `read_inputs`. Raises InputError or OSError."""
    listed = plan.forget and plan.forget.read_bytes().strip()  # An empty list is no mistake.
    with _scratch(plan.work):
        forget = (
            sorted(map(whole, read_ids(plan.forget, plan.reading, progress)))
            if plan.forget and listed
            else []
        )
    inboxes = [path for path in _sources(plan) if isinstance(path, Path) and is_inbox(path)]
    remember_withdrawals(plan.work / WITHDRAWN, forgotten=forget)
    restored = sum(remember_withdrawals(plan.work / WITHDRAWN, inbox) for inbox in inboxes)
    removals = sum(summary(inbox).removals for inbox in inboxes)
    return Withdrawals(digest([forget, removals]) if forget or removals else "", removals, restored, forget)


def read_inputs(plan: Plan, withdrawals: Withdrawals, now: float, progress: Progress) -> Dataset:
    """Raises InputError or OSError for a source that cannot be used. One that holds nothing yet is fine."""
    options = replace(plan.reading, actions={**plan.training.actions, **plan.reading.actions})
    sources = [each for each in _sources(plan) if isinstance(each, Query) or not _is_empty(each)]
    if not (sources or plan.items):
        return Dataset(no_events(options), reading=options)
    with _scratch(plan.work):
        data = read_dataset(
            sources or None,
            plan.items,
            options,
            helpfulness=plan.helpfulness,
            may_be_empty=True,
            in_parts=bool(plan.training.guarantee),
            progress=progress,
        )
    is_orders = isinstance(data.catalog, CatalogFromEvents) and data.catalog.is_orders
    if plan.training.guarantee and (is_orders or plan.items in plan.events):
        raise InputError(
            f"{plan.items} holds people's events, so as `items` it would publish each night what someone had "
            "bought. Give a file of your products, or leave `items` out to have the list chosen privately"
        )
    gone = withdrawn_among(plan.work / WITHDRAWN, map(whole, data.events.user_ids))
    events, cut = leave_out(data.events, {*gone, *withdrawals.forget}, progress), partial(until, now)
    return replace(data, events=events.changed(cut) if isinstance(events, Parts) else cut(events))


def until(now: float, events: Events) -> Events:
    """The `events` without any that are over a day later than `now`. A day covers every time zone."""
    if events.time is None or not (events.time > now + 86_400).any():
        return events
    return events.of_rows(times(events.log) <= now + 86_400)


def digest(value: Any, *buffers: memoryview) -> str:
    """A hash of a `value` that JSON can hold, and of some `buffers`."""
    hashed = hashlib.sha256(to_json(value))
    for buffer in buffers:
        hashed.update(buffer)
    return hashed.hexdigest()[:32]


def _sources(plan: Plan) -> list[Path | Query]:
    """The collector makes the inbox when it first starts, which may be after the first release."""
    if not plan.inbox or not plan.inbox.exists():
        return list(plan.events)
    if not (is_inbox(plan.inbox) or _is_empty(plan.inbox)):
        raise InputError(f"{plan.inbox} is not an inbox. Name files of events under events")
    return [*plan.events, plan.inbox]


def _is_empty(path: Path) -> bool:
    files = (file for file in path.rglob("[!.]*") if file.is_file()) if path.is_dir() else [path]
    return not any(file.stat().st_size for file in files)


@contextmanager
def _scratch(work: Path) -> Iterator[None]:
    """Keep the reader's copies of the events where the next run deletes any that a kill has left."""
    make_folder(folder := work / "scratch", 0o700)
    before, tempfile.tempdir = tempfile.tempdir, str(folder.resolve())
    try:
        yield
    finally:
        tempfile.tempdir = before
        shutil.rmtree(folder, ignore_errors=True)
