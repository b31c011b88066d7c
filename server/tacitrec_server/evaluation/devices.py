"""Test users' devices: the real SDK, driven through its public names."""

import json
import math
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime

import numpy as np

from tacitrec import Bundle, Event, Ranker, Recommender
from tacitrec_server.data.events import Events
from tacitrec_server.evaluation.metrics import Predicted, Targets
from tacitrec_server.evaluation.results import HISTORIES
from tacitrec_server.evaluation.splits import Split, moment
from tacitrec_server.terminal import Progress
from tacitrec_shared.arrays import Ints
from tacitrec_shared.format.contents import Contents, parse_contents

ADAPTIVE = "adaptive"
BEFORE_ANY_EXPIRY = moment(0)


def as_bundle(contents: Contents) -> Bundle:
    """By way of its bytes, as a device would get it."""
    return Bundle(*parse_contents(contents.to_bytes(), "the trained bundle"))


def history(events: Events, at: Ints, timed: bool = False) -> list[Event]:
    """These events as an app would have recorded them."""
    feedback = events.feedback
    meanings = {action: feedback.of_action(action) for action in feedback.actions}
    action_of = {tuple(np.array(meaning, np.float32).tolist()): name for name, meaning in meanings.items()}
    times = events.time[at] if timed and events.time is not None else np.full(len(at), np.nan)
    columns = (events.item[at], events.level[at], events.weight[at], events.rating[at], times)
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
    bundle: Bundle, split: Split, targets: Targets, k: int, progress: Progress
) -> tuple[Mapping[tuple[str, str], Ints], Mapping[str, Predicted]]:
    """The pages, `(cases, k)`, by mode and history, and the answers by history.

    No page holds any of the user's given items, so that every length of history has the same candidates.
    An item that nobody has touched is numbered `len(split.events.item_ids)` and up.
    """
    events, ranker = split.events, Ranker(bundle)
    # Where the hidden half is random it is no later than the given one, so times would only mislead.
    timed, now = split.cut is not None, BEFORE_ANY_EXPIRY if split.cut is None else moment(split.cut)
    number = {item_id: item for item, item_id in enumerate(all_items(events, bundle))}
    pages = {
        (mode, name): np.full((len(split.cases), k), -1)
        for mode in (*bundle.modes, ADAPTIVE)
        for name in HISTORIES
    }
    predicted = {name: np.empty((len(targets.item), 4)) for name in HISTORIES}
    starts = np.searchsorted(targets.case, np.arange(len(split.cases) + 1))
    with _recommender(bundle, now) as recommender:
        for seed, case in enumerate(split.cases):
            if seed % 200 == 0:
                progress(f"Running the SDK for test user {seed + 1:,} of {len(split.cases):,}")
            given, own = history(events, case.given, timed), slice(starts[seed], starts[seed + 1])
            seen = [event.item_id for event in given]
            wanted = [events.item_ids[item] for item in targets.item[own].tolist()]
            recommender.reset()
            stored = 0
            for name, length in HISTORIES.items():
                held = given[:length][::-1]  # in the order of happening
                if len(held) > stored:
                    stored += recommender.import_history(_exported(held, now))
                for mode in (*bundle.modes, ADAPTIVE):
                    if mode == ADAPTIVE:
                        page = recommender.recommend(k, mode=mode, exclude=seen, seed=seed)
                    else:
                        page = ranker.recommend(held, k, mode=mode, exclude=seen, seed=seed, now=now)
                    pages[mode, name][seed, : len(page)] = [number[item.item_id] for item in page]
                answers = ranker.predict(held, wanted, now=now)
                rows = [(each.probability, each.uncertainty, each.rating, each.rating_sd) for each in answers]
                predicted[name][own] = np.array(rows, float).reshape(-1, 4)
    return pages, {name: Predicted(*columns.T) for name, columns in predicted.items()}


def all_items(events: Events, bundle: Bundle) -> list[str]:
    """The events' items, and then the others in the bundle's catalog."""
    return list(dict.fromkeys([*events.item_ids, *bundle.item_ids]))


@contextmanager
def _recommender(bundle: Bundle, now: datetime) -> Iterator[Recommender]:
    """Its store holds a person's events, so it is encrypted with a key that dies with the process."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Recommender(folder, fallback_bundle=bundle, key=os.urandom(32), clock=lambda: now) as recommender,
    ):
        yield recommender


def _exported(events: Sequence[Event], now: datetime) -> str:
    """An import is one write, where `record` would wait for the disk at every event."""
    rows = [
        {"item_id": e.item_id, "action": e.action, "rating": e.rating, "time": (e.time or now).isoformat()}
        for e in events
    ]
    return json.dumps({"format": "tacitrec history", "version": 1, "events": rows})
