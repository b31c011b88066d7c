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
    """Columns of plain text, aligned by the room that each character takes on a terminal."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table.grid(padding=(0, 2))
    for row in (header, *rows):
        grid.add_row(*(Text(plain(str(cell))) for cell in row))
    Console(file=(out := io.StringIO()), width=10**7, color_system=None, force_jupyter=False).print(grid)
    return "\n".join(map(str.rstrip, out.getvalue().splitlines()))
