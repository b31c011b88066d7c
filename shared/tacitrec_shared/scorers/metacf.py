"""The "metacf" scorer, for untimed logs: a set encoder for the learned items, and terms for the rest."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.scorers.head import Inputs
from tacitrec_shared.scorers.interface import History, Session
from tacitrec_shared.scorers.lazy import lazy
from tacitrec_shared.scorers.learned import MOST_CAUSES, SUPPOSED_LEVEL, LearnedProfile, LearnedScorer
from tacitrec_shared.scorers.network import Network, network_shapes

if TYPE_CHECKING:
    from tacitrec_shared.format.contents import Contents

# An unlearned item starts below the learned items' mean, and a perfect match of terms lifts it by its reach.
# Both are in spans from that mean to the user's best, so that it competes fairly whatever their spread.
# An item that came with a catalog update has not had its chance, and a rare one has.
UNLEARNED_START, RARE_REACH, NEW_REACH = 0.25, 0.8, 1.35


class MetaCFScorer(LearnedScorer):
    kind, summary, lowest_sdk = "metacf", "a set encoder and a head, trained by MetaCF", "0.1.0"
    network: Network

    def __init__(self, contents: "Contents", session: Session | None = None) -> None:
        super().__init__(contents, session)
        self.network = Network(contents.tables, contents.learned, session)
        self.outputs = self.network.outputs
        self.reach = np.full(len(contents.catalog) - self.scored, RARE_REACH, np.float32)
        self.reach[contents.trained - self.scored :] = NEW_REACH
        self.most_reach = float(self.reach.max(initial=0))

    @classmethod
    def shapes(cls, contents: "Contents") -> dict[str, tuple[int, ...]]:
        return network_shapes(contents.tables, cls.table_length(contents))

    def profile(self, history: History) -> "MetaCFProfile":
        return MetaCFProfile(self, history)

    @cached_property
    def baseline(self) -> Floats:
        """An unlearned item has only its terms to show, so it is held to the highest."""
        relevance = super().baseline.copy()
        relevance[self.scored :] = relevance.max()
        return relevance


class MetaCFProfile(LearnedProfile):
    scorer: MetaCFScorer

    @property
    def personalized(self) -> bool:
        return bool(np.count_nonzero(self.inputs[0].weights)) or self.term_vector is not None

    @lazy
    def user(self) -> Floats:
        return self.scorer.network.encode(self.inputs[0])

    @lazy
    def learned_relevance(self) -> Floats:
        scorer = self.scorer
        return scorer.network.relevance(self.inputs[0]) if scorer.session else scorer.outputs.times(self.user)

    def head(self) -> tuple[Floats, float]:
        return self.learned_relevance, self.mean + self.span * (
            self.scorer.most_reach - UNLEARNED_START + 1e-4
        )

    @lazy
    def relevance(self) -> Floats:
        if not len(self.scorer.reach):
            return self.learned_relevance
        placed = np.full(len(self.scorer.reach), self.mean - UNLEARNED_START * self.span, np.float32)
        if self.term_vector is not None:
            placed += self.span * self.scorer.reach * self.match
        return np.concatenate([self.learned_relevance, placed])

    @lazy
    def effects(self) -> tuple[Ints, Floats, Floats]:
        network, (inputs, owner) = self.scorer.network, self.inputs
        liked = (np.bincount(owner, minlength=len(self.pulls)) * self.pulls > 0).nonzero()[0]
        liked = liked[self.pulls[liked].argsort(kind="stable")[-MOST_CAUSES:]]
        case_of = np.full(len(self.pulls), -1)
        case_of[liked] = np.arange(len(liked))
        users = network.encode_without(inputs, case_of[owner], len(liked))
        effects = users[-1] - users[:-1]
        return liked, effects[:-1], effects[-1]

    def outputs(self, rows: Ints, vectors: Floats) -> Floats:
        return self.scorer.outputs.of(rows, vectors) - self.scorer.outputs.usual

    def entry_vectors(self, entries: Ints) -> Floats:
        inputs, owner = self.inputs
        rows = self.history.rows[entries]
        if (rows.view(np.uintp) < self.scorer.scored).all():
            return self.scorer.network.vectors(rows)
        owned = owner == entries[:, None]
        used = owned.any(axis=0)
        return np.asarray(owned[:, used] @ self.scorer.network.vectors(inputs.rows[used]))

    def influence(self, rows: Ints, chances: Floats, watched: int) -> Floats:
        network, rows, ones = self.scorer.network, self.scorer.table_rows(rows), np.ones_like(chances)
        users = network.encode_with(self.inputs[0], Inputs(rows, SUPPOSED_LEVEL * ones, ones, 0 * ones))
        users -= chances @ users / chances.sum()  # what any answer would do is no news
        outputs = network.outputs.of(rows[:watched], network.vectors(rows[:watched]))
        moves: Floats = users @ (outputs - outputs.mean(axis=0)).T
        return moves
