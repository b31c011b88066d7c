"""What every kind of scorer takes and gives. Modes, reasons, variety, `ask` and `discover` use only this."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple, TypeAlias

import numpy as np

from tacitrec_shared.arrays import Array, Floats, Ints, Mask

if TYPE_CHECKING:
    from tacitrec_shared.format.contents import Contents

Session: TypeAlias = Callable[[str, Mapping[str, Array]], Floats]  # runs model.onnx: an output, from a feed
SCORERS: dict[str, type["Scorer"]] = {}
# An item's relevance to anyone at all is most of its relevance to a fan of any one item. `similarity` takes
# this much of it away: all of it would leave the obscure on top.
POPULARITY_DISCOUNT = 0.6


class History(NamedTuple):
    """What a user did, up to `now`. Times are in seconds since 1970, and NaN where there is none.

    There is an *entry* for each item. `rows` (-1 outside the catalog), `levels`, `weights`, `rated` and
    `times` are `(entries,)`: the opinion that stands, as `Feedback` defines it, and the item's latest time.
    `remembered` has the tags of the entries outside the catalog. The `event_` arrays are `(events,)`, in the
    order of recording and with every repeat: each event's entry, its weight if it is a like or else 0, and
    its time.
    """

    rows: Ints
    levels: Floats
    weights: Floats
    rated: Mask
    times: Floats
    remembered: Mapping[int, Sequence[str]]
    event_entries: Ints
    event_weights: Floats
    event_times: Floats
    now: float

    @classmethod
    def empty(cls) -> "History":
        rows, numbers = np.empty(0, np.intp), np.empty(0, np.float32)
        return cls(rows, numbers, numbers, np.empty(0, bool), numbers, {}, rows, numbers, numbers, -math.inf)

    def of(self, entries: Ints) -> "History":
        """Only these entries, which are in rising order, and their events."""
        number = np.full(len(self.rows), -1)
        number[entries] = np.arange(len(entries))
        events = (number[self.event_entries] >= 0).nonzero()[0]
        return self._replace(
            rows=self.rows[entries],
            levels=self.levels[entries],
            weights=self.weights[entries],
            rated=self.rated[entries],
            times=self.times[entries],
            remembered={number.item(n): tags for n, tags in self.remembered.items() if number[n] >= 0},
            event_entries=number[self.event_entries[events]],
            event_weights=self.event_weights[events],
            event_times=self.event_times[events],
        )


class Cause(NamedTuple):
    """Why an item scores well: a `Reason`'s kind, and the history entry behind it, if one is."""

    kind: str
    entry: int | None = None


class Scorer(ABC):
    """One bundle's model, the same for every user. `session` runs its ONNX graph, in place of numpy.

    A subclass that sets `kind` is registered under it, which is the name that manifests give it.
    """

    kind: ClassVar[str]
    summary: ClassVar[str]  # for the model card
    personal: ClassVar[bool] = True  # whether its own relevance is worth a mode

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            SCORERS[cls.kind] = cls

    def __init__(self, contents: "Contents", session: Session | None = None) -> None:
        self.contents, self.session = contents, session

    @classmethod
    def shapes(cls, contents: "Contents") -> dict[str, tuple[int, ...]]:
        """The tables that this kind needs. Raises ValueError or KeyError for contents that it cannot run."""
        return {}

    @abstractmethod
    def profile(self, history: History) -> "Profile":
        """What the model makes of this history."""

    @abstractmethod
    def likeness(self, rows: Ints, others: Ints) -> Floats:
        """How alike items are, from -1 to 1, `(rows, others)`. It is quickest if `rows` are the fewer."""

    @cached_property
    def baseline(self) -> Floats:
        """Relevance to an empty history, `(items,)`."""
        return self.profile(History.empty()).relevance


class Profile(ABC):
    """A scorer's answers for one history, each worked out when first asked for."""

    def __init__(self, scorer: Scorer, history: History) -> None:
        self.scorer, self.history = scorer, history
        self.upcoming: Sequence[int] = ()  # rows whose causes will be asked for, and cost little more at once
        self._causes: dict[int, Cause | None] = {}

    @property
    @abstractmethod
    def relevance(self) -> Floats:
        """`(items,)`, in log-odds. Not to be written to."""

    @property
    @abstractmethod
    def personalized(self) -> bool:
        """Whether the history moved `relevance`."""

    @abstractmethod
    def causes(self, rows: Ints) -> list[Cause | None]:
        """What lifted each of these items, where one thing clearly did."""

    def cause(self, row: int) -> Cause | None:
        """One of `causes`."""
        if row not in self._causes:
            rows = list({row, *self.upcoming}.difference(self._causes, [-1]))
            self._causes.update(zip(rows, self.causes(np.array(rows, np.intp)), strict=True))
        return self._causes[row]

    def calibrated(self, blocked: Mask) -> Floats:
        """Relevance that follows how mainstream the user is. It need not be right for what is `blocked`."""
        return self.relevance

    def similarity(self) -> Floats:
        """For a history of one like: how like that item each one is, `(items,)`."""
        return self.relevance - POPULARITY_DISCOUNT * self.scorer.baseline

    def predict(self, rows: Ints) -> Floats:
        """Log-odds of liking, the expected level and its log standard deviation, `(rows, 3)`.

        A row is -1 for an item outside the catalog. With nothing learned, the answer is a coin toss and a
        level that is uniform on [0, 1], whose variance is 1/12.
        """
        return np.tile([0, 0.5, -math.log(12) / 2], (len(rows), 1))
