"""When a new private model is worth its price, decided from noised counts of people and from the clock."""

import numpy as np
from scipy.sparse import csr_array

from tacitrec_server.nightly.state import Answers
from tacitrec_server.nightly.tally import Meter
from tacitrec_shared.arrays import Mask

DAY = 86_400
GROWTH = 2.0  # A new model needs this many times the last one's people at first,
PATIENCE = 182 * DAY  # and half as many after each such span. So a steady site gets two a year.
REBUILD_SHARE = 0.5  # One that the operator asks for needs this share of the last one's people.
CENSUS_EVERY = 30 * DAY  # People can pay again as their charges age, which only a census notices.
CENSUS_ERROR = 0.05  # This is a census's noise, as a share of the people that a model needs.
ARRIVAL_PRICE = 0.004  # This share of a year's budget is paid once, for being counted as a newcomer.


def people_needed(answers: Answers, least: float, now: float) -> float:
    """How many must be able to pay for a new model at the time `now`. It is never under `least`."""
    return max(least, GROWTH * answers.model_people * 2 ** (-(now - answers.model_time) / PATIENCE))


def has_enough(answers: Answers, meter: Meter, able: Mask, needed: float, *, recount: bool) -> bool:
    """Count people, and say whether enough can pay for a model. A night with nobody new is free.

    Args:
        answers: The earlier counts, which are brought up to date.
        meter: It charges the people.
        able: Who can pay for a model.
        needed: How many must.
        recount: Whether to take a census even though few have arrived since the last.
    """
    if not recount and meter.now - answers.census_time < CENSUS_EVERY:
        answers.arrivals += _count_arrivals(meter)
        if answers.arrivals < max(needed - answers.census, 2 * CENSUS_ERROR * needed):
            return False
    price = min((CENSUS_ERROR * needed) ** -2, ARRIVAL_PRICE * meter.whole)
    answers.census, answers.census_time, answers.arrivals = _count(meter, able, price, "census"), meter.now, 0
    return answers.census >= needed


def _count_arrivals(meter: Meter) -> float:
    """Nobody is in two such counts, so the ledger needs to list only the latest."""
    draws = meter.tally.draws
    earlier = [name for name in draws if name.startswith("arrivals")]
    price = max((draws[name].cost for name in earlier), default=0) or ARRIVAL_PRICE * meter.whole
    for name in earlier:
        draws[name] = draws[name]._replace(cost=0)
        if name not in meter.spending.draws:
            del draws[name]
    return _count(meter, meter.is_new, price, "arrivals")


def _count(meter: Meter, who: Mask, price: float, name: str) -> float:
    return float(meter.sum(csr_array(who[:, None].astype(np.float64)), price, name)[0][0])
