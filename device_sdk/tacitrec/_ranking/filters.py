"""Which items may be shown: withdrawals, expiry, `candidates`, `exclude` and `where`."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from tacitrec._bundle import Bundle
from tacitrec_shared.arrays import Floats, Mask
from tacitrec_shared.format.catalog import list_as_text
from tacitrec_shared.format.columns import distinct

Where: TypeAlias = Mapping[str, Any]
_TRUTH = {"true": True, "yes": True, "y": True, "false": False, "no": False, "n": False}
_LETTER = "[0-9_a-z\xc0-\U0010ffff]"  # a port has no need of Unicode's tables, as it would for \b
_LIST_MARKS = re.compile(rf"""[|;,/&\n()\[\]{{}}"]|(?<!{_LETTER})and(?!{_LETTER})""")
_SEPARATOR = re.compile(r"\s*[|;,\n]\s*")


class Column:
    """A catalog column as its distinct cells, so that a condition runs once for each."""

    def __init__(self, cells: Sequence[Any], *, tags: bool = False) -> None:
        stored, self.codes = distinct(cells)
        self.cells = stored if tags else list(map(list_as_text, stored))
        self.values = [_values(cell) for cell in self.cells]

    @cached_property
    def _mentions(self) -> list[set[Any]]:
        """Each cell's values, and every part of any that could be a list, however it is punctuated."""
        texts = ([value for value in values if isinstance(value, str)] for values in self.values)
        parts = ({part.strip(" \t'.") for text in each for part in _LIST_MARKS.split(text)} for each in texts)
        return [(found - {""}).union(values) for found, values in zip(parts, self.values, strict=True)]

    def holding(self, wanted: set[Any], *, in_doubt: bool = False) -> Mask:
        """The items that hold any of these values or, with `in_doubt`, that may hold one."""
        held = self._mentions if in_doubt else self.values
        return np.array([not wanted.isdisjoint(values) for values in held], bool)[self.codes]

    def passing(self, test: Callable[[Any], object]) -> Mask:
        """The items whose cell passes `test`, which runs once for each distinct cell."""
        return np.array([bool(test(cell)) for cell in self.cells], bool)[self.codes]

    def matching(self, name: str, condition: Any) -> Mask:
        """The items that meet a condition of `where`. Raises ValueError if it is malformed."""
        if callable(condition):
            return self.passing(lambda cell: cell is not None and condition(cell))
        if not isinstance(condition, Mapping):
            return self.holding(_wanted(condition))
        passed = np.ones(len(self.codes), bool)
        for word, operand in condition.items():
            if word == "not":
                passed &= ~self.holding(_wanted(operand), in_doubt=True)
            elif word in ("min", "max") and isinstance(operand, Real):
                bound = _plain(operand)
                low, high = (bound, math.inf) if word == "min" else (-math.inf, bound)
                passed &= self._within(name, low, high)
            else:
                raise ValueError(f"a condition on {name!r} takes 'not', or 'min' or 'max' with a number")
        return passed

    def _within(self, name: str, low: float, high: float) -> Mask:
        if not all(cell is None or isinstance(cell, int | float) for cell in self.cells):
            raise ValueError(f"'min' and 'max' need a column of numbers, and {name!r} is not one")
        return self.passing(lambda cell: cell is not None and low <= cell <= high)


def _values(cell: Any) -> tuple[Any, ...]:
    """What a cell holds: tags and text such as "nuts|milk" hold several values."""
    if isinstance(cell, str) and "|" in cell:
        cell = (cell, *(part.strip() for part in cell.split("|")))
    return tuple(map(_plain, cell if isinstance(cell, tuple) else (cell,)))


def _plain(value: Any) -> Any:
    """A filter against "Nuts" must keep out "nuts", and numpy's single-precision 9.99 must equal 9.99."""
    if isinstance(value, np.floating):
        return float(str(value))
    return value.lower() if isinstance(value, str) else value


def _wanted(condition: Any) -> set[Any]:
    """The values asked for. Text also stands for the number, truth value or list that it was read as."""
    single = isinstance(condition, str) or not isinstance(condition, Iterable)
    try:
        wanted = set(map(_plain, [condition] if single else condition))
    except TypeError:
        raise ValueError(f"a condition of where takes a value or a flat list, not {condition!r}") from None
    for text in [value for value in wanted if isinstance(value, str)]:
        if text in _TRUTH:
            wanted.add(_TRUTH[text])
        elif text.removeprefix("-").replace(".", "", 1).isdecimal():
            wanted.add(float(text))
        else:
            wanted.add(_SEPARATOR.sub("|", text))
    return wanted


def id_list(name: str, ids: Iterable[Any]) -> list[str]:
    """Ids from a collection of ids or of recommendations. Raises ValueError for anything else."""
    if isinstance(ids, str) or not isinstance(ids, Iterable):
        raise ValueError(f"{name} must be a collection of ids, such as a list")
    found = [entry if isinstance(entry, str) else getattr(entry, "item_id", None) for entry in ids]
    if None in found:
        raise ValueError(f"the ids in {name} must be text")
    return found  # type: ignore[return-value]


class Filters:
    """One bundle's filters. A column is indexed when it is first asked for."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._catalog = bundle._contents.catalog
        self._columns: dict[str, Column] = {}

    @cached_property
    def _expires(self) -> "Floats | None":
        moments, codes = distinct(self._catalog.expires)
        return None if moments.count(None) == len(moments) else np.array(moments, np.float64)[codes]

    @cached_property
    def _withdrawn(self) -> Mask:
        withdrawn = np.zeros(len(self._catalog), bool)
        withdrawn[self._rows("withdrawn", self._bundle._withdrawn)] = True
        return withdrawn

    def _rows(self, name: str, ids: Iterable[Any]) -> list[int]:
        return [row for row in map(self._bundle._row_of.get, id_list(name, ids)) if row is not None]

    def column(self, name: str) -> Column:
        """The tags, or one of the operator's columns. Raises ValueError if there is none of that name."""
        if name not in self._columns:
            catalog = self._catalog
            if name != "tags" and name not in catalog.columns:
                known = ", ".join(["tags", *catalog.columns])
                raise ValueError(f"the catalog has no column {name!r}; it has {known}")
            cells = catalog.tags if name == "tags" else catalog.columns[name]
            self._columns[name] = Column(cells, tags=name == "tags")
        return self._columns[name]

    def blocked(
        self, now: float, candidates: Iterable[Any] | None, exclude: Iterable[Any], where: Where | None
    ) -> Mask:
        """A new mask, `(items,)`, of what may not be shown. Raises ValueError for a malformed filter."""
        blocked = self._withdrawn.copy()
        if self._expires is not None:
            blocked |= self._expires <= now
        if candidates is not None:
            outside = np.ones_like(blocked)
            outside[self._rows("candidates", candidates)] = False
            blocked |= outside
        if type(exclude) is not tuple or exclude:
            blocked[self._rows("exclude", exclude)] = True
        if where is not None:
            blocked |= ~self.passing(where)
        return blocked

    def passing(self, where: Where) -> Mask:
        """The items that meet every condition, `(items,)`. Raises ValueError for a malformed one."""
        if not isinstance(where, Mapping):
            raise ValueError('where must map columns to conditions, such as {"tags": "vegan"}')
        passed = np.ones(len(self._catalog), bool)
        for name, condition in where.items():
            passed &= self.column(name).matching(name, condition)
        return passed
