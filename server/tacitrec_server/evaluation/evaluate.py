"""Split the events, train on one part, and measure the SDK on the other, beside the baselines."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise

import numpy as np

from tacitrec import Bundle
from tacitrec_server.card import trained_on
from tacitrec_server.config import Config
from tacitrec_server.contributors import leave_out
from tacitrec_server.data.events import Events
from tacitrec_server.errors import InputError
from tacitrec_server.evaluation import metrics, truth
from tacitrec_server.evaluation.baselines import Ease, tuned_ease
from tacitrec_server.evaluation.devices import ADAPTIVE, all_items, as_bundle, run_devices
from tacitrec_server.evaluation.estimates import ratio
from tacitrec_server.evaluation.results import (
    EASE,
    HISTORIES,
    ITEM_AVERAGE,
    MODEL,
    POPULARITY,
    Evaluation,
    Pages,
    Predictions,
    Shown,
    Uncertainty,
)
from tacitrec_server.evaluation.splits import MIN_TEST_USERS, Split, by_time, by_user, moment
from tacitrec_server.scorers.head import UNSEEN
from tacitrec_server.terminal import Progress, quiet
from tacitrec_server.training import Dataset, train
from tacitrec_shared.arrays import Ints
from tacitrec_shared.format.contents import Contents

TrainFunction = Callable[[Dataset, Config, Progress], Contents]
BLOCKS = MIN_TEST_USERS
MOST_K = 100
SUPPORT_STEPS = (20, 100, 500)
MOST_SHOWN = 10


@dataclass(frozen=True)
class Protocol:
    """`since` puts the cut of a split by time. `seed` is apart from training's, so that a change of that one
    leaves the test as it was."""

    split: str = "user"
    test_share: float = 0.2
    since: datetime | None = None
    max_users: int = 1000
    k: int = 10
    seed: int = 0

    def __post_init__(self) -> None:
        if self.split not in ("user", "time") or (self.since and self.split != "time"):
            raise ValueError("the split is by 'user' or by 'time', and --since needs --split time")
        if not 0 < self.test_share < 1:
            raise ValueError(f"--test-share must lie between 0 and 1, not {self.test_share}")
        if self.max_users < MIN_TEST_USERS:
            raise ValueError(f"--max-users must be at least {MIN_TEST_USERS}, not {self.max_users}")
        if not 1 <= self.k <= MOST_K:
            raise ValueError(f"-k must be from 1 to {MOST_K}, not {self.k}")
        if self.seed < 0:
            raise ValueError(f"--split-seed must not be negative, and is {self.seed}")


def evaluate(
    data: Dataset,
    config: Config | None = None,
    protocol: Protocol | None = None,
    progress: Progress = quiet,
    trainer: TrainFunction = train,
) -> Evaluation:
    """Train with these settings on one part of the events, and measure on the other."""
    config = config or Config()
    holdout = Holdout(consenting(data), protocol or Protocol(), config.min_support, progress)
    progress(f"Training on {len(holdout.split.training.user_ids):,} users")
    contents = trainer(replace(data, events=holdout.split.training, forget=None), config, progress)
    return holdout.measure(as_bundle(contents))


def evaluate_bundles(
    bundles: Sequence[Bundle],
    data: Dataset,
    config: Config | None = None,
    protocol: Protocol | None = None,
    progress: Progress = quiet,
) -> list[Evaluation]:
    """Measure bundles that exist, on the same cases. None of them may have trained on the hidden events.

    A bundle names nobody, so only the plainest mistake can be caught: giving its very training file.
    """
    events = consenting(data)
    for bundle in bundles:
        if (kind := bundle.card.get("feedback", events.feedback.kind)) != events.feedback.kind:
            raise InputError(
                f"bundle {bundle.id} learned from {kind}, and these events are read as {events.feedback.kind}"
            )
        if trained_on(bundle.card, events):
            raise InputError(
                f"bundle {bundle.id} seems to have trained on these very events, which would flatter it. "
                "Give it a file of users that it has not seen, or a later export with --split time"
            )
    holdout = Holdout(
        events, protocol or Protocol(), (config or Config()).min_support, progress, trains=False
    )
    return [holdout.measure(bundle) for bundle in bundles]


def consenting(data: Dataset) -> Events:
    """Someone who is to be forgotten is not tested on either."""
    return leave_out(data.events, data.forget)[0]


class Holdout:
    """A split and its baselines, on which any number of bundles can be measured.

    Without `trains`, the bundles come from elsewhere. A split by user then tests on everyone, and so has
    nobody to fit the baselines on.
    """

    def __init__(
        self, events: Events, protocol: Protocol, min_support: int, progress: Progress, trains: bool = True
    ) -> None:
        rng, share, most = np.random.default_rng(protocol.seed), protocol.test_share, protocol.max_users
        if protocol.split == "user":
            self.split = by_user(events, share, most, rng, trains)
        else:
            cut = protocol.since.timestamp() if protocol.since else None
            self.split = by_time(events, share, most, rng, cut)
        known = self.split.known
        if (raters := int(known.per_item().max())) < min_support:
            raise InputError(
                f"too little data to evaluate: an item needs {min_support} raters to be learned "
                f"(--min-support), and the most rated has {raters}"
            )
        self._protocol, self._min_support, self._progress = protocol, min_support, progress
        self._targets = truth.targets_of(self.split, min_support, rng)
        self._panel = truth.second_panel(known, min_support, rng)
        self._ease = None
        if len(self.split.training):
            progress("Tuning EASE on the training users")
            self._ease = tuned_ease(known, protocol.k, rng)

    def measure(self, bundle: Bundle) -> Evaluation:
        split, targets, k = self.split, self._targets, self._protocol.k
        item_ids = all_items(split.events, bundle)
        pages, predicted = run_devices(bundle, split, targets, k, self._progress)
        predictions = [
            Predictions(MODEL, name, metrics.prediction_figures(targets, predicted[name]))
            for name in predicted
        ]
        if self._ease:
            pages = {**pages, **_baseline_pages(split, self._ease, k)}
            usual = truth.item_averages(split.training, targets, self._min_support)
            predictions.append(Predictions(ITEM_AVERAGE, "0", metrics.prediction_figures(targets, usual)))
        return Evaluation(
            bundle.id,
            k,
            self._protocol.split,
            split.fingerprint(),
            len(split.training.user_ids),
            len(split.cases),
            list(self._notes()),
            self._judged(pages, len(item_ids)),
            predictions,
            list(self._uncertainty(predicted)),
            _most_shown(pages[ADAPTIVE, "all"], item_ids, bundle),
        )

    def _judged(self, pages: Mapping[tuple[str, str], Ints], items: int) -> list[Pages]:
        known, wanted = self.split.known, truth.hidden_likes(self.split)
        likes, padding = np.array([len(each) for each in wanted]), (0, items - len(known.item_ids))
        approvals = np.pad(truth.approvals(known, self._panel), padding) if len(self._panel) else None
        counts = metrics.ItemCounts(np.pad(known.per_item(), padding), approvals)
        hits = {key: truth.hits(rows, wanted) for key, rows in pages.items()}
        gains = {key: metrics.ndcg(found, likes)[likes > 0] for key, found in hits.items()}
        rows = []
        for key in pages:
            against = ratio(gains[key], gains[EASE, key[1]]) if self._ease else None
            figures = metrics.page_figures(pages[key], hits[key], likes, counts)
            blocks = [round(float(block.mean()), 6) for block in np.array_split(gains[key], BLOCKS)]
            rows.append(Pages(*key, {**figures, "ndcg_over_ease": against and against.within(0)}, blocks))
        return rows

    def _uncertainty(self, predicted: Mapping[str, metrics.Predicted]) -> Iterator[Uncertainty]:
        targets, least = self._targets, self._min_support
        support = self.split.known.per_item()[targets.item]
        for low, high in pairwise((0, least, *(step for step in SUPPORT_STEPS if step > least), np.inf)):
            band = (support >= low) & (support < high)
            if len(np.unique(targets.case[band])) < 2:
                continue
            for name, answers in predicted.items():
                figures = {
                    "uncertainty": metrics.averaged(targets.case[band], answers.uncertainty[band]),
                    "rating_sd": metrics.averaged(targets.case[band], answers.rating_sd[band]),
                }
                label = f"{low} or more" if high == np.inf else f"{low} to {high - 1}"
                yield Uncertainty(name, label, int(band.sum()), figures)

    def _notes(self) -> Iterator[str]:
        split, ease = self.split, self._ease
        judged = sum(len(items) > 0 for items in truth.hidden_likes(split))
        if split.cut is None:
            yield "Split by user: each test user's device holds a random half of their events."
        else:
            yield f"Split by time: events from {moment(split.cut):%Y-%m-%d %H:%M} UTC on are hidden."
            if split.events.time is not None and (untimed := int(np.isnan(split.events.time).sum())):
                yield f"{untimed:,} events have no time, and take no part."
        yield (
            f"{len(split.training.user_ids):,} training users and {len(split.cases):,} test users, of whom "
            f"{judged:,} have a hidden like. The median whole history has "
            f"{np.median([len(case.given) for case in split.cases]):g} events."
        )
        if ease:
            yield (
                f"EASE models the {len(ease.modelled):,} most rated of {len(ease.row):,} items, from "
                f"{'likes' if ease.likes_only else 'all events'}. Training users chose that, a ridge of "
                f"{ease.ridge:,.0f} and a lean of {ease.lean:g} toward popularity."
            )
        else:
            yield (
                "The bundle's training events are not here, so there are no baselines, and an item's raters "
                "are counted in these events."
            )
        if not split.events.stars:
            yield (
                "No stars, so no RMSE or rating fairness. Probabilities are tested against "
                f"{UNSEEN} sampled unseen items for each hidden event."
            )
        elif len(self._panel):
            yield f"Rating fairness is judged by a second panel of {len(self._panel)} raters."
        else:
            yield "No rating fairness: too few raters have rated enough to make a second panel."


def _baseline_pages(split: Split, ease: Ease, k: int) -> dict[tuple[str, str], Ints]:
    item, liked, pages = split.events.item, split.events.liked, {}
    popular = np.array([metrics.top(ease.popularity, item[case.given], k) for case in split.cases])
    for name in HISTORIES:
        pages[POPULARITY, name] = popular
    for name, length in HISTORIES.items():
        scores = (ease.scores(item[case.given[:length]], liked[case.given[:length]]) for case in split.cases)
        pages[EASE, name] = np.array(
            [metrics.top(each, item[case.given], k) for each, case in zip(scores, split.cases, strict=True)]
        )
    return pages


def _most_shown(pages: Ints, item_ids: list[str], bundle: Bundle) -> list[Shown]:
    items, counts = np.unique(pages[pages >= 0], return_counts=True)
    order = np.argsort(-counts, kind="stable")[:MOST_SHOWN]
    found = ((bundle.item(item_ids[items[place]]), counts[place] / len(pages)) for place in order)
    return [Shown(item.item_id, item.title, float(share)) for item, share in found if item]
