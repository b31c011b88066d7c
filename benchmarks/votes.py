"""The competitive voting model on real votes, and on simulated logs whose order never changes.

python benchmarks/votes.py answer-votes
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.special import rel_entr, softmax

from tacitrec_server.console.text import table
from tacitrec_server.votes.bias import FORMS
from tacitrec_server.votes.fit import PENALTY, debias, fit_bias, measured_helpfulness
from tacitrec_server.votes.helpfulness import FLOOR
from tacitrec_server.votes.log import VoteLog, read_vote_log
from tacitrec_shared.arrays import Floats, Ints

PUBLISHED = {"position": 0.066, "score": 0.037, "intercept": 0.990}  # Fukuma, table 3.1


def hits(log: VoteLog, scores: Floats) -> float:
    """The trials whose choice has the top score. Options tied at the top share the hit."""
    starts = np.searchsorted(log.trial, np.arange(log.trials))
    top = scores == np.maximum.reduceat(scores, starts)[log.trial]
    return float(np.sum(np.bincount(log.trial, top & log.chosen) / np.bincount(log.trial, top)))


def held_out_hit_rate(log: VoteLog, true: Floats, form: str) -> float:
    """HR@1, leaving out one group at a time."""
    total = 0.0
    for group in np.unique(log.group):
        held = log.group[log.option] == group
        bias, test = fit_bias(log.take(~held), true, form, PENALTY, np.random.default_rng(0)), log.take(held)
        total += hits(test, bias.alpha(test) * true[test.option])
    return total / log.trials


def simulate(seed: int, pull: str, groups: int = 40, votes: int = 300) -> tuple[VoteLog, VoteLog, Floats]:
    """A log in which each group of 3 to 10 options keeps one order and shows its running vote counts, a
    randomized log of half of the groups, and the true helpfulness."""
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(groups), rng.integers(3, 11, groups))
    share = rng.gamma(3, size=len(group))
    true = np.log1p(share / np.bincount(group, share)[group] / FLOOR)
    options = [(f"g{number}", f"o{option}") for option, number in enumerate(group)]
    logs = []
    for frozen in (True, False):
        rows = []
        for number in range(groups if frozen else groups // 2):
            shown = np.flatnonzero(group == number)
            position, count = np.arange(1, len(shown) + 1), np.zeros(len(shown))
            for vote in range(votes):
                alpha = PULLS[pull](position, count) if frozen else 1
                chosen = rng.multinomial(1, softmax(alpha * true[shown]))
                rows.append(
                    np.column_stack(
                        [np.full(len(shown), number * votes + vote), shown, chosen, position, count]
                    )
                )
                count += chosen
        cells = np.concatenate(rows)
        trial, option = cells[:, :2].astype(int).T
        logs.append(
            VoteLog(options, group, trial, option, cells[:, 2] == 1, ["position", "votes"], cells[:, 3:])
        )
    return logs[0], logs[1], true


PULLS: dict[str, Callable[[Ints, Floats], Floats]] = {
    "position, as published": lambda position, count: 1 - 0.066 * (position - 4.5) / 2.3,
    "position, twice that": lambda position, count: 1 - 0.132 * (position - 4.5) / 2.3,
    "position and votes": lambda position, count: 0.9 - 0.029 * (position - 4.5) + 0.04 * np.log1p(count),
    "the top few stand out": lambda position, count: 0.9 + 0.4 / position,
}


def divergence(true: Floats, estimate: Floats, log: VoteLog, groups: Ints) -> float:
    """KL divergence in bits between the choices that the two give with no cues, averaged over `groups`."""
    each = [rel_entr(softmax(true[log.group == g]), softmax(estimate[log.group == g])).sum() for g in groups]
    return float(np.mean(each) / np.log(2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds social.csv and randomized.csv")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    log, randomized = (read_vote_log(args.folder / name) for name in ("social.csv", "randomized.csv"))
    bias, true = debias(log, randomized).bias, measured_helpfulness(log, randomized)
    fitted = bias.weights | {"intercept": bias.intercept}
    print(
        table(
            ("linear weight", "fitted", "published"),
            ((name, f"{fitted[name]:.3f}", f"{value:.3f}") for name, value in PUBLISHED.items()),
        )
    )
    rates = {"naive": hits(log, true[log.option]) / log.trials} | {
        form: held_out_hit_rate(log, true, form) for form in FORMS
    }
    print(f"\nHeld-out HR@1: {', '.join(f'{name} {rate:.3f}' for name, rate in rates.items())}\n", flush=True)
    rows = []
    for pull in PULLS:
        found = np.zeros((args.seeds, 1 + len(FORMS)))
        for seed in range(args.seeds):
            log, randomized, true = simulate(seed, pull)
            for column, form in enumerate(FORMS, 1):
                result = debias(log, randomized, form)
                unseen = np.unique(log.group[~result.measured])
                found[seed, [0, column]] = [
                    divergence(true, h, log, unseen) for h in (result.naive, result.helpfulness)
                ]
        naive, *fits = found.mean(axis=0)
        rows.append([pull, f"{naive:.3f}", *(f"{fit / naive:.2f}" for fit in fits)])
    print(table(("frozen order", "naive KL", *(f"{form} / naive" for form in FORMS)), rows))


if __name__ == "__main__":
    main()
