"""A release as an attacker has it: the SDK's answers, and the figures that it publishes for each item."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tacitrec import Ranker
from tacitrec_server.config import Config
from tacitrec_server.console.text import Progress
from tacitrec_server.data.events import Events
from tacitrec_server.evaluation.devices import BEFORE_ANY_EXPIRY, as_bundle, history
from tacitrec_server.training import Dataset, train
from tacitrec_shared.arrays import Floats, Ints

Scores = Callable[[Events, Ints], Floats]  # It scores every item, with some of the events as the history.
Predict = Callable[[Events, Ints, Ints], Floats]  # It gives a number for some items, from such a history.


@dataclass(frozen=True, eq=False)
class Shadow:
    """Items are numbered as in the training events.

    Attributes:
        scores: The relevance of each item.
        popularity: `(items,)`, which is 0 where none is published.
        predict: Levels where there are stars, and otherwise probabilities.
        readings: Whatever else it says of each item, such as its quality, each `(items,)`.
    """

    scores: Scores
    popularity: Floats
    predict: Predict | None = None
    readings: Sequence[Floats] = ()


TrainShadow = Callable[[Dataset, Config, Progress], Shadow]


def train_shadow(data: Dataset, config: Config, progress: Progress) -> Shadow:
    """Train as `tacitrec train` does. A history has no times, so that none of it has faded."""
    contents = train(data, config, progress)
    ranker, scale = Ranker(as_bundle(contents)), contents.feedback
    rows = contents.catalog.rows_of(data.events.item_ids)

    def scores(events: Events, at: Ints) -> Floats:
        found = ranker.scores(history(events, at), now=BEFORE_ANY_EXPIRY)
        return np.append(found, found.min(initial=0))[rows]  # An item that the catalog lacks comes last.

    def predict(events: Events, at: Ints, items: Ints) -> Floats:
        told = ranker.predict(history(events, at), [events.item_ids[n] for n in items], now=BEFORE_ANY_EXPIRY)
        span = scale.high - scale.low
        return np.array([p.probability if p.rating is None else (p.rating - scale.low) / span for p in told])

    published = contents.popularity, contents.quality, contents.recent
    popularity, *readings = (np.append(each, 0)[rows] for each in published)
    return Shadow(scores, popularity, predict, readings)


def averaged(shadows: Sequence[Shadow]) -> Shadow:
    """The mean of several releases, in which their noise partly cancels."""
    return Shadow(
        lambda events, at: np.mean([each.scores(events, at) for each in shadows], axis=0),
        np.mean([each.popularity for each in shadows], axis=0),
    )
