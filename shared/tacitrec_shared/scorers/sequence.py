"""The "sequence" scorer, for timed logs: what comes next, given order, trends, repeats and words."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.format.trends import log_shares
from tacitrec_shared.scorers import repeats
from tacitrec_shared.scorers.interface import POPULARITY_DISCOUNT, Cause, History, Session
from tacitrec_shared.scorers.learned import MOST_CAUSES, SUPPOSED_LEVEL, LearnedProfile, LearnedScorer
from tacitrec_shared.scorers.sequence_network import (
    LEADING,
    OPINION,
    SequenceNetwork,
    Visits,
    context_terms,
    normalized,
    sequence_shapes,
)

if TYPE_CHECKING:
    from tacitrec_shared.format.contents import Contents

# Levels are in spans from the learned items' mean relevance to the user's best. An exact match of terms adds
# to their vectors, which cannot tell one rare word from another and know nothing of a word that is new.
RARE_MATCH, NEW_MATCH = 0.3, 1.35
# The new item that suits a user best stands at the first level with no match, and at the second with a
# perfect one. The others fall in behind it, so a large launch gets a place or two on a page, and not all.
NEW_LEVELS = -0.15, 0.95
RECENT_HALF_LIFE = 3.0  # visits. The terms that an unlearned item is matched against lean on the latest


class SequenceScorer(LearnedScorer):
    kind, summary, lowest_sdk = "sequence", "order, trends, repeats and words, with MetaCF's masking", "0.2.0"
    network: SequenceNetwork

    def __init__(self, contents: "Contents", session: Session | None = None) -> None:
        super().__init__(contents, session)
        assert contents.trends
        self.network = SequenceNetwork(contents.tables, contents.learned, session)
        self.trends = np.ascontiguousarray(log_shares(contents.trends.padded(len(contents.catalog))).T)
        self.aptitudes = contents.tables["aptitudes"].values()

    @classmethod
    def shapes(cls, contents: "Contents") -> dict[str, tuple[int, ...]]:
        if not contents.trends:
            raise ValueError("the scorer needs trends")
        return sequence_shapes(contents.tables, cls.table_length(contents))

    def profile(self, history: History) -> "SequenceProfile":
        return SequenceProfile(self, history)

    @cached_property
    def _term_vectors(self) -> Floats:
        return self.network.vectors(np.arange(self.scored + 1, self.table_length(self.contents)))

    @cached_property
    def unlearned_vectors(self) -> Floats:
        """`(items - learned, width)`: the sum of each item's terms' vectors, times their shares of it."""
        return self.term_index.embed(self.contents.tags, self._term_vectors)

    @cached_property
    def usual_output(self) -> Floats:
        """What a user's vector is multiplied by, on average over the learned items."""
        learned, table = self.scored, self.contents.tables["vectors"]
        vector = table.stored[:learned].mean(axis=0, dtype=np.float32) * table.scale
        return np.concatenate(
            [[0, self.network.biases[:learned].mean()], self.trends[:, :learned].mean(axis=1), vector]
        )

    def vectors(self, rows: Ints) -> Floats:
        vectors, unlearned = self.network.vectors(self.table_rows(rows)), rows >= self.scored
        if unlearned.any():
            vectors[unlearned] = self.unlearned_vectors[rows[unlearned] - self.scored]
        return vectors

    def entry_vectors(self, history: History) -> Floats:
        """`(entries, width)`. An item that has left the catalog is read as the tags remembered with it."""
        vectors = self.vectors(history.rows)
        for entry, tags in history.remembered.items():
            for tag, share in self.term_index.vector(tags).items():
                vectors[entry] += share * self.network.vectors(np.array(self.term_rows([tag]), np.intp)).sum(
                    axis=0
                )
        return vectors


class SequenceProfile(LearnedProfile):
    scorer: SequenceScorer

    def __init__(self, scorer: SequenceScorer, history: History) -> None:
        super().__init__(scorer, history)
        assert scorer.contents.trends
        self.vectors, visits = (
            scorer.entry_vectors(history),
            Visits.of(history, scorer.contents.feedback.like_level),
        )
        self.visits, lag = visits, scorer.contents.trends.lag(history.now)
        self.read = normalized(self.vectors)[visits.entries]
        self.shares = scorer.network.shares(visits, history.levels, self.aversion) * self.read.any(axis=1)
        self.context = context_terms(visits.gap, math.nan if lag is None else lag)
        self.trending = lag is not None
        self.user = self._user(self.read, self.shares, self.context)

    def _user(self, read: Floats, shares: Floats, context: Floats) -> Floats:
        user = self.scorer.network.user(read, shares, context)
        user[2:LEADING] *= self.trending
        return user

    @cached_property
    def weights(self) -> Floats:
        """For matching terms: each entry's events, a tenth whatever their age and the rest if recent."""
        recency = 0.1 + 0.9 * np.exp2(-self.visits.behind / RECENT_HALF_LIFE)
        return np.bincount(self.visits.entries, self.visits.weights * recency, len(self.history.rows)).astype(
            float
        )

    @property
    def personalized(self) -> bool:
        return bool(self.shares.any()) or self.term_vector is not None

    @cached_property
    def learned_relevance(self) -> Floats:
        return self.scorer.network.relevance(self.user, self.scorer.trends[:, : self.scorer.scored])

    @cached_property
    def _as_new(self) -> Floats:
        """Every item's relevance, were it new to the user."""
        scorer, user, contents = self.scorer, self.user, self.scorer.contents
        if scorer.scored == len(contents.catalog):
            return self.learned_relevance
        taste, rare = scorer.unlearned_vectors @ user[LEADING:], contents.trained - scorer.scored
        rest = taste + user[2:LEADING] @ scorer.trends[:, scorer.scored :] + user[0]
        rest[:rare] += (
            user[1] * scorer.network.biases[scorer.scored] + self.span * RARE_MATCH * self.match[:rare]
        )
        if rare < len(rest):
            rest[rare:] = self._launched(taste[rare:], self.match[rare:], rest[rare:])
        return np.concatenate([self.learned_relevance, rest])

    def _launched(self, taste: Floats, match: Floats, unbiased: Floats) -> Floats:
        """Items that came with a catalog update. One that is trending may also rise as others do."""
        scorer, contents = self.scorer, self.scorer.contents
        fit = taste + self.span * NEW_MATCH * match
        best = int(fit.argmax())
        tags, blend = contents.catalog.tags[contents.trained + best], self.term_vector
        by_tags = 0.0 if blend is None else scorer.term_index.tag_cosine(tags, blend)
        level = np.interp(max(match.item(best), math.sqrt(max(by_tags, 0))), (0, 1), NEW_LEVELS)
        placed = fit + (self.mean + self.span * float(level) - fit[best])
        rising = (contents.recent[contents.trained :] > 0) & self.trending
        typical = unbiased + self.user[1] * scorer.usual_output[1]
        return np.asarray(np.where(rising, np.maximum(placed, typical), placed))

    @cached_property
    def relevance(self) -> Floats:
        """The user's own likes get the odds of coming again, where the log had repeats to learn them from."""
        scorer, history = self.scorer, self.history
        entries = np.flatnonzero((history.rows >= 0) & (self.pulls > 0))
        if not len(entries) or not scorer.aptitudes.any():
            return self._as_new
        relevance, rows = self._as_new.copy(), history.rows[entries]
        aptitudes, trends = scorer.aptitudes[scorer.table_rows(rows)], scorer.trends[:, rows] * self.trending
        relevance[rows] = scorer.network.repeat_odds(
            repeats.features(self.visits, entries, relevance[rows], aptitudes, trends)
        )
        return relevance

    def similarity(self) -> Floats:
        """Against a new device's relevance at the same moment, so that what is rising keeps some lead."""
        anyone = self.scorer.profile(History.empty()._replace(now=self.history.now)).relevance.copy()
        scored, rows = self.scorer.scored, self.history.rows
        # Unlearned items have only their terms to show, so they are held to a median. Beside an item that was
        # learned, the rare ones are held to the best, or a word of its title would outweigh who chose it.
        np.maximum(anyone[scored:], np.median(anyone[:scored]), out=anyone[scored:])
        if ((rows >= 0) & (rows < scored)).any():
            anyone[scored : self.scorer.contents.trained] = anyone.max()
        return self._as_new - POPULARITY_DISCOUNT * anyone

    def _encode_changed(self, shares: Floats, sums: Floats) -> Floats:
        """The user's vector with each case's `shares`, `(cases, sums + 1)`, and `sums` added."""
        totals = self.shares.sum(axis=1) + shares
        return self.scorer.network.encode(self.shares @ self.read + sums, totals, self.context)

    @cached_property
    def effects(self) -> tuple[Ints, Floats, Floats]:
        """Only the entries that weigh most in the sums are tried, since each takes a pass of the network."""
        entries, size = self.visits.entries, len(self.pulls)
        shares = np.array([np.bincount(entries, each, size) for each in self.shares], np.float32).T
        heft = np.delete(shares, [OPINION, -1], axis=1).sum(axis=1) * (self.pulls > 0)
        liked = np.argsort(heft, kind="stable")[-MOST_CAUSES // 4 :]
        liked = liked[heft[liked] > 0]
        sums = shares[liked, :, None] * normalized(self.vectors[liked])[:, None]
        without = self._encode_changed(
            -np.vstack([shares[liked], self.shares.sum(axis=1)]),
            -np.vstack([sums, [self.shares @ self.read]]),
        )
        effects = self.user - without
        effects[:, 2:LEADING] *= self.trending
        return liked, effects[:-1], effects[-1]

    def outputs(self, rows: Ints, vectors: Floats) -> Floats:
        scorer, outputs = self.scorer, np.zeros((len(rows), len(self.user)), np.float32)
        outputs[:, 1] = scorer.network.biases[np.minimum(rows, scorer.scored)]
        outputs[:, 2:LEADING], outputs[:, LEADING:] = scorer.trends[:, rows].T, vectors
        return outputs - scorer.usual_output

    def entry_vectors(self, entries: Ints) -> Floats:
        return self.vectors[entries]

    def causes(self, rows: Ints) -> list[Cause | None]:
        """Where terms do not account for an unlearned item, its vector may."""
        causes = super().causes(rows)
        left = [n for n, row in enumerate(rows.tolist()) if row >= self.scorer.scored and not causes[n]]
        for place, cause in zip(left, self.learned_causes(rows[left]), strict=True):
            causes[place] = cause
        return causes

    def influence(self, rows: Ints, chances: Floats, watched: int) -> Floats:
        network, vectors = self.scorer.network, self.scorer.vectors(rows)
        shares = np.ones((len(rows), network.sums + 1), np.float32)
        shares[:, OPINION], shares[:, -1] = (SUPPOSED_LEVEL - network.centre) * network.stretch, 0
        users = self._encode_changed(shares, shares[:, :, None] * normalized(vectors)[:, None])[:, LEADING:]
        users -= chances @ users / chances.sum()  # what any answer would do is no news
        return np.asarray(users @ (vectors[:watched] - vectors[:watched].mean(axis=0)).T)
