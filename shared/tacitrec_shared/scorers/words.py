"""An item's terms: its tags, and the words of its title and description."""

import operator
import re
import unicodedata
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from tacitrec_shared.arrays import Ints
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.columns import LazyColumn, distinct, join, joined, take

DESCRIPTION = "description"  # the column whose words count, in any letter case
MOST_WORDS = 64  # of an item. A description says what the thing is first, and the rest is boilerplate
MOST_CHARACTERS = 20 * MOST_WORDS
MARK = " "  # starts every word's term. No tag starts with a space, so "red" the word is not "red" the tag
# Chinese and Japanese put no spaces between words, so there each pair of characters stands for one.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
# Spaces, punctuation and symbols. It is by code point so that a port needs no tables, and keeps vowel signs.
_WIDE_BETWEEN = "\x80-\xbf\xd7\xf7\u060c\u0964\u2000-\u303f\U0001f000-\U0001ffff"
_BETWEEN = f"\x00-/:-@\\[-`{{-\x7f{_WIDE_BETWEEN}"
_OTHER = re.compile(f"[{_WIDE_BETWEEN}{_UNSPACED}](?:(?<=([{_UNSPACED}]))[{_UNSPACED}]*)?")
_WORD = re.compile(f"(?=([{_UNSPACED}]{{2}}))|([^{_BETWEEN}{_UNSPACED}]+)")
_SMALL_NUMBER = re.compile("[0-9]{1,3}")  # a size or a part, which says nothing of the subject as a year does
_ACCENT = re.compile("[\u0300-\u036f]")


def words(text: str) -> list[str]:
    """The terms of a text's first words, in lower case and without accents."""
    text = _folded(text[:MOST_CHARACTERS])
    found = (match[1] or match[2] for match in islice(_WORD.finditer(text), MOST_WORDS))
    return [MARK + word for word in found if not _SMALL_NUMBER.fullmatch(word)]


def spaced(texts: Sequence[str]) -> list[str]:
    """The texts with all their words as `words` spells them, and nothing but ASCII between those."""
    text = _folded("\0".join([text[:MOST_CHARACTERS].replace("\0", " ") for text in texts]))
    return _OTHER.sub(_pairs, text).split("\0")


def _pairs(found: re.Match[str]) -> str:
    run = found[0]
    return f" {' '.join(map(operator.add, run, run[1:]))} " if found[1] else " "


def _folded(text: str) -> str:
    text = text.lower()
    return (
        text
        if text.isascii()
        else unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    )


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


def item_terms(catalog: Catalog) -> list[tuple[str, ...]]:
    """`ItemTerms`, all worked out."""
    return ItemTerms(catalog).take(np.arange(len(catalog)))
