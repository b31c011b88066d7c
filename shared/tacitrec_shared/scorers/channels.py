"""The "channels" scorer: a weighted sum of a few signals. docs/spec/channels.md is its specification.

Popularity, quality and trend are the same for everyone. The history is read in four *views*, which fade at
different rates, and each view feeds four families of channels: how mainstream it is, its taste vector, its
items' links and its text. An item that the user has had gets the repeat channels in place of those families.
"""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from tacitrec_shared.arrays import Floats, Ints, Mask
from tacitrec_shared.scorers.affinity import AffinityScorer
from tacitrec_shared.scorers.interface import Cause, History, Session
from tacitrec_shared.scorers.lazy import lazy
from tacitrec_shared.scorers.tags import TagProfile
from tacitrec_shared.scorers.views import VIEWS, repeat_counts, sums_by, views_of

if TYPE_CHECKING:
    from tacitrec_shared.format.contents import Contents

# These are the places in the table `weights`.
POPULARITY, QUALITY, RISE, HAD, HAD_POPULARITY, HAD_RISE, FAME = range(7)
MAINSTREAM, TASTE, LINKS, TEXT, REPEATS = (slice(7 + n * VIEWS, 7 + (n + 1) * VIEWS) for n in range(5))
# An item that was not learned has no vector or link, so its text stands in for them.
UNLEARNED = REPEATS.stop
CHANNELS, FEATURES = UNLEARNED + 1, 8
LEAST_SHARED = 0.25  # The words that only an added item has are offset down to this length of the rest.
STALE = 16  # Trends count half as much when they are this many half-lives old.
KEEN_RATER = 20  # Past so many ratings, the unlearned items that a user reaches are more and more obscure.
PRIOR_RATINGS = 3.0  # A user's own mean and spread are shrunk as if by this many typical ratings.
CLEAR_LIFT = 0.25  # The likes must add these log-odds to an item, for its reason to speak of them.
LEAST_LIKENESS = 0.4  # A reason names a like only if the two items are this alike, or are linked.
# Where their terms account for most of the gain, this cosine is enough, or half for an unlearned item.
LEAST_COSINE = 0.2
# A user's *niche* grows by this much for each unit of fame that their likes lack, up to the most.
NICHE_SLOPE, MOST_NICHE = 0.35, 0.75
NICHE_TEXT = 5.0  # Little was learned of a niche's items, so their text gains this weight times the niche.


def _add(total: Floats, values: Floats, factor: float) -> None:
    """By blocks, so that the products stay in the processor's cache."""
    for start in range(0, len(total), 2**16):
        total[start : start + 2**16] += np.float32(factor) * values[start : start + 2**16]


class ChannelScorer(AffinityScorer):
    kind = "channels"
    summary = "a weighted sum of popularity, trend, taste, links between items, text and repeats"

    @classmethod
    def shapes(cls, contents: "Contents") -> dict[str, tuple[int, ...]]:
        tables = contents.tables
        (placed, rank), starts, rows = (
            tables["vectors"].stored.shape,
            *(tables[name].stored for name in ("link_starts", "link_rows")),
        )
        sound = starts.dtype.kind == rows.dtype.kind == "u" and 0 < starts.size <= contents.learned + 1
        sound = sound and placed <= contents.learned and rows.max(initial=0) < max(contents.learned, 1)
        if (
            not sound
            or (np.diff(starts.astype(np.int64)) < 0).any()
            or tables["constants"].values().min() <= 0
        ):
            raise ValueError("the vectors, the links or the constants do not fit the learned items")
        links = (int(starts.max()),)
        return {
            "contexts": (placed, rank),
            "link_starts": (starts.size,),
            "link_rows": links,
            "link_values": links,
            "weights": (CHANNELS,),
            "head": (FEATURES, 3),
            "constants": (6,),
        }

    def __init__(self, contents: "Contents", session: Session | None = None) -> None:
        super().__init__(contents, session)
        self.weights, self.head = contents.tables["weights"].values(), contents.tables["head"].values()
        # These are levels: the mean rating, a deviation of quality, and a rating's usual error.
        self.mean_level, self.quality_level, self.spread = contents.tables["constants"].values()[2:5].tolist()
        self.text_weight = max(sum(self.weights[TEXT].tolist()), 0.1)

    @cached_property
    def text_gains(self) -> Floats:
        """What each item's text channels are multiplied by, `(items,)`.

        An added item has nothing but its text, so words that no other item has must not dilute its tags.
        """
        gains, trained = np.ones(len(self.fame), np.float32), self.contents.trained
        gains[self.contents.learned :] += self.weights[UNLEARNED] / self.text_weight
        if trained < len(gains):
            gains[trained:] /= np.maximum(self.term_index.shared_lengths(trained), LEAST_SHARED)
        return gains

    @cached_property
    def base(self) -> Floats:
        """The part of a new item's relevance that neither the history nor the time moves, `(items,)`."""
        w, fame = self.weights, self.fame
        return np.asarray((w[POPULARITY] + w[FAME] / 2 * fame) * fame + w[QUALITY] * self.contents.quality)

    def profile(self, history: History) -> "ChannelProfile":
        return ChannelProfile(self, history)


class ChannelProfile(TagProfile):
    scorer: ChannelScorer

    @lazy
    def views(self) -> Floats:
        """Each entry's weight in each view, `(VIEWS, entries)`. A dislike's is negative."""
        return views_of(self.history, self.faded, self.scorer.contents.feedback)

    @lazy
    def freshness(self) -> float:
        """How far the trends count, from 0 to 1."""
        trends = self.scorer.contents.trends
        lag = trends.lag(self.history.now) if trends else None
        return 0.0 if lag is None else 1 / (1 + lag / STALE)

    @lazy
    def _known(self) -> Mask:
        return self.history.rows >= 0

    @lazy
    def _liked(self) -> Ints:
        """The liked entries that are in the catalog."""
        return ((self.history.levels >= self.scorer.contents.feedback.like_level) & self._known).nonzero()[0]

    @lazy
    def mainstream(self) -> Floats:
        """The mean fame of each view's likes, shrunk toward 0, `(VIEWS,)`."""
        likes = np.maximum(self.views, 0) * self._known
        return np.asarray(likes.dot(self.scorer.fame[self.history.rows]) / (np.add.reduce(likes, 1) + 0.3))

    @lazy
    def _placed(self) -> Floats:
        return self.scorer.placed(self.history.rows)

    @lazy
    def tastes(self) -> Floats:
        """Each view's taste vector, `(VIEWS, rank)`."""
        return np.asarray(self.views.dot(self._placed[1]))

    @lazy
    def _links(self) -> tuple[Ints, Ints, Floats]:
        return self.scorer.links(self.history.rows)

    @lazy
    def linked(self) -> tuple[Ints, Floats]:
        """The rows that the history links to, and each view's channel for them, `(VIEWS, rows)`."""
        places, targets, values = self._links
        reached = np.bincount(targets)
        rows = (reached > 0).nonzero()[0]
        reached[rows] = np.arange(len(rows))
        return rows, np.arcsinh(sums_by(reached[targets], self.views.take(places, 1) * values, len(rows)))

    @lazy
    def _terms(self) -> tuple[Ints, Floats, Floats]:
        """The history's terms, their part in each view's blend, and 1 over the length of each blend."""
        index, gone, known = self.scorer.term_index, self.history.remembered, self._known.nonzero()[0]
        entries, numbers, shares = index.cells(self.history.rows[known])
        entries = known[entries]
        if gone:
            places, more_numbers, more_shares = index.cells_of(list(gone.values()))
            entries = np.append(entries, np.array(list(gone))[places])
            numbers, shares = np.append(numbers, more_numbers), np.append(shares, more_shares)
        last = np.empty(index.size, np.intp)  # A term's parts are added up at its last cell.
        last[numbers] = np.arange(len(numbers))
        blends = sums_by(last[numbers], self.views.take(entries, 1) * shares, len(numbers))
        return numbers, blends, 1 / np.maximum(np.sqrt(np.add.reduce(blends * blends, 1)), 1e-3)

    def text(self, mix: Floats) -> Floats:
        """The sum over the views of `mix` times the cosine of each item to the view's terms, `(items,)`."""
        index = self.scorer.term_index
        if index.empty:
            return index.match(None)
        numbers, blends, scales = self._terms
        return index.match(np.bincount(numbers, (mix * scales).dot(blends), index.size))

    @lazy
    def _text(self) -> Floats:
        return self.text(self.scorer.weights[TEXT])

    @lazy
    def had(self) -> tuple[Ints, Floats]:
        """The history's rows in the catalog, and their faded counts of likes as channels, `(VIEWS, rows)`."""
        return self.history.rows[self._known], np.log1p(3 * repeat_counts(self.history)[:, self._known])

    def channels(self) -> Floats:
        """Every channel by itself, `(CHANNELS, items)`. `weights` times this is `relevance`, as trained."""
        scorer, (had, repeats) = self.scorer, self.had
        table = np.zeros((CHANNELS, len(scorer.fame)), np.float32)
        table[:HAD] = scorer.fame, scorer.contents.quality, scorer.rise * self.freshness
        table[FAME], table[MAINSTREAM] = scorer.fame**2 / 2, np.outer(self.mainstream, scorer.fame)
        table[TASTE, : len(scorer.vectors)] = self.tastes @ scorer.vectors.T
        table[LINKS, self.linked[0]] = self.linked[1]
        table[TEXT] = [self.text(mix) for mix in np.eye(VIEWS)]
        table[UNLEARNED] = scorer.weights[TEXT] @ table[TEXT] / scorer.text_weight
        table[UNLEARNED, : scorer.contents.learned] = 0
        table[FAME:, had], table[HAD, had] = 0, 1
        table[HAD_POPULARITY, had], table[HAD_RISE, had] = table[POPULARITY, had], table[RISE, had]
        table[REPEATS, had] = repeats
        return table

    @lazy
    def as_new(self) -> Floats:
        """Each item's relevance if the user had not had it, `(items,)`."""
        scorer, w = self.scorer, self.scorer.weights
        scores: Floats = self._text * scorer.text_gains
        scores += scorer.base
        _add(scores, scorer.fame, w[MAINSTREAM].dot(self.mainstream))
        if self.freshness:
            _add(scores, scorer.rise, w[RISE] * self.freshness)
        scores[: len(scorer.vectors)] += scorer.vectors.dot(w[TASTE].dot(self.tastes))
        if len(scorer.link_rows):
            scores[self.linked[0]] += w[LINKS].dot(self.linked[1])
        return scores

    @lazy
    def relevance(self) -> Floats:
        scorer, w, (had, repeats) = self.scorer, self.scorer.weights, self.had
        if scorer.session:
            return scorer.session("relevance", self._feed())
        scores = self.as_new.copy()
        scores[had] = (
            w[HAD]
            + (w[POPULARITY] + w[HAD_POPULARITY]) * scorer.fame[had]
            + (w[RISE] + w[HAD_RISE]) * self.freshness * scorer.rise[had]
            + w[QUALITY] * scorer.contents.quality[had]
            + w[REPEATS] @ repeats
        )
        return scores

    def calibrated(self, blocked: Mask) -> Floats:
        """The less mainstream the user's likes are, the less an item's fame counts (Steck, 2018)."""
        if not np.count_nonzero(self._known > blocked[self.history.rows]):
            return self._calibrated_as_new
        scores, had = self._calibrated_as_new.copy(), self.had[0]
        scores[had] = self.relevance[had]
        return scores

    @lazy
    def _calibrated_as_new(self) -> Floats:
        scorer, rows, liked = self.scorer, self.history.rows, self._liked
        scores = self.relevance if scorer.session else self.as_new
        weights = np.minimum(self.faded[liked], 1)
        fame = float(weights.dot(scorer.fame[rows[liked]])) / (float(np.add.reduce(weights)) + 1)
        if fame >= 0:
            return scores
        niche = min(-NICHE_SLOPE * fame, MOST_NICHE)
        calibrated: Floats = self._text * (niche * NICHE_TEXT / scorer.text_weight)
        _add(calibrated, scorer.fame, -niche)
        calibrated += niche * fame
        calibrated += scores
        return calibrated

    def similarity(self) -> Floats:
        w, row = self.scorer.weights, int(self.history.rows.max(initial=0))
        return self.scorer.alike_to(row, float(w[TASTE].sum()), float(w[LINKS].sum()))

    def _feed(self, features: "Floats | None" = None) -> dict[str, Floats]:
        """The inputs of model.onnx."""
        scorer, (had, repeats) = self.scorer, self.had
        numbers = {name: getattr(scorer, name) for name in ("weights", "head", "vectors", "fame")}
        numbers |= {"contexts": scorer.contents.tables["contexts"].values()}
        numbers |= {"quality": scorer.contents.quality, "rise": scorer.rise * self.freshness}
        numbers |= {"views": self.views[:, self.history.rows >= 0], "repeats": repeats}
        numbers |= {"text": self._text * scorer.text_gains, "link_values": scorer.link_values}
        numbers |= {"features": np.zeros((0, FEATURES)) if features is None else features}
        sources = np.arange(len(scorer.link_starts) - 1).repeat(np.diff(scorer.link_starts))
        rows = {"rows": had, "link_sources": sources, "link_rows": scorer.link_rows}
        feed = {name: np.asarray(each, np.float32) for name, each in numbers.items()}
        return feed | {name: each.astype(np.int64) for name, each in rows.items()}

    @property
    def personalized(self) -> bool:
        return bool(np.count_nonzero(self.views))

    def causes(self, rows: Ints) -> list[Cause | None]:
        """A like accounts for an item by what it adds to its relevance, times how alike the two are."""
        scorer, w, liked = self.scorer, self.scorer.weights, self._liked
        if not len(liked):
            return super().causes(rows)
        cited, views = self.history.rows[liked], self.views.take(liked, 1)
        ours, theirs = scorer.placed(rows), self._placed.take(liked, 1)
        cosines = text = scorer.term_index.cosines(rows, cited)
        if not scorer.term_index.empty:
            text = cosines * (w[TEXT] * self._terms[2]).dot(views)
            text *= scorer.text_gains[rows, None]
        likeness = scorer.alike(ours[2].dot(theirs[2].T), cosines)
        gains = ours[0].dot(theirs[1].T) * w[TASTE].dot(views) + text
        if len(scorer.link_rows):
            places, targets, values = scorer.links(cited)
            wanted, links = (rows[:, None] == targets).nonzero()
            places, strengths = places[links], np.arcsinh(values[links])
            gains[wanted, places] += strengths * w[LINKS].dot(views)[places]
            likeness[wanted, places] += strengths / 2
        gains = np.maximum(gains, 0) * (rows[:, None] != cited)  # An item is not its own reason.
        by_text = 2 * text > gains
        least = LEAST_COSINE / (1 + (rows[:, None] >= scorer.contents.learned))
        alike = (by_text & (cosines >= least)) | (likeness >= LEAST_LIKENESS)
        claims = gains * likeness * alike
        lifts, otherwise = np.add.reduce(gains, 1).tolist(), Cause("taste") if len(liked) > 1 else None
        causes = [
            Cause("tags" if by_text.item(n, best) else "history", liked.item(best))
            if claims.item(n, best) > 0
            else otherwise
            for n, best in enumerate(claims.argmax(1).tolist())
        ]
        return [cause if lift > CLEAR_LIFT else None for cause, lift in zip(causes, lifts, strict=True)]

    def features(self, rows: Ints) -> Floats:
        """What the head reads of the user and of these rows, `(rows, FEATURES)`. A row may be -1."""
        scorer, history, contents = self.scorer, self.history, self.scorer.contents
        rated = (history.rated & self._known).nonzero()[0]
        levels, count = history.levels[rated], len(rated) + PRIOR_RATINGS
        errors = levels - scorer.mean_level - scorer.quality_level * contents.quality[history.rows[rated]]
        bias, likes = (
            float(np.add.reduce(errors)) / count,
            np.count_nonzero(levels >= contents.feedback.like_level),
        )
        errors -= bias
        variance = (float(errors.dot(errors)) / scorer.spread**2 + PRIOR_RATINGS) / count
        user = 1, bias / scorer.spread, (2 * likes - len(rated)) / count, math.log(variance)
        quality, fame, lift = contents.quality.item, scorer.fame.item, self.as_new[rows] - scorer.base[rows]
        obscure = -math.log1p(len(rated) / KEEN_RATER)
        items = [
            (
                row >= contents.learned,
                quality(row),
                fame(row) if row < contents.learned else obscure,
                math.asinh(own),
            )
            if row >= 0
            else (1, 0, obscure, 0)
            for row, own in zip(rows.tolist(), lift.tolist(), strict=True)
        ]
        return np.array([user + item for item in items], float).reshape(-1, FEATURES)

    def predict(self, rows: Ints) -> Floats:
        features, session = self.features(rows), self.scorer.session
        return session("prediction", self._feed(features)) if session else features @ self.scorer.head
