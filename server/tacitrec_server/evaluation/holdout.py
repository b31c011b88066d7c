"""A split with its truths and baselines, on which any number of bundles can be measured."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise

import numpy as np

from tacitrec import Bundle
from tacitrec_server.config import Config
from tacitrec_server.console.text import Progress
from tacitrec_server.data.events import Events
from tacitrec_server.errors import InputError
from tacitrec_server.evaluation import metrics, notes, truth
from tacitrec_server.evaluation.baselines import BASELINES
from tacitrec_server.evaluation.devices import all_items, run_devices
from tacitrec_server.evaluation.judging import Judge
from tacitrec_server.evaluation.protocol import Protocol
from tacitrec_server.evaluation.results import (
    BLEND,
    BUY_AGAIN,
    ITEM_AVERAGE,
    MODEL,
    WHOLE,
    Evaluation,
    Predictions,
    Shown,
    Uncertainty,
    short_name,
)
from tacitrec_server.evaluation.splits import Split, by_last_visit, by_time, by_user
from tacitrec_server.evaluation.tuning import Settings, Task, baseline_pages
from tacitrec_server.evaluation.verdict import verdict
from tacitrec_shared.arrays import Ints

TUNING_USERS = 1000  # enough to tell settings apart that differ by a few percent
TUNING_SHARE = 0.2  # of the training users, or at most of the training rows
SUPPORT_STEPS = (20, 100, 500)  # raters: the bands in which uncertainty is reported
MOST_SHOWN = 10


class Holdout:
    """Without `trains`, the bundles come from elsewhere. A split by user then tests on everyone, and so has
    nobody to fit the baselines on. Raises `InputError` if there is too little data."""

    def __init__(
        self, events: Events, protocol: Protocol, config: Config, progress: Progress, trains: bool = True
    ) -> None:
        self._protocol, self._min_support, self._progress = protocol, config.min_support, progress
        self._notes: list[str] = []
        self.split = split = self._divide(events, trains)
        if (raters := int(split.known.per_item().max())) < config.min_support:
            raise InputError(
                f"too little data to evaluate: an item needs {config.min_support} raters to be learned "
                f"(--min-support), and the most rated has {raters}"
            )
        rng = np.random.default_rng([protocol.seed, 1])
        self._targets = truth.targets_of(split, config.min_support, rng)
        self._panel = truth.second_panel(split.known, config, rng)
        self._validation = _validation(split, rng)
        self._notes += notes.of_split(split, len(events.log) - len(split.rows) if split.timed else 0)
        self._baselines: dict[tuple[Task, bool], tuple[dict[tuple[str, str], Ints], dict[str, Settings]]] = {}

    def _divide(self, events: Events, trains: bool) -> Split:
        protocol, kind = self._protocol, self._protocol.split
        share, most = protocol.test_share, protocol.max_users
        cut = protocol.since.timestamp() if protocol.since else None
        if kind == "last":
            return by_last_visit(events, most, np.random.default_rng(protocol.seed))
        if kind == "time" or protocol.since:
            return by_time(events, share, most, np.random.default_rng(protocol.seed), cut)
        if kind == "auto" and trains and events.time is not None:
            with suppress(InputError):
                return by_time(events, share, most, np.random.default_rng(protocol.seed), None)
            self._notes.append(
                "The events have times, but too few users come back late in the log to test by time."
            )
        return by_user(events, share, most, np.random.default_rng(protocol.seed), trains)

    def measure(self, bundle: Bundle) -> Evaluation:
        """Run the bundle's devices, and judge them beside the baselines."""
        split, targets, protocol = self.split, self._targets, self._protocol
        gap = bundle.repeat_after_days if split.timed else None
        repeats = gap is not None
        served = run_devices(
            bundle, split, targets, protocol.k, repeats, protocol.histories, protocol.omit, self._progress
        )
        pages, chosen = self._baseline_pages(Task(protocol.k, gap), for_new_items=False)
        new_pages = self._baseline_pages(Task(protocol.k, None), for_new_items=True)[0] if repeats else {}
        apart = () if repeats else (BUY_AGAIN,)
        judge = Judge(split, served.pages | pages, served.new_pages | new_pages, apart)
        wasted = 0.0 if repeats else judge.likes.repeat_share
        ship, said = verdict(
            judge.gains(), judge.gains(new=True) if repeats else None, served.default_mode, wasted
        )
        predictions = [
            Predictions(MODEL, name, metrics.prediction_figures(targets, predicted))
            for name, predicted in served.predicted.items()
        ]
        if len(split.training):
            usual = truth.item_averages(split.training, targets, self._min_support)
            predictions.append(Predictions(ITEM_AVERAGE, "0", metrics.prediction_figures(targets, usual)))
        item_ids, known = all_items(split.events, bundle), split.known
        padding = (0, len(item_ids) - len(known.item_ids))
        approvals = np.pad(truth.approvals(known, self._panel), padding) if len(self._panel) else None
        return Evaluation(
            bundle.id,
            protocol.k,
            split.kind,
            split.fingerprint(),
            len(split.training.user_ids),
            int(split.owner[-1]) + 1,
            [
                *self._notes,
                notes.of_baselines(split, chosen, self._validation is not None),
                notes.of_feedback(split.events.stars, len(self._panel)),
            ],
            judge.rows(metrics.ItemCounts(np.pad(known.per_item(), padding), approvals)),
            predictions,
            list(self._uncertainty(served.predicted)),
            _most_shown(served.pages[served.default_mode, WHOLE], item_ids, bundle),
            default_mode=served.default_mode,
            ship=ship,
            verdict=said,
            test_visits=len(split.cases) if split.timed else None,
            repeat_share=judge.likes.repeat_share,
        )

    def _baseline_pages(
        self, task: Task, for_new_items: bool
    ) -> tuple[dict[tuple[str, str], Ints], dict[str, Settings]]:
        split, protocol = self.split, self._protocol
        if not len(split.training):
            return {}, {}
        if (task, for_new_items) not in self._baselines:
            names = [name for name, each in BASELINES.items() if split.timed or not each.timed] + [BLEND]
            if BUY_AGAIN in names and (for_new_items or not truth.hidden_likes(split).repeat_share):
                names.remove(BUY_AGAIN)
            names = [name for name in names if short_name(name) not in protocol.omit]
            histories = [WHOLE] if for_new_items else protocol.histories
            found = baseline_pages(split, self._validation, task, names, histories, self._progress)
            self._baselines[task, for_new_items] = found
        return self._baselines[task, for_new_items]

    def _uncertainty(self, predicted: Mapping[str, metrics.Predicted]) -> Iterator[Uncertainty]:
        targets, least = self._targets, self._min_support
        support = self.split.known.per_item()[targets.item]
        for low, high in pairwise((0, least, *(step for step in SUPPORT_STEPS if step > least), np.inf)):
            band = (support >= low) & (support < high)
            if len(np.unique(users := targets.user[band])) < 2:
                continue
            for name, answers in predicted.items():
                figures = {
                    "uncertainty": metrics.averaged(users, answers.uncertainty[band]),
                    "rating_sd": metrics.averaged(users, answers.rating_sd[band]),
                }
                label = f"{low} or more" if high == np.inf else f"{low} to {high - 1}"
                yield Uncertainty(name, label, int(band.sum()), figures)


def _validation(split: Split, rng: np.random.Generator) -> Split | None:
    """A like split that hides nothing of the test's. None where there is too little data for one."""
    with suppress(InputError):
        if split.kind == "last":
            return by_last_visit(split.events, TUNING_USERS, rng, validation=True)
        if split.kind == "user":
            return by_user(split.training, TUNING_SHARE, TUNING_USERS, rng)
        # As long a future as the test's, since how fast to forget depends on how stale the model gets.
        share = min(len(split.rows) / len(split.training.log) - 1, TUNING_SHARE)
        return by_time(split.training, share, TUNING_USERS, rng, None)
    return None


def _most_shown(pages: Ints, item_ids: list[str], bundle: Bundle) -> list[Shown]:
    items, counts = np.unique(pages[pages >= 0], return_counts=True)
    order = np.argsort(-counts, kind="stable")[:MOST_SHOWN]
    found = ((bundle.item(item_ids[items[place]]), counts[place] / len(pages)) for place in order)
    return [Shown(item.item_id, item.title, float(share)) for item, share in found if item]
