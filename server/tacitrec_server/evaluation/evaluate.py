"""Split the events, train on one part, and measure the SDK on the other."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from tacitrec import Bundle
from tacitrec_server.config import Config
from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.data.events import Events
from tacitrec_server.errors import InputError
from tacitrec_server.evaluation.devices import as_bundle
from tacitrec_server.evaluation.holdout import divide, measure
from tacitrec_server.evaluation.protocol import Protocol as Protocol
from tacitrec_server.evaluation.results import Evaluation
from tacitrec_server.training import Dataset, train
from tacitrec_server.training.dataset import leave_out
from tacitrec_shared.format.contents import Contents

TrainFunction = Callable[[Dataset, Config, Progress], Contents]


def evaluate(
    data: Dataset,
    config: Config | None = None,
    protocol: Protocol | None = None,
    progress: Progress = quiet,
    trainer: TrainFunction = train,
) -> Evaluation:
    """Train on one part of the events, and measure on the other. Raises InputError if there are too few.

    Args:
        data: The events and the catalog.
        config: The settings. If they are private, a second bundle is trained with privacy off, to compare.
        protocol: How to split and what to measure.
        progress: A function called with each step and warning, as text.
        trainer: Another way of training, to measure in place of `train`.
    """
    config, protocol = config or Config(), protocol or Protocol()
    split = divide(_events(data, data.catalog.ids if data.catalog else ()), protocol)
    data, off = replace(data, events=split.training, forget=None), None
    bundle = as_bundle(trainer(data, config, progress))
    if config.guarantee and "off" not in protocol.omit:
        progress("Training again with privacy off, to show what the guarantee costs")
        off = as_bundle(trainer(data, replace(config, epsilon="off"), quiet))
    return measure(split, protocol, bundle, off, progress)


def evaluate_bundles(
    bundles: Sequence[Bundle], data: Dataset, protocol: Protocol, progress: Progress = quiet
) -> list[Evaluation]:
    """Measure `bundles` that exist, on the same cases. None of them may have trained on the hidden events.

    A bundle names nobody, so only the plainest mistake can be caught: the very training file of one with
    privacy off. Raises InputError for that, for another kind of feedback, and if there is too little data.
    """
    events = _events(data, (item_id for bundle in bundles for item_id in bundle.item_ids))
    split, users = divide(events, protocol, trains=False), len(events.user_ids)
    for bundle in bundles:
        contents, card = bundle._contents, bundle.card
        if contents.learned and contents.feedback.kind != events.feedback.kind:
            raise InputError(
                f"bundle {bundle.id} learned from {contents.feedback.kind}, and these events are read as "
                f"{events.feedback.kind}"
            )
        # Training may have left out a few accounts as rings, and each item that it learned had enough raters.
        rows = contents.catalog.rows_of(events.item_ids)
        fewest = events.per_item()[(rows >= 0) & (rows < contents.learned)].min(initial=users)
        alike = not split.timed and card.get("contributors") in range(users - users // 30, users + 1)
        if alike and fewest >= card.get("min_support", 0):
            raise InputError(
                f"bundle {bundle.id} seems to have trained on these very events, which would flatter it. "
                "Give it a file of users that it has not seen, or a later export with --split time"
            )
    return [measure(split, protocol, bundle, None, progress) for bundle in bundles]


def _events(data: Dataset, catalog: Iterable[str]) -> Events:
    """Someone who is to be forgotten is not tested on either. Items that nobody had get a number too."""
    events = leave_out(data.whole_events(), data.forget)
    return replace(events, item_ids=list(dict.fromkeys([*events.item_ids, *catalog])))
