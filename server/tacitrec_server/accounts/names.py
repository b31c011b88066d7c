"""Readable names for groups, made from their published lists and the catalog, so they reveal nothing more."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.format.catalog import Catalog

_HEAD = 50  # of a list, which is what its name should describe
_LEAST_EXCESS = 0.08  # of a tag's share of the head, over its share in the other lists
_LONGEST = 40  # characters of one tag or title


def name_groups(lists: Sequence[tuple[Ints, Floats]], catalog: Catalog) -> list[str]:
    """Distinct names for lists of catalog rows with their values, such as "Horror & Sci-Fi"."""
    if not lists:
        return []
    usual_value = np.zeros(len(catalog))
    usual_share: dict[str, float] = defaultdict(float)
    shares = [_tag_shares(rows[:_HEAD], catalog) for rows, _ in lists]
    for (rows, values), share in zip(lists, shares, strict=True):
        usual_value[rows] += values / len(lists)
        for tag, part in share.items():
            usual_share[tag] += part / len(lists)

    names: list[str] = []
    for (rows, values), share in zip(lists, shares, strict=True):
        excess = {tag: part - usual_share[tag] for tag, part in share.items()}
        tags = sorted((tag for tag in excess if excess[tag] >= _LEAST_EXCESS), key=lambda tag: -excess[tag])
        theme = set(tags[:2])
        typical = rows[np.argsort(usual_value[rows[:_HEAD]] - values[:_HEAD], kind="stable")]
        examples = sorted(typical.tolist(), key=lambda row: len(theme.difference(catalog.tags[row])))
        titles = [catalog.titles[row] or catalog.ids[row] for row in examples]
        names.append(next(name for name in _candidates(sorted(theme), titles) if name not in names))
    return names


def _tag_shares(rows: Ints, catalog: Catalog) -> dict[str, float]:
    shares: dict[str, float] = defaultdict(float)
    for row in rows.tolist():
        for tag in catalog.tags[row]:
            shares[tag] += 1 / len(rows)
    return shares


def _candidates(tags: Sequence[str], titles: Sequence[str]) -> Iterator[str]:
    """Names from the best to the worst, without end."""
    theme = " & ".join(map(_clipped, tags))
    if theme:
        yield theme
    for title in titles:
        yield f"{theme}, like {_clipped(title)}" if theme else f"Fans of {_clipped(title)}"
    yield from (f"Group {number}" for number in count(1))


def _clipped(text: str) -> str:
    return text if len(text) <= _LONGEST else text[: _LONGEST - 1].rstrip() + "…"
