"""Membership, for an attacker who reads every output and knows of some other people whether they are in.

Each output gives some clues about a person: sums over their items, apart for rare and common ones, since a
rare item's numbers owe most to each rater. A linear rule weighs the clues. It is fitted on other people.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from tacitrec_server.audit.membership import log_ranks
from tacitrec_server.audit.shadows import Predict, Replay, Shadow
from tacitrec_server.data.events import Events
from tacitrec_server.evaluation.splits import Case
from tacitrec_shared.arrays import Array, Floats, Ints, Mask
from tacitrec_shared.scorers.sequence_network import SAME_VISIT

BANDS = (0.03, 0.2, 0.55)  # the shares of all events, from the rarest item up, at which a band of items ends
PRIOR = 3  # raters' worth, which steadies the reference's figures for a rare item
VISITS = 8  # of one person, that are replayed
FOLDS, RIDGES = 10, (3.0, 30.0, 300.0)


class Attacker:
    """Knows the `events` of `people`, halved as in `cases`, and those of the `reference` users."""

    def __init__(self, events: Events, people: Ints, cases: Sequence[Case], reference: Events) -> None:
        self.events, self.people, self.cases = events, people, cases
        self.support = support = reference.per_item()
        ordered = np.sort(support)
        ends = ordered[np.searchsorted(np.cumsum(ordered), np.array(BANDS) * ordered.sum())]
        self.band, self.rarity = np.searchsorted(ends, support), (support + PRIOR) ** -0.5
        self.usual = (reference.per_item(reference.level) + PRIOR * reference.level.mean()) / (
            support + PRIOR
        )
        self.size = events.per_user()[people].astype(float)
        self.surprise = self._centred(events.level - self.usual[events.item])

    def background(self, ranks: tuple[Floats, Floats]) -> Floats:
        """What is known without the bundle, `(people, clues)`. `ranks` are a reference model's."""
        counts = self._by_band(np.ones(len(self.events)))
        return np.column_stack([np.log(self.size), np.log(self.size) ** 2, counts, self._ranked(*ranks)])

    def clues(
        self, shadow: Shadow, ranks: tuple[Floats, Floats], rng: np.random.Generator
    ) -> dict[str, Floats]:
        """For each output, `(people, clues)`. `ranks` is the shadow's `hidden_ranks`."""
        found = [("scores", self._ranked(*ranks))]
        if shadow.replay:
            found.append(("scores", self._replayed(shadow.replay, ranks[1], rng)))
        if shadow.predict:
            found.append(("predictions", self._predicted(shadow.predict)))
        found += [(name, self._read(values)) for name, values in shadow.readings.items()]
        found += [(name, self._listed(lists)) for name, lists in shadow.groups.items()]
        return {name: np.hstack([each for other, each in found if other == name]) for name, _ in found}

    def _centred(self, values: Floats) -> Floats:
        """`(events,)`, less each person's mean."""
        events = self.events
        return np.asarray(values - (events.per_user(values) / np.maximum(events.per_user(), 1))[events.user])

    def _summed(self, *values: Array) -> Floats:
        """Each of `values`, `(events,)`, as a mean over a person's events, and as a mean times √events."""
        sums = np.column_stack([self.events.per_user(each)[self.people] for each in values])
        return np.hstack([sums / self.size[:, None], sums / np.sqrt(self.size)[:, None]])

    def _by_band(self, values: Floats) -> Floats:
        band = self.band[self.events.item]
        return self._summed(*(values * (band == each) for each in range(len(BANDS) + 1)))

    def _ranked(self, ranks: Floats, usual: Floats) -> Floats:
        raised = ranks - usual[self.events.item]
        return np.hstack([self._by_band(raised), self._by_band(raised * self.events.liked)])

    def _replayed(self, replay: Replay, usual: Floats, rng: np.random.Generator) -> Floats:
        """How high a visit's new items rank, given all before it at its own time, as in training."""
        log, found = self.events.log, np.zeros((len(self.people), 2, len(BANDS) + 1))
        assert log.time is not None
        for row, (start, end) in enumerate(np.searchsorted(log.user, np.add.outer(self.people, [0, 1]))):
            cuts = [*(start + 1 + np.flatnonzero(np.diff(log.time[start:end]) >= SAME_VISIT)), end]
            for first, last in rng.permutation(np.array([*pairwise(cuts)]))[:VISITS]:
                new = np.setdiff1d(log.item[first:last], log.item[start:first])
                scores = replay(self.events, np.arange(start, first), float(log.time[first]))
                raised = log_ranks(scores, log.item[start:first], new) - usual[new]
                found[row] += [np.bincount(self.band[new], each, len(BANDS) + 1) for each in (raised, None)]
        counts = found[:, 1].sum(axis=1, keepdims=True) + 1
        return np.hstack([found.reshape(len(counts), -1) / counts**power for power in (0.5, 1)])

    def _predicted(self, predict: Predict) -> Floats:
        """How far the predictions share the person's own quirks. Without stars, how high they are."""
        events = self.events
        told: Floats = np.zeros(len(events))
        for case in self.cases:
            for given, hidden in ((case.given, case.hidden), (case.hidden, case.given)):
                told[hidden] = predict(events, given, events.item[hidden])
        if not events.stars:
            return self._by_band(told)
        told, rarity = self._centred(told - self.usual[events.item]), self.rarity[events.item]
        return self._summed(
            *(told * other * weight for other in (told, self.surprise) for weight in (1, rarity))
        )

    def _read(self, values: Floats) -> Floats:
        """Whether the person's items have more of each reading than the reference users explain."""
        size, item = np.log(self.support + 1), self.events.item
        known = np.column_stack(
            [np.ones(len(size)), size, size**2, self.support, self.usual, self.usual * size]
        )
        excess = values - known @ np.linalg.lstsq(known, values, rcond=None)[0]
        for band in np.unique(self.band):
            excess[self.band == band] /= excess[self.band == band].std(axis=0) + 1e-6
        weighted = excess.T * self.rarity
        return np.hstack([self._summed(each[item], each[item] * self.surprise) for each in weighted])

    def _listed(self, lists: "csr_array[np.float32]") -> Floats:
        """How far the one list that fits the person best stands out, above all on their rarer items."""
        events, found = self.events, []
        for weight in (self.rarity[events.item], self.rarity[events.item] ** 2):
            for opinion in (events.liked, self.surprise):
                own = events.matrix(weight * opinion)[self.people]
                fits = (own @ lists.T).toarray() / (np.sqrt((own * own).sum(axis=1))[:, None] + 1e-9)
                fits = np.sort((fits - fits.mean(axis=0)) / (fits.std(axis=0) + 1e-9), axis=1)
                found += [fits[:, -1], fits[:, -2:].mean(axis=1), fits.mean(axis=1)]
        return np.column_stack(found)


def judge(clues: Sequence[Floats], inside: Mask, rng: np.random.Generator) -> Floats:
    """Each person's suspicion, `(people,)`, by a ridge regression that was not fitted on them.

    The ridge is chosen within the fold, by generalized cross-validation (Golub, Heath and Wahba, 1979).
    """
    known = np.hstack(clues)
    known = (known - known.mean(axis=0)) / (known.std(axis=0) + 1e-9)
    suspicion, fold = np.zeros(len(inside)), np.empty(len(inside), int)
    fold[np.lexsort((rng.random(len(inside)), inside))] = np.arange(len(inside)) % FOLDS
    for number in range(FOLDS):
        others = fold != number
        centre, truth = known[others].mean(axis=0), inside[others] - inside[others].mean()
        left, singular, right = np.linalg.svd(known[others] - centre, full_matrices=False)
        along = left.T @ truth
        kept = singular**2 / np.add.outer(np.array(RIDGES), singular**2)
        errors = (truth @ truth - (2 * kept - kept**2) @ along**2) / (len(truth) - kept.sum(axis=1)) ** 2
        rule = right.T @ (along * singular / (singular**2 + RIDGES[errors.argmin()]))
        suspicion[~others] = (known[~others] - centre) @ rule
    return suspicion
