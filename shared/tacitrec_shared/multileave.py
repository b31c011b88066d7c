"""Pairwise Preference Multileaving (Oosterhuis and de Rijke, 2017), as pure functions.

Ranks and positions count from 1 in the paper and from 0 here. `best` is the paper's b(d), the highest rank
that any ranker gives an item, and `choices` is n_x, the number of items that position x was drawn from.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

UNLISTED = 2**30  # the rank of an item that a ranker leaves out


@dataclass(frozen=True)
class Comparison:
    """All that credit needs to know of a multileaved page. It names no item.

    `ranks[j][x]` is ranker j's rank for the item shown at position x.
    """

    ranks: tuple[tuple[int, ...], ...]
    choices: tuple[int, ...]

    @classmethod
    def of(cls, rankings: Sequence[Sequence[str]], shown: Sequence[str]) -> "Comparison":
        if len(rankings) == 1:  # which is most pages, and leaves nothing to draw
            return cls((tuple(range(len(shown))),), (1,) * len(shown))
        places = [{item: rank for rank, item in enumerate(ranking)} for ranking in rankings]
        ranks = tuple(tuple(place.get(item, UNLISTED) for item in shown) for place in places)
        reached: set[str] = set()
        choices = []
        for position in range(len(shown)):
            reached.update(_at(rankings, position))
            choices.append(len(reached) - position)
        return cls(ranks, tuple(choices))


def _at(rankings: Sequence[Sequence[str]], rank: int) -> list[str]:
    return [ranking[rank] for ranking in rankings if rank < len(ranking)]


def multileave(rankings: Sequence[Sequence[str]], k: int, below: Callable[[int], int]) -> list[str]:
    """A page of `k` items, or of all of them if the rankings hold fewer. No ranking may repeat an item.

    `below(n)` draws a whole number in [0, n). It indexes the unshown items in the order in which they came
    into reach: by rank, then by ranker.
    """
    shown: list[str] = []
    waiting: list[str] = []
    reached: set[str] = set()
    for position in range(k):
        for item in _at(rankings, position):
            if item not in reached:
                reached.add(item)
                waiting.append(item)
        if not waiting:
            break
        shown.append(waiting.pop(below(len(waiting))))
    return shown


def preferences(clicked: Collection[int], seen: int) -> Iterator[tuple[int, int]]:
    """Pairs of positions, winner first, among the first `seen`.

    A click beats each unclicked item above it, and an unclicked item directly below it.
    """
    for winner in sorted(clicked):
        for loser in range(min(winner + 2, seen)):
            if loser not in clicked:
                yield winner, loser


def weighted_preferences(
    comparison: Comparison, clicked: Collection[int], seen: int | None = None
) -> list[tuple[int, int, float]]:
    """The preferences that count, as (winner, loser, 1 / P).

    Once both items are in reach, either order is as likely, so position favours neither. A pair counts
    only if both were still unshown by then, and P is the chance of that.
    """
    best = [min(ranks) for ranks in zip(*comparison.ranks, strict=True)]
    pairs = []
    for winner, loser in preferences(clicked, len(best) if seen is None else seen):
        first, both = sorted((best[winner], best[loser]))
        if min(winner, loser) >= both:
            chance = math.prod(1 - 1 / count for count in comparison.choices[first:both])
            pairs.append((winner, loser, 1 / chance))
    return pairs


def credit(ranks: Sequence[Sequence[int]], pairs: Sequence[tuple[int, int, float]]) -> list[float]:
    """Each ranker's raw credit: it gains a pair's weight for agreeing with it, and loses it otherwise."""
    return [
        math.fsum(
            math.copysign(weight, rank[loser] - rank[winner])
            for winner, loser, weight in pairs
            if rank[loser] != rank[winner]
        )
        for rank in ranks
    ]
