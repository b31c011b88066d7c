"""The conclusion, in plain words: which mode to ship, and whether it beats the baselines."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tacitrec_server.evaluation.estimates import Estimate, ratio
from tacitrec_server.evaluation.results import BASELINE
from tacitrec_shared.arrays import Array, Ints

RISK = 0.05
MANY_REPEATS = 0.05  # of the hidden likes. A log with fewer has only the odd second look


@dataclass(frozen=True, eq=False)
class Gains:
    """`totals`, by mode or baseline, is each test user's sum of nDCG over the `cases` that can be judged."""

    totals: Mapping[str, Array]
    cases: Ints

    def mean(self, name: str) -> float:
        """Its nDCG."""
        return float(self.totals[name].sum() / max(self.cases.sum(), 1))

    def best(self, baselines: bool) -> str | None:
        """The best baseline, or the best mode."""
        names = [name for name in self.totals if name.startswith(BASELINE) == baselines]
        return max(names, key=self.mean, default=None)

    def lead(self, name: str, other: str, risk: float = RISK) -> Estimate:
        """The difference in nDCG, user by user."""
        return ratio(self.totals[name] - self.totals[other], self.cases, risk) or Estimate(0, -1, 1)

    def over(self, name: str, other: str | None) -> Estimate | None:
        """The ratio of two nDCGs, user by user."""
        found = ratio(self.totals[name], self.totals[other]) if other and other in self.totals else None
        return found and found.within(0)


def verdict(gains: Gains, new: Gains | None, default: str, wasted_repeats: float) -> tuple[str, list[str]]:
    """The mode to ship, and the sentences that say why. `new` is for new items, where repeats are allowed.

    The default stays unless a mode beats it beyond chance, allowing for its being the best of several.
    """
    best, modes = (
        gains.best(baselines=False) or default,
        sum(not n.startswith(BASELINE) for n in gains.totals),
    )
    ship = best if gains.lead(best, default, RISK / modes).low > 0 else default
    rival = gains.best(baselines=True)
    chosen = f'the default, "{ship}"' if ship == default else f'"{ship}"'
    said = [f"Ship {chosen}. {_outcome(gains, ship, rival)}"]
    if rival:
        said += [f'"{mode}" {_against(gains, mode, rival)}' for mode in dict.fromkeys([ship, default])]
    if new and new.cases.any() and (rival := new.best(baselines=True)):
        said.append(f'On items that are new to the user, "{ship}" {_against(new, ship, rival)}')
    if ship == default:
        said.append("No other mode scores measurably higher.")
    else:
        said.append(
            f'"{ship}" {_against(gains, ship, default)} Apps get it by passing mode="{ship}". Keep the '
            "default if you value its variety and its learning from clicks, which this test cannot reward."
        )
    if wasted_repeats >= MANY_REPEATS:
        said.append(
            f"{wasted_repeats:.0%} of the hidden likes are repeats, which these settings never offer. "
            "If people should be offered an item again, set repeat_after_days and evaluate again."
        )
    return ship, said


def _outcome(gains: Gains, ship: str, rival: str | None) -> str:
    if rival is None:
        return "With no baselines, this run cannot say how a simpler method would do."
    leads = {name: gains.lead(ship, name) for name in gains.totals if name.startswith(BASELINE)}
    beaten = [name.removeprefix(BASELINE) for name, lead in leads.items() if lead.low > 0]
    if len(beaten) == len(leads):
        return "It beats every baseline."
    beats = f"beats {len(beaten)} of the {len(leads)} baselines" if beaten else "beats no baseline"
    if leads[rival].high < 0:
        return f"It {beats}, and loses to the best."
    if leads[rival].low > 0:
        return f"It {beats}, and its lead over the rest may be chance."
    return f"It {beats}, and this test cannot tell it from the best."


def _against(gains: Gains, name: str, other: str) -> str:
    lead, theirs = gains.lead(name, other), gains.mean(other)
    called = f"the best baseline, {other.removeprefix(BASELINE)}"
    called = called if other.startswith(BASELINE) else f'the default, "{other}"'
    figures = f"nDCG {gains.mean(name):.3f} against {theirs:.3f}"
    if not theirs:
        return f"is held against {called}, which finds nothing ({figures})."
    value, low, high = np.array([lead.value, lead.low, lead.high]) / theirs
    chance = ", which may be chance" if low <= 0 <= high else ""
    gap = f"{abs(value):.0%} {'below' if value < 0 else 'above'}"
    stands = f"within 1% of {called}" if abs(value) <= 0.005 else f"{gap} {called}{chance}"
    return f"scores {stands} ({figures}; 95% interval {max(low, -1):+.0%} to {high:+.0%})."
