"""A release as an attacker can use it: through the SDK's public names."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tacitrec import Ranker
from tacitrec_server.config import Config
from tacitrec_server.data.events import Events
from tacitrec_server.evaluation.devices import BEFORE_ANY_EXPIRY, as_bundle, history
from tacitrec_server.terminal import Progress
from tacitrec_server.training import Dataset, train
from tacitrec_shared.arrays import Floats, Ints

Scores = Callable[[Events, Ints], Floats]  # from some of these events, as a history, to a score for each item


@dataclass(frozen=True, eq=False)
class Shadow:
    """Items are numbered as in the training events. `popularity`, `(items,)`, is 0 where none is published.

    `voters` is the number of people that it is a share of, as near as the model card tells.
    """

    scores: Scores
    popularity: Floats
    voters: int


TrainShadow = Callable[[Dataset, Config, Progress], Shadow]


def train_shadow(data: Dataset, config: Config, progress: Progress) -> Shadow:
    bundle = as_bundle(train(data, config, progress))
    ranker, row_of = Ranker(bundle), {item_id: row for row, item_id in enumerate(bundle.item_ids)}
    rows = np.array([row_of[item_id] for item_id in data.events.item_ids])

    def scores(events: Events, at: Ints) -> Floats:
        return np.take(ranker.scores(history(events, at), now=BEFORE_ANY_EXPIRY), rows)

    popularity = [item.popularity if item else 0.0 for item in map(bundle.item, data.events.item_ids)]
    voters = bundle.card["contributors"] - bundle.card.get("raters_sharing_a_vote", 0)
    return Shadow(scores, np.array(popularity), voters)
