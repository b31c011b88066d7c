"""The server's errors, and how a message names the option that would help."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from tacitrec_shared.errors import TacitrecError

_SINGULAR = {"actions": "action", "columns": "column", "sheets": "sheet"}
_as_toml: ContextVar[bool] = ContextVar("as_toml", default=False)


class InputError(TacitrecError):
    """A file, folder or option cannot be used. The message names it, the row if any, and the cause."""


class EmptyInput(InputError):
    """A file, query or inbox is in order, but holds no rows yet."""


@dataclass(frozen=True)
class Option:
    """An option to name in an error or a warning, written so that the operator can paste it.

    In an f-string it is a flag or, inside `options_as_toml`, a line of the config. The formats `pass` and
    `Pass` add the verb: `f"{Option('fold', True):pass}"` is "pass --fold" or "set fold = true under
    [reading]".

    Args:
        key: Its name in the config, such as `date_order`.
        value: What to set it to, or None to name the option alone. A mapping or a list repeats the flag,
            and a tuple gives one flag several values.
        table: The config's table that holds it, or "" for the top level.
    """

    key: str
    value: object = None
    table: str = "reading"

    @property
    def flag(self) -> str:
        """The option on a command line."""
        name, value = _SINGULAR.get(self.key, self.key).replace("_", "-"), self.value
        if value is None or isinstance(value, bool):
            return f"--no-{name}" if value is False else f"--{name}"
        if isinstance(value, tuple):
            return " ".join([f"--{name}", *map(_word, value)])
        if isinstance(value, Mapping):
            value = [f"{key}={_word(each)}" for key, each in value.items()]
        words = map(_word, value or [""]) if isinstance(value, list) else [_word(value)]
        return " ".join(f"--{name} {shlex.quote(word)}" for word in words)

    @property
    def toml(self) -> str:
        """The option in the config, with the table that it belongs under."""
        line = self.key if self.value is None else f"{self.key} = {_toml(self.value)}"
        if isinstance(self.value, Mapping):
            line = " and ".join(
                f"{self.key}.{key if re.fullmatch('[A-Za-z0-9_-]+', key) else _toml(key)} = {_toml(each)}"
                for key, each in self.value.items()
            )
        return f"{line} under [{self.table}]" if self.table else line

    def __format__(self, verb: str) -> str:
        if _as_toml.get():
            return {"": "", "pass": "set ", "Pass": "Set "}[verb] + self.toml
        return f"{verb} {self.flag}".lstrip()


@contextmanager
def options_as_toml() -> Iterator[None]:
    """Within this, the messages that this thread writes name the config's keys in place of flags."""
    token = _as_toml.set(True)
    try:
        yield
    finally:
        _as_toml.reset(token)


def _word(value: object) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _toml(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml, value))}]"
    return _word(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)
