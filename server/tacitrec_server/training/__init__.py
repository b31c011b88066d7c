"""From events to a bundle's contents. The events go into a `Budget` here, and `pipeline` asks it for sums."""

import math
import secrets
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tacitrec_server.config import Config
from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.data.events import Events
from tacitrec_server.data.read_catalog import CatalogFromEvents
from tacitrec_server.errors import InputError, Option
from tacitrec_server.privacy.budget import Budget
from tacitrec_server.privacy.guarantee import EPSILONS, epsilon_of
from tacitrec_server.training import pipeline
from tacitrec_server.training.census import choose_feedback, stated_feedback, take_census
from tacitrec_server.training.dataset import Dataset, leave_out
from tacitrec_server.training.people import batches, hashed
from tacitrec_server.training.spool import Spool
from tacitrec_server.workers import ALONE, Workers
from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.contents import Contents
from tacitrec_shared.format.tables import Table

__all__ = ["Dataset", "from_catalog", "learn", "refit", "train"]


def train(
    data: Dataset, config: Config | None = None, progress: Progress = quiet, workers: Workers = ALONE
) -> Contents:
    """Train once, at the config's ε. Unless privacy is off, no two runs give the same bundle.

    Args:
        data: The events and the catalog.
        config: The settings, or None for the defaults.
        progress: It is told each step, and what the noise hid.
        workers: The processes that share the work. Each passes the same data.

    Raises:
        InputError: The settings or the files do not fit each other.
    """
    config = config or Config()
    if not (data.events.user_ids or data.has_inbox):  # An empty inbox must look like one that is not.
        progress("There are no events, so the bundle ranks by tags and the words of titles and descriptions")
        return from_catalog(data, config)
    return learn(data, config, config.guarantee.mu if config.guarantee else math.inf, progress, workers)[0]


def learn(
    data: Dataset, config: Config, mu: float, progress: Progress = quiet, workers: Workers = ALONE
) -> tuple[Contents, Floats]:
    """As `train`, at a chosen `mu`. A lone worker also gets the μ² that each of the events' users paid."""
    events, guarantee = leave_out(data.events, data.forget, progress), config.guarantee
    base = from_catalog(data, config)
    unlisted = events.item_ids if guarantee and data.catalog is None else None
    card: dict[str, Any] = {name: value for name, value in base.card.items() if name != "from_catalog_alone"}
    if data.forget is not None:  # Publishing the bundle then retires the earlier ones.
        card["forgotten"] = True if guarantee else len(data.forget)
    if guarantee:
        epsilon = guarantee.epsilon if mu == guarantee.mu else epsilon_of(mu, guarantee.delta)
        epsilon = max(epsilon, EPSILONS[0])  # A card with a smaller one would be read as having none.
        card |= {"epsilon": float(epsilon), "delta": guarantee.delta, "draw": secrets.token_hex(16)}
        progress(f"Training with ε = {epsilon:.3g} and δ = {guarantee.delta:g}")
        if isinstance(data.catalog, CatalogFromEvents) and data.catalog.is_orders:
            progress(
                "Warning: the items come from orders, so the bundle lists even what one person alone bought. "
                f"To hide that, give a file of your products, or leave out {Option('items', table='')}"
            )
    else:
        card |= {"epsilon": "off", "min_support": config.min_support}
        progress("Training with privacy off. This bundle protects nobody, so use it for public data alone")
        if config.min_support < 5:
            progress(f"Warning: with a support of {config.min_support}, an item may describe one person")
        whole = replace(data, events=events).whole_events()
        events = _without_rings(whole, progress) if config.ring_defence else whole
        if data.catalog is None:
            base = _unlearned(base, Catalog.of_ids(sorted(events.item_ids)), data)

    budget = Budget(batches(events, config.seed, workers), mu, workers, Spool)
    if unlisted is None:
        rows, keys = _rows_in(base.catalog, events.item_ids, progress), hashed(base.catalog.ids)
        budget.update(lambda people: people.of_items(rows, base.catalog.ids, keys))
    feedback = events.feedback
    if guarantee or data.has_inbox:
        feedback = choose_feedback(budget, data.reading, events.stated_counts, pipeline.SCALE)
    if feedback.kind == "clicks" != events.feedback.kind and not data.has_inbox:
        progress(
            "Warning: too few people rate for the scale to be found privately, so each rating is read as a "
            f"click. {Option('scale', (events.feedback.low, events.feedback.high)):Pass} to state it"
        )
    feedback = replace(feedback, actions=base.feedback.actions)
    budget.update(lambda people: people.read_as(feedback))
    census = take_census(budget, pipeline.CENSUS)
    card["noised_contributors" if guarantee else "contributors"] = max(round(census.people), 0)
    base, contents = replace(base, feedback=feedback, card=card), None
    if census.people >= pipeline.fewest_people(mu):
        contents = pipeline.fit(budget, base, unlisted, census, config, data.helpfulness, progress)
    progress(_advice(contents or base, unlisted is not None, mu))
    charges = dict(zip(events.user_ids, budget.charges.tolist(), strict=False))
    return contents or base, np.array([charges.get(user, 0) for user in data.events.user_ids])


def from_catalog(data: Dataset, config: Config) -> Contents:
    """A bundle that ranks by tags and words. No event is read for it, so it costs nobody anything."""
    catalog = data.catalog or Catalog.of_ids([])
    feedback = stated_feedback(data.reading, data.events.stated_counts)
    actions = {**data.events.feedback.actions, **config.actions, **data.reading.actions}
    feedback = replace(feedback, actions=actions)
    config.check_caps(data.catalog)
    config.check_hiding(feedback)
    if data.helpfulness and data.catalog and not catalog.among(data.helpfulness):
        raise InputError(
            f"none of the helpfulness file's items, such as {min(data.helpfulness)!r}, is listed"
        )
    card = {"from_catalog_alone": True, "seed": config.seed}
    if data.helpfulness:
        card["helpfulness"] = True
    if isinstance(catalog, CatalogFromEvents):
        card["items_from_events"] = True
    empty = Contents(catalog, feedback, 0, "tags", {}, config.settings(), card=card)
    return _unlearned(empty, catalog.select(sorted(catalog.ids)), data)


def refit(contents: Contents, catalog: Catalog | None, config: Config) -> Contents:
    """A kept model, with a new catalog and new settings. It reads no event, so it costs nobody anything.

    The learned items keep their rows. One that has left the `catalog` keeps its id alone, and the caller must
    hide it.
    """
    config.check_caps(catalog or contents.catalog)
    feedback = replace(contents.feedback, actions={**contents.feedback.actions, **config.actions})
    contents = replace(
        contents, feedback=feedback, settings=config.settings(contents.settings.half_life_days)
    )
    if catalog is None:
        return contents
    learned = list(contents.catalog.ids[: contents.learned])
    catalog = catalog.select([*learned, *sorted(set(catalog.ids).difference(learned))])
    rows = contents.catalog.rows_of(catalog.ids)

    def moved(table: Table) -> Table:
        padded = np.concatenate([table.stored, np.zeros((1, *table.stored.shape[1:]), table.stored.dtype)])
        return Table(padded[np.where(rows < len(table.stored), rows, -1)], table.scale)

    tables = {**contents.tables, "quality": moved(contents.tables["quality"])}
    trends = contents.trends and replace(contents.trends, counts=moved(contents.trends.counts))
    return replace(contents, catalog=catalog, tables=tables, trends=trends)


def _unlearned(contents: Contents, catalog: Catalog, data: Dataset) -> Contents:
    quality = pipeline.quality_table(None, np.empty(0), catalog, data.helpfulness)
    return replace(
        contents, catalog=catalog, tables={"popularity": Table.half(np.empty(0)), "quality": quality}
    )


def _rows_in(catalog: Catalog, item_ids: Sequence[str], progress: Progress) -> Ints:
    """The catalog row of each of the events' items. The warning is for the operator, and is not published."""
    rows = catalog.rows_of(item_ids)
    if missing := np.flatnonzero(rows < 0).tolist():
        progress(
            f"Warning: leaving out the events on {len(missing):,} of {len(rows):,} items, such as "
            f"{item_ids[missing[0]]!r}, which are not in the items file"
        )
    return rows


def _without_rings(events: Events, progress: Progress) -> Events:
    """Accounts that act together share one vote: all but one of each ring are left out."""
    from tacitrec_server.quality.assess import find_rings  # It is slow to import.

    kept = np.ones(len(events.user_ids), bool)
    for ring in find_rings(events) if len(events) else ():
        kept[ring.members[1:]] = False
    if not kept.all():
        progress(f"Leaving out {np.count_nonzero(~kept):,} accounts that act together with another")
    return events if kept.all() else events.of_users(kept)


def _advice(contents: Contents, unlisted: bool, mu: float) -> str:
    """What the noise hid and what would help, from the bundle alone."""
    items, helps = len(contents.catalog), ["more contributors"]
    if unlisted:
        helps.insert(0, f"a list of items with titles and tags ({Option('items', table='')})")
    elif not any(contents.catalog.tags):
        helps.append("tags in the items file")
    if not unlisted and "description" not in map(str.lower, contents.catalog.columns):
        helps.append("a description column")
    advice = f"What would help: {', '.join(helps)}"
    if not contents.learned:
        result = "The bundle has no items" if unlisted else "The bundle ranks by tags and words alone"
        needed = f"it takes about {pipeline.fewest_people(mu):,.0f} contributors with items in common"
        return f"Warning: nothing was learned, as {needed}. {result}. {advice}"
    if math.isinf(mu):
        return f"{contents.learned:,} of {items:,} items have enough raters to be learned"
    placed = len(contents.tables["vectors"].stored)
    hidden = (
        "the noise hid the others, which are left out"
        if unlisted
        else f"the noise hid {items - contents.learned:,}"
    )
    return f"{contents.learned:,} items stand out, {placed:,} with their own taste, and {hidden}. {advice}"
