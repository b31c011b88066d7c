"""Test users' devices: the real SDK, driven as an app would drive it."""

import json
import math
import os
import shutil
import tempfile
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from itertools import product

import numpy as np

from tacitrec import Bundle, Event, Recommender
from tacitrec_server.console.progress import tracked
from tacitrec_server.data.events import Events, Log
from tacitrec_server.evaluation.predictions import Targets
from tacitrec_server.evaluation.results import HISTORIES, WHOLE
from tacitrec_server.evaluation.splits import Split, moment
from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.format.contents import Contents, parse_contents

BEFORE_ANY_EXPIRY = moment(0)


@dataclass(frozen=True, eq=False)
class Served:
    """`pages` are by history and then mode, the default first. `predicted` is by history.

    Where items may repeat, `new_pages` has the whole history's pages with that history excluded.
    """

    pages: dict[str, dict[str, Ints]]
    new_pages: dict[str, Ints]
    predicted: dict[str, Floats]


def as_bundle(contents: Contents) -> Bundle:
    """The bundle by way of its bytes, as a device would get it."""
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


def run_devices(
    bundle: Bundle, split: Split, targets: Targets, k: int, histories: Collection[str], omit: Collection[str]
) -> Served:
    """Ask a device for each case, in the default mode and in those that `omit` does not name.

    Unless items may repeat, no page holds a given item, so that each history has the same candidates.
    """
    ids, now = split.events.item_ids, BEFORE_ANY_EXPIRY
    number, repeats = {item_id: item for item, item_id in enumerate(ids)}, may_repeat(bundle, split)
    predicted: dict[str, Floats] = {name: np.empty((4, len(targets.item))) for name in histories}
    # The store holds a person's events, so it is encrypted with a key that dies with the process.
    with (
        tempfile.TemporaryDirectory() as folder,
        Recommender(folder, fallback_bundle=bundle, key=os.urandom(32), clock=lambda: now) as device,
    ):
        modes = [mode for mode in device.modes if mode not in omit or mode == device.modes[0]]
        kinds = [*histories, *["new"] * repeats]
        pages: dict[str, dict[str, Ints]]
        pages = {kind: {mode: np.full((len(split.cases), k), -1) for mode in modes} for kind in kinds}
        for n, case in enumerate(tracked("Running the SDK", split.cases)):
            # Where the hidden half is random it is no later than the given one, so times would only mislead.
            given = history(split.events, case.given, split.events.log if split.timed else None)
            now = BEFORE_ANY_EXPIRY if case.now is None else moment(case.now)
            seen = list({event.item_id for event in given})
            own = slice(*targets.case.searchsorted([n, n + 1]))
            # A reset would keep out the next person's events of the same times, so the store is deleted.
            device._store.close()
            shutil.rmtree(device._store.folder, ignore_errors=True)
            for name in histories:
                device.import_history(_exported(given[: HISTORIES[name]][::-1], now))
                asked = {name: [] if repeats else seen} | ({"new": seen} if repeats and name == WHOLE else {})
                for (kind, exclude), mode in product(asked.items(), modes):
                    page = device.recommend(k, mode=mode, exclude=exclude, seed=n)
                    pages[kind][mode][n, : len(page)] = [number.get(item.item_id, -1) for item in page]
                answers = device.predict([ids[item] for item in targets.item[own].tolist()])
                numbers = [(a.probability, a.uncertainty, a.rating, a.rating_sd) for a in answers]
                predicted[name][:, own] = np.array(numbers, float).reshape(-1, 4).T
    return Served({name: pages[name] for name in histories}, pages.get("new", {}), predicted)


def _exported(events: list[Event], now: datetime) -> str:
    """An import is one write, where `record` would wait for the disk at every event."""
    keys = "item_id", "action", "rating"
    rows = [{key: getattr(e, key) for key in keys} | {"time": (e.time or now).isoformat()} for e in events]
    return json.dumps({"format": "tacitrec history", "version": 1, "events": rows})


def may_repeat(bundle: Bundle, split: Split) -> bool:
    """Whether the pages of this test may hold items of the history."""
    return split.timed and bundle.repeat_after_days is not None
