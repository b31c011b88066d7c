"""The conclusion: which mode to ship, how it stands to the baselines, and what privacy costs."""

from tacitrec_server.evaluation.estimates import RISK
from tacitrec_server.evaluation.metrics import Gains
from tacitrec_server.evaluation.results import BASELINE, OFF

MANY_REPEATS = 0.05  # A log with a smaller share of repeats has only the odd second look.


def verdict(gains: Gains, new: Gains | None, default: str, wasted_repeats: float) -> tuple[str, list[str]]:
    """The mode to ship, and the sentences that say why. `new` is for new items, where repeats are allowed.

    The default stays unless a mode beats it beyond chance, allowing for its being the best of several.
    """
    modes = [name for name in gains.totals if not name.startswith((BASELINE, OFF))]
    best = max(modes, key=gains.mean)
    if gains.lead(best, default, RISK / len(modes)).low > 0:
        ship = best
        said = [
            f'Ship "{best}", by passing mode="{best}". Keep the default if you value its variety and its '
            "learning from clicks, which this test cannot reward.",
            _against(gains, best, default, f'the default, "{default}"'),
        ]
    else:
        ship, said = default, [f'Ship the default, "{default}". No other mode scores measurably higher.']
    for each, opening in ((gains, ""), (new, "On items that are new to the user, ")):
        if each and each.cases.any() and (rival := each.best_baseline):
            called = f"the best baseline, {rival.removeprefix(BASELINE)}"
            said.append(opening + _against(each, default, rival, called))
    if (twin := OFF + default) in gains.totals:
        said.append("With privacy, " + _against(gains, default, twin, "the same mode with --epsilon off"))
    if wasted_repeats >= MANY_REPEATS:
        said.append(
            f"{wasted_repeats:.0%} of the hidden likes are repeats, which these settings never offer. "
            "If people should be offered an item again, set repeat_after_days and evaluate again."
        )
    return ship, said


def _against(gains: Gains, name: str, other: str, called: str) -> str:
    lead, theirs = gains.lead(name, other), gains.mean(other)
    figures = f"nDCG {gains.mean(name):.3f} against {theirs:.3f}"
    if not theirs:
        return f'"{name}" is held against {called}, which finds nothing ({figures}).'
    value, low, high = lead.value / theirs, max(lead.low / theirs, -1), lead.high / theirs
    stands = f"{abs(value):.0%} {'below' if value < 0 else 'above'} {called}"
    chance = ", which may be chance" if low <= 0 <= high else ""
    return f'"{name}" scores {stands}{chance} ({figures}; 95% interval {low:+.0%} to {high:+.0%}).'
