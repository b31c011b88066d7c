"""From counts of randomized bits to the share of devices that prefer side b."""

import math
from dataclasses import dataclass
from statistics import NormalDist

from tacitrec_shared.format.experiments import truth_chance

MIN_DEVICES = 40  # with fewer, the interval can name a winner among equals more than 7% of the time
_Z = NormalDist().inv_cdf(0.975)
_Z_POWER = NormalDist().inv_cdf(0.8)


@dataclass(frozen=True)
class Estimate:
    """`prefer_b` is the corrected share, or None with no devices. `low` to `high` is its 95% interval.

    A device with no preference counts as half for each side. `implausible` says that the bits are more
    one-sided than honest devices would send even if all agreed.
    """

    devices: int
    prefer_b: float | None
    low: float
    high: float
    implausible: bool = False

    @property
    def winner(self) -> str | None:
        """The side, "a" or "b", that the whole interval favours. None is no verdict."""
        if self.devices < MIN_DEVICES:
            return None
        return "b" if self.low > 0.5 else "a" if self.high < 0.5 else None


def estimate(for_a: int, for_b: int, epsilon: float) -> Estimate:
    """Wilson's interval for the share of bits that say b, with the flips undone as in Warner (1965)."""
    if not (devices := for_a + for_b):
        return Estimate(0, None, 0.0, 1.0)
    truth = truth_chance(epsilon)
    said, pull = for_b / devices, _Z**2 / devices
    centre = (said + pull / 2) / (1 + pull)
    reach = _Z * math.sqrt((said * (1 - said) + pull / 4) / devices) / (1 + pull)

    def corrected(share: float) -> float:
        # P(says b) = (1 - truth) + (2 truth - 1) P(prefers b)
        return min(max((share - (1 - truth)) / (2 * truth - 1), 0.0), 1.0)

    implausible = max(said, 1 - said) - truth > 4 * math.sqrt(truth * (1 - truth) / devices) + 1 / devices
    return Estimate(
        devices, corrected(said), corrected(centre - reach), corrected(centre + reach), implausible
    )


def devices_needed(prefer_b: float, epsilon: float) -> int:
    """How many give a verdict four times in five, if that is the true share. Raises ValueError for a half."""
    if prefer_b == 0.5 or not 0 <= prefer_b <= 1:
        raise ValueError(f"the share must be from 0 to 1 and not a half, not {prefer_b:g}")
    gap = abs(prefer_b - 0.5) * (2 * truth_chance(epsilon) - 1)
    return max(math.ceil(((_Z / 2 + _Z_POWER * math.sqrt(0.25 - gap**2)) / gap) ** 2), MIN_DEVICES)
