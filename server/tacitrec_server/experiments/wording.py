"""Experiments in words, for the command and the operator's page."""

from collections.abc import Sequence
from datetime import UTC, datetime

from tacitrec_server.errors import InputError
from tacitrec_server.experiments.estimation import devices_needed
from tacitrec_shared.format.experiments import Experiment, Side, truth_chance

PLANNED_SHARES = (0.6, 0.55, 0.52)
TIES = (
    "A device with no preference, such as one with no clicks, sends a fair coin. That pulls the share toward "
    "50%, so it understates the lead among those who clicked, and cannot reverse it."
)


def find(experiments: Sequence[Experiment], name: str) -> Experiment:
    """Raises InputError, which names the latest, if none has that name."""
    for experiment in experiments:
        if experiment.name == name:
            return experiment
    latest = ", ".join(each.name for each in experiments[-5:])
    known = f"The latest are {latest}" if latest else "It has had none"
    raise InputError(f"the site has no experiment named {name[:80]!r}. {known}")


def moment(seconds: int) -> str:
    """A signed time, to the minute."""
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"


def side_in_words(side: Side) -> str:
    """Such as "balanced, variety=0.5, caps.tags=3"."""
    settings = [f"{name}={value:g}" for name, value in side.reranking.items() if name != "caps"]
    if "caps" in side.reranking:
        settings += [f"caps.{name}={cap}" for name, cap in side.reranking["caps"].items()] or ["caps=none"]
    return ", ".join([side.mode, *settings, *([f"candidate {side.bundle_id}"] if side.bundle_id else [])])


def privacy_in_words(epsilon: float) -> str:
    """What ε does to a bit."""
    return (
        f"At ε = {epsilon:g}, a device flips its answer {100 * (1 - truth_chance(epsilon)):.2g}% of the time."
    )


def needs_in_words(epsilon: float) -> str:
    """How many devices a verdict needs."""
    first, *rest = ((devices_needed(share, epsilon), share) for share in PLANNED_SHARES)
    others = " and ".join(f"{devices:,} if {share:.0%} do" for devices, share in rest)
    return (
        f"For a verdict four times in five, it needs {first[0]:,} devices if {first[1]:.0%} prefer one side, "
        f"{others}."
    )
