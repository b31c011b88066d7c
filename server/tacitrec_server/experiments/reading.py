"""What the devices answered. Nothing here needs a key or writes a file."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from tacitrec_server.data.inbox import bit_counts
from tacitrec_server.experiments.estimation import MIN_DEVICES, Estimate, devices_needed, estimate
from tacitrec_server.experiments.wording import (
    TIES,
    find,
    moment,
    needs_in_words,
    privacy_in_words,
    side_in_words,
)
from tacitrec_server.release.index import ReleaseIndex
from tacitrec_server.release.repository import Repository, clock
from tacitrec_shared.format.experiments import Experiment


@dataclass(frozen=True)
class Result:
    """`state` is "running", "answering" while devices send their bits, or "closed"."""

    experiment: Experiment
    state: str
    estimate: Estimate

    @classmethod
    def of(cls, experiment: Experiment, for_a: int, for_b: int, now: datetime | None = None) -> "Result":
        """From the counts of bits."""
        seconds = clock(now).timestamp()
        state = (
            "running" if seconds < experiment.end else "answering" if seconds < experiment.until else "closed"
        )
        return cls(experiment, state, estimate(for_a, for_b, experiment.epsilon))

    @property
    def sides(self) -> tuple[str, str]:
        """In words."""
        return side_in_words(self.experiment.a), side_in_words(self.experiment.b)

    @property
    def schedule(self) -> str:
        """Where it stands, as a sentence or two."""
        end, until = moment(self.experiment.end), moment(self.experiment.until)
        if self.state == "running":
            return f"It runs until {end}. Devices answer only after that, until {until}."
        if self.state == "answering":
            return f"It ended on {end}. Devices answer until {until}, so decide only then."
        return f"It ended on {end}, and devices answered until {until}."

    @property
    def verdict(self) -> str:
        """One sentence."""
        found, final = self.estimate, self.state == "closed"
        if found.winner:
            side = f"{found.winner.upper()} ({self.sides[found.winner == 'b']})"
            return f"Devices prefer {side}." if final else f"So far, devices prefer {side}."
        if not found.devices:
            reason = "no device answered" if final else "no device has answered"
        elif found.devices < MIN_DEVICES:
            reason = f"it takes at least {MIN_DEVICES} devices"
        else:
            reason = "the interval includes 50%, so either side may be the better"
        return f"No verdict{'' if final else ' yet'}: {reason}."

    @property
    def share(self) -> str:
        """The estimate as a sentence, or nothing with no devices."""
        found = self.estimate
        if found.prefer_b is None:
            return ""
        devices = f"{found.devices:,} device{'s' * (found.devices != 1)}"
        return (
            f"From {devices}, an estimated {found.prefer_b:.1%} prefer B "
            f"(95% interval: {found.low:.1%} to {found.high:.1%})."
        )

    @property
    def warnings(self) -> list[str]:
        """Signs that some bits are not from honest devices."""
        fake = "The bits are more one-sided than honest devices could send, so some are likely fake."
        return [fake] if self.estimate.implausible else []

    @property
    def notes(self) -> list[str]:
        """How to read it."""
        epsilon = self.experiment.epsilon
        return [
            needs_in_words(epsilon),
            f"{privacy_in_words(epsilon)} The share is corrected for that.",
            TIES,
        ]

    def to_json(self) -> dict[str, Any]:
        """For `experiment result --json`."""
        experiment, found = self.experiment, self.estimate
        times = {
            name: datetime.fromtimestamp(getattr(experiment, name), UTC).isoformat()
            for name in ("start", "end", "until")
        }
        return {
            "name": experiment.name,
            "a": vars(experiment.a),
            "b": vars(experiment.b),
            "epsilon": experiment.epsilon,
            **times,
            "state": self.state,
            **{name: getattr(found, name) for name in ("devices", "prefer_b", "low", "high", "winner")},
            "verdict": self.verdict,
            "devices_needed": devices_needed(0.55, experiment.epsilon),
            "warnings": self.warnings,
        }


def results(site: Path, inbox: Path | None = None, *, now: datetime | None = None) -> list[Result]:
    """The result of every experiment on the `site` at the time `now`, oldest first.

    The answers come from the collector's `inbox`. Raises InputError if a folder is of another kind.
    """
    return [_result(each, inbox, now) for each in ReleaseIndex(Repository(site)).experiments]


def result(site: Path, inbox: Path, name: str, *, now: datetime | None = None) -> Result:
    """As `results` for this `site`, `inbox` and `now`, but for the one experiment called `name`."""
    return _result(find(ReleaseIndex(Repository(site)).experiments, name), inbox, now)


def _result(experiment: Experiment, inbox: Path | None, now: datetime | None) -> Result:
    for_a, for_b = (0, 0) if inbox is None else bit_counts(inbox, experiment.name)
    return Result.of(experiment, for_a, for_b, now)
