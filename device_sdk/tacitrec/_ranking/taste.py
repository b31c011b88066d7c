"""What the model makes of one history: relevance, predictions, and which event caused what."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tacitrec._event import Event
from tacitrec._page import Prediction
from tacitrec._ranking.history import Signals
from tacitrec._ranking.model import Model
from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.scorers.network import Inputs

LOW_LEVEL = 0.3  # a rating under this far up the scale is a poor one
TAG_SCALE = 4.0  # relevance for a perfect tag match, where there is no network to compare with
UNSCORED_START = 0.25  # spans below the mean, for an item that only has tags and matches none
LEAST_LIFT = 0.3  # the log-odds that a history must add to an item, for a reason to cite it
MOST_CAUSES = 200  # the history entries that a reason chooses among


class Taste:
    def __init__(self, model: Model, signals: Signals) -> None:
        self.model = model
        self.signals = signals
        self._known = signals.rows.view(np.uintp) < model.scored  # unsigned, so -1 is not
        self._all_scored = np.count_nonzero(self._known) == len(self._known)
        self.inputs, self._owner = self._read()

    @cached_property
    def tags(self) -> list[Sequence[str]]:
        """Each entry's: the catalog's, or those remembered with the event where the item has gone."""
        tags, (events, rows, *_) = self.model.catalog.tags, self.signals
        return [
            tags[row] if row >= 0 else event.tags for row, event in zip(rows.tolist(), events, strict=True)
        ]

    def _aversion(self) -> Floats:
        """A dislike counts against the item's neighbours.

        A poor rating mostly shows what the user tries, which the network has learned to read. So it counts
        against them only as far as poor ratings are the rule.
        """
        signals = self.signals
        aversion = (signals.levels < min(LOW_LEVEL, self.model.like_level)).astype(np.float32)
        low = aversion.nonzero()[0].tolist()
        if low:
            counted = signals.weights if self._all_scored else signals.weights * (signals.rows >= 0)
            aversion *= (float(aversion.dot(counted)) / max(float(np.add.reduce(counted)), 1e-9)) ** 4
            if disliked := [entry for entry in low if signals.events[entry].rating is None]:
                aversion[disliked] = 1
        return aversion

    def _read(self) -> tuple[Inputs, "Ints | None"]:
        """The network's inputs, and the history entry behind each unless they match one for one.

        An item that the network does not know is read as its tags, which share its weight.
        """
        signals, aversion = self.signals, self._aversion()
        if self._all_scored:
            return Inputs(signals.rows, signals.levels, signals.weights, aversion), None
        known = self._known
        owner = known.nonzero()[0]
        rows, weights = signals.rows[owner], signals.weights[owner]
        if self.model.contents.tags:
            found = [
                (entry, self.model.tag_rows(self.tags[entry])) for entry in (~known).nonzero()[0].tolist()
            ]
            extra = np.array([(entry, row, len(each)) for entry, each in found for row in each], np.intp)
            entries, tag_rows, counts = extra.reshape(-1, 3).T
            owner, rows = np.concatenate([owner, entries]), np.concatenate([rows, tag_rows])
            weights = np.concatenate([weights, signals.weights[entries] / counts], dtype=np.float32)
        return Inputs(rows, signals.levels[owner], weights, aversion[owner]), owner

    @cached_property
    def opinions(self) -> Floats:
        """Each entry's pull on items with its tags: its weight if liked, down to minus that at the bottom."""
        levels = self.signals.levels
        sign = np.where(levels >= self.model.like_level, 1, np.minimum(2 * levels - 1, 0))
        opinions: Floats = sign * self.signals.weights
        return opinions

    @cached_property
    def _tag_profile(self) -> dict[str, float]:
        if not self.model.tagged or self.model.scored == self.model.size:
            return {}
        return self.model.tag_index.profile(zip(self.tags, self.opinions.tolist(), strict=True))

    @property
    def personalized(self) -> bool:
        """Whether `relevance` differs from that of an empty history."""
        return bool(np.count_nonzero(self.inputs.weights) or self._tag_profile)

    @cached_property
    def learned(self) -> tuple[Floats, float, float]:
        """The network's relevance, `(scored,)`, its mean, and the span from there to its best."""
        assert self.model.backend
        scores = self.model.backend.relevance(self.inputs)
        mean = float(scores.dot(self.model.even_shares))
        return scores, mean, max(scores.item(scores.argmax()) - mean, 1.0)

    @property
    def ceiling(self) -> float:
        """No item that the network does not score has a higher relevance."""
        _, mean, span = self.learned
        return mean + span * (self.model.most_reach - UNSCORED_START + 1e-4)

    @cached_property
    def relevance(self) -> Floats:
        """`(items,)`, in log-odds. Not to be written to.

        An item that the network does not score is placed by how well its tags match the history's, between
        the network's mean and its best for this user, so that it competes fairly whatever their spread.
        """
        model = self.model
        match = model.tag_index.match(self._tag_profile) if self._tag_profile else None
        if not model.backend:
            return np.float32(0.01) * model.quality + (0 if match is None else np.float32(TAG_SCALE) * match)
        scores, mean, span = self.learned
        if model.scored == model.size:
            return scores
        relevance = np.empty(model.size, np.float32)
        relevance[: model.scored] = scores
        relevance[model.scored :] = mean - UNSCORED_START * span
        if match is not None:
            relevance[model.scored :] += span * model.reach * np.where(match > 0, np.abs(match) ** 0.5, match)
        return relevance

    def predict(self, item_ids: Sequence[str], rows: Ints) -> list[Prediction]:
        """`rows` is -1 for an id that the bundle does not know, which gets the prior."""
        model, feedback = self.model, self.model.contents.feedback
        if model.backend and len(rows):
            usual = self.relevance[: model.scored].mean()
            relevance = np.where(rows >= 0, self.relevance[rows], usual)
            told = model.backend.predict(self.inputs, model.table_rows(rows), relevance).astype(np.float64)
        else:  # nothing was learned: a coin toss, and a rating anywhere on the scale
            told = np.tile([0, 0.5, -math.log(12) / 2], (len(rows), 1))
        chance = 1 / (1 + np.exp(-np.clip(told[:, 0], -12, 12)))
        entropy = -chance * np.log2(chance) - (1 - chance) * np.log2(1 - chance)
        ratings = spreads = [None] * len(rows)
        if feedback.kind == "stars":
            span = feedback.high - feedback.low
            ratings = (feedback.low + span * np.clip(told[:, 1], 0, 1)).tolist()
            spreads = (span * np.exp(np.clip(told[:, 2], -5, 0))).tolist()
        return list(map(Prediction, item_ids, chance.tolist(), entropy.tolist(), ratings, spreads))

    @cached_property
    def _effects(self) -> tuple[Ints, Floats, Floats]:
        """The liked entries that were read, and how far the user's vector moved by each and by all."""
        network, inputs, owner = self.model.network, self.inputs, self._owner
        assert network
        owner = np.arange(len(inputs.rows)) if owner is None else owner
        liked = np.flatnonzero(np.bincount(owner, minlength=len(self.opinions)) * self.opinions > 0)
        liked = liked[np.argsort(self.opinions[liked], kind="stable")[-MOST_CAUSES:]]
        left_out = np.vstack([owner == liked[:, None], np.ones(len(owner), bool)])
        effects = network.encode(inputs) - network.encode_without(inputs, left_out)
        return liked, effects[:-1], effects[-1]

    def cause(self, row: int) -> Event | None:
        """The liked item without which this one would fall furthest, against the rest of the catalog."""
        model = self.model
        if model.network and row < model.scored:
            entries, effects, whole = self._effects
            output = model.network.outputs(np.array([row]))[0] - model.network.usual_output
            gains = (effects @ output) * (whole @ output >= LEAST_LIFT)
        elif model.tagged:
            unit, entries = model.tag_index.vector(model.catalog.tags[row]), np.flatnonzero(self.opinions > 0)
            others = (model.tag_index.vector(self.tags[entry]) for entry in entries.tolist())
            overlap = [sum(share * other.get(tag, 0.0) for tag, share in unit.items()) for other in others]
            gains = self.opinions[entries] * overlap
        else:
            return None
        gains[self.signals.rows[entries] == row] = 0  # an item that comes back is not its own reason
        return self.signals.events[entries[gains.argmax()]] if gains.max(initial=0) > 0 else None
