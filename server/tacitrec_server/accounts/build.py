"""Representative accounts and the panel's groups, drawn from the noised model. No events are read here.

Nitta and Kato cluster people's factors by k-medoids, and publish a list for each cluster. Under the guarantee
nobody's own factors may be seen, so the points are synthetic people: each likes one popular item.
"""

import numpy as np
from scipy.spatial.distance import cdist

from tacitrec_server.accounts.medoids import faster_pam
from tacitrec_server.accounts.names import name_groups
from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.format.groups import VALUE_STEPS, Group
from tacitrec_shared.scorers.channels import ChannelScorer
from tacitrec_shared.scorers.interface import History

MOST_ACCOUNTS = 30  # This is the default's limit. More fit a history a little better, and take more clicks.
PANEL_GROUPS = 8
POINTS = 750  # So many of the most popular items are clustered.
LISTED = 12_000  # All the lists together have this many items, which a device parses at every start.
HISTORY = 12  # An account's history is this many of its cluster's items.


def build_groups(
    scorer: ChannelScorer, people: float, count: int, seed: int, tilt: "Floats | None" = None
) -> list[Group]:
    """At most `count` groups, largest first. A size is an estimate, and no head count.

    Args:
        scorer: The noised model.
        people: The noised number of people whom the groups stand for.
        count: How many to make.
        seed: It varies the clustering.
        tilt: Log-odds to add to each learned item, `(learned,)`.
    """
    contents = scorer.contents
    rows = np.arange(min(len(scorer.vectors), max(POINTS, 2 * count)))
    likeness, popularity = scorer.likeness(rows, rows), contents.popularity[rows]
    distances = np.nan_to_num(cdist(likeness, likeness, "correlation"), nan=1)
    medoids = faster_pam(distances, min(count, len(rows)), np.random.default_rng(seed))
    nearest, lists, sizes = distances[medoids].argmin(axis=0), [], []
    for cluster in np.unique(nearest).tolist():
        members = rows[nearest == cluster]
        central = np.argsort(-popularity[members] * (2 - distances[medoids[cluster], members]) ** 2)
        scores = scorer.profile(_liking(members[central[:HISTORY]])).as_new[: contents.learned]
        values = np.exp(scores - scores.max() + (0 if tilt is None else tilt))
        best = np.argsort(-values, kind="stable")[: list_length(len(medoids))]
        lists.append((best, np.maximum(values[best] / values.max(), 1 / VALUE_STEPS).astype(np.float32)))
        sizes.append(max(round(people * popularity[members].sum() / popularity.sum()), 1))
    groups = map(Group, name_groups(lists, contents.catalog), sizes, *zip(*lists, strict=True))
    return sorted(groups, key=lambda group: -group.size)


def list_length(accounts: int) -> int:
    """The most items that each of so many accounts may list."""
    return int(np.clip(LISTED // accounts, 50, 400))


def _liking(rows: Ints) -> History:
    ones, undated = np.ones(len(rows), np.float32), np.full(len(rows), np.nan)
    return History(rows, ones, ones, ones < 0, undated, {}, np.arange(len(rows)), ones, undated, -np.inf)
