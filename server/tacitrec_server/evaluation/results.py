"""What an evaluation found, and its way to JSON."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from tacitrec_server.evaluation.estimates import Estimate

FORMAT = "tacitrec evaluation 1"
HISTORIES: Mapping[str, int | None] = {"0": 0, "1": 1, "5": 5, "20": 20, "all": None}
POPULARITY, EASE = "baseline: popularity", "baseline: EASE"
MODEL, ITEM_AVERAGE = "model", "baseline: item average"

Figures = Mapping[str, Estimate | None]  # None where the data cannot give the figure


@dataclass(frozen=True)
class Pages:
    """One mode or baseline at one length of history.

    `blocks` has the mean nDCG of equal groups of test users, which lets two evaluations be compared pair by
    pair though neither holds a row for a person.
    """

    ranker: str
    history: str
    figures: Figures
    blocks: Sequence[float]


@dataclass(frozen=True)
class Predictions:
    predictor: str
    history: str
    figures: Figures


@dataclass(frozen=True)
class Uncertainty:
    """Of the predictions, at one length of history, for the items whose raters number `support`."""

    history: str
    support: str
    predictions: int
    figures: Figures


@dataclass(frozen=True)
class Shown:
    """An item, and the share of the default mode's pages that it is on."""

    item_id: str
    title: str
    share: float


@dataclass(frozen=True)
class Evaluation:
    """`split` is "user" or "time", and `cases` the split's fingerprint. `notes` say how it was measured."""

    bundle_id: str
    k: int
    split: str
    cases: str
    training_users: int
    test_users: int
    notes: Sequence[str]
    pages: Sequence[Pages]
    predictions: Sequence[Predictions]
    uncertainty: Sequence[Uncertainty]
    most_shown: Sequence[Shown]

    def page(self, ranker: str, history: str) -> Pages:
        return next(row for row in self.pages if (row.ranker, row.history) == (ranker, history))

    def to_json(self, **more: Any) -> str:
        return json.dumps({"format": FORMAT, **asdict(self), **more}, indent=1, allow_nan=False)
