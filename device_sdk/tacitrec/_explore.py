"""Choosing what would teach the model most, for `ask` and `discover`.

The user's taste is taken as a point in the space of the model's leading factors, and each opinion as a noisy
measurement of it along one item's direction. An item is worth showing by what its measurement would add,
times the chance of getting an answer. That is a posterior variance, not an entropy: it is small for a divisive
item once the model knows which side the user is on.
"""

import numpy as np

from tacitrec._order import OUT, best
from tacitrec._taste import Taste
from tacitrec_shared.arrays import Floats, Ints

POOL = 300  # the most relevant items, among which the choice is made
DIRECTIONS = 16
INTEREST_SIGNAL = 2.0  # what knowing an item says of one's interests, against the noise
EAGERNESS = 1.0  # the power to which the chance of an answer is raised
TAG_DIRECTIONS = 48  # without a network, the commonest tags are the factors


class Explorer:
    """Serves one page. Each choice lowers the worth of the items that would say the same."""

    def __init__(self, taste: Taste, utility: Floats) -> None:
        model = taste.model
        self._pool = best(utility, POOL)
        self._chance = (1 / (1 + np.exp(-np.clip(utility[self._pool], -30, 30)))) ** EAGERNESS
        probes, answered, weights = self._by_network(taste) if model.network else self._by_tags(taste)
        precision = np.eye(probes.shape[1]) + (answered.T * weights) @ answered
        self._probes, self._spread = probes, probes @ np.linalg.inv(precision)
        # Nobody's opinion of a new item is known yet, so it is as open a question as any.
        self._novelty = np.where(self._pool >= model.trained_size, 1.0, 0.0)
        self._place = {row: place for place, row in enumerate(self._pool.tolist())}
        self._counted = 0

    def _by_network(self, taste: Taste) -> tuple[Floats, Floats, Floats]:
        network = taste.model.network
        assert network

        def probes(rows: Ints) -> Floats:
            interest = network.vectors(rows)[:, :DIRECTIONS].astype(np.float64)
            interest *= INTEREST_SIGNAL**0.5 / (np.linalg.norm(interest, axis=1, keepdims=True) + 1e-9)
            return np.hstack([interest, network.traits(rows) / network.noise**0.5])

        return probes(taste.model.table_rows(self._pool)), probes(taste.inputs.rows), taste.inputs.weights

    def _by_tags(self, taste: Taste) -> tuple[Floats, Floats, Floats]:
        index, signals = taste.model.tag_index, taste.signals
        tags = index.commonest(TAG_DIRECTIONS)
        asked = [index.vector(taste.model.catalog.tags[row]) for row in self._pool.tolist()]
        answered = [index.vector(taste.tags_of(entry)) for entry in range(len(signals.rows))]
        table = np.array([[unit.get(tag, 0.0) for tag in tags] for unit in asked + answered])
        table = table.reshape(len(asked) + len(answered), len(tags)) * INTEREST_SIGNAL**0.5
        return table[: len(asked)], table[len(asked) :], signals.weights

    def choose(self, utility: Floats, listed: list[int]) -> int | None:
        """The best row that is not OUT, supposing that those in `listed` get their answers."""
        for row in listed[self._counted :]:
            if (place := self._place.get(row)) is not None:
                along = self._spread[place].copy()
                gain = self._chance[place] / (1 + along @ self._probes[place])
                self._spread -= np.outer(self._spread @ self._probes[place] * gain, along)
        self._counted = len(listed)
        variance = np.maximum((self._spread * self._probes).sum(axis=1), 0) + self._novelty
        worth = np.where(utility[self._pool] == OUT, OUT, self._chance * np.log1p(variance))
        return int(self._pool[worth.argmax()]) if worth.max(initial=OUT) > OUT else None
