"""The one pipeline: which sums are asked of the budget, in what order and at what price.

This module holds the budget and never an event, so all that it decides follows from noised answers.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tacitrec_server.accounts.build import MOST_ACCOUNTS, PANEL_GROUPS, build_groups
from tacitrec_server.config import Config
from tacitrec_server.console.text import Progress
from tacitrec_server.privacy.budget import Budget
from tacitrec_server.training import popularity, trends
from tacitrec_server.training.census import Census
from tacitrec_server.training.exact import fit_exactly
from tacitrec_server.training.graph import model_onnx
from tacitrec_server.training.head import fit_head
from tacitrec_server.training.held_out import hide
from tacitrec_server.training.opinions import ITEM_SPREAD, fit_opinions
from tacitrec_server.training.people import People, hashed
from tacitrec_server.training.taste import fit_taste
from tacitrec_server.training.weights import PRIOR, fit_weights
from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.contents import Contents
from tacitrec_shared.format.tables import Table
from tacitrec_shared.scorers.affinity import overlap
from tacitrec_shared.scorers.channels import FEATURES, ChannelScorer

# Each is the most that a person pays for one step, as a share of μ². Taste gets what each has left.
CENSUS, SCALE, END, HALF_LIFE = 0.01, 0.01, 0.04, 0.01
POPULARITY, ITEM_LIST, TREND, OPINIONS = 0.10, 0.17, 0.2, 0.06
WEIGHTS, HEAD, HEAD_OF_STARS = 0.15, 0.02, 0.09  # Only those who are held out pay these.
HELD_OUT, MOST_HELD_OUT = 1000, 0.4  # So many people are held out, and at most this share.
RECENT = 1.5  # In a timed log they were seen within this many half-lives of its end.
LEAST_ITEMS = 6
TREND_FLOOR = 0.5  # A denoised recent count is smoothed by this many deviations of its noise.
LEAST_FLOOR = 0.3  # Even with no noise, a count is smoothed by this much.
LEAST_OVERLAP = 1e-9  # Until the overlap of popularity and trends is known, this keeps popularity current.
QUALITY_RANGE = 4.0  # Quality is clipped at this many standard deviations.
HELPFULNESS_COUNT = 2.0  # A helpfulness prior is worth this much popularity, or about twenty raters.
PANEL_TILT = 0.4  # A standard deviation of the panel's opinion is worth this much in log-odds.


def fewest_people(mu: float) -> float:
    """With fewer people than this, hardly an item would stand out from the noise of a draw at `mu`."""
    return max(150 / mu, 50)


def fit(
    budget: Budget[People],
    base: Contents,
    unlisted: Sequence[str] | None,
    census: Census,
    config: Config,
    helpfulness: Mapping[str, float],
    progress: Progress,
) -> Contents | None:
    """A learned bundle, or None if too few items stand out.

    Args:
        budget: Its people's items are the rows of the catalog of `base`, or those of `unlisted`.
        base: The bundle as it would be with nothing learned.
        unlisted: The ids in the events, where there is no public list of items. They are private, and only
            those that the set union chooses are read.
        census: What the log is like.
        config: The settings.
        helpfulness: The operator's prior on quality, by item id.
        progress: It is told each step.
    """
    end = trends.find_end(budget, END) if census.dated > census.people / 2 else 0.0
    half_life, since, pool = 0.0, -math.inf, census.people
    if end:  # Only recent visits can say how far the trends matter.
        half_life, within = trends.find_half_life(budget, end, census.dated, HALF_LIFE)
        since = end - RECENT * half_life
        pool = float(np.interp(RECENT * half_life, trends.HALF_LIVES, within))
    rate = min(MOST_HELD_OUT, HELD_OUT / max(pool, 1))
    budget.update(lambda people: hide(people, rate, since, census.ordered))

    progress("Counting the items")
    catalog, counts, sigma = _choose_items(budget, base.catalog, unlisted, census, config)
    if (learned := len(counts)) < LEAST_ITEMS:
        return None
    shares = np.pad(np.minimum(counts / census.people, 1), (0, len(catalog) - learned))
    opinions = (
        fit_opinions(budget, counts, census.length, OPINIONS) if base.feedback.kind == "stars" else None
    )
    mean, spread = (opinions.mean, opinions.spread) if opinions else (0.5, 0.25)
    goodness = opinions.goodness / (ITEM_SPREAD * spread) if opinions else None
    floors = max(sigma, LEAST_FLOOR) / census.people, max(TREND_FLOOR * budget.sigma(TREND), LEAST_FLOOR)
    head_share = HEAD_OF_STARS if opinions else HEAD
    tables = {
        "popularity": Table.half(shares[:learned]),
        "quality": quality_table(goodness, counts, catalog, helpfulness),
        "constants": Table.exact(np.array([*floors, mean, ITEM_SPREAD * spread, spread, LEAST_OVERLAP])),
        "weights": Table.exact(PRIOR.usual),
        "head": Table.exact(np.zeros((FEATURES, 3))),
    }
    contents = replace(
        base, catalog=catalog, learned=learned, scorer="channels", tables=tables, onnx=model_onnx()
    )

    def with_trends_and_taste() -> Contents:
        progress("Finding what is trending, and which items go together")
        found = None
        if end:
            recent = trends.count_recent(budget, len(catalog), 0, end, half_life, TREND)
            recent[learned:] *= budget.private  # With privacy off, the support floor holds for trends too.
            found = trends.as_trends(recent, budget.sigma(TREND), shares, end, half_life)
        reserve = WEIGHTS + head_share
        taste = (
            fit_taste(budget, census, counts, sigma, reserve)
            if budget.private
            else fit_exactly(budget, census, counts)
        )
        tables.update(taste.tables())
        return replace(contents, trends=found)

    contents, held_out = with_trends_and_taste(), max(rate * pool, 1)
    progress("Weighing the channels")
    tables["weights"] = Table.exact(fit_weights(budget, ChannelScorer(contents), census, held_out, WEIGHTS))
    tables["head"] = Table.exact(fit_head(budget, ChannelScorer(contents), held_out, head_share))
    if not budget.private and census.ordered:  # Asking again is free, and the hidden rows are the freshest.
        budget.update(People.whole)
        contents = with_trends_and_taste()
    constants = tables["constants"].values()
    tables["constants"] = Table.exact(np.append(constants[:-1], max(overlap(contents), LEAST_OVERLAP)))
    scorer = ChannelScorer(contents)

    count = config.accounts or int(np.clip(len(tables["vectors"].stored) // 15, 3, MOST_ACCOUNTS))
    count = max(min(count, int(census.people // config.account_size)), 1)
    accounts, panel = build_groups(scorer, census.people, count, config.seed), []
    if opinions and opinions.panel is not None:
        count = max(min(PANEL_GROUPS, int(opinions.panellists // config.panel_size)), 1)
        tilt = PANEL_TILT * opinions.panel[: scorer.contents.learned] / (ITEM_SPREAD * spread)
        panel = build_groups(scorer, opinions.panellists, count, config.seed, tilt)
    card: dict[str, Any] = {
        "uses_times": bool(end),
        "uses_order": census.ordered,
        "uses_repeats": census.repeats,
    }
    return replace(contents, accounts=accounts, panel=panel, card={**base.card, **card})


def _choose_items(
    budget: Budget[People], catalog: Catalog, unlisted: Sequence[str] | None, census: Census, config: Config
) -> tuple[Catalog, Floats, float]:
    """The catalog with the learned items first, their counts, and the deviation of those counts' noise."""
    items = len(catalog if unlisted is None else unlisted)
    share = POPULARITY if unlisted is None else ITEM_LIST
    if not config.guarantee:
        order, counts = popularity.count_exactly(budget, items, config.min_support)
    elif unlisted is None:
        order, counts = popularity.count_listed(budget, items, share, config.min_support / census.length**0.5)
    else:
        order, counts = popularity.count_unlisted(budget, items, share, config.guarantee.delta)
    if unlisted is None:
        order = np.append(order, np.setdiff1d(np.arange(items), order))
    catalog = (
        catalog.take(order) if unlisted is None else Catalog.of_ids([unlisted[n] for n in order.tolist()])
    )
    rows: Ints = np.full(items, -1)
    rows[order], keys = np.arange(len(order)), hashed(catalog.ids)
    budget.update(lambda people: people.of_items(rows, catalog.ids, keys))
    return catalog, counts, budget.sigma(share)


def quality_table(
    goodness: "Floats | None", counts: Floats, catalog: Catalog, helpfulness: Mapping[str, float]
) -> Table:
    """Each item's quality in standard deviations: its `goodness` if there are stars, and else its popularity.

    `counts` and `goodness` are for the learned items. The `helpfulness` prior counts for a few raters.
    """
    quality, evidence = np.zeros((2, len(catalog)))
    quality[: len(counts)] = _standardized(np.log(counts)) if goodness is None else goodness
    evidence[: len(counts)] = 0 if goodness is None else counts
    rows = catalog.rows_of(list(helpfulness))
    prior, rows = _standardized(np.array(list(helpfulness.values()))[rows >= 0]), rows[rows >= 0]
    quality[rows] += (prior - quality[rows]) * HELPFULNESS_COUNT / (HELPFULNESS_COUNT + evidence[rows])
    return Table.quantized(quality.clip(-QUALITY_RANGE, QUALITY_RANGE))


def _standardized(values: Floats) -> Floats:
    return np.asarray((values - values.mean()) / max(values.std(), 1e-6)) if len(values) else values
