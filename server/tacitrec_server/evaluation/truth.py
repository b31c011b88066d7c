"""What pages and predictions are held against: the hidden events, and the second panel."""

from dataclasses import dataclass

import numpy as np

from tacitrec_server.config import Config
from tacitrec_server.data.events import Events
from tacitrec_server.evaluation.metrics import Predicted, Targets
from tacitrec_server.evaluation.splits import Split, marked
from tacitrec_server.quality.objectivity import objectivity
from tacitrec_server.training.head import UNSEEN
from tacitrec_shared.arrays import Floats, Ints, Mask

PRIOR_RATINGS = 5  # the pull of the overall average on an item's


@dataclass(frozen=True, eq=False)
class Likes:
    """For each case, the items of its hidden likes: `every` one, the `new`, and those had `again`."""

    every: list[Ints]
    new: list[Ints]
    again: list[Ints]

    @property
    def repeat_share(self) -> float:
        """Of all the likes."""
        return float(counts(self.again).sum() / max(counts(self.every).sum(), 1))


def hidden_likes(split: Split) -> Likes:
    """An item is new unless the whole history has some event on it."""
    likes, item = Likes([], [], []), split.rows.item
    for case in split.cases:
        every = np.unique(item[case.hidden[split.liked[case.hidden]]])
        had = (every[:, None] == item[case.given]).any(axis=1) if split.timed else np.zeros(len(every), bool)
        likes.every.append(every)
        likes.new.append(every[~had])
        likes.again.append(every[had])
    return likes


def counts(wanted: list[Ints]) -> Ints:
    """`(cases,)`: how many items each wants."""
    return np.array([len(items) for items in wanted])


def hits(pages: Ints, wanted: list[Ints]) -> Mask:
    """`(cases, k)`: which places hold one of that case's `wanted` items."""
    case = np.arange(len(pages), dtype=np.int64) << 32
    return np.isin(case[:, None] + pages, np.repeat(case, counts(wanted)) + np.concatenate(wanted))


def second_panel(events: Events, config: Config, rng: np.random.Generator) -> Ints:
    """The most objective raters once those who make the bundle's panel are set aside. Empty without stars."""
    if not events.stars:
        return np.empty(0, np.intp)
    ratings, everyone = events.take(~np.isnan(events.rating)), np.ones(len(events.user_ids))
    first = objectivity(ratings, everyone, rng).panel
    return objectivity(ratings, everyone * ~marked(len(everyone), first), rng).panel


def approvals(events: Events, panel: Ints) -> Floats:
    """Each item's likes from the panel."""
    return events.per_item(events.liked & marked(len(events.user_ids), panel)[events.user])


def targets_of(split: Split, min_support: int, rng: np.random.Generator) -> Targets:
    """With stars, every hidden event on a new item. Without, what the head was trained on: among the items
    with enough raters, each such event against `UNSEEN` draws, less those that the user has touched."""
    rows, stars = split.rows, split.events.stars
    supported = split.known.per_item() >= min_support
    pool, parts = np.flatnonzero(supported), []
    for number, (case, user) in enumerate(zip(split.cases, split.owner, strict=True)):
        given, hidden = rows.item[case.given], rows.item[case.hidden]
        at = case.hidden[~np.isin(hidden, given) & (stars | supported[hidden])]
        unseen = rng.choice(pool, 0 if stars else UNSEEN * len(at))
        unseen = unseen[~np.isin(unseen, np.append(given, hidden))]
        items, liked = (
            np.append(rows.item[at], unseen),
            np.append(split.liked[at], np.zeros(len(unseen), bool)),
        )
        rating = rows.rating[at].astype(float) if stars else np.full(len(items), np.nan)
        parts.append((np.full(len(items), number), np.full(len(items), user), items, liked, rating))
    return Targets(*map(np.concatenate, zip(*parts, strict=True)))


def item_averages(events: Events, targets: Targets, min_support: int) -> Predicted:
    """The answers that need no history: the item's mean rating and its rate of being liked."""

    def shrunk(values: Floats) -> Floats:
        known = ~np.isnan(values)
        sums = events.per_item(np.nan_to_num(values)) + PRIOR_RATINGS * values[known].mean()
        return np.asarray(sums / (events.per_item(known) + PRIOR_RATINGS))[targets.item]

    silent = np.full(len(targets.item), np.nan)
    if events.stars:
        chance = np.clip(shrunk(events.liked.astype(float)), 1e-6, 1 - 1e-6)
        return Predicted(chance, silent, shrunk(events.rating), silent)
    support, likes = events.per_item(), events.per_item(events.liked)
    draws = UNSEEN * support[support >= min_support].mean() * (1 - support / len(events.user_ids))
    return Predicted(((likes + 0.5) / (support + draws + 1))[targets.item], silent, silent, silent)
