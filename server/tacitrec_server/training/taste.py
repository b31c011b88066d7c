"""Item vectors and links: which sums a log can afford, and the tables that are fitted from them.

Short histories put all that is left of the budget into one table of near pairs. Long ones would spread it too
thinly there. They get a small table, and then one step of subspace iteration (Hardt and Price, 2014): each
person is placed in the table's top directions, and every item gets the sum of its people's places. A place is
scaled to a length of 1, where its projection has much less, so that sum stands further above its noise.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, diags_array

from tacitrec_server.privacy.budget import Budget, Portion
from tacitrec_server.training import pairs
from tacitrec_server.training.census import Census
from tacitrec_server.training.people import People, visits
from tacitrec_shared.arrays import Floats
from tacitrec_shared.format.tables import Table

LONG = 12  # Histories are long from this geometric mean length.
# The table of short histories has items so many deviations above the noise.
MOST_CORE, CORE_FLOOR = 2500, 2.0
CORE, CORE_STRENGTH, CORE_GROWTH = 200, 2800, 0.6  # The small table has 200 items at people × μ = 2,800.
ORDERED_CORE = 1.6  # Near pairs are fewer than all pairs, so their table may be this much larger.
REACH, MOST_REACH = 3, 12_000  # So many times as many items get a vector in the second step.
ITEMS_A_COLUMN, MOST_COLUMNS = 9, 64
FIRST_STEP = 0.36  # Of what is left of the budget, the small table gets this share.
START_SHARE = 0.4  # A core item's vector is drawn this far toward the part that both sums agree on.
RARITY_POWER = 0.1  # In a person's row, an item counts for its popularity to minus this power.
USUAL_POWER = 0.5  # Of popularity, this power is the direction that is taken out of whole histories.
CONTEXT_POWER, VECTOR_POWER = 0.3, 0.4  # The tables are divided by these powers of popularity.


@dataclass(frozen=True, eq=False)
class Taste:
    """For the first items: context(e) · vector(i) and `links[e, i]` say how much e speaks for i."""

    contexts: Floats
    vectors: Floats
    links: "csr_array[np.float64]"

    def tables(self) -> dict[str, Table]:
        """As a bundle stores them."""
        return {
            "contexts": Table.quantized(self.contexts),
            "vectors": Table.quantized(self.vectors),
            "link_starts": Table.indices(self.links.indptr),
            "link_rows": Table.indices(self.links.indices),
            "link_values": Table.quantized(self.links.data),
        }


def fit_taste(budget: Budget[People], census: Census, counts: Floats, sigma: float, reserve: float) -> Taste:
    """Spend all that is left of the budget, but for the `reserve` of each person who is held out.

    Args:
        budget: Its people's items are numbered as `counts` is.
        census: What the log is like.
        counts: The learned items' noised popularity, largest first.
        sigma: The standard deviation of its noise.
        reserve: A share of the budget.
    """

    def portion(share: float) -> Portion[People]:
        return lambda people, left: share * (left - reserve * people.held_out)

    long, noise, learned = census.length >= LONG, budget.sigma(1), len(counts)
    wanted = CORE * (census.people * budget.mu / CORE_STRENGTH) ** CORE_GROWTH * ORDERED_CORE**census.ordered
    size = wanted if long else np.count_nonzero(counts > CORE_FLOOR * sigma)
    core, reach = (
        int(np.clip(each, min(6, learned), learned)) for each in (min(size, MOST_CORE), REACH * wanted)
    )
    reach, columns = max(min(reach, MOST_REACH), core), int(np.clip(wanted / ITEMS_A_COLUMN, 3, MOST_COLUMNS))
    rarity, links = (counts + sigma) ** -RARITY_POWER, csr_array((core, core))

    if long and not census.ordered:
        usual = counts[:reach] ** USUAL_POWER
        table = budget.products(
            lambda p: (_residuals(p, usual[:core]),) * 2, (core, core), portion(FIRST_STEP)
        )
        factors = pairs.low_rank((table + table.T) / 2, 0, columns, columns)
    else:
        usual = ((counts + sigma) * rarity)[:reach]
        table = pairs.count_pairs(budget, rarity[:core], portion(FIRST_STEP if long else 1))
        factors = pairs.low_rank(table, noise, columns if long else 2, columns if long else MOST_COLUMNS)
        links = pairs.find_links(table, factors, usual[:core], noise)
    if not long:
        return from_factors(_without(factors, usual[:core]), counts + sigma, links)

    basis = np.linalg.svd(_without(factors, usual[:core]), full_matrices=False)[0]
    basis = basis[:, : max(basis.shape[1] - census.ordered, 1)]
    start = _without(np.pad(basis, ((0, reach - core), (0, 0))), usual)
    if census.ordered:
        sums = budget.sum_rest(lambda p: _placed(p, rarity[:reach], start), start.size, portion(1))
    else:
        sums = budget.products(
            lambda p: (_residuals(p, usual), _likes(p, reach) @ start), start.shape, portion(1)
        )
    sums = _without(sums.reshape(start.shape), usual)
    sums[:core] += START_SHARE * (basis @ (basis.T @ sums[:core]) - sums[:core])
    directions, sizes, _ = np.linalg.svd(sums, full_matrices=False)
    reliability = np.maximum(1 - noise**2 * reach / np.maximum(sizes**2, 1e-9), 0.01)
    return from_factors(directions * np.sqrt(reliability), counts + sigma, links)


def from_factors(factors: Floats, popularity: Floats, links: "csr_array[np.float64]") -> Taste:
    """The scorer's tables, scaled so that the product for two typical items has a deviation of 1."""
    shares = popularity[: len(factors), None] / popularity[: len(factors)].sum()
    contexts, vectors = (factors * shares**-power for power in (CONTEXT_POWER, VECTOR_POWER))
    spread = math.sqrt(np.sum(((contexts * shares).T @ contexts) * ((vectors * shares).T @ vectors)))
    scale = max(spread, 1e-12) ** -0.5
    return Taste(contexts * scale, vectors * scale, links)


def _likes(people: People, items: int) -> "csr_array[np.float64]":
    return people.matrix(people.interest(people.events))[:, :items]


def _residuals(people: People, usual: Floats) -> Floats:
    """Each person's likes of the first items, less their part along `usual`.

    A sparse product adds up each row alone and in order. A dense one may round a row by its place among the
    others, which would let one person's leaving move everyone's numbers.
    """
    likes = _likes(people, len(usual))
    return np.asarray(likes.toarray() - (likes @ usual)[:, None] * (usual / (usual @ usual)))


def _placed(people: People, rarity: Floats, start: Floats) -> "csr_array[np.float64]":
    """Each person's row: for each of their items, the direction of the items that they had near it."""
    log, values = pairs.liked_rows(people, rarity)
    visit, own, rank = visits(log), start[log.item] * values[:, None], start.shape[1]
    count = int(visit.max(initial=0)) + pairs.WINDOW + 1
    owner = np.full(count, -1)
    owner[visit] = log.user
    gaps = range(1, pairs.WINDOW + 1)
    near = diags_array(
        [(owner[d:] == owner[:-d]) * d**-pairs.DISTANCE_POWER for d in gaps], offsets=list(gaps)
    )
    sums = csr_array((np.ones(len(log)), (visit, np.arange(len(log)))), (count, len(log))) @ own
    places = (sums + (near + near.T).tocsr() @ sums)[visit] - own
    lengths = np.sqrt((places * places).sum(axis=1))
    places *= (values * (lengths > 1e-9) / np.maximum(lengths, 1e-9))[:, None]
    order = np.lexsort((log.item, log.user))
    cells = (log.item[order, None] * rank + np.arange(rank)).ravel()
    starts = rank * np.searchsorted(log.user, np.arange(len(people) + 1))
    return csr_array((places[order].ravel(), cells, starts), (len(people), start.size))


def _without(columns: Floats, usual: Floats) -> Floats:
    return np.asarray(columns - np.outer(usual, usual @ columns) / (usual @ usual))
