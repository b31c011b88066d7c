"""Printing for people: results on stdout, progress and warnings on stderr, and users' text as text."""

import io
import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

Progress: TypeAlias = Callable[[str], None]
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_status = ""  # the unfinished last line of the terminal, such as a progress bar


def use_unicode() -> None:
    """Write UTF-8 to a file or a pipe, and spell out what a terminal cannot show, so that no title fails."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")


def plain(text: str) -> str:
    """`text` on one line, with what would steer a terminal spelled out."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def say(message: str) -> None:
    """A `Progress` that writes to stderr, above the status line."""
    status = _status
    erase_status()
    print(plain(message), file=sys.stderr, flush=True)
    if status:
        write_status(lambda width: status[:width])


def write_status(line: Callable[[int], str]) -> None:
    """Replace the last line of stderr, which must be a terminal. `line` is told how wide it may be."""
    global _status
    width = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1  # a full line would wrap
    _status = line(width).ljust(len(_status))[:width]
    print(f"\r{_status}", end="", file=sys.stderr, flush=True)


def erase_status() -> None:
    """Leave the cursor at the start of an empty line."""
    global _status
    if _status:
        print(f"\r{' ' * len(_status)}\r", end="", file=sys.stderr, flush=True)
        _status = ""


def quiet(message: str) -> None:
    """A `Progress` that shows nothing."""


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns of text."""
    lines = [[plain(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
