"""The "sequence" scorer, for timed logs: what comes next, given order, trends, repeats and words."""

import math
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from tacitrec_shared.arrays import Floats, Ints, Mask
from tacitrec_shared.format.catalog import SMALL
from tacitrec_shared.scorers import repeats
from tacitrec_shared.scorers.interface import POPULARITY_DISCOUNT, Cause, History, Session
from tacitrec_shared.scorers.lazy import lazy
from tacitrec_shared.scorers.learned import MOST_CAUSES, SUPPOSED_LEVEL, LearnedProfile, LearnedScorer, rooted
from tacitrec_shared.scorers.outputs import Outputs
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
# Term vectors are learned from items that people chose, on average 10 to 20 times as often as the least
# chosen of those. A rare item was on offer and hardly chosen, so it starts this far down, in log-odds.
RARE_HANDICAP = 3.0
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
        self.trends = contents.trends.shares(len(contents.catalog))
        self.outputs = Outputs([self.network.biases, *self.trends], contents.tables["vectors"], self.scored)
        self.aptitudes = contents.tables["aptitudes"].values()
        self.repeats = bool(self.aptitudes.any())

    @classmethod
    def shapes(cls, contents: "Contents") -> dict[str, tuple[int, ...]]:
        if not contents.trends:
            raise ValueError("the scorer needs trends")
        return sequence_shapes(contents.tables, cls.table_length(contents))

    def profile(self, history: History) -> "SequenceProfile":
        return SequenceProfile(self, history)

    @cached_property
    def rising(self) -> Ints:
        """The places, among the items that a catalog update added, of those that anyone has had lately."""
        return self.contents.recent[self.contents.trained :].nonzero()[0]

    @cached_property
    def handicaps(self) -> Floats:
        """Of the rare items. One that a refresh of the trends has since counted has none."""
        uncounted = self.contents.recent[self.scored : self.contents.trained] == 0
        return np.where(uncounted, np.float32(RARE_HANDICAP), np.float32(0))

    @cached_property
    def _term_vectors(self) -> Floats:
        return self.network.vectors(np.arange(self.scored + 1, self.table_length(self.contents)))

    @cached_property
    def _term_places(self) -> tuple[Ints, Ints]:
        """The place in a blend of each of `_term_vectors`, and the reverse, or -1 where there is none."""
        places, rows = self.term_index.find(self.contents.tags), np.full(self.term_index.size + 1, -1)
        rows[places] = np.arange(len(places))
        return places, rows

    def _embedded(self, rows: Ints) -> Floats:
        """Unlearned items' vectors, `(rows, width)`: the sum of their terms', times their shares."""
        places, numbers, shares = self.term_index.cells(rows)
        terms = self._term_places[1][numbers]
        known = (terms >= 0).nonzero()[0]
        vectors, places = np.zeros((len(rows), self.network.width), np.float32), places[known]
        firsts = np.diff(places, prepend=-1).nonzero()[0]
        vectors[places[firsts]] = np.add.reduceat(
            self._term_vectors[terms[known]] * shares[known, None], firsts
        )
        return vectors

    @cached_property
    def _unlearned_vectors(self) -> "Floats | None":
        """Every one, `(items - learned, width)`, unless that would take much memory."""
        rows = np.arange(self.scored, min(len(self.contents.catalog), self.scored + SMALL))
        if len(rows) == SMALL:
            return None
        return np.concatenate([self._embedded(part) for part in np.array_split(rows, 1 + len(rows) // 512)])

    def unlearned_products(self, blend: "Floats | None", taste: Floats) -> Floats:
        """Each unlearned item's cosine with a blend, and its vector times `taste`: `(2, items - learned)`."""
        if self._unlearned_vectors is not None:
            return np.array([self.term_index.match(blend), self._unlearned_vectors.dot(taste)])
        places = self._term_places[0]
        return self.term_index.match_both(
            blend, places[places >= 0], self._term_vectors.dot(taste)[places >= 0]
        )

    @cached_property
    def rare_outputs(self) -> "Floats | None":
        """As `Outputs`, `(LEADING + width, items - learned)`, if a few items are rare and none is new."""
        if (
            not self.scored < self.contents.trained == len(self.contents.catalog)
            or self._unlearned_vectors is None
        ):
            return None
        vectors, trends = self._unlearned_vectors.T, self.trends[:, self.scored :]
        first = np.array([[1], [self.network.biases[self.scored]]], np.float32).repeat(vectors.shape[1], 1)
        return np.ascontiguousarray(np.vstack([first, trends, vectors]))

    def vectors(self, rows: Ints) -> Floats:
        vectors, unlearned = self.network.vectors(self.table_rows(rows)), (rows >= self.scored).nonzero()[0]
        if len(unlearned):
            whole, rows = self._unlearned_vectors, rows[unlearned]
            vectors[unlearned] = self._embedded(rows) if whole is None else whole[rows - self.scored]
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
        self.read = normalized(self.vectors).take(visits.entries, 0)
        self.shares = scorer.network.shares(visits, history.levels, self.aversion)
        self.shares *= np.logical_or.reduce(self.read != 0, 1)
        self.context = context_terms(visits.gap, math.nan if lag is None else lag)
        self.trending = lag is not None
        self._wanted: Mask | bool = True  # the entries whose odds of coming again matter

    @lazy
    def user(self) -> Floats:
        user = self.scorer.network.user(self.read, self.shares, self.context)
        if not self.trending:
            user[2:LEADING] = 0
        return user

    @lazy
    def weights(self) -> Floats:
        """For matching terms: each entry's events, a tenth whatever their age and the rest if recent."""
        recency = 0.1 + 0.9 * np.exp2(-self.visits.behind / RECENT_HALF_LIFE)
        return np.bincount(self.visits.entries, self.visits.weights * recency, len(self.history.rows)).astype(
            float
        )

    @property
    def personalized(self) -> bool:
        return bool(np.count_nonzero(self.shares)) or self.term_vector is not None

    @lazy
    def learned_relevance(self) -> Floats:
        scorer = self.scorer
        if scorer.session:
            return scorer.network.relevance(self.user, scorer.trends[:, : scorer.scored])
        return scorer.outputs.times(self.user)

    def for_top(self, k: int, blocked: Mask) -> Self:
        top = super().for_top(k, blocked)
        if self.scorer.repeats:
            top = copy(self) if top is self else top
            top._wanted = ~blocked[self.history.rows]
        return top

    def head(self) -> tuple[Floats, float]:
        """A match is at most 1, so the rare items' terms need not be read to bound them."""
        scorer, rare = self.scorer, self.scorer.rare_outputs
        if rare is None or (
            scorer.repeats and np.count_nonzero((self.history.rows >= scorer.scored) & self._wanted)
        ):
            return self.relevance, -math.inf
        best = float(np.maximum.reduce(self.user.dot(rare) - scorer.handicaps))
        return self._with_repeats(self.learned_relevance), best + self.span * (RARE_MATCH + 1e-4)

    @lazy
    def _as_new(self) -> Floats:
        """Every item's relevance, were it new to the user."""
        scorer, user, contents = self.scorer, self.user, self.scorer.contents
        if scorer.scored == len(contents.catalog):
            return self.learned_relevance
        match, taste = scorer.unlearned_products(self.term_vector, user[LEADING:])
        match[:], rare = rooted(match), contents.trained - scorer.scored
        relevance: Floats = user[2:LEADING].dot(scorer.trends)
        relevance[: scorer.scored], rest = self.learned_relevance, relevance[scorer.scored :]
        rest += taste
        rest += user[0]
        rest[:rare] += user[1] * scorer.network.biases[scorer.scored] + self.span * RARE_MATCH * match[:rare]
        rest[:rare] -= scorer.handicaps
        if rare < len(rest):
            self._launch(taste[rare:], match[rare:], rest[rare:])
        return relevance

    def _launch(self, taste: Floats, match: Floats, relevance: Floats) -> None:
        """Place the items that came with a catalog update. One that is trending may keep its `relevance`."""
        scorer, contents = self.scorer, self.scorer.contents
        fit = taste + self.span * NEW_MATCH * match
        best = int(fit.argmax())
        tags, blend = contents.catalog.tags[contents.trained + best], self.term_vector
        by_tags = 0.0 if blend is None else scorer.term_index.tag_cosine(tags, blend)
        level = np.interp(max(match.item(best), math.sqrt(max(by_tags, 0))), (0, 1), NEW_LEVELS)
        fit += self.mean + self.span * float(level) - fit[best]
        rising = scorer.rising if self.trending else scorer.rising[:0]
        fit[rising] = np.maximum(fit[rising], relevance[rising] + self.user[1] * scorer.outputs.usual[1])
        relevance[:] = fit

    @lazy
    def relevance(self) -> Floats:
        return self._with_repeats(self._as_new)

    def _with_repeats(self, first: Floats) -> Floats:
        """The first rows' relevance, in which the user's own likes get the odds of coming again."""
        scorer, rows = self.scorer, self.history.rows
        if not (scorer.repeats and np.count_nonzero(self._wanted)):
            return first
        entries = ((rows.view(np.uintp) < len(first)) & (self.pulls > 0) & self._wanted).nonzero()[0]
        if not len(entries):
            return first
        relevance, rows = first.copy(), rows[entries]
        aptitudes, trends = (
            scorer.aptitudes[scorer.table_rows(rows)],
            scorer.trends.take(rows, 1) * self.trending,
        )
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

    @lazy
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
        scorer, outputs = self.scorer, np.ones((len(rows), len(self.user)), np.float32)
        outputs[:, 1] = scorer.network.biases[np.minimum(rows, scorer.scored)]
        outputs[:, 2:LEADING], outputs[:, LEADING:] = scorer.trends.take(rows, 1).T, vectors
        return outputs - scorer.outputs.usual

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
