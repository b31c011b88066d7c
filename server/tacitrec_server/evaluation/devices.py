"""Test users' devices: the real SDK, driven through its public names."""

import json
import math
import os
import shutil
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from tacitrec import Bundle, Event, Ranker, Recommender
from tacitrec_server.console.progress import tracked
from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.data.events import Events, Log
from tacitrec_server.evaluation.metrics import Predicted, Targets
from tacitrec_server.evaluation.results import HISTORIES, WHOLE
from tacitrec_server.evaluation.splits import Split, moment
from tacitrec_shared.arrays import Ints
from tacitrec_shared.format.contents import Contents, parse_contents

BEFORE_ANY_EXPIRY = moment(0)
MULTILEAVED = ("adaptive", "accounts")  # a Recommender makes these pages otherwise than a Ranker does


@dataclass(frozen=True, eq=False)
class Served:
    """What the devices gave. Pages are `(cases, k)`, by mode and history, and number items by `all_items`.

    `new_pages` are the pages with the whole history excluded, where that is another page.
    """

    default_mode: str
    pages: dict[tuple[str, str], Ints]
    new_pages: dict[tuple[str, str], Ints]
    predicted: dict[str, Predicted]


def as_bundle(contents: Contents) -> Bundle:
    """By way of its bytes, as a device would get it."""
    return Bundle(*parse_contents(contents.to_bytes(), "the trained bundle"))


def history(events: Events, at: Ints, log: Log | None = None) -> list[Event]:
    """These events as an app would have recorded them, or these rows of their `log`, with their times."""
    feedback, rows = events.feedback, events if log is None else log
    meanings = {action: feedback.of_action(action) for action in feedback.actions}
    action_of = {tuple(np.array(meaning, np.float32).tolist()): name for name, meaning in meanings.items()}
    times = np.full(len(at), np.nan) if log is None or log.time is None else log.time[at]
    columns = (rows.item[at], rows.level[at], rows.weight[at], rows.rating[at], times)
    return [
        Event(
            events.item_ids[item],
            action_of[level, weight] if math.isnan(rating) else "click",
            rating=None if math.isnan(rating) else rating,
            time=None if math.isnan(time) else moment(time),
        )
        for item, level, weight, rating, time in zip(*(column.tolist() for column in columns), strict=True)
    ]


def all_items(events: Events, bundle: Bundle) -> list[str]:
    """The events' items, and then the others in the bundle's catalog."""
    return list(dict.fromkeys([*events.item_ids, *bundle.item_ids]))


def run_devices(
    bundle: Bundle,
    split: Split,
    targets: Targets,
    k: int,
    repeats: bool = False,
    histories: Collection[str] = HISTORIES,
    omit: Collection[str] = (),
    progress: Progress = quiet,
) -> Served:
    """Ask a device for each case. Without `repeats`, no page holds any of the user's given items, so that
    every length of history has the same candidates. The default mode is never omitted."""
    events, ranker, now = split.events, Ranker(bundle), BEFORE_ANY_EXPIRY
    number = {item_id: item for item, item_id in enumerate(all_items(events, bundle))}
    predicted = {name: np.empty((len(targets.item), 4)) for name in histories}
    starts = np.searchsorted(targets.case, np.arange(len(split.cases) + 1))
    progress(f"Running the SDK for {len(split.cases):,} test cases")
    # The store holds a person's events, so it is encrypted with a key that dies with the process.
    with (
        tempfile.TemporaryDirectory() as folder,
        Recommender(folder, fallback_bundle=bundle, key=os.urandom(32), clock=lambda: now) as recommender,
    ):
        default, *others = recommender.modes
        modes, shape = [default, *(mode for mode in others if mode not in omit)], (len(split.cases), k)
        pages = {(mode, name): np.full(shape, -1) for mode in modes for name in histories}
        new_pages = {(mode, WHOLE): np.full(shape, -1) for mode in modes if repeats}
        for seed, case in enumerate(tracked("Running the SDK", split.cases)):
            # Where the hidden half is random it is no later than the given one, so times would only mislead.
            given = history(events, case.given, events.log if split.timed else None)
            now = BEFORE_ANY_EXPIRY if case.now is None else moment(case.now)
            seen, own = list({event.item_id for event in given}), slice(starts[seed], starts[seed + 1])
            wanted = [events.item_ids[item] for item in targets.item[own].tolist()]
            # A reset would keep out the next person's events of the same times, so the store is deleted.
            recommender._store.close()
            shutil.rmtree(recommender._store.folder, ignore_errors=True)
            stored, shorter = 0, ""
            for name in histories:
                held = given[: HISTORIES[name]][::-1]  # in the order of happening
                same = shorter if len(held) == stored else ""  # a short history is soon all there is
                if len(held) > stored:
                    stored += recommender.import_history(_exported(held, now))
                for found, exclude in ((pages, [] if repeats else seen), (new_pages, seen)):
                    for mode in (mode for mode in modes if (mode, name) in found):
                        if (mode, same) in found:
                            found[mode, name][seed] = found[mode, same][seed]
                            continue
                        if split.timed or mode in MULTILEAVED:  # a store would give untimed events a time
                            page = recommender.recommend(k, mode=mode, exclude=exclude, seed=seed)
                        else:
                            page = ranker.recommend(held, k, mode=mode, exclude=exclude, seed=seed, now=now)
                        found[mode, name][seed, : len(page)] = [number[item.item_id] for item in page]
                answers = (
                    recommender.predict(wanted) if split.timed else ranker.predict(held, wanted, now=now)
                )
                rows = [(each.probability, each.uncertainty, each.rating, each.rating_sd) for each in answers]
                predicted[name][own] = np.array(rows, float).reshape(-1, 4)
                shorter = name
    return Served(default, pages, new_pages, {name: Predicted(*rows.T) for name, rows in predicted.items()})


def _exported(events: Sequence[Event], now: datetime) -> str:
    """An import is one write, where `record` would wait for the disk at every event."""
    rows = [
        {"item_id": e.item_id, "action": e.action, "rating": e.rating, "time": (e.time or now).isoformat()}
        for e in events
    ]
    return json.dumps({"format": "tacitrec history", "version": 1, "events": rows})
