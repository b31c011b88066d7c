"""A signed experiment, as a device sees it. docs/spec/experiments.md is its specification."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from tacitrec_shared.format.archive import DAMAGE
from tacitrec_shared.format.settings import Reranking
from tacitrec_shared.format.site import CANDIDATE, ReleaseEntry

EXPERIMENTS_FIELD = "x-tacitrec-experiments"  # in the signed targets metadata, oldest first
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
MIN_EPSILON, MAX_EPSILON = 0.1, 10.0
_SHARES = ("quality", "long_tail", "variety")
_UNIT = 1000  # TUF's canonical JSON has no fractions


@dataclass(frozen=True)
class Side:
    """One way to make a page: `mode`, with `reranking` overriding the bundle's settings.

    `bundle_id` names a candidate bundle, and None is whichever release the device has. Settings are rounded
    to thousandths. Raises ValueError.
    """

    mode: str
    reranking: Mapping[str, Any] = field(default_factory=dict)
    bundle_id: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.mode, str):
            raise ValueError(f"a mode is a name, not {self.mode!r}")
        if self.bundle_id is not None and not re.fullmatch(r"[0-9a-f]+", self.bundle_id):
            raise ValueError("a candidate has a malformed bundle id")
        if unknown := sorted(set(self.reranking) - {*_SHARES, "caps"}):
            raise ValueError(f"there is no setting {unknown[0]!r}. There are {', '.join(_SHARES)} and caps")
        checked = vars(Reranking(**self.reranking))
        kept = {name: checked[name] if name == "caps" else round(checked[name], 3) for name in self.reranking}
        object.__setattr__(self, "reranking", kept)

    def to_json(self) -> dict[str, Any]:
        """As it is signed."""
        settings = {
            name: round(value * _UNIT) if name in _SHARES else value for name, value in self.reranking.items()
        }
        return {"mode": self.mode, "reranking": settings, "bundle_id": self.bundle_id}

    @classmethod
    def from_json(cls, data: Any) -> "Side":
        """Read signed `data`. Raises ValueError, TypeError or KeyError, also for a field of a later version.

        To pass over one would be to judge another side than the operator meant.
        """
        settings = {
            name: value / _UNIT if name in _SHARES else value for name, value in data["reranking"].items()
        }
        return cls(**{**data, "reranking": settings})


@dataclass(frozen=True)
class Experiment:
    """Devices multileave `a` and `b` from `start` to `end`, and send their bit from then to `until`.

    Times are in seconds since 1970. A site never reuses a `name`, but it may bring `end` and `until` forward.
    `epsilon` is rounded to thousandths. Raises ValueError for a field that is out of range.
    """

    name: str
    a: Side
    b: Side
    start: int
    end: int
    until: int
    epsilon: float

    def __post_init__(self) -> None:
        if not NAME.fullmatch(self.name):
            raise ValueError(
                "an experiment's name has up to 64 letters, digits, dots, hyphens and underscores, in ASCII, "
                f"and starts with a letter or a digit: {self.name[:80]!r} does not fit"
            )
        if not MIN_EPSILON <= self.epsilon <= MAX_EPSILON:
            raise ValueError(f"epsilon must be from {MIN_EPSILON:g} to {MAX_EPSILON:g}, not {self.epsilon:g}")
        if not 0 <= self.start <= self.end <= self.until < 2**35:
            raise ValueError("an experiment's times are out of order")
        if self.a.bundle_id is not None:
            raise ValueError("only side b may be a candidate")
        object.__setattr__(self, "epsilon", round(self.epsilon, 3))

    def is_running(self, now: float) -> bool:
        """Whether devices multileave its sides."""
        return self.start <= now < self.end

    def takes_bits(self, now: float) -> bool:
        """Whether a device that took part should send its bit."""
        return self.end <= now < self.until

    def ended(self, now: int) -> "Experiment":
        """Stopped at `now`, unless it had ended by then. Devices have as long as before to send their bit."""
        end = min(max(now, self.start), self.end)
        return replace(self, end=end, until=end + self.until - self.end)

    def candidate(self, entries: Sequence[ReleaseEntry]) -> ReleaseEntry | None:
        """The entry that names the files of side b's bundle, if it has one and the site still lists it."""
        wanted = CANDIDATE, self.b.bundle_id
        return next((entry for entry in entries if (entry.number, entry.bundle_id) == wanted), None)

    def to_json(self) -> dict[str, Any]:
        """As it is signed."""
        fields = {**vars(self), "a": self.a.to_json(), "b": self.b.to_json()}
        fields["milli_epsilon"] = round(fields.pop("epsilon") * _UNIT)
        return fields

    @classmethod
    def from_json(cls, data: Any) -> "Experiment":
        """Raises ValueError, TypeError or KeyError. Fields that a later version adds are ignored."""
        sides = Side.from_json(data["a"]), Side.from_json(data["b"])
        start, end, until = (int(data[name]) for name in ("start", "end", "until"))
        return cls(data["name"], *sides, start, end, until, int(data["milli_epsilon"]) / _UNIT)


def experiments_of(fields: Mapping[str, Any]) -> list[Experiment]:
    """From the targets metadata's own fields. One that this version cannot read is left out."""
    listed, found = fields.get(EXPERIMENTS_FIELD), []
    for data in listed if isinstance(listed, list) else ():
        with suppress(*DAMAGE):
            found.append(Experiment.from_json(data))
    return found


def truth_chance(epsilon: float) -> float:
    """How often randomized response tells the truth: e^ε / (1 + e^ε), which is 88% at ε = 2."""
    return 1 / (1 + math.exp(-epsilon))


def randomized_response(lead_of_b: float, epsilon: float, coin: float, flip: float) -> int:
    """The bit to send, where 1 stands for side b. `lead_of_b` is b's credit less a's.

    `coin` and `flip` are independent, secret and uniform from 0 up to 1. `coin` settles a tie, so a device
    with no clicks sends a fair bit. Draw them once for an experiment: a second answer would spend ε again.
    """
    prefers_b = lead_of_b > 0 if lead_of_b else coin < 0.5
    return int(prefers_b == (flip < truth_chance(epsilon)))
