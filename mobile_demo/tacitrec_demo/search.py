"""Finding items by title or tag, in the bundle, so that no query leaves the device."""

import unicodedata
from datetime import UTC, datetime

from tacitrec import Bundle, Ranker

MAX_RESULTS = 60
_MARKS = dict.fromkeys(range(0x300, 0x370))  # accents only: Japanese voicing marks change the word


def _normalize(text: str) -> str:
    bare = unicodedata.normalize("NFKD", text.casefold()).translate(_MARKS)
    return unicodedata.normalize("NFC", bare)


class SearchIndex:
    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        # Withdrawn items stay in the catalog, and only ranking leaves them out.
        offered = Ranker(bundle, "numpy").recommend([], len(bundle.item_ids), mode="quality")
        known = filter(None, (bundle.item(each.item_id) for each in offered))
        items = sorted(known, key=lambda item: -item.popularity)
        self._entries = [(item, _normalize(item.title), _normalize(" ".join(item.tags))) for item in items]

    def find(self, query: str) -> list[str]:
        """Items that have every word. Titles come before tags, and then the best known come first."""
        words, found, now = _normalize(query).split(), self._entries, datetime.now(UTC)
        for word in words:
            found = [entry for entry in found if word in entry[1] or word in entry[2]]
        found = sorted(found, key=lambda entry: sum(word not in entry[1] for word in words))
        return [item.item_id for item, *_ in found if not item.expires or item.expires > now][:MAX_RESULTS]
