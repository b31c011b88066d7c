"""Which items of one catalog column meet a condition. docs/spec/ranking.md has the rules."""

import inspect
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from tacitrec._ranking.conditions import Condition, Value
from tacitrec_shared.arrays import Floats, Mask
from tacitrec_shared.format.catalog import list_as_text
from tacitrec_shared.format.columns import distinct

Index: TypeAlias = dict[Value, list[int]]  # the distinct cells that hold each value

_TRUTH = {"true": 1, "yes": 1, "y": 1, "false": 0, "no": 0, "n": 0}
_UNKNOWN = ("?", "unknown")  # Such a cell may stand for any value, where an empty one has none.
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)")
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d(:?\d\d)?)?)?", re.ASCII)
_COMPARISON = re.compile("[<>=≤≥≠]|!=")
_SEPARATORS = re.compile("[|;,、\n]")
_LETTER = "[0-9_a-z\xc0-\U0010ffff]"  # a port has no need of Unicode's tables, as it would for \b
_LIST_MARKS = re.compile(rf"""[|;,、\n/&+()\[\]{{}}":]|(?<!{_LETTER})(?:and|or)(?!{_LETTER})""")
_PATH_MARK, _STEP = re.compile("(?<=[^ >]) ?[>›»] ?(?=[^ >])"), " > "
_SPACES = re.compile("[ \t\r]+")
_DAY = 86_400_000  # milliseconds


class Column:
    """A catalog column as its distinct cells, so that a condition runs once for each.

    `values` has what each distinct cell holds, and `codes`, `(items,)`, each item's place among them.
    """

    def __init__(self, name: str, cells: Sequence[Any]) -> None:
        self._name = name
        self._cells, self.codes = distinct(cells)

    @cached_property
    def values(self) -> list[tuple[Value, ...]]:
        return list(map(_held, self._cells))

    def holding(self, value: Value) -> Mask:
        """The items that have one of `values`, `(items,)`."""
        return self._found(self._own, [value])[self.codes]

    def matching(self, condition: Condition, *, muting: bool = False) -> Mask:
        """The items that meet a condition, `(items,)`. Raises ValueError if this column cannot honour it.

        A doubtful item is left out: it fails a `not`, and when `muting` it meets a list of values.
        """
        if callable(condition):
            return self._passing(condition)[self.codes]
        if isinstance(condition, list):
            return self._any_of(condition, muting)[self.codes]
        met = np.ones(len(self._cells), bool)
        if "not" in condition:
            met &= ~self._any_of(condition["not"], not muting)
            if not muting and any(value != "" for value in condition["not"]):
                met &= ~self._unknown
        if "min" in condition:
            low = self._span(condition["min"])[0]
            met &= self._numbers >= low
        if "max" in condition:
            high = self._span(condition["max"])[1]
            met &= self._numbers <= high
        return met[self.codes]

    def _passing(self, test: Callable[[Any], object]) -> Mask:
        def passes(cell: Any) -> bool:
            answer = cell is not None and test(cell if self._name == "tags" else list_as_text(cell))
            if inspect.iscoroutine(answer):
                answer.close()
            if inspect.isawaitable(answer) or inspect.isgenerator(answer):
                raise ValueError(f"a function in a condition on {self._name!r} must answer at once")
            return bool(answer)

        return np.fromiter(map(passes, self._cells), bool, len(self._cells))

    @cached_property
    def _unknown(self) -> Mask:
        return np.array([isinstance(cell, str) and _folded(cell) in _UNKNOWN for cell in self._cells], bool)

    @cached_property
    def _kind(self) -> str:
        """It is "numbers", which includes true and false, "dates", "text" or "nothing"."""
        cells = [cell for cell in self._cells if cell is not None]
        if all(isinstance(cell, int | float) for cell in cells):
            return "numbers" if cells else "nothing"
        return "dates" if all(isinstance(cell, str) and _period(cell) for cell in cells) else "text"

    @cached_property
    def _numbers(self) -> Floats:
        """Of a column that is not text: each cell's number or moment, or NaN."""
        return np.array([math.nan if cell is None else self._span(cell)[0] for cell in self._cells])

    def _span(self, value: Any) -> tuple[float, float]:
        """The least and the most that a value stands for, in a column of numbers or dates."""
        if self._kind == "text":
            raise ValueError(
                f"'min' and 'max' need a column of numbers or dates, and {self._name!r} is not one"
            )
        if self._kind != "numbers" and isinstance(value, str) and (period := _period(value.strip())):
            return period
        if self._kind != "dates" and (number := _number(value)) is not None:
            return number, number
        example = '{"min": "2025-01-31"}' if self._kind == "dates" else '3 or {"max": 3}'
        raise ValueError(f"{self._name!r} holds {self._kind}, so it takes {example}, and not {value!r}")

    def _any_of(self, wanted: list[Value], in_doubt: bool) -> Mask:
        if self._kind in ("numbers", "dates"):
            met = np.isnan(self._numbers) & (None in wanted)
            for low, high in (self._span(value) for value in wanted if value is not None):
                met |= (self._numbers >= low) & (self._numbers <= high)
            return met
        readings = (reading for value in wanted for reading in self._readings(value, in_doubt))
        return self._found(self._mentioned if in_doubt else self._within, readings)

    def _readings(self, value: Value, in_doubt: bool) -> list[Value]:
        """All that a value stands for in a column of text, where it is read as a cell is."""
        if isinstance(value, bool):
            return [value, str(int(value)), *(word for word, truth in _TRUTH.items() if truth == value)]
        if not isinstance(value, str):
            return [value] if value is None else [value, str(value)]
        texts = [text := _folded(value)]
        if text not in self._within and _COMPARISON.match(text):
            raise ValueError(f"{self._name!r} holds no {value!r}. To compare, write 'min', 'max' or 'not'")
        if in_doubt or text not in self._within:
            texts += _parts(text, _SEPARATORS)
        if in_doubt:
            texts += [
                part for each in texts if each not in self._within for part in _parts(each, _LIST_MARKS)
            ]
        return [*texts, *(number for number in map(_number, texts) if number is not None)]

    def _found(self, index: Index, wanted: Iterable[Value]) -> Mask:
        met = np.zeros(len(self._cells), bool)
        for value in wanted:
            met[index.get(value, [])] = True
        return met

    def _index(self, spread: Callable[[str], Iterable[str]]) -> Index:
        """With each text's cells also under all that it is `spread` to."""
        index: Index = defaultdict(list)
        for value, codes in self._own.items():
            for each in {value, *(spread(value) if isinstance(value, str) else ())}:
                index[each] += codes
        return index

    @cached_property
    def _own(self) -> Index:
        index: Index = defaultdict(list)
        for code, values in enumerate(self.values):
            for value in values:
                index[value].append(code)
        return index

    @cached_property
    def _within(self) -> Index:
        return self._index(_ancestors)

    @cached_property
    def _mentioned(self) -> Index:
        return self._index(_mentions)


def _held(cell: Any) -> tuple[Value, ...]:
    """A list holds its entries, and text such as "nuts, milk" holds itself and its parts."""
    if isinstance(cell, str):
        cell = (cell, *filter(str.strip, _SEPARATORS.split(cell)))
    return (tuple(dict.fromkeys(map(_folded, cell))) or (None,)) if isinstance(cell, tuple) else (cell,)


def _folded(text: str) -> str:
    """Without its letter case and spare spaces, and with one spelling of the steps of a path."""
    text = unicodedata.normalize("NFKC", text).lower().upper().lower().replace("ς", "σ")
    return _PATH_MARK.sub(_STEP, _SPACES.sub(" ", text).strip(" \n"))


def _parts(text: str, marks: re.Pattern[str]) -> list[str]:
    return [part for each in marks.split(text) if (part := each.strip(" '."))]


def _ancestors(path: str) -> list[str]:
    """An item in "toys > outdoor > balls" is in "toys" and in "toys > outdoor" too."""
    steps = path.split(_STEP)
    return [_STEP.join(steps[:depth]) for depth in range(1, len(steps) + 1)]


def _mentions(text: str) -> list[str]:
    """Every part of a text that could be a list or a path, however it is punctuated."""
    paths = [text, *_parts(text, _SEPARATORS), *_parts(text, _LIST_MARKS)]
    return [each for path in paths for each in (*_ancestors(path), *path.split(_STEP))]


def _number(value: Any) -> float | None:
    if not isinstance(value, str):
        return float(value)
    text = _folded(value)
    return float(text) if _NUMBER.fullmatch(text) else _TRUTH.get(text)


def _period(text: str) -> tuple[float, float] | None:
    """The first and last millisecond of an ISO 8601 day or moment, which is in UTC unless it says."""
    try:
        moment = datetime.fromisoformat(text) if _DATE.fullmatch(text) else None
    except ValueError:
        return None
    if moment is None:
        return None
    whole = moment.replace(microsecond=0, tzinfo=moment.tzinfo or UTC)
    start = whole.timestamp() * 1000 + moment.microsecond // 1000
    return start, start + (_DAY - 1) * (len(text) == len("2025-01-31"))
