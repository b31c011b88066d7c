"""What an evaluation found, and its way to JSON."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from tacitrec_server.evaluation.estimates import Estimate

FORMAT = "tacitrec evaluation 1"
WHOLE = "all"
HISTORIES: Mapping[str, int | None] = {"0": 0, "1": 1, "5": 5, "20": 20, WHOLE: None}
# A row of the results is a mode of the bundle, or has one of these prefixes.
BASELINE, OFF = "baseline: ", "off: "
POPULARITY, TRENDING, BUY_AGAIN, NEXT_ITEM, EASE, ALS, BLEND = (
    BASELINE + name for name in ("popularity", "trending", "buy-again", "next-item", "EASE", "ALS", "blend")
)
BASELINE_SUMMARIES = {
    POPULARITY: "What the most people liked. It is the same for everyone.",
    TRENDING: "What the most people liked just before training ended. It is the same for everyone.",
    BUY_AGAIN: "What this user has had most often and most lately. It repeats even where the bundle may not.",
    NEXT_ITEM: "What others went on to after this user's latest items.",
    EASE: "What others liked along with this user's items, by a linear model of the 4,000 most rated.",
    ALS: "The classic matrix factorization for clicks and purchases.",
    BLEND: "A weighted sum of the other baselines.",
}

Figures = Mapping[str, Estimate | None]  # A figure is None where the data cannot give it.


def short_name(ranker: str) -> str:
    """A mode or baseline as `--omit` takes it."""
    return ranker.removeprefix(BASELINE).lower()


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
    """One predictor at one length of history."""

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
    """`split` is "user", "time" or "last", and `cases` its fingerprint. `notes` say how it was measured.

    `default_mode` is what `Recommender.recommend()` gives, and `verdict` says why to `ship` that or another.
    `repeat_share` is the share of the hidden likes that were already in the history.
    """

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
    default_mode: str = "adaptive"
    ship: str = "adaptive"
    verdict: Sequence[str] = ()
    test_visits: int | None = None
    repeat_share: float = 0.0

    def page(self, ranker: str, history: str) -> Pages:
        """A row such as `("accurate", "5")` or `("off: accurate", "all")`. Raises KeyError for any other."""
        return {(row.ranker, row.history): row for row in self.pages}[ranker, history]

    @property
    def histories(self) -> list[str]:
        """The lengths of history that were measured."""
        return list(dict.fromkeys(row.history for row in self.pages))

    def to_json(self, **more: Any) -> str:
        """The whole evaluation, with `more` as further keys."""
        return json.dumps({"format": FORMAT, **asdict(self), **more}, indent=1, allow_nan=False)
