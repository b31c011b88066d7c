"""Choosing the places of a `discover` page that would teach the model most.

An item is worth showing by the chance of an answer, times how far that answer would move the scores at the
top of the page. For a model that predicts well, that move is the doubt that the answer removes. It is not an
entropy: it is small for a divisive item once the model knows which side the user is on.
"""

import numpy as np

from tacitrec._ranking.order import OUT, best
from tacitrec._ranking.taste import Taste
from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.scorers.network import Inputs

POOL = 200  # the most relevant items, among which the choice is made
WATCHED = 48  # the most relevant of those, whose scores the answers are judged by
OVERLAP = 0.7  # how much of an answer's news is taken as told, once its item is on the page
ANSWER = 0.8  # the level of the answer that is supposed


class Explorer:
    """Serves one page. Each choice lowers the worth of the items that would say the same."""

    def __init__(self, taste: Taste, utility: Floats) -> None:
        self._pool = pool = best(utility, POOL)
        self._chance = 1 / (1 + np.exp(-np.clip(utility[pool], -30, 30)))
        modelled = taste.model.network is not None and len(pool) > 0
        self._news = _by_network(taste, pool, self._chance) if modelled else _by_tags(taste, pool)
        # Nobody's opinion of a new item is known yet, so it is as open a question as any.
        self._least = np.where(pool >= taste.model.trained_size, self._moves().max(initial=0), 0)
        self._place = {row: place for place, row in enumerate(pool.tolist())}
        self._counted = 0

    def _moves(self) -> Floats:
        moves: Floats = np.sqrt(np.einsum("ij,ij->i", self._news, self._news))
        return moves

    def choose(self, utility: Floats, listed: list[int]) -> int | None:
        """The best row that is not OUT, supposing that those in `listed` get their answers."""
        for row in listed[self._counted :]:
            if (place := self._place.get(row)) is not None:
                told = self._news[place].copy()
                self._news -= np.outer(self._news @ told * (OVERLAP / (told @ told + 1e-12)), told)
        self._counted = len(listed)
        worth = self._chance * np.maximum(self._moves(), self._least)
        worth[utility[self._pool] == OUT] = OUT
        return int(self._pool[worth.argmax()]) if worth.max(initial=OUT) > OUT else None


def _by_network(taste: Taste, pool: Ints, chance: Floats) -> Floats:
    """How a like of each item would move the watched scores, `(pool, watched)`."""
    network, rows, ones = taste.model.network, taste.model.table_rows(pool), np.ones(len(pool), np.float32)
    assert network
    users = network.encode_with(taste.inputs, Inputs(rows, ANSWER * ones, ones, 0 * ones))
    users -= chance @ users / chance.sum()  # what any answer would do is no news
    watched = network.outputs(rows[:WATCHED])
    news: Floats = users @ (watched - watched.mean(axis=0)).T
    return news


def _by_tags(taste: Taste, pool: Ints) -> Floats:
    """Each item's tags, `(pool, tags)`, each counting for less the more the history has said of it."""
    tags = taste.model.catalog.tags
    entries = [*(tags[row] for row in pool.tolist()), *taste.tags]
    table = taste.model.tag_index.table(entries, WATCHED)
    news: Floats = table[: len(pool)] / (1 + 2 * taste.signals.weights @ table[len(pool) :] ** 2)
    return news
