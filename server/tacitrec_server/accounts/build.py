"""Representative accounts and the panel's groups, drawn from the noised model. No events are read here.

Nitta and Kato cluster people's factors by k-medoids, and publish a list for each cluster. Under the guarantee
nobody's own factors may be seen, so the points are synthetic people: each likes one popular item.
"""

import numpy as np

from tacitrec_server.accounts.medoids import faster_pam
from tacitrec_server.accounts.names import name_groups
from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.format.groups import VALUE_STEPS, Group
from tacitrec_shared.scorers.channels import ChannelScorer
from tacitrec_shared.scorers.interface import History

MOST_ACCOUNTS = 30  # This is the default's limit. More fit a history a little better, and take more clicks.
PANEL_GROUPS = 8
POINTS, CLEAR = 900, 5  # At most so many items are clustered, of those so many deviations above the noise.
LISTED = 12_000  # All the lists together have this many items, which a device parses at every start.
HISTORY = 4  # An account's history is this many of its cluster's items.
FLATNESS = 0.2  # A value is the odds to this power, since a group's members are less alike than its items.
TOP, MOST_SHARED = 10, 6  # A group that shares more of its top items with a larger one is merged into it.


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
    clear = int(np.count_nonzero(contents.popularity > CLEAR * scorer.floor))
    rows = np.arange(min(contents.learned, max(min(clear, POINTS), 4 * count)))
    likeness = np.vstack([scorer.likeness(part, rows) for part in np.array_split(rows, 1 + len(rows) // 64)])
    likeness -= likeness.mean(axis=1, keepdims=True)
    likeness /= np.linalg.norm(likeness, axis=1, keepdims=True) + 1e-9
    distances, popularity = 1 - (likeness @ likeness.T).astype(float), contents.popularity[rows]
    np.fill_diagonal(distances, 0)
    medoids = faster_pam(distances, min(count, len(rows)), np.random.default_rng(seed))
    nearest, everything = distances[medoids].argmin(axis=0), np.ones(len(contents.catalog), bool)
    shares = np.bincount(nearest, popularity) / popularity.sum()
    lists: list[tuple[Ints, Floats]] = []
    members_of: list[float] = []
    for cluster in np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)].tolist():
        members = rows[nearest == cluster]
        central = np.argsort(-popularity[members] * (2 - distances[medoids[cluster], members]) ** 4)
        scores = scorer.profile(_liking(members[central[:HISTORY]])).calibrated(everything)
        scores = scores[: contents.learned] + (0 if tilt is None else tilt)
        best = np.argsort(-scores, kind="stable")[: list_length(len(medoids))]
        shared = [len(np.intersect1d(best[:TOP], other[:TOP])) for other, _ in lists]
        if len(rows) > 4 * TOP and max(shared, default=0) > MOST_SHARED:
            members_of[int(np.argmax(shared))] += people * shares[cluster]
            continue
        values = np.maximum(np.exp(FLATNESS * (scores[best] - scores.max())), 1 / VALUE_STEPS)
        lists.append((best, values.astype(np.float32)))
        members_of.append(people * shares[cluster])
    sizes = [max(round(each), 1) for each in members_of]
    groups = map(Group, name_groups(lists, contents.catalog), sizes, *zip(*lists, strict=True))
    return sorted(groups, key=lambda group: -group.size)


def list_length(accounts: int) -> int:
    """The most items that each of so many accounts may list."""
    return int(np.clip(LISTED // accounts, 50, 400))


def _liking(rows: Ints) -> History:
    ones, undated = np.ones(len(rows), np.float32), np.full(len(rows), np.nan)
    return History(rows, ones, ones, ones < 0, undated, {}, np.arange(len(rows)), ones, undated, -np.inf)
