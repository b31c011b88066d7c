"""The user's taste, told from their own likes and dislikes so that they can check it. No model is asked."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

from tacitrec import Bundle, Item

MAX_TAGS = 6
SAMPLE = 4000  # items, which give a tag's share to within 2 points, with no pause for a large catalog


@dataclass(frozen=True)
class Taste:
    """`liked` has the latest first, and `disliked` is a count.

    `tags` counts the likes that have each tag, and `avoided` names tags that only dislikes have. In both, the
    most telling come first.
    """

    liked: list[Item]
    disliked: int
    tags: dict[str, int]
    avoided: list[str]


@lru_cache(maxsize=1)
def tag_shares(bundle: Bundle) -> dict[str, float]:
    """The share of the catalog that has each tag, the commonest first. A large catalog is sampled."""
    sample = bundle.item_ids[:: len(bundle.item_ids) // SAMPLE + 1]
    counts = _count_tags(filter(None, map(bundle.item, sample)))
    return {tag: count / len(sample) for tag, count in counts.most_common()}


def summarize(bundle: Bundle, opinions: Mapping[str, str]) -> Taste:
    """`opinions` maps item ids to "like" or "dislike", oldest first. Unknown ids are left out."""
    items = list(filter(None, map(bundle.item, reversed(list(opinions)))))
    liked = [item for item in items if opinions[item.item_id] == "like"]
    disliked = [item for item in items if opinions[item.item_id] == "dislike"]
    likes, dislikes = _count_tags(liked), _count_tags(disliked)
    favoured = [tag for tag in _telling(bundle, likes, len(liked)) if likes[tag] > dislikes[tag]]
    avoided = [
        tag for tag in _telling(bundle, dislikes, len(disliked)) if dislikes[tag] > 1 and not likes[tag]
    ]
    return Taste(liked, len(disliked), {tag: likes[tag] for tag in favoured[:MAX_TAGS]}, avoided[:MAX_TAGS])


def _count_tags(items: Iterable[Item]) -> Counter[str]:
    return Counter(tag for item in items for tag in dict.fromkeys(item.tags))


def _telling(bundle: Bundle, counts: Counter[str], total: int) -> list[str]:
    """The tags that are commoner among `total` items (p) than in the catalog (q), by p·log(p/q).

    That is a tag's term in the Kullback-Leibler divergence, so a tag that every item has says nothing.
    Where some of them recur, those seen once are taken for chance.
    """
    shares = tag_shares(bundle)
    terms = {
        tag: count / total * math.log(count / total / shares.get(tag, 1 / SAMPLE))
        for tag, count in counts.items()
    }
    tags = sorted((tag for tag in terms if terms[tag] > 0), key=lambda tag: -terms[tag])
    return [tag for tag in tags if counts[tag] > 1] or tags
