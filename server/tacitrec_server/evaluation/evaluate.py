"""Split the events, train on one part, and measure the SDK on the other, beside the baselines."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from tacitrec import Bundle
from tacitrec_server.config import Config
from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.data.events import Events
from tacitrec_server.errors import InputError
from tacitrec_server.evaluation.devices import as_bundle
from tacitrec_server.evaluation.holdout import Holdout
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
    """Train with these settings on one part of the events, and measure on the other.

    Raises `InputError` if there is too little data for the split.
    """
    config = config or Config()
    holdout = Holdout(consenting(data), protocol or Protocol(), config, progress)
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
    Raises `InputError` for that, for another kind of feedback, and if there is too little data.
    """
    events = consenting(data)
    for bundle in bundles:
        if (kind := bundle.card.get("feedback", events.feedback.kind)) != events.feedback.kind:
            raise InputError(
                f"bundle {bundle.id} learned from {kind}, and these events are read as {events.feedback.kind}"
            )
    holdout = Holdout(events, protocol or Protocol(), config or Config(), progress, trains=False)
    return [holdout.measure(bundle) for bundle in bundles]


def consenting(data: Dataset) -> Events:
    """Someone who is to be forgotten is not tested on either."""
    return leave_out(data.events, data.forget)
