"""Printing for people: results on stdout, progress and warnings on stderr, and users' text as text."""

import io
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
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
    """Columns of plain text, aligned by the room that each character takes on a terminal."""
    lines = [[plain(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(_width, column)) + 2 for column in zip_longest(*lines, fillvalue="")]
    return "\n".join(
        "".join(
            cell + " " * (width - _width(cell)) for cell, width in zip(line, widths, strict=False)
        ).rstrip()
        for line in lines
    )


def _width(text: str) -> int:
    """It is worked out here because `recommend` must run with the SDK's libraries alone."""
    shown = (each for each in text if unicodedata.category(each) not in ("Mn", "Me", "Cf"))
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in shown)
