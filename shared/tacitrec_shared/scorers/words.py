"""An item's terms: its tags, and the words of its title and description."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from tacitrec_shared.arrays import Ints
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.columns import LazyColumn, distinct, join, joined, take

DESCRIPTION = "description"  # the column whose words count, in any letter case
MOST_WORDS = 64  # of an item. A description says what the thing is first, and the rest is boilerplate
MOST_CHARACTERS = 20 * MOST_WORDS
MARK = " "  # starts every word's term. No tag starts with a space, so "red" the word is not "red" the tag
# These scripts have no spaces between words, or join words freely, so character n-grams stand for words.
_BIGRAMS = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3"  # Japanese, Chinese and Korean, in syllables
_TRIGRAMS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese and Khmer, in letters
# Spaces, punctuation and symbols beyond ASCII. They are listed by code point so that a port needs no tables.
_SEPARATORS = "\x80-\xbf\xd7\xf7\u060c\u061b\u061f\u0964\u2000-\u303f\U0001f000-\U0001ffff"
_SPECIAL = re.compile(
    f"[{_SEPARATORS}{_BIGRAMS}{_TRIGRAMS}]"
    f"(?:(?<=([{_BIGRAMS}]))[{_BIGRAMS}]*|(?<=([{_TRIGRAMS}]))[{_TRIGRAMS}]*)?"
)
_WORD = re.compile("[0-9a-z\x80-\U0010ffff]+")
_SMALL_NUMBER = re.compile("[0-9]{1,3}")  # a size or a part, which says nothing of the subject as a year does
# Accents, the optional vowel marks of Hebrew and Arabic, soft hyphens and variation selectors.
_OPTIONAL = re.compile("[\xad\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u0640\u064b-\u065f\u0670\ufe00-\ufe0f]")


def words(text: str) -> list[str]:
    """The terms of a text's first words, in lower case and without accents."""
    found = _WORD.findall(spaced([text])[0])[:MOST_WORDS]
    return [MARK + word for word in found if not _SMALL_NUMBER.fullmatch(word)]


def spaced(texts: Sequence[str]) -> list[str]:
    """The texts with all their words as `words` spells them, and nothing but ASCII between those."""
    text = "\0".join([text[:MOST_CHARACTERS].replace("\0", " ") for text in texts])
    return (text.lower() if text.isascii() else _SPECIAL.sub(_ngrams, _folded(text))).split("\0")


def _ngrams(found: re.Match[str]) -> str:
    if not (found[1] or found[2]):
        return " "
    run, size = found[0], 2 if found[1] else 3
    return f" {' '.join(run[start : start + size] for start in range(max(len(run) - size, 0) + 1))} "


def _folded(text: str) -> str:
    """The trip through upper case makes "ß" and "ss" alike, and both Turkish i's, as a port can do too."""
    text = unicodedata.normalize("NFKD", text.replace("™", " "))  # or "Souls™" would be the word "soulstm"
    return unicodedata.normalize("NFC", _OPTIONAL.sub("", text).lower().upper().lower().replace("ς", "σ"))


class ItemTerms(LazyColumn):
    """Each item's distinct terms, tags first."""

    def __init__(self, catalog: Catalog) -> None:
        self.tags, self._titles = catalog.tags, catalog.titles
        described = (column for name, column in catalog.columns.items() if name.lower() == DESCRIPTION)
        self._descriptions = next(described, ())

    def __len__(self) -> int:
        return len(self.tags)

    def texts(self, rows: Ints) -> list[str]:
        """Where these items' words come from."""
        titles = take(self._titles, rows)
        return list(map(_text, titles, take(self._descriptions, rows))) if self._descriptions else titles

    def joined_texts(self, rows: Ints) -> bytes:
        """`texts`, as `columns.joined` gives them."""
        return join(self.texts(rows)) if self._descriptions else joined(self._titles, rows)

    def cell(self, row: int) -> tuple[str, ...]:
        """Raises IndexError past either end."""
        text = _text(self._titles[row], self._descriptions[row] if self._descriptions else None)
        return _terms(self.tags[row], text)

    def take(self, rows: Ints) -> list[Any]:
        """The terms of these rows."""
        return list(map(_terms, take(self.tags, rows), self.texts(rows)))

    def distinct(self) -> tuple[list[Any], Ints]:
        """As the function of this name."""
        return distinct(self[:])


def _text(title: str, description: object) -> str:
    return f"{title} {description}" if isinstance(description, str) else title


def _terms(tags: Sequence[str], text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*tags, *words(text)]))
