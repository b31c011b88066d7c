"""A generated world of recipes and raters, in which the truth behind the ratings is known."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from tacitrec_server.data.csv_output import csv_bytes
from tacitrec_server.demo.recipes import CUISINES, recipe_catalog
from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.durable import write_durably
from tacitrec_shared.format.catalog import Catalog

SAMPLE_USERS = 5000  # in the demo. With far fewer, the default privacy hides much of who likes what
_START = datetime(2024, 1, 1, tzinfo=UTC).timestamp()
_DAY = 86_400
_DAYS = 730
_MEAN_RATINGS = 37  # by one honest rater
_VEGETARIANS = 0.2
_CARELESS = 0.08  # the share of honest raters whose stars are mostly noise
_PUSHED = 8
_CAMOUFLAGE = 25  # popular recipes that each fake rater also rates, as everyone else does


@dataclass(frozen=True, eq=False)
class World:
    """The files' contents, and the truth that a recommender has to recover from them.

    `ratings` holds (user, item, stars, seconds since 1970), oldest first. `quality` is by item id: the stars
    that a rater with no leaning would give, before rounding. `tastes` is by honest user id: the tags that
    they seek out. The fake raters of the `ring` give five stars to the `pushed` items.
    """

    catalog: Catalog
    ratings: Sequence[tuple[str, str, int, int]]
    quality: Mapping[str, float]
    tastes: Mapping[str, Sequence[str]]
    ring: Sequence[str]
    pushed: Sequence[str]

    def write(self, folder: Path) -> tuple[Path, Path]:
        """Write events.csv and items.csv, and return their paths."""
        folder.mkdir(parents=True, exist_ok=True)
        events, items, catalog = folder / "events.csv", folder / "items.csv", self.catalog
        write_durably(events, csv_bytes(("user", "item", "rating", "time"), self.ratings))
        tags = map("|".join, catalog.tags)
        rows = zip(catalog.ids, catalog.titles, tags, *catalog.columns.values(), strict=True)
        write_durably(items, csv_bytes(("item", "title", "tags", *catalog.columns), rows))
        return events, items


def generate(seed: int = 0, *, users: int = 1200, items: int = 400, ring: int = 30) -> World:
    """`users` counts the ring's fake raters too. A ring of 0 gives the same world with no attack."""
    if not 0 <= ring < users:
        raise ValueError(f"a ring of {ring} does not fit among {users} users")
    rng = np.random.default_rng(seed)
    catalog = recipe_catalog(items, rng)
    quality = np.clip(rng.normal(3.2, 0.6, items), 1.5, 4.8)
    # Fame is mostly luck: its correlation with quality is about 0.2.
    fame = 0.2 * (quality - 3.2) / 0.6 + rng.normal(0, 1, items)
    ids = [f"user-{number + 1:04d}" for number in rng.permutation(users)]

    tastes, affinity = _tastes(catalog, users, rng)
    user, item, stars = _honest_ratings(affinity, quality, fame, rng)
    joined = rng.uniform(0, 0.8 * _DAYS, users)[user]
    day = joined + rng.random(len(user)) * (_DAYS - joined)
    honest = users - ring
    kept = user < honest
    user, item, stars, day = user[kept], item[kept], stars[kept], day[kept]

    pushed = np.zeros(0, int)
    if ring:
        pushed, (fake, target, given) = _ring_ratings(ring, item, stars, quality, rng)
        user, item, stars = np.append(user, honest + fake), np.append(item, target), np.append(stars, given)
        day = np.append(day, rng.uniform(0.6 * _DAYS, _DAYS, len(fake)))

    order = np.argsort(day, kind="stable")
    columns = (column[order].astype(int).tolist() for column in (user, item, stars, _START + day * _DAY))
    return World(
        catalog=catalog,
        ratings=[(ids[u], catalog.ids[i], s, t) for u, i, s, t in zip(*columns, strict=True)],
        quality=dict(zip(catalog.ids, quality.tolist(), strict=True)),
        tastes=dict(zip(ids[:honest], tastes, strict=False)),
        ring=sorted(ids[honest:]),
        pushed=sorted(catalog.ids[number] for number in pushed),
    )


def _tastes(catalog: Catalog, users: int, rng: np.random.Generator) -> tuple[list[tuple[str, ...]], Floats]:
    """Each user's favourite tags, and how much each recipe suits them: `(users, items)`, 0 for neutral."""
    names = sorted({tag for tags in catalog.tags for tag in tags})
    tagged = np.array([[name in tags for tags in catalog.tags] for name in names], float)
    meatless = np.array(["vegetarian" in tags for tags in catalog.tags])
    cuisines = [name for name in names if name in CUISINES]
    ingredients = sorted({tags[1] for tags in catalog.tags})
    plants = sorted({tags[1] for tags in catalog.tags if "vegetarian" in tags})
    liking = rng.normal(0, 0.15, (users, len(names)))
    vegetarian = rng.random(users) < _VEGETARIANS
    tastes = []
    for user in range(users):
        favourites = [
            *rng.choice(cuisines, rng.integers(1, 3), replace=False).tolist(),
            str(rng.choice(plants if vegetarian[user] else ingredients)),
        ]
        for name in favourites:
            liking[user, names.index(name)] += 1.0 if name in CUISINES else 0.7
        tastes.append((*favourites, "vegetarian") if vegetarian[user] else tuple(favourites))
    return tastes, liking @ tagged - 1.2 * np.outer(vegetarian, ~meatless)


def _honest_ratings(
    affinity: Floats, quality: Floats, fame: Floats, rng: np.random.Generator
) -> tuple[Ints, Ints, Floats]:
    """Users, items and stars. People try what suits them or is famous, and rate by taste and quality."""
    users, items = affinity.shape
    counts = np.clip(rng.lognormal(np.log(_MEAN_RATINGS) - 0.15, 0.55, users).round(), 8, items // 2)
    # The top of these keys is a draw without replacement (the Gumbel top-k trick).
    keys = 2.4 * affinity + fame + rng.gumbel(size=affinity.shape)
    user, item = np.nonzero((-keys).argsort(axis=1).argsort(axis=1) < counts[:, None])
    generosity = rng.normal(0, 0.25, users)
    noise = np.where(rng.random(users) < _CARELESS, 1.5, rng.uniform(0.3, 0.7, users))
    opinion = quality[item] + 0.7 * affinity[user, item] + generosity[user] + rng.normal(0, noise[user])
    return user, item, np.clip(opinion.round(), 1, 5)


def _ring_ratings(
    size: int, item: Ints, stars: Floats, quality: Floats, rng: np.random.Generator
) -> tuple[Ints, tuple[Ints, Ints, Floats]]:
    """The pushed items, and the ring's members, items and stars."""
    counts = np.bincount(item, minlength=len(quality))
    means = np.bincount(item, stars, len(quality)) / np.maximum(counts, 1)
    by_count = np.argsort(counts, kind="stable")
    obscure, popular = by_count[: len(quality) // 3], by_count[-len(quality) // 4 :]
    pushed = obscure[np.argsort(quality[obscure])[: min(_PUSHED, len(obscure) // 3)]]
    cover = np.array([rng.permutation(popular)[:_CAMOUFLAGE] for _ in range(size)])
    targets = np.hstack([np.tile(pushed, (size, 1)), cover])
    given = np.hstack([np.full((size, len(pushed)), 5.0), means[cover].round().clip(1, 5)])
    return pushed, (np.repeat(np.arange(size), targets.shape[1]), targets.ravel(), given.ravel())
