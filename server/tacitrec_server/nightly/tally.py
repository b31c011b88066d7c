"""The private tally: what each person has paid, and so what they can still pay.

A charge counts against a person until they have an event 365 days later than it. So no 365 days cost anyone
more than the ceiling, and neither do all the years after their last event. A draw that the ledger lists
and the tally does not know counts in full against everyone. That covers a bundle published by hand, and a
tally that was lost or restored.
"""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import IntEnum

import numpy as np
from scipy.sparse import csr_array, diags_array

from tacitrec_server.data.events import Events
from tacitrec_server.data.parts import Parts, each_part
from tacitrec_server.privacy.budget import Budget
from tacitrec_server.privacy.guarantee import epsilon_of
from tacitrec_server.release import runs
from tacitrec_server.release.spending import BY_HAND, YEAR, Draw, Spending
from tacitrec_shared.arrays import Array, Floats, Ints

WEEK = 7 * 86_400  # A charge is dated to the end of its week, which keeps the tally small.
MODEL_SHARE = (
    0.62  # This part of a year's budget is for models. It pays for two at ε = 4 under a ceiling of 8.
)
SLACK = 1e-9  # This share of the budget is never spent. It covers the rounding of the tally's sums.
# `counted` is the time of the person's latest event that the trends hold.
PERSON = np.dtype([("key", "S16"), ("last_seen", "f8"), ("counted", "f8")])
CHARGE = np.dtype([("person", "i4"), ("week", "i4"), ("purpose", "i1"), ("cost", "f8")])


class Purpose(IntEnum):
    """Each has its own part of a person's budget, so that neither can starve the other."""

    MODELS = 0
    COUNTS = 1  # of people, and of what is trending


@dataclass(eq=False)
class Tally:
    """What is stored. It knows a person by a digest of their id, and is as private as the events.

    Attributes:
        people: Of the type `PERSON`, in the order in which they were first met.
        charges: Of the type `CHARGE`, one for each person, week and purpose. Costs are in μ².
        draws: The draws that those charges were for, as the site's ledger is to list them.
    """

    people: Array = field(default_factory=lambda: np.zeros(0, PERSON))
    charges: Array = field(default_factory=lambda: np.zeros(0, CHARGE))
    draws: dict[str, Draw] = field(default_factory=dict)

    def unknown_draws(self, spending: Spending) -> dict[str, Draw]:
        """Those in the site's `spending` that were made without this tally."""
        return {name: draw for name, draw in spending.draws.items() if name not in self.draws}

    def places_of(self, user_ids: Sequence[str]) -> Ints:
        """Each user's place in `people`, where those who are new are added."""
        keys = np.array(
            [hashlib.sha256(each.encode(errors="surrogatepass")).digest() for each in user_ids], "S16"
        )
        new = np.zeros(np.count_nonzero(unmet := ~np.isin(keys, self.people["key"])), PERSON)
        new["key"] = keys[unmet]
        self.people = np.concatenate([self.people, new])
        order = np.argsort(self.people["key"])
        return order[np.searchsorted(self.people["key"], keys, sorter=order)]


class Meter:
    """Charges the people of one run's events. Every array here has one entry for each of them.

    Args:
        tally: It is changed in memory. Store it before any noised answer is stored or shown.
        events: Those of the people who have not withdrawn.
        spending: The site's, which has the ceiling.
        now: In seconds since 1970.
    """

    def __init__(self, tally: Tally, events: Events | Parts, spending: Spending, now: float) -> None:
        self.tally, self.spending, self.now, known = tally, spending, now, len(tally.people)
        self.places = tally.places_of(events.user_ids)
        self.is_new = self.places >= known
        for part, users in each_part(events):
            if part.time is not None:
                past = part.time <= now
                np.maximum.at(tally.people["last_seen"], self.places[users][part.user[past]], part.time[past])
        self.whole = spending.yearly_cost * (1 - SLACK)
        self.limits = {
            Purpose.MODELS: MODEL_SHARE * self.whole,
            Purpose.COUNTS: (1 - MODEL_SHARE) * self.whole,
        }

    def left(self, purpose: Purpose) -> Floats:
        """The μ² that each person can still pay for this `purpose`."""
        paid = self._paid(np.minimum(self.tally.people["last_seen"], self.now) - YEAR)[self.places]
        left = np.minimum(self.limits[purpose] - paid[:, purpose], self.whole - paid.sum(axis=1))
        return np.asarray(np.maximum(left, 0))

    def sum(self, rows: "csr_array[np.float64]", price: float, name: str) -> tuple[Floats, float]:
        """Σ row + noise, and the noise's standard deviation. It is charged as a count.

        Args:
            rows: Each is made from one person's events, and is cut here to what that person can pay.
            price: The μ² that a row of length 1 costs. No row costs more.
            name: What the ledger calls the draw.
        """
        lengths = np.sqrt(rows.multiply(rows).sum(axis=1))
        cut = np.minimum(np.sqrt(self.left(Purpose.COUNTS) / price) / np.maximum(lengths, 1e-100), 1)
        budget = Budget([range(len(self.places))], price**0.5)
        answer = budget.sum(lambda _: csr_array(diags_array(cut) @ rows), rows.shape[1], 1)
        self.charge(Purpose.COUNTS, budget.charges, f"{name}-{secrets.token_hex(6)}", price)
        return answer, budget.sigma(1)

    def charge(self, purpose: Purpose, costs: Floats, name: str, most: float) -> None:
        """Note a draw. Raises RuntimeError if it has cost someone more than they had left.

        Args:
            purpose: Which part of the budget pays.
            costs: What it cost each person, in μ².
            name: Its id in the ledger.
            most: What it could have cost anyone, whatever their events.
        """
        if (costs > np.minimum(self.left(purpose), most) + SLACK * self.whole / 100).any():
            raise RuntimeError(f"the draw {name} has cost someone more than they had left")
        new = np.zeros(np.count_nonzero(costs), CHARGE)
        new["person"], new["cost"] = self.places[costs > 0], costs[costs > 0]
        new["week"], new["purpose"] = self.now // WEEK + 1, purpose
        held = self.tally.charges
        ends = held["week"] * float(WEEK)
        held = np.concatenate([held[ends > self.tally.people["last_seen"][held["person"]] - YEAR], new])
        keys = (held["person"].astype(np.int64) << 24) + held["week"] * len(Purpose) + held["purpose"]
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        self.tally.charges = held[first]
        self.tally.charges["cost"] = np.bincount(group, held["cost"], len(first))
        self.tally.draws[name] = Draw(most, self.now, metered=True)

    def summary(self, exhausted: bool) -> runs.Budget:
        """For the operator alone. `exhausted` says that the run could not pay for a model that was due."""
        most = float(self._paid(np.full(len(self.tally.people), self.now - YEAR)).sum(axis=1).max(initial=0))
        most = min(most, max(self.whole, self.spending.peak))
        draws = {**self.spending.draws, **self.tally.draws}
        recent = [draw for draw in draws.values() if draw.time > self.now - YEAR]
        dearest = max(recent, key=lambda draw: (round(draw.cost, 6), -draw.time), default=None)
        return runs.Budget(
            self.spending.yearly_epsilon,
            epsilon_of(most**0.5, self.spending.delta),
            max(1 - most / self.whole, 0),
            exhausted,
            dearest and datetime.fromtimestamp(dearest.time + YEAR + WEEK, UTC),
        )

    def _paid(self, since: Floats) -> Floats:
        """What each of the tally's people has paid after their time in `since`, `(people, purposes)`."""
        charges, paid = self.tally.charges, np.zeros((len(since), len(Purpose)))
        charges = charges[charges["week"] * float(WEEK) > since[charges["person"]]]
        np.add.at(paid, (charges["person"], charges["purpose"]), charges["cost"])
        unknown = sorted(self.tally.unknown_draws(self.spending).items(), key=lambda pair: -pair[1].time)
        costs = np.zeros((len(unknown) + 1, len(Purpose)))
        for place, (name, draw) in enumerate(unknown, 1):
            costs[place, Purpose.COUNTS if name.startswith(BY_HAND) else Purpose.MODELS] = draw.cost
        paid += costs.cumsum(axis=0)[np.searchsorted([-draw.time for _, draw in unknown], -since)]
        return paid
