"""A column of cells as flat arrays, which can be read where they lie. docs/spec/bundle.md has the layout."""

import codecs
import operator
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tacitrec_shared.arrays import Array, Floats, Ints, Mask
from tacitrec_shared.format.archive import MAX_UNPACKED_BYTES

Cell: TypeAlias = str | float | bool | tuple[str, ...] | None
CONSTANTS = (None, False, True)  # every column's first values
_KINDS: tuple[type, ...] = (type(None), bool, float, str, tuple)  # in the order of their codes
COUNTS = ("|u1", "<u2", "<u4")
SIGNED = ("|i1", "<i2", "<i4")
ALIGNMENT = 8  # a JavaScript typed array must start at a multiple of its size
DIVISORS = (1, 10, 100, 1000, 10_000)  # a price as whole cents packs smaller than as a double
_BLOCK = 2**14  # entries or bytes at a time, so that reading a large column needs little memory
END = b"\xff"  # follows each of several texts. UTF-8 never uses it
_SHORT = 64  # bytes. Texts of up to this length are quicker to decode many at once


class Lists(NamedTuple):
    """Lists of texts. Row r has list `codes[r]`, and list n is `members[starts[n]:starts[n + 1]]`.

    A member is a place in `texts`, which may repeat a text or hold one that no row has.
    """

    texts: list[str]
    starts: Ints
    members: Ints
    codes: Ints

    def held(self) -> list[str]:
        """The texts that some row has."""
        used = (
            np.bincount(self.codes, minlength=len(self.starts) - 1).astype(bool).repeat(np.diff(self.starts))
        )
        return take(self.texts, np.bincount(self.members[used]).nonzero()[0])


class LazyColumn(Sequence[Any]):
    """A column that makes a cell only when it is asked for. It equals the list of its cells."""

    row_index: Any = None  # where a column of ids keeps the result of `row_index.index_of`

    @abstractmethod
    def cell(self, row: int) -> Any:
        """Raises IndexError past either end."""

    @abstractmethod
    def take(self, rows: Ints) -> list[Any]:
        """As the function of this name."""

    @abstractmethod
    def distinct(self) -> tuple[list[Any], Ints]:
        """As the function of this name."""

    def lists(self) -> Lists:
        """As the function of this name."""
        return _flattened(*self.distinct())

    def joined(self, rows: Ints) -> bytes:
        """As the function of this name."""
        return join(self.take(rows))

    def __getitem__(self, row: Any) -> Any:
        return self.take(np.arange(*row.indices(len(self)))) if isinstance(row, slice) else self.cell(row)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | LazyColumn) and list(self) == list(other)


def take(cells: Sequence[Any], rows: Ints) -> list[Any]:
    """The cells of these rows, none of which is negative."""
    return cells.take(rows) if isinstance(cells, LazyColumn) else list(map(cells.__getitem__, rows.tolist()))


def distinct(cells: Sequence[Any]) -> tuple[list[Any], Ints]:
    """The values that the cells have, and each cell's place among them."""
    if isinstance(cells, LazyColumn):
        return cells.distinct()
    number: dict[Any, int] = {}
    hashable = (tuple(cell) if type(cell) is list else cell for cell in cells)
    codes = np.array([number.setdefault(cell, len(number)) for cell in hashable], np.intp)
    return list(number), codes


def join(texts: Sequence[str]) -> bytes:
    """Their UTF-8, with `END` after each."""
    return END.join([*(text.encode(errors="surrogatepass") for text in texts), b""])


def joined(cells: Sequence[str], rows: Ints) -> bytes:
    """`join` of these rows' cells, which are all texts. There must be a row."""
    return cells.joined(rows) if isinstance(cells, LazyColumn) else join(take(cells, rows))


def lists(cells: Sequence[Sequence[str]]) -> Lists:
    """Cells that are all lists of texts, as arrays."""
    return cells.lists() if isinstance(cells, LazyColumn) else _flattened(*distinct(cells))


def _flattened(values: list[Any], codes: Ints) -> Lists:
    texts, members = distinct(list(chain.from_iterable(values)))
    return Lists(texts, np.cumsum([0, *map(len, values)]), members, codes)


def spans(starts: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    """For each position in these spans, end to end: which span it is in, and the position."""
    owners = np.arange(len(starts)).repeat(lengths)
    return owners, np.arange(len(owners)) + (starts + lengths - lengths.cumsum())[owners]


class ColumnWriter:
    """Lays arrays one after another in `data`. Each method gives what a manifest says of what it wrote."""

    def __init__(self) -> None:
        self.data = bytearray()

    def array(self, values: Any, types: Sequence[str] = COUNTS) -> list[Any]:
        """In the first of `types` that holds them all, or else as doubles."""
        values = np.asarray(values)
        low, high = values.min(initial=0), values.max(initial=0)
        dtype = next(
            (each for each in types if np.iinfo(each).min <= low <= high <= np.iinfo(each).max), "<f8"
        )
        self.data += bytes(-len(self.data) % ALIGNMENT)
        form = [dtype, len(self.data), len(values)]
        self.data += values.astype(dtype).tobytes()
        return form

    def column(self, cells: Sequence[Any]) -> dict[str, Any]:
        """Raises ValueError or TypeError for a cell that is no `Cell`."""
        cells = list(cells)
        if list in (kinds := set(map(type, cells))):
            return self.column([tuple(cell) if type(cell) is list else cell for cell in cells])
        values = dict.fromkeys(cells if bool not in kinds else (c for c in cells if type(c) is not bool))
        values.pop(None, None)
        # Codes cost more than they save where most cells differ.
        if kinds in ({str}, {float}, {int}) and 2 * len(values) > len(cells):
            return self._texts(cells) if kinds == {str} else self._numbers(cells)
        lists = [value for value in values if isinstance(value, tuple)]
        numbers = sorted(value for value in values if not isinstance(value, str | tuple))
        texts = list(dict.fromkeys(chain((value for value in values if isinstance(value, str)), *lists)))
        code = {value: place for place, value in enumerate(chain(numbers, texts, lists), len(CONSTANTS))}
        code[None] = 0
        each = (
            (1 + c if type(c) is bool else code[c] for c in cells) if bool in kinds else map(code.get, cells)
        )
        codes = np.fromiter(each, np.int64, len(cells))
        form = {"codes": self.array(codes), **self._numbers(numbers), **self._texts(texts)}
        if lists:
            first = len(CONSTANTS) + len(numbers)
            form["sizes"] = self.array(list(map(len, lists)))
            form["members"] = self.array([code[text] - first for text in chain(*lists)])
        return form

    def _texts(self, texts: Sequence[str]) -> dict[str, Any]:
        if not texts:
            return {}
        encoded = list(map(str.encode, texts))
        lengths = self.array(list(map(len, encoded)))
        return {"lengths": lengths, "text": self.array(np.frombuffer(b"".join(encoded), np.uint8))}

    def _numbers(self, numbers: Sequence[float]) -> dict[str, Any]:
        if not numbers:
            return {}
        values = np.array(numbers, np.float64)
        if not np.isfinite(values).all():
            raise ValueError("a cell holds a number that is not finite")
        for divisor in DIVISORS if np.abs(values).max() < 2**31 else ():
            if ((scaled := np.rint(values * divisor)) / divisor == values).all():
                return {"numbers": self.array(scaled, SIGNED), "divisor": divisor}
        return {"numbers": self.array(values, ()), "divisor": 1}


class ColumnReader:
    """Views of `data`. Its methods raise ValueError, TypeError or KeyError for anything unsound."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._unread = len(data)
        self._room = float(MAX_UNPACKED_BYTES)

    def array(self, form: Sequence[Any] | None, types: Sequence[str] = COUNTS) -> Array:
        """An array that is left out is empty."""
        dtype, offset, count = (types[0], 0, 0) if form is None else form
        if dtype not in types or {type(offset), type(count)} != {int} or count < 0 or offset % ALIGNMENT:
            raise ValueError("a column has an array of an unknown type, or in the wrong place")
        array = np.frombuffer(self._data, dtype, count, offset)
        self._unread -= array.nbytes
        if self._unread < 0:
            raise ValueError("the columns' arrays overlap")
        return array

    def column(self, form: Mapping[str, Any], rows: int) -> "PackedColumn":
        """All is checked here, so that reading a cell cannot fail."""
        column = PackedColumn(self, form)
        if len(column) != rows:
            raise ValueError(f"a column has {len(column):,} cells, and not {rows:,}")
        self._room -= column.spelled_out()
        if self._room < 0:
            raise ValueError(f"its cells would take more than {MAX_UNPACKED_BYTES:,} bytes")
        return column


class PackedColumn(LazyColumn):
    """Decodes a cell when it is asked for.

    Its values are `CONSTANTS`, then its numbers, its texts and its lists. `codes`, `(rows,)`, picks each
    row's. Without codes, the rows are the values after the constants.
    """

    def __init__(self, reader: ColumnReader, form: Mapping[str, Any]) -> None:
        self.codes = reader.array(form["codes"]) if "codes" in form else None
        self._numbers = reader.array(form.get("numbers"), (*SIGNED, "<f8"))
        self._divisor = form.get("divisor", 1)
        self._text = reader.array(form.get("text"), COUNTS[:1]).data
        self._starts = _offsets(reader.array(form.get("lengths")), len(self._text))
        self._members = reader.array(form.get("members"))
        self._lists = _offsets(reader.array(form.get("sizes")), len(self._members))
        self._first_text = len(CONSTANTS) + len(self._numbers)
        self._first_list = self._first_text + len(self._starts) - 1
        self._count = self._first_list + len(self._lists) - 1
        self._only_texts = self.codes is None and len(self) == len(self._starts) - 1
        if self._divisor not in DIVISORS or not np.isfinite(self._numbers).all():
            raise ValueError("a column holds a number that is not finite, or has an unknown divisor")
        for codes, count in (self.codes, self._count), (self._members, len(self._starts) - 1):
            if codes is not None and len(codes) and int(codes.max()) >= count:
                raise ValueError("a column refers to a value that it lacks")
        self._check_text()

    def _check_text(self) -> None:
        text = self._text
        if np.asarray(text).max(initial=0) < 0x80:
            return
        for _ in codecs.iterdecode(
            (bytes(text[at : at + _BLOCK]) for at in range(0, len(text), _BLOCK)), "utf-8"
        ):
            pass
        if (np.asarray(text)[self._starts[self._starts < len(text)]] & 0xC0 == 0x80).any():
            raise ValueError("a column's text is cut inside a character")

    def spelled_out(self) -> float:
        """The bytes that the cells' text would take with nothing shared, and one more for each cell."""
        if self.codes is None and not len(self._members):
            return len(self) + len(self._text)
        lengths = np.diff(self._starts).astype(np.float64) + 1
        lists = np.diff(np.concatenate([[0], lengths[self._members].cumsum()])[self._lists]) + 1
        sizes = np.concatenate([np.ones(self._first_text), lengths, lists])
        if self.codes is None:
            return float(sizes[len(CONSTANTS) :].sum())
        return float(
            sum(sizes.take(self.codes[at : at + _BLOCK]).sum() for at in range(0, len(self), _BLOCK))
        )

    def used(self) -> Mask:
        """Which of its values some row has."""
        used = np.zeros(self._count, bool)
        used[slice(len(CONSTANTS), None) if self.codes is None else self.codes] = True
        return used

    def kinds(self) -> set[type]:
        """The types of its cells, with float for any number."""
        bounds = [0, 1, len(CONSTANTS), self._first_text, self._first_list, self._count]
        used = self.used()
        named = zip(_KINDS, pairwise(bounds), strict=True)
        return {kind for kind, (start, stop) in named if used[start:stop].any()}

    def numbers(self) -> Floats:
        """Those among its values."""
        numbers: Floats = self._numbers.astype(np.float64) / self._divisor
        return numbers

    def values(self) -> list[Cell]:
        """Every value, in the order of their codes."""
        texts = list(self.texts(np.arange(len(self._starts) - 1)))
        members = list(map(texts.__getitem__, self._members.tolist()))
        lists = [tuple(members[start:stop]) for start, stop in pairwise(self._lists.tolist())]
        return [*CONSTANTS, *self.numbers().tolist(), *texts, *lists]

    def texts(self, places: Ints) -> Iterator[str]:
        """Those at these places among its texts."""
        blocks = (places[at : at + _BLOCK] for at in range(0, len(places), _BLOCK))
        return chain.from_iterable(
            _decoded(self._text, self._starts[at], self._starts[at + 1]) for at in blocks
        )

    def text_at(self, place: int) -> str:
        """The one at this place among its texts."""
        return str(self._text[self._starts.item(place) : self._starts.item(place + 1)], "utf-8")

    def __len__(self) -> int:
        return self._count - len(CONSTANTS) if self.codes is None else len(self.codes)

    def cell(self, row: int) -> Any:
        if self._only_texts and row >= 0:
            return self.text_at(row)
        code = range(len(CONSTANTS), self._count)[row] if self.codes is None else self.codes.item(row)
        if code >= self._first_list:
            start, stop = self._lists[code - self._first_list :][:2].tolist()
            return tuple(map(self.text_at, self._members[start:stop].tolist()))
        if code >= self._first_text:
            return self.text_at(code - self._first_text)
        if code >= len(CONSTANTS):
            return self._numbers.item(code - len(CONSTANTS)) / self._divisor
        return CONSTANTS[code]

    def take(self, rows: Ints) -> list[Any]:
        if self._only_texts:
            return list(self.texts(rows))
        codes = rows + len(CONSTANTS) if self.codes is None else self.codes[rows]
        if len(rows) >= self._count // 8:
            return take(self.values(), codes)
        texts = (codes >= self._first_text) & (codes < self._first_list)
        decoded = self.texts(codes[texts].astype(np.intp) - self._first_text)
        return [
            next(decoded) if text else self.cell(row)
            for row, text in zip(rows.tolist(), texts.tolist(), strict=True)
        ]

    def joined(self, rows: Ints) -> bytes:
        places = rows if self.codes is None else self.codes[rows].astype(np.intp) - self._first_text
        return _gathered(self._text, self._starts[places], self._starts[places + 1]).tobytes()

    def rises(self, order: Ints) -> bool:
        """Whether its texts at these places rise strictly. Their first bytes nearly always settle it."""
        for at in range(0, len(order) - 1, _BLOCK):
            places = order[at : at + _BLOCK + 1]
            starts = self._starts[places]
            heads = _heads(self._text, starts, self._starts[places + 1] - starts)
            doubtful = (heads[:-1] >= heads[1:]).nonzero()[0]
            if not all(map(operator.lt, self.texts(places[doubtful]), self.texts(places[doubtful + 1]))):
                return False
        return True

    def lists(self) -> Lists:
        codes = np.arange(len(self)) if self.codes is None else self.codes.astype(np.int32) - self._first_list
        return Lists(list(self.texts(np.arange(len(self._starts) - 1))), self._lists, self._members, codes)

    def distinct(self) -> tuple[list[Any], Ints]:
        if self.codes is None:
            return distinct(list(self))
        used = self.used()
        return take(self.values(), np.flatnonzero(used)), (used.cumsum() - 1)[self.codes]

    def __iter__(self) -> Iterator[Any]:
        if self._only_texts:
            return self.texts(np.arange(len(self)))
        values = self.values()
        if self.codes is None:
            return iter(values[len(CONSTANTS) :])
        return map(values.__getitem__, self.codes.tolist())


def _decoded(text: memoryview, starts: Ints, stops: Ints) -> list[str]:
    """Short texts are gathered, and decoded as one."""
    if (stops - starts).sum() > _SHORT * len(starts):
        extents = zip(starts.tolist(), stops.tolist(), strict=True)
        return [str(text[start:stop], "utf-8") for start, stop in extents]
    return str(_gathered(text, starts, stops)[:-1].data, "utf-8", "surrogateescape").split("\udcff")


def _gathered(text: memoryview, starts: Ints, stops: Ints) -> Array:
    """The bytes of these spans, with `END` after each."""
    sizes = stops - starts + 1
    ends = sizes.cumsum()
    if (starts[1:] == stops[:-1]).all():
        gathered, inside = np.empty(ends[-1], np.uint8), np.ones(ends[-1], bool)
        inside[ends - 1] = False
        gathered[inside] = np.asarray(text)[starts[0] : stops[-1]]
    else:
        places = np.repeat(starts + sizes - ends, sizes) + np.arange(ends[-1])
        gathered = np.asarray(text).take(places, mode="clip")
    gathered[ends - 1] = END[0]
    return gathered


def _heads(text: memoryview, starts: Ints, lengths: Ints) -> Array:
    """The first bytes of each span, padded with zeros, as numpy's strings."""
    if not (width := min(int(lengths.max()), _SHORT)):
        return lengths
    whole = starts <= len(text) - width
    heads: Array = np.ndarray(len(text) - width + 1, f"S{width}", text, strides=(1,))[starts * whole]
    for place in (~whole).nonzero()[0].tolist():
        heads[place] = bytes(text[starts[place] :])
    if lengths.min() < width:
        heads.view(np.uint8).reshape(-1, width)[np.arange(width) >= lengths[:, None]] = 0
    return heads


def _offsets(lengths: Array, total: int) -> Ints:
    """Where each run starts, and the last one ends. Lengths are stored because they compress far better."""
    if int(lengths.sum(dtype=np.uint64)) != total:
        raise ValueError("a column's lengths do not add up")
    offsets = np.zeros(len(lengths) + 1, np.int32)
    np.cumsum(lengths, dtype=np.int32, out=offsets[1:])
    return offsets
