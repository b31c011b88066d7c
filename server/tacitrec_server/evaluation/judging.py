"""Holding pages against the hidden likes."""

from collections.abc import Collection, Mapping

import numpy as np

from tacitrec_server.evaluation import metrics, truth
from tacitrec_server.evaluation.estimates import share
from tacitrec_server.evaluation.results import EASE, WHOLE, Pages
from tacitrec_server.evaluation.splits import MIN_TEST_USERS, Split
from tacitrec_server.evaluation.verdict import Gains
from tacitrec_shared.arrays import Floats, Ints

BLOCKS = MIN_TEST_USERS  # so that each has a user
ByRow = Mapping[tuple[str, str], Ints]  # pages, `(cases, k)`, by mode or baseline and history


class Judge:
    """`new_pages` have the history excluded. Where there are none, the `pages` themselves have.

    The baselines `apart` play by other rules than the bundle, so none of them counts as the best.
    """

    def __init__(self, split: Split, pages: ByRow, new_pages: ByRow, apart: Collection[str]) -> None:
        self._split, self._pages, self._new_pages, self._apart = split, pages, new_pages, apart
        self.likes = truth.hidden_likes(split)

    def gains(self, history: str = WHOLE, new: bool = False) -> Gains:
        """For all the hidden likes, or for those that are `new` to the user."""
        pages, wanted = (
            (self._new_pages or self._pages, self.likes.new) if new else (self._pages, self.likes.every)
        )
        return self._gains(
            {key: rows for key, rows in pages.items() if key[0] not in self._apart}, history, wanted
        )

    def _gains(self, pages: ByRow, history: str, wanted: list[Ints]) -> Gains:
        owner = self._split.owner
        totals = {
            key[0]: np.bincount(owner, _ndcg(rows, wanted))
            for key, rows in pages.items()
            if key[1] == history
        }
        return Gains(totals, np.bincount(owner, truth.counts(wanted) > 0).astype(int))

    def rows(self, counts: metrics.ItemCounts) -> list[Pages]:
        """Every figure of every page."""
        wanted, owner, rows = self.likes.every, self._split.owner, []
        likes, histories = truth.counts(wanted), dict.fromkeys(history for _, history in self._pages)
        every = {history: self.gains(history) for history in histories}
        new = {history: self.gains(history, new=True) for history in histories if self._split.timed}
        for (name, history), pages in self._pages.items():
            figures = dict(metrics.page_figures(pages, truth.hits(pages, wanted), likes, counts, owner))
            if name not in self._apart:
                gains = every[history]
                figures["ndcg_over_ease"] = gains.over(name, EASE)
                figures["ndcg_over_best"] = gains.over(name, gains.best(baselines=True))
            if history in new and name in (gains := new[history]).totals:
                figures["ndcg_new"] = share(gains.totals[name], gains.cases)
                figures["ndcg_new_over_best"] = gains.over(name, gains.best(baselines=True))
            if self._split.timed:
                again = self._gains({(name, history): pages}, history, self.likes.again)
                figures["ndcg_repeat"] = share(again.totals[name], again.cases)
            blocks = np.array_split(_ndcg(pages, wanted)[likes > 0], BLOCKS)
            figures = {"ndcg_over_ease": None, **figures}
            rows.append(Pages(name, history, figures, [round(float(block.mean()), 6) for block in blocks]))
        return rows


def _ndcg(pages: Ints, wanted: list[Ints]) -> Floats:
    return metrics.ndcg(truth.hits(pages, wanted), truth.counts(wanted))
