"""The "sequence" scorer's encoder in numpy. `model.onnx` computes the same; docs/spec/sequence.md has it.

The history's item vectors are summed several times, each sum fading at its own rate: by visits, or by the
clock. A gated direct path and one hidden layer turn the sums into the user's vector. So it is a linear
recurrent model (Orvieto et al., 2023) with fixed rates, which a device computes as a few weighted sums.
"""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tacitrec_shared.arrays import Array, Floats, Ints
from tacitrec_shared.format.tables import Table
from tacitrec_shared.format.trends import SCALES
from tacitrec_shared.scorers import repeats
from tacitrec_shared.scorers.head import Head, Inputs, head_shapes
from tacitrec_shared.scorers.interface import History, Session
from tacitrec_shared.scorers.network import MAX_WIDTH
from tacitrec_shared.scorers.outputs import Outputs

MOST_EVENTS = 1000  # the latest, so that a long history costs little more than a short one
SAME_VISIT = 0.5  # seconds. An app records a basket's items one after another, and they have no order
GAPS = np.array(
    [60.0, 3600.0, 86_400.0, 2_592_000.0]
)  # half-lives of the terms that say how long it has been
LONGEST_LAG = 16.0  # half-lives. Older trends are read as this old, the oldest that training shows
SIZES, CONTEXT = 4, len(GAPS) + 3  # terms that describe the history as a whole, and the moment
LEADING = 2 + len(SCALES)  # the user's vector starts with a level, and weights for the bias and the trends
OPINION = 1  # the sum in which each event counts by how it was rated
MAX_SUMS = 16
EPSILON = 1e-3  # in a root mean square, so that a vector of zeros stays one


def sequence_shapes(tables: Mapping[str, Table], rows: int) -> dict[str, tuple[int, ...]]:
    """The shapes that the tables must have. These are also `model.onnx`'s inputs."""
    width, hidden = tables["vectors"].stored.shape[1], tables["encoder_in"].stored.shape[1]
    sums, terms = len(tables["decays"].stored), SIZES + CONTEXT
    if not (0 < width <= MAX_WIDTH and OPINION < sums <= MAX_SUMS and tables["decays"].stored.min() >= 0):
        raise ValueError(
            f"the limits are {MAX_WIDTH} columns and {MAX_SUMS} sums, and none may grow with age"
        )
    return {
        "vectors": (rows, width),
        "biases": (rows,),
        "decays": (sums, 2),
        "encoder_in": (sums * width + terms, hidden),
        "encoder_out": (hidden, LEADING + width),
        "encoder_gate": (terms, sums * width),
        "encoder_bias": (terms, LEADING + width),
        "encoder_scale": (width,),
        **head_shapes(tables, rows),
        **repeats.repeat_shapes(tables, rows),
    }


def normalized(vectors: Floats) -> Floats:
    """Each row over its root mean square (Zhang and Sennrich, 2019)."""
    squares = (vectors * vectors).dot(np.full(vectors.shape[-1], 1 / vectors.shape[-1], np.float32))
    scaled: Floats = vectors / np.sqrt(squares + EPSILON)[..., None]
    return scaled


def size_terms(count: Floats, opinion: Floats) -> Floats:
    """`(..., SIZES)`, from the first sum's weight and the opinions' total. The size is 0 at 19 events."""
    size = np.log1p(count) / 2 - 1.5
    return np.stack([np.ones_like(size), size, size * size, opinion / (count + 2)], axis=-1)


def context_terms(gap: "Floats | float", lag: "Floats | float") -> Floats:
    """`(..., CONTEXT)`, from the seconds since the last event and the trends' lag. Either may be NaN."""
    if type(gap) is float and type(lag) is float:  # as on every page, where numpy would take far longer
        since = [1, *(2 ** (-gap / each) for each in GAPS.tolist())] if gap >= 0 else [0] * (1 + len(GAPS))
        lagging = [1, math.log1p(min(lag, LONGEST_LAG)) / 2] if lag >= 0 else [0, 0]
        return np.array([*since, *lagging], np.float32)
    gap, lag = np.asarray(gap)[..., None], np.asarray(lag)[..., None]
    terms = [gap * 0 + 1, np.exp2(-gap / GAPS), lag * 0 + 1, np.log1p(np.minimum(lag, LONGEST_LAG)) / 2]
    return np.asarray(np.fmax(np.concatenate(terms, axis=-1), 0), np.float32)


class Visits(NamedTuple):
    """A history's latest events in order, each field `(events,)`.

    `behind` counts the visits since each event, and `ages` the seconds from it to the last one. `gap` is the
    time from there to now, or NaN if no event has a time.
    """

    entries: Ints
    weights: Floats
    behind: Ints
    ages: Floats
    gap: float

    @classmethod
    def of(cls, history: History, like_level: float) -> "Visits":
        """A liked entry has each of its likes, and any other counts once, however often it was looked at.

        An event with no time joins the last visit, and one dated after `now` happens now.
        """
        liked = history.levels >= like_level
        entries, weights, times = history.event_entries, history.event_weights, history.event_times
        likes = liked[entries] & (weights > 0)
        if np.count_nonzero(likes) < len(likes):
            others = (~liked).nonzero()[0]
            entries = np.concatenate([entries[likes], others])
            weights = np.concatenate([weights[likes], history.weights[others]])
            times = np.concatenate([times[likes], history.times[others]])
        if (newest := float(np.fmax.reduce(times, initial=-math.inf))) == -math.inf:
            same = np.zeros(min(len(times), MOST_EVENTS), np.intp)
            return cls(entries[-MOST_EVENTS:], weights[-MOST_EVENTS:], same, same.astype(float), math.nan)
        last = min(newest, history.now)
        ages = np.fmax(last - times, 0)
        order = (-ages).argsort(kind="stable")[-MOST_EVENTS:]
        ages = ages[order]
        visit = np.zeros(len(ages), np.intp)
        visit[1:] = ages[:-1] - ages[1:] >= SAME_VISIT
        visit = np.add.accumulate(visit)
        return cls(entries[order], weights[order], visit[-1] - visit, ages, history.now - last)


class SequenceNetwork(Head):
    """The tables' rows are the learned items, then one for any other item, then the terms."""

    def __init__(self, tables: Mapping[str, Table], learned: int, session: Session | None = None) -> None:
        super().__init__(tables, session)
        self.learned = learned
        self._in, self._out, self._gate, self._bias, self._scale = (
            tables[f"encoder_{name}"].values() for name in ("in", "out", "gate", "bias", "scale")
        )
        self.biases, decays = tables["biases"].values(), tables["decays"].values()
        self._decays = -np.vstack([decays, decays[:1]])  # aversion fades as the first sum does
        self.sums, self.width = len(decays), len(self._scale)

    def shares(self, visits: Visits, levels: Floats, aversion: Floats) -> Floats:
        """What each event adds to each sum, and then its aversion: `(sums + 1, events)`.

        In sum c it is w × 2^(−(a_c × visits behind + b_c × age)), with a_c and b_c from `decays`.
        """
        exponents = self._decays.dot(np.array([visits.behind, visits.ages], np.float32))
        shares: Floats = np.exp2(np.maximum(exponents, -60))  # any less would be slow, as a subnormal number
        weights = visits.weights.astype(np.float32)
        against = weights * aversion[visits.entries]
        shares[:-1] *= weights - against
        shares[-1] *= against
        shares[OPINION] *= (levels[visits.entries] - self.centre) * self.stretch
        return shares

    def encode(self, sums: Floats, totals: Floats, context: Floats) -> Floats:
        """Users' vectors, `(cases, LEADING + width)`.

        `totals`, `(cases, sums + 1)`, adds up the shares, and `sums` the normalized vectors times them.
        """
        counts = np.maximum(totals, 0)
        counts[:, OPINION] = counts[:, 0]
        sums = sums / np.sqrt(4 * counts + 4)[:, :, None]
        state = sums[:, :-1].reshape(len(sums), -1)
        terms = np.empty((len(sums), SIZES + CONTEXT), np.float32)
        terms[:, :SIZES], terms[:, SIZES:] = size_terms(counts[:, 0], totals[:, OPINION]), context
        hidden = np.maximum(np.concatenate([state, terms], axis=1) @ self._in, 0)
        users: Floats = hidden @ self._out + terms @ self._bias
        direct = ((terms @ self._gate) * state).reshape(len(sums), self.sums, -1).sum(axis=1)
        users[:, LEADING:] = (
            normalized(users[:, LEADING:] + direct) * self._scale - self.aversion * sums[:, -1]
        )
        return users

    def user(self, read: Floats, shares: Floats, context: Floats) -> Floats:
        """One user's vector. `read`, `(events, width)`, holds the events' normalized vectors."""
        if self._session:
            return self._session("user", self._feed(read=read, shares=shares, context=context))
        # As `encode`, with plain numbers where it has arrays of one, which halves the time.
        totals = np.add.reduce(shares, 1).tolist()
        opinion, totals[OPINION] = totals[OPINION], totals[0]
        count, sums = max(totals[0], 0), shares.dot(read)
        sums *= np.array([[0.5 / math.sqrt(max(total, 0) + 1)] for total in totals], np.float32)
        size, state = math.log1p(count) / 2 - 1.5, sums[:-1].ravel()
        inputs = np.concatenate(
            [state, (1, size, size * size, opinion / (count + 2)), context], dtype=np.float32
        )
        terms = inputs[len(state) :]
        user: Floats = np.maximum(inputs.dot(self._in), 0).dot(self._out) + terms.dot(self._bias)
        taste = user[LEADING:] + np.add.reduce((terms.dot(self._gate) * state).reshape(self.sums, -1))
        taste *= self._scale * (1 / math.sqrt(float(taste.dot(taste)) / self.width + EPSILON))
        user[LEADING:] = taste - self.aversion * sums[-1] if totals[-1] else taste
        return user

    def relevance(self, user: Floats, trends: Floats) -> Floats:
        """Each learned item's log-odds of being new in the next visit. `trends` is `(3, learned)`."""
        if self._session:
            return self._session("relevance", self._feed(given_user=user, trends=trends))
        scores: Floats = self._untrended.times(np.concatenate([user[:2], user[LEADING:]]))
        scores += user[2:LEADING].dot(trends)
        return scores

    @cached_property
    def _untrended(self) -> Outputs:
        return Outputs([self.biases], self._tables["vectors"], self.learned)

    def repeat_odds(self, features: Floats) -> Floats:
        """The log-odds that items come again, `(items,)`, from `repeats.features`."""
        if self._session:
            return self._session("repeat_odds", self._feed(repeat_features=features))
        first, bias, last, skip = self._repeat
        odds: Floats = np.tanh(features.dot(first) + bias).dot(last) + features.dot(skip[:-1]) + skip[-1]
        return odds

    @cached_property
    def _repeat(self) -> list[Floats]:
        return [self._tables[f"repeat_{name}"].values() for name in repeats.LAYERS]

    @cached_property
    def _idle_feed(self) -> dict[str, Array]:
        shapes = {
            "read": (1, self.width),
            "shares": (self.sums + 1, 1),
            "context": (CONTEXT,),
            "given_user": (LEADING + self.width,),
            "trends": (len(SCALES), self.learned),
            "repeat_features": (1, repeats.FEATURES),
        }
        idle = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
        return {**idle, **self._head_feed(Inputs.none(), np.zeros(1, int), np.zeros(1, np.float32))} | {
            name: self._tables[name].values() for name in sequence_shapes(self._tables, 0)
        }
