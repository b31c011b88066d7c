"""Finding items by title or tag, in the bundle, so that no query leaves the device."""

import unicodedata

from tacitrec import Bundle, Ranker

MOST_RESULTS = 60
_MARKS = dict.fromkeys(range(0x300, 0x370))  # accents only: Japanese voicing marks change the word


def _folded(text: str) -> str:
    bare = unicodedata.normalize("NFKD", text.casefold()).translate(_MARKS)
    return unicodedata.normalize("NFC", bare)


class Index:
    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self._ranker = Ranker(bundle, "numpy")
        items = sorted(filter(None, map(bundle.item, bundle.item_ids)), key=lambda item: -item.popularity)
        self._entries = [(item.item_id, _folded(item.title), _folded(" ".join(item.tags))) for item in items]

    def find(self, query: str) -> list[str]:
        """Items that have every word. Titles come before tags, and then the best known come first."""
        words = _folded(query).split()
        found = self._entries
        for word in words:
            found = [entry for entry in found if word in entry[1] or word in entry[2]]
        found = sorted(found, key=lambda entry: sum(word not in entry[1] for word in words))
        item_ids = [entry[0] for entry in found]
        results: list[str] = []
        for start in range(0, len(item_ids), MOST_RESULTS):
            results += self._available(item_ids[start : start + MOST_RESULTS])
            if len(results) >= MOST_RESULTS:
                break
        return results[:MOST_RESULTS]

    def _available(self, item_ids: list[str]) -> list[str]:
        """Withdrawn and expired items stay in the catalog, and only ranking leaves them out."""
        ranked = {item.item_id for item in self._ranker.recommend([], len(item_ids), candidates=item_ids)}
        return [item_id for item_id in item_ids if item_id in ranked]
