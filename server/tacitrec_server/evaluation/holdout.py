"""Measuring a bundle on a split, beside the tuned baselines."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.random import Generator, default_rng

from tacitrec import MODES, Bundle
from tacitrec_server.console.text import Progress
from tacitrec_server.data.events import Events
from tacitrec_server.errors import InputError
from tacitrec_server.evaluation.devices import Served, may_repeat, run_devices
from tacitrec_server.evaluation.metrics import Gains, page_rows
from tacitrec_server.evaluation.predictions import by_support, item_averages, prediction_figures, targets_of
from tacitrec_server.evaluation.protocol import Protocol
from tacitrec_server.evaluation.results import (
    BASELINE,
    BUY_AGAIN,
    OFF,
    WHOLE,
    Evaluation,
    Pages,
    Predictions,
    Shown,
)
from tacitrec_server.evaluation.splits import Split, by_last_visit, by_time, by_user
from tacitrec_server.evaluation.tuning import baseline_pages
from tacitrec_server.evaluation.verdict import verdict
from tacitrec_server.quality.objectivity import objectivity
from tacitrec_server.training.head import UNSEEN
from tacitrec_shared.arrays import Floats, Ints

TUNING_USERS = 1000  # These are enough to tell settings apart that differ by a few percent.
TUNING_SHARE = 0.2  # This is of the training users, or at most of the training rows.
MOST_SHOWN = 10


def divide(events: Events, protocol: Protocol, trains: bool = True) -> Split:
    """Without `trains`, a split by user tests on everyone. Raises InputError if there is too little data."""
    share, most, kind, since = protocol.test_share, protocol.max_users, protocol.split, protocol.since
    if kind == "last":
        return by_last_visit(events, most, default_rng(protocol.seed))
    if kind == "time" or since:
        return by_time(events, share, most, default_rng(protocol.seed), since.timestamp() if since else None)
    why = ""
    if kind == "auto" and trains and events.time is not None:
        with suppress(InputError):
            return by_time(events, share, most, default_rng(protocol.seed), None)
        why = " Too few users come back late in the log to test by time."
    split = by_user(events, share, most, default_rng(protocol.seed), trains)
    return replace(split, told=split.told + why)


def measure(
    split: Split, protocol: Protocol, bundle: Bundle, off: Bundle | None, progress: Progress
) -> Evaluation:
    """Judge the `bundle` beside the baselines, and beside `off`, which is its twin with privacy off."""
    rng, repeats = default_rng([protocol.seed, 1]), may_repeat(bundle, split)
    catalog = np.flatnonzero([bundle.item(item_id) is not None for item_id in split.events.item_ids])
    targets = targets_of(split, catalog, rng)
    progress(f"Running the SDK for {len(split.cases):,} test cases")
    served = run_devices(bundle, split, targets, protocol.k, protocol.histories, protocol.omit)
    default = next(iter(served.pages[WHOLE]))
    predicted = {("model", history): each for history, each in served.predicted.items()}
    if off:
        omit = {*MODES, *protocol.omit} - {"accurate"}
        twin = run_devices(off, split, targets, protocol.k, [WHOLE], omit)
        served.pages[WHOLE] |= {OFF + mode: pages for mode, pages in twin.pages[WHOLE].items()}
        served.new_pages.update({OFF + mode: pages for mode, pages in twin.new_pages.items()})
        predicted[OFF + "model", WHOLE] = twin.predicted[WHOLE]
    tuned = "The bundle's training events are not here, so there are no baselines."
    if len(split.training):
        gap = bundle.repeat_after_days if repeats else None
        tuned = _add_baselines(served, split, protocol, gap, progress)
        predicted[BASELINE + "item average", "0"] = item_averages(split.training, targets, len(catalog))

    approvals, rows, gains = _approvals(split.known, rng), list[Pages](), {}
    for history, pages in served.pages.items():
        # Buy-again always repeats, so it is a rival only where the bundle may repeat too.
        rivals = {name: each for name, each in pages.items() if repeats or name != BUY_AGAIN}
        fresh = (served.new_pages if history == WHOLE else {}) if repeats else rivals
        gains[history] = Gains.of(split, rivals, "every"), Gains.of(split, fresh, "new")
        rows += page_rows(split, history, pages, *gains[history], approvals)
    every, new = gains[WHOLE]
    ship, said = verdict(every, new if repeats else None, default, 0 if repeats else split.repeat_share)
    return Evaluation(
        bundle.id,
        protocol.k,
        split.kind,
        split.fingerprint(),
        len(split.training.user_ids),
        int(split.owner[-1]) + 1,
        [*_notes(split), tuned],
        rows,
        [Predictions(*key, prediction_figures(targets, each)) for key, each in predicted.items()],
        list(by_support(targets, served.predicted, split.known.per_item())),
        _most_shown(served.pages[WHOLE][default], split.events, bundle),
        default,
        ship,
        said,
        len(split.cases) if split.timed else None,
        split.repeat_share,
    )


def _add_baselines(
    served: Served, split: Split, protocol: Protocol, gap: float | None, progress: Progress
) -> str:
    """Put their pages beside the bundle's, and say how they were tuned. Items repeat after `gap` days."""
    validation = _validation(split, default_rng([protocol.seed, 2]))
    chosen = baseline_pages(served.pages, split, validation, protocol, gap, progress)
    if gap is not None:
        protocol = replace(protocol, omit=[*protocol.omit, "buy-again"])
        baseline_pages({WHOLE: served.new_pages}, split, validation, protocol, None, progress)
    if validation is None:
        return "The baselines have too little data to be tuned."
    listed = (
        f"{name}: {', '.join(f'{k} {v}' for k, v in each.items())}" for name, each in chosen.items() if each
    )
    return f"The baselines were tuned on the training events ({'; '.join(listed).replace(BASELINE, '')})."


def _validation(split: Split, rng: Generator) -> Split | None:
    """A similar split that hides nothing of the test's, or None where there is too little data for one."""
    with suppress(InputError):
        if split.kind == "last":
            return by_last_visit(split.events, TUNING_USERS, rng, validation=True)
        if split.kind == "user":
            return by_user(split.training, TUNING_SHARE, TUNING_USERS, rng)
        # Its future is as long as the test's, since how fast to forget depends on how stale the model gets.
        share = min(len(split.rows) / len(split.training.log) - 1, TUNING_SHARE)
        return by_time(split.training, share, TUNING_USERS, rng, None)
    return None


def _approvals(events: Events, rng: Generator) -> "Floats | None":
    """Each item's likes from a second panel: the most objective raters once the first panel is set aside."""
    if not events.stars:
        return None
    ratings, votes = events.take(~np.isnan(events.rating)), np.ones(len(events.user_ids))
    votes[objectivity(ratings, votes, rng).panel] = 0
    panel = objectivity(ratings, votes, rng).panel
    return events.per_item(events.liked & np.isin(events.user, panel)) if len(panel) else None


def _notes(split: Split) -> Iterator[str]:
    yield split.told
    users, median = len(split.training.user_ids), np.median([len(case.given) for case in split.cases])
    yield f"{users:,} users train, and {split.owner[-1] + 1:,} are tested in {len(split.cases):,} cases."
    yield f"The median history has {median:g} events."
    if not split.events.stars:
        yield f"With no stars, each hidden event is predicted beside {UNSEEN} sampled unseen items."


def _most_shown(pages: Ints, events: Events, bundle: Bundle) -> list[Shown]:
    items, counts = np.unique(pages[pages >= 0], return_counts=True)
    order = np.argsort(-counts, kind="stable")[:MOST_SHOWN]
    found = ((bundle.item(events.item_ids[items[place]]), counts[place] / len(pages)) for place in order)
    return [Shown(item.item_id, item.title, float(share)) for item, share in found if item]
