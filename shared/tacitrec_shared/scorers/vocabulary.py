"""Numbering the terms of a catalog, many texts at a time and with no Python object for each word."""

from collections.abc import Iterator, Sequence

import numpy as np

from tacitrec_shared.arrays import Array, Ints
from tacitrec_shared.format.columns import END, Lists, join, spans
from tacitrec_shared.scorers.words import MARK, MOST_CHARACTERS, MOST_WORDS, spaced

_LETTERS = bytes(byte * (chr(byte).isalnum() if byte < 0x80 else byte != END[0]) for byte in range(256))
_LOWER_LETTERS = _LETTERS.lower()
_FIRST_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_CACHE_BITS = 18


class Vocabulary:
    """Numbers from 0: the `tags`, and then words as they are met.

    A word is known by a key of 64 bits, which differs for any two of up to 8 bytes and is a hash for longer
    ones. Among a million long words, two share a key in about one catalog of 40 million.
    """

    def __init__(self, tags: Lists) -> None:
        self._named = {term: number for number, term in enumerate(dict.fromkeys(tags.texts))}
        self._keys, self._numbers = np.zeros(1, np.uint64), np.full(1, -1, np.int32)  # by rising key
        self._tags, self._number_of_text = tags, self.find(tags.texts)

    def __len__(self) -> int:
        return len(self._named) + len(self._keys) - 1

    def find(self, terms: Sequence[str]) -> Ints:
        """Each term's number, or -1."""
        numbers = np.array([self._named.get(term, -1) for term in terms], np.intp)
        if len(self._keys) > 1 and (places := [n for n, term in enumerate(terms) if term[:1] == MARK]):
            encoded = [terms[place][1:].encode(errors="surrogatepass") for place in places]
            lengths = np.array(list(map(len, encoded)))
            keys = _keys(b"".join(encoded), lengths.cumsum() - lengths, lengths)
            numbers[places] = self._look_up(keys)
        return numbers

    def learn(self, blocks: Iterator[tuple[Ints, bytes]]) -> tuple[Ints, Ints]:
        """From blocks of rows and their `joined` texts: where each row's terms start, and their numbers."""
        counts, cells = bytearray(4), bytearray()  # They grow in place, where joining arrays would copy.
        cache = np.full((2**_CACHE_BITS, 2), -1, np.int64)  # a key and its number, by the key's first bits
        cache[-1, 0] = 0  # so that no slot starts with a key that belongs in it
        for rows, texts in blocks:
            owners, keys = _split(texts)
            slots = (keys >> np.uint64(64 - _CACHE_BITS)).view(np.int64)
            cached_keys, numbers = cache.take(slots, 0).T
            missed = (cached_keys != keys.view(np.int64)).nonzero()[0]
            distinct, places = np.unique(keys[missed], return_inverse=True)
            numbers[missed] = (learned := self._learn(distinct))[places]
            slots, first = np.unique(distinct >> np.uint64(64 - _CACHE_BITS), return_index=True)
            cache[slots, 0], cache[slots, 1] = distinct[first].view(np.int64), learned[first]
            owners, numbers = self._with_tags(rows, owners, numbers)
            counts += np.bincount(owners, minlength=len(rows)).astype(np.int32).data
            cells += numbers.astype(np.int32).data
        starts = np.frombuffer(counts, np.int32)
        return starts.cumsum(out=starts), np.frombuffer(cells, np.int32)

    def read(self, rows: Ints, texts: bytes) -> tuple[Ints, Ints]:
        """For learned rows and their `joined` texts: each term's place in `rows`, and its number."""
        owners, keys = _split(texts)
        return self._with_tags(rows, owners, self._look_up(keys))

    def _with_tags(self, rows: Ints, owners: Ints, words: Ints) -> tuple[Ints, Ints]:
        tags, codes = self._tags, self._tags.codes[rows].astype(np.intp)
        tagged, cells = spans(tags.starts[codes], tags.starts[codes + 1] - tags.starts[codes])
        pairs = np.concatenate(
            [tagged << 32 | self._number_of_text[tags.members[cells]], owners << 32 | words]
        )
        pairs.sort()
        pairs = np.delete(pairs, (pairs[1:] == pairs[:-1]).nonzero()[0])
        return pairs >> 32, pairs & 0xFFFFFFFF

    def _look_up(self, keys: Array) -> Ints:
        places = self._keys.searchsorted(keys, "right") - 1
        return np.where(self._keys[places] == keys, self._numbers[places], -1)

    def _learn(self, keys: Array) -> Ints:
        """The numbers of distinct keys, which are in rising order."""
        numbers = self._look_up(keys)
        new = (numbers < 0).nonzero()[0]
        numbers[new] = len(self) + np.arange(len(new))
        places = self._keys.searchsorted(keys[new])
        self._keys = np.insert(self._keys, places, keys[new])
        self._numbers = np.insert(self._numbers, places, numbers[new])
        return numbers


def _split(texts: bytes) -> tuple[Ints, Array]:
    """What `words` finds in `joined` texts: each word's place among the texts, and its key."""
    data = np.frombuffer(texts, np.uint8)
    wide = (data >= 0x80).nonzero()[0]
    is_end = data[wide] == END[0]
    bounds = np.append(0, wide[is_end] + 1)
    odd = np.diff(bounds) > MOST_CHARACTERS  # or not ASCII
    odd[is_end.cumsum()[~is_end]] = True
    letters = np.frombuffer(bytearray(texts).translate(_LOWER_LETTERS), np.uint8)
    if not len(rows := odd.nonzero()[0]):
        return _words(letters, bounds)
    extents = list(zip(bounds[rows].tolist(), (bounds[rows + 1] - 1).tolist(), strict=True))
    others = join(spaced([texts[start:stop].decode(errors="surrogatepass") for start, stop in extents]))
    for start, stop in extents:
        letters[start:stop] = 0
    owners, keys = _words(letters, bounds)
    bounds = np.append(0, (np.frombuffer(others, np.uint8) == END[0]).nonzero()[0] + 1)
    places, other_keys = _words(np.frombuffer(others.translate(_LETTERS), np.uint8), bounds)
    return np.concatenate([owners, rows[places]]), np.concatenate([keys, other_keys])


def _words(data: Array, bounds: Ints) -> tuple[Ints, Array]:
    """As `_split`, for texts that start at `bounds` and have zeros between and after their words."""
    edges = np.diff(data != 0, prepend=False).nonzero()[0]
    starts, lengths = edges[::2].copy(), edges[1::2] - edges[::2]
    firsts = starts.searchsorted(bounds)
    counts = np.diff(firsts)
    owners = np.arange(len(counts)).repeat(counts)
    numeric = ((data.take(starts) <= ord("9")) & (lengths <= 3)).nonzero()[0]
    digits = data.take(starts[numeric] + np.minimum([[1], [2]], lengths[numeric] - 1))
    dropped = numeric[(digits <= ord("9")).all(axis=0)]
    if counts.max(initial=0) > MOST_WORDS:
        dropped = np.append(dropped, (np.arange(len(owners)) - firsts[owners] >= MOST_WORDS).nonzero()[0])
    keys = _keys(data.tobytes(), starts, lengths)
    return (np.delete(owners, dropped), np.delete(keys, dropped)) if len(dropped) else (owners, keys)


def _keys(text: bytes, starts: Ints, lengths: Ints) -> Array:
    """A key for each of these spans, read 8 bytes at a time."""
    eights = np.ndarray(len(text) + 1, "<u8", text + bytes(8), strides=(1,))
    keys: Array = (eights[starts] & _FIRST_BYTES.take(lengths, mode="clip")) * _MIXER
    longer, done = (lengths > 8).nonzero()[0], 8
    while len(longer):
        left, mixed = lengths[longer] - done, keys[longer]
        mixed = (mixed ^ mixed >> np.uint64(32)) * _MIXER
        keys[longer] = (mixed ^ eights[starts[longer] + done] & _FIRST_BYTES.take(left, mode="clip")) * _MIXER
        longer, done = longer[left > 8], done + 8
    return keys
