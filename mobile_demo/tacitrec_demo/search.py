"""Finding items by title or tag, in the bundle, so that no query leaves the device."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from tacitrec import Bundle, Item, Ranker

MAX_RESULTS = 60
# Accents only, since Japanese voicing marks change the word. A stroke is no accent to Unicode.
_PLAIN = dict.fromkeys(range(0x300, 0x370)) | str.maketrans(
    {"ł": "l", "ø": "o", "đ": "d", "æ": "ae", "œ": "oe"}
)
# From 2, since "I" is a word.
_ROMAN = {word: str(n) for n, word in enumerate(("ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x"), 2)}


def _normalize(text: str, gap: str = "") -> str:
    """With no case or accents, and `gap` in place of punctuation."""
    bare = unicodedata.normalize("NFKD", text).casefold().translate(_PLAIN)
    return re.sub(r"[^\w\s]", gap, unicodedata.normalize("NFC", bare))


def _words(text: str, gap: str = "") -> list[str]:
    """A sequel's number is written in digits."""
    return [_ROMAN.get(word, word) for word in _normalize(text, gap).split()]


def _searchable(text: str) -> str:
    """In both spellings, so that "walle" and "wall e" are each whole words of "WALL·E"."""
    return " ".join(["", *_words(text), *_words(text, " "), _normalize(text), ""])


def _bare(text: str) -> str:
    """What someone types who means this very title, which leaves out a year in brackets or an article."""
    return "".join(_words(re.sub(r"(?i)^(the|an?) | \(.*", "", text)))


class SearchIndex:
    def __init__(self, bundle: Bundle, mutes: Sequence[Mapping[str, Any]] = ()) -> None:
        self.bundle, self.mutes = bundle, mutes
        # Withdrawn and muted items stay in the catalog, and only ranking leaves them out.
        offered = Ranker(bundle, "numpy").recommend(
            [], len(bundle.item_ids), mode="quality", muted=mutes, reranking={"caps": {}}
        )
        known = filter(None, (bundle.item(each.item_id) for each in offered))
        self._entries = [
            (
                item,
                title := _searchable(item.title),
                title + _searchable(" ".join(item.tags)),
                _bare(item.title),
            )
            for item in sorted(known, key=lambda item: -item.popularity)
        ]

    def find(self, query: str) -> list[Item]:
        """Items that have every word. The exact title comes first, then whole words, titles and fame."""
        words, meant, found, now = _words(query), _bare(query), self._entries, datetime.now(UTC)
        if not words:  # nothing, or punctuation alone
            found = [entry for entry in found if query.strip() in entry[0].title]
        for typed, word in zip(_normalize(query).split(), words, strict=True):  # "vi" may begin a word
            found = [entry for entry in found if typed in entry[2] or f" {word} " in entry[2]]

        def misses(entry: tuple[Item, str, str, str]) -> tuple[bool, int, int]:
            _, title, whole, bare = entry
            inexact = not meant or bare != meant
            return (
                inexact,
                sum(f" {word} " not in whole for word in words),
                sum(word not in title for word in words),
            )

        items = (entry[0] for entry in sorted(found, key=misses))
        return [item for item in items if not item.expires or item.expires > now][:MAX_RESULTS]
