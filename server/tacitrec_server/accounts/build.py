"""Representative accounts: people of like taste, each group published as one ranked list."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tacitrec_server.accounts.averages import average_groups
from tacitrec_server.accounts.panel import build_panel
from tacitrec_server.accounts.tastes import cluster, taste_vectors, telling_likes
from tacitrec_server.contributors import Prepared
from tacitrec_server.data.events import Events
from tacitrec_server.privacy import gate
from tacitrec_shared.arrays import Floats
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.contents import Contents
from tacitrec_shared.format.groups import Group
from tacitrec_shared.format.settings import Settings

MIN_SIZE = 20
MOST_ACCOUNTS = 40  # by default. More fit a history a little better, and take more clicks to tell apart
LISTED = 16_000  # items in all the lists together, which a device parses at every start


def with_groups(
    data: Prepared,
    scorer: str,
    settings: Settings,
    card: Mapping[str, Any],
    seed: int,
    count: int | None,
    min_size: int,
    panel_size: int,
) -> Contents:
    """All of a bundle but a model: what `prepare` found, the accounts and the panel."""
    rng, events, accounts, panel = np.random.default_rng(data.secret.seed(seed)), data.events, [], []
    if data.learned:
        weights = data.weights * ~data.held_out
        accounts = build_accounts(events, weights, data.catalog, rng, count, min_size)
        panel = build_panel(events, weights, data.panel, data.catalog, rng, panel_size)
    return gate.admit(
        catalog=data.catalog,
        feedback=events.feedback,
        learned=data.learned,
        scorer=scorer,
        tables=data.tables,
        settings=settings,
        accounts=accounts,
        panel=panel,
        trends=data.trends,
        card={**card, "seed": seed, **data.card, "accounts": len(accounts), "panel_groups": len(panel)},
    )


def build_accounts(
    events: Events,
    weights: Floats,
    catalog: Catalog,
    rng: np.random.Generator,
    count: int | None = None,
    min_size: int = MIN_SIZE,
) -> list[Group]:
    """At most `count` accounts of at least `min_size` people each, largest first.

    The items of `events` are the first rows of `catalog`. `weights`, `(users,)`, are the raters' votes.
    """
    likes = telling_likes(events, weights)
    people = events.per_user(likes) > 0
    if people.sum() < min_size:
        return []
    if count is None:
        count = int(np.clip(people.sum() // (1.5 * min_size), 3, MOST_ACCOUNTS))
    group = cluster(taste_vectors(events, likes, rng), people, count, min_size, rng)
    return average_groups(events, weights, group, events.liked, catalog, list_length(group.max() + 1))


def list_length(accounts: int) -> int:
    """The most items that each of so many accounts may list."""
    return max(LISTED // accounts, 50)
