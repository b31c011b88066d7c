"""Printing for people: results on stdout, progress and warnings on stderr, and users' text as text."""

import io
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

Progress: TypeAlias = Callable[[str], None]
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def use_unicode() -> None:
    """Write UTF-8 to a file or a pipe, and spell out what a terminal cannot show, so that no title fails."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")


def plain(text: str) -> str:
    """`text` on one line, with what would steer a terminal spelled out."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def say(message: str) -> None:
    """A `Progress` that writes to stderr."""
    print(plain(message), file=sys.stderr, flush=True)


def quiet(message: str) -> None:
    """A `Progress` that shows nothing."""


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns of text."""
    lines = [[plain(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
