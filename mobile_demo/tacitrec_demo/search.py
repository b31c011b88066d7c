"""Finding items by title or tag, in the bundle, so that no query leaves the device."""

import re
import unicodedata
from datetime import UTC, datetime

from tacitrec import Bundle, Item, Ranker

MAX_RESULTS = 60
# Accents only, since Japanese voicing marks change the word. A stroke is no accent to Unicode.
_PLAIN = dict.fromkeys(range(0x300, 0x370)) | str.maketrans(
    {"ł": "l", "ø": "o", "đ": "d", "æ": "ae", "œ": "oe"}
)


def _normalize(text: str, gap: str = "") -> str:
    """With no case or accents, and `gap` in place of punctuation."""
    bare = unicodedata.normalize("NFKD", text).casefold().translate(_PLAIN)
    return re.sub(r"[^\w\s]", gap, unicodedata.normalize("NFC", bare))


def _searchable(*texts: str) -> str:
    """In both spellings, so that "walle" and "wall e" are each whole words of "WALL·E"."""
    text = " ".join(texts)
    return f" {_normalize(text)} {_normalize(text, ' ')} "


class SearchIndex:
    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        # Withdrawn items stay in the catalog, and only ranking leaves them out.
        offered = Ranker(bundle, "numpy").recommend([], len(bundle.item_ids), mode="quality")
        known = filter(None, (bundle.item(each.item_id) for each in offered))
        items = sorted(known, key=lambda item: -item.popularity)
        self._entries = [(item, _searchable(item.title), _searchable(*item.tags)) for item in items]

    def find(self, query: str) -> list[Item]:
        """Items that have every word. Whole words come first, then titles, then the best known."""
        words, found, now = _normalize(query).split(), self._entries, datetime.now(UTC)
        if not words:  # nothing, or punctuation alone
            found = [entry for entry in found if query.strip() in entry[0].title]
        for word in words:
            found = [entry for entry in found if word in entry[1] or word in entry[2]]

        def misses(entry: tuple[Item, str, str]) -> tuple[int, int]:
            whole = entry[1] + entry[2]
            return sum(f" {word} " not in whole for word in words), sum(
                word not in entry[1] for word in words
            )

        items = (item for item, _, _ in sorted(found, key=misses))
        return [item for item in items if not item.expires or item.expires > now][:MAX_RESULTS]
