"""What ε and δ promise, and how several releases add up.

The unit of account is μ of Gaussian differential privacy (Dong, Roth and Su, 2022): telling whether one
person took part is as hard as telling N(0, 1) from N(μ, 1). Squares of μ add, with no loss.
`dp-accounting` converts between μ and (ε, δ), exactly (Balle and Wang, 2018).
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

DELTA = 1e-5
# The bounds on the sampler's error in docs/reference/privacy.md hold in these ranges.
EPSILONS, DELTAS = (0.1, 50.0), (1e-12, 1e-3)


@dataclass(frozen=True)
class Guarantee:
    """Of one release. Raises ValueError for a number out of range."""

    epsilon: float
    delta: float = DELTA

    def __post_init__(self) -> None:
        for name, (least, most) in (("epsilon", EPSILONS), ("delta", DELTAS)):
            value = getattr(self, name)
            if isinstance(value, bool) or not (isinstance(value, int | float) and least <= value <= most):
                raise ValueError(f"{name} must be a number from {least:g} to {most:g}, not {value!r}")

    @classmethod
    def of_card(cls, card: Mapping[str, Any]) -> "Guarantee | None":
        """What a model card states, or None unless it states a sound one."""
        try:
            return cls(card["epsilon"], card["delta"])
        except (KeyError, ValueError):
            return None

    @property
    def mu(self) -> float:
        """The largest μ that keeps this guarantee."""
        from dp_accounting import get_sigma_gaussian  # slow to import, and most commands never need it

        return 1 / float(get_sigma_gaussian(self.epsilon, self.delta))

    def in_words(self) -> str:
        """For someone who does not know what ε is."""
        return in_words(self.mu, "this bundle")


def epsilon_of(mu: float, delta: float) -> float:
    """The least ε that this μ gives at this δ."""
    from dp_accounting import get_epsilon_gaussian

    return float(get_epsilon_gaussian(1 / mu, delta)) if mu else 0.0


def in_words(mu: float, what: str) -> str:
    """The best guess between N(0, 1) and N(μ, 1), at even odds, is right with the probability Φ(μ / 2)."""
    right = math.ceil(50 * (1 + math.erf(mu / 2 / math.sqrt(2))))
    return (
        f"Suppose a coin toss decided whether your whole history was used. Someone who studies {what}, and "
        f"already knows your history and everyone else's, can call that toss at most {right} times in 100. "
        "Guessing gets 50."
    )
