"""Telling whether a person was trained on, for an attacker who knows all that they rated.

Half of the person's events go in as a history. A model that has seen them ranks the other half suspiciously
high, and then the halves change places. The attacker also knows of some other people whether they are in. The
clues are sums over a person's items, apart for rare and common ones, and a linear rule weighs them.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array
from scipy.stats import rankdata

from tacitrec_server.audit.shadows import Scores, Shadow
from tacitrec_server.data.events import Events
from tacitrec_server.evaluation.baselines import ease, popularity
from tacitrec_server.evaluation.splits import Case
from tacitrec_shared.arrays import Array, Floats, Ints, Mask

RANK_OFFSET = 10  # It keeps the first few places from swamping the rest.
BANDS = (0.03, 0.2, 0.55)  # A band of items ends at each of these shares of all events, from the rarest up.
PRIOR = 3  # So many raters' worth steadies the reference's figures for a rare item.
EASE_RIDGE, FOLDS, RIDGE = 300.0, 10, 30.0


class Attacker:
    """It knows the `events` of `people`, halved as in `cases`, and those of the `reference` users."""

    def __init__(self, events: Events, people: Ints, cases: Sequence[Case], reference: Events) -> None:
        self.events, self.people, self.reference = events, people, reference
        self.halves = [
            pair for case in cases for pair in ((case.given, case.hidden), (case.hidden, case.given))
        ]
        self.support = support = reference.per_item()
        ordered = np.sort(support)
        ends = ordered[np.searchsorted(np.cumsum(ordered), np.array(BANDS) * ordered.sum())]
        self.band, steadied = np.searchsorted(ends, support)[events.item], support + PRIOR
        self.rarity = steadied[events.item] ** -0.5
        self.usual = (reference.per_item(reference.level) + PRIOR * reference.level.mean()) / steadied
        self.size = events.per_user()[people].astype(float)
        self.surprise = self._centred(events.level - self.usual[events.item])

    def background(self) -> Floats:
        """What is known without the bundle, `(people, clues)`: how well a model of other people fits each."""
        model, shares = ease(self.reference, EASE_RIDGE), popularity(self.reference)

        def scores(events: Events, at: Ints) -> Floats:
            liked = csr_array((np.ones(len(at), np.float32), events.item[at], [0, len(at)]), (1, len(shares)))
            return np.asarray(model(liked)[0] + 1e-6 * shares)

        counts = self._by_band(np.ones(len(self.events)))
        return np.column_stack([np.log(self.size), np.log(self.size) ** 2, counts, self.ranked(scores)])

    def ranked(self, scores: Scores) -> Floats:
        """How far each half raises the other's items above their usual ranks, `(people, clues)`."""
        events, ranks, usual = self.events, np.zeros(len(self.events)), np.zeros(len(self.support))
        for given, hidden in self.halves:
            found = np.log(rankdata(-scores(events, given)) + RANK_OFFSET)
            ranks[hidden] = found[events.item[hidden]]
            usual += found / len(self.halves)
        raised = ranks - usual[events.item]
        return np.hstack([self._by_band(raised), self._by_band(raised * events.liked)])

    def read(self, shadow: Shadow) -> Floats:
        """Whether the predictions share the person's quirks, and their items' figures stand out."""
        events, size = self.events, np.log(self.support + 1)
        told: Floats = np.zeros(len(events))
        for given, hidden in self.halves:
            told[hidden] = shadow.predict(events, given, events.item[hidden]) if shadow.predict else 0
        told = self._centred(told - self.usual[events.item]) if events.stars else told
        clues = [told, told * told, told * self.surprise]
        known = np.column_stack([size**0, size, size**2, self.support, self.usual, self.usual * size])
        for values in (shadow.popularity, *shadow.readings):
            excess = (values - known @ np.linalg.lstsq(known, values, rcond=None)[0])[events.item]
            clues += [excess, excess * self.surprise]
        return self._summed(*clues, *(each * self.rarity for each in clues))

    def _centred(self, values: Floats) -> Floats:
        events = self.events
        return np.asarray(values - (events.per_user(values) / np.maximum(events.per_user(), 1))[events.user])

    def _summed(self, *values: Array) -> Floats:
        """Each of `values`, `(events,)`, as a mean over a person's events, and as that mean times √events."""
        sums = np.column_stack([self.events.per_user(each)[self.people] for each in values])
        return np.hstack([sums / self.size[:, None], sums / np.sqrt(self.size)[:, None]])

    def _by_band(self, values: Floats) -> Floats:
        return self._summed(*(values * (self.band == each) for each in range(len(BANDS) + 1)))


def judge(clues: Sequence[Floats], inside: Mask, rng: np.random.Generator) -> Floats:
    """Each person's suspicion, `(people,)`, by a ridge regression that was not fitted on them."""
    known = np.hstack(clues)
    known = (known - known.mean(axis=0)) / (known.std(axis=0) + 1e-9)
    suspicion, fold = np.zeros(len(inside)), np.empty(len(inside), int)
    fold[np.lexsort((rng.random(len(inside)), inside))] = np.arange(len(inside)) % FOLDS
    for others in (fold != number for number in range(FOLDS)):
        centred = known - known[others].mean(axis=0)
        gram = centred[others].T @ centred[others] + RIDGE * np.eye(known.shape[1])
        suspicion[~others] = centred[~others] @ np.linalg.solve(gram, centred[others].T @ inside[others])
    return suspicion
