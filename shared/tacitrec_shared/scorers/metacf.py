"""The "metacf" scorer: a network for the learned items, and tags for the rest."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.scorers.interface import Cause, History, Session
from tacitrec_shared.scorers.network import Inputs, Network, network_shapes
from tacitrec_shared.scorers.tags import TagProfile, TagScorer

if TYPE_CHECKING:
    from tacitrec_shared.format.contents import Contents

POOR_LEVEL = 0.3  # a rating under this far up the scale is a poor one
# An item that only has tags starts below the learned items' mean, and a perfect match lifts it by its reach.
# Both are in spans from that mean to the user's best. A new item has not had its chance, and a rare one has.
UNSCORED_START, RARE_REACH, NEW_REACH = 0.25, 0.8, 1.35
LEAST_LIFT = 0.3  # the log-odds that a history must add to an item, for a reason to speak of it
LEAST_LIKENESS = 0.4  # the cosine to a cited item. A like of anything lifts the best known items a little
MOST_CAUSES = 200  # the history entries that a reason chooses among, which bounds its cost
SUPPOSED_LEVEL = 0.8  # of the like whose influence `discover` weighs: four stars of five


class MetaCFScorer(TagScorer):
    kind, summary, lowest_sdk = "metacf", "a set encoder and a head, trained by MetaCF", "0.1.0"

    def __init__(self, contents: "Contents", session: Session | None = None) -> None:
        super().__init__(contents, session)
        self.scored = learned = contents.learned
        self.network = Network(contents.tables, learned, session)
        self._row_of_tag = {tag: learned + 1 + index for index, tag in enumerate(contents.tags)}
        self.even_shares = np.full(learned, 1 / learned, np.float32)  # for a mean, quicker than numpy's own
        is_new = np.arange(learned, len(contents.catalog)) >= contents.trained
        self.reach = np.where(is_new, np.float32(NEW_REACH), np.float32(RARE_REACH))
        self.most_reach = float(self.reach.max(initial=0))

    @classmethod
    def shapes(cls, contents: "Contents") -> dict[str, tuple[int, ...]]:
        if not (contents.learned and contents.onnx and contents.tables["constants"].values()[3] >= 1e-3):
            raise ValueError("the scorer needs learned items, model.onnx and a noise of at least 0.001")
        return network_shapes(contents.tables, contents.learned + 1 + len(contents.tags))

    def tag_rows(self, tags: Sequence[str]) -> list[int]:
        """The network's rows for those of these tags that it knows."""
        return [self._row_of_tag[tag] for tag in dict.fromkeys(tags) if tag in self._row_of_tag]

    def table_rows(self, rows: Ints) -> Ints:
        """The network's rows for catalog rows. Every item that it does not know shares one."""
        return np.where((rows >= 0) & (rows < self.scored), rows, self.scored)

    def profile(self, history: History) -> "MetaCFProfile":
        return MetaCFProfile(self, history)

    def likeness(self, rows: Ints) -> Floats:
        """By learned vectors, and by tags where either item has none."""
        all_scored = rows.max() < self.scored
        vectors = self.network.vectors(rows if all_scored else self.table_rows(rows))
        products = vectors @ vectors.T
        inverse = (products.diagonal() + np.float32(1e-12)) ** -0.5
        cosines: Floats = products * inverse * inverse[:, None]
        if all_scored or not self.tagged:
            return cosines
        unscored = rows >= self.scored
        return np.where(unscored | unscored[:, None], super().likeness(rows), cosines)

    def leanings(self, count: int, watched: int) -> Floats:
        """How each item's vector, less the usual like's, moves the scores of the most liked items."""
        vectors, rows = self.network.vectors, np.arange(self.scored)
        popularity = self.contents.popularity[: self.scored] + np.float32(1e-6)
        parts = np.array_split(rows, 1 + len(rows) // 4096)  # a large table is never whole in floats
        usual = sum(popularity[part] @ vectors(part) for part in parts) / popularity.sum()
        most_liked = vectors(np.argsort(-popularity, kind="stable")[:watched])
        leanings: Floats = (vectors(rows[:count]) - usual) @ (most_liked - most_liked.mean(axis=0)).T
        return leanings

    @cached_property
    def baseline(self) -> Floats:
        """An unscored item has only its tags to show, so it is held to the highest."""
        relevance = super().baseline.copy()
        relevance[self.scored :] = relevance.max()
        return relevance


class MetaCFProfile(TagProfile):
    scorer: MetaCFScorer

    def __init__(self, scorer: MetaCFScorer, history: History) -> None:
        """`owner` is the entry behind each input. An unlearned item is read as its tags, which share it."""
        super().__init__(scorer, history)
        known = history.rows.view(np.uintp) < scorer.scored  # unsigned, so -1 is not
        self.owner = owner = known.nonzero()[0]
        if len(owner) == len(known):
            self.inputs = Inputs(history.rows, history.levels, self.weights, self._aversion(self.weights))
            return
        others = (~known).nonzero()[0].tolist() if scorer.contents.tags else []
        found = [(entry, scorer.tag_rows(self.tags[entry])) for entry in others]
        extra = np.array([(entry, row, len(each)) for entry, each in found for row in each], np.intp)
        entries, tag_rows, counts = extra.reshape(-1, 3).T
        self.owner = np.concatenate([owner, entries])
        self.inputs = Inputs(
            np.concatenate([history.rows[owner], tag_rows]),
            history.levels[self.owner],
            np.concatenate([self.weights[owner], self.weights[entries] / counts], dtype=np.float32),
            self._aversion(self.weights * (history.rows >= 0))[self.owner],
        )

    def _aversion(self, weights: Floats) -> Floats:
        """The share of each entry that counts against its item's neighbours: all of a dislike.

        A poor rating mostly shows what the user tries, which the network has learned to read. So it counts
        against them only as far as poor ratings are the rule: by the fourth power of their share.
        """
        poor = self.history.levels < min(POOR_LEVEL, self.scorer.contents.feedback.like_level)
        aversion = poor.astype(np.float32)
        if np.count_nonzero(poor):
            aversion *= (float(aversion.dot(weights)) / max(float(np.add.reduce(weights)), 1e-9)) ** 4
            aversion[poor & ~self.history.rated] = 1
        return aversion

    @property
    def personalized(self) -> bool:
        return bool(np.count_nonzero(self.inputs.weights) or self.tag_vector)

    @cached_property
    def _learned(self) -> tuple[Floats, float, float]:
        """The network's relevance, `(scored,)`, its mean, and the span from there to its best."""
        scores = self.scorer.network.relevance(self.inputs)
        mean = float(scores.dot(self.scorer.even_shares))
        return scores, mean, max(scores.item(scores.argmax()) - mean, 1.0)

    def head(self) -> tuple[Floats, float]:
        scores, mean, span = self._learned
        return scores, mean + span * (self.scorer.most_reach - UNSCORED_START + 1e-4)

    @cached_property
    def relevance(self) -> Floats:
        """Tags place an unscored item within the learned ones' span, so that it competes fairly."""
        scores, mean, span = self._learned
        if not len(self.scorer.reach):
            return scores
        placed = np.full(len(self.scorer.reach), mean - UNSCORED_START * span, np.float32)
        if self.tag_vector:
            match = self.scorer.tag_index.match(self.tag_vector)
            placed += span * self.scorer.reach * np.where(match > 0, np.abs(match) ** 0.5, match)
        return np.concatenate([scores, placed])

    def predict(self, rows: Ints) -> Floats:
        scores, mean, _ = self._learned
        relevance = scores if rows.max(initial=0) < len(scores) else self.relevance
        wanted = np.where(rows >= 0, relevance[rows], np.float32(mean))
        return self.scorer.network.predict(self.inputs, self.scorer.table_rows(rows), wanted)

    @cached_property
    def _effects(self) -> tuple[Ints, Floats, Floats]:
        """The liked entries that were read, and how far the user's vector moved by each and by all."""
        network, owner = self.scorer.network, self.owner
        liked = np.flatnonzero(np.bincount(owner, minlength=len(self.pulls)) * self.pulls > 0)
        liked = liked[np.argsort(self.pulls[liked], kind="stable")[-MOST_CAUSES:]]
        left_out = np.vstack([owner == liked[:, None], np.ones(len(owner), bool)])
        effects = network.encode(self.inputs) - network.encode_without(self.inputs, left_out)
        return liked, effects[:-1], effects[-1]

    def cause(self, row: int) -> Cause | None:
        """The liked item without which this one would fall furthest, if the two are also alike."""
        if row >= self.scorer.scored:
            return super().cause(row)
        network, (entries, effects, whole) = self.scorer.network, self._effects
        output = network.outputs(np.array([row]))[0] - network.usual_output
        gains = (effects @ output) * (self.history.rows[entries] != row)
        if whole @ output < LEAST_LIFT or gains.max(initial=0) <= 0:
            return None
        entry = int(entries[gains.argmax()])
        read, vector = self.owner == entry, network.vectors(np.array([row]))[0]
        cited = network.vectors(self.inputs.rows[read]).sum(axis=0)
        if cited @ vector >= LEAST_LIKENESS * math.sqrt((cited @ cited) * (vector @ vector)):
            return Cause("history", entry)
        return Cause("taste") if len(entries) > 1 else None

    def influence(self, rows: Ints, chances: Floats, watched: int) -> Floats:
        network, rows, ones = self.scorer.network, self.scorer.table_rows(rows), np.ones_like(chances)
        users = network.encode_with(self.inputs, Inputs(rows, SUPPOSED_LEVEL * ones, ones, 0 * ones))
        users -= chances @ users / chances.sum()  # what any answer would do is no news
        outputs = network.outputs(rows[:watched])
        moves: Floats = users @ (outputs - outputs.mean(axis=0)).T
        return moves
