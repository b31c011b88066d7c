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
from tacitrec_shared.format.columns import spans
from tacitrec_shared.format.feedback import Feedback
from tacitrec_shared.scorers.interface import Cause, History
from tacitrec_shared.scorers.lazy import lazy
from tacitrec_shared.scorers.tags import TagProfile, TagScorer

if TYPE_CHECKING:
    from tacitrec_shared.format.contents import Contents

# In each view, a visit counts for this much beside the next one. The last view fades by days instead.
FADES = np.array([[0.1], [0.6], [0.93], [1.0]])
VIEWS = len(FADES)
# These are the places in the table `weights`.
POPULARITY, QUALITY, RISE, HAD, HAD_POPULARITY, HAD_RISE, FAME = range(7)
MAINSTREAM, TASTE, LINKS, TEXT, REPEATS = (slice(7 + n * VIEWS, 7 + (n + 1) * VIEWS) for n in range(5))
CHANNELS, FEATURES = REPEATS.stop, 8
TRIED, DISLIKED = 0.5, -0.5  # Beside a like's 1, these are the pulls of a middling rating and of a dislike.
LENGTH_POWER = 0.7  # A view is divided by its total weight to this power.
STALE = 16  # Trends count half as much when they are this many half-lives old.
PRIOR_RATINGS = 3.0  # A user's own mean and spread are shrunk as if by this many typical ratings.
CLEAR_LIFT = 0.25  # A reason must account for this much, in log-odds.


def interest(levels: Floats, rated: Mask, feedback: Feedback) -> Floats:
    """How far each opinion pulls toward similar items. A middling rating still shows what its rater tries."""
    lower = np.minimum(DISLIKED + 3 * levels * rated, TRIED)
    return np.where(levels >= feedback.like_level, np.float32(1), lower)


class ChannelScorer(TagScorer):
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
            "constants": (5,),
        }

    def __init__(self, contents: "Contents", *arguments: object) -> None:
        super().__init__(contents, *arguments)  # type: ignore[arg-type]
        tables = contents.tables
        self.weights, self.head = tables["weights"].values(), tables["head"].values()
        self.vectors, self.contexts = tables["vectors"].values(), tables["contexts"].values()
        self.link_starts = tables["link_starts"].stored.astype(np.intp)
        self.link_rows, self.link_values = tables["link_rows"].stored, tables["link_values"].values()
        # The floors are the popularity and the recent count that noise alone could give. The rest are levels:
        # the mean rating, a standard deviation of quality, and a rating's usual distance from what is expected.
        self.floor, self.trend_floor, self.mean_level, self.quality_level, self.spread = (
            tables["constants"].values().tolist()
        )

    @cached_property
    def fame(self) -> Floats:
        """The logarithm of each item's popularity, less that of the item of a typical like, `(items,)`."""
        popularity = np.maximum(self.contents.popularity, 0)
        logarithm = np.log1p(popularity / np.float32(self.floor))
        return np.asarray(logarithm - np.float32(popularity @ logarithm / max(popularity.sum(), 1e-9)))

    @cached_property
    def rise(self) -> Floats:
        """The logarithm of each item's recent count over what its popularity would give it, `(items,)`."""
        popularity, recent = np.maximum(self.contents.popularity, 0), self.contents.recent
        usual = popularity * np.float32(recent @ (popularity > 0) / max(popularity.sum(), 1e-9))
        return np.asarray(np.log((recent + self.trend_floor) / (usual + self.trend_floor)))

    @cached_property
    def base(self) -> Floats:
        """The part of a new item's relevance that neither the history nor the time moves, `(items,)`."""
        w, fame = self.weights, self.fame
        return np.asarray((w[POPULARITY] + w[FAME] / 2 * fame) * fame + w[QUALITY] * self.contents.quality)

    def links(self, rows: Ints) -> tuple[Ints, Ints, Floats]:
        """The links from these rows: each one's place in `rows`, the row that it leads to, and its value."""
        last = len(self.link_starts) - 1
        linked = np.where((rows >= 0) & (rows < last), rows, last)
        first = self.link_starts[linked]
        places, cells = spans(first, self.link_starts[np.minimum(linked + 1, last)] - first)
        return places, self.link_rows[cells].astype(np.intp), self.link_values[cells]

    def likeness(self, rows: Ints, others: Ints) -> Floats:
        ours, theirs = (_rows_of(self._directions, each) for each in (rows, others))
        return np.asarray((ours @ theirs.T + super().likeness(rows, others)) / 2)

    @cached_property
    def _directions(self) -> Floats:
        return np.asarray(self.vectors / (np.linalg.norm(self.vectors, axis=1, keepdims=True) + 1e-9))

    def profile(self, history: History) -> "ChannelProfile":
        return ChannelProfile(self, history)


class ChannelProfile(TagProfile):
    scorer: ChannelScorer

    @lazy
    def _visits(self) -> Floats:
        """The distinct times of the events, rising. Those with no time are one visit, the earliest."""
        return np.unique(np.fmax(self.history.event_times, -math.inf))

    def _fading(self, times: Floats) -> Floats:
        """What an event of each of these times counts for in each view, `(VIEWS, times)`."""
        later = len(self._visits) - self._visits.searchsorted(np.fmax(times, -math.inf), "right")
        return np.asarray(FADES**later)

    @lazy
    def views(self) -> Floats:
        """Each entry's weight in each view, `(VIEWS, entries)`. A dislike's is negative."""
        history = self.history
        views = self._fading(history.times) * history.weights
        views[-1] = self.faded
        views *= interest(history.levels, history.rated, self.scorer.contents.feedback)
        views /= np.maximum(np.abs(views).sum(axis=1, keepdims=True), 1) ** LENGTH_POWER
        return views.astype(np.float32)

    @lazy
    def freshness(self) -> float:
        """How far the trends count, from 0 to 1."""
        trends = self.scorer.contents.trends
        lag = trends.lag(self.history.now) if trends else None
        return 0.0 if lag is None else 1 / (1 + lag / STALE)

    @lazy
    def mainstream(self) -> Floats:
        """The mean fame of each view's likes, shrunk toward 0, `(VIEWS,)`."""
        likes = np.maximum(self.views, 0) * (self.history.rows >= 0)
        return np.asarray(likes @ self.scorer.fame[self.history.rows] / (likes.sum(axis=1) + 0.3))

    @lazy
    def tastes(self) -> Floats:
        """Each view's taste vector, `(VIEWS, rank)`."""
        return self.views @ _rows_of(self.scorer.contexts, self.history.rows)

    @lazy
    def linked(self) -> tuple[Ints, Floats]:
        """The rows that the history links to, and each view's channel for them, `(VIEWS, rows)`."""
        places, targets, values = self.scorer.links(self.history.rows)
        rows = np.bincount(targets).nonzero()[0]
        sums = [np.bincount(targets, values * view[places])[rows] for view in self.views]
        return rows, np.arcsinh(np.array(sums, np.float32))

    @lazy
    def _terms(self) -> tuple[Ints, Ints, Floats, Floats]:
        """The history's terms: each one's entry, number and share, and 1 over the length of each view's blend."""
        index, rows, gone = self.scorer.term_index, self.history.rows, self.history.remembered
        known = (rows >= 0).nonzero()[0]
        entries, numbers, shares = index.cells(rows[known])
        entries = known[entries]
        if gone:
            places, *more = index.cells_of(list(gone.values()))
            entries = np.append(entries, np.array(list(gone))[places])
            numbers, shares = np.append(numbers, more[0]), np.append(shares, more[1])
        distinct = np.unique(numbers, return_inverse=True)[1]
        blends = np.array([np.bincount(distinct, shares * view[entries]) for view in self.views])
        return entries, numbers, shares, 1 / np.maximum(np.sqrt((blends * blends).sum(axis=1)), 1e-3)

    def text(self, mix: Floats) -> Floats:
        """The sum over the views of `mix` times the cosine of each item to the view's terms, `(items,)`."""
        index, (entries, numbers, shares, scales) = self.scorer.term_index, self._terms
        if not len(numbers):
            return index.match(None)
        return index.match(np.bincount(numbers, shares * ((mix * scales) @ self.views)[entries], index.size))

    @lazy
    def had(self) -> tuple[Ints, Floats]:
        """The history's rows in the catalog, and their faded counts of likes as channels, `(VIEWS, rows)`."""
        history, known = self.history, self.history.rows >= 0
        faded = self._fading(history.event_times) * history.event_weights
        counts = np.array([np.bincount(history.event_entries, each, len(known)) for each in faded])
        return history.rows[known], np.log1p(3 * counts[:, known])

    def channels(self) -> Floats:
        """Every channel by itself, `(CHANNELS, items)`. `relevance` is the table `weights` times this."""
        scorer, (had, repeats) = self.scorer, self.had
        table = np.zeros((CHANNELS, len(scorer.fame)), np.float32)
        table[:HAD] = scorer.fame, scorer.contents.quality, scorer.rise * self.freshness
        table[FAME], table[MAINSTREAM] = scorer.fame**2 / 2, np.outer(self.mainstream, scorer.fame)
        table[TASTE, : len(scorer.vectors)] = self.tastes @ scorer.vectors.T
        table[LINKS, self.linked[0]] = self.linked[1]
        table[TEXT] = [self.text(mix) for mix in np.eye(VIEWS)]
        table[FAME:, had], table[HAD, had] = 0, 1
        table[HAD_POPULARITY, had], table[HAD_RISE, had] = table[POPULARITY, had], table[RISE, had]
        table[REPEATS, had] = repeats
        return table

    @lazy
    def as_new(self) -> Floats:
        """Each item's relevance if the user had not had it, `(items,)`."""
        scorer, w = self.scorer, self.scorer.weights
        scores = self.text(w[TEXT])
        scores += scorer.base
        scores += np.float32(w[MAINSTREAM] @ self.mainstream) * scorer.fame
        if self.freshness:
            scores += np.float32(w[RISE] * self.freshness) * scorer.rise
        scores[: len(scorer.vectors)] += scorer.vectors @ (w[TASTE] @ self.tastes)
        scores[self.linked[0]] += w[LINKS] @ self.linked[1]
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

    def _feed(self, features: "Floats | None" = None) -> dict[str, Floats]:
        """The inputs of model.onnx."""
        scorer, (had, repeats) = self.scorer, self.had
        numbers = {name: getattr(scorer, name) for name in ("weights", "head", "vectors", "contexts", "fame")}
        numbers |= {"quality": scorer.contents.quality, "rise": scorer.rise * self.freshness}
        numbers |= {"views": self.views[:, self.history.rows >= 0], "repeats": repeats}
        numbers |= {"text": self.text(scorer.weights[TEXT]), "link_values": scorer.link_values}
        numbers |= {"features": np.zeros((0, FEATURES)) if features is None else features}
        sources = np.arange(len(scorer.link_starts) - 1).repeat(np.diff(scorer.link_starts))
        rows = {"rows": had, "link_sources": sources, "link_rows": scorer.link_rows}
        feed = {name: np.asarray(each, np.float32) for name, each in numbers.items()}
        return feed | {name: each.astype(np.int64) for name, each in rows.items()}

    @property
    def personalized(self) -> bool:
        return bool(self.views.any())

    def causes(self, rows: Ints) -> list[Cause | None]:
        scorer, w, history = self.scorer, self.scorer.weights, self.history
        liked = ((history.levels >= scorer.contents.feedback.like_level) & (history.rows >= 0)).nonzero()[0]
        if not len(liked):
            return super().causes(rows)
        cited, views = history.rows[liked], self.views[:, liked]
        text = scorer.term_index.cosines(rows, cited) * ((w[TEXT] * self._terms[3]) @ views)
        gains = _rows_of(scorer.vectors, rows) @ _rows_of(scorer.contexts, cited).T * (w[TASTE] @ views)
        places, targets, values = scorer.links(cited)
        wanted, links = (rows[:, None] == targets).nonzero()
        gains[wanted, places[links]] += np.arcsinh(values[links]) * (w[LINKS] @ views)[places[links]]
        total = (gains + text) * (rows[:, None] != cited)  # An item is not its own reason.
        best = np.arange(len(rows)), total.argmax(axis=1)
        found = zip(liked[best[1]].tolist(), text[best] > gains[best], total.clip(0).sum(axis=1), strict=True)
        return [
            Cause("tags" if by_text else "history", entry) if lift > CLEAR_LIFT else None
            for entry, by_text, lift in found
        ]

    def features(self, rows: Ints) -> Floats:
        """What the head reads of the user and of these rows, `(rows, FEATURES)`. A row may be -1."""
        scorer, history = self.scorer, self.history
        quality, rated = scorer.contents.quality, history.rated & (history.rows >= 0)
        errors = (
            history.levels[rated] - scorer.mean_level - scorer.quality_level * quality[history.rows[rated]]
        )
        count, likes = (
            len(errors) + PRIOR_RATINGS,
            history.levels[rated] >= scorer.contents.feedback.like_level,
        )
        bias = errors.sum() / count
        variance = (((errors - bias) ** 2).sum() + PRIOR_RATINGS * scorer.spread**2) / count
        known = (rows >= 0) & (rows < scorer.contents.learned)
        features = np.empty((len(rows), FEATURES))
        features[:, :4] = 1, bias / scorer.spread, (2 * likes.sum() - len(likes)) / count, 0
        features[:, 3], features[:, 4] = math.log(variance / scorer.spread**2), ~known
        features[:, 5], features[:, 6] = quality[rows] * (rows >= 0), scorer.fame[rows] * known
        features[:, 7] = np.arcsinh(self.as_new[rows] - scorer.base[rows]) * (rows >= 0)
        return features

    def predict(self, rows: Ints) -> Floats:
        features, session = self.features(rows), self.scorer.session
        return session("prediction", self._feed(features)) if session else features @ self.scorer.head


def _rows_of(table: Floats, rows: Ints) -> Floats:
    """These rows of a table, with zeros for those that it lacks."""
    found = np.zeros((len(rows), table.shape[1]), np.float32)
    here = (rows >= 0) & (rows < len(table))
    found[here] = table[rows[here]]
    return found
