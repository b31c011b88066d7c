"""The figures for pages. Pages are `(cases, k)` arrays of items, with -1 for an empty place."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tacitrec_server.evaluation.estimates import RISK, Estimate, around, by_user, ratio
from tacitrec_server.evaluation.results import BASELINE, EASE, Figures, Pages
from tacitrec_server.evaluation.splits import MIN_TEST_USERS, Split
from tacitrec_shared.arrays import Array, Floats, Ints, Mask

HEAD_SHARE = 0.2  # The long tail is what lies outside this share of the items, the most rated.


def hits(pages: Ints, wanted: Sequence[Ints]) -> tuple[Mask, Ints]:
    """Which places hold one of that case's `wanted` items, and how many items each case wants."""
    case, counts = np.arange(len(pages), dtype=np.int64) << 32, np.array(list(map(len, wanted)))
    return np.isin(case[:, None] + pages, np.repeat(case, counts) + np.concatenate(wanted)), counts


def ndcg(found: Mask, likes: Ints) -> Floats:
    """Each case's nDCG, from its `hits`. It is 0 for a case that wants nothing."""
    discount = 1 / np.log2(np.arange(2, found.shape[1] + 2))
    return np.asarray(found @ discount / discount.cumsum()[np.clip(likes, 1, found.shape[1]) - 1])


@dataclass(frozen=True, eq=False)
class Gains:
    """`totals`, by mode or baseline, is each test user's sum of nDCG over the `cases` that can be judged."""

    totals: Mapping[str, Array]
    cases: Array

    @classmethod
    def of(cls, split: Split, pages: Mapping[str, Ints], likes: str) -> "Gains":
        """For the kind of hidden `likes` that `Split.likes` names."""
        wanted = split.likes[likes]
        totals = {name: np.bincount(split.owner, ndcg(*hits(each, wanted))) for name, each in pages.items()}
        return cls(totals, np.bincount(split.owner, [len(items) > 0 for items in wanted]))

    def mean(self, name: str) -> float:
        """Its nDCG."""
        return float(self.totals[name].sum() / max(self.cases.sum(), 1))

    @property
    def best_baseline(self) -> str | None:
        """The one with the highest nDCG, if there is any."""
        return max((name for name in self.totals if name.startswith(BASELINE)), key=self.mean, default=None)

    def lead(self, name: str, other: str, risk: float = RISK) -> Estimate:
        """The difference in nDCG, user by user."""
        return ratio(self.totals[name] - self.totals[other], self.cases, risk) or Estimate(0, -1, 1)

    def over(self, name: str, other: str | None) -> Estimate | None:
        """The ratio of two nDCGs, user by user."""
        if other is None or not {name, other} <= set(self.totals):
            return None
        found = ratio(self.totals[name], self.totals[other])
        return found and found.within(0)


def page_rows(
    split: Split,
    history: str,
    pages: Mapping[str, Ints],
    every: Gains,
    new: Gains,
    approvals: "Floats | None",
) -> Iterator[Pages]:
    """Every figure of each ranker's pages. `approvals` counts each item's likes from the second panel."""
    support, again = split.known.per_item(), Gains.of(split, pages, "again")
    for name, shown in pages.items():
        found, likes = hits(shown, split.likes["every"])
        figures = dict(page_figures(shown, found, likes, split.owner, support, approvals))
        figures["ndcg_over_ease"] = every.over(name, EASE)
        figures["ndcg_over_best"] = every.over(name, every.best_baseline)
        if split.timed:
            for key, gains in (("ndcg_new", new), ("ndcg_repeat", again)):
                mean = ratio(gains.totals[name], gains.cases) if name in gains.totals else None
                figures[key] = mean and mean.within(0, 1)
            figures["ndcg_new_over_best"] = new.over(name, new.best_baseline)
        blocks = np.array_split(ndcg(found, likes)[likes > 0], MIN_TEST_USERS)
        yield Pages(name, history, figures, [round(float(block.mean()), 6) for block in blocks])


def page_figures(
    pages: Ints, found: Mask, likes: Ints, owner: Ints, support: Ints, approvals: "Floats | None"
) -> Figures:
    """Accuracy is over the cases with a hidden like, and breadth over all. `owner` has each case's user."""
    k, judged, count, shown = pages.shape[1], likes > 0, found.sum(axis=1), pages >= 0
    head = np.argsort(-support, kind="stable")[: math.ceil(HEAD_SHARE * len(support))]
    tail = shown & ~np.isin(pages, head[support[head] > 0])
    ratings = (support[pages] * shown).sum(axis=1)
    fair = None if approvals is None else by_user(owner, (approvals[pages] * shown).sum(axis=1), ratings)
    return {
        "ndcg": by_user(owner, ndcg(found, likes), judged),
        "recall": by_user(owner, count / np.maximum(likes, 1), judged),
        "precision": by_user(owner, count / k, judged),
        "f": by_user(owner, 2 * count / (k + likes), judged),
        "mrr": by_user(owner, (count > 0) / (found.argmax(axis=1) + 1), judged),
        "hit_rate": by_user(owner, count > 0, judged),
        "long_tail": by_user(owner, tail.sum(axis=1), shown.sum(axis=1)),
        "rating_fairness": fair,
        "coverage": coverage(pages, len(support), owner),
    }


def coverage(pages: Ints, items: int, owner: Ints) -> Estimate:
    """The share of the items on some page. Its error is the jackknife's, over users."""
    user, item = np.divmod(np.unique((owner[:, None] * items + pages)[pages >= 0]), items)
    counts, users = np.bincount(item, minlength=items), int(owner.max()) + 1
    error = math.sqrt((users - 1) * np.bincount(user, counts[item] == 1, users).var())
    return around(np.count_nonzero(counts) / items, error / items, users - 1).within(0, 1)
