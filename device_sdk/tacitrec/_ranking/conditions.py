"""What a `where` may say. Whatever no catalog could honour is refused here, and the rest in `Column`."""

import math
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

Where: TypeAlias = Mapping[str, Any]
Value: TypeAlias = str | float | bool | None
# A function of the cell, a list of values, or a dict with any of "not", "min" and "max".
Condition: TypeAlias = Callable[[Any], object] | list[Value] | dict[str, Any]

LARGEST_EXACT = 2**53 - 1  # past it, a float no longer holds every whole number


def conditions(where: Where) -> dict[str, Condition]:
    """Each column's condition in its plain form. Raises ValueError for a malformed one."""
    if not isinstance(where, Mapping) or not all(isinstance(name, str) for name in where):
        raise ValueError('where must map columns to conditions, such as {"tags": "vegan"}')
    return {name: _condition(name, condition) for name, condition in where.items()}


def checked_mute(where: Where) -> dict[str, Any]:
    """A `where` as JSON data, in one spelling: its names and values are sorted, and values are in lists.

    Raises ValueError for a malformed one, for a function, which cannot be stored, and for an empty condition.
    """
    mute: dict[str, Any] = {}
    for name, condition in sorted(conditions(where).items()):
        if callable(condition):
            raise ValueError(f"a mute is stored, so its condition on {name!r} cannot be a function")
        if isinstance(condition, list):
            mute[name] = _sorted(condition)
        else:
            kept = sorted((word, operand) for word, operand in condition.items() if operand != [])
            if any(operand in (math.inf, -math.inf) for _, operand in kept):
                raise ValueError(f"the bounds of a mute on {name!r} must be finite")
            mute[name] = {word: _sorted(operand) if word == "not" else operand for word, operand in kept}
    if not (mute and all(mute.values())):
        raise ValueError('a mute must say what to leave out, such as {"tags": "horror"}')
    return mute


def _sorted(values: list[Value]) -> list[Value]:
    """Each once: null, then false and true, then numbers, then text."""
    keyed = {
        (value is not None, isinstance(value, str), not isinstance(value, bool), value) for value in values
    }
    return [key[-1] for key in sorted(keyed)]


def _condition(name: str, condition: Any) -> Condition:
    if callable(condition):
        return condition  # type: ignore[no-any-return]
    if not isinstance(condition, Mapping):
        return _values(name, condition)
    words: dict[str, Any] = {}
    for word, operand in condition.items():
        if word == "not":
            words[word] = _values(name, operand)
        elif word not in ("min", "max"):
            raise ValueError(f"a condition on {name!r} takes 'not', 'min' or 'max', and not {word!r}")
        elif isinstance(operand, bool | np.bool_):
            raise ValueError(f"{word!r} on {name!r} takes a number or a date, not {operand!r}")
        elif operand is not None:
            words[word] = _value(name, operand, bound=True)
    return words


def _values(name: str, given: Any) -> list[Value]:
    several = isinstance(given, Iterable) and not isinstance(given, str | bytes | bytearray | Mapping)
    return [_value(name, each) for each in (given if several else [given])]


def _value(name: str, given: Any, bound: bool = False) -> Value:
    """A date becomes ISO 8601 text, and a whole number that is too long for a float becomes its digits."""
    if given is None or isinstance(given, str):
        return given
    if isinstance(given, bool | np.bool_):
        return bool(given)
    if isinstance(given, date):
        if isinstance(given, datetime) and given.tzinfo is None:
            raise ValueError(f"a time in a condition on {name!r} needs a time zone")
        return given.isoformat()
    if isinstance(given, Integral):
        return int(given) if abs(int(given)) <= LARGEST_EXACT else str(given)
    if not isinstance(given, Real | Decimal):
        raise ValueError(f"a condition on {name!r} takes a value or a flat list of values, not {given!r}")
    number = float(str(given) if isinstance(given, np.floating) else given)  # so that float32's 9.99 is 9.99
    if abs(number) <= LARGEST_EXACT:
        return int(number) if number.is_integer() else number
    if math.isnan(number):
        raise ValueError(f"a condition on {name!r} cannot take NaN")
    if not bound:
        raise ValueError(f"{given!r} is too large to be exact, in a condition on {name!r}: give it as text")
    return number
