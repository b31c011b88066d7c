"""Reading what a plan names, and telling whether it has changed since the last run."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tacitrec_server.config import Config
from tacitrec_server.console.text import Progress
from tacitrec_server.contributors import MIN_CONTRIBUTORS, leave_out
from tacitrec_server.data.day_one import no_events
from tacitrec_server.data.events import Events
from tacitrec_server.data.inbox import is_inbox, summary
from tacitrec_server.data.options import ReadOptions
from tacitrec_server.data.read_catalog import read_catalog
from tacitrec_server.data.read_events import read_events
from tacitrec_server.data.table import read_ids
from tacitrec_server.errors import InputError
from tacitrec_server.nightly.plan import Plan
from tacitrec_server.scorers.private.inputs import check_stated_catalog
from tacitrec_server.training import Dataset
from tacitrec_server.votes.helpfulness import read_helpfulness
from tacitrec_shared.format.archive import SDK_VERSION, to_json


@dataclass(frozen=True)
class Withdrawals:
    """The users in the plan's `forget` file, and the inbox's count of deletions that devices asked for."""

    forget: frozenset[str]
    removals: int

    @property
    def mark(self) -> dict[str, Any]:
        """What a release notes of them, which names nobody."""
        forget = _digest(sorted(self.forget)) if self.forget else ""
        return {name: value for name, value in (("forget", forget), ("inbox", self.removals)) if value}

    def are_new(self, honoured: dict[str, Any]) -> bool:
        """Whether there are any that the release with this mark may not have left out."""
        return any(honoured.get(name) != value for name, value in self.mark.items())


@dataclass(frozen=True, eq=False)
class Inputs:
    """`data` is without those who withdrew. `digest` changes with anything that could change the bundle.

    `items_time` is when the items file was last written, in seconds since 1970.
    """

    data: Dataset
    config: Config
    digest: str
    items_time: float

    @property
    def settings(self) -> str:
        """A hash of all but the data."""
        return _digest(repr((self.config, self.data.reading, SDK_VERSION)))


def read_withdrawals(plan: Plan, progress: Progress) -> Withdrawals:
    """Call it before `read_inputs`, so that one made in between counts as not yet honoured."""
    listed = plan.forget and plan.forget.read_bytes().strip()  # an empty list is no mistake
    forget = read_ids(plan.forget, plan.reading, progress) if plan.forget and listed else ()
    removals = sum(summary(inbox).removals for inbox in _sources(plan) if is_inbox(inbox))
    return Withdrawals(frozenset(forget), removals)


def read_inputs(plan: Plan, withdrawals: Withdrawals, progress: Progress) -> Inputs:
    """Raises InputError or OSError for a file that cannot be used."""
    config = plan.training
    options = replace(plan.reading, actions={**config.actions, **plan.reading.actions})
    items_time = plan.items.stat().st_mtime if plan.items else 0
    events = _events(plan, options, progress)
    catalog = read_catalog(plan.items, options, progress, events or None) if plan.items else None
    if plan.items and catalog and config.guarantee:
        check_stated_catalog(catalog, plan.items, options)
    if withdrawals.forget:
        events = leave_out(events, withdrawals.forget, progress)[0]
    if not (events or catalog):
        raise InputError("there are no events yet. For a first release from the catalog alone, give items")
    # Under ε only a noised count may decide that there are too few, and the trainer takes that.
    if catalog and not config.guarantee and 0 < len(events.user_ids) < MIN_CONTRIBUTORS:
        progress(
            f"Only {len(events.user_ids)} contributors so far. Until there are {MIN_CONTRIBUTORS}, the "
            "bundle is made from the catalog alone"
        )
        events = no_events(options)
    if not events:  # such a bundle needs no budget
        events, config = no_events(options), replace(config, epsilon=None, delta=None)
    helpfulness = read_helpfulness(plan.helpfulness, progress) if plan.helpfulness else {}
    log, settings = events.log, repr((config, options, events.feedback, SDK_VERSION))
    digest = _digest(
        [settings, withdrawals.mark, list(events.item_ids), catalog and catalog.to_json(), helpfulness],
        *(np.ascontiguousarray(column).data for column in vars(log).values() if column is not None),
    )
    return Inputs(Dataset(events, catalog, None, helpfulness, options), config, digest, items_time)


def _sources(plan: Plan) -> list[Path]:
    """The collector makes the inbox when it first starts, which may be after the first release."""
    if plan.inbox and plan.inbox.exists():
        if not (is_inbox(plan.inbox) or _is_empty(plan.inbox)):
            raise InputError(f"{plan.inbox} is not an inbox. Name files of events under events")
        return [*plan.events, plan.inbox]
    return list(plan.events)


def _events(plan: Plan, options: ReadOptions, progress: Progress) -> Events:
    """A source that holds nothing yet is no mistake, though a missing file is."""
    if plan.inbox and not plan.inbox.exists():
        progress(f"There is no inbox at {plan.inbox} yet. `tacitrec collect` makes it")
    paths = [path for path in _sources(plan) if not _is_empty(path)]
    try:
        return read_events(paths, options, progress) if paths else no_events(options)
    except InputError as error:
        if "has a header and no events" not in str(error) and "the inbox has no events" not in str(error):
            raise
        progress(str(error))
        return no_events(options)


def _is_empty(path: Path) -> bool:
    files = (file for file in path.rglob("[!.]*") if file.is_file()) if path.is_dir() else [path]
    return not any(file.stat().st_size for file in files)


def _digest(value: Any, *buffers: memoryview) -> str:
    digest = hashlib.sha256(to_json(value))
    for buffer in buffers:
        digest.update(buffer)
    return digest.hexdigest()[:32]
