"""An item's terms: its tags, and the words of its title and description."""

import re
import unicodedata
from itertools import islice

from tacitrec_shared.format.catalog import Catalog

DESCRIPTION = "description"  # the column whose words count, in any letter case
MOST_WORDS = 64  # of an item. A description says what the thing is first, and the rest is boilerplate
MARK = " "  # starts every word's term. No tag starts with a space, so "red" the word is not "red" the tag
# Chinese and Japanese put no spaces between words, so there each pair of characters stands for one.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
# Spaces, punctuation and symbols. It is by code point so that a port needs no tables, and keeps vowel signs.
_BETWEEN = "\x00-/:-@\\[-`{-\xbf\xd7\xf7\u060c\u0964\u2000-\u303f\U0001f000-\U0001ffff"
_WORD = re.compile(f"(?=([{_UNSPACED}]{{2}}))|([^{_BETWEEN}{_UNSPACED}]+)")
_SMALL_NUMBER = re.compile("[0-9]{1,3}")  # a size or a part, which says nothing of the subject as a year does
_ACCENT = re.compile("[\u0300-\u036f]")


def words(text: str) -> list[str]:
    """The terms of a text's first words, in lower case and without accents."""
    text = text[: 20 * MOST_WORDS].lower()
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    found = (match[1] or match[2] for match in islice(_WORD.finditer(text), MOST_WORDS))
    return [MARK + word for word in found if not _SMALL_NUMBER.fullmatch(word)]


def item_terms(catalog: Catalog) -> list[tuple[str, ...]]:
    """Each item's distinct terms, tags first."""
    described = (column for name, column in catalog.columns.items() if name.lower() == DESCRIPTION)
    texts = catalog.titles
    if cells := next(described, None):
        texts = [
            f"{title} {cell if isinstance(cell, str) else ''}"
            for title, cell in zip(texts, cells, strict=True)
        ]
    return [
        tuple(dict.fromkeys([*tags, *words(text)])) for tags, text in zip(catalog.tags, texts, strict=True)
    ]
