"""Made-up histories and requests that reach every branch of scoring, drawn from a bundle's own catalog."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from tacitrec import Bundle
from tacitrec_shared.format.contents import Contents
from tacitrec_shared.scorers.recency import DAY

Json: TypeAlias = dict[str, Any]
NOW = 1_767_225_600.0  # the start of 2026, unless items expire or the bundle has trends
SAMPLED = 100  # items whose scores a case lists
# An action, and the days between its repeats.
HABITS = [
    ("purchase", 7),
    ("Like", 1),
    ("click", 18),
    ("purchase", 58),
    ("view", 3),
    ("click", 400),
    ("like", 0),
]
UNKNOWN = "\N{REPLACEMENT CHARACTER} not in the catalog"


def questions(contents: Contents, seed: int) -> Json:
    """A case file without its answers."""
    rng, ids = np.random.default_rng(seed), contents.catalog.ids
    expiries = sorted(moment for moment in contents.catalog.expires if moment is not None)
    trends = contents.trends
    now = float(round(expiries[len(expiries) // 2] if expiries else trends.as_of if trends else NOW))
    cases = [
        {
            "name": name,
            "history": history,
            "scores": {"item_ids": some(ids, SAMPLED, rng)},
            "predictions": [{"item_id": item_id} for item_id in (*some(ids, 5, rng), UNKNOWN)],
            "pages": list(_requests(contents, rng)),
        }
        for name, history in _histories(contents, now, rng).items()
    ]
    random = [{"seed": each} for each in (0, 1, 2**53 - 1)]
    asked = {"format": contents.format, "now": now, "cases": cases}
    return {**asked, "random": random, "multileaving": list(_multileavings(rng))}


def some(ids: Any, count: int, rng: np.random.Generator) -> list[str]:
    return [ids[row] for row in rng.permutation(len(ids))[:count]]


def _histories(contents: Contents, now: float, rng: np.random.Generator) -> dict[str, list[Json]]:
    catalog, feedback = contents.catalog, contents.feedback
    ids, actions = catalog.ids, [*feedback.actions, "an action with no weight"]
    common = ids[: max(contents.learned // 5, 50)]

    def event(item_id: str, action: str = "click", **more: Any) -> Json:
        return {"item_id": item_id, "action": action, "rating": None, "time": None, "tags": []} | more

    def rating() -> float:
        return round(feedback.low + (feedback.high - feedback.low) * int(rng.integers(-1, 6)) / 4, 6)

    def anything(item_id: str) -> Json:
        time = now - DAY * int(rng.integers(400)) if rng.random() < 0.7 else None
        return event(
            item_id, str(rng.choice(actions)), rating=rating() if rng.random() < 0.3 else None, time=time
        )

    habits = [
        event(item_id, action, time=now - DAY * (2 + days * step) - 60 * minutes)
        for item_id, (action, days) in zip(ids, HABITS, strict=False)
        for step, minutes in ((3, 0), (1, 0), (1, 5), (0, 0), (2, 0))
    ]
    tags = [list(each) for each in catalog.tags if each][:3]
    return {
        "empty": [],
        "three likes": [event(each, "like") for each in some(common, 3, rng)],
        "three dislikes": [event(each, "dislike") for each in some(common, 3, rng)],
        "every action": [event(*pair) for pair in zip(some(common, 20, rng), actions, strict=False)],
        "ratings, some off the scale": [event(each, rating=rating()) for each in some(common, 20, rng)],
        "mostly poor ratings": [
            event(each, rating=feedback.low if place else feedback.high)
            for place, each in enumerate(some(common, 6, rng))
        ],
        "old, recent and future": [
            event(each, "like", time=now - DAY * days)
            for each, days in zip(some(common, 6, rng), (900, 400, 60, 2, 0, -9000), strict=False)
        ],
        "the same items again": [anything(each) for _ in range(5) for each in common[:8]],
        "habits": [*habits, *(event(each, "view", time=now) for each in ids[:10:3])],
        "the least rated items": [event(each, "like") for each in ids[-3:]],
        "unknown ids": [event(UNKNOWN, "like"), event(f"{UNKNOWN} either", rating=feedback.low)],
        "remembered tags": [event(f"{UNKNOWN} {n}", "like", tags=each) for n, each in enumerate(tags)],
        "long": [anything(each) for each in some(ids, min(len(ids) // 2, 1100), rng)],
    }


def _requests(contents: Contents, rng: np.random.Generator) -> Iterator[Json]:
    catalog = contents.catalog
    plain: Json = {"k": 10, "candidates": None, "exclude": [], "where": None, "reranking": None}
    tags = [tag for tag, _ in Counter(tag for each in catalog.tags for tag in each).most_common(3)]
    conditions: list[Json] = [{"tags": tags[1:]}, {"tags": {"not": tags[0]}}] if tags else []
    for name, column in list(catalog.columns.items())[:4]:
        if cells := [cell for cell in column if cell is not None]:
            cell, numeric = cells[rng.integers(len(cells))], all(type(each) in (int, float) for each in cells)
            asked = [{"min": cell}, {"max": cell, "not": str(cell)}] if numeric else [cell]
            conditions += [{name: condition} for condition in asked]
    filters: list[Json] = [
        {"exclude": list(catalog.ids[:30:2])},
        {"candidates": [*some(catalog.ids, 25, rng), UNKNOWN], "k": 30},
        *({"where": condition} for condition in conditions),
    ]
    modes = [mode for mode in Bundle("", contents).modes if mode not in ("balanced", "discover")]
    yield from ({"mode": mode, **plain} for mode in modes)
    yield from ({"mode": "accurate", **plain, **each} for each in filters if "accurate" in modes)
    yield from ({"mode": str(rng.choice(modes)), **plain, **each} for each in filters[:3])


def _multileavings(rng: np.random.Generator) -> Iterator[Json]:
    letters = list("abcdefghijkl")
    cases = [[letters[:5]] * 3, [[], letters[:2]], [letters, ["a", *letters[:0:-1]]]]
    cases += [[some(letters, int(rng.integers(3, 11)), rng) for _ in range(count)] for count in (2, 3, 5) * 6]
    for seed, rankings in enumerate(cases):
        length = min(len({item for ranking in rankings for item in ranking}), 8)
        clicked = sorted(rng.permutation(length)[: 1 + seed % 3].tolist())
        seen = int(rng.integers(clicked[-1] + 1, length + 1))
        yield {"rankings": rankings, "k": 8, "seed": seed, "clicked": clicked, "seen": seen}
